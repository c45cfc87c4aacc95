"""Both solvers against the cvxpy oracle, scored by plain NumPy that shares no code with them.

The objective is 1-strongly convex in Z, so an absolute gap g gives |Z - Z*| <= sqrt(2 g). The gap
is also a sum of non-negative terms: 1/2 |Z - (G + T - S)|^2, where S is the trace norm's
multiplier; lambda2 |Z|_* - <S, Z>; and lambda1 |u_i| + <x_i' G, u_i> for each row of U.
So it bounds each KKT residual.
"""

from functools import cache

import numpy as np
import pytest

from rpsa_cvx import solve
from rpsa_cvx.testing import lcfs_grid

GRID = lcfs_grid()
TOLS = {"cvxpy": 1e-8, "admm": 1e-6, "auto": 1e-6, "irls": 1e-4}
ROUNDING = 1e-11


@cache
def solved(name, solver):
    return solve(GRID[name], solver, TOLS[solver])


def embed(problem, U):
    return np.hstack([X @ matrix for X, matrix in zip(problem.views, U, strict=True)])


def coupled(problem, Z):
    return Z if problem.coupling == "concatenation" else np.subtract(*np.hsplit(Z, 2))


def objective(problem, U):
    Z = embed(problem, U)
    return (
        np.sum((Z - np.tile(problem.Y, len(U))) ** 2) / 2
        + problem.lambda1 * np.linalg.norm(np.vstack(U), axis=1).sum()
        + problem.lambda2 * np.linalg.norm(coupled(problem, Z), "nuc")
    )


def rank(problem, U):
    return np.linalg.matrix_rank(coupled(problem, embed(problem, U)), tol=1e-4)


@cache
def nontrivial(name):
    """The optimum, which is not zero, and which each penalty that is present moves."""
    problem, best = GRID[name], solved(name, "cvxpy")
    Z = embed(problem, best.U)
    assert best.primal < 0.97 * problem.objective_at_zero
    for penalty in ("lambda1", "lambda2"):
        if getattr(problem, penalty) > 0:
            without = solve(problem.replace(**{penalty: 0.0}), tol=1e-6)
            assert np.linalg.norm(embed(problem, without.U) - Z) > 0.01 * np.linalg.norm(Z)
    return best


@pytest.mark.parametrize("solver", TOLS)
@pytest.mark.parametrize("name", GRID)
def test_agrees_with_the_oracle(name, solver):
    problem, best, solution = GRID[name], nontrivial(name), solved(name, solver)
    optimum, Z = objective(problem, best.U), embed(problem, best.U)
    assert solution.converged
    assert solution.primal == pytest.approx(objective(problem, solution.U), rel=ROUNDING)
    assert solution.primal == pytest.approx(optimum, rel=TOLS[solver])
    assert solution.dual <= optimum * (1 + ROUNDING)

    distance = np.linalg.norm(embed(problem, solution.U) - Z)
    radii = [np.sqrt(2 * (abs(s.primal - s.dual) + ROUNDING * optimum)) for s in (solution, best)]
    assert distance <= sum(radii)
    assert distance <= 10 * np.sqrt(TOLS[solver]) * np.linalg.norm(Z)


@pytest.mark.parametrize("solver", TOLS)
@pytest.mark.parametrize("name", GRID)
def test_kkt_conditions(name, solver):
    problem, solution = GRID[name], solved(name, solver)
    U, G, Z = np.vstack(solution.U), solution.dual_point, embed(problem, solution.U)
    correlations = np.vstack([X.T @ part for X, part in zip(problem.views, G, strict=True)])
    assert np.linalg.norm(correlations, axis=1).max() <= problem.lambda1 + 1e-10

    shifted = np.hstack([part + problem.Y for part in G])
    difference = problem.coupling == "difference"
    left, values, right = np.linalg.svd(coupled(problem, shifted) / (1 + difference), False)
    S = left * np.minimum(values, problem.lambda2) @ right
    S = np.hstack([S, -S]) if difference else S
    rows = problem.lambda1 * np.linalg.norm(U, axis=1) + np.sum(correlations * U, axis=1)
    spectral = problem.lambda2 * np.linalg.norm(coupled(problem, Z), "nuc") - np.vdot(S, Z)
    gap = (solution.gap + ROUNDING) * solution.primal
    assert solution.gap <= TOLS[solver]
    assert np.linalg.norm(Z - (shifted - S)) <= np.sqrt(2 * gap)
    assert np.abs(rows).sum() <= gap and abs(spectral) <= gap


@pytest.mark.parametrize("name", [name for name in GRID if "zero rows" in name])
def test_admm_zeroes_exactly_the_rows_that_the_oracle_drops(name):
    dropped = np.linalg.norm(np.vstack(nontrivial(name).U), axis=1) < 1e-6
    assert 0 < dropped.sum() < len(dropped)
    np.testing.assert_array_equal(~np.vstack(solved(name, "admm").U).any(axis=1), dropped)


@pytest.mark.parametrize("name", [name for name in GRID if "low rank" in name])
def test_the_trace_norm_lowers_the_rank(name):
    problem = GRID[name]
    unpenalised = rank(problem, solve(problem.replace(lambda2=0.0), tol=1e-8).U)
    assert 0 < rank(problem, nontrivial(name).U) < unpenalised
    assert rank(problem, solved(name, "admm").U) == rank(problem, nontrivial(name).U)


@pytest.mark.parametrize("solver", TOLS)
def test_without_penalties_the_answer_is_least_squares(solver):
    problem = GRID["least squares"]
    for X, U in zip(problem.views, solved("least squares", solver).U, strict=True):
        np.testing.assert_allclose(U, np.linalg.lstsq(X, problem.Y)[0], atol=1e-6)
