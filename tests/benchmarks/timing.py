"""Timers, and the unit that the benchmarks are measured in: one printed iteration."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx import AllTriplets, RPSAProblem, solve


def timed(function, repeats=3):
    """The median time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        began = perf_counter()
        result = function()
        times.append(perf_counter() - began)
    return float(np.median(times)), result


def timed_solve(problem, tol, solver="auto", repeats=3):
    """Time a cold solve, from validating the problem to the recomputed certificate."""
    seconds, solution = timed(
        lambda: solve(problem.replace(views=problem.views), solver, tol), repeats
    )
    assert solution.converged, solution
    return seconds, solution


def compile_loops():
    """Run every loop once, and return the seconds that compiling or loading them took."""
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    problem = RPSAProblem([rng.normal(size=(60, 3)) + y[:, None]] * 2, AllTriplets([y, y]))
    return timed(lambda: solve(problem, "proximal", 1e-3), 1)[0]


def in_fresh_process(function, *arguments):
    """The function's result, and the peak memory in MB of a new interpreter that ran it."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    compile_loops()
    result = function(*arguments)
    with open("/proc/self/status") as status:  # unlike ru_maxrss, this forgets the parent's peak
        return result, next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024


def printed_iteration(problem, u, chunk):
    """Lines 5 to 8 of Algorithm 1, from difference vectors: the dual value and its gradient."""
    X, items = block_diag(*problem.views), problem.triplets.indices(problem.lengths)
    chunks = [slice(start, start + chunk) for start in range(0, len(items), chunk)]

    def differences(rows):
        anchors = X[items[rows, 0]]
        return anchors - X[items[rows, 1]], anchors - X[items[rows, 2]]

    matrix = -problem.pair_matrix()
    for rows in chunks:
        near, far = differences(rows)
        matrix += (far * u[rows, None]).T @ far - (near * u[rows, None]).T @ near
    values, vectors = np.linalg.eigh(matrix)
    A = (vectors * np.maximum(values, 0)) @ vectors.T
    gradient = np.empty(len(u))
    for rows in chunks:
        near, far = differences(rows)
        gradient[rows] = (
            1 - np.einsum("ij,ij->i", far @ A, far) + np.einsum("ij,ij->i", near @ A, near)
        )
    return u.sum() - np.sum(A**2) / 2, gradient


def fastest_printed_iteration(problem, u):
    """The seconds and the chunk size of the fastest printed iteration, and its result."""
    sizes = (64, 128, 256, 512, 1024, 2048, 8192, 32768)
    chunk = min(sizes, key=lambda size: timed(lambda: printed_iteration(problem, u, size), 1)[0])
    seconds, result = timed(lambda: printed_iteration(problem, u, chunk))
    return seconds, chunk, result
