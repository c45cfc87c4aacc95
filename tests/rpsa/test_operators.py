import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx import Pairs, RPSAProblem, solve
from rpsa_cvx._utils import threads
from rpsa_cvx._utils.linalg import minimize_convex, orthogonal_factor, psd_factor
from rpsa_cvx.rpsa.operators import listed
from tests.rpsa import reference

SHAPES = {
    "one view": [(15, 5)],
    "past one lane": [(12, 9), (20, 17)],
    "wide": [(4, 11), (5, 8)],
    "four views": [(6, 1), (9, 8), (3, 2), (7, 3)],
}


def random_problem(shapes, n_triplets=200):
    rng = np.random.default_rng(0)
    n = sum(rows for rows, _ in shapes)
    views = [rng.normal(1, 1, shape) for shape in shapes]
    triplets, pairs = rng.integers(n, size=(n_triplets, 3)), rng.integers(n, size=(9, 2))
    return RPSAProblem(views, triplets, pairs, 0.7, 0.3, rng.random(n_triplets))


@pytest.fixture(params=SHAPES)
def problem(request):
    return random_problem(SHAPES[request.param])


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"])
def n_threads(request, monkeypatch):
    monkeypatch.setattr(threads, "_n_threads", lambda: request.param)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)


def test_values_equal_plain_numpy(problem, n_threads):
    rng = np.random.default_rng(1)
    indefinite = rng.normal(size=(problem.n_features,) * 2) / 10
    indefinite += indefinite.T
    u = problem.gamma1 * problem.weights * rng.random(problem.n_triplets)
    for A in (indefinite, indefinite @ indefinite):
        assert_allclose(problem.margins(A), reference.margins(problem, A), atol=1e-11)
        assert problem.primal(A) == pytest.approx(reference.primal(problem, A), rel=1e-12)
    assert_allclose(problem.adjoint(u), reference.adjoint(problem, u), atol=1e-11)
    assert_allclose(problem.pair_matrix(), reference.pair_matrix(problem), atol=1e-11)
    assert reference.dual(problem, u) < u.sum() - 1
    assert problem.dual(u) == pytest.approx(reference.dual(problem, u), rel=1e-11)


def test_dual_gradient_is_eq_14(problem):
    rng = np.random.default_rng(2)
    u = problem.gamma1 * problem.weights * rng.uniform(0.2, 0.8, problem.n_triplets)
    W = psd_factor(problem.adjoint(u) - problem.pair_matrix())
    gradient = 1 - problem.margins(W @ W.T)
    for _ in range(3):
        step = 1e-5 * u * rng.normal(size=len(u))
        difference = (problem.dual(u + step) - problem.dual(u - step)) / 2
        assert difference == pytest.approx(gradient @ step, rel=1e-6)


@pytest.mark.parametrize("cap", [1.0, np.inf])
def test_envelope_gradient_against_finite_differences(problem, cap, n_threads):
    rng, term = np.random.default_rng(3), problem.objective.term
    W, step = rng.normal(size=(2, problem.n_reduced, 10)) / 10

    def envelope(W):
        Z, offsets = problem.span.embed(W), np.full(problem.n_triplets, 0.6)
        value, G = listed.envelope(Z, term.triplets, term.costs, offsets, 2.0, cap)
        return value / 2.0, problem.span.pull_back(G)[:, :10]

    positions = 0.6 - 2 * term.margins(W)
    assert np.histogram(positions, [-np.inf, 0, 1, np.inf])[0].min() > 0
    difference = (envelope(W + 1e-6 * step)[0] - envelope(W - 1e-6 * step)[0]) / 2e-6
    assert difference == pytest.approx(np.sum(envelope(W)[1] * step), rel=1e-6)


def test_multipliers_outside_the_box_prove_nothing(problem):
    costs = problem.gamma1 * problem.weights
    assert np.isfinite(problem.dual(costs))
    assert problem.dual(1.001 * costs) == problem.dual(-1e-9 * costs) == -np.inf


def test_wide_views_cost_their_rank():
    problem = random_problem([(6, 3000), (5, 2000)], 40)
    assert problem.n_reduced == 11
    solution = solve(problem, tol=1e-8)
    assert [len(W) for W in solution.projections] == [3000, 2000]
    rotated = [np.linalg.cholesky(X @ X.T) for X in problem.views]  # the same inner products
    assert solution.primal < 0.99 * problem.objective_at_zero
    assert solve(problem.replace(views=rotated), tol=1e-8).primal == pytest.approx(solution.primal)


def test_a_column_in_small_units_is_not_mistaken_for_a_null_direction():
    X = np.random.default_rng(0).normal(size=(30, 3)) * [1e12, 1e-9, 1]
    assert RPSAProblem([np.column_stack([X, X[:, 2]])], [[0, 1, 2]]).n_reduced == 3


def test_no_memory_per_triplet_and_feature():
    problem = random_problem([(300, 128), (300, 10)], 20_000)
    solve(problem, tol=0.5)  # compile first
    tracemalloc.start()
    assert solve(problem.replace(views=problem.views), tol=1e-2).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 138 * 8  # less than one difference vector per triplet


def test_pair_weights_equal_repeated_pairs():
    problem = random_problem(SHAPES["past one lane"])
    weighted = problem.replace(pairs=Pairs([[0, 1], [2, 3]], weights=[2, 1]))
    repeated = problem.replace(pairs=Pairs([[0, 1], [0, 1], [2, 3]]))
    assert_allclose(weighted.pair_matrix(), repeated.pair_matrix(), atol=1e-12)


def test_loops_may_be_entered_from_several_threads(n_threads):
    problem = random_problem(SHAPES["past one lane"])
    with ThreadPoolExecutor(3) as pool:
        values = list(pool.map(lambda _: solve(problem, "proximal").primal, range(3)))
    assert_allclose(values, solve(problem, "proximal").primal, rtol=1e-4)


def test_loops_are_vectorised():
    from numba import njit

    uncached = njit(listed._margins.py_func)
    uncached(np.zeros((1, 8)), np.zeros((1, 3), np.int32), np.zeros(1))
    assert "fmul contract <8 x double>" in next(iter(uncached.inspect_llvm().values()))


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_loads_no_oracle():
    problem = RPSAProblem([np.eye(3)], [[0, 1, 2]])
    problem.margins(np.eye(3))
    script = (
        "import sys, numpy as np, rpsa_cvx\n"
        "from rpsa_cvx.rpsa.operators.listed import _margins\n"
        "problem = rpsa_cvx.RPSAProblem([np.eye(3)], [[0, 1, 2]])\n"
        "assert rpsa_cvx.solve(problem).converged\n"
        "assert _margins.stats.cache_hits and not _margins.stats.cache_misses\n"
        "assert not {'cvxpy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_psd_projection_against_cvxpy():
    M = np.random.default_rng(0).normal(size=(6, 6))
    M += M.T
    A = cp.Variable((6, 6), PSD=True)
    cp.Problem(cp.Minimize(cp.sum_squares(A - M))).solve(cp.SCS, eps=1e-10)
    W = psd_factor(M)
    assert 0 < W.shape[1] < 6
    assert_allclose(W @ W.T, A.value, atol=1e-7)


def test_a_slightly_negative_eigenvalue_is_clipped():
    rng = np.random.default_rng(0)
    V = np.linalg.qr(rng.normal(size=(7, 7)))[0]
    A, x = V @ np.diag([3, 1, 0, 0, 0, 0, -1e-9]) @ V.T, rng.normal(size=7)
    assert np.sum((x @ psd_factor(A)) ** 2) == pytest.approx(x @ A @ x, rel=1e-7)


def test_leading_columns_are_the_best_approximation():
    W = np.random.default_rng(0).normal(size=(7, 4))
    leading = orthogonal_factor(W)[:, :2]
    error = np.sum((W @ W.T - leading @ leading.T) ** 2)
    assert error == pytest.approx(np.sum(np.linalg.eigvalsh(W @ W.T)[:-2] ** 2))


@pytest.mark.parametrize(("corner", "upper"), [(0.3, 1), (1 + 1e-7, np.inf), (4e4, np.inf), (3, 1)])
def test_line_search_finds_a_corner(corner, upper):
    def function(t):
        return max(1e6 * (corner - t), t - corner), -1e6 if t < corner else 1.0

    assert minimize_convex(function, upper, 0.0, 1e-12)[0] == pytest.approx(
        min(corner, upper), 1e-9
    )
