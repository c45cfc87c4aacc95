import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rpsa_cvx import LCFSProblem, solve
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.testing import lcfs_grid

GRID = lcfs_grid()
BASE = GRID["mild penalties, concatenation"]
VIEWS = [np.eye(3), np.ones((3, 2))]


def singular_values(matrix):
    return np.linalg.svd(matrix, compute_uv=False)


@pytest.mark.parametrize("coupling", ["concatenation", "difference"])
def test_values_follow_their_formulas(coupling):
    problem, rng = BASE.replace(lambda1=50, lambda2=2, coupling=coupling), np.random.default_rng(0)
    Y = problem.Y
    U = [rng.standard_normal((X.shape[1], Y.shape[1])) for X in problem.views]
    Za, Zb = (X @ Uv for X, Uv in zip(problem.views, U, strict=True))
    Ga, Gb = rng.standard_normal((2, *Y.shape)) / 2
    if coupling == "concatenation":
        coupled = np.hstack([Za, Zb])
        excess = np.maximum(singular_values(np.hstack([Ga + Y, Gb + Y])) - 2, 0)
        dual = np.sum(Y**2) - np.sum(excess**2) / 2
    else:
        coupled = Za - Zb
        excess = np.maximum(singular_values(Ga - Gb) - 4, 0)
        dual = np.sum(Y**2) - np.sum((Ga + Gb + 2 * Y) ** 2) / 4 - np.sum(excess**2) / 4
    primal = (np.sum((Za - Y) ** 2) + np.sum((Zb - Y) ** 2)) / 2
    primal += 50 * np.linalg.norm(np.vstack(U), axis=1).sum() + 2 * singular_values(coupled).sum()
    assert problem.primal(U) == pytest.approx(primal, rel=1e-12)
    assert problem.dual([Ga, Gb]) == pytest.approx(dual, rel=1e-12)
    assert problem.gap(U, [Ga, Gb]) == pytest.approx(1 - dual / primal)


@pytest.mark.parametrize("name", GRID)
def test_any_dual_point_is_repaired_into_a_lower_bound(name):
    problem, rng = GRID[name], np.random.default_rng(0)
    best = solve(problem, tol=1e-8)
    G = [Gv + 0.1 * rng.standard_normal(Gv.shape) for Gv in best.dual_point]
    assert problem.dual(G) == -np.inf
    repaired = problem.as_solution(best.U, G)
    assert 0 < repaired.dual <= best.primal * (1 + 1e-12)
    assert problem.dual(repaired.dual_point) == pytest.approx(repaired.dual, rel=1e-13)


def test_a_slightly_infeasible_dual_point_proves_nothing():
    G = solve(BASE, tol=1e-10).dual_point
    assert BASE.dual([Gv * (1 + 1e-8) for Gv in G]) == -np.inf


def test_lambda1_max_is_where_everything_becomes_zero():
    top = BASE.replace(lambda1=BASE.lambda1_max, lambda2=0)
    for solver in ("admm", "irls"):
        solution = solve(top, solver, 1e-12)
        assert len(solution.history) == 1 and not np.vstack(solution.U).any()
    just_below = solve(top.replace(lambda1=0.99 * top.lambda1), tol=1e-12)
    assert np.vstack(just_below.U).any(axis=1).sum() == 1


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["b", "a", "b"], [[0, 1], [1, 0], [0, 1]]),
        ([[7.0], [2.0], [7.0]], [[0, 1], [1, 0], [0, 1]]),
        ([{"a", "b"}, set(), {"b"}], [[1, 1], [0, 0], [0, 1]]),
        (sparse.csr_array([[1, 1], [0, 0], [0, 1]]), [[1, 1], [0, 0], [0, 1]]),
        ([[0.5, -1], [2, 0], [3, 1]], [[0.5, -1], [2, 0], [3, 1]]),
        ([0.5, -1, 2], [[0.5], [-1], [2]]),
    ],
)
def test_targets(given, expected):
    assert_array_equal(LCFSProblem(VIEWS, given).Y, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"views": [np.eye(3), np.eye(4)]}, "view 0 has 3 rows and view 1 has 4"),
        ({"views": [np.eye(3), 1e200 * np.eye(3)]}, "view 1 has values up to 1.0e.200"),
        ({"Y": [0, 1]}, "3 rows, but Y has 2"),
        ({"Y": None}, "Y is required"),
        ({"Y": [0.5, np.nan, 1]}, "Y has NaN at position 1"),
        ({"Y": [[0], [0, 1], [1]]}, "Y has rows of different lengths"),
        ({"lambda1": -1}, "lambda1 must be finite and non-negative"),
        ({"coupling": "sum"}, "coupling must be one of"),
        ({"views": [np.eye(3)], "coupling": "difference"}, "needs two views, got 1"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        LCFSProblem(VIEWS, [0, 1, 1]).replace(**changes)


def test_a_misshapen_answer_is_named():
    with pytest.raises(ValueError, match=r"U of view 1 must have shape \(2, 2\), got \(3, 2\)"):
        LCFSProblem(VIEWS, [0, 1, 1]).primal([np.zeros((3, 2))] * 2)


@pytest.mark.parametrize(("width", "classes"), [(50_000, 2), (1, 50_000)])
def test_too_large_is_refused(width, classes):
    with pytest.raises(TooLargeError, match=r"about \d+ GB"):
        LCFSProblem([sparse.csr_array((50_000, width))], np.arange(50_000) % classes)


def test_replace_shares_factorisations_only_while_the_data_stays():
    assert BASE.replace(lambda1=2, coupling="difference").reduced is BASE.reduced
    assert BASE.lambda1 != 2
    doubled = BASE.replace(Y=2 * BASE.Y, lambda1=2 * BASE.lambda1, lambda2=2 * BASE.lambda2)
    assert_allclose(solve(doubled, tol=1e-10).primal, 4 * solve(BASE, tol=1e-10).primal, rtol=1e-9)


def test_with_many_classes_the_dual_counts_what_lies_outside_the_features_span():
    rng, Y = np.random.default_rng(0), np.eye(20)[np.arange(60) % 20]
    problem = LCFSProblem(list(rng.standard_normal((2, 60, 2))), Y, lambda1=50, lambda2=2)
    G = list(rng.standard_normal((2, *Y.shape)) / 2)
    excess = np.maximum(singular_values(np.hstack([Gv + Y for Gv in G])) - 2, 0)
    assert problem.dual(G) == pytest.approx(np.sum(Y**2) - np.sum(excess**2) / 2, rel=1e-12)


def test_named_tables_and_unlabelled_rows_are_read_as_the_estimators_read_them():
    y, names = np.arange(len(BASE.Y)) % 3, [f"s{n}" for n in range(len(BASE.Y))]
    weights, order = np.linspace(1, 2, len(y)), np.random.default_rng(0).permutation(len(y))
    Xa, Xb = (pd.DataFrame(X, index=names) for X in BASE.views)
    labels, series = (pd.Series(own, index=names).iloc[order] for own in (y, weights))
    named = LCFSProblem([Xa, Xb.iloc[order[::-1]]], labels, weights=series)
    assert solve(named).primal == solve(LCFSProblem(BASE.views, y, weights=weights)).primal
    kept = order % 4 > 0
    marked = LCFSProblem(BASE.views, np.where(kept, y, -1)).replace(loss=None)
    fewer = LCFSProblem([X[kept] for X in BASE.views], y[kept])
    assert solve(marked, tol=1e-8).primal == pytest.approx(solve(fewer, tol=1e-8).primal)
