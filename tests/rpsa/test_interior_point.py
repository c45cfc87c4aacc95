"""The interior-point stage of "auto": its Hessian, its answers, and when it takes over."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import Pairs, Proximal, RPSAProblem, solve, testing
from rpsa_cvx.data.supervision import neighbor_triplets
from rpsa_cvx.rpsa.solvers import auto
from rpsa_cvx.rpsa.solvers.interior_point import ROUGH_GAP, InteriorPoint, hessian, solver

GRID = testing.rpsa_grid(variants=True)


class Rough(Proximal):
    def _reason_to_give_up(self, rounds, monitor):
        return "rough" if monitor.gap <= ROUGH_GAP else None


@pytest.fixture
def newton_finishes(monkeypatch):
    monkeypatch.setattr(auto.Auto, "plan", lambda self, problem: [Rough(), InteriorPoint()])


def word_counts(n):
    """Documents of very unequal lengths in two languages, with more words than documents."""
    rng, y = np.random.default_rng(0), np.arange(n) % 4
    lengths = np.exp(rng.normal(size=(n, 1)))
    views = [rng.poisson(lengths * rng.gamma(0.5, 0.3, size=(4, 3 * n))[y] + 0.02) for _ in "ab"]
    pairs = Pairs(np.column_stack([np.arange(n)] * 2))
    return RPSAProblem(views, neighbor_triplets(views, y, (3, 3, 3, 3)), pairs)


@pytest.mark.parametrize("largest", [0.5, 1.0001, 30, 1e7])
def test_every_weight_is_within_three_tenths(largest):
    p = np.r_[np.geomspace(1e-9, largest, 300), min(largest, 1)]
    total = sum(np.outer(f, g) for f, g in hessian.separable_weights(p))
    exact = np.outer(p, p) / (1 + np.outer(p, p))
    assert_allclose((total + total.T) / 2, exact, rtol=0.3)


@pytest.mark.parametrize("width", [3, 4])
def test_a_term_of_the_hessian_is_its_formula(width):
    rng = np.random.default_rng(0)
    Y, rows = rng.normal(size=(9, 5)), rng.integers(9, size=(12, width))
    f, g = rng.random((2, 5))
    near, far = Y[rows[:, 0]] - Y[rows[:, 1]], Y[rows[:, 2 * (width == 4)]] - Y[rows[:, -1]]
    D = np.einsum("ti,tj->tij", far, far) - np.einsum("ti,tj->tij", near, near)
    H = np.zeros((12, 12))
    hessian.add_term(H, Y, rows, f, g)
    assert_allclose(H, np.tril(np.einsum("i,j,sij,tij->st", f, g, D, D)), atol=1e-10)


@pytest.mark.parametrize("name", [name for name in GRID if InteriorPoint.applies_to(GRID[name])])
def test_it_agrees_with_the_oracle(name, newton_finishes):
    problem = GRID[name]
    ours, oracle = solve(problem, tol=1e-8), solve(problem, "cvxpy", tol=1e-8)
    assert oracle.primal < 0.99 * problem.objective_at_zero
    assert ours.converged and ours.solver == "proximal -> interior-point"
    assert ours.primal == pytest.approx(oracle.primal, rel=1e-6)
    assert np.linalg.norm(ours.A - oracle.A) <= 2e-3 * np.linalg.norm(oracle.A)


def test_triplets_without_a_row_are_still_certified(newton_finishes, monkeypatch):
    monkeypatch.setattr(solver, "_FEWEST_COUPLED", 50)
    monkeypatch.setattr(solver, "_MOST_COUPLED", 250)
    problem = word_counts(40)
    solution = solve(problem, tol=1e-6)
    assert problem.n_triplets > 1.5 * 250 and solution.converged
    Z = block_diag(*problem.views) @ np.vstack(solution.U)
    i, j, k = problem.triplets.indices(problem.lengths).T
    margins = np.sum((Z[i] - Z[k]) ** 2 - (Z[i] - Z[j]) ** 2, axis=1)
    assert margins.min() == pytest.approx(1, abs=1e-6)
    assert solution.U[0].shape[1] < problem.n_reduced / 2


def test_a_stop_between_steps_leaves_true_bounds(newton_finishes):
    problem = GRID["three views"]
    with pytest.warns(ConvergenceWarning, match="callback"):
        early = solve(problem, tol=1e-8, callback=lambda entry: entry.gap < 1e-4)
    assert early.solver.endswith("interior-point")
    assert early.dual < solve(problem, "cvxpy", tol=1e-8).primal < early.primal


@pytest.mark.slow
def test_auto_hands_stiff_wide_problems_over():
    solution = solve(word_counts(200), tol=1e-7)
    assert solution.converged and solution.solver.endswith("proximal -> interior-point")
