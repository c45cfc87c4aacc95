"""Margins and their adjoint for a list of triplets, with no matrix or difference per triplet.

With ``A = W W'`` and ``Z = X W``, the margin ``<C_t, A>`` (Eq. 7) is a difference of two squared
distances between rows of Z. ``sum_t u_t C_t`` is ``X' L X``, where L is the Laplacian of the graph
with weight ``u_t`` on the edge (i, k) and ``-u_t`` on the edge (i, j).

A row of three items (i, j, k) has the edges (i, j) and (i, k). A row of four, a quadruplet
(a, b, c, d), has the edges (a, b) and (c, d).
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.threads import compiled, in_parallel, share
from rpsa_cvx.rpsa.operators import lanes
from rpsa_cvx.rpsa.operators.lanes import WIDTH, add_to, load, repeat, total
from rpsa_cvx.rpsa.operators.span import Span

_BLOCK_ENTRIES = 4_000_000
_LARGEST_COPY = 50_000_000  # entries of a gradient, of which each thread needs its own


def margins(Z: Array, triplets: IntArray) -> Array:
    """Each row's second squared distance less its first; Z comes from ``Span.embed``."""
    result = np.empty(len(triplets))

    def task(part: int, n_parts: int) -> None:
        mine = share(len(triplets), part, n_parts)
        _margins(Z, triplets[mine], result[mine])

    in_parallel(task, work=len(triplets) * Z.shape[1])
    return result


def adjoint(span: Span, triplets: IntArray, u: Array) -> Array:
    """``sum_t u_t C_t``, of shape (R, R)."""
    return scatter(span, triplets, u, signs=(-1.0, 1.0))


def scatter(span: Span, tuples: IntArray, weights: Array, signs: Sequence[float]) -> Array:
    """``sum_t weights_t sum_e signs_e C(edge e of row t)``, with C as in Eq. 6."""
    used = weights != 0
    if 4 * np.count_nonzero(used) < len(used):  # then copying them beats skipping the rest
        tuples, weights = tuples.compress(used, axis=0), weights[used]
    edges = tuples, np.require(weights, np.float64, ["C", "W"]), np.array(signs)
    degrees, linked = _degrees(*edges, _view_of_items(span))
    products = np.zeros((span.order, span.order))
    for a, b in combinations_with_replacement(range(len(span.features)), 2):
        if linked[a, b] or linked[b, a]:
            # An edge costs one row of the view that is summed, so sum the narrower.
            wide, narrow = sorted((a, b), key=lambda v: -span.features[v].shape[1])
            sums = _neighbors(span, edges, wide, narrow)
            products[span.columns[wide], span.columns[narrow]] = span.features[wide].T @ sums
    return laplacian_form(span, degrees, products)


def laplacian_form(span: Span, degrees: Array, products: Array) -> Array:
    """``X' L X`` from L's diagonal and ``X' E X``, where E holds each edge's weight once."""
    half = -products
    for X, rows, columns in zip(span.features, span.rows, span.columns, strict=True):
        if degrees[rows].any():
            half[columns, columns] += _weighted_gram(X, degrees[rows] / 2)
    return half + half.T


def _weighted_gram(X: Array, weights: Array) -> Array:
    """``X' diag(weights) X``. A matrix times its own transpose takes half the work of another."""
    if X.size <= _BLOCK_ENTRIES:
        return X.T @ (weights[:, None] * X)
    gram = np.zeros((X.shape[1], X.shape[1]))
    for sign in (-1, 1):
        for rows in np.array_split(np.flatnonzero(sign * weights > 0), X.size // _BLOCK_ENTRIES):
            block = X[rows]
            block *= np.sqrt(sign * weights[rows, None])
            gram += sign * (block.T @ block)
    return gram


def envelope(
    Z: Array,
    triplets: IntArray,
    costs: Array,
    offsets: Array,
    sharpness: float,
    cap: float,
    zeros: Callable[..., Array] = lanes.zeros,
) -> tuple[float, Array]:
    """A smoothed hinge and its gradient in Z, in one pass.

    Triplet t pulls with ``costs_t v_t``, where ``v_t = clip(x_t, 0, cap)`` and
    ``x_t = offsets_t - sharpness m_t``. The value is ``sum_t costs_t v_t (x_t - v_t / 2)``, which
    is ``sharpness`` times the function with that gradient.
    """

    def task(part: int, n_parts: int) -> tuple[float, Array]:
        mine = share(len(triplets), part, n_parts)
        G = (lanes.zeros if part else zeros)(len(Z), Z.shape[1], Z.dtype)
        return _envelope(Z, triplets[mine], costs[mine], offsets[mine], sharpness, cap, G), G

    work = len(triplets) * Z.shape[1] - Z.size if Z.size <= _LARGEST_COPY else 0
    (value, gradient), *others = in_parallel(task, work)
    for other_value, other_gradient in others:
        value += other_value
        gradient += other_gradient
    return value, gradient


def _neighbors(span: Span, edges: tuple[IntArray, Array, Array], a: int, b: int) -> Array:
    """``E X_b``: for each item of view a, the weighted sum of its neighbors in view b."""
    n_b, width = span.features[b].shape
    X_b, sums = span.features[b], lanes.zeros(len(span.features[a]), width)
    if width % WIDTH or not X_b.flags.writeable:  # numba would compile again for a read-only one
        X_b = lanes.zeros(n_b, width)
        X_b[:, :width] = span.features[b]

    def task(part: int, n_parts: int) -> None:
        mine = share(len(sums), part, n_parts)
        first = span.rows[a].start + mine.start
        _sum_neighbors(*edges, sums[mine], first, X_b, span.rows[b].start, a != b)

    in_parallel(task, work=len(edges[0]) * width)
    return sums[:, :width]


def _view_of_items(span: Span) -> IntArray:
    return np.repeat(np.arange(len(span.features)), [len(X) for X in span.features])


@compiled
def _margins(Z: Array, triplets: IntArray, result: Array) -> None:
    if triplets.shape[1] == 4:
        _quadruplet_margins(Z, triplets, result)
        return
    for t in range(len(triplets)):
        i, j, k = triplets[t, 0], triplets[t, 1], triplets[t, 2]
        terms = repeat(0.0)
        for c in range(0, Z.shape[1], WIDTH):
            near, far = load(Z, i, c) - load(Z, j, c), load(Z, i, c) - load(Z, k, c)
            terms = terms + (far - near) * (far + near)
        result[t] = total(terms)


@compiled
def _quadruplet_margins(Z: Array, rows: IntArray, result: Array) -> None:
    for t in range(len(rows)):
        terms = repeat(0.0)
        for c in range(0, Z.shape[1], WIDTH):
            near = load(Z, rows[t, 0], c) - load(Z, rows[t, 1], c)
            far = load(Z, rows[t, 2], c) - load(Z, rows[t, 3], c)
            terms = terms + (far - near) * (far + near)
        result[t] = total(terms)


@compiled
def _envelope(
    Z: Array,
    triplets: IntArray,
    costs: Array,
    offsets: Array,
    sharpness: float,
    cap: float,
    G: Array,
) -> float:
    value = 0.0
    batch = np.empty(128)  # margins first, so that no load waits for the stores to G
    for start in range(0, len(triplets), len(batch)):
        stop = min(start + len(batch), len(triplets))
        _margins(Z, triplets[start:stop], batch)
        for t in range(start, stop):
            x = offsets[t] - sharpness * batch[t - start]
            if x > 0:
                v = min(x, cap)
                value += costs[t] * v * (x - v / 2)
                i, j, k = triplets[t, 0], triplets[t, 1], triplets[t, 2]
                pull = repeat(2 * costs[t] * v)
                if triplets.shape[1] == 4:
                    last = triplets[t, 3]
                    for c in range(0, Z.shape[1], WIDTH):
                        z_a, z_b = load(Z, i, c), load(Z, j, c)
                        z_c, z_d = load(Z, k, c), load(Z, last, c)
                        add_to(G, i, c, pull * (z_a - z_b))
                        add_to(G, j, c, pull * (z_b - z_a))
                        add_to(G, k, c, pull * (z_d - z_c))
                        add_to(G, last, c, pull * (z_c - z_d))
                    continue
                for c in range(0, Z.shape[1], WIDTH):
                    z_i, z_j, z_k = load(Z, i, c), load(Z, j, c), load(Z, k, c)
                    add_to(G, i, c, pull * (z_k - z_j))
                    add_to(G, j, c, pull * (z_j - z_i))
                    add_to(G, k, c, pull * (z_i - z_k))
    return value


@compiled
def hinge_on_line(
    shortfalls: Array, rates: Array, costs: Array, t: float, squared: bool
) -> tuple[float, float]:
    """``sum costs * max(0, shortfalls - t * rates)``, or with squares, and its slope in t."""
    value = slope = 0.0
    for n in range(len(costs)):
        shortfall = shortfalls[n] - t * rates[n]
        pull = (costs[n] * shortfall if squared else costs[n]) if shortfall > 0 else 0.0
        value += pull * shortfall
        slope -= pull * rates[n]
    return value, 2 * slope if squared else slope


@compiled
def _degrees(
    tuples: IntArray, weights: Array, signs: Array, view_of: IntArray
) -> tuple[Array, Array]:
    degrees = np.zeros(len(view_of))
    linked = np.zeros((view_of[-1] + 1, view_of[-1] + 1))
    apart = tuples.shape[1] // 4  # 1 where the second edge has a first item of its own
    for t in range(len(tuples)):
        if weights[t] != 0:
            for e in range(len(signs)):
                i, j = tuples[t, 2 * e * apart], tuples[t, 1 + e + e * apart]
                if i != j:  # a bound on one distance has an item beside itself for the other
                    degrees[i] += signs[e] * weights[t]
                    degrees[j] += signs[e] * weights[t]
                    linked[view_of[i], view_of[j]] = 1
    return degrees, linked


@compiled
def _sum_neighbors(
    tuples: IntArray,
    weights: Array,
    signs: Array,
    sums: Array,
    first_sum: int,
    X: Array,
    first_x: int,
    either_way: bool,
) -> None:
    apart = tuples.shape[1] // 4
    for t in range(len(tuples)):
        if weights[t] != 0:
            for e in range(len(signs)):
                i, j = tuples[t, 2 * e * apart], tuples[t, 1 + e + e * apart]
                if i == j:
                    continue
                if either_way and 0 <= i - first_x < len(X):
                    i, j = j, i
                i, j = i - first_sum, j - first_x
                if 0 <= i < len(sums) and 0 <= j < len(X):
                    weight = repeat(signs[e] * weights[t])
                    for c in range(0, X.shape[1], WIDTH):
                        add_to(sums, i, c, weight * load(X, j, c))
