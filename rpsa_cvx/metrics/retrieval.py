"""Mean average precision, its chance level, and the loop over queries behind every measure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray, check_choice, warn
from rpsa_cvx.data.labels import read_labels
from rpsa_cvx.data.names import labels_for, take_rows
from rpsa_cvx.data.views import check_view
from rpsa_cvx.metrics.counting import Counts, count_nearer, relevant_pairs
from rpsa_cvx.metrics.distances import BLOCK_ENTRIES, Distances
from rpsa_cvx.metrics.ranks import Ranks

INTERPOLATIONS = (None, "11point")
NORMALIZATIONS = ("hits", "min", "relevant")
_CHANCE_DRAWS = 2000


@dataclass(frozen=True)
class RetrievalResult:
    """The mAP of one direction of retrieval, with every convention behind it.

    Attributes
    ----------
    mean_average_precision : float
    chance : float
        The same measure for a random ranking.
    n_queries, n_gallery : int
    n_without_relevant : int
        Queries with no relevant item in the gallery, treated as ``no_relevant`` says.
    metric, interpolation, k, normalization, no_relevant, exclude_self
        As given to :func:`evaluate_retrieval`.
    ties : str
        Always ``"expected"``: the expectation over the orders of tied items.
    """

    mean_average_precision: float
    chance: float
    n_queries: int
    n_gallery: int
    n_without_relevant: int
    metric: str
    interpolation: str | None
    k: int | None
    normalization: str | None
    no_relevant: str
    exclude_self: bool
    ties: str = "expected"

    def __str__(self) -> str:
        name = "11-point mAP" if self.interpolation else "mAP"
        if self.k:
            name += f" at {self.k} (normalization {self.normalization!r})"
        text = (
            f"{name} {self.mean_average_precision:.4f} (chance {self.chance:.4f}), {self.metric}, "
            f"{self.n_queries:,} queries, {self.n_gallery:,} gallery items"
        )
        if self.n_without_relevant:
            fate = "scored 0" if self.no_relevant == "zero" else "skipped"
            text += f", {self.n_without_relevant:,} with no relevant item {fate}"
        return text


class Rankings:
    """Checked inputs, and the loop over blocks of queries that every measure shares."""

    def __init__(
        self,
        queries: Any,
        gallery: Any,
        query_labels: Any,
        gallery_labels: Any,
        metric: str,
        *,
        exclude_self: bool = False,
        no_relevant: str = "zero",
        unlabeled: Any = None,
    ) -> None:
        check_choice(no_relevant, "no_relevant", ("zero", "skip"))
        self.no_relevant = no_relevant
        sides, names = [queries, gallery], ["query_labels", "gallery_labels"]
        matrices = [check_view(queries, "queries"), check_view(gallery, "gallery")]
        given = zip(
            sides, (query_labels, gallery_labels), ("queries", "gallery"), names, strict=True
        )
        labels = read_labels([labels_for(*own) for own in given], names, unlabeled)
        for name, own, X in zip(names, labels, matrices, strict=True):
            if len(own) != X.shape[0]:
                raise ValueError(f"{name} has {len(own)} labels for {X.shape[0]} items")
        known = [np.flatnonzero(own.compared) for own in labels]
        if exclude_self and len(labels[0]) == len(labels[1]):
            known = [np.flatnonzero(labels[0].compared & labels[1].compared)] * 2
        queries, gallery = map(take_rows, matrices, known)
        self.distances = Distances(queries, gallery, metric, exclude_self)
        self.query_labels = labels[0][known[0]]
        self.gallery_labels = labels[1][known[1]]
        self.pairs = relevant_pairs(self.query_labels, self.gallery_labels)
        self.counts: Counts | None = None
        self.n_relevant = np.zeros(len(self.query_labels), dtype=np.int64)

    def scores(self, measure: Callable[[Ranks], Array]) -> Array:
        """Measure each query, with 0 where nothing is relevant. Fills ``n_relevant``."""
        parts = [measure(ranks) for ranks in self._ranks()]
        if not parts:
            raise ValueError(
                "no query has a relevant item in the gallery; check that query_labels and "
                "gallery_labels name the classes in the same way"
            )
        if (self.n_relevant[self.n_relevant > 0] == self.distances.n_ranked).all():
            warn(
                f"all {self.distances.n_ranked} gallery item(s) are relevant to the queries, so "
                "any ranking is perfect and the score is NaN. Hold out more rows, or search the "
                "training rows with score(..., gallery=...) or model_selection.held_out_scorer"
            )
            parts = [np.full_like(part, np.nan, dtype=np.float64) for part in parts]
        scores = np.zeros((len(self.n_relevant), *parts[0].shape[1:]))
        scores[self.n_relevant > 0] = np.concatenate(parts)
        return scores

    def counted(self) -> Any:
        """Which queries enter a mean, once they have been scored."""
        return (self.n_relevant > 0) | (self.no_relevant == "zero")

    def mean(self, measure: Callable[[Ranks], Array]) -> Any:
        return self.scores(measure)[self.counted()].mean(axis=0)

    def _ranks(self) -> Iterator[Ranks]:
        if self.pairs is not None:
            counted = self.counts or count_nearer(self.distances, self.pairs, both_ways=False)[0]
            self.n_relevant[:] = counted[0]
            yield from [Ranks.from_counts(*counted)] if self.n_relevant.any() else ()
            return
        labels = self.gallery_labels[self.distances.order]
        for rows, keys in self.distances.blocks():
            relevant = self.query_labels[rows].relevant(labels)
            if self.distances.exclude_self:
                relevant &= keys < np.inf
            self.n_relevant[rows] = counts = np.count_nonzero(relevant, axis=1)
            if counts.any():
                yield Ranks.of(keys, relevant, counts)


def mean_average_precision(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    interpolation: str | None = None,
    **options: Any,
) -> float:
    """Rank the gallery for each query, and average the precision over the relevant items.

    Parameters
    ----------
    queries, gallery : arrays of shape (n_queries, d) and (n_gallery, d)
        Embeddings in the common space.
    query_labels, gallery_labels : vectors of classes, 0/1 matrices or lists of sets
        An item is relevant to a query when they share at least one label.
    metric : "cosine" or "euclidean"
    interpolation : None or "11point"
        ``None`` is the LCFS poster's mAP. ``"11point"`` is the RPSA paper's: the mean of the
        interpolated precision at recall 0, 0.1, ..., 1.
    **options
        Every retrieval measure takes these. ``exclude_self=True``: query i is gallery item i, and
        is left out of its own ranking. ``no_relevant``: a query with no relevant item scores 0
        (``"zero"``, the default) or is left out of the mean (``"skip"``). ``unlabeled``: rows with
        this label, by default -1, are left out on both sides. With NaN, -1 is a class.

    Examples
    --------
    Hits at ranks 1 and 3 give (1/1 + 2/3) / 2:

    >>> mean_average_precision([[0]], [[1], [2], [3]], ["a"], ["a", "b", "a"], "euclidean")
    0.8333...
    """
    check_choice(interpolation, "interpolation", INTERPOLATIONS)
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    return float(rankings.mean(lambda ranks: ranks.average_precision(interpolation)))


def both_ways(
    left: Any,
    right: Any,
    left_labels: Any,
    right_labels: Any,
    metric: str = "cosine",
    interpolation: str | None = None,
    **options: Any,
) -> list[float]:
    """The mAP with each side as the queries in turn, from the same products where that pays."""
    check_choice(interpolation, "interpolation", INTERPOLATIONS)
    there = Rankings(left, right, left_labels, right_labels, metric, **options)
    back = Rankings(right, left, right_labels, left_labels, metric, **options)
    if there.pairs is not None and back.pairs is not None:
        there.counts, back.counts = count_nearer(there.distances, there.pairs, both_ways=True)
    measure = partial(Ranks.average_precision, interpolation=interpolation)
    return [float(rankings.mean(measure)) for rankings in (there, back)]


def evaluate_retrieval(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    interpolation: str | None = None,
    *,
    k: int | None = None,
    normalization: str | None = None,
    **options: Any,
) -> RetrievalResult:
    """Return the mAP in a record with its chance level, the counts and the conventions.

    The arguments are those of :func:`mean_average_precision`. With ``k`` and ``normalization``
    the measure is that of :func:`mean_average_precision_at_k`.
    """
    check_choice(interpolation, "interpolation", INTERPOLATIONS)
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    distances = rankings.distances
    if k is not None or normalization is not None:
        k = distances.check_depth(k, "k")
        check_choice(normalization, "normalization", NORMALIZATIONS)
        if interpolation:
            raise ValueError("11-point mAP ranks the whole gallery: give interpolation or k")

    def measure(ranks: Ranks) -> Array:
        if k and normalization:
            return ranks.average_precision_at(k, normalization)
        return ranks.average_precision(interpolation)

    score = float(rankings.mean(measure))
    n_relevant = rankings.n_relevant[rankings.counted()]
    return RetrievalResult(
        mean_average_precision=score,
        chance=_chance(n_relevant, distances.n_ranked, measure, interpolation),
        n_queries=len(distances.queries),
        n_gallery=len(distances.items),
        n_without_relevant=int((rankings.n_relevant == 0).sum()),
        metric=metric,
        interpolation=interpolation,
        k=k,
        normalization=normalization,
        no_relevant=rankings.no_relevant,
        exclude_self=bool(distances.exclude_self),
    )


def chance_level(
    query_labels: Any, gallery_labels: Any, interpolation: str | None = None, **options: Any
) -> float:
    """Return the mAP of a random ranking: exact if plain, from seeded draws if 11-point."""
    names = ["query_labels", "gallery_labels"]
    labels = read_labels([query_labels, gallery_labels], names, options.get("unlabeled"))
    queries, gallery = (np.arange(len(part))[:, None] for part in labels)  # any embedding will do
    return evaluate_retrieval(
        queries, gallery, labels[0], labels[1], "euclidean", interpolation, **options
    ).chance


def _chance(
    n_relevant: IntArray, n: int, measure: Callable[[Ranks], Array], interpolation: str | None
) -> float:
    """The mean of ``measure`` over random rankings of ``n`` items."""
    positive = np.sort(n_relevant[n_relevant > 0])
    if interpolation is None:  # one group of ties is every order at once
        hits, repeats = np.unique(positive, return_counts=True)
        zeros = np.zeros_like(hits)
        tied = Ranks(hits, np.arange(len(hits)), zeros, zeros, zeros + n, hits)
        return float(measure(tied) @ repeats / len(n_relevant))
    # Interpolation takes a maximum, so a random ranking scores more than the flat expected curve.
    rng = np.random.default_rng(0)
    draws = positive[((np.arange(_CHANCE_DRAWS) + 0.5) * len(positive) / _CHANCE_DRAWS).astype(int)]
    total, step = 0.0, max(1, BLOCK_ENTRIES // n)
    for start in range(0, len(draws), step):
        hits = draws[start : start + step]
        places = np.concatenate([np.sort(rng.choice(n, r, replace=False)) for r in hits])
        total += measure(Ranks.from_counts(hits, places, np.ones_like(places))).sum()
    return float(total / len(draws) * len(positive) / len(n_relevant))


def mean_average_precision_per_class(
    queries: Any,
    gallery: Any,
    query_labels: Any,
    gallery_labels: Any,
    metric: str = "cosine",
    interpolation: str | None = None,
    **options: Any,
) -> dict[Any, float]:
    """Return the mAP of each class's queries. A query with several labels counts in each."""
    check_choice(interpolation, "interpolation", INTERPOLATIONS)
    rankings = Rankings(queries, gallery, query_labels, gallery_labels, metric, **options)
    scores = rankings.scores(lambda ranks: ranks.average_precision(interpolation))
    scores, labels = scores[rankings.counted()], rankings.query_labels[rankings.counted()]
    rows, codes = np.nonzero(labels.codes) if labels.multiple else (slice(None), labels.codes)
    counts, sums = np.bincount(codes), np.bincount(codes, scores[rows])
    present = np.flatnonzero(counts)
    means = sums[present] / counts[present]
    return dict(zip(labels.classes[present].tolist(), means.tolist(), strict=True))
