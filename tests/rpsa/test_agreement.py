"""Every solver against the Eq. 8 oracle, scored by plain NumPy that shares no code with either.

With M = sum_t u_t C_t - B + prior and feasible points, the absolute gap g is exactly

    1/2 |A - M_+|^2  +  <M_+ - M, A>  +  sum_t r_t,

where r_t = c_t loss(m_t) + u_t m_t + c_t loss*(-u_t / c_t). No term is negative, so each KKT
residual is bounded by the gap: |A - M_+| <= sqrt(2 g), and both kinds of slackness by g.
Strong convexity gives |A - A*| <= sqrt(2 g) as well.
"""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import xlogy

from rpsa_cvx import AllTriplets, solve
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.solving.solvers import solver_names
from rpsa_cvx.testing import rpsa_grid

TOL, ORACLE_TOL = 1e-6, 1e-8
MAX_DISTANCE = 2e-3
ROUNDING = 1e-11
GRID = rpsa_grid(variants=True, all_triplets=True)
CASES = [(name, solver) for name in GRID for solver in [*solver_names(GRID[name]), "auto"]]
LOSSES = {  # the loss, and what v = u / c gains in the dual: -loss*(-v)
    "hinge": (lambda m: np.maximum(1 - m, 0), lambda v: v),
    "squared_hinge": (lambda m: np.maximum(1 - m, 0) ** 2, lambda v: v - v**2 / 4),
    "logistic": (lambda m: np.logaddexp(0, -m), lambda v: -xlogy(v, v) - xlogy(1 - v, 1 - v)),
}


class Literal:
    """Eq. 8 and its dual with one matrix per triplet."""

    def __init__(self, problem):
        triplets = problem.triplets
        triplets = triplets.to_triplets() if isinstance(triplets, AllTriplets) else triplets
        X = block_diag(*map(to_dense, problem.views))

        def outer(a, b):
            return np.einsum("tp,tq->tpq", X[a] - X[b], X[a] - X[b])

        i, j, k = triplets.indices(problem.lengths).T
        self.C = outer(i, k) - outer(i, j)
        self.B = problem.gamma2 * outer(*problem.pairs.indices(problem.lengths).T).sum(axis=0)
        self.B += problem.trace_penalty * np.eye(len(self.B))
        self.prior = 0 * self.B if problem.prior is None else problem.prior
        self.costs = problem.gamma1 * problem.weights * np.ones(len(i))
        self.shift = 1 - problem.margin
        self.loss, self.gain = LOSSES[problem.loss]

    def margins(self, A):
        return np.tensordot(self.C, A) + self.shift

    def primal(self, A):
        losses = self.costs @ self.loss(self.margins(A))
        return np.sum((A - self.prior) ** 2) / 2 + np.vdot(self.B, A) + losses

    def gains(self, u):
        return self.costs * self.gain(u / np.where(self.costs > 0, self.costs, 1))

    def matrices(self, u):
        M = np.tensordot(u, self.C, 1) - self.B + self.prior
        values, vectors = np.linalg.eigh(M)
        return M, vectors * np.maximum(values, 0) @ vectors.T

    def dual(self, u):
        squares = np.sum(self.prior**2) - np.sum(self.matrices(u)[1] ** 2)
        return np.sum(self.gains(u) - u * self.shift) + squares / 2


@cache
def solved(name, solver):
    return solve(GRID[name], solver, ORACLE_TOL if solver == "cvxpy" else TOL)


@cache
def nontrivial(name):
    """The instance and its optimum, at which the triplets and the PSD constraint both matter."""
    literal, best = Literal(GRID[name]), solved(name, "cvxpy")
    margins, spectrum = literal.margins(best.A)[literal.costs > 0], np.linalg.eigvalsh(best.A)
    assert best.primal < 0.9 * literal.primal(0 * best.A)
    assert (margins > 1.01).any() and (margins < 1.001).sum() >= 3
    assert spectrum[0] < 1e-4 * spectrum[-1] and spectrum[-2] > 1e-3 * spectrum[-1]
    return literal, best


@pytest.mark.parametrize(("name", "solver"), CASES)
def test_agrees_with_the_oracle(name, solver):
    (literal, best), solution = nontrivial(name), solved(name, solver)
    optimum = literal.primal(best.A)
    assert solution.converged
    assert solution.primal == pytest.approx(literal.primal(solution.A), rel=ROUNDING)
    assert solution.primal == pytest.approx(optimum, rel=TOL)
    assert solution.dual <= optimum * (1 + ROUNDING)

    distance = np.linalg.norm(solution.A - best.A)
    radii = [np.sqrt(2 * (abs(s.primal - s.dual) + ROUNDING * optimum)) for s in (solution, best)]
    assert distance <= sum(radii)
    assert distance <= MAX_DISTANCE * np.linalg.norm(best.A)


@pytest.mark.parametrize(
    ("name", "solver"),
    [case for case in CASES if not isinstance(GRID[case[0]].triplets, AllTriplets)],
)
def test_kkt_conditions(name, solver):
    (literal, _), solution = nontrivial(name), solved(name, solver)
    A, u, primal = solution.A, solution.u, solution.primal
    assert np.linalg.eigvalsh(A)[0] >= -ROUNDING * np.linalg.norm(A)
    assert (u >= 0).all() and not u[literal.costs == 0].any()
    assert GRID[name].loss == "squared_hinge" or (u <= literal.costs).all()
    assert solution.dual == pytest.approx(literal.dual(u), rel=ROUNDING)

    gap, rounding = solution.gap * primal, ROUNDING * primal
    (M, positive), margins = literal.matrices(u), literal.margins(A)
    slackness = literal.costs * literal.loss(margins) + u * margins - literal.gains(u)
    assert solution.gap <= TOL
    assert np.linalg.norm(A - positive) <= np.sqrt(2 * (gap + rounding))
    assert abs(np.vdot(positive - M, A)) <= gap + rounding
    assert slackness.min() >= -rounding and slackness.sum() <= gap + rounding


@pytest.mark.parametrize(
    "name", ["margin per triplet", "squared hinge", "logistic", "trace penalty", "prior"]
)
def test_each_variant_moves_the_optimum(name):
    plain = solved("two views", "cvxpy").A
    assert np.linalg.norm(solved(name, "cvxpy").A - plain) > 0.05 * np.linalg.norm(plain)
