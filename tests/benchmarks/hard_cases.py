"""Badly scaled, rank-deficient and nearly separable problems, which "auto" must take to 1e-5.

It also times the default estimator on wide data.

Usage: python -m tests.benchmarks.hard_cases
"""

from itertools import combinations

import numpy as np

from rpsa_cvx import SupervisedRPSA, datasets
from tests.benchmarks import cases
from tests.benchmarks.timing import compile_loops, timed, timed_solve
from tests.benchmarks.tuning import SETS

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


def fit_default(name):
    training, _ = SETS[name]()
    seconds, _ = timed(lambda: SupervisedRPSA().fit(*training), 1)
    print(f"SupervisedRPSA() on {name}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    compile_loops()
    for how in (None, "standardize"):
        pairs = combinations(datasets.load_mfeat().views, 2)
        times = [run(f"{a} and {b}, {how or 'raw'}", cases.mfeat([a, b], how)) for a, b in pairs]
        print(f"mfeat, {how or 'raw'}: median {np.median(times):.1f} s, worst {max(times):.1f} s")
    for name, build in OTHERS.items():
        run(name, build())
    for name in ("reuters", "cora"):
        fit_default(name)
