"""``compare_methods``: ours and the baselines on the same folds, each validated in the same way."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm.auto import tqdm

from rpsa_cvx import baselines
from rpsa_cvx._utils.checks import check_choice, check_count, warn
from rpsa_cvx.tuning import candidates
from rpsa_cvx.tuning.estimators import LCFSCV, RPSACV, CoordinatesAlone, SelfTuning
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.paths import Path, follow
from rpsa_cvx.tuning.screen import RIDGES
from rpsa_cvx.tuning.validation import Validation, ignoring_warnings

COORDINATES_ALONE, NO_LEARNING, CHANCE = "coordinates alone", "no learning", "chance"
_SELF_TUNING = {"RPSA": RPSACV, "LCFS": LCFSCV, COORDINATES_ALONE: CoordinatesAlone}
_RIDGES = [{"ridge": ridge} for ridge in RIDGES[1:-1]]
_CS = [{"C": C} for C in (0.1, 1.0, 10.0, 100.0, 1000.0)]
# Each baseline, the settings to validate, and whether it needs classes.
_BASELINES: dict[str, tuple[Any, list[dict[str, Any]], bool]] = {
    "CCA": (baselines.MultiviewCCA(None), _RIDGES, False),
    "PLS": (baselines.PLS(16), [{}], False),
    "BLM": (baselines.BLM(None), [{}], False),
    "ridge regression": (
        baselines.RidgeRegression(),
        [r | {"target": t} for t in (0, -1) for r in _RIDGES],
        False,
    ),
    "Procrustes": (baselines.Procrustes(), [{}], False),
    "GMLDA": (
        baselines.GMLDA(None),
        [r | {"alpha": a} for a in (10.0, 100.0) for r in _RIDGES],
        True,
    ),
    "GMMFA": (baselines.GMMFA(None), _RIDGES, True),
    "semantic matching": (baselines.SemanticMatching(), _CS, True),
}


class Scored(NamedTuple):
    """One method, tuned and tested once."""

    method: str
    score: float
    seconds: float
    settings: dict[str, Any]
    model: Any


def compare_methods(
    views: Any,
    y: Any = None,
    *,
    triplets: Any = None,
    pairs: Any = None,
    sample_weight: Any = None,
    methods: Sequence[str] | None = None,
    n_splits: int = 3,
    **options: Any,
) -> pd.DataFrame:
    """Score every method that applies on held-out folds, with its settings chosen inside each fold.

    A baseline gets what ours get: both scalings, the best kernel of the same screen, its own grid,
    and every distance and number of components.

    Parameters
    ----------
    views, y, triplets, pairs, sample_weight
        As for :meth:`RPSACV.fit`.
    methods : list of str, optional
        The rows to compute, by their names in the table.
    n_splits : int
        The outer folds, which no choice sees.
    **options
        Parameters of :class:`RPSACV`, such as ``hold_out``, ``kernels`` or ``n_jobs``. ``max_time``
        limits each method's search in each fold.

    Returns
    -------
    A data frame with one row per method, the best first: its mean ``score`` and the ``std`` over
    the folds, its ``seconds`` a fold with the search, and the ``settings`` chosen in each fold.
    The row ``"coordinates alone"`` is the kernel and coordinates with no convex solve.
    """
    tuner = RPSACV(**options)
    task = Task.of(tuner, views, y, sample_weight, triplets=triplets, pairs=pairs)
    known = applicable(task)
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods or known))
    for name in names:
        check_choice(name, "each of methods, for these data,", known)
    folds = task.folds(
        check_count(n_splits, "n_splits", minimum=2), tuner.hold_out, tuner.random_state
    )
    rows = [
        row._replace(model=None)
        for train, test in tqdm(folds, "folds", disable=not tuner.progress)
        for row in score_methods(names, train, test, tuner)
    ]
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    table = by_method.agg(
        score=("score", lambda own: own.mean(skipna=False)),
        std=("score", "std"),
        seconds=("seconds", "mean"),
        settings=("settings", list),
    )
    measure = getattr(task.measure, "__name__", "mean average precision").replace("_", " ")
    table.attrs["measure"] = "triplet accuracy" if task.supervision else measure
    return table.sort_values("score", ascending=False, kind="stable")


def applicable(task: Task) -> list[str]:
    """The names of the methods that can learn from a task."""
    paired = task.study.paired and len(task.views) > 1
    classes = task.kind == "classes" and not task.study.labels()[0].multiple
    names = ["RPSA"] + ["LCFS"] * (task.kind == "classes" and task.study.paired)
    for name, (_, _, needs_classes) in _BASELINES.items():
        fits = (
            classes and (task.study.paired or name == "semantic matching")
            if needs_classes
            else paired
        )
        names += [name] * bool(fits and (name != "PLS" or len(task.views) == 2))
    return (
        names + [COORDINATES_ALONE] + [NO_LEARNING] * candidates.have_same_features(task) + [CHANCE]
    )


def score_methods(names: Sequence[str], train: Task, test: Task, tuner: SelfTuning) -> list[Scored]:
    """Tune each method on one task, and score it on another. Each pays for the shared screen."""
    began = perf_counter()
    screened = tuner.screened(train)
    screening, rows = perf_counter() - began, []
    for name in names:
        began = perf_counter()
        validation = replace(screened, candidates=list(screened.candidates), errors=[])
        try:
            with ignoring_warnings():
                model, settings = _tune(name, validation, train, tuner)
            score = _score(model, test)
        except ValueError as error:
            warn(f"{name} has no score, since it failed in a fold: {error}")
            model, score, settings = None, np.nan, {}
        seconds = perf_counter() - began + screening * (name not in (NO_LEARNING, CHANCE))
        rows.append(Scored(name, score, seconds, settings, model))
    return rows


def _tune(name: str, validation: Validation, train: Task, tuner: SelfTuning) -> tuple[Any, Any]:
    """A method's model, fitted with its best settings, and those settings."""
    if name == CHANCE:
        return None, {}
    if name in _SELF_TUNING:
        fitted = _SELF_TUNING[name](**tuner.get_params()).fit_task(train, validation)
        return fitted.best_estimator_, fitted.best_params_
    if name == NO_LEARNING:
        model = baselines.NoLearning()
        paths = [Path({"preprocessing": how}) for how in (None, "scale", "standardize")]
    else:
        model, steps, _ = _BASELINES[name]
        paths = [Path(own, steps) for own in _baseline_maps(validation, train, tuner.max_items)]
    model = clone(model).set_params(random_state=tuner.random_state)
    follow(validation, model, *paths)
    best = validation.best("fit", where=lambda own: name != NO_LEARNING or not own["n_components"])
    if best is None:
        raise validation.failure()
    return model.set_params(**best.settings)._fit(train.prepare(model)), best.settings


def _baseline_maps(screened: Validation, train: Task, max_items: int) -> list[dict[str, Any]]:
    """Both scalings and the screen's best kernel. Very wide views are first reduced."""
    maps = [{"preprocessing": "standardize"}, {"preprocessing": "scale"}]
    found = map(candidates.without_coordinates, candidates.screened(screened))
    maps += [own for own in found if own not in maps]
    if max(np.shape(X)[1] for X in train.views) <= 2 * max_items:
        return maps
    return [own if "kernel" in own else own | {"coordinates": "pca"} for own in maps]


def _score(model: Any, test: Task) -> float:
    if model is None:  # with every item at one point all rankings tie, which scores as chance
        return test.score([np.ones((len(rows), 1)) for rows in test.study.rows], "euclidean")
    return test.score(model._embed_study(test.study), model.metric)
