"""Valid input gives a valid certificate or an honest warning. Only other input may be refused.

Bounds are recomputed here from the formulas, in exact fractions wherever terms may cancel.
"""

import re
import warnings
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import (
    LCFS,
    RPSA,
    AllTriplets,
    LCFSProblem,
    RPSAProblem,
    SupervisedRPSA,
    baselines,
    solve,
)

TOL = 1e-4
ROUNDING = 1e-6  # of the gap's denominator, which may be far below the terms that are summed
HANG = 120  # seconds; these problems take milliseconds
ORACLE_TIME = 0.2  # on badly scaled data SCS uses up whatever it is given
EPSILON = np.finfo(float).eps

exact = np.vectorize(Fraction, otypes=[object])
scales = st.sampled_from(
    [1.0, 1.0, 1.0, 1e-3, 1e3, 1e-9, 1e9, 1e-30, 1e30, 1e-55, 1e55, 1e-170, 1e307, 1e-310]
)
penalties = st.sampled_from([1.0, 0.1, 0.0, 30.0, 1e-8, 1e8, 1e-40, 1e40, 1e-300, 1e300])
generators = st.integers(0, 999).map(np.random.default_rng)


@st.composite
def matrices(draw, n):
    rng, shape = draw(generators), (n, draw(st.integers(1, 3)))
    X = rng.normal(size=shape)
    kinds = [
        X,
        X.round(),
        X[rng.integers(min(n, 2), size=n)],
        X[:, [0] * shape[1]],
        X * 10.0 ** rng.integers(-8, 9, size=shape[1]),
        X + 1e6,
        np.ones(shape),
        np.zeros(shape),
    ]
    X = kinds[draw(st.integers(0, len(kinds) - 1))]
    with np.errstate(over="ignore"):
        return np.nan_to_num(X * draw(scales))


@st.composite
def paired_data(draw):
    n = draw(st.sampled_from([5, 6, 4, 7, 5, 6, 3, 2, 1]))
    views = [draw(matrices(n)) for _ in range(draw(st.sampled_from([2, 1, 3])))]
    return views, draw(generators).permutation(
        np.arange(n) % draw(st.sampled_from([2, 3, 2, 3, 2, 1]))
    )


def excuses(arrays, numbers=(), y=None):
    """Patterns of the errors that this input deserves. For most input there are none."""
    sizes = [abs(X).max() for X in arrays]
    reasons = {
        "overflow|float64|too (large|small)|scale": (
            any(size > 1e25 or 0 < size < 1e-25 for size in sizes) or max(numbers, default=0) > 1e25
        ),
        "no triplets": y is not None and (len(set(y)) == 1 or len(set(y)) == len(y) * len(arrays)),
    }
    return [pattern for pattern, holds in reasons.items() if holds]


def attempt(action, excused):
    """Return the result and whether it warned of stopping short, or None after an excused error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = action()
        except ValueError as error:
            if not any(re.search(pattern, str(error)) for pattern in excused):
                raise
            return None
    return result, any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def check(solution, warned, primal, dual, at_zero, doubt=0.0):
    """Compare a solution's claims with recomputed bounds, the dual being known within a doubt."""
    assert all(np.isfinite(W).all() for W in solution.projections)
    assert not np.isnan([solution.primal, solution.dual, solution.gap, solution.radius]).any()
    assert f"max_time={HANG}" not in solution.status
    assert solution.converged == (solution.gap <= TOL) == (not warned)
    if solution.converged:
        scale = max(primal, 1e-12 * at_zero) + np.finfo(float).tiny / ROUNDING
        assert primal - dual <= (TOL + ROUNDING) * scale + doubt
        assert solution.primal == pytest.approx(primal, rel=0, abs=TOL * scale)


def differences(problem, tuples, first, second):
    """One exact row of D features per tuple: its first item minus its second."""
    widths = np.cumsum([0, *(X.shape[1] for X in problem.views)])
    rows = np.zeros((len(tuples), widths[-1]), dtype=object)
    for t, (column, sign) in product(range(len(tuples)), ((first, 1), (second, -1))):
        v, row = tuples.views[t, column], tuples.rows[t, column]
        rows[t, widths[v] : widths[v + 1]] += sign * exact(problem.views[v][row])
    return rows


def check_rpsa(problem, solution, warned):
    listed = not isinstance(problem.triplets, AllTriplets)
    triplets = problem.triplets if listed else problem.triplets.to_triplets()
    near, far = differences(problem, triplets, 0, 1), differences(problem, triplets, 0, 2)
    paired, W = differences(problem, problem.pairs, 0, 1), exact(np.vstack(solution.projections))
    margins = ((far @ W) ** 2).sum(axis=1) - ((near @ W) ** 2).sum(axis=1)
    primal = ((W.T @ W) ** 2).sum() / 2 + Fraction(problem.gamma2) * ((paired @ W) ** 2).sum()
    primal = float(primal + Fraction(problem.gamma1) * np.maximum(1 - margins, 0).sum())
    dual, doubt = solution.dual, 0.0  # cuts have no multipliers to recompute it from
    if solution.u is not None and solution.converged:
        assert 0 <= solution.u.min() <= solution.u.max() <= problem.gamma1
        u = exact(solution.u)
        M = far.T * u @ far - near.T * u @ near - Fraction(problem.gamma2) * paired.T @ paired
        values = np.linalg.eigvalsh(M.astype(float))
        positive, error = np.linalg.norm(values.clip(0)), 20 * EPSILON * abs(values).max()
        dual, doubt = float(u.sum()) - positive**2 / 2, error * positive
    assert solution.dual <= primal * (1 + TOL) + 1e-9 * TOL * problem.gamma1 * len(triplets)
    check(solution, warned, primal, dual, problem.gamma1 * len(triplets), doubt)


def check_lcfs(problem, solution, warned):
    views, Y, lambda2 = problem.views, problem.Y, problem.lambda2
    Z = [(exact(X) @ exact(U)).astype(float) for X, U in zip(views, solution.U, strict=True)]
    P = [G + Y for G in solution.dual_point]
    if problem.coupling == "difference":  # turned by 45 degrees, only half of P is penalised
        coupled, free, threshold = Z[0] - Z[1], (P[0] + P[1]) / 2**0.5, 2**0.5 * lambda2
        P = [(P[0] - P[1]) / 2**0.5]
    else:
        coupled, free, threshold = np.hstack(Z), 0 * Y, lambda2
    primal = sum(((part - Y) ** 2).sum() / 2 for part in Z)
    primal += problem.lambda1 * row_lengths(np.vstack(solution.U)).sum()
    primal += lambda2 * np.linalg.svd(coupled, compute_uv=False).sum()
    at_zero = len(views) * (Y**2).sum() / 2
    excess = (np.linalg.svd(np.hstack(P), compute_uv=False) - threshold).clip(0)
    dual = at_zero - (free**2).sum() / 2 - (excess**2).sum() / 2
    for X, G in zip(views, solution.dual_point, strict=True):
        rounding = 2e-12 * row_lengths(X.T) * np.linalg.norm(Y) + np.finfo(float).tiny
        assert not solution.converged or (row_lengths(X.T @ G) <= problem.lambda1 + rounding).all()
    check(solution, warned, primal, dual, at_zero, 20 * EPSILON * at_zero)


def row_lengths(matrix):
    return np.hypot.reduce(abs(matrix), axis=1)


def check_solve(build, solver, check_solution, excuses):
    def action():
        problem = build()
        max_time = ORACLE_TIME if solver.startswith("cvxpy") else HANG
        return problem, solve(problem, solver, TOL, max_time=max_time)

    if outcome := attempt(action, excuses):
        check_solution(*outcome[0], outcome[1])


@pytest.mark.parametrize(
    "solver", ["auto", "proximal", "lbfgsb", "cutting-plane", "cvxpy", "cvxpy-one-slack"]
)
@given(st.lists(st.integers(1, 5).flatmap(matrices), min_size=1, max_size=2), st.data())
def test_rpsa_solvers(solver, views, data):
    rng, n = data.draw(generators), sum(map(len, views))
    triplets = rng.integers(n, size=(data.draw(st.sampled_from([6, 1, 12])), 3))
    pairs = rng.integers(n, size=(data.draw(st.integers(0, 2)), 2))
    gammas = data.draw(penalties), data.draw(penalties)
    check_solve(
        lambda: RPSAProblem(views, triplets, pairs, *gammas),
        solver,
        check_rpsa,
        excuses(views, gammas),
    )


SUBNORMAL = np.array([[5.54618512e-312, -3.27867422e-311], [1.93192073e-310, -1.18656241e-310]])


@pytest.mark.parametrize("solver", ["auto", "proximal", "cutting-plane"])
@settings(max_examples=settings().max_examples // 2)
@given(paired_data(), penalties)
@example(([np.full((4, 1), 1e-3), SUBNORMAL[[0, 1, 1, 0]]], np.array([0, 0, 1, 2])), 1e8)
def test_rpsa_solvers_on_all_triplets(solver, data, gamma1):
    views, y = data

    def build():
        return RPSAProblem(views, AllTriplets([y] * len(views)), gamma1=gamma1)

    check_solve(build, solver, check_rpsa, excuses(views, [gamma1], y))


@pytest.mark.parametrize("solver", ["auto", "proximal", "cutting-plane"])
@pytest.mark.parametrize("gamma1", [1e-300, 1, 1e8])
def test_features_whose_offset_dwarfs_their_spread(solver, gamma1):
    X = np.random.default_rng(3).normal(size=(5, 3)) + 1e6
    few = np.random.default_rng(1).normal(size=(3, 3)) + 1e6
    for views, triplets in (([X], AllTriplets([[0, 1, 0, 1, 0]])), ([few, few], [[4, 0, 1]])):
        check_solve(partial(RPSAProblem, views, triplets, gamma1=gamma1), solver, check_rpsa, [])


@pytest.mark.parametrize("solver", ["admm", "irls", "cvxpy"])
@given(paired_data(), penalties, penalties, st.data())
def test_lcfs_solvers(solver, data, lambda1, lambda2, more):
    views, y = data
    Y = more.draw(st.just(y) | matrices(len(y)))
    coupling = more.draw(st.sampled_from(["concatenation", "difference"][: 1 + (len(views) == 2)]))
    check_solve(
        lambda: LCFSProblem(views, Y, lambda1, lambda2, coupling),
        solver,
        check_lcfs,
        excuses([*views, Y], [lambda1, lambda2]),
    )


shared_settings = st.fixed_dictionaries(
    {
        "preprocessing": st.sampled_from(["standardize", "center", None]),
        "kernel": st.sampled_from([None, None, "rbf", "linear", "chi2"]),
        "n_landmarks": st.sampled_from([500, 2]),
    }
)


@pytest.mark.parametrize("estimator", [RPSA, SupervisedRPSA, LCFS])
@given(paired_data(), shared_settings, generators)
def test_estimators(estimator, data, shared, rng):
    views, y = data
    views = [abs(X) for X in views] if shared["kernel"] == "chi2" else views
    model = estimator(tol=TOL, max_time=HANG, **shared)
    extra = (
        {"triplets": rng.integers(len(y) * len(views), size=(8, 3))} if estimator is RPSA else {}
    )

    def action():
        embeddings = model.fit(views, y, **extra).transform(views)
        return embeddings, model.make_problem(views, y, **extra)

    if outcome := attempt(action, excuses(views, y=y)):
        (embeddings, problem), warned = outcome
        assert all(np.isfinite(Z).all() for Z in embeddings)
        (check_lcfs if estimator is LCFS else check_rpsa)(problem, model.solution_, warned)


def unsuited(views, y):
    """What a baseline may say of data that its method does not take."""
    reasons = {
        "two views": len(views) != 2,
        "two or more": len(views) == 1 or len(set(y)) == 1,
        "is constant": any(np.ptp(X, axis=0).max() <= 1e-9 * abs(X).max() for X in views),
    }
    return [pattern for pattern, holds in reasons.items() if holds]


@given(st.sampled_from(baselines.__all__), paired_data(), shared_settings)
def test_baselines(name, data, shared):
    model, (views, y) = getattr(baselines, name)(1, **shared), data
    views = [abs(X) for X in views] if shared["kernel"] == "chi2" else views
    if outcome := attempt(
        lambda: model.fit_transform(views, y), [*excuses(views), *unsuited(views, y)]
    ):
        assert all(np.isfinite(Z).all() for Z in outcome[0])


def test_the_checks_notice_a_false_certificate():
    rng = np.random.default_rng(0)
    views, y = [rng.normal(size=(6, 2)), rng.normal(size=(6, 3))], np.arange(6) % 2
    rpsa, lcfs = RPSAProblem(views, rng.integers(12, size=(9, 3))), LCFSProblem(views, y)
    for problem, other, check_solution in (
        (rpsa, rpsa.replace(gamma1=0.5), check_rpsa),
        (lcfs, lcfs.replace(lambda2=0.1), check_lcfs),
    ):
        solution = solve(problem, tol=TOL)
        assert solution.converged
        check_solution(problem, solution, False)
        with pytest.raises(AssertionError):
            check_solution(problem, solve(other, tol=TOL), False)
