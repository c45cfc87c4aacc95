"""Badly scaled, rank-deficient and nearly separable problems, which "auto" must take to 1e-5.

Usage: python -m tests.benchmarks.hard_cases
"""

from itertools import combinations

import numpy as np

from rpsa_cvx import datasets
from tests.benchmarks import cases
from tests.benchmarks.timing import compile_loops, timed_solve

OTHERS = {
    "Wikipedia, centred": lambda: cases.wikipedia("centred"),
    "PubFig with pairs": lambda: cases.pubfig(with_pairs=True),
    "PubFig without pairs": lambda: cases.pubfig(with_pairs=False),
    "faces": cases.faces,
    "Reuters": cases.reuters,
}


def run(name, problem):
    seconds, solution = timed_solve(problem, 1e-5, repeats=1)
    print(
        f"{name:28} {problem.n_triplets:9,} triplets, order {problem.n_reduced:4}: "
        f"gap {solution.gap:.1e} in {seconds:5.1f} s by {solution.solver}",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    compile_loops()
    for how in (None, "standardize"):
        pairs = combinations(datasets.load_mfeat().views, 2)
        times = [run(f"{a} and {b}, {how or 'raw'}", cases.mfeat([a, b], how)) for a, b in pairs]
        print(f"mfeat, {how or 'raw'}: median {np.median(times):.1f} s, worst {max(times):.1f} s")
    for name, build in OTHERS.items():
        run(name, build())
