"""Many pairs: the softmax loss beside InfoNCE in PyTorch, and how its time grows.

PyTorch runs in an environment of its own:

    python -m venv torch && torch/bin/pip install numpy torch
    python -m tests.benchmarks.pairs torch/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

from rpsa_cvx import LCFS, SupervisedRPSA, baselines, datasets, metrics
from tests.benchmarks import cases
from tests.benchmarks.timing import in_fresh_process, timed

INFONCE = Path(__file__).parents[2] / "docs" / "examples" / "infonce.py"


def multi30k(captions=False):
    """256 components of each language's TF-IDF, and the labels, for training and for testing."""
    data = datasets.load_multi30k(captions)
    svds = [TruncatedSVD(256, random_state=0).fit(X[data.train]) for X in data.views.values()]
    both = list(zip(svds, data.views.values(), strict=True))
    return [([s.transform(X[r]) for s, X in both], data.y[r]) for r in (data.train, data.test)]


def recall(a, b):
    return np.mean([metrics.rank_measures(*Z)["recall@1"] for Z in ((a, b), (b, a))])


def fit_softmax(views, y=None):
    model = SupervisedRPSA(loss="softmax", coordinates="canonical")
    seconds, _ = timed(lambda: model.fit(views, y), 1)
    assert model.solution_.converged
    return seconds, model


def fit_infonce(python, train, test):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exchange.npz")
        np.savez(path, a=train[0], b=train[1])
        subprocess.run([python, INFONCE, path], check=True)
        with np.load(path) as found:
            heads = zip(test, found["weights"], found["biases"], strict=True)
            return float(found["seconds"]), [X @ weight.T + bias for X, weight, bias in heads]


def five_captions(folder):
    views = [np.load(Path(folder, f"{name}.npy")) for name in "ab"]
    return fit_softmax(views, np.load(Path(folder, "y.npy")))[0]


def images_and_captions():
    return fit_softmax(*cases.captions())[0]


def sparse_words():
    rng = np.random.default_rng(0)
    counts = [sparse.random_array((20_000, 50_000), density=1e-3, rng=rng).tocsr() for _ in "ab"]
    model = SupervisedRPSA(loss="softmax", coordinates="pca", preprocessing="scale")
    return timed(lambda: model.fit([counts[0], counts[0] + counts[1]]), 1)[0]


def main(python):
    (train, _), (test, _) = multi30k()
    tenth = fit_softmax([X[:2900] for X in train])[0]
    runs = [(*fit_softmax(train), *fit_infonce(python, train, test)) for _ in range(5)]
    ours, theirs = (np.median([run[k] for run in runs]) for k in (0, 2))
    _, model, _, embedded = runs[-1]
    print("Each run's ratio:", *(f"{run[0] / run[2]:.2f}" for run in runs))
    alone = baselines.NoLearning(coordinates="canonical").fit(train).transform(test)
    print(f"InfoNCE: {theirs:.1f} s, recall {recall(*embedded):.3f}")
    print(f"softmax: {ours:.1f} s, recall {recall(*model.transform(test)):.3f}, {model.solution_}")
    print(f"coordinates alone: recall {recall(*alone):.3f}")
    print(f"{ours / theirs:.1f} times InfoNCE (1.3), {ours / tenth:.1f} times a tenth (12)")
    with tempfile.TemporaryDirectory() as folder:
        views, y = multi30k(captions=True)[0]
        for name, array in zip("aby", [*views, y], strict=True):
            np.save(Path(folder, name), array)
        seconds, peak = in_fresh_process(five_captions, folder)
    print(f"five captions: {seconds / ours:.1f} times as long (target 6); {peak:.0f} MB (2000)")
    print(
        "images and captions: {:.0f} s; {:.0f} MB (2500)".format(
            *in_fresh_process(images_and_captions)
        )
    )
    print("sparse words: {:.0f} s; {:.0f} MB (2000)".format(*in_fresh_process(sparse_words)))
    noise = list(np.random.default_rng(0).normal(size=(2, 2000, 20)))
    few, many = (timed(lambda c=c: LCFS().fit(noise, np.arange(2000) % c))[0] for c in (100, 1000))
    print(
        f"LCFS from 100 to 1,000 classes: {few:.2f} s to {many:.2f} s, {many / few:.0f} times (12)"
    )


if __name__ == "__main__":
    main(sys.argv[1])
