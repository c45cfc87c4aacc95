import pytest
from click.testing import CliRunner

from rpsa_cvx.cli import main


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
    """Otter runs a copy of the notebook in a folder of its own."""
    from otter.api import grade_submission

    def run(name, path):
        if "datasets.load_" in path.read_text(encoding="utf-8"):
            request.getfixturevalue("real_data")
        else:
            monkeypatch.setenv("RPSA_CVX_DATA", str(tmp_path))  # no data there, and no download
        monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel picks its inline backend
        return grade_submission(str(path), str(kit / "autograders" / f"{name}.zip"))

    return run
