"""Sums over all triplets of an anchor from its sorted distances, without visiting any triplet.

Triplet (i, j, k) falls short by ``s = (d_ij + margin) - d_ik``. Sort ``d_ij + margin`` over the
relevant j. Each irrelevant k then violates a tail of that list, which one binary search finds and
prefix sums add up. Each triplet pulls with ``v = clip(s / width, 0, cap)``: a width of zero is the
hinge, and a larger one smooths it.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rpsa_cvx._utils.blas import single_threaded_blas
from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.data.all_triplets import EXCLUDED, AllTriplets, AnchorBlock
from rpsa_cvx.rpsa.operators.listed import laplacian_form
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.threads import compiled, in_parallel

T = TypeVar("T")


class Ramp(NamedTuple):
    """How a triplet's pull v grows with its shortfall."""

    margin: float
    width: float
    cap: float


class Sums(NamedTuple):
    """Sums over all triplets."""

    pull: float  # of v
    squared_pull: float  # of v^2
    pulled_margin: float  # of v m
    on_ramp: float  # the number of triplets with 0 < v < cap

    def loss(self, ramp: Ramp) -> float:
        """The sum of the losses whose slopes are the pulls."""
        return max(
            ramp.margin * self.pull - self.pulled_margin - ramp.width * self.squared_pull / 2, 0.0
        )


def totals(span: Span, triplets: AllTriplets, Z: Array, ramp: Ramp, signs: Array) -> Sums:
    """The sums alone, with each column of Z counting in the distances by its sign."""
    return _sweep(span, triplets, Z, ramp, lambda: None, lambda *_: None, signs)[0]


def gradient(span: Span, triplets: AllTriplets, Z: Array, ramp: Ramp) -> tuple[Sums, Array]:
    """The sums, and the loss's gradient in Z."""

    def collect(G: Array, block: AnchorBlock, edges: Array) -> None:
        anchors, gallery = _item_rows(span, block)
        edges = edges.astype(Z.dtype, copy=False)
        G[anchors] += edges @ Z[gallery]
        G[gallery] += edges.T @ Z[anchors] - edges.sum(axis=0)[:, None] * Z[gallery]

    sums, parts = _sweep(span, triplets, Z, ramp, lambda: np.zeros_like(Z), collect)
    return sums, 2 * np.sum(parts, axis=0)


def adjoint(span: Span, triplets: AllTriplets, Z: Array, ramp: Ramp) -> tuple[Sums, Array]:
    """The sums, and ``sum_t v_t C_t``."""

    def collect(state: tuple[Array, Array], block: AnchorBlock, edges: Array) -> None:
        (degrees, products), (a, g, rows) = state, block
        degrees[span.rows[g]] += edges.sum(axis=0)
        # An anchor's own edges cancel only up to rounding, which the features' offset magnifies.
        degrees[span.rows[a]][rows] += edges.sum(axis=1)
        chain = [span.features[a][rows].T, edges, span.features[g]]
        products[span.columns[a], span.columns[g]] += np.linalg.multi_dot(chain)

    def empty() -> tuple[Array, Array]:
        return np.zeros(span.n_items), np.zeros((span.order, span.order))

    sums, parts = _sweep(span, triplets, Z, ramp, empty, collect)
    degrees, products = (np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True))
    return sums, laplacian_form(span, degrees, products)


def mean_scatter(span: Span, triplets: AllTriplets) -> Array:
    """The mean of ``C(anchor, item)`` (Eq. 6) over all anchors and their galleries."""
    degrees, products = np.zeros(span.n_items), np.zeros((span.order, span.order))
    totals = [X.sum(axis=0) for X in span.features]
    for a, g, rows in triplets.anchors:
        anchors = span.features[a][rows]
        degrees[span.rows[a]][rows] += len(span.features[g])
        degrees[span.rows[g]] += len(anchors)
        products[span.columns[a], span.columns[g]] += np.outer(anchors.sum(axis=0), totals[g])
    return laplacian_form(span, degrees, products) / triplets.n_distances


def _item_rows(span: Span, block: AnchorBlock) -> tuple[slice, slice]:
    first = span.rows[block.anchor_view].start
    return slice(first + block.rows.start, first + block.rows.stop), span.rows[block.gallery_view]


def _sweep(
    span: Span,
    triplets: AllTriplets,
    Z: Array,
    ramp: Ramp,
    empty: Callable[[], T],
    collect: Callable[[T, AnchorBlock, Array], None],
    signs: Array | float = 1.0,
) -> tuple[Sums, list[T]]:
    """Hand each block's Laplacian weights to ``collect``, with one state per thread."""
    blocks = list(triplets.blocks())
    squares = np.einsum("ij,ij->i", Z, signs * Z)

    def task(part: int, n_parts: int) -> tuple[Array, T]:
        sums, state = np.zeros(4), empty()
        for block in blocks[part::n_parts]:
            anchors, gallery = _item_rows(span, block)
            # These lack |z_i|^2, which no margin has.
            distances = ((-2 * signs * Z[anchors]) @ Z[gallery].T).astype(np.float64, copy=False)
            distances += squares[gallery]
            grades, edges = triplets.grades(block), np.zeros_like(distances)
            for grade in range(1, grades.max() + 1):
                thresholds = _relevant(distances, grades, grade, ramp.margin)
                thresholds.sort(axis=1)
                _pull(distances, grades, grade, thresholds, *ramp, edges, sums)
            sums[2] += inner(edges, distances)
            collect(state, block, edges)
        return sums, state

    with single_threaded_blas():
        results = in_parallel(task, work=10 * triplets.n_distances)
    return Sums(*np.sum([sums for sums, _ in results], axis=0)), [state for _, state in results]


@compiled
def _relevant(distances: Array, grades: IntArray, grade: int, margin: float) -> Array:
    """Each anchor's ``d_ij + margin`` at this grade, padded with infinity to a power of two."""
    most = 0
    for row in grades:
        count = 0
        for item_grade in row:
            count += item_grade == grade
        most = max(most, count)
    size = 1
    while size <= most:
        size *= 2
    thresholds = np.full((len(grades), size), np.inf)
    for i in range(len(grades)):
        count = 0
        for j in range(grades.shape[1]):
            thresholds[i, count] = distances[i, j] + margin
            count += grades[i, j] == grade
        thresholds[i, count] = np.inf
    return thresholds


@compiled
def _count_up_to(thresholds: Array, values: Array, shift: float, counts: IntArray) -> None:
    """Binary searches in step with each other and without branches, so that they vectorise."""
    counts[:] = 0
    step = np.uint64(len(thresholds) // 2)
    while step:
        last = step - np.uint64(1)
        for k in range(len(values)):
            counts[k] += step * np.uint64(thresholds[counts[k] + last] <= values[k] + shift)
        step >>= np.uint64(1)


@compiled
def _pull(
    distances: Array,
    grades: IntArray,
    grade: int,
    thresholds: Array,
    margin: float,
    width: float,
    cap: float,
    edges: Array,
    sums: Array,
) -> None:
    """Add the pulls of this grade's triplets to the edges (i, k), and take them off the (i, j)."""
    n_items, size = distances.shape[1], thresholds.shape[1]
    queries, low = np.empty(n_items), np.empty(n_items, np.uint64)
    high = np.empty(n_items, np.uint64) if width > 0 else low
    steepness = 1 / width if width > 0 else 0.0
    first, second = np.zeros(size), np.zeros(size)  # prefix sums of the thresholds and squares
    changes = np.empty((size, 2))  # in a relevant item's pull, as a line in its threshold
    for i in range(len(distances)):
        near = thresholds[i]
        n_near = np.searchsorted(near, np.inf)
        if n_near == 0:
            continue
        origin = near[n_near // 2]  # measuring from here keeps the prefix sums accurate
        for j in range(n_near):
            first[j + 1] = first[j] + (near[j] - origin)
            second[j + 1] = second[j] + (near[j] - origin) ** 2
        for k in range(n_items):
            queries[k] = distances[i, k] + (margin if grades[i, k] == grade else 0.0)
        _count_up_to(near, queries, 0.0, low)
        if cap == np.inf:
            high[:] = n_near
        elif width > 0:
            _count_up_to(near, queries, width * cap, high)

        changes[:] = 0
        pull = squared_pull = on_ramp = 0.0
        for k in range(n_items):
            if EXCLUDED < grades[i, k] < grade:
                lo, hi, d = low[k], high[k], queries[k] - origin
                capped, ramped, ramp_sum = n_near - float(hi), float(hi - lo), first[hi] - first[lo]
                v = capped + steepness * (ramp_sum - ramped * d)
                squares = second[hi] - second[lo] - d * (2 * ramp_sum - ramped * d)
                edges[i, k] += v
                pull += v
                squared_pull += capped + steepness**2 * squares
                on_ramp += ramped
                changes[lo, 0] -= steepness * d
                changes[lo, 1] += steepness
                changes[hi, 0] += steepness * d + 1
                changes[hi, 1] -= steepness
        sums[0] += pull
        sums[1] += squared_pull
        sums[3] += on_ramp

        for j in range(1, n_near):
            changes[j, 0] += changes[j - 1, 0]
            changes[j, 1] += changes[j - 1, 1]
        for k in range(n_items):
            if grades[i, k] == grade:
                j = int(low[k] - np.uint64(1))
                edges[i, k] -= changes[j, 0] + changes[j, 1] * (near[j] - origin)
