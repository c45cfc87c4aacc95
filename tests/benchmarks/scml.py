"""RPSA beside metric-learn's SCML on the stacked views: time, memory and mAP on the same triplets.

metric-learn needs an older scikit-learn, so it runs in an environment of its own:

    python -m venv scml && scml/bin/pip install metric-learn "scikit-learn<1.6"
    python -m tests.benchmarks.scml scml/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag
from sklearn.preprocessing import StandardScaler

from rpsa_cvx import RPSAProblem, datasets, random_triplets
from rpsa_cvx.metrics import mean_average_precision
from tests.benchmarks.timing import in_fresh_process, timed_solve

COUNT = 21_730
FIT_SCML = """
import sys, time, numpy as np
from metric_learn import SCML
data = np.load(sys.argv[1])
began = time.perf_counter()
model = SCML(preprocessor=data["X"], random_state=0).fit(data["triplets"])
seconds = time.perf_counter() - began
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024
np.savez(sys.argv[1], W=model.components_.T, seconds=seconds, peak=peak)
"""


def fit_rpsa(views, triplets):
    """With the default gamma1, and without the pairs that SCML cannot use."""
    problem = RPSAProblem(views, triplets, gamma1=10 * len(views[0]) / len(triplets))
    seconds, solution = timed_solve(problem, 1e-4)
    return np.vstack(solution.projections), seconds


def fit_scml(python, views, triplets):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exchange.npz")
        np.savez(path, X=block_diag(*views), triplets=triplets.indices([len(X) for X in views]))
        subprocess.run([python, "-W", "ignore", "-c", FIT_SCML, path], check=True)
        with np.load(path) as result:
            return (result["W"], float(result["seconds"])), float(result["peak"])


def main(python):
    data = datasets.load_wikipedia()
    scaled = [
        StandardScaler().fit(X[data.train]).transform(X) / np.sqrt(X.shape[1])
        for X in data.views.values()
    ]
    views, y, y_test = [X[data.train] for X in scaled], data.y[data.train], data.y[data.test]
    triplets = random_triplets([y, y], COUNT)
    fits = {
        "RPSA": in_fresh_process(fit_rpsa, views, triplets),
        "SCML": fit_scml(python, views, triplets),
    }
    for name, ((W, seconds), peak) in fits.items():
        images, texts = np.split(block_diag(*(X[data.test] for X in scaled)) @ W, 2)
        scores = [
            mean_average_precision(*Z, y_test, y_test) for Z in ((images, texts), (texts, images))
        ]
        print(f"{name}: {seconds:.2f} s, {peak:.0f} MB, mAP {scores[0]:.3f} / {scores[1]:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
