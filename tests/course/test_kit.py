"""``rpsa-cvx course``: the student edition, the autograders, the slides and the animations."""

import json
import re
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from PIL import Image

from rpsa_cvx.cli import main
from rpsa_cvx.course.editions import lessons, source, student_edition, tagged

ROOT = Path(__file__).parents[2]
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
    assert result.exit_code == 2 and 'pip install ".[course]"' in result.output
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


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    for name in ("latex2mathml", "otter"):
        pytest.importorskip(name, reason='needs pip install ".[course]"')
    folder = tmp_path_factory.mktemp("kit")
    result = CliRunner().invoke(main, ["course", str(folder), "--kit"])
    assert result.exit_code == 0, result.output
    return folder


@pytest.mark.notebooks
def test_an_autograder_holds_the_package_and_asks_a_registry_only_for_its_dependencies(kit):
    """tests/packaging/check.py grades in the environment that an archive asks for."""
    import yaml

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    modules = {
        f"files/{path.relative_to(ROOT).as_posix()}"
        for path in ROOT.glob("rpsa_cvx/**/*.py*")
        if path.suffix in (".py", ".pyi")
    }
    for name in LESSONS:
        with ZipFile(kit / "autograders" / f"{name}.zip") as archive:
            assert modules < set(archive.namelist())
            assert not any(file.endswith(".ipynb") for file in archive.namelist())
            environment = archive.read("environment.yml").decode()
        assert "rpsa" not in environment
        otter, *others = yaml.safe_load(environment)["dependencies"][-1]["pip"]
        assert otter.startswith("otter-grader") and sorted(others) == sorted(
            project["dependencies"]
        )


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
