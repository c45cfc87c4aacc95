"""Install the wheel, the sdist and the git URL into clean environments, and run the demo in each.

    python tests/packaging/check.py

The git URL installs the last commit, and the other two the working tree.
"""

import ctypes
import os
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[2]
TOP_FILES = {".gitignore", "Makefile", "PKG-INFO", "README.md", "pyproject.toml"}
SUFFIXES = {
    "rpsa_cvx": {".py", ".pyi", ".typed", ".ipynb", ".md", ".css"},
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


def require(condition, failure):
    if not condition:
        sys.exit(f"FAILED: {failure}")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    require(result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}")
    return result


def build(work):
    venv.create(work / "tools", with_pip=True)
    python = work / "tools/bin/python"
    run(python, "-m", "pip", "install", "build")
    run(python, "-m", "build", "--outdir", work / "dist", ROOT)  # the wheel comes from the sdist
    return next(work.glob("dist/*.whl")), next(work.glob("dist/*.tar.gz"))


def check_contents(wheel, sdist):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path.relative_to(ROOT).as_posix() for path in ROOT.glob("rpsa_cvx/**/*"))
    expected = {name for name in files if belongs(PurePosixPath(name))}
    require(shipped == expected, f"the wheel lacks or should not hold {shipped ^ expected}")
    with tarfile.open(sdist) as archive:
        paths = [PurePosixPath(name.partition("/")[2]) for name in archive.getnames()]
    stray = [str(path) for path in paths if not belongs(path)]
    require(not stray, f"the sdist holds {stray}")
    require(sdist.stat().st_size < MAX_SDIST_BYTES, f"the sdist has {sdist.stat().st_size:,} bytes")


def belongs(path):
    hidden = any(part.startswith(".") or part == "_build" for part in path.parts)
    return str(path) in TOP_FILES or (not hidden and path.suffix in SUFFIXES.get(path.parts[0], ()))


def set_writable(folder, writable):
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | 0o200 if writable else mode & ~0o222)


def obey_permissions():
    """Give up root's right to write anywhere. Another user might not reach root's Python."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def check_install(work, name, source, read_only=False):
    """The environment is also the home and working folder, so it holds any cache."""
    home = work / name
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    run(work / "tools/bin/pip", "--python", python, "install", "--no-compile", source)
    package = next(home.glob("lib/*/site-packages/rpsa_cvx"))
    options = {"cwd": home, "env": {"HOME": str(home)}}
    if read_only:
        set_writable(home, False)
        options["preexec_fn"] = obey_permissions
        writable = run(python, "-c", WRITABLE, home, package / "rpsa/operators", **options).stdout
        require(not writable, f"could not make these read-only: {writable}")
    demo = run(home / "bin/rpsa-cvx", "demo", **options)
    require("All checks passed." in demo.stdout and "Warning" not in demo.stderr, demo)
    require("Compiling" in demo.stderr, "the first compile was not announced")
    cached = any(home.rglob("*.nbi"))
    require(cached != read_only, f"compiled loops were {'' if cached else 'not '}cached")
    set_writable(home, True)
    run(home / "bin/rpsa-cvx", "course", "course", cwd=home)
    require(any(home.glob("course/student/*.ipynb")), "the course was not copied")
    print(f"ok: {name}{', read-only and with no cache' * read_only}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        wheel, sdist = build(work)
        check_contents(wheel, sdist)
        print(f"ok: the contents of {wheel.name} and {sdist.name}", flush=True)
        check_install(work, "wheel", wheel, read_only=True)
        check_install(work, "sdist", sdist)
        check_install(work, "git", f"git+{ROOT.as_uri()}")


if __name__ == "__main__":
    main()
