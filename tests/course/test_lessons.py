"""The lessons run from scratch at full marks, and what is stored of them is small and clean."""

import json
import os
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from zipfile import ZipFile

import pytest

from rpsa_cvx.course.editions import label, lessons, source, student_edition, tagged
from rpsa_cvx.course.grading import write_autograders
from tests.shared_kernel import shared_kernel
from tests.stored_notebooks import assert_small_and_clean, complaints, outputs_of

ROOT = Path(__file__).parents[2]
LESSONS = lessons()
# The otter test that an autograder holds for a check, at the point where otter would run it.
GRADE = "print(__import__('otter').Notebook(tests_dir={folder!r}).check({name!r}).score)"

each_lesson = pytest.mark.parametrize("name", LESSONS)


def test_each_lesson_has_its_number_and_leads_to_the_next():
    names = list(LESSONS)
    assert [int(name[:2]) for name in names] == list(range(1, 13))
    for number, lesson in enumerate(LESSONS.values(), 1):
        first, last = source(lesson["cells"][0]), source(lesson["cells"][-1])
        assert first.startswith(f"# {number}. ") and "## What to read next" in last
        assert re.findall(r"\]\((\S+)\.ipynb\)", last) == names[number : number + 1]


@each_lesson
def test_stored_outputs_are_small_and_from_one_clean_run(name):
    assert_small_and_clean(ROOT / "notebooks" / "course" / f"{name}.ipynb")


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


@pytest.fixture(scope="session")
def autograders(tmp_path_factory):
    pytest.importorskip("otter", reason='needs pip install ".[course]"')
    folder = tmp_path_factory.mktemp("course") / "autograders"
    write_autograders(folder)
    return folder


@pytest.fixture(scope="session")
def warmed_up(tmp_path_factory):
    """Environment variables that name a numba cache, which holds only what the warm-up compiles."""
    variables = {
        "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("numba")),
        "PYTHONPATH": str(ROOT),  # ahead of an autograder's own copy, which would compile afresh
    }
    command = [sys.executable, "-m", "rpsa_cvx.course.warm_up"]
    subprocess.run(command, env=os.environ | variables, check=True)
    return variables


@pytest.fixture(scope="module")
def run(warmed_up):
    with shared_kernel(**warmed_up) as run:
        yield run


def worked_through(lesson):
    """The student edition, in which each task is first checked blank, and then solved.

    One run thus shows that a check fails without its answer, and passes with it.
    """
    notebook = student_edition(lesson)
    cells, unsolved = [], []
    for blank, solved in zip(notebook["cells"], lesson["cells"], strict=True):
        tags = blank["metadata"].get("tags", [])
        if "check" in tags and unsolved:
            cells += [deepcopy(blank) | {"metadata": {"tags": ["early"]}, "id": f"{len(cells)}"}]
            cells += unsolved
            unsolved = []
        if "answer" in tags and blank["cell_type"] == "code":
            unsolved += [blank | {"source": solved["source"], "id": f"solved-{len(cells)}"}]
        cells += [blank]
    return notebook | {"cells": cells}


def with_grading(notebook, tests):
    """Follow each cell that asks otter for a test with a cell that prints that test's score."""
    cells = []
    for cell in notebook["cells"]:
        cells += [cell]
        for name in cell["metadata"].get("otter", {}).get("tests", []):
            code = GRADE.format(folder=str(tests), name=name)
            cells += [cell | {"source": code, "metadata": {"tags": ["score"]}, "id": name}]
    return notebook | {"cells": cells}


@pytest.mark.notebooks
@each_lesson
def test_a_lesson_runs_alone_without_compiling_and_only_its_solutions_pass_its_checks(
    name, autograders, warmed_up, run, request, tmp_path, tmp_path_factory
):
    archive = tmp_path_factory.mktemp("autograder")
    with ZipFile(autograders / f"{name}.zip") as zipped:
        zipped.extractall(archive, [file for file in zipped.namelist() if file.startswith("tests")])
    checks = [label(check) for check in tagged(LESSONS[name], "check")]
    assert sorted(test.stem for test in archive.glob("tests/*")) == sorted(checks)
    notebook = with_grading(worked_through(LESSONS[name]), archive / "tests")
    data = str(tmp_path)  # no data there, and no download
    if "datasets.load_" in json.dumps(notebook):
        request.getfixturevalue("real_data")
        data = os.path.abspath(os.environ["RPSA_CVX_DATA"])
    cache = Path(warmed_up["NUMBA_CACHE_DIR"])
    before = set(cache.rglob("*.nbc"))
    assert before

    executed = run(notebook, tmp_path, RPSA_CVX_DATA=data)

    early = tagged(executed, "early")
    tasks = [cell for cell in tagged(LESSONS[name], "solution") if cell["cell_type"] == "code"]
    assert [cell.outputs[-1].get("ename") for cell in early] == ["NotImplementedError"] * len(tasks)
    for cell in early:
        cell.outputs.pop()
    assert complaints(outputs_of(executed)) == []
    scores = {
        cell.id: float("".join(out.get("text", "") for out in cell.outputs).split()[-1])
        for cell in tagged(executed, "score")
    }
    assert scores == dict.fromkeys(checks, 1)
    late = sorted(file.name for file in set(cache.rglob("*.nbc")) - before)
    assert not late, f"course/warm_up.py should compile {late}"
    if tagged(LESSONS[name], "live"):  # a slider shows its errors in its own output
        (widgets,) = executed.metadata.widgets.values()
        shown = [out for w in widgets["state"].values() for out in w["state"].get("outputs", [])]
        assert complaints(shown) == []
        assert any("image/png" in output.get("data", {}) for output in shown)


@pytest.mark.notebooks
def test_otter_gives_a_solved_lesson_full_marks(autograders, warmed_up, tmp_path):
    """The whole of ``otter run``, in a kernel of its own. All archives are made alike."""
    name, lesson = next(iter(LESSONS.items()))
    (tmp_path / "mine.ipynb").write_text(json.dumps(worked_through(lesson)))
    otter = [sys.executable, "-m", "otter", "run", "--autograder", autograders / f"{name}.zip"]
    subprocess.run([*otter, "mine.ipynb"], cwd=tmp_path, env=os.environ | warmed_up, check=True)
    tests = json.loads((tmp_path / "results.json").read_bytes())["tests"]
    scores = {test["name"]: test["score"] for test in tests if "score" in test}
    assert scores == {label(check): 1 for check in tagged(lesson, "check")}
