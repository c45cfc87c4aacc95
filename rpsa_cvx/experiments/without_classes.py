"""Learning without classes: from plain pairs, and from triplets that people judged.

These are not experiments of the two papers. Every method is tuned as ``compare_methods`` tunes it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import check_count
from rpsa_cvx.data.items import Items
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.result import Panel, Result
from rpsa_cvx.experiments.study import (
    Split,
    Study,
    certificate_of,
    quietly_on_one_thread,
)
from rpsa_cvx.tuning.compare import Scored, applicable, score_methods
from rpsa_cvx.tuning.estimators import RPSACV
from rpsa_cvx.tuning.folds import Task

_QUICK_ROWS = 300
_QUICK_METHODS = ("RPSA", "CCA", "coordinates alone", "no learning", "chance")
_TOO_SLOW = ("PLS", "BLM")  # on tens of thousands of rows, where CCA stands for both


def cufs(
    data: Dataset,
    *,
    n_splits: int = 5,
    seed: int = 0,
    quick: bool = False,
    n_jobs: int = 1,
    progress: bool = False,
) -> Result:
    """Match sketches with photographs of people who were not in training, over random splits.

    Parameters
    ----------
    data : Dataset
        Paired views, such as ``datasets.load_cufs()``. A split trains on 88 in 188 of the items.
    n_splits : int
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes one split.
    """
    study = Study("cufs", data, n_jobs, progress, n_splits=n_splits, seed=seed, quick=quick)
    _use_random_splits(study, 88 / 188)
    result = _compare(study, _pairs, "rank-1 rate")
    if data.name == "cufs":
        for name, rate in published.CUFS.items():
            result.tables["rank-1 rate"][f"published {name}"] = {"score": rate}
    return result


def multi30k(
    data: Dataset, *, seed: int = 0, quick: bool = False, n_jobs: int = 1, progress: bool = False
) -> Result:
    """Find each sentence's translation among the test sentences, having seen only pairs.

    Parameters
    ----------
    data : Dataset
        Paired views, such as ``datasets.load_multi30k()``. Without a published split, half of the
        items are for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes 300 pairs to train on.
    """
    study = Study("multi30k", data, n_jobs, progress, seed=seed, quick=quick)
    if data.train is None or data.test is None:
        _use_random_splits(study, 0.5)
    else:
        study.use([Split(data.train[: _QUICK_ROWS if quick else None], data.test, [])])
    return _compare(study, _pairs, "recall at 1", _TOO_SLOW, kernels=False)


def zappos(
    data: Dataset,
    *,
    n_splits: int = 5,
    seed: int = 0,
    quick: bool = False,
    n_jobs: int = 1,
    progress: bool = False,
) -> Result:
    """Predict people's triplets among items that were not in training, over random splits.

    Parameters
    ----------
    data : Dataset
        With ``extras["triplets"]``, such as ``datasets.load_zappos()``. A split trains on 60 in 85
        of the items, and leaves out the triplets that have items on both sides.
    n_splits : int
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes one split.
    """
    study = Study("zappos", data, n_jobs, progress, n_splits=n_splits, seed=seed, quick=quick)
    if "triplets" not in data.extras:
        raise ValueError(f"zappos needs data.extras['triplets'], and {data.name} has none")
    _use_random_splits(study, 60 / 85)
    return _compare(study, _triplets, "triplet accuracy")


def _use_random_splits(study: Study, share: float) -> None:
    given, n = study.result.arguments, len(study.data.y)
    count = 1 if given["quick"] else check_count(given.get("n_splits", 1), "n_splits")
    orders = [np.random.default_rng([given["seed"], s]).permutation(n) for s in range(count)]
    size = round(share * n)
    study.use(Split(np.sort(order[:size]), np.sort(order[size:]), []) for order in orders)


def _pairs(tuner: RPSACV, data: Dataset, rows: Any) -> Task:
    return Task.of(tuner, data.subset(rows)[0], None)


def _triplets(tuner: RPSACV, data: Dataset, rows: Any) -> Task:
    items = Items(data.views, triplets=data.extras["triplets"])
    through_the_views = [rows + v * len(data.y) for v in range(len(data.views))]
    return Task.of(tuner, items[np.concatenate(through_the_views)], None)


def _compare(
    study: Study, task: Callable[..., Task], title: str, without: Any = (), **options: Any
) -> Result:
    result, quick = study.result, study.result.arguments["quick"]
    options |= {"cv": 2, "kernels": False} if quick else {}
    tuner = RPSACV(random_state=result.arguments["seed"], **options)
    names = applicable(task(tuner, study.data, study.splits[0].test))
    names = [
        name for name in names if name not in without and (name in _QUICK_METHODS or not quick)
    ]
    outcomes = Parallel(study.n_jobs, return_as="generator")(
        delayed(_one_split)(names, tuner, task, study.data, split) for split in study.splits
    )
    for s, scored in enumerate(study.bar(outcomes, "splits", len(study.splits))):
        for method, score, _, settings, certificate in scored:
            study.record_choice(method, s, settings)
            fit = {"method": method, "split": s, "setting": settings, "score": score}
            result.fits.append(fit | certificate)
    table = pd.DataFrame(result.fits).groupby("method", sort=False)["score"]
    table = table.agg(score="mean", std=lambda scores: scores.std(ddof=0))
    result.conventions = {"score": f"{title}, as the mean over directions", "ties": "expected"}
    result.tables[title] = table.to_dict("index")
    result.panels["methods"] = [Panel("comparison", title, {"table": table.to_dict()})]
    return result


def _one_split(
    names: list[str], tuner: RPSACV, task: Callable[..., Task], data: Dataset, split: Split
) -> list[Scored]:
    """Each method's score, with its certificate in place of its model."""
    train, test = (task(tuner, data, rows) for rows in (split.train, split.test))
    with quietly_on_one_thread():
        rows = score_methods(names, train, replace(test, measure=metrics.recognition_rate), tuner)
    solutions = [getattr(row.model, "solution_", None) for row in rows]
    return [
        row._replace(model=certificate_of(solution) if solution else {})
        for row, solution in zip(rows, solutions, strict=True)
    ]
