"""The softmax term, block by block.

With softmax weights P and targets T, the loss lies above ``entropy(P) - <sum (P - T)_ik C_ik, A>``,
and touches that plane at the A that gave P. So one pass gives the value, the gradient and a bound.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.blas import single_threaded_blas
from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner, symmetric
from rpsa_cvx._utils.threads import in_parallel
from rpsa_cvx.data.contrasts import Block, Contrasts
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent, as_cuts
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import Line, Plane, mix

_UNDERFLOW = 60.0  # weights below exp(-60) of the largest would only make slow, subnormal numbers
_SAME_POINT = 1e-13
_LEAST_BATCH = 4  # blocks


@dataclass(frozen=True, eq=False)
class SoftmaxTerm:
    """``cost`` times the sum of the anchors' losses. It answers what a triplet term answers."""

    span: Span
    contrasts: Contrasts
    cost: float
    _last: list[Any] = field(default_factory=list, init=False)

    is_costly = has_floor = True

    @property
    def count(self) -> int:
        """The distances in one pass."""
        return self.contrasts.n_distances

    @cached_property
    def at_zero(self) -> float:
        """The term at ``A = 0``, where every item of a gallery has the same weight."""
        total = 0.0
        for block in self.contrasts.blocks:
            relevant, alone = self.contrasts.relevant(block), block.view == block.other
            for axis in (1,) if alone else (1, 0):
                total += relevant.any(axis=axis).sum() * np.log(relevant.shape[axis] - alone)
        return self.cost * total

    def times(self, factor: float) -> Self:
        """The term with its cost multiplied."""
        return replace(self, cost=factor * self.cost)

    def sample(self, size: int) -> Self | None:
        """Blocks with about ``size`` distances, weighted to stand for them all."""
        blocks, n_views = self.contrasts.blocks, len(self.contrasts.labels)
        step = round(self.count / size)
        if step < 2 or len(blocks) < step * max(n_views * (n_views - 1) // 2, 1):
            return None
        return self._of_blocks(blocks[::step])

    def batches(self, most: int) -> list[Self]:
        """Up to so many terms that share out the blocks, each weighted to stand for them all."""
        blocks = self.contrasts.blocks
        couples = len({(block.view, block.other) for block in blocks})
        count = int(np.clip(len(blocks) // max(couples, _LEAST_BATCH), 1, most))
        return [self._of_blocks(blocks[first::count]) for first in range(count)]

    def _of_blocks(self, blocks: list[Block]) -> Self:
        fewer = replace(self.contrasts, blocks=blocks)
        return replace(self, contrasts=fewer, cost=self.cost * self.count / fewer.n_distances)

    def mean_scatter(self) -> Array:
        """About the mean of C (Eq. 6) over the anchors and their galleries."""
        return self._mean_scatter

    @cached_property
    def _mean_scatter(self) -> Array:
        span, n_views = self.span, len(self.span.features)
        scatter, means = np.zeros((span.order,) * 2), np.zeros((n_views, span.order))
        for X, columns, mean in zip(span.features, span.columns, means, strict=True):
            mean[columns] = X.mean(axis=0)
            rows = X[:: max(len(X) // (8 * X.shape[1]), 1)] - mean[columns]
            scatter[columns, columns] = rows.T @ rows * (2 / n_views / len(rows))
        means -= means.mean(axis=0)  # an offset that all the views share changes no distance
        return scatter + means.T @ means * (2 / max(n_views - 1, 1))

    def dual_point(self, point: DualPoint | Tangent) -> Cuts:
        """The point as weighted cuts."""
        return as_cuts(point)

    def value(self, factor: Array, minus: Array | None = None) -> float:
        """The term at ``A = W W'``, or at ``W W' - V V'`` for ``minus=V``."""
        return self._exact(factor, minus)[0]

    def line(self, start: Array | None, end: Array) -> Line:
        """The term at ``(1 - t) A_start + t A_end``. Each t costs a pass."""
        step = end @ end.T - (0.0 if start is None else start @ start.T)

        def at(t: float) -> tuple[float, float]:
            value, plane = self._exact(mix(start, end, t))
            return value, -inner(plane.matrix, step)

        return at

    def plane(self, point: DualPoint | Tangent) -> Plane:
        """The lower bound that a dual point gives."""
        cuts = as_cuts(point)
        tangents: Any = cuts.sources
        planes = [
            self._exact(tangent.factor)[1].times(weight)
            for weight, tangent in zip(cuts.weights, tangents, strict=True)
        ]
        offset, matrix, mass = (np.sum(parts, axis=0) for parts in zip(*planes, strict=True))
        feasible = (cuts.weights >= 0).all() and cuts.weights.sum() <= 1 + 1e-14
        return Plane(offset if feasible else -np.inf, matrix, mass)

    def _exact(self, factor: Array, minus: Array | None = None) -> tuple[float, Plane]:
        """Both bounds of one point come from one pass in float64, so the last pass is kept."""
        A, last = factor @ factor.T - (0 if minus is None else minus @ minus.T), self._last[:]
        if last and np.abs(A - last[0]).max() <= _SAME_POINT * np.abs(A).max():
            return last[1] - inner(last[2].matrix, A - last[0]), last[2]
        value, plane = self.evaluate(factor, np.float64, minus)
        self._last[:] = A, value, plane
        return value, plane

    def evaluate(
        self, factor: Array, dtype: Any, minus: Array | None = None
    ) -> tuple[float, Plane]:
        """The :meth:`value`, and the tangent plane there."""
        features, columns, W = self.span.features, self.span.columns, factor.astype(dtype)

        def visit(block: Block, M: Array) -> Array:
            a, b = columns[block.view], columns[block.other]
            X = features[block.view][block.rows].astype(dtype, copy=False)
            Y = features[block.other][block.other_rows].astype(dtype, copy=False)
            distances = _squared_distances(X @ W[a], Y @ W[b])
            if minus is not None:
                distances -= _squared_distances(X @ minus[a], Y @ minus[b])
            sums, edges = self._weigh(block, distances)
            M[a, a] += X.T * edges.sum(axis=1) @ X
            M[b, b] += Y.T * edges.sum(axis=0) @ Y
            M[a, b] -= 2 * (X.T @ edges @ Y)
            return sums

        (value, entropy, mass), M = self._over_blocks(visit, (len(W), len(W)), dtype)
        return value, Plane(entropy, symmetric(M), mass)

    def gradient(self, Z: Array) -> tuple[float, float, Array]:
        """The term at the embedded items Z, its multipliers' total size, and its gradient in Z."""

        def visit(block: Block, G: Array) -> Array:
            a = self.span.rows[block.view].start + block.rows
            b = self.span.rows[block.other].start + block.other_rows
            sums, edges = self._weigh(block, _squared_distances(Z[a], Z[b]))
            G[a] += 2 * (edges @ Z[b] - edges.sum(axis=1)[:, None] * Z[a])
            G[b] += 2 * (edges.T @ Z[a] - edges.sum(axis=0)[:, None] * Z[b])
            return sums

        (value, _, mass), G = self._over_blocks(visit, Z.shape, np.float64)
        return value, mass, G

    def _over_blocks(
        self, visit: Callable[[Block, Array], Array], shape: tuple[int, ...], dtype: Any
    ) -> tuple[Array, Array]:
        def task(part: int, n_parts: int) -> tuple[Array, Array]:
            total = np.zeros(shape, dtype)
            return sum(
                (visit(block, total) for block in self.contrasts.blocks[part::n_parts]), np.zeros(3)
            ), total

        with single_threaded_blas() if len(self.contrasts.blocks) > 1 else nullcontext():
            sums, totals = zip(*in_parallel(task, work=10 * self.count), strict=True)
        total = sum(totals[1:], totals[0]).astype(np.float64, copy=False)  # the cost may be tiny
        return self.cost * np.sum(sums, axis=0), self.cost * total

    def _weigh(self, block: Block, distances: Array) -> tuple[Array, Array]:
        """The block's loss, entropy and pull, and ``P - T`` summed over its two directions."""
        alone = block.view == block.other
        matches = np.divmod(np.flatnonzero(self.contrasts.relevant(block)), distances.shape[1])
        if alone:
            np.fill_diagonal(distances, distances.max() + 2 * _UNDERFLOW)
        sums, edges = np.zeros(3), None
        for axis in (1,) if alone else (1, 0):
            anchors = matches[1 - axis]
            counts = np.bincount(anchors, minlength=distances.shape[1 - axis])
            logits = distances.min(axis=axis, keepdims=True) - distances
            targets = 1 / counts[anchors]
            matched = logits[matches] @ targets
            weights = np.exp(np.maximum(logits, -_UNDERFLOW, out=logits))
            if alone:
                np.fill_diagonal(weights, 0)
            totals = weights.sum(axis=axis)
            weights *= np.expand_dims((counts > 0) / totals, axis)
            log_totals = np.log(totals[counts > 0], dtype=np.float64).sum()
            pull = np.maximum(targets - weights[matches], 0).sum()
            sums += log_totals - matched, log_totals - float(np.vdot(weights, logits)), pull
            weights[matches] -= targets
            edges = weights if edges is None else np.add(edges, weights, out=edges)
        assert edges is not None
        return sums, edges


def _squared_distances(X: Array, Y: Array) -> Array:
    distances = -2 * X @ Y.T
    distances += np.einsum("ij,ij->i", X, X)[:, None]
    distances += np.einsum("ij,ij->i", Y, Y)
    return distances
