"""Time ADMM against the published iterations, along a lambda path, and as the rows grow.

Usage: python -m tests.benchmarks.lcfs
"""

from itertools import islice
from timeit import repeat

import numpy as np

from rpsa_cvx import LCFSProblem, datasets, solve, solve_path
from tests.lcfs.published import published_iterates

TOL = 1e-6


def seconds(function, runs=5):
    return min(repeat(function, number=1, repeat=runs))


def cold(views, y, lambda1=0.05, lambda2=0.001):
    """Includes checking and factorising the data."""
    solution = solve(LCFSProblem(views, y, lambda1, lambda2), "admm", TOL)
    assert solution.converged
    return solution


def against_published(views, y):
    Y = LCFSProblem(views, y).Y
    slow = seconds(lambda: list(islice(published_iterates(views, Y, 0.05, 0.001, 1e-8), 5)), 1)
    fast = seconds(lambda: cold(views, y))
    print(f"Wikipedia, {len(y)} rows: five published iterations {slow:.2f} s, ", end="")
    print(f"ADMM to {TOL:g} {fast:.3f} s: {slow / fast:.0f} times faster (target 100)")


def path(name, views, y):
    values = LCFSProblem(views, y).lambda1_max * np.geomspace(0.5, 0.005, 10)

    def warm():
        solutions = solve_path(LCFSProblem(views, y), "lambda1", values, "admm", TOL)
        assert all(solution.converged for solution in solutions)

    def factorised_once():
        problem = LCFSProblem(views, y)
        for value in values:
            solve(problem.replace(lambda1=value), "admm", TOL)

    apart = seconds(lambda: [cold(views, y, value) for value in values])
    print(
        f"{name}, 10 values of lambda1: cold solves {apart:.2f} s; the path takes "
        f"{seconds(warm) / apart:.2f} of that (target 0.5), and sharing the factorisations "
        f"without warm starts {seconds(factorised_once) / apart:.2f}"
    )


def growth(views, y):
    def tiled(copies):
        tall, labels = [np.tile(X, (copies, 1)) for X in views], np.tile(y, copies)
        return seconds(lambda: cold(tall, labels, 0.05 * copies), 2)

    ratio = tiled(40) / tiled(10)
    print(f"{40 * len(y):,} rows take {ratio:.1f} times as long as {10 * len(y):,}")


wikipedia, reuters = datasets.load_wikipedia(), datasets.load_reuters()
centred = [X[wikipedia.train] - X[wikipedia.train].mean(axis=0) for X in wikipedia.views.values()]
classes = wikipedia.y[wikipedia.train]
against_published(centred, classes)
path("Wikipedia", centred, classes)
stories = np.random.default_rng(0).permutation(len(reuters.y))[:400]
words = [X[stories] for X in list(reuters.views.values())[:2]]
path("Reuters, 400 rows", words, reuters.y[stories])
growth(centred, classes)
