"""LMNN, ITML and MMC beside metric-learn's, at each library's defaults.

metric-learn runs in the environment that tests/benchmarks/scml.py describes:

    python -m tests.benchmarks.recipes scml/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from rpsa_cvx import recipes
from tests.benchmarks.timing import compile_loops, timed

FIT = """
import sys, time, numpy as np, metric_learn
data, name = np.load(sys.argv[1]), sys.argv[2]
model = getattr(metric_learn, name if name == "LMNN" else name + "_Supervised")(random_state=0)
began = time.perf_counter()
model.fit(data["X"], data["y"])
np.savez(sys.argv[1], W=model.components_.T, seconds=time.perf_counter() - began)
"""


def fit_theirs(python, name, X, y):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exchange.npz")
        np.savez(path, X=X, y=y)
        subprocess.run([python, "-W", "ignore", "-c", FIT, path, name], check=True)
        with np.load(path) as result:
            return float(result["seconds"]), result["W"]


def compare(python, load):
    X, new, y, truth = train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    X, new = map(StandardScaler().fit(X).transform, (X, new))

    def accuracy(W):
        return KNeighborsClassifier(3).fit(X @ W, y).score(new @ W, truth)

    print(f"{load.__name__}: no learning {accuracy(np.eye(X.shape[1])):.3f}")
    for name in ("LMNN", "ITML", "MMC"):
        model = getattr(recipes, name)()
        ours, solution = timed(lambda model=model: model.fit([X], y).solution_, 1)
        theirs, W = fit_theirs(python, name, X, y)
        print(f"{name}: ours {accuracy(*solution.projections):.3f} in {ours:.1f} s, {solution}")
        print(f"{name}: metric-learn {accuracy(W):.3f} in {theirs:.1f} s", flush=True)
        if name == "LMNN":  # the other two draw their own couples
            print(f"its objective is {model.make_problem([X], y).primal(W @ W.T):.6g}")


if __name__ == "__main__":
    compile_loops()
    for load in (datasets.load_wine, datasets.load_digits):
        compare(sys.argv[1], load)
