"""Learning without classes: from plain pairs, and from triplets that people judged.

These are not experiments of the two papers. Every method is tuned as ``compare_methods`` tunes it.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx import metrics
from rpsa_cvx._utils.cores import one_thread
from rpsa_cvx.data.items import Items
from rpsa_cvx.datasets import Dataset, load_cufs, load_multi30k, load_zappos
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import Partition, Run, certificate_of, protocol
from rpsa_cvx.experiments.result import Panel
from rpsa_cvx.tuning.compare import applicable, score_methods
from rpsa_cvx.tuning.estimators import RPSACV
from rpsa_cvx.tuning.folds import Task

_QUICK_ROWS = 300
_QUICK_METHODS = ("RPSA", "CCA", "coordinates alone", "no learning", "chance")
_TOO_SLOW = ("PLS", "BLM")  # on tens of thousands of rows, where CCA stands for both


@protocol(load_cufs)
def cufs(run: Run, data: Dataset, *, n_splits: int = 5) -> None:
    """Match sketches with photographs of people who were not in training, over random splits.

    Parameters
    ----------
    data : Dataset
        Paired views, such as ``datasets.load_cufs()``. A split trains on 88 in 188 of the items.
    n_splits : int
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes one split.
    """
    _use_random_splits(run, 88 / 188, n_splits)
    _compare(run, "rank-1 rate")
    if data.name == "cufs":
        for name, rate in published.CUFS.items():
            run.result.tables["rank-1 rate"][f"published {name}"] = {"score": rate}


@protocol(load_multi30k)
def multi30k(run: Run, data: Dataset) -> None:
    """Find each sentence's translation among the test sentences, having seen only pairs.

    Parameters
    ----------
    data : Dataset
        Paired views, such as ``datasets.load_multi30k()``. Without a published split, half of the
        items are for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes 300 pairs to train on.
    """
    if data.train is None or data.test is None:
        _use_random_splits(run, 0.5, 1)
    else:
        run.use([Partition(data.train[: _QUICK_ROWS if run.quick else None], data.test)])
    _compare(run, "recall at 1", _TOO_SLOW, kernels=False)


@protocol(load_zappos)
def zappos(run: Run, data: Dataset, *, n_splits: int = 5) -> None:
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
    if "triplets" not in data.extras:
        raise ValueError(f"zappos needs data.extras['triplets'], and {data.name} has none")
    _use_random_splits(run, 60 / 85, n_splits)
    _compare(run, "triplet accuracy", triplets=data.extras["triplets"])


def _use_random_splits(run: Run, share: float, count: int) -> None:
    orders = [np.random.default_rng(seed).permutation(len(run.data)) for seed in run.seeds(count)]
    size = round(share * len(run.data))
    run.use(Partition(np.sort(order[:size]), np.sort(order[size:])) for order in orders)


def _compare(run: Run, title: str, without: Any = (), triplets: Any = None, **options: Any) -> None:
    result, quick = run.result, run.quick
    options |= {"cv": 2, "kernels": False} if quick else {}
    tuner = RPSACV(random_state=run.seed, preprocessing="standardize", **options)
    tasks = [[_task(tuner, run.data, triplets, rows) for rows in split[:2]] for split in run.splits]
    names = [name for name in applicable(tasks[0][1]) if name not in without]
    methods = {name: name for name in names if name in _QUICK_METHODS or not quick}
    calls = [partial(_one_split, s, methods, tuner, *both) for s, both in enumerate(tasks)]
    result.fits = [fit for fits in run.call(calls, "splits") for fit in fits]
    result.choices = [
        {"method": fit["method"], "split": fit["split"], "chosen": fit["setting"]}
        for fit in result.fits
    ]
    table = pd.DataFrame(result.fits).groupby("method", sort=False)["score"]
    table = table.agg(score="mean", std=lambda scores: scores.std(ddof=0))
    result.conventions = {"score": f"{title}, as the mean over directions", "ties": "expected"}
    result.tables[title] = table.to_dict("index")
    result.panels["methods"] = [Panel("comparison", title, {"table": table.to_dict()})]


def _task(tuner: RPSACV, data: Dataset, triplets: Any, rows: Any) -> Task:
    if triplets is None:
        return Task.of(tuner, data.subset(rows)[0], None)
    through_the_views = np.concatenate([rows + v * len(data) for v in range(len(data.views))])
    return Task.of(tuner, Items(data.views, triplets=triplets)[through_the_views], None)


@one_thread()
def _one_split(split: int, methods: Any, tuner: RPSACV, train: Task, test: Task) -> list[Any]:
    """The record of each method's fit."""
    return [
        {"method": row.method, "split": split, "setting": row.settings, "score": row.score}
        | certificate_of(getattr(row.model, "solution_", None))
        for row in score_methods(
            methods, train, replace(test, measure=metrics.recognition_rate), tuner
        )
    ]
