"""Choose the scaling, the kernel and the ridge by the coordinates alone, with no convex solve.

One decomposition of each view serves every ridge, so this costs about what one fit costs.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx import metrics
from rpsa_cvx.data.columns import learnt_columns
from rpsa_cvx.data.views import check_view
from rpsa_cvx.estimator.base import checked_views
from rpsa_cvx.estimator.coordinates import (
    canonical_directions,
    class_directions,
    class_probabilities,
)
from rpsa_cvx.estimator.features import MAP_SETTINGS, FeatureSettings, usual_power
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.validation import Scores, Settings, Validation

RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
FIRST_WIDTHS = (0.5, 2.0)
N_LANDMARKS = 1000
_POWERS = (0.5, 1.0, 2.0, 4.0)
_MAX_KERNEL_ENTRIES = 2e7  # of a sparse view's landmarks, which become dense
_MAX_CHI2_COLUMNS = 300  # that kernel has no matrix product to lean on
# One fold of so many items tells the feature maps apart, and only the best go on to the others.
_TELLING_FOLD, _FINALISTS = 150, 2


def screen(
    validation: Validation, task: Task, preprocessing: str, kernels: bool, seed: int
) -> None:
    """Score the coordinates alone: every feature map roughly, and then the best thoroughly."""

    def run(on: Validation, maps: list[Settings], share: float, thorough: bool = False) -> None:
        on.run([partial(_score_map, own, seed, kernels, thorough) for own in maps], "screen", share)

    first = validation
    if validation.folds[0][1].n_items >= _TELLING_FOLD and kernels:
        first = replace(validation, folds=validation.folds[:1], candidates=[])
    maps, tried = _first_maps(task, preprocessing, kernels), []
    while maps:  # follow the kernel's width for as long as that helps
        run(first, maps, share=0.3)
        tried += maps
        best = _ranked_maps(first)[:1]
        maps = [own for m in best for own in _neighbouring_widths(m) if own not in tried]
    if first is not validation:
        ranked = _ranked_maps(first)
        linear = [own for own in ranked[_FINALISTS:] if "kernel" not in own]
        validation.ran_out |= first.ran_out
        run(validation, ranked[:_FINALISTS] + linear[:1], share=0.4)
    run(validation, _ranked_maps(validation)[:1], share=0.5, thorough=True)


def _ranked_maps(validation: Validation) -> list[Settings]:
    ranked = sorted(validation.candidates, key=lambda candidate: -candidate.merit)
    maps = [{k: v for k, v in c.settings.items() if k in MAP_SETTINGS} for c in ranked]
    return list({repr(sorted(own.items())): own for own in maps}.values())


def _first_maps(task: Task, preprocessing: str, kernels: bool) -> list[Settings]:
    """The scalings and kernels to try first."""
    views, _, _ = checked_views(task.study)
    scalings = [{"preprocessing": name} for name in (preprocessing, "scale")]
    if not kernels or max(X.shape[1] for X in views) * N_LANDMARKS > _MAX_KERNEL_ENTRIES:
        return scalings
    mapped = [own | {"kernel": "rbf"} for own in scalings]
    if all(
        not sparse.issparse(X) and X.min() >= 0 and X.shape[1] <= _MAX_CHI2_COLUMNS for X in views
    ):
        mapped.append({"preprocessing": "scale", "kernel": "chi2"})
    widths = ({"kernel_width": width, "n_landmarks": N_LANDMARKS} for width in FIRST_WIDTHS)
    return scalings + [own | width for width, own in product(widths, mapped)]


def _neighbouring_widths(settings: Settings) -> list[Settings]:
    """The same map with the next wider and the next narrower kernel."""
    if "kernel" not in settings:
        return []
    own = {key: settings[key] for key in ("preprocessing", "kernel", "n_landmarks")}
    place = WIDTHS.index(settings["kernel_width"])
    return [
        own | {"kernel_width": WIDTHS[p]} for p in (place - 1, place + 1) if 0 <= p < len(WIDTHS)
    ]


def _score_map(
    settings: Settings, seed: int, nonlinear: bool, thorough: bool, train: Task, test: Task
) -> Scores:
    """Score the canonical coordinates of one feature map on one fold, at each ridge.

    ``thorough`` adds the outermost ridges, each power and each distance. ``nonlinear`` adds
    class coordinates.
    """
    model = train.reader(**settings, coordinates="canonical", random_state=seed)
    views, names, columns = checked_views(train.study)
    maps, features = FeatureSettings.of(model).scale_and_map(views, names, together=False)
    axes = FeatureSettings.of(model).principal_axes(features, len(features), together=False)
    relevance = model._relevance(train.study, train.supervision)
    scores = [
        replace(own, coordinates=along.basis).embed(
            check_view(learnt_columns(X, learnt, name), name), None, name
        )
        for own, along, X, learnt, name in zip(maps, axes, test.views, columns, names, strict=True)
    ]
    results, powers = [], _POWERS if thorough else (usual_power(relevance),)

    def add(embeddings: list[Any], **tried: Any) -> None:
        for metric in metrics.METRICS if thorough else ("cosine",):
            results.append((settings | tried | {"metric": metric}, test.score(embeddings, metric)))

    for ridge in RIDGES if thorough else RIDGES[1:-1]:
        found = canonical_directions(axes, relevance, ridge, powers, model.n_coordinates)
        for power, directions in zip(powers, found, strict=True):
            embeddings = [np.asarray(Z @ W) for Z, W in zip(scores, directions, strict=True)]
            add(embeddings, coordinates="canonical", coordinate_ridge=ridge, coordinate_power=power)
        if nonlinear and train.kind == "classes":
            both = zip(scores, class_directions(axes, relevance, ridge), strict=True)
            embeddings = [class_probabilities(Z @ W) for Z, W in both]
            add(embeddings, coordinates="classes", coordinate_ridge=ridge)
    return results
