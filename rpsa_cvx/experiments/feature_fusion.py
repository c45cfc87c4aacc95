"""Section 5.3 of the RPSA paper: add up an item's embeddings, and classify it by its neighbour."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from rpsa_cvx import metrics
from rpsa_cvx.baselines import NoLearning
from rpsa_cvx.datasets import Dataset, load_mfeat
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import (
    Case,
    Figures,
    Method,
    Run,
    Sample,
    fit_on_labels,
    grid,
    protocol,
)
from rpsa_cvx.experiments.result import Panel, Table
from rpsa_cvx.tuning.compare import COORDINATES_ALONE
from rpsa_cvx.tuning.validation import Settings

_RPSA = dict(estimator="SupervisedRPSA", preprocessing="standardize", pairs=(0, 5, 5), tol=1e-3)
_GAMMA2S = [0.01, 0.1, 1, 10, 100]


@protocol(load_mfeat)
def fusion(run: Run, data: Dataset, *, train_size: float = 0.5, n_splits: int = 10) -> None:
    """Table 3 and Figures 5 and 7: fuse every two and every three views.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_mfeat()``.
    train_size : int or float
        Items per class, or a share of each class. Figures 5 and 7 hold out a fifth of them.
    n_splits : int
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes one split and the three narrowest views.
    """
    run.use(run.stratified(data.split(train_size, s), 5, 1, s) for s in run.seeds(n_splits))
    by_width = sorted(data.views, key=lambda name: data.views[name].shape[1])
    names = [name for name in data.views if not run.quick or name in by_width[:3]]
    pairs, triples = list(combinations(names, 2)), list(combinations(names, 3))

    # The paper takes all the neighbours that a class has in a validation fold: 79 of mfeat's.
    most = int(np.bincount(data.y[run.splits[0].folds[0][0]]).min()) - 1
    paper = _RPSA | {"triplets": (most,) * 4, "gamma1": 1, "gamma2": 10}
    cca = grid(estimator="MultiviewCCA", preprocessing="standardize", ridge=0.1)
    # The searches are many, so each takes few items.
    search = {"measure": "fusion"} | ({} if run.quick else {"max_items": 400})
    methods = {
        "RPSA, paper's settings": Method([paper], fit=_fit_as_the_paper),
        "RPSA, validated": run.self_tuned("RPSACV", **search, kernels=False),
        "kernel RPSA, validated": run.self_tuned("RPSACV", **search),
        COORDINATES_ALONE: run.self_tuned("CoordinatesAlone", **search),
        "concatenation": Method(grid(preprocessing="standardize"), fit=_concatenate),
        "multi-view CCA": Method(cca, fit=_fit_as_the_paper),
    }
    scores = run.compare(methods, _rate, [*pairs, *triples])

    result = run.result
    result.conventions = {"score": "1-NN recognition rate of fused features", "ties": "expected"}
    result.tables = _tables(scores, {"pairs": pairs, "triples": triples}, data.name == "mfeat")
    result.panels["validation"] = _sweep(run, (by_width[1], by_width[0]), most)


@dataclass
class _Concatenation(BaseEstimator):
    """Each view's scaled features, side by side."""

    scalings: list[NoLearning]
    metric = "euclidean"

    def fuse(self, views: Any) -> Any:
        both = zip(self.scalings, views.arrays, strict=True)
        return np.hstack([scaling.transform_view(X, 0) for scaling, X in both])


def _concatenate(settings: Settings, train: Sample) -> _Concatenation:
    return _Concatenation([NoLearning(**settings).fit([X]) for X in train.load()[0].arrays])


def _fit_as_the_paper(settings: Settings, train: Sample) -> Any:
    """It keeps 25 components, or as many as the narrowest view has features."""
    width = min(25, *(train.data.views[name].shape[1] for name in train.case))
    return fit_on_labels(settings, train).set_params(metric="euclidean", n_components=width)


def _rate(model: Any, train: Sample, test: Sample) -> Figures:
    (known, y), (new, truth) = train.load(), test.load()
    rate = metrics.recognition_rate(model.fuse(new), model.fuse(known), truth, y, model.metric)
    return {"mean": rate}


def _tables(
    scores: dict[str, dict[Case, list[Figures]]], groups: dict[str, list[Any]], is_mfeat: bool
) -> dict[str, Table]:
    def rate(name: str, cases: list[Case]) -> float:
        return float(np.mean([split["mean"] for case in cases for split in scores[name][case]]))

    each = {
        " + ".join(case): {name: rate(name, [case]) for name in scores}
        for cases in groups.values()
        for case in cases
    }
    means = {
        name: {k: rate(name, cases) for k, cases in groups.items() if cases} for name in scores
    }
    if is_mfeat:
        printed = {frozenset(pair): rates for pair, rates in published.FUSION.items()}
        theirs = np.array([printed[frozenset(pair)] for pair in groups["pairs"]])
        for pair, rates in zip(groups["pairs"], theirs.tolist(), strict=True):
            each[" + ".join(pair)]["published RPSA"] = rates[-1]
        for name, mean in zip(published.FUSION_METHODS[::-1], theirs.mean(0)[::-1], strict=True):
            means[f"published {name}"] = {"pairs": float(mean)}
        for name, mean in published.FUSION_TRIPLES.items() if len(theirs) == len(printed) else ():
            means.setdefault(f"published {name}", {})["triples"] = mean
    return {"Recognition rate by views (Table 3)": each, "Mean recognition rate": means}


def _sweep(run: Run, case: Case, most: int) -> list[Panel]:
    """Figures 5 and 7, on the validation rows of up to three splits."""
    counts = sorted({min(n, most) for n in ((2, most) if run.quick else (1, 5, 10, 20, 40, most))})
    gamma2s = _GAMMA2S[1::2] if run.quick else _GAMMA2S
    settings = grid(**_RPSA, triplets=[(n,) * 4 for n in counts], gamma1=1, gamma2=gamma2s)
    method = Method(settings, fit=_fit_as_the_paper)
    rates = [
        [own.mean for own in run.validate("Figures 5 and 7", method, _rate, [case], split)]
        for split in run.splits[:3]
    ]
    table = np.mean(rates, axis=0).reshape(len(counts), len(gamma2s))

    def panel(title: str, parameter: str, values: list[Any], rates: Any) -> Panel:
        curve = {"scores": {" + ".join(case): rates}, "measure": "validation recognition rate"}
        return Panel("score_path", title, {"parameter": parameter, "values": values} | curve)

    return [
        panel("Figure 5: the best gamma2 for each n", "n triplets a type", counts, table.max(1)),
        panel(f"Figure 7: n = {most}", "gamma2", gamma2s, table[-1]),
    ]
