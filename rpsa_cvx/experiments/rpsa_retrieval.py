"""Sections 5.5 and 5.6 of the RPSA paper: retrieval between images and texts or attributes."""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.data.supervision import attribute_triplets
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import Views, to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.experiments.retrieval import Retrieval, baseline_methods
from rpsa_cvx.experiments.study import (
    Method,
    Setting,
    Study,
    build,
    grid,
    published_or_half,
    self_tuned,
    stratified_split,
)
from rpsa_cvx.tuning.compare import COORDINATES_ALONE

_PAPER, _LINEAR, _KERNEL = "RPSA, paper's settings", "RPSA, validated", "kernel RPSA, validated"
_METRICS = ["cosine", "euclidean"]
_WIKI_NEIGHBORS = 119


def wiki(
    data: Dataset, *, seed: int = 0, quick: bool = False, n_jobs: int = 1, progress: bool = False
) -> Result:
    """Table 6 and Figures 9 and 10: 11-point mAP between the first two views.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_wikipedia()``. Without a published split, half of each
        class is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`.
    """
    study = Study("wiki", data, n_jobs, progress, seed=seed, quick=quick)
    study.use([stratified_split(data, published_or_half(data, seed), seed, 4, 1 if quick else 2)])
    retrieval, train = Retrieval(study, "11point"), study.splits[0].train
    n = min(5 if quick else _WIKI_NEIGHBORS, int(np.bincount(data.y[train]).min()) - 1)
    rpsa = dict(estimator="SupervisedRPSA", pairs=(1, 0, 0), random_state=seed)
    gamma2 = 100 * n / _WIKI_NEIGHBORS  # beside fewer triplets, 100 would collapse the map
    stated = rpsa | dict(triplets=(n,) * 4, gamma1=1, gamma2=gamma2, preprocessing=None, tol=1e-4)
    weighted = [grid(**stated, type_weights=w) for w in ((20, 1, 1, 1), (1, 20, 1, 1))]
    paper = [Method(settings, grid(metric="euclidean", n_components=10)) for settings in weighted]

    baselines = ["CCA", "PLS"] + ([] if quick else ["BLM", "GMMFA", "GMLDA", "SM", "SCM"])
    search = {"max_items": 400} if quick else {}  # a fold needs more items than there are features
    table = retrieval.compare(
        {
            _PAPER: (paper[0], paper[1]),
            _LINEAR: self_tuned("RPSACV", seed, quick, **search, kernels=False),
            _KERNEL: self_tuned("RPSACV", seed, quick, **search),
            COORDINATES_ALONE: self_tuned("CoordinatesAlone", seed, quick, **search),
            **baseline_methods(baselines),
        }
    )
    table |= retrieval.chance()
    if data.name == "wikipedia":
        table |= published.rows(published.WIKI, retrieval.columns)

    result = study.result
    result.tables["11-point mAP (Table 6)"] = table
    result.tables[f"The paper's two models, each from {4 * n * len(train):,} triplets"] = {
        f"{view}-weighted": retrieval.row(f"{_PAPER} ({direction})")
        for view, direction in zip(retrieval.views, retrieval.directions, strict=True)
    }
    for view, direction in zip(retrieval.views, retrieval.directions, strict=True):
        (fit,) = (fit for fit in result.fits if fit["method"] == f"{_PAPER} ({direction})")
        result.notes.append(
            f"{view}-weighted: objective {fit['primal']:,.1f}, gap {fit['gap']:.1e}."
        )
    shown = [_PAPER, _LINEAR, _KERNEL, "CCA", "PLS"]
    result.panels["per-class"] = retrieval.per_class(shown)
    result.panels["precision-recall"] = retrieval.curves("precision_recall", shown)
    return result


def pubfig(
    data: Dataset, *, seed: int = 0, quick: bool = False, n_jobs: int = 1, progress: bool = False
) -> Result:
    """Table 7: learn from relative attributes, with and without pairs, and never from classes.

    Classes only say what is relevant, in validation as in testing. Every triplet's anchor is one of
    a few attributes, so ``RPSACV`` has no items to hold out, and a grid takes its place.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_pubfig()``. The first view is the items' features, the
        second their attribute codes, and ``extras["strengths"]`` has the shape of the second.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`.
    """
    study = Study("pubfig", data, n_jobs, progress, seed=seed, quick=quick)
    retrieval = Retrieval(study, "11point", _fit_on_attributes)
    shape, strengths = data.views[retrieval.views[1]].shape, data.extras.get("strengths")
    if strengths is None or np.shape(strengths) != shape:
        raise ValueError(
            f"data.extras['strengths'] must have the shape {shape} of the attribute codes in view "
            f"{retrieval.views[1]!r}, got {None if strengths is None else np.shape(strengths)}"
        )
    rows = published_or_half(data, seed, per_class=9 if quick else None)
    study.use([stratified_split(data, rows, seed, 3, 1 if quick else 3)])
    rpsa = dict(estimator="RPSA", tol=1e-3)
    stated = rpsa | dict(preprocessing=None, gamma1=1)
    reading = grid(metric="euclidean", n_components=shape[1])
    tuned = rpsa | dict(preprocessing="standardize")
    gamma1s = [0.01] if quick else [0.01, 0.1, 1]
    paired = [
        tuned | {"gamma1": gamma1, "gamma2": ratio * gamma1}
        for gamma1 in gamma1s
        for ratio in (300, 1000, 3000)
    ]
    readings = grid(metric=_METRICS, n_components=[shape[1], None])
    table = retrieval.compare(
        {
            _PAPER: Method(grid(**stated, gamma2=100), reading),
            _LINEAR: Method(paired, readings),
            "RPSA without pairs, paper's settings": Method(grid(**stated, gamma2=0), reading),
            "RPSA without pairs, validated": Method(
                grid(**tuned, gamma1=gamma1s, gamma2=0), readings
            ),
            COORDINATES_ALONE: self_tuned("CoordinatesAlone", seed, quick),
            # With more features than items, CCA on its own fits the training rows exactly.
            **baseline_methods(["CCA", "PLS"], pca=[None, 0.9]),
        }
    )
    result = study.result
    result.panels["precision-recall"] = retrieval.curves("precision_recall", list(table))
    table |= retrieval.chance()
    if data.name == "pubfig":
        table |= published.rows(published.PUBFIG, retrieval.columns)
    result.tables["11-point mAP (Table 7)"] = table
    return result


def _fit_on_attributes(setting: Setting, data: Dataset, rows: IntArray, views: Views) -> Any:
    """An attribute is the code with a single 1, which follows the items' codes in their view."""
    if setting["estimator"] != "RPSA":
        return build(setting).fit(views)
    features, codes = views.arrays
    triplets = attribute_triplets(np.asarray(data.extras["strengths"])[rows], first_row=len(rows))
    pairs = Pairs(np.arange(len(rows))[:, None].repeat(2, axis=1)) if setting["gamma2"] else None
    extended = [features, np.vstack([to_dense(codes), np.eye(codes.shape[1])])]
    return build(setting).fit(extended, triplets=triplets, pairs=pairs)
