"""An otter-grader autograder for each lesson, whose tests are the lesson's own checks.

This package is on no registry, and otter builds its Docker image before it adds an archive's files.
So ``environment.yml`` lists only the dependencies, and the package itself is among the files that
otter puts beside each submission.
"""

from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from rpsa_cvx.course.editions import label, lessons, source, tagged

_PACKAGE = Path(__file__).parents[1]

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

    installed = distribution("rpsa-cvx")
    dependencies = [line for line in installed.requires or [] if "extra ==" not in line]
    folder.mkdir(parents=True)
    for name, lesson in lessons().items():
        with TemporaryDirectory() as tests:
            for check in tagged(lesson, "check"):
                test = _TEST.format(name=label(check), code=source(check))
                Path(tests, f"{label(check)}.py").write_text(test, encoding="utf-8")
            requirements = Path(tests, "requirements.txt")
            requirements.write_text("\n".join(dependencies), encoding="utf-8")
            generate(
                tests_dir=tests,
                output_path=str(folder / f"{name}.zip"),
                requirements=str(requirements),
                no_config=True,
                no_environment=True,
            )
        _add_package(folder / f"{name}.zip", installed.version)


def _add_package(autograder: Path, version: str) -> None:
    """Add the package's code, and the record from which it reads its version."""
    with ZipFile(autograder, "a", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.pyi")]):
            archive.write(path, "files" / path.relative_to(_PACKAGE.parent))
        record = f"Metadata-Version: 2.1\nName: rpsa-cvx\nVersion: {version}\n"
        archive.writestr(f"files/rpsa_cvx-{version}.dist-info/METADATA", record)
