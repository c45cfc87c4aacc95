"""Retrieval measures over all directions between views, on rows that are matched by name."""

from collections.abc import Callable, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.labels import Labels, encode_labels, labels_per_view
from rpsa_cvx.data.study import Study, match
from rpsa_cvx.metrics.retrieval import both_ways, mean_average_precision


def directions(n_views: int) -> list[tuple[int, int]]:
    """Each view as the queries with each other as the gallery. One view queries itself."""
    return list(permutations(range(n_views), 2)) or [(0, 0)]


def scored_study(estimator: Any, views: Any, y: Any) -> Study:
    """Match test rows as the estimator matches training rows, and keep those that have a label."""
    settings = {
        name: getattr(estimator, name)
        for name in ("unmatched", "unlabeled", "targets")
        if hasattr(estimator, name)
    }
    learnt = getattr(estimator, "minus_one_is_class_", None)  # a few test rows may not tell
    study = match(views, y, **settings, minus_one_is_class=learnt).only_labeled()
    if study.y is None and (len(study.rows) == 1 or not study.paired):
        raise ValueError("y is required, unless there are paired views to match with each other")
    return study


def mean_over_directions(
    measure: Callable[..., Any], embeddings: Sequence[Array], y: Any, **options: Any
) -> Any:
    """Average a retrieval measure over ordered pairs of views, or leave one out within one view."""
    labels = labels_per_view(y, [len(Z) for Z in embeddings])
    sides = list(zip(embeddings, labels, strict=True))
    filled = [side for side in sides if len(side[0])]
    if measure is mean_average_precision and len(filled) > 1:
        couples = combinations(filled, 2)
        return float(np.mean([both_ways(A, B, a, b, **options) for (A, a), (B, b) in couples]))
    return _mean(measure, sides, sides, exclude_self=len(sides) == 1, **options)


def mean_against_gallery(
    measure: Callable[..., Any],
    queries: tuple[Study, Sequence[Array]],
    gallery: tuple[Study, Sequence[Array]],
    **options: Any,
) -> Any:
    """The same, with the gallery's rows from another study. Each is given with its embeddings."""
    if queries[0].y is None or gallery[0].y is None:
        raise ValueError("scoring against another gallery needs the labels of both")
    labels: list[Labels] = encode_labels([*_targets(queries[0]), *_targets(gallery[0])])
    sides = list(zip([*queries[1], *gallery[1]], labels, strict=True))
    return _mean(measure, sides[: len(queries[1])], sides[len(queries[1]) :], **options)


def _targets(study: Study) -> list[Any]:
    """Each view's labels as they were given. A view with no row borrows some that go unused."""
    own = [study.keep(present).targets() for present in study.present.T]
    own = own if study.paired else [targets[v] for v, targets in enumerate(own)]
    return [
        y if len(rows) else next(filter(len, own)) for y, rows in zip(own, study.rows, strict=True)
    ]


def _mean(
    measure: Callable[..., Any], queries: list[Any], gallery: list[Any], **options: Any
) -> Any:
    """Each of ``queries`` and ``gallery`` has every view's embeddings and labels."""
    couples = [(*queries[q], *gallery[g]) for q, g in directions(len(queries))]
    values = [measure(Q, G, a, b, **options) for Q, a, G, b in couples if len(Q) and len(G)]
    if not values:
        raise ValueError("no two views both have a row to score")
    if isinstance(values[0], dict):
        return {name: float(np.mean([own[name] for own in values])) for name in values[0]}
    return float(np.mean(values))
