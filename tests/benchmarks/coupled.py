"""Losses that couple a million triplets of the digits: time to a gap of 1e-3 over plain RPSA's.

Usage: python -m tests.benchmarks.coupled [NAME ...]
"""

import resource
import sys

import cvxpy as cp
import numpy as np

from rpsa_cvx import SupervisedRPSA, datasets, solve
from rpsa_cvx import variants as V
from tests.benchmarks.timing import compile_loops, timed, timed_solve
from tests.own_terms import worst_class


def worst_half(m):
    return 2 * cp.sum_largest(cp.pos(1 - m), m.size // 2)


def soft_maximum(m):
    return m.size * cp.logistic(cp.log_sum_exp(1 - m) - np.log(m.size))


def by_threshold(m):
    level = cp.Variable(name="level")
    return m.size * level + 2 * cp.sum(cp.pos(cp.pos(1 - m) - level))


def in_the_worst_half(m):
    chosen = np.zeros(len(m))
    chosen[np.argpartition(m, len(m) // 2)[: len(m) // 2]] = 2
    return chosen * (m < 1)


FORMULATIONS = {
    "k-largest": {"loss": worst_half},
    "log-sum-exp": {"loss": soft_maximum},
    "worst-class": {"loss": worst_class},
    "k-largest-in-numpy": {
        "loss": V.CoupledLoss(
            lambda m: in_the_worst_half(m) @ (1 - m), lambda m: -in_the_worst_half(m)
        )
    },
    "k-largest-with-l21": {"loss": worst_half, "regularizer": V.frobenius + 3 * V.l21_rows},
    "k-largest-by-threshold": {"loss": by_threshold},
}


def main(names):
    digits = datasets.load_digits()
    problem = SupervisedRPSA(triplets=10**6).make_problem(*digits.subset(digits.split()[0]))
    unit = timed_solve(problem, 1e-3)[0]
    print(f"{problem}: {unit:.2f} s")
    for name in names:
        variant = problem.replace(**FORMULATIONS[name])
        seconds, found = timed(lambda p=variant: solve(p, tol=1e-3), 1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(f"{name}: {seconds:.1f} s, {seconds / unit:.0f} times, {peak:.0f} MB so far, {found}")


if __name__ == "__main__":
    compile_loops()
    main(sys.argv[1:] or FORMULATIONS)
