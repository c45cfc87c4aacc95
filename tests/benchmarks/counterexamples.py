"""How many planted bugs find_counterexample catches, how soon, and if it accuses a right solver.

Usage: python -m tests.benchmarks.counterexamples [bugs | later | right] [--seed N] [--only WORD]

A bug counts as caught if the test file that comes back fails for it, and passes once it is mended.
Times are CPU seconds of searching and shrinking, under the default budget.
"""

import argparse
import warnings
from functools import partial
from statistics import median
from time import process_time

from rpsa_cvx import solve, variants
from rpsa_cvx.testing import find_counterexample, rpsa_grid
from tests import numpy_solvers, planted_bugs
from tests.planted_bugs import RIGHT_TEXT, install, passes

# Without the Frobenius norm, Eq. 8 is a linear program over a cone and may have many optima.
LINEAR = rpsa_grid()["eight triplets"].replace(regularizer=variants.trace)
RIGHT = {
    "dual ascent": (numpy_solvers.rpsa_ascent, {}),
    "dual ascent, 1e-2": (partial(numpy_solvers.rpsa_ascent, tol=1e-2), {"tol": 1e-2}),
    "ADMM for RPSA": (numpy_solvers.rpsa_admm, {}),
    "barely accurate": (planted_bugs.barely_accurate, {}),
    "barely accurate, 1e-3": (partial(planted_bugs.barely_accurate, tol=1e-3), {"tol": 1e-3}),
    "many optimal A": (lambda p: solve(p, "cvxpy", 1e-7).A, {"problem": LINEAR}),
    "ADMM for LCFS": (numpy_solvers.lcfs_admm, {"method": "lcfs"}),
    "primal-dual": (numpy_solvers.lcfs_primal_dual, {"method": "lcfs"}),
    "many optimal U": (planted_bugs.far_optimum, {"method": "lcfs"}),
}


def hunt(bugs, seed):
    times, sizes = [], []
    for name, bug in bugs.items():
        solver, began = getattr(install(bug.text), bug.solver), process_time()
        found = find_counterexample(solver, method=bug.method, seed=seed)
        seconds = process_time() - began
        install(bug.text)  # afresh, as a later run of the file would find it
        fails = found is not None and not passes(found.source)
        install(RIGHT_TEXT)
        if not (fails and passes(found.source)):
            how = "nothing found" if found is None else "found, but the file does not show it"
            print(f"{name}: MISSED in {seconds:.1f} s, {how}", flush=True)
            continue
        problem = found.problem
        rows = problem.n_triplets if bug.method == "rpsa" else len(problem.Y)
        is_whole = all((X.round() == X).all() for X in problem.views)
        width = max(X.shape[1] for X in problem.views)
        times.append(seconds)
        sizes.append(rows <= 3 and width <= 2 and is_whole)
        note = "" if found.is_shrunk else ", cut short"
        print(f"{name}: {seconds:.1f} s{note}, {problem!r}", flush=True)
    print(f"Caught {len(times)} of {len(bugs)} (target 90%)")
    if times:
        print(f"Median {median(times):.1f} s (target 15), longest {max(times):.1f} s")
        print(f"{sum(sizes)} have up to 3 triplets or rows, 2 features a view, and whole features")


def acquit(solvers, seed):
    for name, (solver, options) in solvers.items():
        calls = []

        def counted(problem, solver=solver, calls=calls):
            calls.append(problem)
            return solver(problem)

        found = find_counterexample(counted, seed=seed, **options)
        verdict = "not accused" if found is None else f"ACCUSED\n{found}"
        print(f"{name}: {len(calls)} problems, {verdict}", flush=True)


if __name__ == "__main__":
    parts = {
        "bugs": (hunt, planted_bugs.BUGS),
        "later": (hunt, planted_bugs.LATER_BUGS),
        "right": (acquit, RIGHT),
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a word in a case's name or its solver's")
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # broken solvers overflow
    find_counterexample(numpy_solvers.rpsa_ascent, max_time=2)  # imports are not timed
    for run, cases in [parts[options.part]] if options.part else parts.values():
        run({k: v for k, v in cases.items() if options.only in f"{k} {v[0]}"}, options.seed)
