"""The time of an exact proof, on mfeat's two narrowest views and on Wikipedia.

Usage: python -m tests.benchmarks.proofs
"""

from rpsa_cvx import prove, random_triplets, solve
from tests.benchmarks import cases
from tests.benchmarks.timing import timed


def measure(name, problem, target):
    solution = solve(problem, tol=1e-6)
    seconds, proof = timed(lambda: prove(problem, solution), 1)
    print(f"{name}, {problem.n_triplets:,} triplets: {seconds:.1f} s (target {target})", end="; ")
    print(f"exact gap {proof.gap:.1e}, in floating point {solution.gap:.1e}", flush=True)


if __name__ == "__main__":
    whole = cases.wikipedia("standardised")
    y = cases.wikipedia_rows(None)[1]
    measure("mfeat", cases.mfeat(["zer", "mor"], None, structure=(25,) * 4), 3)
    measure("Wikipedia", whole.replace(triplets=random_triplets([y, y], 100_000)), 3)
    measure("Wikipedia", whole, 120)
