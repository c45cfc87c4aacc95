"""A third method, and a user's own solver, run through the package without an edit to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest
from matplotlib.figure import Figure

from rpsa_cvx import inspection, plots, solve, solve_path, testing, verify
from rpsa_cvx.solving import Dual, Primal, Problem, Scorer


class LassoScorer(Scorer):
    """For ``1/2 |W - V|^2 + weight |W|_1``, whose dual is ``<Y, V> - 1/2 |Y|^2`` on a box."""

    curvature = 1.0

    @property
    def zero(self):
        return np.zeros_like(self.problem.V)

    def primal(self, answer):
        W = np.asarray(answer, dtype=float)
        value = np.sum((W - self.problem.V) ** 2) / 2 + self.problem.weight * abs(W).sum()
        return Primal(value, value, (W,), W)

    def dual(self, multipliers):
        Y = np.clip(multipliers, -self.problem.weight, self.problem.weight)
        return Dual(np.vdot(Y, self.problem.V - Y / 2), Y, abs(Y - multipliers).max())


@dataclass
class ProximalGradient:
    name: str = "proximal-gradient"
    shrinkage: float = 1.0

    def run(self, problem, monitor, start):
        W = 0 * problem.V if start.primal is None else start.primal
        for _ in range(100):
            W = (W + problem.V) / 2
            W = np.sign(W) * np.maximum(abs(W) - self.shrinkage * problem.weight / 2, 0)
            if monitor.offer(self.name, W, problem.V - W):
                return None
        return "out of steps"


@dataclass
class Lasso(Problem):
    V: np.ndarray
    weight: float

    solvers = (ProximalGradient(),)

    @property
    def parameters(self):
        return {"weight": self.weight}

    @cached_property
    def scorer(self):
        return LassoScorer(self)

    def replace(self, **changes):
        return replace(self, **changes)


LASSO = Lasso(np.array([[3.0, -0.5], [-2.0, 1.5]]), 1.0)
OPTIMUM = np.array([[2.0, 0.0], [-1.0, 0.5]])


def test_solve():
    solution = solve(LASSO, tol=1e-10)
    assert solution.converged and solution.solver == "proximal-gradient"
    np.testing.assert_allclose(solution.projections[0], OPTIMUM, atol=1e-4)


def test_solve_path_starts_from_the_last_solution():
    first, again, last = solve_path(LASSO, "weight", [1.0, 1.0, 2.5], tol=1e-10)
    assert len(again.history) == 1 < len(first.history)
    np.testing.assert_allclose(last.projections[0], [[0.5, 0], [0, 0]], atol=1e-4)


def test_verify():
    assert verify(LASSO).ok and verify(LASSO, OPTIMUM).ok
    assert verify(LASSO, 0.9 * OPTIMUM).failed == ["gap", "distance"]
    assert verify(LASSO, ProximalGradient("wrong", shrinkage=2)).failed == ["gap", "distance"]


def test_inspection_and_plots():
    solution = solve(LASSO, tol=1e-10)
    slope = inspection.sensitivity(LASSO, solution).loc["weight", "derivative"]
    assert slope == pytest.approx(abs(OPTIMUM).sum(), rel=1e-4)
    assert inspection.compare(LASSO, {"lasso": solution}).loc["lasso", "rank"] == 2
    assert plots.gap({"lasso": solution}, ax=Figure().subplots()).lines


class DualAscent:
    """Projected gradient steps on Eq. 11."""

    name = "ascent"

    def run(self, problem, monitor, start):
        u = np.zeros(problem.n_triplets)
        for _ in range(5000):
            values, vectors = np.linalg.eigh(problem.adjoint(u) - problem.pair_matrix())
            A = vectors * values.clip(0) @ vectors.T
            if monitor.offer(self.name, A, u):
                return None
            u = problem.clip_multipliers(u + 0.005 * (1 - problem.margins(A)))
        return "out of steps"


@pytest.mark.slow
def test_a_users_solver_of_rpsa():
    problem = testing.rpsa_grid()["eight triplets"]
    solution = solve(problem, DualAscent(), 1e-3)
    assert solution.converged and len(solution.history) > 10
    assert solution.dual <= solve(problem, "cvxpy", 1e-8).primal <= solution.primal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_long_iteration_reports_and_can_be_stopped(monkeypatch):
    monkeypatch.setattr("rpsa_cvx.solving.monitor.LONGEST_SILENCE", 0.0)
    problem, seen = testing.rpsa_grid()["two views"], []
    whole = solve(problem, "proximal", callback=seen.append)
    assert seen[0].iteration == 0 and set(seen) > set(whole.history)
    stopped = solve(problem, "proximal", callback=lambda entry: entry.iteration == 0)
    assert stopped.status == "stopped by the callback"
    assert stopped.dual <= whole.dual < whole.primal < stopped.primal
