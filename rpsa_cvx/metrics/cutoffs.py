"""Measures at a cut-off in rank or in recall, and the curves that they trace.

The arguments that these share are described in :func:`mean_average_precision`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray, check_choice, check_count
from rpsa_cvx.data.names import join
from rpsa_cvx.metrics.ranks import Ranks
from rpsa_cvx.metrics.retrieval import NORMALIZATIONS, Rankings

_DEFAULT_SCOPES = 50


def mean_average_precision_at_k(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    k: int,
    metric: str = "cosine",
    *,
    normalization: str,
    **options: Any,
) -> float:
    """Return the mAP of the first ``k`` items, under a normalisation that must be named.

    The precisions at the hits among them are summed, and divided by the number of those hits
    (``normalization="hits"``), by the smaller of ``k`` and the number of relevant items
    (``"min"``), or by the number of relevant items (``"relevant"``). All three are in use.
    """
    check_choice(normalization, "normalization", NORMALIZATIONS)
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    k = rankings.distances.check_depth(k, "k")
    return float(rankings.mean(lambda ranks: ranks.average_precision_at(k, normalization)))


def hit_rate_at_k(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    k: int,
    metric: str = "cosine",
    **options: Any,
) -> float:
    """Return the share of queries with any relevant item among their first ``k``.

    Papers on image captions call this "Recall@k".
    """
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    k = rankings.distances.check_depth(k, "k")
    return float(rankings.mean(lambda ranks: ranks.any_hit_at(k)))


def recall_at_k(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    k: int,
    metric: str = "cosine",
    **options: Any,
) -> float:
    """Return the mean share of a query's relevant items that are among its first ``k``."""
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    k = rankings.distances.check_depth(k, "k")
    return float(rankings.mean(lambda ranks: ranks.hits_at(k) / ranks.n_relevant))


def recognition_rate(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    **options: Any,
) -> float:
    """Return the share of queries whose nearest gallery item is relevant: the hit rate at 1."""
    return hit_rate_at_k(queries, gallery, query_labels, gallery_labels, 1, metric, **options)


def rank_measures(
    queries: Any,
    gallery: Any,
    query_labels: Any = None,
    gallery_labels: Any = None,
    ks: Sequence[int] = (1, 5, 10),
    metric: str = "cosine",
    **options: Any,
) -> dict[str, float]:
    """Return the measures that papers on captions and translations report, from one ranking.

    All are of each query's first relevant item. ``"recall@k"`` is the share of queries that have it
    among their first k, as in :func:`hit_rate_at_k`. ``"median_rank"`` is its median rank, and
    ``"mrr"`` the mean of one over its rank. Without labels, query i matches gallery item i.

    Examples
    --------
    >>> rank_measures([[0.0], [5.0]], [[1.0], [9.5]], ks=[1], metric="euclidean")
    {'recall@1': 0.5, 'median_rank': 1.5, 'mrr': 0.75}
    """
    if query_labels is None and gallery_labels is None:
        query_labels, gallery_labels = pair_labels(queries, gallery)
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    ks = [check_count(k, "each k") for k in ks]

    def measure(ranks: Ranks) -> Array:
        return np.column_stack(
            [*map(ranks.any_hit_at, ks), ranks.first_rank(), ranks.reciprocal_rank()]
        )

    *recalls, ranks, reciprocals = rankings.scores(measure)[rankings.counted()].T
    measures = {f"recall@{k}": float(hits.mean()) for k, hits in zip(ks, recalls, strict=True)}
    median = float(np.median(np.where(ranks == 0, np.inf, ranks)))  # 0 marks nothing to find
    return measures | {"median_rank": median, "mrr": float(reciprocals.mean())}


def pair_labels(queries: Any, gallery: Any) -> tuple[IntArray, IntArray]:
    """A label for each item, in each input's own order of rows."""
    rows = join([queries, gallery], ["view 0 (the queries)", "view 1 (the gallery)"])[1]
    return np.argsort(rows[:, 0]), np.argsort(rows[:, 1])


def precision_scope_curve(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    *,
    scopes: Any = None,
    **options: Any,
) -> tuple[IntArray, Array]:
    """Return the scopes, and the mean precision among that many nearest items.

    By default there are up to 50 scopes, evenly spaced from 1 to the size of the gallery.
    """
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    if scopes is None:
        scopes = np.unique(np.linspace(1, rankings.distances.n_ranked, _DEFAULT_SCOPES).astype(int))
    scopes = np.asarray(scopes, dtype=object).ravel()
    if not len(scopes):
        raise ValueError("scopes is empty")
    scopes = np.array([rankings.distances.check_depth(scope, "a scope") for scope in scopes])
    hits = rankings.mean(lambda ranks: np.column_stack([ranks.hits_at(k) for k in scopes]))
    return scopes, hits / scopes


def precision_recall_curve(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    *,
    n_levels: int = 11,
    **options: Any,
) -> tuple[Array, Array]:
    """Return recall levels from 0 to 1, and the mean precision where each is first reached.

    Nothing is interpolated, so the curve may rise. Recall 0 is read at the first hit.
    """
    levels = np.linspace(0, 1, check_count(n_levels, "n_levels", minimum=2))
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    return levels, rankings.mean(lambda ranks: ranks.precision(n_levels))


def interpolated_precision_recall_curve(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    *,
    n_levels: int = 11,
    **options: Any,
) -> tuple[Array, Array]:
    """Return recall levels from 0 to 1, and the mean of the best precision at or beyond each.

    The mean of the 11 default values is the 11-point mAP.
    """
    levels = np.linspace(0, 1, check_count(n_levels, "n_levels", minimum=2))
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    return levels, rankings.mean(lambda ranks: ranks.interpolated_precision(n_levels))
