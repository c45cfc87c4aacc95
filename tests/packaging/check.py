"""Install the package in every way that users do, and grade in an autograder's own environment.

    make packaging

The git URL installs the last commit, and the other ways the working tree.
"""

import ctypes
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

import yaml
from uv import find_uv_bin

from rpsa_cvx.course.editions import lessons, student_edition, tagged
from rpsa_cvx.course.grading import write_autograders

ROOT = Path(__file__).resolve().parents[2]
TOP_FILES = {".gitignore", "Makefile", "PKG-INFO", "README.md", "pyproject.toml"}
SUFFIXES = {
    "rpsa_cvx": {".py", ".pyi", ".typed", ".md", ".css"},
    "notebooks": {".ipynb"},
    "tests": {".py", ".npz", ".json", ".pickle", ".mat"},
    "docs": {".md", ".py", ".png", ".gif", ".svg", ".json", ".m"},
}
MAX_SDIST_BYTES = 10_000_000
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
WRITABLE = """
import sys, tempfile
for folder in sys.argv[1:]:
    try:
        tempfile.TemporaryFile(dir=folder).close()
        print(folder)
    except PermissionError:
        pass
"""
SOLVE = """
from rpsa_cvx import solve, testing
assert solve(testing.rpsa_grid()["two views"], "proximal").converged
"""


def require(condition, failure):
    if not condition:
        sys.exit(f"FAILED: {failure}")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    require(result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}")
    return result


def uv(*arguments):
    run(find_uv_bin(), *arguments)


def build(work):
    uv("build", "--python", sys.executable, "--out-dir", work, ROOT)  # the wheel from the sdist
    return next(work.glob("*.whl")), next(work.glob("*.tar.gz"))


def check_contents(wheel, sdist):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path.relative_to(ROOT).as_posix() for path in ROOT.glob("rpsa_cvx/**/*"))
    expected = {name for name in files if belongs(PurePosixPath(name))}
    expected |= {f"rpsa_cvx/course/notebooks/{name}.ipynb" for name in lessons()}
    require(shipped == expected, f"the wheel lacks or should not hold {shipped ^ expected}")
    with tarfile.open(sdist) as archive:
        paths = [PurePosixPath(name.partition("/")[2]) for name in archive.getnames()]
    stray = [str(path) for path in paths if not belongs(path)]
    require(not stray, f"the sdist holds {stray}")
    require(sdist.stat().st_size < MAX_SDIST_BYTES, f"the sdist has {sdist.stat().st_size:,} bytes")


def belongs(path):
    hidden = any(part.startswith(".") or part == "_build" for part in path.parts)
    return str(path) in TOP_FILES or (not hidden and path.suffix in SUFFIXES.get(path.parts[0], ()))


def set_writable(home, writable):
    """Only folders change, since uv links the files to those of other environments."""
    for folder, _, _ in os.walk(home):
        os.chmod(folder, 0o755 if writable else 0o555)


def obey_permissions():
    """Give up root's right to write anywhere. Another user might not reach root's Python."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def run_in(home, program, *arguments, **options):
    """The environment is also the home and working folder, so it holds any cache."""
    variables = {"HOME": str(home), "PATH": str(home / "bin"), "OMP_NUM_THREADS": "1"}
    return run(home / "bin" / program, *arguments, cwd=home, env=variables, **options)


def check_course(home, folder):
    run_in(home, "rpsa-cvx", "course", folder)
    copies = {path.stem: json.loads(path.read_bytes()) for path in folder.glob("lessons/*")}
    require(copies and copies == lessons(), "the course was not copied whole")


def check_demo_where_nothing_is_writable(home):
    package = next(home.glob("lib/*/site-packages/rpsa_cvx"))
    set_writable(home, False)
    options = {"preexec_fn": obey_permissions}
    writable = run_in(home, "python", "-c", WRITABLE, home, package / "rpsa", **options).stdout
    require(not writable, f"could not make these read-only: {writable}")
    demo = run_in(home, "rpsa-cvx", "demo", **options)
    set_writable(home, True)
    require("All checks passed." in demo.stdout and "Warning" not in demo.stderr, demo)
    require("Compiling" in demo.stderr, "the first compile was not announced")
    require(not any(home.rglob("*.nbi")), "compiled loops were cached")


def check_compiled_loops_are_cached(home):
    run_in(home, "python", "-c", SOLVE)
    require(any(home.rglob("*.nbi")), "compiled loops were not cached")


def check_installs(work, wheel, sdist):
    """One environment serves every install. It holds only what the package asks for."""
    home = work / "user"
    uv("venv", "--python", sys.executable, home)
    for name, source, further_check in [
        ("wheel", [wheel], check_demo_where_nothing_is_writable),
        ("git URL", [f"git+{ROOT.as_uri()}"], check_compiled_loops_are_cached),
        ("sdist", [sdist], None),
        ("editable", ["--editable", ROOT], None),
    ]:
        uv("pip", "install", "--python", home, *source)
        check_course(home, work / name)
        if further_check:
            further_check(home)
        uv("pip", "uninstall", "--python", home, "rpsa-cvx")
        require(not any(home.glob("lib/*/site-packages/rpsa_cvx*")), "the uninstall left files")
        print(f"ok: the {name} install", flush=True)


def check_autograder(work):
    """Grade one right answer and one wrong, from a student who has emptied the checks."""
    name, lesson = next(iter(lessons().items()))
    notebook = student_edition(lesson)
    right, wrong = tagged(notebook, "answer")[:2]
    right["source"] = tagged(lesson, "solution")[0]["source"]
    wrong["source"] = "def accuracy_from(count): return 1.0"
    for check in tagged(notebook, "check"):
        check["source"] = "pass"
    (work / "mine.ipynb").write_text(json.dumps(notebook))

    write_autograders(work / "autograders")
    autograder, home = work / "autograders" / f"{name}.zip", work / "grader"
    with zipfile.ZipFile(autograder) as archive:
        environment = yaml.safe_load(archive.read("environment.yml"))
    uv("venv", "--python", sys.executable, home)
    uv("pip", "install", "--python", home, *environment["dependencies"][-1]["pip"])
    run_in(home, "otter", "run", "--autograder", autograder, work / "mine.ipynb")

    tests = json.loads((home / "results.json").read_bytes())["tests"]
    scores = {test["name"]: test["score"] for test in tests if "score" in test}
    require(scores == {"triplet_matrix": 1, "accuracy_from": 0}, f"the autograder gave {tests}")
    print("ok: an autograder, in the environment that it asks for", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        wheel, sdist = build(work / "dist")
        check_contents(wheel, sdist)
        print(f"ok: the contents of {wheel.name} and {sdist.name}", flush=True)
        check_installs(work, wheel, sdist)
        check_autograder(work)


if __name__ == "__main__":
    main()
