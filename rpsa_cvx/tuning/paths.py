"""Fit a model along a path of settings, each fit starting from the last, and score every step."""

from collections.abc import Callable, Sequence
from functools import partial
from time import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array
from rpsa_cvx.estimator import Training
from rpsa_cvx.estimator.coordinates import class_probabilities
from rpsa_cvx.estimator.features import SUPERVISED, FeatureSettings
from rpsa_cvx.estimator.preprocessing import FeatureMap
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.screen import on_principal_axes
from rpsa_cvx.tuning.validation import Scores, Settings, Validation

COMPONENTS = (2, 4, 8, 16, 32, 64, 128)
_SEARCH_TOL = 1e-2  # scores hardly change beyond it, and only the last fit is kept
LEVEL = 0.002  # scores that differ by less neither rise nor fall
_FAR_BEHIND = 0.1  # the best score on the same fold
_RACE_TRIPLETS = 200_000  # for a shared map, which has to list them
_SOFTMAX_ROUNDS = 3  # a C at which the softmax takes longer has long stopped helping
Embed = Callable[[int | None], list[Array]]  # from a number of components


class Path(NamedTuple):
    """Fits that share their features. Each step changes a few more settings of the last."""

    shared: Settings
    steps: Sequence[Settings] = ({},)


class LCFSAlongPath(LCFS):
    """LCFS for one training set, whose factorisations serve every lambda."""

    _problem: Any = None

    def formulate(self, training: Training) -> Any:
        """The last problem with the present lambdas."""
        last = self._problem or super().formulate(training)
        self._problem = last.replace(lambda1=self.lambda1, lambda2=self.lambda2)
        return self._problem


def follow(validation: Validation, model: Any, *paths: Path, races: bool = False) -> None:
    """Make a candidate of every step of some paths, or in a race a trial, up to each one's peak."""
    run, lead, share = validation.run, None, 1.0
    if races:  # with time left for the other folds
        run, share = validation.try_out, 0.7
        lead = max((trial.mean for trial in validation.trials), default=-np.inf)
    run([partial(_follow, model, path, validation.deadline, lead) for path in paths], share=share)


def _follow(
    model: Any,
    path: Path,
    deadline: float,
    lead: float | None,
    train: Task,
    test: Task,
    only: list[Settings] | None = None,
) -> Scores:
    """Score a path on one fold. In a race, ``lead`` is the best score on the first so far."""
    model, settings = clone(model).set_params(**path.shared), path.shared
    is_convex = hasattr(model, "warm_start")
    if is_convex:
        model.set_params(warm_start=True, tol=max(model.tol, _SEARCH_TOL))
        model.max_iter = _SOFTMAX_ROUNDS if model.loss == "softmax" else None
    if lead is not None and path.shared.get("shared_map"):
        model.triplets = _RACE_TRIPLETS
    (training, embed), scores, bests = _prepared(model, train, test), [], []
    for step in path.steps:
        settings = settings | step
        wanted = only and [own for own in only if own.items() >= settings.items()]
        if wanted == [] or time() > deadline:
            continue
        if is_convex and deadline < np.inf:
            model.max_time = max(deadline - time(), 1e-3)
        model.set_params(**sized(settings, train))._fit(training)
        if is_convex and (time() > deadline or not model.solution_.converged):
            break
        found = _score(model, embed, test, settings, wanted)
        scores += found
        bests.append(max(score for _, score in found))
        if lead is not None and not only and _has_peaked(bests, lead, model.coordinates):
            break
    return scores


def _has_peaked(scores: list[float], lead: float, coordinates: str | None) -> bool:
    """Whether a path with these scores so far is unlikely to win at a later step."""
    if len(scores) < 2:
        return False
    # Raw features may pick up after a level start. Screened ones start near their best.
    least_gain = LEVEL if coordinates in SUPERVISED else -LEVEL
    return scores[-1] < max(max(scores[:-1]) + least_gain, lead - _FAR_BEHIND)


def _prepared(model: Any, train: Task, test: Task) -> tuple[Training, Embed]:
    """A model's training set, and what embeds the test rows once it is fitted.

    Screened coordinates are read off the screen's decomposition, and taken as plain features.
    """
    if model.coordinates not in SUPERVISED:
        return train.prepare(model), partial(model._embed_study, test.study)
    study = model._usable(train.study)
    axes, held_out = on_principal_axes(model, study, train, test)
    directions = FeatureSettings.of(model)._directions(axes, study, together=False)
    last = class_probabilities if model.coordinates == "classes" else np.asarray
    features = [last(own.scores @ W) for own, W in zip(axes, directions, strict=True)]
    held_out = [last(Z @ W) for Z, W in zip(held_out, directions, strict=True)]
    maps = [FeatureMap(X.shape[1], None, None, None) for X in features]
    training = Training(features, maps, study, [None] * len(maps), study.given)
    return model._with_offsets(training), partial(model.transform, held_out)


def sized(settings: Settings, task: Task) -> Settings:
    """Given triplets have no setting C, so turn it into the gammas that it stands for."""
    if "C" not in settings or not task.study.given:
        return settings
    items, C = task.study.views, settings["C"]
    total = sum(part.weights.sum() for part in items.comparisons)
    total = (task.study.given["triplets"].count if task.kind == "ratings" else total) or 1.0
    rest = {name: value for name, value in settings.items() if name != "C"}
    return {"gamma1": float(C * np.mean(items.lengths) / total), "gamma2": 0.01 * C} | rest


def _score(
    model: Any, embed: Embed, test: Task, settings: Settings, only: list[Settings] | None
) -> Scores:
    """One fit scores every distance, and every number of components."""
    whole = embed(None)
    rank = whole[0].shape[1] if model.projections_[0] is None else model.projections_[0].shape[1]
    # A fold's few classes can be told apart in fewer dimensions than new ones will need.
    counts = [k for k in COMPONENTS if test.new_classes <= k < rank and model._is_linear]
    counts = [k for k in counts if k < (model.n_components or rank)]  # it may have these alone
    tried = only or [
        settings | {"n_components": k, "metric": metric}
        for k in (model.n_components, *counts)
        for metric in metrics.METRICS
    ]
    cuts = {own["n_components"] for own in tried} - {model.n_components}
    most = embed(max(cuts)) if cuts else []
    embeddings = {model.n_components: whole} | {k: [Z[:, :k] for Z in most] for k in cuts}
    return [(own, test.score(embeddings[own["n_components"]], own["metric"])) for own in tried]
