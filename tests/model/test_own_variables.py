"""A term may own cvxpy variables. It gets a gap, a judge, paths, searches and saving."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from rpsa_cvx import (
    LCFS,
    RPSAProblem,
    SupervisedRPSA,
    Views,
    datasets,
    inspection,
    load_model,
    solve,
    solve_path,
    testing,
    verify,
)
from rpsa_cvx import variants as V
from rpsa_cvx._utils import cones
from tests.own_terms import cvar, k_largest, learnt_margin, low_rank_plus_sparse, relaxed_targets
from tests.paired_data import paired_data

P = testing.rpsa_grid()["two views"]
L = testing.lcfs_grid()["mild penalties, concatenation"]
RHO = cp.Variable(nonneg=True, name="rho")


def shared_margin(m):
    return cp.pos(RHO - m)


def split_with_constraints(A):
    low_rank, sparse = (cp.Variable(A.shape, symmetric=True, name=name) for name in "LS")
    return cp.trace(low_rank) + 0.3 * cp.sum(cp.abs(sparse)), [
        low_rank + sparse == A,
        low_rank >> 0,
    ]


CASES = {
    "learnt margin": (P.replace(loss=learnt_margin), "bundle", {"rho"}),
    "cvar": (P.replace(loss=cvar, gamma1=4.0), "bundle", {"level"}),
    "shared": (
        P.replace(
            loss=shared_margin,
            regularizer=V.frobenius + V.l1 / 5 + (lambda A: -10 * RHO),
            constraints=lambda A: [RHO <= 0.8],
        ),
        "bundle",
        {"rho"},
    ),
    "split": (P.replace(regularizer=low_rank_plus_sparse), "splitting", {"L"}),
    "constrained": (P.replace(regularizer=split_with_constraints), "splitting", {"L", "S"}),
    "relaxed targets": (L.replace(loss=relaxed_targets), "splitting", {"M", "M_2"}),
}


@pytest.mark.parametrize("name", CASES)
def test_both_readings_agree_and_a_bare_answer_is_judged(name):
    problem, solver, names = CASES[name]
    exact, fast = solve(problem, "CLARABEL", 1e-7), solve(problem, solver, 1e-4)
    assert set(exact.variables) == set(fast.variables) == names
    assert fast.converged and fast.dual <= exact.primal and exact.dual <= fast.primal
    assert verify(problem, fast, tol=1e-4).ok
    bare = exact.A if hasattr(problem, "triplets") else exact.U
    assert verify(problem, bare, tol=1e-5).ok
    worse = 0.8 * bare if hasattr(problem, "triplets") else [0.8 * U for U in bare]
    assert "gap" in verify(problem, worse).failed


def test_the_values_are_those_of_known_equivalents():
    by_threshold, by_sorting = (
        solve(P.replace(loss=f, gamma1=4.0), tol=1e-7) for f in (cvar, k_largest)
    )
    assert by_threshold.primal == pytest.approx(by_sorting.primal, rel=1e-6)
    assert by_threshold.primal < 0.9 * 40
    found = solve(P.replace(loss=learnt_margin), tol=1e-7)
    margins, rho = P.margins(found.A), found.variables["rho"]
    assert np.mean(margins < rho - 1e-3) <= 0.5 <= np.mean(margins < rho + 1e-3)
    assert solve(CASES["shared"][0]).variables["rho"] == pytest.approx(0.8, abs=1e-3)
    one_sided = L.replace(loss=lambda R, model: cp.neg(cp.multiply(2 * model.Y - 1, R)) ** 2 / 2)
    assert solve(L.replace(loss=relaxed_targets)).primal == pytest.approx(
        solve(one_sided).primal, rel=2e-4
    )


def test_a_path_and_its_slope():
    problem = P.replace(regularizer=V.frobenius + low_rank_plus_sparse)
    low, middle, high = solve_path(problem, "low_rank_plus_sparse", [0.98, 1, 1.02], tol=1e-7)
    slope = inspection.sensitivity(problem, middle).loc["low_rank_plus_sparse", "derivative"]
    assert slope == pytest.approx((high.primal - low.primal) / 0.04, rel=0.01) and slope > 1


@pytest.mark.parametrize(
    ("model", "grid", "name"),
    [
        (SupervisedRPSA(triplets=60, loss=learnt_margin), {"C": [1, 10]}, "rho"),
        (LCFS(loss=relaxed_targets), {"lambda1": [0.1, 1]}, "M"),
    ],
)
def test_a_search_and_a_saved_model(model, grid, name, tmp_path):
    views, y = paired_data(n=24)
    best = GridSearchCV(model, grid, cv=StratifiedKFold(2)).fit(Views(views), y).best_estimator_
    best.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded.solution_.converged and loaded.score(views, y) > 0.8
    np.testing.assert_array_equal(loaded.solution_.variables[name], best.solution_.variables[name])


@pytest.mark.parametrize(
    ("terms", "solver"),
    [
        ({"regularizer": V.frobenius + low_rank_plus_sparse}, "splitting"),
        ({"loss": cvar, "triplets": 50_000}, "bundle"),
    ],
)
def test_many_triplets(terms, solver):
    model = SupervisedRPSA(**terms).fit(*datasets.make_toy(n_per_class=60).subset())
    assert model.solution_.converged and model.solution_.solver == solver
    assert model.solution_.primal < 0.9 * model.objective_at_zero_


def test_an_objective_of_zero_is_not_handed_to_a_second_solver(monkeypatch):
    """SCS would run to its limit on it, which at thousands of margins outlasts the whole fit."""
    solvers, run_conic = [], cones.run_conic

    def watched(problem, solver, *options):
        solvers.append(solver)
        return run_conic(problem, solver, *options)

    monkeypatch.setattr(cones, "run_conic", watched)
    assert P.replace(loss=learnt_margin).objective_at_zero == pytest.approx(0, abs=1e-9)
    assert set(solvers) == {"CLARABEL"}


def test_an_optimum_of_zero_is_named_as_the_likely_cause():
    problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [0, 2, 1]], loss=learnt_margin)
    with pytest.warns(ConvergenceWarning, match="The bounds are .* if the optimum is zero"):
        solution = solve(problem, "CLARABEL")
    assert not solution.converged and abs(solution.primal) + abs(solution.dual) < 1e-6


def test_an_integer_variable_is_refused_by_name():
    with pytest.raises(ValueError, match="'count' is not convex"):
        solve(P.replace(regularizer=V.term(lambda A: cp.Variable(integer=True) ** 2, "count")))
