"""Rank a few relevant items in a long gallery by counting the nearer ones, with no sort.

The distances come from products in float32, and one product serves both directions. Wherever its
rounding could change a count, the two items are measured again in float64.
"""

from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.threads import compiled
from rpsa_cvx.data.labels import Labels
from rpsa_cvx.metrics.distances import Distances

Counts = tuple[IntArray, IntArray, IntArray]  # the arguments of Ranks.from_counts

_FEW_RELEVANT, _LONG_GALLERY = 8, 4000
_TILE = 1000  # rows of each side, whose product stays in the processor's cache
_ROUNDING, _UNDERFLOW = float(np.finfo(np.float32).eps), 1e-30


def relevant_pairs(queries: Labels, gallery: Labels) -> sparse.csr_array | None:
    """Which items share a label with each query, if they are few enough to be worth counting."""
    if len(gallery) <= _LONG_GALLERY:
        return None
    own, theirs = _members(queries), _members(gallery)
    return own @ theirs.T if (own @ theirs.sum(axis=0)).max() <= _FEW_RELEVANT else None


def count_nearer(table: Distances, pairs: sparse.csr_array, both_ways: bool) -> list[Counts]:
    """For each query's relevant items in order, count the items nearer and those as near.

    With ``both_ways``, do so too with the gallery's items as the queries.
    """
    cosine, sides = table.metric == "cosine", (table.queries, table.items)
    if table.exclude_self:
        pairs = sparse.triu(pairs, 1) + sparse.tril(pairs, -1)
    centre = 0.0 if cosine else np.median(table.items[:_TILE], axis=0)
    left, right = (_rough(X, centre, cosine, first) for X, first in zip(sides, (1, 0), strict=True))
    tallies = [_Tally(*sides, pairs.tocsr(), left, cosine)]
    tallies += [_Tally(*sides[::-1], pairs.T.tocsr(), right, cosine)] if both_ways else []
    tile = np.empty(_TILE**2, np.float32)
    for i, j in product(range(0, len(left), _TILE), range(0, len(right), _TILE)):
        a, b = left[i : i + _TILE], right[j : j + _TILE]
        keys = np.matmul(a, b.T, out=tile[: len(a) * len(b)].reshape(len(a), len(b)))
        if table.exclude_self and i == j:
            np.fill_diagonal(keys, np.inf)
        tallies[0].add(keys, i, j)
        if both_ways:
            tallies[1].add(np.ascontiguousarray(keys.T), j, i)
    return [(np.diff(own.starts), own.before, own.size) for own in tallies]


def _members(labels: Labels) -> sparse.csr_array:
    if labels.multiple:
        return sparse.csr_array(labels.codes)
    entries = np.ones(len(labels)), (np.arange(len(labels)), labels.codes)
    return sparse.csr_array(entries, shape=(len(labels), len(labels.classes)))


def _rough(X: Array, centre: Array | float, cosine: bool, first: int) -> Array:
    """Rows whose products, a first side's with a second's, are -cos or the squared distance."""
    rough = np.zeros((len(X), X.shape[1] + 2), np.float32)
    rows = np.subtract(X, centre, out=rough[:, 2:], casting="same_kind")
    squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    if cosine:  # rows were rescaled, so only a zero row is shorter than 1
        rows *= (-1 if first else 1) / np.sqrt(np.maximum(squares, 1))[:, None]
    else:
        rows *= -2 if first else 1
        rough[:, first], rough[:, 1 - first] = squares, 1
    return rough


class _Tally:
    """One direction's counts. Query i owns the places from ``starts[i]`` to ``starts[i + 1]``."""

    def __init__(
        self, queries: Array, items: Array, pairs: sparse.csr_array, rough: Array, cosine: bool
    ) -> None:
        self.starts, self._sides = pairs.indptr.astype(np.intp), (queries, items, cosine)
        owners = np.repeat(np.arange(len(queries)), np.diff(self.starts))
        keys = _keys(*self._sides, owners, pairs.indices.astype(np.intp))
        self._owners, self._keys = owners, (keys := keys[np.lexsort((keys, owners))])
        if cosine:
            lengths = np.sqrt(np.maximum(np.einsum("ij,ij->i", queries, queries), 1))
            middle, reach = keys / lengths[owners], 1.0
        else:  # an item that is about so far from the query cannot be much longer than it
            middle, reach = keys, (2 * np.sqrt(rough[owners, :2].prod(axis=1)) + np.sqrt(keys)) ** 2
        # A sum of n products errs by at most n / 2 roundings of their total size. Allow twice that.
        error = (rough.shape[1] + 8) * _ROUNDING * reach + _UNDERFLOW
        self._doubtful = np.array([middle - error, middle + error], np.float32)
        self.before, self.size = np.zeros((2, len(keys)), np.intp)

    def add(self, rough: Array, first_query: int, first_item: int) -> None:
        """Count in a tile of rough keys."""
        places, items = _count(rough, self.starts[first_query:], self._doubtful, self.before)
        keys = _keys(*self._sides, self._owners[places], first_item + items)
        np.add.at(self.before, places[keys < self._keys[places]], 1)
        np.add.at(self.size, places[keys == self._keys[places]], 1)


@compiled
def _keys(queries: Array, items: Array, cosine: bool, rows: IntArray, columns: IntArray) -> Array:
    """They rise with the distance. Copies of an item tie, and so do codes at equal distances."""
    keys = np.empty(len(rows))
    for n in range(len(rows)):
        query, item, total, squares = queries[rows[n]], items[columns[n]], 0.0, 0.0
        for c in range(len(item)):
            total += query[c] * item[c] if cosine else (query[c] - item[c]) ** 2
            squares += item[c] ** 2
        keys[n] = -total / np.sqrt(max(squares, 1.0)) if cosine else total
    return keys


@compiled
def _count(rough: Array, starts: IntArray, doubtful: Array, before: IntArray) -> Any:
    """Add the items that are surely nearer to ``before``, and return the doubtful ones."""
    places, items = [], []
    for i in range(len(rough)):
        row = rough[i]
        for place in range(starts[i + 1] - 1, starts[i] - 1, -1):
            low, high = doubtful[0, place], doubtful[1, place]
            surely = perhaps = np.int32(0)
            for j in range(len(row)):
                surely = np.int32(surely + (row[j] < low))
                perhaps = np.int32(perhaps + (row[j] <= high))
            if not perhaps:  # so none is as near as the nearer relevant items either
                break
            before[place] += surely
            for j in range(len(row) if perhaps > surely else 0):
                if low <= row[j] <= high:
                    places.append(place)
                    items.append(j)
    return np.array(places), np.array(items)
