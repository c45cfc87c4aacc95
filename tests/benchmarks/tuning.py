"""The self-tuned model beside the default and the baselines, on rows that chose no setting.

Usage: python -m tests.benchmarks.tuning [NAME ...]
       python -m tests.benchmarks.tuning ours [NAME ...]
       python -m tests.benchmarks.tuning intervals

Three of the sets have no loader, and are read from the folder RPSA_CVX_DATA; see docs/datasets.md.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from rpsa_cvx import (
    LCFSCV,
    RPSACV,
    SupervisedRPSA,
    baselines,
    compare_methods,
    datasets,
    metrics,
    readers,
)
from rpsa_cvx.tuning.compare import score_methods
from rpsa_cvx.tuning.folds import Task
from tests.benchmarks.timing import compile_loops, in_fresh_process

LINEAR = ["CCA", "GMLDA", "semantic matching"]
WITH_KERNELS = ["coordinates alone", "semantic matching"]


def from_files(views, labels, chosen):
    folder = Path(os.environ["RPSA_CVX_DATA"])
    views = readers.read_views([folder / name for name in views])
    classes, y = np.unique(readers.read_labels(folder / labels), return_inverse=True)
    return datasets.Dataset("", {str(v): views[v] for v in chosen}, y, tuple(map(str, classes)), "")


def split(data, views=None, size=0.5):
    return [data.subset(rows, views) for rows in data.split(size)]


def from_a_cell(file, chosen):
    return from_files([f"{file}:X"], f"{file}:y", chosen)


def snare():
    views = [f"snareseq/SNAREseq_{kind}_feat.npy" for kind in ("atac", "rna")]
    return from_files(views, "snareseq/SNAREseq_rna_types.txt", [0, 1])


SETS = {
    "digits": lambda: split(datasets.load_digits()),
    "mfeat": lambda: split(datasets.load_mfeat(), ["fou", "kar"]),
    "reuters": lambda: split(datasets.load_reuters(), [0, 1]),
    "proteinfold": lambda: split(from_a_cell("proteinfold/ProteinFold.mat", [0, 10])),
    "snare": lambda: split(snare()),
    "cora": lambda: split(from_a_cell("cora/Cora.mat", [0, 1]), size=90),
    "pairs": lambda: [(v, None) for v, _ in split(datasets.load_mfeat(), ["pix", "zer"])],
}


def prepared(name):
    measure = metrics.recognition_rate if name == "pairs" else None
    parts = SETS[name]()
    return parts, [Task.of(RPSACV(measure=measure), *part) for part in parts], measure


def scaling(name):
    return {"preprocessing": "standardize"} if name == "pairs" else {}


def fit_and_score(name, estimator):
    warnings.simplefilter("ignore")
    (train, test), tasks, measure = prepared(name)
    model = estimator() if estimator is SupervisedRPSA else estimator(measure=measure)
    model.set_params(**scaling(name))
    began = process_time()
    model.fit(*train)
    seconds, metric = process_time() - began, getattr(model, "metric_", "cosine")
    assert model.solution_.converged
    score = tasks[1].score(model.transform(test[0]), metric)
    return score, seconds, getattr(model, "best_params_", "")


def run_ours(name):
    for estimator in (SupervisedRPSA, RPSACV, LCFSCV)[: 2 if name == "pairs" else 3]:
        (score, seconds, chosen), peak = in_fresh_process(fit_and_score, name, estimator)
        cost = f"{seconds:.1f} CPU s and {peak:.0f} MB"
        print(f"{name}: {estimator.__name__} {score:.4f} in {cost} {chosen}", flush=True)


def run_baselines(name):
    _, tasks, measure = prepared(name)
    for names, kernels in ((LINEAR, False), (WITH_KERNELS, True)):
        names = names if name != "pairs" else ["CCA", "ridge regression", "coordinates alone"]
        rows = score_methods(
            {name: name for name in names},
            *tasks,
            RPSACV(**scaling(name), measure=measure, kernels=kernels),
        )
        scores = ", ".join(f"{row.method} {row.score:.3f}" for row in rows)
        print(f"{name}, {'kernels allowed' if kernels else 'linear'}: {scores}", flush=True)


def on_columns(columns, A, B):
    return A[:, columns] @ B[:, columns].T


def share_called_different(n_sets, signal, n_splits=5):
    """Two methods each read half of the features, and ``signal`` scales the second half's."""
    halves = {"first": slice(3), "second": slice(3, 6)}
    methods = {
        name: baselines.RidgeRegression(kernel=partial(on_columns, columns), preprocessing=None)
        for name, columns in halves.items()
    }
    called = 0
    for seed in range(n_sets):
        rng, y = np.random.default_rng(seed), np.arange(60) % 3
        means = 2 * np.hstack([np.eye(3), signal * np.eye(3)])[y]
        views = list(means + rng.normal(size=(2, 60, 6)))
        row = compare_methods(views, y, methods=methods, n_splits=n_splits).loc["second"]
        called += not row["low"] <= 0 <= row["high"]
    return called / n_sets


if __name__ == "__main__":
    if sys.argv[1:] == ["intervals"]:
        for k in (3, 5, 10):
            shares = share_called_different(400, 1.0, k), share_called_different(100, 0.5, k)
            print(
                f"{k} folds: {shares[0]:.3f} if equal, {shares[1]:.2f} at half the signal",
                flush=True,
            )
        sys.exit()
    compile_loops()
    warnings.simplefilter("ignore")
    for name in [name for name in sys.argv[1:] if name != "ours"] or SETS:
        run_ours(name)
        if "ours" not in sys.argv:
            run_baselines(name)
