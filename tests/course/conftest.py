import pickle
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rpsa_cvx.cli import main

# In a process of its own, since otter leaves sockets open and its warnings are not ours to mend.
GRADE = """
import pickle, sys
from otter.api import grade_submission
results = grade_submission(sys.argv[1], sys.argv[2])
scores = {name: results.get_score(name) for name in results.results}
with open(sys.argv[3], "wb") as file:
    pickle.dump((scores, results.notebook), file)
"""


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    for name in ("ipykernel", "latex2mathml", "otter"):
        pytest.importorskip(name, reason='needs pip install ".[notebooks,course]"')
    folder = tmp_path_factory.mktemp("kit")
    result = CliRunner().invoke(main, ["course", str(folder), "--kit"])
    assert result.exit_code == 0, result.output
    return folder


@pytest.fixture
def grade(kit, request, monkeypatch, tmp_path):
    """Each check's score and the executed notebook, which otter runs in a folder of its own."""

    def run(name, path):
        if "datasets.load_" in path.read_text(encoding="utf-8"):
            request.getfixturevalue("real_data")
        else:
            monkeypatch.setenv("RPSA_CVX_DATA", str(tmp_path))  # no data there, and no download
        monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel picks its inline backend
        files = path, kit / "autograders" / f"{name}.zip", tmp_path / "results.pickle"
        subprocess.run([sys.executable, "-c", GRADE, *files], check=True)
        return pickle.loads(files[-1].read_bytes())

    return run
