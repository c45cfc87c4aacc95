"""Sections 5.5 and 5.6 of the RPSA paper: retrieval between images and texts or attributes."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, Normalizer, StandardScaler

from rpsa_cvx.data.supervision import attribute_triplets
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.datasets import Dataset, load_pubfig, load_wikipedia
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import Method, Run, Sample, build, grid, protocol
from rpsa_cvx.experiments.retrieval import Retrieval, baseline_methods
from rpsa_cvx.model_selection import PerView
from rpsa_cvx.tuning.compare import COORDINATES_ALONE
from rpsa_cvx.tuning.validation import Settings

_PAPER, _LINEAR, _KERNEL = "RPSA, paper's settings", "RPSA, validated", "kernel RPSA, validated"
_WIKI_NEIGHBORS = 119
# The paper does not say how it prepared its features, so each of these is a reading of it.
_PREPARATIONS = {
    "raw": None,
    "centred": StandardScaler(with_std=False),
    "z-scores": StandardScaler(),
    "rows of unit length": Normalizer(),
    "columns scaled to [0, 1]": MinMaxScaler(),
}


@protocol(load_wikipedia)
def wiki(run: Run, data: Dataset) -> None:
    """Table 6 and Figures 9 and 10: 11-point mAP between the first two views.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_wikipedia()``. Without a published split, half of each
        class is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`.
    """
    run.use([run.stratified(run.published_or_half(), 4, 2)])
    train = run.splits[0].train
    n = min(5 if run.quick else _WIKI_NEIGHBORS, int(np.bincount(data.y[train]).min()) - 1)
    rpsa = dict(estimator="SupervisedRPSA", pairs=(1, 0, 0), random_state=run.seed)
    gamma2 = 100 * n / _WIKI_NEIGHBORS  # beside fewer triplets, 100 would collapse the map
    stated = rpsa | dict(triplets=(n,) * 4, gamma1=1, gamma2=gamma2, preprocessing=None, tol=1e-4)
    stated |= dict(metric="euclidean", n_components=10)
    weighted = [f"{view}-weighted" for view in data.views][:2]
    methods = {
        f"{name}, {how}": Method(
            grid(**stated, type_weights=weights, preparation=how), fit=_fit_prepared
        )
        for how in _PREPARATIONS
        for name, weights in zip(weighted, [(20, 1, 1, 1), (1, 20, 1, 1)], strict=True)
    }
    search = {"max_items": 400} if run.quick else {}  # a fold needs more items than features
    methods[_LINEAR] = run.self_tuned("RPSACV", **search, kernels=False)
    methods[_KERNEL] = run.self_tuned("RPSACV", **search)
    methods[COORDINATES_ALONE] = run.self_tuned("CoordinatesAlone", **search)
    baselines = ["CCA", "PLS"] + ([] if run.quick else ["BLM", "GMMFA", "GMLDA", "SM", "SCM"])
    result, retrieval = run.result, Retrieval(run, methods | baseline_methods(baselines), "11point")

    # The paper's row takes each direction from the model that is weighted towards it.
    models = {name: retrieval.row(f"{name}, raw") for name in weighted}
    readings = {}
    for how in _PREPARATIONS:
        (first,), (second,) = (retrieval.figures.pop(f"{name}, {how}") for name in weighted)
        readings[how] = [{key: [first[key][0], second[key][1]] for key in ("mAP", "curves")}]
    others, retrieval.figures = retrieval.figures, readings
    by_reading = retrieval.table({"RPSA": published.WIKI["RPSA"]}, "wikipedia")
    retrieval.figures = {_PAPER: readings["raw"]} | others
    result.tables["11-point mAP (Table 6)"] = retrieval.table(published.WIKI, "wikipedia")
    result.tables["The paper's settings, by how the features are prepared"] = by_reading
    result.notes.append(f"The row {_PAPER!r} is the raw reading. No reading was chosen.")
    result.tables[f"The paper's two models, each from {4 * n * len(train):,} triplets"] = models
    for name, fit in zip(weighted, result.fits, strict=False):
        result.notes.append(f"{name}: objective {fit['primal']:,.1f}, gap {fit['gap']:.1e}.")
    shown = [_PAPER, _LINEAR, _KERNEL, "CCA", "PLS"]
    result.panels["per-class"] = retrieval.per_class(shown)
    result.panels["precision-recall"] = retrieval.curves("precision_recall", shown)


@protocol(load_pubfig)
def pubfig(run: Run, data: Dataset) -> None:
    """Table 7: learn from relative attributes, with and without pairs, and never from classes.

    Classes only say what is relevant, in validation as in testing. So the validated rows come from
    a grid that is scored by mAP, and not from ``RPSACV``, which would go by the triplets.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_pubfig()``. The first view is the items' features, the
        second their attribute codes, and ``extras["strengths"]`` has the shape of the second.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`.
    """
    codes = list(data.views)[1]
    shape, strengths = data.views[codes].shape, data.extras.get("strengths")
    if strengths is None or np.shape(strengths) != shape:
        raise ValueError(
            f"data.extras['strengths'] must have the shape {shape} of the attribute codes in view "
            f"{codes!r}, got {None if strengths is None else np.shape(strengths)}"
        )
    run.use([run.stratified(run.published_or_half(per_class=9 if run.quick else None), 3, 3)])
    rpsa = dict(estimator="RPSA", tol=1e-3)
    stated = rpsa | dict(preprocessing=None, gamma1=1)
    stated |= dict(metric="euclidean", n_components=shape[1])
    tuned = rpsa | dict(preprocessing="standardize")
    gamma1s = [0.01] if run.quick else [0.01, 0.1, 1]
    paired = [
        tuned | {"gamma1": gamma1, "gamma2": ratio * gamma1}
        for gamma1 in gamma1s
        for ratio in (300, 1000, 3000)
    ]
    readings = grid(metric=["cosine", "euclidean"], n_components=[shape[1], None])
    on_attributes = partial(Method, fit=_fit_on_attributes)
    methods = {
        _PAPER: on_attributes(grid(**stated, gamma2=100)),
        _LINEAR: on_attributes(paired, readings),
        "RPSA without pairs, paper's settings": on_attributes(grid(**stated, gamma2=0)),
        "RPSA without pairs, validated": on_attributes(
            grid(**tuned, gamma1=gamma1s, gamma2=0), readings
        ),
        COORDINATES_ALONE: run.self_tuned("CoordinatesAlone")._replace(fit=_fit_on_pairs),
        # With more features than items, CCA on its own fits the training rows exactly.
        **baseline_methods(["CCA", "PLS"], pca=[None, 0.9]),
    }
    retrieval = Retrieval(run, methods, "11point")
    run.result.panels["precision-recall"] = retrieval.curves("precision_recall")
    run.result.tables["11-point mAP (Table 7)"] = retrieval.table(published.PUBFIG, "pubfig")


class _Prepared(Pipeline):
    """It is scored by the metric of its last step, and recorded with that step's gap."""

    metric = property(lambda self: self[-1].metric)
    solution_ = property(lambda self: self[-1].solution_)


def _fit_prepared(settings: Settings, train: Sample) -> Any:
    settings = dict(settings)
    steps = FunctionTransformer(to_dense), _PREPARATIONS[settings.pop("preparation")]
    parts = [*map(PerView, steps), build(settings)]
    return _Prepared([(f"step {k}", part) for k, part in enumerate(parts)]).fit(*train.load())


def _fit_on_pairs(settings: Settings, train: Sample) -> Any:
    return build(settings).fit(train.load()[0])


def _fit_on_attributes(settings: Settings, train: Sample) -> Any:
    """An attribute is the code with a single 1, which follows the items' codes in their view."""
    (features, codes), n = train.load()[0].arrays, len(train.rows)
    strengths = np.asarray(train.data.extras["strengths"])[train.rows]
    triplets = attribute_triplets(strengths, first_row=n)
    pairs = Pairs(np.arange(n)[:, None].repeat(2, axis=1)) if settings["gamma2"] else None
    extended = [features, np.vstack([to_dense(codes), np.eye(codes.shape[1])])]
    return build(settings).fit(extended, triplets=triplets, pairs=pairs)
