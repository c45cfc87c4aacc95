"""The lessons run from scratch, and what is stored of them is small and clean."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))
MAX_BYTES = 250_000

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def stored_cells(path):
    return code_cells(json.loads(path.read_text(encoding="utf-8")))


def tagged(cells, tag):
    return [cell for cell in cells if tag in cell["metadata"].get("tags", [])]


def complaints(outputs):
    return [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]


def test_there_are_eight_lessons():
    assert [path.name[0] for path in LESSONS] == list("12345678")


@each_lesson
def test_stored_outputs_are_small_and_from_one_clean_run(path):
    cells = stored_cells(path)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert path.stat().st_size <= MAX_BYTES
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert complaints(outputs) == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        data = output.get("data", {})
        text = "".join(output.get("text", []) + data.get("text/plain", []))
        assert not re.search(r"(?<!\S)(/\w+/|[A-Z]:\\)", text), "a path of one machine"
        assert not any("widget" in kind for kind in data), "clear this output: it needs a kernel"


@each_lesson
def test_a_lesson_checks_itself_and_folds_its_solutions(path):
    cells = stored_cells(path)
    solutions = tagged(cells, "solution")
    assert any("assert " in "".join(cell["source"]) for cell in cells if cell not in solutions)
    assert len(solutions) >= 2
    for cell in solutions:
        assert cell["metadata"]["jupyter"]["source_hidden"]  # in JupyterLab
        assert "hide-cell" in cell["metadata"]["tags"]  # on the site


@pytest.fixture(scope="module")
def nbclient():
    for name in ("ipykernel", "ipywidgets", "nbclient"):
        module = pytest.importorskip(name, reason='needs pip install ".[notebooks]"')
    return module


@pytest.fixture(scope="module")
def compiled(nbclient, tmp_path_factory):
    """A numba cache that holds only what the warm-up compiles."""
    cache = tmp_path_factory.mktemp("numba")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(cache))
        subprocess.run([sys.executable, FOLDER / "warm_up.py"], check=True)
        yield cache


@pytest.mark.notebooks
@each_lesson
def test_a_lesson_runs_from_scratch_without_compiling(
    path, request, nbclient, compiled, monkeypatch
):
    import nbformat

    if path == LESSONS[-1]:
        request.getfixturevalue("real_data")
    else:
        monkeypatch.setenv("RPSA_CVX_DATA", str(compiled))  # no data there, and no download
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel picks its inline backend
    before = set(compiled.rglob("*.nbc"))
    assert before

    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=FOLDER, timeout=600)

    cells = code_cells(notebook)
    assert complaints(output for cell in cells for output in cell.outputs) == []
    late = sorted(file.name for file in set(compiled.rglob("*.nbc")) - before)
    assert not late, f"notebooks/warm_up.py should compile {late}"
    if tagged(cells, "live"):  # a slider shows its errors in its own output, and does not raise
        (widgets,) = notebook.metadata.widgets.values()
        shown = [out for w in widgets["state"].values() for out in w["state"].get("outputs", [])]
        assert complaints(shown) == []
        assert any("image/png" in output.get("data", {}) for output in shown)
