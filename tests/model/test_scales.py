"""At any scale the bounds enclose the optimum, and nothing feasible is called infeasible.

The models here are written out by hand. Our upper bound must be their objective at a feasible
point, and our lower bound may not exceed their objective at any feasible point that they find.
"""

import os
import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag

from rpsa_cvx import LCFSProblem, SupervisedRPSA, Triplets, datasets, recipes, solve, testing
from rpsa_cvx import variants as V
from rpsa_cvx._utils.equilibration import units_of
from tests.paired_data import paired_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DRAWS = range(int(os.environ.get("RPSA_CVX_DRAWS", 2)))
RPSA = testing.rpsa_grid()["eight triplets"].replace(gamma2=0.05)
# A contradictory triplet keeps the optimum away from zero.
FIRST = RPSA.triplets[:1]
RPSA = RPSA.replace(
    triplets=RPSA.triplets + Triplets(FIRST.rows[:, [0, 2, 1]], FIRST.views[:, [0, 2, 1]])
)
LCFS = testing.lcfs_grid()["mild penalties, concatenation"]
LCFS = LCFSProblem([X[:8, :3] for X in LCFS.views], LCFS.Y[:8, :2], 0.2, 0.1)


def hinge(m):
    return cp.pos(1 - m)


def half_square(A):
    return cp.sum_squares(A) / 2


def rows(A):
    return cp.sum(cp.norm(A, 2, axis=1))


def huber(m):
    return cp.huber(cp.pos(1 - m), 0.5)


def peak(A):
    return cp.max(cp.diag(A))


# Our terms, and then by hand the loss, the regulariser, and a size of A that is at most 0.5.
OF_RPSA = {
    "equation 8": ({}, hinge, half_square, None),
    "squared hinge": ({"loss": V.squared_hinge}, lambda m: hinge(m) ** 2, half_square, None),
    "logistic": ({"loss": V.logistic}, lambda m: cp.logistic(-m), half_square, None),
    "no regulariser": ({"regularizer": 0 * V.frobenius}, hinge, lambda A: 0, None),
    "trace": ({"regularizer": V.trace}, hinge, cp.trace, None),
    "l1": ({"regularizer": V.l1}, hinge, lambda A: cp.sum(cp.abs(A)), None),
    "l21": (
        {"regularizer": V.frobenius + V.l21_rows},
        hinge,
        lambda A: half_square(A) + rows(A),
        None,
    ),
    "block": (
        {"regularizer": V.frobenius + V.nuclear_block()},
        hinge,
        lambda A: half_square(A) + cp.normNuc(A[:2, 2:]),
        None,
    ),
    "log det": ({"regularizer": V.log_det}, hinge, lambda A: cp.trace(A) - cp.log_det(A) - 4, None),
    "trace bound": ({"constraints": V.trace_at_most(0.5)}, hinge, half_square, cp.trace),
    "eigenvalue bound": (
        {"constraints": V.eigenvalues_at_most(0.5)},
        hinge,
        half_square,
        cp.lambda_max,
    ),
    "loss in cvxpy": ({"loss": huber}, huber, half_square, None),
    "regulariser in cvxpy": ({"regularizer": half_square}, hinge, half_square, None),
    "flat in cvxpy": ({"regularizer": peak}, hinge, peak, None),
    "constraint in cvxpy": ({"constraints": lambda A: [peak(A) <= 0.5]}, hinge, half_square, peak),
}
OF_LCFS = {
    "poster": ({}, half_square, rows),
    "ridge": ({"regularizer": V.frobenius}, half_square, half_square),
    "l1": ({"regularizer": V.l1}, half_square, lambda U: cp.sum(cp.abs(U))),
    "absolute error": ({"loss": V.absolute_error}, lambda R: cp.sum(cp.abs(R)), rows),
    "ridge in cvxpy": (
        {"regularizer": lambda U: half_square(cp.vstack(U))},
        half_square,
        half_square,
    ),
    "loss in cvxpy": ({"loss": cp.huber}, lambda R: cp.sum(cp.huber(R)), rows),
    "cone in cvxpy": ({"constraints": lambda U: [cp.vstack(U) >= 0]}, half_square, rows),
}


def drawn(name, draw, views):
    """Views with one factor for all, for each view or for each column, a weight, and a target."""
    rng = np.random.default_rng([draw, *name.encode()])
    exponents = rng.uniform(-6, 6, size=(len(views), max(X.shape[1] for X in views)))
    exponents = [exponents[:1, :1], exponents[:, :1], exponents][rng.integers(3)] + 0 * exponents
    scaled = [X * 10 ** own[: X.shape[1]] for X, own in zip(views, exponents, strict=True)]
    return scaled, *10 ** (rng.uniform(-6, 6, size=2) * (rng.random(2) < 0.6))


def minimisers(objective, variable, units, constraints):
    """Whatever Clarabel finds, with the variable in each of these units."""
    for unit in units:
        x = cp.multiply(unit, variable)
        with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            cp.Problem(cp.Minimize(objective(x)), constraints(x)).solve("CLARABEL")
            if variable.value is not None:
                yield x.value


def value(expression):
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(expression.value, nan=np.inf, posinf=np.inf))


def assert_enclosed(problem, solvers, at, feasible_values):
    solutions = [
        solve(problem, solver, 1e-4, max_iter=8 if solver != "auto" else None, max_time=2)
        for solver in solvers
    ]
    for solution in solutions:
        if solution.primal < np.inf:
            assert solution.primal >= at(solution) - 1e-6 * abs(solution.primal)
    best = min(*feasible_values, *(solution.primal for solution in solutions))
    assert best < np.inf
    for solution in solutions:
        assert solution.dual is None or solution.dual <= best + 1e-6 * abs(best), solution
        assert solution.converged == (solution.gap is not None and solution.gap <= 1e-4)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("name", OF_RPSA)
def test_rpsa(name, draw):
    terms, loss, regularizer, size = OF_RPSA[name]
    views, weight, target = drawn(name, draw, RPSA.views)
    problem = RPSA.replace(views=views, gamma1=weight, margin=target, **terms)
    x, (i, j, k) = block_diag(*views), problem.triplets.indices(problem.lengths).T

    def objective(A, W=None):
        def distances(a, b):
            if W is not None:
                return cp.Constant(np.sum(((x[a] - x[b]) @ W) ** 2, axis=1))
            return cp.sum(cp.multiply((x[a] - x[b]) @ A, x[a] - x[b]), axis=1)

        losses = loss(distances(i, k) - distances(i, j) - target + 1)
        return (
            regularizer(A)
            + weight * cp.sum(losses)
            + 0.05 * cp.sum(distances(*problem.pair_items.T))
        )

    def at(W, slack=0.0):
        A = cp.Constant(W @ W.T)
        return np.inf if size and size(A).value > 0.5 * (1 + slack) else value(objective(A, W))

    variable, roots = cp.Variable((4, 4), PSD=True), np.sqrt(target / np.mean(x**2, axis=0))
    units = [np.outer(own, own) for own in (roots, np.minimum(roots, 1), np.ones(4))]
    values = [at(np.zeros((4, 1))), at(np.eye(4) / 4)]
    for A in minimisers(objective, variable, units, lambda A: [size(A) <= 0.499] if size else []):
        eigenvalues, vectors = np.linalg.eigh(A / units[1])
        values.append(at(np.minimum(roots, 1)[:, None] * vectors * np.sqrt(eigenvalues.clip(0))))
    solvers = ["auto", "CLARABEL", "splitting"]
    assert_enclosed(problem, solvers, lambda found: at(np.vstack(found.projections), 1e-6), values)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("name", OF_LCFS)
def test_lcfs(name, draw):
    terms, loss, regularizer = OF_LCFS[name]
    (Xa, Xb), weight, target = drawn(name, draw, LCFS.views)
    problem = LCFS.replace(views=[Xa, Xb], Y=target * LCFS.Y, lambda1=0.2 * weight, **terms)
    Y, in_cone = problem.Y, "constraints" in terms

    def objective(U):
        Z = [Xa @ U[:3], Xb @ U[3:]]
        fit = sum(loss(own - Y) for own in Z)
        return fit + 0.2 * weight * regularizer(U) + 0.1 * cp.normNuc(cp.hstack(Z))

    def at(U):
        return value(objective(cp.Constant(U.clip(0) if in_cone else U)))

    natural = np.tile(target / np.linalg.norm(np.hstack([Xa, Xb]), axis=0)[:, None], 2)
    units, variable = [natural, np.ones((6, 2))], cp.Variable((6, 2), nonneg=in_cone)
    values = [at(U) for U in (0 * natural, *minimisers(objective, variable, units, lambda U: []))]
    solvers = ["auto", "CLARABEL", "splitting"]
    assert_enclosed(problem, solvers, lambda found: at(np.vstack(found.U)), values)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("name", ["LMNN", "MMC", "ITML", "JFSSL"])
def test_a_recipe_has_one_optimum_in_any_units(name, draw):
    """Their supervision is fixed here, and their objectives then do not see the columns' units."""
    views, y = paired_data(n=18, widths=(3, 3))
    settings = {"lambda1": 0.0, "beta": 0.0, "lambda2": 0.01} if name == "JFSSL" else {}
    model = getattr(recipes, name)(preprocessing="center", **settings)
    views = views if name == "JFSSL" else views[:1]
    problem = model.make_problem(views, y)
    optimum = solve(problem, tol=1e-7)
    assert optimum.gap <= 1e-6 and optimum.primal < 0.9999 * problem.objective_at_zero
    scaled = drawn(name, draw, problem.views)[0]
    if name == "JFSSL":
        problem = model.make_problem(scaled, y)
    elif name == "ITML":  # its prior changes with the units, within the condition that it may have
        factor = scaled[0][0, 0] / problem.views[0][0, 0]
        prior = np.eye(3) if problem.prior is None else problem.prior
        problem = problem.replace(views=[factor * problem.views[0]], prior=prior / factor**2)
    else:
        problem = problem.replace(views=scaled)
    for solver in ("auto", "splitting"):
        found = solve(problem, solver, 1e-4, max_iter=None if solver == "auto" else 8, max_time=5)
        assert found.primal >= optimum.dual * (1 - 1e-7)
        assert found.dual is None or found.dual <= optimum.primal * (1 + 1e-7)


def test_the_quiet_columns_of_a_scaled_view_leave_a_model_in_its_own_units():
    """SCS takes ten times the steps on the digits if they are changed."""
    problem = SupervisedRPSA(triplets=100).make_problem(*datasets.load_digits().subset(slice(900)))
    assert problem.sizes.max() > 100
    A = cp.Variable(problem.shape, symmetric=True)
    model = cp.Problem(cp.Minimize(cp.sum_squares(A) / 2 + cp.sum(cp.abs(A - 1))), [A >> 0])
    units = units_of(model.get_problem_data("SCS")[0], "SCS", {A: problem.sizes}, None)
    assert (units.columns == 1).all() and (units.rows == 1).all()
