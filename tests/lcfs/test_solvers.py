from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import ADMM, IRLS, LCFSProblem, datasets, solve, solve_path
from rpsa_cvx.lcfs.operators.design import Design
from rpsa_cvx.solving.monitor import Monitor, Start
from rpsa_cvx.testing import lcfs_grid
from tests.lcfs.published import published_iterates

GRID = lcfs_grid()
BASE = GRID["mild penalties, concatenation"]

DISTORTIONS = {
    "columns from 1e-4 to 1e4": lambda X, v: X * np.geomspace(1e-4, 1e4, X.shape[1]),
    "views 1e6 apart": lambda X, v: X * [1e4, 1e-2][v],
    "offset, repeated and constant columns": lambda X, v: np.hstack(
        [X + 100, X[:, :2] + 100, np.ones((len(X), 1)), np.zeros((len(X), 1))]
    ),
    "a view of zeros": lambda X, v: X * v,
    "sparse": lambda X, v: sparse.csr_array(X * (X > 2)),
}


def noisy_classes(n, widths):
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    return [rng.standard_normal((n, d)) + rng.standard_normal((3, d))[y] for d in widths], y


@pytest.mark.parametrize("coupling", ["concatenation", "difference"])
@pytest.mark.parametrize("lambdas", [(0.05, 0.001), (1, 2), (0.3, 0), (0, 1)])
@pytest.mark.parametrize(("n", "widths"), [(60, (6, 5)), (20, (50, 8))], ids=["tall", "wide"])
@pytest.mark.parametrize("name", DISTORTIONS)
def test_admm_certifies_awkward_data(name, n, widths, lambdas, coupling):
    views, y = noisy_classes(n, widths)
    views = [DISTORTIONS[name](X, v) for v, X in enumerate(views)]
    problem = LCFSProblem(views, y, *lambdas, coupling)
    solution = solve(problem, "admm", 1e-6, max_iter=200)
    assert problem.gap(solution.U, solution.dual_point) <= 1e-6
    assert np.vstack(solution.U).any() and solution.primal < problem.objective_at_zero


@pytest.mark.parametrize("lambda1", [0, 0.1])
def test_wide_sparse_views_give_the_dense_answer(lambda1):
    views = [sparse.random_array((30, d), density=0.05, random_state=d).tocsr() for d in (400, 300)]
    problem = LCFSProblem(views, np.arange(30) % 3, lambda1, 0.5)
    dense = problem.replace(views=[X.toarray() for X in views])
    assert solve(problem, tol=1e-9).primal == pytest.approx(solve(dense, tol=1e-9).primal, rel=2e-9)


@pytest.mark.parametrize("solver", ["admm", "irls", "cvxpy"])
def test_no_penalty_is_least_squares(solver):
    problem = GRID["least squares"]
    for X, U in zip(problem.views, solve(problem, solver, 1e-10).U, strict=True):
        assert_allclose(U, np.linalg.lstsq(X, problem.Y)[0], atol=1e-8)


@pytest.mark.parametrize("coupling", ["concatenation", "difference"])
def test_admm_zeroes_exactly_the_rows_that_the_oracle_drops(coupling):
    problem = GRID[f"zero rows, {coupling}"]
    kept = np.linalg.norm(np.vstack(solve(problem, "cvxpy", 1e-9).U), axis=1) > 1e-6
    assert 0 < kept.sum() < len(kept)
    assert_array_equal(np.vstack(solve(problem, "admm", 1e-8).U).any(axis=1), kept)


def test_radius_bounds_the_error_of_the_embedding():
    problem = GRID["low rank, concatenation"]
    rough, exact = solve(problem, "irls", 1e-2), solve(problem, "admm", 1e-12)
    Z, truth = (np.hstack(solution.transform(problem.views)) for solution in (rough, exact))
    assert 1e-6 < np.linalg.norm(Z - truth) / np.linalg.norm(Z) <= rough.radius


@pytest.mark.parametrize("solver", ["admm", "irls"])
@pytest.mark.parametrize("name", ["wide, concatenation", "zero rows and low rank, difference"])
def test_a_warm_start_at_the_optimum_stops_at_once(name, solver):
    exact = solve(GRID[name], "cvxpy", 1e-9)
    assert len(solve(GRID[name], solver, 1e-5).history) > 1
    assert len(solve(GRID[name], solver, 1e-5, warm_start=exact).history) == 1


@pytest.mark.parametrize("solver", ["admm", "irls"])
def test_a_warm_start_may_come_from_other_rows(solver):
    fewer = BASE.replace(views=[X[:-4] for X in BASE.views], Y=BASE.Y[:-4])
    assert solve(BASE, solver, warm_start=solve(fewer)).converged


def test_a_path_takes_fewer_sweeps_than_cold_solves():
    problem, solver = GRID["wide, concatenation"], ADMM(sweeps=2)
    values = problem.lambda1_max * np.geomspace(0.5, 0.05, 10)
    warm = solve_path(problem, "lambda1", values, solver)
    cold = [solve(problem.replace(lambda1=value), solver) for value in values]
    assert sum(len(s.history) for s in warm) < sum(len(s.history) for s in cold)
    assert_allclose([s.primal for s in warm], [s.primal for s in cold], rtol=1e-4)


def test_acceleration_saves_sweeps():
    plain, mixed = (solve(GRID["wide, difference"], ADMM(memory=m), 1e-10) for m in (0, 10))
    assert len(mixed.history) < len(plain.history)


@pytest.mark.parametrize("solver", ["admm", "irls"])
def test_stopping_short_warns_and_still_bounds_the_optimum(solver):
    problem = GRID["wide, concatenation"]
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        short = solve(problem, solver, 1e-8, max_iter=1)
    assert not short.converged
    assert short.dual < solve(problem, tol=1e-8).primal < short.primal


def irls_iterates(problem, smoothing, count):
    iterates = []

    class Recorder(Monitor):
        def record(self, solver, primal, dual):
            iterates.append(primal.point)
            return super().record(solver, primal, dual)

    IRLS(smoothing, decay=1).run(problem, Recorder(problem, 0, max_iter=count), Start())
    assert len(iterates) == count
    return iterates


@pytest.mark.parametrize(
    "name", ["low rank, concatenation", "wide, concatenation", "three views, concatenation"]
)
def test_irls_iterates_are_the_published_ones(name):
    problem = GRID[name]
    literal = published_iterates(problem.views, problem.Y, problem.lambda1, problem.lambda2, 1e-3)
    for ours, theirs in zip(irls_iterates(problem, 1e-3, 15), islice(literal, 15), strict=True):
        assert_allclose(ours, np.vstack(theirs), atol=1e-10)


@pytest.mark.parametrize("coupling", ["concatenation", "difference"])
def test_irls_never_raises_its_smoothed_objective(coupling):
    problem, mu = GRID[f"zero rows and low rank, {coupling}"], 1e-3
    Xa, Xb = problem.views

    def smoothed(U):
        Za, Zb = Xa @ U[: Xa.shape[1]], Xb @ U[Xa.shape[1] :]
        Z = np.hstack([Za, Zb]) if coupling == "concatenation" else Za - Zb
        return (
            np.sum((Za - problem.Y) ** 2 + (Zb - problem.Y) ** 2) / 2
            + problem.lambda1 * np.sqrt((U**2).sum(axis=1) + mu).sum()
            + problem.lambda2 * np.sqrt(np.linalg.eigvalsh(Z @ Z.T) + mu).sum()
        )

    changes = np.diff([smoothed(U) for U in irls_iterates(problem, mu, 40)])
    assert changes[0] < -1e-3 and changes.max() < 1e-10


@pytest.mark.parametrize(
    ("settings", "bad"),
    [
        (IRLS, {"decay": 1.5}),
        (IRLS, {"smoothing": 0}),
        (ADMM, {"sweeps": 0}),
        (ADMM, {"memory": -1}),
    ],
)
def test_bad_settings_are_named(settings, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        settings(**bad)


@pytest.mark.parametrize(
    ("lambdas", "optimum"), [((0.05, 0.001), 1591.540), ((0.1, 1), 1712.467), ((0.5, 3), 1897.242)]
)
def test_wikipedia_optima(real_data, lambdas, optimum):
    data = datasets.load_wikipedia()
    views = [X[data.train] - X[data.train].mean(axis=0) for X in data.views.values()]
    solution = solve(LCFSProblem(views, data.y[data.train], *lambdas), "admm", 1e-7)
    assert solution.primal == pytest.approx(optimum, rel=1e-6)


def test_reuters_words_are_selected(real_data):
    data = datasets.load_reuters()
    views = [X[::6] for X in list(data.views.values())[:2]]
    solution = solve(LCFSProblem(views, data.y[::6], 2.0, 1.0), "admm", 1e-6)
    assert all(10 < U.any(axis=1).sum() < 1000 for U in solution.U)


@pytest.mark.parametrize("shape", [(200, 260), (260, 200)])
@pytest.mark.parametrize(("weakest", "rank"), [(0.0, 199), (1e-9, 200), (1e-3, 200), (0.5, 200)])
def test_the_svd_of_a_large_view_is_exact_by_either_route(shape, weakest, rank):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, 200))).Q for size in shape)
    X = left * np.append(np.ones(199), weakest) @ right.T
    ((left, values, right),) = Design([X], np.ones((len(X), 1))).scaled_svds(np.ones(shape[1]))
    assert_allclose(values, np.append(np.ones(199), weakest)[:rank], atol=1e-13)
    assert_allclose(left * values @ right, X, atol=1e-13)
    assert_allclose(left.T @ left, np.eye(rank), atol=1e-12)
    assert_allclose(right @ right.T, np.eye(rank), atol=1e-12)
