"""Section 5.3 of the RPSA paper: add up an item's embeddings, and classify it by its neighbour."""

from itertools import combinations, product
from typing import Any

import numpy as np

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import IntArray, check_count
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.estimator.preprocessing import Scaling
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.result import Panel, Result, Table
from rpsa_cvx.experiments.study import (
    Case,
    Method,
    Scores,
    Study,
    Trial,
    build,
    grid,
    mean_of,
    self_tuned,
    stratified_split,
)
from rpsa_cvx.tuning.compare import COORDINATES_ALONE

_RPSA = dict(estimator="SupervisedRPSA", preprocessing="standardize", pairs=(0, 5, 5), tol=1e-3)
_PAPER_READING = {"metric": "euclidean", "n_components": 25, "at_most_narrowest_view": True}
_GAMMA2S = [0.01, 0.1, 1, 10, 100]


def fusion(
    data: Dataset,
    *,
    train_size: float = 0.5,
    n_splits: int = 10,
    seed: int = 0,
    quick: bool = False,
    n_jobs: int = 1,
    progress: bool = False,
) -> Result:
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
    arguments = dict(train_size=train_size, n_splits=n_splits, seed=seed, quick=quick)
    study = Study("fusion", data, n_jobs, progress, **arguments)
    seeds = [(seed, s) for s in range(1 if quick else check_count(n_splits, "n_splits"))]
    study.use(stratified_split(data, data.split(train_size, s), s, 5, 1) for s in seeds)
    by_width = sorted(data.views, key=lambda name: data.views[name].shape[1])
    names = [name for name in data.views if not quick or name in by_width[:3]]
    pairs, triples = list(combinations(names, 2)), list(combinations(names, 3))

    # The paper takes all the neighbours that a class has in a validation fold: 79 of mfeat's.
    most = int(np.bincount(data.y[study.splits[0].folds[0][0]]).min()) - 1
    paper = _RPSA | {"triplets": (most,) * 4, "gamma1": 1, "gamma2": 10}
    cca = grid(estimator="MultiviewCCA", preprocessing="standardize", ridge=0.1)
    concatenation = grid(estimator=None, preprocessing="standardize")
    search = {"measure": "fusion"} | ({} if quick else {"max_items": 400})  # the searches are many
    methods = {
        "RPSA, paper's settings": Method([paper], [_PAPER_READING]),
        "RPSA, validated": self_tuned("RPSACV", seed, quick, **search, kernels=False),
        "kernel RPSA, validated": self_tuned("RPSACV", seed, quick, **search),
        COORDINATES_ALONE: self_tuned("CoordinatesAlone", seed, quick, **search),
        "concatenation": Method(concatenation, grid(metric="euclidean")),
        "multi-view CCA": Method(cca, [_PAPER_READING]),
    }
    scores = study.compare(_evaluate, methods, [*pairs, *triples])

    result = study.result
    result.conventions = {"score": "1-NN recognition rate of fused features", "ties": "expected"}
    result.tables = _tables(scores, pairs, triples, data.name == "mfeat")
    result.panels["validation"] = _sweep(study, (by_width[1], by_width[0]), most, quick)
    return result


def _evaluate(
    data: Dataset, trial: Trial, train: IntArray, test: IntArray
) -> tuple[list[Scores], Any]:
    (known, y), (new, truth) = data.subset(train, trial.views), data.subset(test, trial.views)
    model: Any = build(trial.setting).fit(known, y) if trial.setting["estimator"] else None

    def features(views: Any, reading: dict[str, Any]) -> Any:
        if model is None:
            scalings = [Scaling.learn(to_dense(X), standardize=True) for X in known.arrays]
            return np.hstack([s.apply(X) for s, X in zip(scalings, views.arrays, strict=True)])
        widths = [X.shape[1] for X in views.arrays if reading.get("at_most_narrowest_view")]
        return model.fuse(views, min([reading["n_components"], *widths]))

    rates = [
        metrics.recognition_rate(
            features(new, r), features(known, r), truth, y, r["metric"] or model.metric_
        )
        for r in trial.readings
    ]
    return [{"mean": rate} for rate in rates], model


def _tables(
    scores: dict[str, dict[Case, list[Scores]]],
    pairs: list[Any],
    triples: list[Any],
    is_mfeat: bool,
) -> dict[str, Table]:
    printed = {
        frozenset(pair): dict(zip(published.FUSION_METHODS, rates, strict=True))
        for pair, rates in published.FUSION.items()
    }
    each: Table = {}
    for case in pairs + triples:
        row = {name: mean_of(own[case], ["mean"])["mean"] for name, own in scores.items()}
        if is_mfeat and case in pairs:
            row["published RPSA"] = printed[frozenset(case)]["RPSA"]
        each[" + ".join(case)] = row
    means: Table = {name: {} for name in scores}
    for (name, own), (column, cases) in product(
        scores.items(), {"pairs": pairs, "triples": triples}.items()
    ):
        if cases:
            means[name][column] = float(np.mean([s["mean"] for case in cases for s in own[case]]))
    if is_mfeat:
        theirs = mean_of((printed[frozenset(pair)] for pair in pairs), published.FUSION_METHODS)
        means |= {f"published {name}": {"pairs": rate} for name, rate in reversed(theirs.items())}
        for name, rate in published.FUSION_TRIPLES.items() if len(pairs) == len(printed) else ():
            means.setdefault(f"published {name}", {})["triples"] = rate
    return {"Recognition rate by views (Table 3)": each, "Mean recognition rate": means}


def _sweep(study: Study, case: Case, most: int, quick: bool) -> list[Panel]:
    """Figures 5 and 7, on the validation rows of up to three splits."""
    counts = sorted({min(n, most) for n in ((2, most) if quick else (1, 5, 10, 20, 40, most))})
    gamma2s = _GAMMA2S[1::2] if quick else _GAMMA2S
    settings = grid(**_RPSA, triplets=[(n,) * 4 for n in counts], gamma1=1, gamma2=gamma2s)
    trials = [
        Trial("Figures 5 and 7", setting, [_PAPER_READING], case, split, fold=0)
        for setting, split in product(settings, range(min(3, len(study.splits))))
    ]
    rates = [scores[0]["mean"] for scores in study.run(_evaluate, trials, "Figures 5 and 7")]
    table = np.reshape(rates, (len(counts), len(gamma2s), -1)).mean(axis=2)

    def panel(title: str, parameter: str, values: list[Any], rates: Any) -> Panel:
        curve = {"scores": {" + ".join(case): rates}, "measure": "validation recognition rate"}
        return Panel("score_path", title, {"parameter": parameter, "values": values} | curve)

    return [
        panel("Figure 5: the best gamma2 for each n", "n triplets a type", counts, table.max(1)),
        panel(f"Figure 7: n = {most}", "gamma2", gamma2s, table[-1]),
    ]
