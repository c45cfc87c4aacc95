"""Distances between embeddings, in blocks, with equal items exactly tied."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray, TooLargeError, check_choice, check_count
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import Comparisons, DistanceBounds, as_parts, in_order_of
from rpsa_cvx.data.views import check_view, check_views, to_dense

METRICS = ("cosine", "euclidean")
BLOCK_ENTRIES = 2**21
MAX_NEIGHBOURS = 500_000_000


class Distances:
    """Queries against a gallery that is sorted by content.

    BLAS rounds a product differently in different columns. Sorting gives it the same matrix
    whatever order the gallery came in, and copies of a row are given the key of the first.

    Attributes
    ----------
    queries, items : arrays of shape (n_queries, d) and (n_gallery, d)
        Rescaled, and in the caller's order.
    """

    def __init__(self, queries: Any, gallery: Any, metric: str, exclude_self: bool) -> None:
        check_choice(metric, "metric", METRICS)
        queries = to_dense(check_view(queries, "queries"))
        gallery = to_dense(check_view(gallery, "gallery"))
        if queries.shape[1] != gallery.shape[1]:
            raise ValueError(
                f"queries have {queries.shape[1]} columns and the gallery has {gallery.shape[1]}; "
                "transform both into the common space first"
            )
        if exclude_self and (len(queries) != len(gallery) or len(gallery) < 2):
            raise ValueError(
                "exclude_self needs query i to be gallery item i, and at least two items, but "
                f"there are {len(queries)} queries and {len(gallery)} gallery items"
            )
        self.metric, self.exclude_self = metric, exclude_self
        sides, self.unit = _rescale([queries, gallery], metric)
        self.queries, self.items = map(np.ascontiguousarray, sides)
        self.items += 0.0  # -0.0 becomes 0.0

    @property
    def n_ranked(self) -> int:
        """The items in each query's ranking."""
        return len(self.items) - bool(self.exclude_self)

    @cached_property
    def order(self) -> IntArray:
        """The caller's gallery row behind each column of :meth:`blocks`."""
        return np.argsort(self.items.view(f"V{self.items[0].nbytes}").ravel())

    def check_depth(self, k: Any, name: str) -> int:
        """Return a number of items that the gallery can supply."""
        if check_count(k, name) > self.n_ranked:
            raise ValueError(f"{name} is {k}, but the gallery has only {self.n_ranked} items")
        return int(k)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield some queries and their keys, which rise with distance; inf if excluded."""
        queries, gallery = self.queries, self.items[self.order]
        is_copy = np.append(False, (gallery[1:] == gallery[:-1]).all(axis=1))
        copies = np.flatnonzero(is_copy)
        originals = np.flatnonzero(~is_copy)[np.cumsum(~is_copy)[copies] - 1]
        if self.metric == "cosine":
            divisors = -_lengths(gallery)
        else:
            # Centring avoids cancellation, and a centre taken from the data keeps whole numbers
            # whole, so that codes at equal distances tie. The key is |g|^2 - 2 q'g.
            centre = np.partition(gallery, len(gallery) // 2, axis=0)[len(gallery) // 2]
            gallery = gallery - centre
            gallery = np.column_stack([-2 * gallery, (gallery**2).sum(axis=1)])
            queries = np.column_stack([queries - centre, np.ones(len(queries))])
        own_column = np.argsort(self.order)
        step = max(1, BLOCK_ENTRIES // len(gallery))
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            keys = queries[rows] @ gallery.T
            if self.metric == "cosine":
                keys /= divisors
            keys[:, copies] = keys[:, originals]
            if self.exclude_self:
                keys[np.arange(len(keys)), own_column[rows]] = np.inf
            yield rows, keys


def top_k(
    queries: Any, gallery: Any, k: int, metric: str = "cosine", *, exclude_self: bool = False
) -> tuple[IntArray, Array]:
    """Find each query's ``k`` nearest gallery items. Among tied items the lower row comes first.

    Parameters
    ----------
    queries, gallery : arrays of shape (n_queries, d) and (n_gallery, d)
    k : int
    metric : "cosine" or "euclidean"
        The cosine distance is 1 - cos, and 1 from a zero vector to anything.
    exclude_self : bool
        Query i is gallery item i, and does not retrieve itself.

    Returns
    -------
    indices, distances : arrays of shape (n_queries, k), nearest first

    Examples
    --------
    >>> top_k([[0.0]], [[5.0], [-1.0], [2.0]], 2, "euclidean")
    (array([[1, 2]]), array([[1., 2.]]))
    """
    table = Distances(queries, gallery, metric, exclude_self)
    k, n = table.check_depth(k, "k"), len(table.queries)
    if n * k > MAX_NEIGHBOURS:
        raise TooLargeError(
            f"{k:,} neighbours for each of {n:,} queries would take {16 * n * k / 1e9:,.0f} GB "
            f"(the limit is {MAX_NEIGHBOURS:,} in all); lower k or pass fewer queries at a time"
        )
    indices, distances = np.empty((n, k), dtype=np.intp), np.empty((n, k))
    for rows, keys in table.blocks():
        for query, row in enumerate(keys, rows.start):
            near = np.flatnonzero(row <= np.partition(row, k - 1)[k - 1])
            chosen = table.order[near[np.lexsort((table.order[near], row[near]))[:k]]]
            # Keys lose half the digits of a small distance, so measure the chosen few directly.
            exact = _paired_distances(table.queries[[query]], table.items[chosen], metric)
            best = np.lexsort((chosen, exact))
            indices[query], distances[query] = chosen[best], exact[best]
    return indices, distances * table.unit


def triplet_accuracy(
    embeddings: Any, triplets: Any, metric: str = "euclidean", *, weighted: bool = False
) -> float:
    """Return the share of triplets (i, j, k) with i nearer to j than to k. A tie counts half.

    Parameters
    ----------
    embeddings : list of arrays of shape (n_v, d)
        One per view, as ``transform`` returns them.
    triplets : Triplets, or an integer array of shape (K, 3)
        A bare array numbers the items through the views. Quadruplets count in the same way.
    metric : "euclidean" or "cosine"
    weighted : bool
        Count each triplet by its weight, such as the number of people who voted for it.

    Examples
    --------
    >>> from rpsa_cvx import Triplets
    >>> triplet_accuracy([[[0.0]], [[1.0], [-1.0], [3.0]]], Triplets([[0, 0, 2], [0, 0, 1]]))
    0.75
    """
    check_choice(metric, "metric", METRICS)
    views = [to_dense(view) for view in check_views(embeddings)]
    triplets = in_order_of(embeddings, triplets)
    widths, lengths = [view.shape[1] for view in views], [len(view) for view in views]
    if len(set(widths)) > 1:
        raise ValueError(
            f"embeddings have {widths} columns; transform the views into the common space first"
        )
    if any(isinstance(part, AllTriplets | DistanceBounds) for part in as_parts(triplets, lengths)):
        raise TypeError("triplets must be listed triplets or quadruplets")
    rows = Comparisons.of(triplets, lengths)
    indices, weights = rows.items, rows.weights if weighted else np.ones(len(rows.items))
    if not weights.any():
        raise ValueError("triplets is empty, so it has no accuracy")
    items = np.vstack(_rescale(views, metric)[0])
    balance, step = 0.0, max(1, BLOCK_ENTRIES // widths[0])
    for start in range(0, len(indices), step):
        block = slice(start, start + step)
        near, far = (
            _paired_distances(items[two[block, 0]], items[two[block, 1]], metric)
            for two in (rows.near, rows.far)
        )
        balance += float(np.sign(far - near) @ weights[block])
    return float(1 + balance / weights.sum()) / 2


def _rescale(arrays: list[Array], metric: str) -> tuple[list[Array], float]:
    """Bring entries to order 1 so that squares cannot overflow. Also return the new unit."""
    if metric == "cosine":  # multiples of a row become copies of it, and 0/1 codes stay as they are
        peaks = [np.abs(array).max(axis=1, keepdims=True) for array in arrays]
        return [a / np.where(p > 0, p, 1) for a, p in zip(arrays, peaks, strict=True)], 1.0
    exponent = np.frexp(max(np.abs(array).max() for array in arrays))[1]
    unit = float(np.ldexp(0.5, exponent))  # a power of two, so dividing by it is exact
    return [array / unit for array in arrays], unit


def _lengths(rows: Array) -> Array:
    """Norms of rescaled rows, with 1 for a zero row: it is then orthogonal to everything."""
    return np.maximum(np.linalg.norm(rows, axis=1), 1)


def _paired_distances(left: Array, right: Array, metric: str) -> Array:
    if metric == "euclidean":
        return np.linalg.norm(left - right, axis=1)
    return np.clip(1 - (left * right).sum(axis=1) / (_lengths(left) * _lengths(right)), 0, 2)
