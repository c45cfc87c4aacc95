"""The lessons run from scratch at full marks, and what is stored of them is small and clean."""

import re
import subprocess
import sys
from importlib.resources import files

import pytest

from rpsa_cvx.course.editions import label, lessons, source, tagged

LESSONS = lessons()
MAX_BYTES = 250_000

each_lesson = pytest.mark.parametrize("name", LESSONS)


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def outputs_of(notebook):
    return [output for cell in code_cells(notebook) for output in cell["outputs"]]


def complaints(outputs):
    return [out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"]


def test_each_lesson_has_its_number_and_leads_to_the_next():
    names = list(LESSONS)
    assert [int(name[:2]) for name in names] == list(range(1, 13))
    for number, lesson in enumerate(LESSONS.values(), 1):
        first, last = source(lesson["cells"][0]), source(lesson["cells"][-1])
        assert first.startswith(f"# {number}. ") and "## What to read next" in last
        assert re.findall(r"\]\((\S+)\.ipynb\)", last) == names[number : number + 1]


@each_lesson
def test_stored_outputs_are_small_and_from_one_clean_run(name):
    cells, outputs = code_cells(LESSONS[name]), outputs_of(LESSONS[name])
    assert len((files("rpsa_cvx.course") / "lessons" / f"{name}.ipynb").read_bytes()) <= MAX_BYTES
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert complaints(outputs) == []
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        data = output.get("data", {})
        text = "".join(output.get("text", []) + data.get("text/plain", []))
        assert not re.search(r"(?<!\S)(/\w+/|[A-Z]:\\)", text), "a path of one machine"
        assert not any("widget" in kind for kind in data), "clear this output: it needs a kernel"


@each_lesson
def test_a_lesson_sets_checked_tasks_and_a_derivation_and_folds_their_solutions(name):
    checks, solutions = tagged(LESSONS[name], "check"), tagged(LESSONS[name], "solution")
    assert len({label(cell) for cell in checks}) == len(checks) >= 2
    assert all("assert " in source(cell) for cell in checks)
    assert {cell["cell_type"] for cell in solutions} == {"code", "markdown"}
    for cell in solutions:
        if cell["cell_type"] == "markdown":
            assert source(cell).startswith("<details>")
        else:
            assert cell["metadata"]["jupyter"]["source_hidden"]  # in JupyterLab
            assert "hide-cell" in cell["metadata"]["tags"]  # on the site


@pytest.fixture(scope="module")
def compiled(kit, tmp_path_factory):
    """A numba cache that holds only what the warm-up compiles."""
    cache = tmp_path_factory.mktemp("numba")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(cache))
        subprocess.run([sys.executable, "-m", "rpsa_cvx.course.warm_up"], check=True)
        yield cache


@pytest.mark.notebooks
@each_lesson
def test_the_solutions_run_alone_without_compiling_and_earn_full_marks(name, kit, grade, compiled):
    before = set(compiled.rglob("*.nbc"))
    assert before

    scores, executed = grade(name, kit / "lessons" / f"{name}.ipynb")

    assert complaints(outputs_of(executed)) == []
    assert scores == {label(check): 1 for check in tagged(LESSONS[name], "check")}
    late = sorted(file.name for file in set(compiled.rglob("*.nbc")) - before)
    assert not late, f"course/warm_up.py should compile {late}"
    if tagged(LESSONS[name], "live"):  # a slider shows its errors in its own output
        (widgets,) = executed.metadata.widgets.values()
        shown = [out for w in widgets["state"].values() for out in w["state"].get("outputs", [])]
        assert complaints(shown) == []
        assert any("image/png" in output.get("data", {}) for output in shown)
