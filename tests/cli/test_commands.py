"""From files, through each command, to the numbers that the Python calls give."""

import io
from dataclasses import replace

import hdf5storage
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from rpsa_cvx import ADMM, LCFS, RPSA, Pairs, SupervisedRPSA, Triplets, load_model, metrics, solve
from rpsa_cvx.baselines import CCA

AB = "--view a.csv --view b.csv"
FIT_LCFS = f"fit {AB} --labels y.csv --method lcfs -o m.npz"


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype=str).astype(float)


def write(form, a, b, y):
    """Save the data in one form, and return the two views, the labels and any options."""
    if form == "csv":
        return "a.csv", "b.csv", "y.csv", ""
    if form == "csv with headers":
        pd.DataFrame(a, columns=["red", "green", "blue"]).to_csv("a.csv", index=False)
        pd.DataFrame(b, columns=["x", "y"]).to_csv("b.csv", index=False)
        pd.DataFrame({"n": 1, "class": np.array(list("pqr"))[y]}).to_csv("y.csv", index=False)
        return "a.csv", "b.csv", "y.csv", "--column class"
    if form == "mat":
        savemat("d.mat", {"A": a.T, "B": b.T, "y": y + 1.0})
        return "d.mat:A", "d.mat:B", "d.mat:y", "--items columns"
    cell = np.empty((1, 2), dtype=object)
    cell[0, 0], cell[0, 1] = a, b
    hdf5storage.savemat("d.mat", {"X": cell, "y": y[:, None] + 1.0}, store_python_metadata=False)
    return "d.mat:X{1}", "d.mat:X{2}", "d.mat:y", ""


@pytest.mark.parametrize("form", ["csv", "csv with headers", "mat", "v7.3 cell"])
@pytest.mark.parametrize(("method", "estimator"), [("rpsa", SupervisedRPSA), ("lcfs", LCFS)])
def test_fit_evaluate_and_retrieve_match_python(run, toy, form, method, estimator):
    a, b, y, *_ = toy
    A, B, Y, layout = write(form, a, b, y)
    files = f"--view {A} --view {B} --labels {Y} {layout}"
    model = estimator().fit([a, b], y)
    assert 0.6 < model.score([a, b], y) < 1

    fitted = run(f"fit {files} --method {method} -o m.npz --json")
    assert fitted["certificate"]["primal"] == pytest.approx(model.solution_.primal, rel=1e-9)
    scores = run(f"evaluate m.npz {files} --json")
    assert scores["mean_average_precision"] == pytest.approx(model.score([a, b], y), abs=1e-12)
    Za, Zb = model.transform([a, b])
    assert [d["mean_average_precision"] for d in scores["directions"]] == pytest.approx(
        [metrics.mean_average_precision(*pair, y, y) for pair in ((Za, Zb), (Zb, Za))], abs=1e-12
    )
    found = table(run(f"retrieve m.npz --queries {B} --query-view 1 --gallery {A} -k 3 {layout}"))
    indices, distances = model.retrieve(b, a, 1, 0, k=3)
    assert_array_equal(found["item"], indices.ravel())
    assert_allclose(found["distance"], distances.ravel(), atol=1e-9)
    assert_array_equal(found[["query", "rank"]][2:4], [[0, 3], [1, 1]])


def test_triplets_and_pairs_match_python(run, toy):
    a, b, _, t, p = toy
    model = RPSA(gamma1=2.0).fit([a, b], triplets=Triplets(t, (1, 0, 0)), pairs=Pairs(p))
    np.savetxt("through.csv", t + np.array([24, 0, 0]) + 1, delimiter=",")
    for triplets in (
        "t.csv --triplet-views 1,0,0",
        "through.csv --triplet-views through --for through.csv --index-base 1",
    ):
        run(f"fit {AB} --pairs p.csv --gamma1 2 -o m.npz --triplets {triplets}")
        assert_array_equal(load_model("m.npz").solution_.A, model.solution_.A)
        scores = run(f"evaluate m.npz {AB} --json --triplets {triplets}")["triplets"]
        expected = metrics.triplet_accuracy(model.transform([a, b]), Triplets(t, (1, 0, 0)))
        assert scores["accuracy"] == expected > 0.6


def test_labels_per_view_and_a_single_view(run, toy):
    a, b, y, *_ = toy
    np.save("b.npy", b[::2])
    np.save("yb.npy", y[::2])
    for files, views, labels in (
        ("--view a.csv --view b.npy --labels y.csv --labels yb.npy", [a, b[::2]], [y, y[::2]]),
        ("--view a.csv --labels y.csv", [a], y),
    ):
        run(f"fit {files} -o m.npz")
        expected = SupervisedRPSA().fit(views, labels).score(views, labels)
        assert run(f"evaluate m.npz {files} --json")["mean_average_precision"] == expected


def test_options_reach_the_estimator_and_the_measure(run, toy):
    a, b, y, *_ = toy
    options = "-C 3 --sample 50 --seed 4 --preprocessing none --kernel rbf --n-landmarks 6"
    run(f"fit {AB} --labels y.csv {options} --n-components 2 -o m.npz")
    settings = dict(C=3, triplets=50, random_state=4, preprocessing=None, n_landmarks=6)
    model = SupervisedRPSA(2, kernel="rbf", **settings).fit([a, b], y)
    assert load_model("m.npz").get_params() == model.get_params()
    measure = "--metric euclidean --interpolation 11point --n-components 1"
    scores = run(f"evaluate m.npz {AB} --labels y.csv {measure} --json")
    expected = model.set_params(n_components=1).score([a, b], y, "euclidean", "11point")
    assert scores["mean_average_precision"] == expected
    text = run(f"evaluate m.npz {AB} --labels y.csv -k 5 --normalization min").stdout
    assert "view 1 -> view 0: mAP at 5" in text and "chance" in text


def test_transform_in_every_format(run, toy):
    a, b, y, *_ = toy
    model = CCA(2).fit({"left": a, "right": b}, y)
    model.save("m.npz")
    Za, Zb = model.transform([a, b])
    for name, load in (("z.npz", lambda path: dict(np.load(path))), ("z.mat", loadmat)):
        assert run(f"transform m.npz {AB} -o {name} --json")["shapes"]["view_1"] == [24, 2]
        assert_array_equal(load(name)["view_1"], Zb)
    printed = table(run(f"transform m.npz {AB}"))
    assert_array_equal(printed[["z1", "z2"]], np.vstack([Za, Zb]))
    assert printed.iloc[25][["view", "item"]].tolist() == [1, 1]
    assert run("transform m.npz --view b.csv --as-view right --json") == {"view_1": Zb.tolist()}
    assert run(f"transform m.npz {AB} --fuse --json") == {"fused": (Za + Zb).tolist()}


@pytest.mark.slow
def test_verify_solvers_a_model_and_an_answer(run, toy):
    a, b, y, t, _ = toy
    report = run(f"verify {AB} --triplets t.csv --solver lbfgsb --json")
    assert report["ok"] and list(report["verdicts"]) == ["lbfgsb"]
    run(FIT_LCFS)
    assert "OK at tol=0.0001" in run(f"verify m.npz {AB} --labels y.csv").stdout
    np.savetxt("other.csv", np.roll(y, 3))
    assert "NOT OK" in run(f"verify m.npz {AB} --labels other.csv", status=1).stdout

    problem = RPSA(preprocessing=None).make_problem([a, b], triplets=Triplets(t))
    best = solve(problem, "cvxpy", tol=1e-9)
    savemat("mine.mat", {"A": best.A, "u": best.u, "half": best.A / 2})
    mine = f"verify {AB} --triplets t.csv --multipliers mine.mat:u --json --answer mine.mat:"
    assert run(mine + "A")["verdicts"]["answer"]["own_multipliers"]
    assert "gap" in run(mine + "half", status=1)["verdicts"]["answer"]["failures"]
    np.savez("U.npz", *LCFS(preprocessing=None, tol=1e-9).fit([a, b], y).solution_.U)
    run(f"verify {AB} --labels y.csv --method lcfs --answer U.npz:arr_0 --answer U.npz:arr_1")


def test_demo_beats_chance_and_checks_the_solvers(run):
    demo = run("demo --json")
    assert demo["ok"] and list(demo["fits"]) == ["RPSA", "LCFS"]
    for fit in demo["fits"].values():
        assert min(fit["left_to_right"], fit["right_to_left"]) > 4 * fit["chance"] > 0.4
        assert fit["gap"] <= 1e-3
    for check in demo["checks"].values():
        assert check["reference"] == "cvxpy" and len(check["verdicts"]) >= 4


@pytest.mark.slow
def test_demo_fails_if_a_solver_is_wrong(run, monkeypatch):
    def wrong(problem, solver, *args, **options):
        solution = solve(problem, solver, *args, **options)
        halved = tuple(U / 2 for U in solution.projections)
        return replace(solution, projections=halved) if solver == ADMM.name else solution

    monkeypatch.setattr("rpsa_cvx.verification.verify.solve", wrong)
    text = run("demo", status=1).stdout
    assert "admm fails gap" in text and "A check FAILED." in text
