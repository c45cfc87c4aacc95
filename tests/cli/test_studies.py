"""Named tables, tuning and comparing, from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scs
from click.testing import CliRunner

from rpsa_cvx import LCFS, export_problem, load_model, load_problem, solve, testing, variants
from rpsa_cvx.cli import main
from rpsa_cvx.model_selection import retrieval_scorer
from rpsa_cvx.workbench import checker

AB = "--view a.csv --view b.csv"


@pytest.fixture
def named(toy):
    a, b, y = toy[:3]
    ids = pd.Index(["猫", *(f"s{i}" for i in range(23))], name="id")
    pd.DataFrame(a, ids).add_prefix("a").assign(group=y).to_csv("first.csv")
    pd.DataFrame(b, ids).add_prefix("b").sample(frac=1, random_state=0).to_csv("second.csv")
    return "--view first.csv --view second.csv --labels first.csv --column group"


def test_rows_are_matched_by_name_and_the_label_is_no_feature(run, toy, named):
    run(f"fit {named} --method lcfs -o m.npz")
    model, expected = load_model("m.npz"), LCFS().fit(toy[:2], toy[2])
    assert model.feature_names_[0] == ("a0", "a1", "a2")
    np.testing.assert_allclose(model.fuse(toy[:2]), expected.fuse(toy[:2]), atol=1e-10)
    assert f"{expected.score(toy[:2], toy[2]):.4f}" in run(f"evaluate m.npz {named}").stdout


def test_names_reach_standard_output_as_utf_8(run, named):
    run(f"fit {named} --method lcfs -o m.npz")
    line = "transform m.npz --view second.csv --as-view 1"
    output = CliRunner(charset="cp1252").invoke(main, line).stdout_bytes
    assert len(output.splitlines()) == 25 and "猫" in output.decode()


def advice(run, line):
    message = run(line, status=2).stderr.splitlines()[-1]
    assert "=" not in message and "()" not in message, message
    return message


def test_advice_for_names_that_do_not_match(run, toy, named):
    fit, second = f"fit {named} --method lcfs -o m.npz", pd.read_csv("second.csv", index_col=0)
    second[1:].to_csv("second.csv")
    assert "--unmatched drop" in advice(run, fit)
    run(f"{fit} --unmatched drop")
    pd.DataFrame(toy[1], [f"S{i}" for i in range(24)]).to_csv("second.csv")
    assert "give --by-position" in advice(run, fit)
    run(f"{fit} --by-position")
    expected = LCFS().fit(toy[:2], toy[2]).fuse(toy[:2])
    np.testing.assert_allclose(load_model("m.npz").fuse(toy[:2]), expected, atol=1e-10)


def test_advice_for_identifiers_with_no_heading(run, toy):
    ids = 1000 + 7 * np.arange(24)
    pd.DataFrame(toy[0], ids).to_csv("a.csv", header=False)
    pd.Series(toy[2], pd.Index(ids, name="id"), name="class")[::-1].to_csv("y.csv")
    fit = "fit --view a.csv --labels y.csv --method lcfs -o m.npz"
    assert "--for a.csv --index-column" in advice(run, fit)
    run(f"{fit} --for a.csv --no-index-column")
    assert len(load_model("m.npz").projections_[0]) == 1 + toy[0].shape[1]
    run(f"{fit} --for a.csv --index-column")
    expected = LCFS().fit(toy[:1], toy[2]).fuse(toy[:1])
    np.testing.assert_allclose(load_model("m.npz").fuse(toy[:1]), expected, atol=1e-10)


def test_advice_for_minus_one_and_fractions(run, toy):
    def objective(options):
        return run(f"{fit} {options} --json")["certificate"]["primal"]

    fit = f"fit {AB} --labels y.csv -o m.npz"
    three_classes = objective("")
    np.savetxt("y.csv", toy[2] - 1)
    assert "--unlabeled nan for a class or --unlabeled -1" in advice(run, fit)
    assert objective("--unlabeled nan") == pytest.approx(three_classes, rel=2e-3)
    assert objective("--unlabeled -1") != pytest.approx(three_classes, rel=0.05)
    np.savetxt("y.csv", toy[2] + 0.5)
    assert "--as-text" in advice(run, fit)
    assert objective("--as-text") == pytest.approx(three_classes, rel=2e-3)


def test_advice_for_a_missing_label(run, toy):
    Path("y.csv").write_text("\n".join(["NA", *map(str, toy[2][1:])]))
    fit = f"fit {AB} --labels y.csv -o m.npz"
    assert "give --unlabeled nan" in advice(run, fit)
    run(f"{fit} --unlabeled nan")


def test_measurements_are_scored_by_their_order_and_never_as_classes(run, toy):
    ages = toy[0][:, 0] + 40
    np.savetxt("y.csv", ages)
    run(f"fit {AB} --labels y.csv --method lcfs --metric euclidean -o m.npz")
    model, line = load_model("m.npz"), f"evaluate m.npz {AB} --labels y.csv"
    assert run(f"{line} --json")["rank_correlation"] == model.score(toy[:2], ages) > 0.5
    assert "need classes" in advice(run, f"{line} --recall-at 1")
    with pytest.raises(ValueError, match="measurements and not classes"):
        retrieval_scorer(model, toy[:2], ages)


@pytest.mark.parametrize("unmatched", ["drop", "keep"])
def test_fused_items_keep_their_rows_in_the_files(run, toy, unmatched):
    run(f"fit {AB} --labels y.csv --method lcfs -o m.npz")
    for name, X in (("a.csv", toy[0]), ("b.csv", toy[1])):
        np.savetxt(name, np.where(np.arange(24)[:, None] == 1, np.nan, X), delimiter=",")
    found = run(f"transform m.npz {AB} --fuse --unmatched {unmatched} --json")
    rows = list(map(int, found["items"]))
    assert rows == [0, *range(2, 24)]
    np.testing.assert_allclose(found["fused"], load_model("m.npz").fuse(toy[:2])[rows])


def test_plain_pairs(run, toy):
    run(f"fit {AB} --metric euclidean -o m.npz")
    model = load_model("m.npz")
    assert model.metric == "euclidean"
    output = run(f"evaluate m.npz {AB} --recall-at 1 --recall-at 3").stdout
    assert "recall@3" in output and f"{model.score(toy[:2]):.4f}" in output


@pytest.mark.slow
def test_tune_saves_an_ordinary_model(run, toy):
    record = run(f"fit {AB} --labels y.csv --tune --method lcfs -o m.npz --json")
    assert record["estimator"] == "LCFS" and record["certificate"]["converged"]
    assert load_model("m.npz").score(toy[:2], toy[2]) > 0.7


@pytest.mark.slow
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


def test_a_variant_is_verified_and_proved_from_its_file(run, toy):
    terms = {
        "regularizer": variants.frobenius + variants.l1,
        "constraints": variants.trace_at_most(1),
    }
    export_problem(testing.rpsa_grid()["eight triplets"].replace(**terms), "problem.mat")
    run("verify --problem problem.mat --solver splitting --tol 1e-3")
    assert run("prove --problem problem.mat -o proof.json --json")["gap"] < 1e-6
    assert checker.check(json.loads(Path("proof.json").read_text()))
