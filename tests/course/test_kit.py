"""``rpsa-cvx course``: the student edition, the autograders, the slides and the animations."""

import json
import re
import sys

import pytest
from click.testing import CliRunner
from PIL import Image

from rpsa_cvx.cli import main
from rpsa_cvx.course.editions import label, lessons, source, student_edition, tagged

LESSONS = lessons()


def test_the_command_copies_both_editions_and_never_overwrites_work(tmp_path):
    command = ["course", str(tmp_path / "my course")]
    assert CliRunner().invoke(main, command).exit_code == 0
    for edition in ("lessons", "student"):
        copies = sorted((tmp_path / "my course" / edition).iterdir())
        assert [path.stem for path in copies] == list(LESSONS)
    copies[0].write_text("my work")
    again = CliRunner().invoke(main, command)
    assert again.exit_code == 2 and "is not empty" in again.output
    assert copies[0].read_text() == "my work"


def test_the_kit_names_its_extra_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "otter", None)
    result = CliRunner().invoke(main, ["course", str(tmp_path), "--kit"])
    assert result.exit_code == 2 and "rpsa-cvx[course]" in result.output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", LESSONS)
def test_the_student_edition_holds_no_solution_and_no_output(name):
    blank = student_edition(LESSONS[name])
    assert not re.search("SOLUTION|<details>|output_type", json.dumps(blank))
    for solved, cell in zip(
        tagged(LESSONS[name], "solution"), tagged(blank, "answer"), strict=True
    ):
        assert "jupyter" not in cell["metadata"], "a task must not be folded"
        if cell["cell_type"] == "code":
            compile(source(cell), name, "exec")
            assert source(cell).count("NotImplementedError") == source(solved).count("# BEGIN") > 0


@pytest.mark.notebooks
@pytest.mark.parametrize("name", LESSONS)
def test_the_blank_edition_earns_nothing(name, kit, grade):
    scores, executed = grade(name, kit / "student" / f"{name}.ipynb")
    assert scores == {label(check): 0 for check in tagged(LESSONS[name], "check")}
    for cell in tagged(executed, "check"):
        assert cell.outputs[-1].ename == "NotImplementedError"


@pytest.mark.notebooks
def test_a_task_earns_its_point_by_its_answer_and_not_by_the_notebook_s_check(grade, tmp_path):
    name = "01-relative-pairing"
    notebook = student_edition(LESSONS[name])
    right, wrong = tagged(notebook, "answer")[:2]
    right["source"] = tagged(LESSONS[name], "solution")[0]["source"]
    wrong["source"] = "def accuracy_from(count): return 1.0"
    for check in tagged(notebook, "check"):
        check["source"] = "pass"
    (tmp_path / "mine.ipynb").write_text(json.dumps(notebook))
    assert grade(name, tmp_path / "mine.ipynb")[0] == {"triplet_matrix": 1, "accuracy_from": 0}


@pytest.mark.notebooks
def test_the_slides_hold_their_pictures_and_formulas(kit):
    pages = [path.read_text(encoding="utf-8") for path in (kit / "slides").iterdir()]
    assert len(pages) == 3
    for page in pages:
        assert page.count("<section>") > 10 and "<math" in page
        assert {*re.findall(r'src="(.{11})', page)} == {"data:image/"}
        assert "$" not in page and "\\" not in page, "some TeX was not understood"
    assert "".join(pages).count("data:image/gif") == 2


@pytest.mark.notebooks
@pytest.mark.parametrize("name", ["cutting-plane", "common-space"])
def test_an_animation_moves(name, kit):
    with Image.open(kit / "animations" / f"{name}.gif") as animation:
        assert animation.n_frames >= 5  # Pillow merges frames that are equal
