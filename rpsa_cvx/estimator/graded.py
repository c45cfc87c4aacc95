"""Rank correlation, which scores a common space against ratings or measurements.

Each query ranks a gallery by distance, and Spearman's coefficient compares that ranking with the
right one. The score is the mean over the queries: 1 at best, and 0 by chance.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.study import Study
from rpsa_cvx.estimator.scoring import directions
from rpsa_cvx.metrics.distances import Distances


def is_graded(triplets: Any) -> bool:
    """Whether these are the triplets of a table of ratings."""
    return isinstance(triplets, AllTriplets) and triplets.labels is None


def rating_correlation(embeddings: Sequence[Array], ratings: Any, metric: str) -> float:
    """The queries are the attributes' codes. The higher an item's rating, the nearer it belongs."""
    if not is_graded(ratings):
        raise ValueError("a rank correlation needs AllTriplets.graded, with every item rated")
    ratings.check_lengths([len(Z) for Z in embeddings])
    (block,) = ratings.anchors
    codes, items = embeddings[block.anchor_view][block.rows], embeddings[block.gallery_view]
    search = Distances(codes, items, metric, exclude_self=False)
    return _mean_correlation(search, lambda rows: -ratings.grades(block)[rows])


def measurement_correlation(embeddings: Sequence[Array], study: Study, metric: str) -> float:
    """Each view queries each other. Items belong as near as their measurements are (Euclidean)."""
    assert study.values is not None
    Y = [study.values[items] for items in study.items]
    scores = [
        _mean_correlation(
            Distances(embeddings[q], embeddings[g], metric, q == g), partial(_apart, Y[q], Y[g])
        )
        for q, g in directions(len(Y))
        if len(Y[q]) and len(Y[g])
    ]
    return float(np.mean(scores))


def _apart(queries: Array, gallery: Array, rows: slice) -> Array:
    return cdist(queries[rows], gallery)


def _mean_correlation(search: Distances, right_distances: Callable[[slice], Any]) -> float:
    correlations: list[float] = []
    for rows, keys in search.blocks():
        ranked = np.isfinite(keys)  # all but a query's own row
        found, right = (
            rankdata(own[ranked].reshape(len(keys), -1), axis=1) - (search.n_ranked + 1) / 2
            for own in (keys, right_distances(rows)[:, search.order])
        )
        # Ranks that all tie are all zero. Found, they score 0; if right, there is nothing to score.
        spread = np.sqrt((found**2).sum(axis=1) * (right**2).sum(axis=1))
        scores = (found * right).sum(axis=1) / np.where(spread > 0, spread, 1)
        correlations.extend(scores[right.any(axis=1)])
    if not correlations:
        raise ValueError("the items all have the same ratings, so there is no order to score")
    return float(np.mean(correlations))
