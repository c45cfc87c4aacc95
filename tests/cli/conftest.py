import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from rpsa_cvx import datasets
from rpsa_cvx.cli import main


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.fixture
def run():
    """Run a command line and check its status. With --json, return the parsed output."""

    def run(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return json.loads(result.stdout, parse_constant=refuse) if "--json" in line else result

    return run


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Work in a folder with a.csv, b.csv, y.csv, t.csv and p.csv, and return their contents."""
    monkeypatch.chdir(tmp_path)
    views, y = datasets.make_toy(8, n_nuisance=1, spread=0.6).subset()
    a, b = views.arrays[0], views.arrays[1][:, :2]
    rng = np.random.default_rng(0)
    anchors = np.r_[0, rng.integers(24, size=39)]
    t = np.column_stack([anchors, anchors, (anchors + rng.integers(8, 17, size=40)) % 24])
    p = np.arange(5)[:, None].repeat(2, axis=1)
    for name, table in {"a": a, "b": b, "y": y, "t": t, "p": p}.items():
        np.savetxt(f"{name}.csv", table, delimiter=",", fmt="%.17g")
    return a, b, y, t, p
