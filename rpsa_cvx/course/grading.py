"""An otter-grader autograder for each lesson, whose tests are the lesson's own checks."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rpsa_cvx.course.editions import label, lessons, source, tagged

# The autograder has its own copy of each check, so editing one in the notebook earns nothing.
_TEST = """from otter.test_files import test_case

OK_FORMAT = False
name = {name!r}


@test_case(points=1)
def check(env):
    exec({code!r}, dict(env))
"""


def write_autograders(folder: Path) -> None:
    """Write ``NAME.zip`` for each lesson. Every check is worth one point."""
    from otter.generate import main as generate

    folder.mkdir(parents=True)
    for name, lesson in lessons().items():
        with TemporaryDirectory() as tests:
            for check in tagged(lesson, "check"):
                test = _TEST.format(name=label(check), code=source(check))
                Path(tests, f"{label(check)}.py").write_text(test, encoding="utf-8")
            generate(
                tests_dir=tests,
                output_path=str(folder / f"{name}.zip"),
                no_config=True,
                no_requirements=True,
                no_environment=True,
            )
