"""Fit a model along a path of settings, each fit starting from the last, and score every step."""

from collections.abc import Sequence
from functools import partial
from time import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from rpsa_cvx import metrics
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.validation import Scores, Settings, Validation

COMPONENTS = (2, 4, 8, 16, 32, 64, 128)
_SEARCH_TOL = 1e-2  # scores hardly change beyond it, and only the last fit is kept
_SOFTMAX_ROUNDS = 3  # a C at which the softmax takes longer has long stopped helping


class Path(NamedTuple):
    """Fits that share their features. Each step changes a few more settings of the last."""

    shared: Settings
    steps: Sequence[Settings] = ({},)


def follow(validation: Validation, model: Any, *paths: Path) -> None:
    """Make a candidate of every step of some paths."""
    validation.run([partial(_follow, model, path, validation.deadline) for path in paths])


def _follow(model: Any, path: Path, deadline: float, train: Task, test: Task) -> Scores:
    model, scores, settings = clone(model).set_params(**path.shared), [], path.shared
    is_convex = hasattr(model, "warm_start")
    if is_convex:
        model.set_params(warm_start=True, tol=max(model.tol, _SEARCH_TOL))
        model.max_iter = _SOFTMAX_ROUNDS if model.loss == "softmax" else None
    training = train.prepare(model)
    for step in path.steps:
        if time() > deadline:
            break
        if is_convex and deadline < np.inf:
            model.max_time = max(deadline - time(), 1e-3)
        settings = settings | step
        model.set_params(**sized(step, train))._fit(training)
        if is_convex and (time() > deadline or not model.solution_.converged):
            break
        scores += [(settings | own, score) for own, score in _score(model, test)]
    return scores


def sized(settings: Settings, task: Task) -> Settings:
    """Given triplets have no setting C, so turn it into the gammas that it stands for."""
    if "C" not in settings or not task.supervision:
        return settings
    items, C = task.study.views, settings["C"]
    total = sum(part.weights.sum() for part in items.comparisons)
    total = (task.supervision["triplets"].count if task.kind == "ratings" else total) or 1.0
    rest = {name: value for name, value in settings.items() if name != "C"}
    return {"gamma1": float(C * np.mean(items.lengths) / total), "gamma2": 0.01 * C} | rest


def _score(model: Any, test: Task) -> Scores:
    """One fit scores every distance, and every number of components."""
    whole = model._embed_study(test.study)
    rank = whole[0].shape[1] if model.projections_[0] is None else model.projections_[0].shape[1]
    # A fold's few classes can be told apart in fewer dimensions than new ones will need.
    counts = [k for k in COMPONENTS if test.new_classes <= k < rank and model._is_linear]
    most = model._embed_study(test.study, counts[-1]) if counts else []
    cuts = {None: whole} | {k: [Z[:, :k] for Z in most] for k in counts}
    if model.n_components is not None:  # it was fitted with these alone
        cuts = {model.n_components: whole} | {k: cuts[k] for k in counts if k < model.n_components}
    return [
        ({"n_components": k, "metric": metric}, test.score(embeddings, metric))
        for k, embeddings in cuts.items()
        for metric in metrics.METRICS
    ]
