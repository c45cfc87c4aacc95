"""The shortcuts that wide data takes: a basis from the Gram matrix, and rough early rounds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx import AllTriplets, Pairs, RPSAProblem, solve
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.solvers.proximal import rounds
from rpsa_cvx.rpsa.solvers.proximal.schedule import Schedule


@pytest.mark.parametrize(
    ("weakest", "rank"), [(1, 12), (1e-4, 12), (1e-7, 12), (1e-12, 12), (0, 9)]
)
def test_a_wide_view_keeps_its_weak_directions(weakest, rank):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 12)))[0] for n in (12, 80))
    X = left * np.r_[np.ones(9), np.full(3, weakest)] @ right.T
    span = Span([X])
    assert span.order == rank
    assert_allclose(span.lift(span.features[0].T).T, X, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("tol", [1e-3, 1e-5])
def test_rough_rounds_end_where_exact_ones_do(tol, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(210) % 5
    views = [(rng.normal(size=(210, 300)) + 0.2 * rng.normal(size=(5, 300))[y]) / 17 for _ in "ab"]
    triplets, pairs = AllTriplets([y, y]), Pairs(np.column_stack([np.arange(210)] * 2))
    problem = RPSAProblem(views, triplets, pairs, gamma1=2100 / triplets.count, gamma2=0.1)
    precisions, build = [], rounds._subproblem

    def watched(*arguments):
        subproblem = build(*arguments)
        precisions.append(subproblem.linear.dtype)
        return subproblem

    monkeypatch.setattr(rounds, "_subproblem", watched)
    hurried = solve(problem, tol=tol)
    assert precisions[0] == np.float32 and (tol == 1e-3 or precisions[-1] == np.float64)
    monkeypatch.setattr(Schedule, "hurry", lambda *_: None)
    careful = solve(problem, tol=tol)
    assert careful.primal < 0.9 * problem.objective_at_zero
    assert hurried.converged and hurried.U[0].dtype == np.float64
    assert hurried.dual <= careful.primal and careful.dual <= hurried.primal
