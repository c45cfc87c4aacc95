"""Every term and kind of supervision: the solvers of its two readings agree."""

from itertools import cycle

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from rpsa_cvx import (
    LCFS,
    AllTriplets,
    DistanceBounds,
    Pairs,
    Quadruplets,
    SupervisedRPSA,
    Views,
    inspection,
    load_model,
    solve,
    solve_path,
    testing,
    verify,
)
from rpsa_cvx import variants as V
from tests.paired_data import paired_data

stops_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
GRID, LCFS_GRID = testing.rpsa_grid(all_triplets=True), testing.lcfs_grid()
BASE = GRID["two views"]

SIZE = V.ProxTerm(
    np.linalg.norm,
    lambda X, t: X * (1 - t / max(np.linalg.norm(X), t)),
    lambda Y: 0.0 if np.linalg.norm(Y) <= 1 else np.inf,
    lambda X: cp.norm(cp.vstack(X) if isinstance(X, list) else X, "fro"),
    "size",
)
ENTROPY = V.EigenvalueTerm(lambda a: xlogy(a, a) - a + 1, np.log, name="entropy")
SQUARES = V.EigenvalueTerm(lambda a: a**2, lambda a: 2 * a, cp.sum_squares, "squares")
FORMULATIONS = {
    "log_det": {"regularizer": V.log_det},
    "trace": {"regularizer": V.trace},
    "l21": {"regularizer": V.l21_rows},
    "l1": {"regularizer": 0.5 * V.l1},
    "frobenius + l21": {"regularizer": V.frobenius + 3 * V.l21_rows},
    "frobenius + l1": {"regularizer": 2 * V.frobenius + V.l1},
    "frobenius + block": {"regularizer": V.frobenius + 2 * V.nuclear_block(0, 1)},
    "trace bound": {"constraints": V.trace_at_most(0.5)},
    "eigenvalue bound": {"constraints": V.eigenvalues_at_most(0.2)},
    "log_det, bounded": {"regularizer": V.log_det, "constraints": V.trace_at_most(2)},
    "prox term": {"regularizer": V.frobenius + 2 * SIZE},
    "eigenvalue term": {"regularizer": 2 * SQUARES},
    "cvxpy term": {"regularizer": V.frobenius + (lambda A: 3 * cp.max(cp.diag(A)))},
    "cvxpy constraint": {"constraints": lambda A: [cp.diag(A) <= 0.1]},
    "cvxpy loss": {"loss": lambda m: 2 * cp.huber(cp.pos(1 - m), 0.5)},
}


def crossings():
    """Every formulation on two views. Each other problem takes the next two in turn."""
    yield from (("two views", formulation) for formulation in FORMULATIONS)
    turns = cycle(FORMULATIONS)
    for name in GRID:
        if name != "two views" and "one view" not in name:
            yield from (pytest.param(name, next(turns), marks=pytest.mark.slow) for _ in range(2))


def assert_brackets(problem, solver, optimum):
    """The oracle's value lies between the bounds, wherever the solver is stopped."""
    for max_iter in (1, 3, None):
        solution = solve(problem, solver, 1e-3, max_iter=max_iter)
        assert optimum.dual <= solution.primal * (1 + 1e-7)
        assert solution.dual is None or solution.dual <= optimum.primal * (1 + 1e-7)
    assert solution.converged and solution.gap <= 1e-3
    assert set(verify(problem, solution, tol=1e-3).failed) <= {"distance"}  # some are nearly flat


@stops_short
@pytest.mark.parametrize(("name", "formulation"), list(crossings()))
def test_splitting_meets_the_oracle(name, formulation):
    problem = GRID[name].replace(**FORMULATIONS[formulation])
    optimum = solve(problem, "CLARABEL", 1e-5)
    if name == "two views":
        assert abs(optimum.primal / solve(GRID[name]).primal - 1) > 0.05
    assert_brackets(problem, "splitting", optimum)


@stops_short
@pytest.mark.parametrize(
    "terms",
    [
        {"regularizer": V.frobenius},
        {"regularizer": V.l1 + V.frobenius},
        {"regularizer": 2 * SIZE},
        {"loss": V.absolute_error},
        {"loss": lambda R: cp.huber(R, 0.3)},
        {"regularizer": lambda U: cp.norm(cp.vstack(U), "nuc")},
        {"constraints": lambda U: [U[0] >= 0]},
    ],
    ids=range(7),
)
@pytest.mark.parametrize("name", ["mild penalties, concatenation", "wide, difference"])
@pytest.mark.slow
def test_splitting_meets_the_oracle_of_lcfs(name, terms):
    problem = LCFS_GRID[name].replace(**terms)
    optimum = solve(problem, "CLARABEL", 1e-5)
    assert abs(optimum.primal / solve(LCFS_GRID[name]).primal - 1) > 0.005
    assert_brackets(problem, "splitting", optimum)


def supervision():
    rng = np.random.default_rng(0)
    rows = rng.integers(12, size=(20, 4))
    quadruplets = Quadruplets(rows, weights=rng.random(20))
    bounds = [DistanceBounds(rows[:, :2], upper=0.5), DistanceBounds(rows[:, 2:], (0, 0), lower=2)]
    y = np.arange(12) % 3
    return {
        "quadruplets": quadruplets,
        "bounds": bounds,
        "both bounds": DistanceBounds(rows[:, :2], upper=2, lower=rng.random(20)),
        "mixed": [BASE.triplets, quadruplets, *bounds],
        "with all triplets": [AllTriplets([y, y]), quadruplets, bounds[0]],
    }


@stops_short
@pytest.mark.parametrize("regularizer", [None, V.log_det, V.frobenius + V.l21_rows], ids=repr)
@pytest.mark.parametrize("kind", supervision())
def test_any_supervision_meets_the_oracle(kind, regularizer):
    problem = BASE.replace(triplets=supervision()[kind], regularizer=regularizer)
    optimum = solve(problem, "CLARABEL", 1e-5)
    assert optimum.primal < 0.95 * problem.objective_at_zero
    assert_brackets(problem, "splitting" if regularizer else "proximal", optimum)


def test_a_name_and_a_term_are_one_object():
    assert BASE.replace(loss="squared_hinge").loss_term is V.squared_hinge


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prox": lambda X, t: X / (1 + t)}, "must equal"),
        ({"conjugate": lambda Y: 0.0}, "must be inf"),
        ({"cvxpy": lambda X: cp.sum_squares(X)}, "the cvxpy function gives"),
    ],
)
def test_functions_that_disagree_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        BASE.replace(regularizer=V.ProxTerm(**vars(SIZE) | change))


def test_a_term_with_no_cvxpy_form_is_solved_at_its_stationary_point():
    problem = BASE.replace(regularizer=ENTROPY, loss="logistic")
    solution = solve(problem, tol=1e-8)
    values, vectors = np.linalg.eigh(problem.adjoint(solution.u) - problem.pair_matrix())
    assert solution.converged and abs(solution.A - np.eye(7)).max() > 0.3
    np.testing.assert_allclose(solution.A, vectors * np.exp(values) @ vectors.T, atol=2e-3)


def test_a_gap_from_a_conic_solver_says_so():
    own, ready = (FORMULATIONS[name] for name in ("cvxpy term", "frobenius + l21"))
    assert "conic solver" in solve(BASE.replace(**own), "splitting", 1e-3).caveat
    assert solve(BASE.replace(**ready), "splitting", 1e-3).caveat is None


@pytest.mark.parametrize("solver", ["cvxpy", "splitting"])
def test_no_feasible_point_is_said(solver):
    with pytest.raises(ValueError, match="infeasible"):
        solve(BASE.replace(constraints=lambda A: [cp.trace(A) <= -1]), solver)


@pytest.mark.parametrize("solver", ["cvxpy", "splitting"])
def test_sensitivity_is_the_slope_of_the_optimal_value(solver):
    problem = BASE.replace(regularizer=V.frobenius + V.l21_rows, constraints=V.trace_at_most(0.8))
    solution = solve(problem, solver, 1e-6)
    table = inspection.sensitivity(problem, solution)
    assert solution.multipliers["trace_at_most"] > 0.1
    for name in ("l21_rows", "trace_at_most", "gamma1", "gamma2"):
        value, slope = table.loc[name]
        low, high = solve_path(problem, name, [0.99 * value, 1.01 * value], "CLARABEL", 1e-7)
        assert slope == pytest.approx((high.primal - low.primal) / (0.02 * value), rel=0.02)


def test_a_term_sees_the_rows_of_its_own_fold():
    seen = set()

    def keep_close(A, model):
        seen.add(len(model.views[0]))
        return cp.sum(model.distances(A, Pairs([[0, 3]], (0, 0)))) + cp.trace(model.block(A, 1))

    views, y = paired_data(n=30)
    model = SupervisedRPSA(triplets=80, regularizer=V.frobenius + keep_close)
    grid = {"regularizer__keep_close": [1e3, 0.1]}
    search = GridSearchCV(model, grid, cv=StratifiedKFold(2))
    assert search.fit(Views(views), y).best_params_ == {"regularizer__keep_close": 0.1}
    assert seen == {15, 30}


def test_ready_made_terms_are_saved_and_functions_are_marked(tmp_path):
    views, y = paired_data(n=30)
    terms = {"regularizer": V.log_det + 0.1 * V.l1, "constraints": V.trace_at_most(9)}
    model = SupervisedRPSA(triplets=80, **terms).fit(views, y)
    model.save(tmp_path / "ready.npz")
    loaded = load_model(tmp_path / "ready.npz")
    assert (loaded.regularizer, loaded.constraints) == tuple(terms.values())
    assert loaded.fit(views, y).solution_.primal == pytest.approx(model.solution_.primal)

    own = LCFS(loss=lambda R: cp.huber(R)).fit(views, y)
    own.save(tmp_path / "own.npz")
    loaded = load_model(tmp_path / "own.npz")
    np.testing.assert_array_equal(loaded.fuse(views), own.fuse(views))
    with pytest.raises(ValueError, match="was not saved"):
        loaded.fit(views, y)
