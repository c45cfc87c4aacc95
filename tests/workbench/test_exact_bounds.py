"""Every solver's floating-point bounds, held against exact arithmetic on awkward data.

RPSA_CVX_CASES=3000 pytest tests/workbench/test_exact_bounds.py  runs that many cases a solver.
"""

import os
from fractions import Fraction

import numpy as np
import pytest

from rpsa_cvx import AllTriplets, LCFSProblem, RPSAProblem, prove, solve
from rpsa_cvx import variants as V

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N_CASES = int(os.environ.get("RPSA_CVX_CASES", "12"))
HARD_SEEDS = (55, 67, 91)  # eigenvalues beyond float64's range of digits, and an offset of 1e14
TOL = 1e-5
ROUNDING = Fraction(1, 10**9)  # a bound is a float64 sum of many terms


def awkward(rng, n):
    X = rng.normal(size=(n, rng.integers(1, 5)))
    if rng.random() < 0.3:
        X = X[:, rng.integers(X.shape[1], size=X.shape[1] + 1)]
    if rng.random() < 0.2:
        X = X[rng.integers(3, size=n)]
    if rng.random() < 0.4:
        X = X + 10.0 ** rng.integers(1, 8)
    if rng.random() < 0.4:
        X = X * 10.0 ** rng.integers(-3, 4, size=X.shape[1])
    return X * 10.0 ** rng.choice([0, 0, -4, -1, 1, 4])


def rpsa(rng, solver):
    n = rng.integers(4, 8)
    views = [awkward(rng, n) for _ in range(rng.integers(1, 3))]
    order, items = sum(X.shape[1] for X in views), n * len(views)
    triplets = rng.integers(items, size=(rng.integers(1, 16), 3))
    if solver != "lbfgsb" and rng.random() < 0.25:
        triplets = AllTriplets([np.arange(n) % 2] * len(views))
    return RPSAProblem(
        views,
        triplets,
        rng.integers(items, size=(rng.integers(3), 2)),
        *10.0 ** rng.integers(-3, 4, size=2),
        loss=str(rng.choice(["hinge", "hinge", "squared_hinge"])),
        trace_penalty=rng.choice([0, 0, 0.5]),
        prior=np.eye(order) if rng.random() < 0.2 else None,
    )


def lcfs(rng, solver):
    n = rng.integers(3, 12)
    coupling = str(rng.choice(["concatenation", "difference"]))
    lambdas = 10.0 ** rng.integers(-4, 1, size=2)
    return LCFSProblem([awkward(rng, n), awkward(rng, n)], np.arange(n) % 3, *lambdas, coupling)


@pytest.mark.parametrize(
    ("make", "solver"),
    [
        *(
            (rpsa, name)
            for name in ("proximal", "lbfgsb", "cutting-plane", "cvxpy", "cvxpy-one-slack")
        ),
        *((lcfs, name) for name in ("admm", "irls", "cvxpy")),
    ],
)
@pytest.mark.slow
def test_claimed_bounds_hold_in_exact_arithmetic(make, solver):
    converged, false = 0, []
    for seed in {*range(N_CASES), *HARD_SEEDS}:
        problem = make(np.random.default_rng(seed), solver)
        found = solve(problem, solver, TOL, max_iter=2000 if "cvxpy" in solver else 60)
        proof, converged = prove(problem, found), converged + found.converged
        allowed = ROUNDING * proof.upper + Fraction(problem.negligible)
        holds = proof.upper <= found.primal + allowed and (found.dual or 0) <= proof.upper + allowed
        if not holds or (found.converged and proof.gap > 2 * TOL and proof.upper > allowed):
            false.append(
                (seed, found.converged, found.primal, found.dual, proof.gap, float(proof.upper))
            )
    assert converged >= N_CASES / 6
    assert false == []


def test_rounding_in_the_price_of_a_bound_on_the_eigenvalues_proves_nothing_false():
    problem = rpsa(
        np.random.default_rng(47), "cvxpy"
    ).replace(  # its features have an offset of 1e6
        regularizer=V.trace, prior=None, constraints=V.eigenvalues_at_most(10.0)
    )
    zero = np.zeros(problem.shape)
    for share in np.linspace(0.9, 1, 10):
        given = {"loss": share * problem.loss_summands[0].costs, "eigenvalues_at_most": zero}
        assert problem.scorer.dual(given).value <= problem.primal(zero)
