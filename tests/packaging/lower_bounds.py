"""Run the tests with every dependency at exactly its lower bound in pyproject.toml.

    python tests/packaging/lower_bounds.py [pytest's arguments]

Use the oldest supported Python. Warnings are errors, as in any run of the tests. The lessons and
the tests on real data are left out.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["test"]
    oldest = [requirement.replace(">=", "==") for requirement in requirements]
    environment = {name: value for name, value in os.environ.items() if name != "RPSA_CVX_DATA"}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "bin", "python")
        install = [python, "-m", "pip", "install", "--quiet", "--prefer-binary", ROOT, *oldest]
        subprocess.run(install, check=True)
        tests = [python, "-m", "pytest", "-m", "not notebooks", *sys.argv[1:]]
        environment["NUMBA_CACHE_DIR"] = str(Path(folder, "numba"))
        return subprocess.run(tests, cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
