"""The research notebooks run without the real data, and are stored with a full run's outputs."""

import ast
import json
import re
from pathlib import Path

import pytest

import rpsa_cvx
from tests.shared_kernel import shared_kernel
from tests.stored_notebooks import assert_small_and_clean, code_cells, complaints, outputs_of

ROOT = Path(__file__).parents[1]
PATHS = sorted((ROOT / "notebooks" / "research").glob("*.ipynb"))
SMALL_RUN = "small run on the built-in"

each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def printed(notebook):
    return "".join("".join(output.get("text", "")) for output in outputs_of(notebook))


def count(notebook, kind):
    return sum(kind in output.get("data", {}) for output in outputs_of(notebook))


def test_the_gallery_links_to_all_seven():
    gallery = (ROOT / "docs" / "research.md").read_text(encoding="utf-8")
    links = re.findall(r"\]\(\.\./notebooks/research/(\S+\.ipynb)\)", gallery)
    assert links == [path.name for path in PATHS] and len(links) == 7


@each_notebook
def test_it_is_stored_from_a_full_run_with_a_primal_a_dual_and_an_answer(path):
    assert_small_and_clean(path)
    notebook = json.loads(path.read_bytes())
    assert SMALL_RUN not in printed(notebook) and count(notebook, "text/latex") >= 2
    assert notebook["cells"][-1]["source"][0] == "## Answer\n"


@each_notebook
def test_it_uses_only_public_names(path):
    cells = code_cells(json.loads(path.read_bytes()))
    for node in ast.walk(ast.parse("\n".join("".join(cell["source"]) for cell in cells))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rpsa_cvx"):
            assert node.module == "rpsa_cvx"
            assert {alias.name for alias in node.names} <= set(rpsa_cvx.__all__)
        if isinstance(node, ast.Attribute):
            assert not re.fullmatch(r"_[^_].*", node.attr)


@pytest.fixture(scope="module")
def run():
    with shared_kernel(RPSA_CVX_QUICK="1") as run:
        yield run


@pytest.mark.notebooks
@each_notebook
def test_it_runs_alone_without_the_real_data_and_says_so(path, run, tmp_path):
    """Each notebook asserts for itself that its formulation passes ``verify``."""
    stored = json.loads(path.read_bytes())
    executed = run(stored, tmp_path, RPSA_CVX_DATA=str(tmp_path))  # no data there, and no download
    assert complaints(outputs_of(executed)) == []
    assert SMALL_RUN in printed(executed)
    assert count(executed, "image/png") == count(stored, "image/png")
