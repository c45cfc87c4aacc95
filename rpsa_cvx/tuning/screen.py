"""Choose the scaling, the kernel and the ridge by the coordinates alone, with no convex solve.

One decomposition of each view serves every ridge, so this costs about what one fit costs.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx import baselines, metrics
from rpsa_cvx.data.columns import learnt_columns
from rpsa_cvx.data.views import check_view
from rpsa_cvx.estimator.base import checked_views
from rpsa_cvx.estimator.coordinates import (
    canonical_directions,
    class_directions,
    class_probabilities,
)
from rpsa_cvx.estimator.features import principal_axes, scale_and_map, usual_power
from rpsa_cvx.rpsa.estimator import RPSA
from rpsa_cvx.tuning.folds import Task

RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
FIRST_WIDTHS = (0.5, 2.0)
N_LANDMARKS = 1000
_POWERS = (0.5, 1.0, 2.0, 4.0)
_MAX_KERNEL_ENTRIES = 2e7  # of a sparse view's landmarks, which become dense
_MAX_CHI2_COLUMNS = 300  # that kernel has no matrix product to lean on


def feature_maps(task: Task, kernels: bool) -> list[dict[str, Any]]:
    """The scalings and kernels to try first."""
    views, _, _ = checked_views(task.study)
    scalings = [{"preprocessing": name} for name in ("standardize", "scale")]
    if not kernels or max(X.shape[1] for X in views) * N_LANDMARKS > _MAX_KERNEL_ENTRIES:
        return scalings
    mapped = [own | {"kernel": "rbf"} for own in scalings]
    if all(
        not sparse.issparse(X) and X.min() >= 0 and X.shape[1] <= _MAX_CHI2_COLUMNS for X in views
    ):
        mapped.append({"preprocessing": "scale", "kernel": "chi2"})
    widths = ({"kernel_width": width, "n_landmarks": N_LANDMARKS} for width in FIRST_WIDTHS)
    return scalings + [own | width for width, own in product(widths, mapped)]


def neighbouring_widths(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The same map with the next wider and the next narrower kernel."""
    if "kernel" not in settings:
        return []
    own = {key: settings[key] for key in ("preprocessing", "kernel", "n_landmarks")}
    place = WIDTHS.index(settings["kernel_width"])
    return [
        own | {"kernel_width": WIDTHS[p]} for p in (place - 1, place + 1) if 0 <= p < len(WIDTHS)
    ]


def screen(
    settings: dict[str, Any],
    train: Task,
    test: Task,
    seed: int,
    nonlinear: bool,
    thorough: bool = False,
) -> list[tuple[dict[str, Any], float]]:
    """Score the canonical coordinates of one feature map on one fold, at each ridge.

    ``thorough`` adds the outermost ridges, each power and each distance. ``nonlinear`` adds
    class coordinates.
    """
    kind: Any = RPSA if train.supervision else baselines.NoLearning
    model = kind(**settings, coordinates="canonical", random_state=seed)
    views, names, columns = checked_views(train.study)
    maps, features = scale_and_map(model, views, names, together=False)
    axes = principal_axes(model, features, len(features), together=False)
    relevance = model._relevance(train.study, train.supervision)
    scores = [
        replace(own, coordinates=along.basis).embed(
            check_view(learnt_columns(X, learnt, name), name), None, name
        )
        for own, along, X, learnt, name in zip(maps, axes, test.views, columns, names, strict=True)
    ]
    results, powers = [], _POWERS if thorough else (usual_power(relevance),)
    distances = metrics.METRICS if thorough else ("cosine",)
    for ridge in RIDGES if thorough else RIDGES[1:-1]:
        found = canonical_directions(axes, relevance, ridge, powers, model.n_coordinates)
        for power, directions in zip(powers, found, strict=True):
            embeddings = [np.asarray(Z @ W) for Z, W in zip(scores, directions, strict=True)]
            tried = {
                "coordinates": "canonical",
                "coordinate_ridge": ridge,
                "coordinate_power": power,
            }
            results += [
                (settings | tried | {"metric": m}, test.score(embeddings, m)) for m in distances
            ]
        if nonlinear and train.kind == "classes":
            both = zip(scores, class_directions(axes, relevance, ridge), strict=True)
            embeddings = [class_probabilities(Z @ W) for Z, W in both]
            tried = {"coordinates": "classes", "coordinate_ridge": ridge}
            results += [
                (settings | tried | {"metric": m}, test.score(embeddings, m)) for m in distances
            ]
    return results
