"""Help, messages and exit statuses."""

import json
import subprocess
import sys

import click
import numba
import numpy as np
import pytest
from click.testing import CliRunner

import rpsa_cvx
from rpsa_cvx.cli import console, main

AB = "--view a.csv --view b.csv"
FIT = f"fit {AB} --labels y.csv -o m.npz"
HELP = """
import runpy, sys
from rpsa_cvx.cli import main
for words in (["--version"], ["--help"], *([name, "--help"] for name in main.commands)):
    sys.argv[1:] = words
    try:
        runpy.run_module("rpsa_cvx", run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0
loaded = {"numpy", "scipy", "numba", "cvxpy", "sklearn", "pandas", "matplotlib"} & set(sys.modules)
assert not loaded, loaded
"""


def test_help_has_examples_and_imports_no_solver():
    result = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"rpsa-cvx, version {rpsa_cvx.__version__}")
    assert result.stdout.count("Example") == len(main.commands) + 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --view a.csv -o m.npz", "--labels"),
        (f"{FIT} --triplets t.csv", "either --labels or --triplets"),
        (f"{FIT} --pairs p.csv", "go with --triplets"),
        (f"{FIT} --labels y.csv --labels y.csv", "not 3 times"),
        (f"{FIT} --view nowhere.csv", "nowhere.csv is not a file"),
        (f"{FIT} --view t.csv", "t.csv has 40 items where 24 are expected"),
        (f"{FIT} --for c.csv --header", "--for c.csv names none of a.csv"),
        (f"{FIT} --lambda1 1", "--lambda1 does not apply to RPSA"),
        (f"{FIT} --method lcfs --loss logistic", "--loss does not apply to LCFS"),
        (f"{FIT} --kernel-width 2", "goes with --kernel"),
        (f"{FIT} --gamma1 nan", "gamma1 must be finite"),
        (f"{FIT} --solver admm", "'admm' does not solve this problem"),
        (f"{FIT} --encoding klingon", "'klingon' is unknown"),
        (f"fit {AB} --triplets t.csv --method lcfs -o m.npz", "give --labels once"),
        (f"fit {AB} --triplets t.csv --triplet-views 0,1,2 -o m.npz", "from 0 to 1"),
        (f"evaluate a.csv {AB} --labels y.csv", "not a saved rpsa_cvx model"),
        (f"evaluate none.npz {AB} --labels y.csv", "none.npz"),
        (f"evaluate m.npz {AB} --labels y.csv -k 3", "go together"),
        ("evaluate m.npz --view b.csv --view a.csv --labels y.csv", "view 0 has 2 columns"),
        ("transform m.npz --view a.csv", "--as-view embeds one view alone"),
        ("transform m.npz --view a.csv --as-view 2", "from 0 to 1"),
        ("retrieve m.npz --queries a.csv --gallery b.csv", "give --query-view"),
        ("retrieve m.npz --queries a.csv --gallery b.csv --query-view 0 -k 25", "25"),
        (f"verify m.npz {AB} --labels y.csv --lambda1 1", "has its own settings"),
        (f"verify m.npz {AB} --triplets t.csv", "was fitted from --labels"),
        (f"verify {AB} --triplets t.csv --answer a.csv", "shape"),
    ],
)
def test_bad_input_gets_one_line(run, toy, line, message):
    rpsa_cvx.LCFS().fit(toy[:2], toy[2]).save("m.npz")
    result = run(f"{line} --quiet", status=2)
    errors = [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]
    assert result.stdout == "" and len(errors) == 1
    assert errors[0].startswith("Error: ") and message in errors[0]


def test_stopping_short_warns_saves_and_has_its_own_status(run, toy, monkeypatch):
    monkeypatch.setattr(sys.modules["rpsa_cvx.cli.fit"], "SECONDS_BETWEEN_REPORTS", 0)
    result = run(f"{FIT} --method lcfs --solver irls --max-iter 2 --tol 1e-12", status=3)
    lines = result.stderr.splitlines()
    assert lines[0] == "a.csv: 24 items, 3 features" and "iteration" in lines[-2]
    assert lines[-1].startswith("Warning: irls stopped at a gap") and "\r" not in result.stderr
    assert not rpsa_cvx.load_model("m.npz").solution_.converged


def test_too_large_and_interrupted(run, toy, monkeypatch):
    assert "the limit is" in run(f"{FIT} --sample 1000000000", status=4).stderr

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(rpsa_cvx.SupervisedRPSA, "fit", interrupt)
    assert run(f"{FIT} -q", status=130).stderr == "Error: interrupted\n"


def test_json_is_strict(capsys):
    console.print_json({"gap": np.inf, "z": np.array([np.nan, 1.0]), "n": np.int64(2)})
    assert json.loads(capsys.readouterr().out) == {"gap": None, "z": [None, 1.0], "n": 2}


def test_only_a_real_compile_is_announced():
    double = numba.njit(lambda x: 2 * x)

    @click.command()
    def command():
        with console.announcing_compilation():
            double(1), double(1.0)

    assert CliRunner().invoke(command).stderr.count("Compiling") == 1
    assert CliRunner().invoke(command).stderr == ""
