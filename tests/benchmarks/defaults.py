"""Compare the default scaling and ITML's default with the alternatives, on validation rows.

Each figure is the mean over folds of the training rows. No test row is read.

Usage: python -m tests.benchmarks.defaults [scaling] [classical] [itml]
"""

import sys
from functools import partial

import numpy as np
from sklearn import datasets as classic
from sklearn.model_selection import (
    KFold,
    RepeatedStratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from rpsa_cvx import LCFS, SupervisedRPSA, Views, baselines, datasets, recipes

MOST_ROWS = 400


def training_rows(load, views=None, labelled=True):
    data = load()
    train = data.split()[0] if data.train is None else data.train
    views, y = data.subset(np.random.default_rng(0).permutation(train)[:MOST_ROWS], views)
    return views, y if labelled else None


def training_half(load):
    X, _, y, _ = train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    return X, y


def alternate_columns(load):
    X, y = training_half(load)
    return Views([X[:, ::2], X[:, 1::2]]), y


def in_random_units(views, y):
    rng = np.random.default_rng(0)
    return Views([X * 10 ** rng.uniform(-3, 3, X.shape[1]) for X in views.arrays]), y


VIEWS = {
    "CUFS": lambda: training_rows(datasets.load_cufs, labelled=False),
    "faces": lambda: training_rows(datasets.load_cmu_faces, [0, 1]),
    "digits": lambda: training_rows(datasets.load_digits),
    "digits, random units": lambda: in_random_units(*training_rows(datasets.load_digits)),
    "Wikipedia": lambda: training_rows(datasets.load_wikipedia),
    "Reuters": lambda: training_rows(datasets.load_reuters, [0, 1]),
    "PubFig": lambda: training_rows(datasets.load_pubfig),
    "mfeat, fou and kar": lambda: training_rows(datasets.load_mfeat, ["fou", "kar"]),
    "mfeat, pix and fac": lambda: training_rows(datasets.load_mfeat, ["pix", "fac"]),
    "mfeat, zer and mor": lambda: training_rows(datasets.load_mfeat, ["zer", "mor"]),
    "wine": lambda: alternate_columns(classic.load_wine),
    "breast cancer": lambda: alternate_columns(classic.load_breast_cancer),
}


def scaling():
    for name, load in VIEWS.items():
        views, y = load()
        for kind in (SupervisedRPSA, LCFS) if y is not None else (SupervisedRPSA,):
            scores = {
                how: cross_val_score(kind(preprocessing=how), views, y, cv=KFold(3)).mean()
                for how in ("auto", "standardize", "scale")
            }
            report(f"{name}, {kind.__name__}", scores)


def classical():
    """For each baseline, what "auto" gains on "standardize", by data set."""
    gains = {name: {} for name in baselines.__all__}
    for title, load in VIEWS.items():
        views, y = load()
        for name in gains if y is not None else ("CCA", "PLS", "BLM", "MultiviewCCA"):
            auto, standard = (
                cross_val_score(getattr(baselines, name)(preprocessing=how), views, y, cv=KFold(3))
                for how in ("auto", "standardize")
            )
            gains[name][title] = np.mean(auto - standard)
    for name, own in gains.items():
        report(name, own)


def itml():
    loaders = {name: getattr(classic, f"load_{name}") for name in ("iris", "wine", "breast_cancer")}
    loaders |= {f"digits, {c} classes": partial(classic.load_digits, n_class=c) for c in (5, 10)}
    for name, load in loaders.items():
        X, y = training_half(load)
        X = StandardScaler().fit_transform(X)
        gammas = {"auto": "auto", "1": 1.0}
        folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=3, random_state=0)
        scores = {title: [] for title in gammas}
        for fit, held_out in folds.split(X, y):
            for title, gamma in gammas.items():
                Z = recipes.ITML(gamma=gamma).fit([X[fit]], y[fit]).transform_view(X, 0)
                classifier = KNeighborsClassifier(3).fit(Z[fit], y[fit])
                scores[title].append(classifier.score(Z[held_out], y[held_out]))
        report(name, {title: np.mean(own) for title, own in scores.items()})


def report(name, scores):
    print(f"{name:40}", *(f"{title}: {score:.3f} " for title, score in scores.items()), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scaling", "classical", "itml"):
        {"scaling": scaling, "classical": classical, "itml": itml}[part]()
