"""This tree beside another, such as a release, on the same problems in one run.

git worktree add ../release COMMIT
python -m tests.benchmarks.beside ../release [NAME ...]
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from tests.benchmarks import cases
from tests.benchmarks.tuning import SETS

PATIENCE = 600  # seconds, after which the hard case is given up

# Each runs in a process of its own, on the benchmark modules of the tree that is measured.
PROGRAM = """
import pickle, sys
import rpsa_cvx
from rpsa_cvx import LCFS, SupervisedRPSA
from tests.benchmarks import cases
from tests.benchmarks.timing import compile_loops, timed, timed_solve
compile_loops()
solve = lambda problem, tol, repeats=5: timed_solve(problem, tol, repeats=repeats)[0]
fit = lambda model, data, repeats=1: timed(lambda: model.fit(*data), repeats)[0]
# Rounding alone changes the number of rounds on some problems, so time five near copies of those.
copies = lambda problem: [problem.replace(gamma1=1 + k / 1000) for k in range(5)]
mean = lambda problem, tol: sum(solve(copy, tol, 1) for copy in copies(problem)) / 5
given = pickle.load(sys.stdin.buffer)
print({})
"""
WORK = {
    "standardised": 'solve(cases.wikipedia("standardised"), 1e-6)',
    "text-weighted": 'solve(cases.wikipedia("text-weighted"), 1e-6)',
    "all triplets": "solve(cases.all_wikipedia(), 1e-3, 3)",
    "raw mfeat": 'mean(cases.mfeat(["pix", "fac"], None), 1e-5)',
    "pubfig": "solve(cases.pubfig(True), 1e-5, 3)",
    "faces": "mean(cases.faces(), 1e-5)",
    "lcfs": "fit(LCFS(tol=1e-6), cases.wikipedia_rows(None), 9)",
    "reuters": "fit(SupervisedRPSA(), given)",
    "cora": "fit(SupervisedRPSA(), given)",
    "hard": f"rpsa_cvx.solve(cases.reuters(), tol=1e-5, max_time={PATIENCE}).time",
    "captions": "fit(SupervisedRPSA(), given)",
}


def given(name):
    if name in SETS:
        views, y = SETS[name]()[0]
        return views.arrays, y
    return cases.captions() if name == "captions" else None


def seconds(tree, name):
    """A solve that stops short shows its ConvergenceWarning, with the gap that it reached."""
    command, data = [sys.executable, "-c", PROGRAM.format(WORK[name])], given(name)
    environment = os.environ | {"PYTHONPATH": str(tree)}
    return float(
        subprocess.check_output(command, input=pickle.dumps(data), cwd=tree, env=environment)
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or WORK:
        theirs, ours = (seconds(Path(tree).resolve(), name) for tree in (sys.argv[1], "."))
        print(
            f"{name}: {theirs:.3g} s there, {ours:.3g} s here, {theirs / ours:.2f} times as fast",
            flush=True,
        )
