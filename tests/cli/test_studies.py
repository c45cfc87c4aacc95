"""Named tables, tuning and comparing, from the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scs

from rpsa_cvx import LCFS, load_model, load_problem, solve
from rpsa_cvx.workbench import checker

AB = "--view a.csv --view b.csv"


@pytest.fixture
def named(toy):
    a, b, y = toy[:3]
    ids = pd.Index(["猫", *(f"s{i}" for i in range(23))], name="id")
    pd.DataFrame(a, ids).add_prefix("a").assign(group=y).to_csv("first.csv")
    pd.DataFrame(b, ids).add_prefix("b").sample(frac=1, random_state=0).to_csv("second.csv")
    return "--view first.csv --view second.csv --labels first.csv --column group --index-column"


def test_rows_are_matched_by_name_and_the_label_is_no_feature(run, toy, named):
    run(f"fit {named} --method lcfs -o m.npz")
    model, expected = load_model("m.npz"), LCFS().fit(toy[:2], toy[2])
    assert model.feature_names_[0] == ("a0", "a1", "a2")
    np.testing.assert_allclose(model.fuse(toy[:2]), expected.fuse(toy[:2]), atol=1e-10)
    assert f"{expected.score(toy[:2], toy[2]):.4f}" in run(f"evaluate m.npz {named}").stdout


def test_names_reach_standard_output_as_utf_8(run, named):
    run(f"fit {named} --method lcfs -o m.npz")
    line = "-m rpsa_cvx transform m.npz --view second.csv --as-view 1 --index-column"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output([sys.executable, *line.split()], env=environment)
    assert len(output.splitlines()) == 25 and "猫" in output.decode()


def test_plain_pairs(run, toy):
    run(f"fit {AB} --metric euclidean -o m.npz")
    model = load_model("m.npz")
    assert model.metric == "euclidean"
    output = run(f"evaluate m.npz {AB} --recall-at 1 --recall-at 3").stdout
    assert "recall@3" in output and f"{model.score(toy[:2]):.4f}" in output


def test_tune_saves_an_ordinary_model(run, toy):
    record = run(f"fit {AB} --labels y.csv --tune --method lcfs -o m.npz --json")
    assert record["estimator"] == "LCFS" and record["certificate"]["converged"]
    assert load_model("m.npz").score(toy[:2], toy[2]) > 0.7


def test_compare(run, toy):
    line = f"compare {AB} --labels y.csv --method CCA --method chance --splits 2 --plot c.png"
    methods = run(f"{line} --json")["methods"]
    assert methods["CCA"]["score"] > methods["chance"]["score"] + 0.1
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")


def test_ctrl_c_in_scs_leaves_the_old_model(run, toy, monkeypatch):
    def interrupted(self, *arguments, **options):
        answer = iterate(self, *arguments, **options)
        answer["info"]["status_val"] = scs.SIGINT
        return answer

    iterate = scs.SCS.solve
    monkeypatch.setattr(scs.SCS, "solve", interrupted)
    Path("keep.npz").write_bytes(b"old")
    run(f"fit {AB} --triplets t.csv --solver cvxpy -o keep.npz", status=130)
    assert Path("keep.npz").read_bytes() == b"old"


def test_export_then_verify_and_prove_an_answer(run, toy):
    run(f"export {AB} --triplets t.csv --pairs p.csv -o problem.mat")
    A = solve(load_problem("problem.mat"), tol=1e-9).A
    np.savetxt("A.csv", A, delimiter=",")
    np.savetxt("half.csv", A / 2, delimiter=",")
    run("verify --problem problem.mat --answer A.csv")
    assert "optimum times 0.5" in run("verify --problem problem.mat --answer half.csv", 1).stdout
    assert run("prove --problem problem.mat --answer A.csv -o proof.json --json")["gap"] < 1e-7
    assert checker.check(json.loads(Path("proof.json").read_text()))
    assert "whole problem" in run(f"verify --problem problem.mat {AB}", 2).stderr


def test_prove_a_saved_model(run, toy):
    run(f"fit {AB} --labels y.csv -o m.npz")
    assert 0 < run(f"prove m.npz {AB} --labels y.csv --json")["gap"] <= 1e-3
