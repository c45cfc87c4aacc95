"""Each variant's time to a gap of 1e-3, as a multiple of plain RPSA's on the same problem.

Usage: python -m tests.benchmarks.variants [digits | wikipedia]
"""

import sys
import warnings

import cvxpy as cp

from rpsa_cvx import SupervisedRPSA, datasets, solve
from rpsa_cvx import variants as V
from tests.benchmarks import cases
from tests.benchmarks.timing import compile_loops, timed, timed_solve

LONGEST = 150  # times plain RPSA's


def formulations(A):
    """The bounds are half of what plain RPSA's answer A has, so that they bind."""
    largest = cp.lambda_max(A).value / 2
    own = V.frobenius + 0.1 * V.term(lambda A: cp.sum(cp.abs(A)), "sparsity")
    return {
        "LogDet": {"regularizer": V.log_det},
        "Frobenius + 3 l21": {"regularizer": V.frobenius + 3 * V.l21_rows},
        "the same, and a trace of at most 2": {
            "regularizer": V.frobenius + 3 * V.l21_rows,
            "constraints": V.trace_at_most(2),
        },
        "Frobenius + l1": {"regularizer": V.frobenius + V.l1},
        "Frobenius + nuclear block": {"regularizer": V.frobenius + 3 * V.nuclear_block()},
        "trace bound": {"constraints": V.trace_at_most(A.trace() / 2)},
        "eigenvalue bound": {"constraints": V.eigenvalues_at_most(largest)},
        "trace alone": {"regularizer": V.trace},
        "l21 alone": {"regularizer": V.l21_rows},
        "l1 alone": {"regularizer": V.l1},
        "Huber loss, in cvxpy": {"loss": lambda m: cp.huber(cp.pos(1 - m), 0.5)},
        "l1 and a bound, in cvxpy": {
            "regularizer": own,
            "constraints": lambda A: [cp.lambda_max(A) <= largest],
        },
    }


def main(name):
    if name == "digits":
        digits = datasets.load_digits()
        problem = SupervisedRPSA(triplets=10**6).make_problem(*digits.subset(digits.split()[0]))
    else:
        problem = SupervisedRPSA().make_problem(*cases.wikipedia_rows(None))
    unit, plain = timed_solve(problem, 1e-3)
    print(f"{problem}: {unit:.2f} s")
    for label, terms in formulations(plain.A).items():
        if name == "digits" or "loss" not in terms:  # which would list all the triplets
            variant = problem.replace(**terms)
            seconds, found = timed(lambda p=variant: solve(p, tol=1e-3, max_time=LONGEST * unit), 1)
            print(f"{label}: {seconds:.1f} s, {seconds / unit:.1f} times, {found}", flush=True)
    if name == "digits":
        variant = problem.replace(regularizer=V.l1)
        seconds, found = timed(lambda: solve(variant, tol=1e-4, max_time=2 * LONGEST * unit), 1)
        print(f"l1 alone, to 1e-4: {seconds:.1f} s, {seconds / unit:.0f} times, {found}")


if __name__ == "__main__":
    compile_loops()
    warnings.simplefilter("ignore")
    main(sys.argv[1] if sys.argv[1:] else "digits")
