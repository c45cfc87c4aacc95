"""The lessons run from scratch at full marks, and what is stored of them is small and clean."""

import json
import os
import pickle
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest

from rpsa_cvx.course.editions import label, lessons, source, student_edition, tagged
from rpsa_cvx.course.grading import write_autograders
from tests.stored_notebooks import assert_small_and_clean, complaints, outputs_of

ROOT = Path(__file__).parents[2]
LESSONS = lessons()
# In a process of its own, since otter leaves sockets open and its warnings are not ours to mend.
GRADE = """
import pickle, sys
from otter.api import grade_submission
results = grade_submission(sys.argv[1], sys.argv[2])
scores = {name: results.get_score(name) for name in results.results}
with open(sys.argv[3], "wb") as file:
    pickle.dump((scores, results.notebook), file)
"""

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
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("numba")),
        "PYTHONPATH": str(ROOT),  # ahead of an autograder's own copy, which would compile afresh
    }
    environment.pop("MPLBACKEND", None)  # the kernel picks its inline backend
    subprocess.run([sys.executable, "-m", "rpsa_cvx.course.warm_up"], env=environment, check=True)
    return environment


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


@pytest.mark.notebooks
@each_lesson
def test_a_lesson_runs_alone_without_compiling_and_only_its_solutions_pass_its_checks(
    name, autograders, warmed_up, request, tmp_path
):
    submission, results = tmp_path / "submission.ipynb", tmp_path / "results.pickle"
    notebook = worked_through(LESSONS[name])
    text = json.dumps(notebook)
    submission.write_text(text)
    environment = dict(warmed_up)
    if "datasets.load_" in text:
        request.getfixturevalue("real_data")
    else:
        environment["RPSA_CVX_DATA"] = str(tmp_path)  # no data there, and no download
    cache = Path(environment["NUMBA_CACHE_DIR"])
    before = set(cache.rglob("*.nbc"))
    assert before

    command = [sys.executable, "-c", GRADE, submission, autograders / f"{name}.zip", results]
    subprocess.run(command, env=environment, check=True)

    scores, executed = pickle.loads(results.read_bytes())
    ours = {cell["id"] for cell in notebook["cells"]}  # the cells that otter adds log to stderr
    executed.cells = [cell for cell in executed.cells if cell.id in ours]
    assert len(executed.cells) == len(notebook["cells"])
    early = tagged(executed, "early")
    tasks = [cell for cell in tagged(LESSONS[name], "solution") if cell["cell_type"] == "code"]
    assert [cell.outputs[-1].get("ename") for cell in early] == ["NotImplementedError"] * len(tasks)
    for cell in early:
        cell.outputs.pop()
    assert complaints(outputs_of(executed)) == []
    assert scores == {label(check): 1 for check in tagged(LESSONS[name], "check")}
    late = sorted(file.name for file in set(cache.rglob("*.nbc")) - before)
    assert not late, f"course/warm_up.py should compile {late}"
    if tagged(LESSONS[name], "live"):  # a slider shows its errors in its own output
        (widgets,) = executed.metadata.widgets.values()
        shown = [out for w in widgets["state"].values() for out in w["state"].get("outputs", [])]
        assert complaints(shown) == []
        assert any("image/png" in output.get("data", {}) for output in shown)
