"""``compare_methods``: ours and the baselines on the same folds, each validated in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from tqdm.auto import tqdm

from rpsa_cvx import baselines
from rpsa_cvx._utils.checks import check_choice, check_count, warn
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.rpsa.estimator import RPSA
from rpsa_cvx.tuning import candidates
from rpsa_cvx.tuning.estimators import LCFSCV, RPSACV, CoordinatesAlone, SelfTuning
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.paths import Path, follow
from rpsa_cvx.tuning.screen import RIDGES
from rpsa_cvx.tuning.validation import Scores, Validation, ignoring_warnings

COORDINATES_ALONE, NO_LEARNING, CHANCE = "coordinates alone", "no learning", "chance"
_SELF_TUNING = {"RPSA": RPSACV, "LCFS": LCFSCV, COORDINATES_ALONE: CoordinatesAlone}
_MEASURES = dict.fromkeys(("ratings", "measurements"), "rank correlation")
_MEASURES["triplets"] = "triplet accuracy"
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
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    reference: str | None = None,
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
    methods : list of str, or dict, optional
        The rows to compute, by their names in the table. A dict gives each name an estimator, a
        tuple of an estimator and a grid as for ``GridSearchCV``, or the name of a built-in row.
    reference : str, optional
        The row that the others are compared with. For a dict it is by default the first.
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
    With a reference, ``difference`` is the mean lead over it, and ``low`` and ``high`` are the ends
    of a 95% interval, from Nadeau and Bengio's corrected t statistic.
    """
    tuner = RPSACV(**options)
    task = Task.of(tuner, views, y, sample_weight, triplets=triplets, pairs=pairs)
    if isinstance(methods, Mapping) and methods:
        reference = next(iter(methods)) if reference is None else reference
    else:
        names = [methods] if isinstance(methods, str) else methods or applicable(task)
        methods = {name: name for name in names}
    methods = {name: _checked(name, method, task) for name, method in methods.items()}
    check_choice(reference, "reference", [None, *methods])
    folds = task.folds(
        check_count(n_splits, "n_splits", minimum=2), tuner.hold_out, tuner.random_state
    )
    rows = [
        row._replace(model=None)
        for train, test in tqdm(folds, "folds", disable=not tuner.progress)
        for row in score_methods(methods, train, test, tuner)
    ]
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    table = by_method.agg(
        score=("score", lambda own: own.mean(skipna=False)),
        std=("score", "std"),
        seconds=("seconds", "mean"),
        settings=("settings", list),
    )
    if reference is not None:
        scores = pd.DataFrame(by_method["score"].agg(list).to_dict())
        table = table.join(paired_differences(scores, reference))
    measure = getattr(task.measure, "__name__", "mean average precision").replace("_", " ")
    table.attrs = {"measure": _MEASURES.get(task.kind, measure), "reference": reference}
    return table.sort_values("score", ascending=False, kind="stable")


def paired_differences(scores: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each column's mean lead over the reference in k folds (the rows), with a 95% interval.

    The folds share training rows, so the variance of the mean is not s^2 / k. The correction takes
    it to be s^2 (1 / k + n_test / n_train), and in k folds that ratio is 1 / (k - 1).
    """
    leads, k = scores.sub(scores[reference], axis=0), len(scores)
    mean, error = leads.mean(skipna=False), leads.std(skipna=False) * np.sqrt(1 / k + 1 / (k - 1))
    half = stats.t.ppf(0.975, k - 1) * error
    return pd.DataFrame({"difference": mean, "low": mean - half, "high": mean + half})


def _checked(name: str, method: Any, task: Task) -> Any:
    """The name of a built-in row, or an estimator with the list of its grid's settings."""
    if isinstance(method, str):
        check_choice(method, "each of methods, for these data,", applicable(task))
        return method
    model, grid = method if isinstance(method, tuple) else (method, {})
    if not isinstance(model, CommonSpaceEstimator):
        raise TypeError(f"{name!r} must be an estimator such as RPSA or LCFS, got {model!r}")
    lacks_y = isinstance(model, LCFS) and (task.study.y is None or not task.study.paired)
    if lacks_y or isinstance(model, RPSA) != bool(task.study.given):
        raise ValueError(f"{name!r}: {type(model).__name__} does not learn from these {task.kind}")
    model._check_labels(task.study)
    options = list(ParameterGrid(grid))
    for settings in options:  # so that a misspelt name fails before any fit
        clone(model).set_params(**settings)
    return model, options


def applicable(task: Task) -> list[str]:
    """The names of the methods that can learn from a task."""
    paired = task.study.paired and len(task.views) > 1
    classes = task.kind == "classes" and not task.study.labels()[0].multiple
    names = [] if task.study.is_measured else ["RPSA"]
    names += ["LCFS"] * (task.kind in ("classes", "measurements") and task.study.paired)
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


def score_methods(
    methods: Mapping[str, Any], train: Task, test: Task, tuner: SelfTuning
) -> list[Scored]:
    """Tune each method on one task, and score it on another. Built-in rows pay for one screen."""
    began = perf_counter()
    built_in = any(isinstance(method, str) for method in methods.values())
    shared = tuner.screened(train) if built_in else tuner.validation(train)
    screening, rows = perf_counter() - began, []
    for name, method in methods.items():
        began = perf_counter()
        validation = replace(
            shared, candidates=list(shared.candidates), trials=list(shared.trials), errors=[]
        )
        try:
            if isinstance(method, str):
                began -= screening * (method not in (NO_LEARNING, CHANCE))
                with ignoring_warnings():
                    model, settings = _tune(method, validation, train, tuner)
            else:
                model, settings = _tune_on_grid(method[0], method[1], validation, train)
            score = _score(model, test)
        except ValueError as error:
            warn(f"{name} has no score, since it failed in a fold: {error}")
            model, score, settings = None, np.nan, {}
        rows.append(Scored(name, score, perf_counter() - began, settings, model))
    return rows


def _tune_on_grid(model: Any, options: Any, validation: Validation, train: Task) -> tuple[Any, Any]:
    """A user's estimator, fitted with the best of its grid's settings, and those settings."""
    models, chosen = [clone(model).set_params(**settings) for settings in options], 0
    if len(models) > 1:
        validation.run([partial(_score_option, k, own) for k, own in enumerate(models)])
        if validation.errors or (best := validation.best("fit")) is None:
            raise validation.failure()
        chosen = best.settings["option"]
    return models[chosen]._fit(train.prepare(models[chosen])), options[chosen]


def _score_option(option: int, model: Any, train: Task, test: Task) -> Scores:
    return [({"option": option}, _score(clone(model)._fit(train.prepare(model)), test))]


def _tune(name: str, validation: Validation, train: Task, tuner: SelfTuning) -> tuple[Any, Any]:
    """A method's model, fitted with its best settings, and those settings."""
    if name == CHANCE:
        return None, {}
    if name in _SELF_TUNING:
        fitted = _SELF_TUNING[name](**tuner.get_params()).fit_task(train, validation)
        return fitted.best_estimator_, fitted.best_params_
    if name == NO_LEARNING:
        model = baselines.NoLearning()
        paths = [Path({"preprocessing": how}) for how in (None, "scale", tuner.preprocessing)]
    else:
        model, steps, _ = _BASELINES[name]
        paths = [Path(own, steps) for own in _baseline_maps(validation, train, tuner)]
    model = clone(model).set_params(random_state=tuner.random_state)
    follow(validation, model, *paths)
    best = validation.best("fit", where=lambda own: name != NO_LEARNING or not own["n_components"])
    if best is None:
        raise validation.failure()
    return model.set_params(**best.settings)._fit(train.prepare(model)), best.settings


def _baseline_maps(screened: Validation, train: Task, tuner: SelfTuning) -> list[dict[str, Any]]:
    """Both scalings and the screen's best kernel. Very wide views are first reduced."""
    maps = [{"preprocessing": tuner.preprocessing}, {"preprocessing": "scale"}]
    found = map(candidates.without_coordinates, candidates.screened(screened))
    maps += [own for own in found if own not in maps]
    if max(np.shape(X)[1] for X in train.views) <= 2 * tuner.max_items:
        return maps
    return [own if "kernel" in own else own | {"coordinates": "pca"} for own in maps]


def _score(model: Any, test: Task) -> float:
    if model is None:  # with every item at one point all rankings tie, which scores as chance
        return test.score([np.ones((len(rows), 1)) for rows in test.study.rows], "euclidean")
    return test.score(model._embed_study(test.study), model.metric)
