"""Where the relevant items stand in some rankings, and the measures that follow from that.

Tied items come in every order with equal probability, and each measure is an expectation over
those orders.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, gammaln

from rpsa_cvx._utils.checks import Array, IntArray


@dataclass(frozen=True, eq=False)
class Ranks:
    """The groups of tied items that hold a relevant one, by query and then by distance.

    Every query has at least one group, and an item that ties with nothing is a group of one.

    Attributes
    ----------
    n_relevant : array of shape (n_queries,)
    first : array of shape (n_queries,)
        Each query's nearest group.
    before, hits_before : arrays of shape (n_groups,)
        How many items, and how many relevant items, are nearer than the group.
    size, hits : arrays of shape (n_groups,)
        How many items, and how many relevant items, are in it.
    """

    n_relevant: NDArray[Any]
    first: NDArray[Any]
    before: NDArray[Any]
    hits_before: NDArray[Any]
    size: NDArray[Any]
    hits: NDArray[Any]

    @classmethod
    def of(cls, keys: Array, relevant: NDArray[np.bool_], n_relevant: IntArray) -> "Ranks":
        """Rank each row of ``keys``, which is overwritten. ``n_relevant`` counts in each row."""
        return cls.from_counts(n_relevant, *_count_by_sorting(keys, relevant))

    @classmethod
    def from_counts(cls, n_relevant: IntArray, before: IntArray, size: IntArray) -> "Ranks":
        """Build from, for each query's relevant items in order, the items nearer and as near."""
        n_relevant = n_relevant[n_relevant > 0]
        offsets = np.cumsum(n_relevant) - n_relevant
        position = np.arange(len(before)) - np.repeat(offsets, n_relevant)
        if size.max() == 1:
            return cls(n_relevant, offsets, before, position, size, size)
        starts = np.flatnonzero((position == 0) | (before != np.roll(before, 1)))
        return cls(
            n_relevant,
            first=np.searchsorted(starts, offsets),
            before=before[starts],
            hits_before=position[starts],
            size=size[starts],
            hits=np.diff(starts, append=len(before)),
        )

    def average_precision(self, interpolation: str | None) -> Array:
        """Each query's AP over the whole gallery."""
        if interpolation == "11point":
            return self.interpolated_precision(11).mean(axis=1)
        sums = _precision_sum(self.before, self.hits_before, self.size, self.hits, self.size)
        return np.add.reduceat(sums, self.first) / self.n_relevant

    def average_precision_at(self, k: int, normalization: str) -> Array:
        """The precisions at each query's hits among the first ``k``, summed and normalised."""
        seen = self._seen(k)
        sums = _precision_sum(self.before, self.hits_before, self.size, self.hits, seen)
        if normalization != "hits":
            divisor = np.minimum(self.n_relevant, k if normalization == "min" else np.inf)
            return np.add.reduceat(sums, self.first) / divisor
        whole = seen == self.size
        settled = np.add.reduceat(sums * whole, self.first)
        scores = settled / np.maximum(np.add.reduceat(self.hits * whole, self.first), 1)
        # Where rank k cuts a group, the divisor is random too: average over its possible values.
        for group in np.flatnonzero((seen > 0) & ~whole):
            query = np.searchsorted(self.first, group, side="right") - 1
            n, r, m, h = self.size[group], self.hits[group], seen[group], self.hits_before[group]
            found = np.arange(max(0, m - (n - r)), min(m, r) + 1)
            total = settled[query] + _precision_sum(self.before[group], h, m, found, m)
            scores[query] = _hypergeometric(found, n, r, m) @ (total / np.maximum(h + found, 1))
        return scores

    def hits_at(self, k: int) -> Array:
        """The number of relevant items among each query's first ``k``."""
        return np.add.reduceat(self.hits * self._seen(k) / self.size, self.first)

    def any_hit_at(self, k: int) -> Array:
        """The probability that each query's first ``k`` items hold a relevant one."""
        n, r, m = self.size[self.first], self.hits[self.first], self._seen(k)[self.first]
        return np.where(m > 0, 1 - _hypergeometric(0, n, r, m), 0.0)

    def first_rank(self) -> Array:
        """The rank of each query's first relevant item, counted from 1."""
        return (self.before + (self.size + 1) / (self.hits + 1))[self.first]

    def reciprocal_rank(self) -> Array:
        """One over that rank."""
        before, n, r = (column[self.first] for column in (self.before, self.size, self.hits))
        scores = 1 / (before + 1.0)
        for q in np.flatnonzero(n > r):
            misses = np.arange(n[q] - r[q] + 1)
            chances = _hypergeometric(0, n[q], r[q], misses) * r[q] / (n[q] - misses)
            scores[q] = chances @ (1 / (before[q] + misses + 1))
        return scores

    def precision(self, n_levels: int) -> Array:
        """Shape (n_queries, n_levels): precision where recall first reaches each level."""
        return self._reach_levels(n_levels)[1]

    def interpolated_precision(self, n_levels: int) -> Array:
        """Shape (n_queries, n_levels): the best precision at that recall or beyond."""
        groups, on_arrival = self._reach_levels(n_levels)
        # Precision is monotone within a group, so the best is on arrival or at a group's end.
        at_ends = (self.hits_before + self.hits) / (self.before + self.size)
        until_next = np.maximum.reduceat(at_ends, groups.ravel()).reshape(groups.shape)
        return np.maximum(on_arrival, np.maximum.accumulate(until_next[:, ::-1], axis=1)[:, ::-1])

    def _seen(self, k: int) -> IntArray:
        return np.clip(k - self.before, 0, self.size)

    def _reach_levels(self, n_levels: int) -> tuple[IntArray, Array]:
        """The group in which each level of recall is reached, and the precision there."""
        steps = n_levels - 1
        wanted = self.n_relevant[:, None] * np.arange(n_levels)  # hits times steps: a whole number
        offsets = (np.cumsum(self.n_relevant) - self.n_relevant)[:, None]
        groups = np.searchsorted(np.cumsum(self.hits), offsets + _ceil_ratio(wanted, steps))
        n, r, h = self.size[groups], self.hits[groups], self.hits_before[groups]
        seen = _ceil_ratio((wanted - steps * h) * n, steps * r)
        return groups, (h + seen * r / n) / (self.before[groups] + seen)


def _count_by_sorting(keys: Array, relevant: NDArray[np.bool_]) -> Any:
    """For each row's relevant items in order, count the items nearer and those as near.

    Each key's last bit, a rounding error, is made to say whether its item is relevant, since
    sorting values is several times as fast as ``argsort``.
    """
    keys += np.finfo(np.float64).tiny  # or -0.0 and 0.0 would differ in their bits
    bits, n = keys.reshape(-1).view(np.int64), keys.shape[1]
    bits &= ~1
    bits |= relevant.ravel()
    keys.sort(axis=1)
    places = np.flatnonzero((bits.astype(np.uint8) & 1).view(bool))
    bits &= ~1
    begins = np.ones(len(bits) + 1, dtype=bool)  # a group of ties
    np.not_equal(bits[1:], bits[:-1], out=begins[1:-1])
    begins[::n] = True
    if begins.all():
        return places - places // n * n, np.ones_like(places)
    edges, groups = np.flatnonzero(begins), np.cumsum(begins)[places]
    first = edges[groups - 1]
    return first % n, edges[groups] - first


def _precision_sum(before: Any, hits_before: Any, size: Any, hits: Any, seen: Any) -> Array:
    """The expected sum of the precisions at the hits among a group's first ``seen`` places.

    Place j holds a hit with probability ``hits / size``, and then each earlier place of the group
    holds one with probability s = (hits - 1) / (size - 1), so the precision there is
    (hits_before + 1 + s (j - 1)) / (before + j). The sum over j is closed in harmonic numbers.
    """
    if np.max(size) == 1:
        return hits * seen * (hits_before + 1) / (before + 1)
    s = (hits - 1) / np.maximum(size - 1, 1)
    harmonic = seen / (before + 1)
    if np.any(seen > 1):
        harmonic = np.where(seen > 1, digamma(before + seen + 1) - digamma(before + 1), harmonic)
    return hits / size * ((hits_before + 1 - s * (before + 1)) * harmonic + s * seen)


def _hypergeometric(found: Any, size: Any, hits: Any, seen: Any) -> Array:
    """The probability of ``found`` hits among the first ``seen`` places of a group."""

    def log_choose(n: Any, k: Any) -> Array:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    ways = log_choose(hits, found) + log_choose(size - hits, seen - found)
    return np.exp(ways - log_choose(size, seen))


def _ceil_ratio(numerator: Any, denominator: Any) -> IntArray:
    """Divide and round up, to at least 1: recall 0 is read at the first hit."""
    return np.maximum(-(-numerator // denominator), 1)
