"""Draw the performance page's figure: gap against time, and time against triplets.

Usage: python -m tests.benchmarks.figures
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt

from rpsa_cvx import RPSAProblem, random_triplets, solve
from tests.benchmarks import cases
from tests.benchmarks.timing import compile_loops, timed_solve

FIGURE = Path(__file__).parents[2] / "docs" / "figures" / "performance.png"
STYLES = {"proximal": "o-", "cutting-plane": "s--", "lbfgsb": "^:"}
LARGEST = {"proximal": 10**7, "cutting-plane": 10**7, "lbfgsb": 10**5}


def gap_against_time(ax):
    problem = cases.wikipedia("standardised")
    for solver, style in STYLES.items():
        with warnings.catch_warnings(action="ignore"):  # running out of time is part of the picture
            history = solve(problem, solver, 1e-6, max_time=40).history
        ax.loglog([e.time for e in history], [e.gap for e in history], style, ms=3, label=solver)
    ax.set(xlabel="seconds", ylabel="relative gap", title="Wikipedia, 1,034,348 triplets")
    ax.legend()


def time_against_triplets(ax):
    views, y = cases.wikipedia_rows("standardize")
    for solver, style in STYLES.items():
        counts, times = [10**p for p in range(3, 8) if 10**p <= LARGEST[solver]], []
        for count in counts:
            triplets = random_triplets([y, y], count)
            problem = RPSAProblem(views, triplets, cases.paired(len(y)), 2e4 / count, 0.1)
            times.append(timed_solve(problem, 1e-3, solver, repeats=1)[0])
        ax.loglog(counts, times, style, ms=4, label=solver)
    ax.set(xlabel="sampled triplets", ylabel="seconds to a gap of 0.001", title="Wikipedia")
    ax.legend()


if __name__ == "__main__":
    compile_loops()
    plt.style.use("tableau-colorblind10")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    gap_against_time(left)
    time_against_triplets(right)
    figure.savefig(FIGURE, dpi=100)
