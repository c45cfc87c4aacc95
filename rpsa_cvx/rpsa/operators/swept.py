"""Sums over all triplets of an anchor from its sorted distances, without visiting any triplet.

Triplet (i, j, k) falls short by ``s = (d_ij + margin) - d_ik``. Sort ``d_ij + margin`` over the
relevant j. Each irrelevant k then violates a tail of that list, which one search finds and
prefix sums add up. Each triplet pulls with ``v = clip(s / width, 0, cap)``: a width of zero is the
hinge, and a larger one smooths it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rpsa_cvx._utils.blas import single_threaded_blas
from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx._utils.threads import compiled, in_parallel
from rpsa_cvx.data.all_triplets import EXCLUDED, AllTriplets, AnchorBlock
from rpsa_cvx.rpsa.operators.listed import laplacian_form
from rpsa_cvx.rpsa.operators.span import Span

T = TypeVar("T")

_CELLS = 8  # for each threshold, so that a cell seldom holds two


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
    # Their product is a distance without |z_i|^2, which no margin has.
    left = np.column_stack([-2 * signs * Z, np.ones(len(Z), Z.dtype)])
    right = np.column_stack([Z, np.einsum("ij,ij->i", Z, signs * Z)])

    def task(part: int, n_parts: int) -> tuple[Array, T]:
        sums, state, scratch = np.zeros(4), empty(), np.empty(0)
        for block in blocks[part::n_parts]:
            (anchors, gallery), grades = _item_rows(span, block), triplets.grades(block)
            if len(scratch) < 2 * grades.size:  # fresh memory costs as much as the products do
                scratch = np.empty(2 * grades.size)
            distances, edges = scratch[: 2 * grades.size].reshape(2, *grades.shape)
            np.matmul(left[anchors], right[gallery].T, out=distances)
            edges.fill(0)
            for grade in range(1, grades.max() + 1):
                members, thresholds = _relevant(distances, grades, grade, ramp.margin)
                thresholds.sort(axis=1)
                _pull(distances, grades, grade, members, thresholds, *ramp, edges, sums)
            sums[2] += inner(edges, distances)
            collect(state, block, edges)
        return sums, state

    with single_threaded_blas():
        results = in_parallel(task, work=10 * triplets.n_distances)
    return Sums(*np.sum([sums for sums, _ in results], axis=0)), [state for _, state in results]


@compiled
def _relevant(
    distances: Array, grades: IntArray, grade: int, margin: float
) -> tuple[IntArray, Array]:
    """Each anchor's items j of this grade, and their ``d_ij + margin``, padded with infinity."""
    most = 0
    for row in grades:
        count = 0
        for j in range(len(row)):
            count += row[j] == grade
        most = max(most, count)
    members = np.empty((len(grades), most + 1), np.uint32)
    thresholds = np.full((len(grades), most + 2), np.inf)
    for i in range(len(grades)):
        own, found, place = grades[i], members[i], np.uint64(0)
        for j in range(len(own)):
            found[place] = j
            place += np.uint64(own[j] == grade)
        for j in range(place):
            thresholds[i, j] = distances[i, found[j]] + margin
    return members, thresholds


@compiled
def _cell(value: float, first: float, density: float, last: float) -> np.uint32:
    """The place of a value on an even grid. It never falls as the value rises."""
    place = (value - first) * density
    return np.uint32(min(place, last) if place > 0 else 0.0)


@compiled
def _index(near: Array, n_near: int, starts: IntArray) -> tuple[float, float, float]:
    """Lay a grid over sorted thresholds, and put in ``starts`` how many lie before each cell."""
    n_cells, spread = _CELLS * n_near, near[n_near - 1] - near[0]
    grid = near[0], n_cells / spread if spread > 1e-290 else 1.0, float(n_cells)
    starts[: n_cells + 2] = 0
    for j in range(n_near):
        starts[_cell(near[j], *grid) + np.uint32(1)] += 1
    total = np.uint32(0)
    for cell in range(n_cells + 2):
        total += starts[cell]
        starts[cell] = total
    return grid


@compiled
def _count_up_to(
    near: Array, starts: IntArray, grid: Any, values: Array, shift: float, counts: IntArray
) -> None:
    """How many thresholds are at most each shifted value. Only its own cell is searched."""
    for k in range(len(values)):
        counts[k] = _cell(values[k] + shift, *grid)
    for k in range(len(values)):
        value, cell = values[k] + shift, counts[k]
        count = starts[cell] + np.uint32(near[starts[cell]] <= value)
        if near[count] <= value:
            end = starts[cell + np.uint32(1)]
            while count < end:
                middle = (count + end) >> np.uint32(1)
                below = near[middle] <= value
                count, end = (middle + np.uint32(1), end) if below else (count, middle)
        counts[k] = count


@compiled
def _pull(
    distances: Array,
    grades: IntArray,
    grade: int,
    members: IntArray,
    thresholds: Array,
    margin: float,
    width: float,
    cap: float,
    edges: Array,
    sums: Array,
) -> None:
    """Add the pulls of this grade's triplets to the edges (i, k), and take them off the (i, j)."""
    n_items, size = distances.shape[1], thresholds.shape[1]
    items, queries = np.empty(n_items, np.uint32), np.empty(n_items)
    breaks = np.empty(n_items, np.uint8)  # whether an item is the far end of a triplet that pulls
    low, starts = np.empty(n_items, np.uint32), np.empty(_CELLS * size, np.uint32)
    high = np.empty(n_items, np.uint32) if width > 0 else low
    steepness = 1 / width if width > 0 else 0.0
    first, second = np.zeros(size), np.zeros(size)  # prefix sums of the thresholds and squares
    changes = np.empty((size, 2))  # in a relevant item's pull, as a line in its threshold
    for i in range(len(distances)):
        near, row, own, edge = thresholds[i], distances[i], grades[i], edges[i]
        n_near = np.searchsorted(near, np.inf)
        if n_near == 0:
            continue
        origin = near[n_near // 2]  # measuring from here keeps the prefix sums accurate
        for j in range(n_near):
            first[j + 1] = first[j] + (near[j] - origin)
            second[j + 1] = second[j] + (near[j] - origin) ** 2
        grid = _index(near, n_near, starts)

        count, farthest = np.uint64(0), near[n_near - 1]
        for k in range(n_items):
            breaks[k] = (own[k] > EXCLUDED) & (own[k] < grade) & (row[k] < farthest)
        for k in range(n_items):  # without a branch, since it could not be predicted
            items[count] = k
            count += np.uint64(breaks[k])
        for k in range(count):
            queries[k] = row[items[k]]
        _count_up_to(near, starts, grid, queries[:count], 0.0, low)
        if cap == np.inf:
            high[:count] = n_near
        elif width > 0:
            _count_up_to(near, starts, grid, queries[:count], width * cap, high)

        changes[:] = 0
        pull = squared_pull = on_ramp = 0.0
        for k in range(count):
            lo, hi, d = low[k], high[k], queries[k] - origin
            capped, ramped, ramp_sum = n_near - float(hi), float(hi - lo), first[hi] - first[lo]
            v = capped + steepness * (ramp_sum - ramped * d)
            squares = second[hi] - second[lo] - d * (2 * ramp_sum - ramped * d)
            edge[items[k]] += v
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
        for k in range(n_near):
            queries[k] = row[members[i, k]] + margin
        _count_up_to(near, starts, grid, queries[:n_near], 0.0, low)
        for k in range(n_near):
            j = int(low[k]) - 1
            edge[members[i, k]] -= changes[j, 0] + changes[j, 1] * (near[j] - origin)
