"""Strong duality: the dual's optimum is the problem's, for every term and for sums of them."""

import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx import RPSAProblem, SmoothLoss, TooLargeError, dual_oracle, solve, testing, verify
from rpsa_cvx import variants as V
from tests.own_terms import k_largest, learnt_margin, low_rank_plus_sparse, relaxed_targets

GRID, LCFS_GRID = testing.rpsa_grid(variants=True, all_triplets=True), testing.lcfs_grid()
RPSA = GRID["eight triplets"].replace(gamma1=2.0, gamma2=0.05)
LCFS = LCFS_GRID["mild penalties, concatenation"]
LCFS = LCFS.replace(views=[X[:9, :3] for X in LCFS.views], Y=LCFS.Y[:9])

LOSSES = [V.hinge, V.squared_hinge, V.logistic, k_largest, learnt_margin]
LOSSES += [lambda m: cp.log_sum_exp(1 - m), lambda m: cp.huber(cp.pos(1 - m), 0.5)]
PENALTIES = [V.frobenius, V.trace, V.l1, V.l21_rows, V.log_det, V.nuclear_block()]
PENALTIES += [low_rank_plus_sparse, lambda A: cp.max(cp.diag(A)), lambda A: cp.lambda_max(A)]
LIMITS = [V.trace_at_most(0.6), V.eigenvalues_at_most(0.3), lambda A: [cp.diag(A) <= 0.2]]
FITS = [V.frobenius, V.absolute_error, cp.huber, relaxed_targets, cp.neg]
OF_U = [V.l21_rows, V.l1, V.frobenius, lambda U: cp.normNuc(cp.vstack(U))]


def assert_strong_duality(problem):
    primal, model = solve(problem, tol=1e-7), dual_oracle(problem).cvxpy_problem
    assert primal.converged and abs(primal.primal) > 1e-3
    assert isinstance(model.objective, cp.Maximize) and model.status is None
    assert model.solve("SCS", eps=1e-9) == pytest.approx(primal.primal, rel=1e-6)


@pytest.mark.parametrize(
    "problem",
    [
        *(RPSA.replace(loss=loss) for loss in LOSSES),
        *(RPSA.replace(regularizer=term) for term in PENALTIES),
        *(RPSA.replace(constraints=limit) for limit in LIMITS),
        *(GRID[name] for name in ("all variants at once", "weights with zeros", "prior")),
        GRID["prior"].replace(regularizer=V.log_det + V.frobenius, prior=np.eye(7) / 2 + 0.1),
        GRID["separable"].replace(loss=V.hard_margin),
        GRID["all triplets"].replace(loss="softmax"),
        RPSA.replace(gamma1=0, prior=np.eye(4)),
        *(LCFS.replace(loss=loss, lambda2=0.3) for loss in FITS[:-1]),
        *(LCFS.replace(regularizer=term, coupling="difference") for term in OF_U),
        LCFS.replace(weights=np.arange(9.0)),
    ],
)
def test_every_term(problem):
    assert_strong_duality(problem)


def some(rng, terms, most):
    chosen = rng.choice(len(terms), rng.integers(1, most + 1), replace=False)
    return sum(
        rng.uniform(0.2, 2) * V.term(terms[n], "own")
        if not isinstance(terms[n], V.Term)
        else rng.uniform(0.2, 2) * terms[n]
        for n in chosen
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_sums(seed):
    rng = np.random.default_rng(seed)
    terms = {"loss": some(rng, LOSSES, 2), "regularizer": some(rng, PENALTIES, 3)}
    assert_strong_duality(RPSA.replace(constraints=LIMITS[seed % 3], **terms))
    assert_strong_duality(
        LCFS.replace(loss=some(rng, FITS, 2) + V.frobenius, regularizer=some(rng, OF_U, 2))
    )


def test_the_papers_problem_yields_equation_11():
    problem, rng = GRID["two views"], np.random.default_rng(0)
    model = dual_oracle(problem).cvxpy_problem
    variables = {variable.name(): variable for variable in model.variables()}
    assert set(variables) == {"u", "X"}
    u, W = rng.random(40), rng.normal(size=(7, 7))
    variables["u"].value, variables["X"].value = u, W @ W.T
    C_hat = problem.pair_matrix() - problem.adjoint(u)
    assert model.objective.value == pytest.approx(u.sum() - np.sum((W @ W.T - C_hat) ** 2) / 2)
    model.solve("CLARABEL")
    np.testing.assert_allclose(variables["u"].value, solve(problem, tol=1e-9).u, atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "splitting"])
@pytest.mark.parametrize(
    "terms",
    [
        {"lambda1": 0, "constraints": lambda U: [cp.vstack(U) >= 0]},
        {"lambda1": 0, "loss": cp.neg, "lambda2": 0.5},
        {"loss": cp.neg, "lambda2": 0},
    ],
    ids=["a cone", "one side", "one side and l21"],
)
def test_lcfs_has_a_bound_where_no_penalty_holds_u_up(terms, solver):
    problem = LCFS.replace(**terms)
    found = solve(problem, solver, 1e-3)
    assert found.dual <= dual_oracle(problem).cvxpy_problem.solve("CLARABEL") * (1 + 1e-7)
    assert found.converged and found.primal > 0.1 and verify(problem, found, tol=1e-3).ok


def test_what_has_no_dual_in_cvxpy_is_named():
    squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    with pytest.raises(ValueError, match="'smooth_loss' is made of NumPy functions"):
        dual_oracle(RPSA.replace(loss=squares))
    with pytest.raises(ValueError, match=r"'sqrt', the loss must be convex"):
        dual_oracle(RPSA.replace(loss=cp.sqrt))
    with pytest.raises(TooLargeError, match="order 200"):
        dual_oracle(RPSAProblem([np.eye(3, 201)], [[0, 1, 2]]))
    with pytest.raises(TypeError, match="made of terms"):
        dual_oracle(np.eye(2))
