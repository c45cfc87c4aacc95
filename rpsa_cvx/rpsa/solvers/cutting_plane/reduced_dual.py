"""The cutting plane's inner problem (Eq. 19): the best weights on the cuts found so far.

    maximise  g(a) = sum_c a_c offset_c - 1/2 |(sum_c a_c C_c - B)_+|^2,    a >= 0, sum a = 1

The weights are the paper's divided by ``K gamma1``. Cut 0 is the empty one, ``c = 0``, whose weight
is the slack of the paper's ``sum a <= 1``. A loss that can be negative has a tangent there instead.
"""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent, as_cuts
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.rpsa.solvers.cutting_plane.qp import QP, best_step

_IDLE_ROUNDS = 20


class ReducedDual:
    """The cuts, their weights, and the eigendecomposition at those weights."""

    weights: Array
    value: float
    plane: Plane
    _values: Array
    _vectors: Array

    def __init__(self, objective: Objective, known: DualPoint | None = None) -> None:
        self.linear, term = objective.linear, objective.term
        self._first = None if term.has_floor else Tangent(objective.zero)
        plane = term.plane(self._first) if self._first else Plane(0.0, 0 * self.linear)
        self.offsets, self.matrices = np.array([plane.offset]), plane.matrix[None]
        self.sources: list[Tangent | Array] = []
        self.qp: QP | None = None
        self._idle = np.zeros(1, dtype=int)
        self._move_to(np.ones(1))
        for source in () if known is None else as_cuts(known).sources:
            self.add(source, term.plane(source))

    def retarget(self, linear: Array, cost_ratio: float) -> None:
        """Keep the cuts for another prior, and for costs that are ``cost_ratio`` times as large."""
        self.linear = linear
        self.offsets, self.matrices = cost_ratio * self.offsets, cost_ratio * self.matrices
        self._move_to(self.weights)

    def add(self, source: Tangent | Array, plane: Plane) -> None:
        """Add a cut with weight zero, unless it is there already."""
        same_offset = self.matrices[self.offsets == plane.offset]
        if any(np.array_equal(matrix, plane.matrix) for matrix in same_offset):
            return
        self.sources.append(source)
        self.offsets = np.append(self.offsets, plane.offset)
        self.matrices = np.concatenate([self.matrices, plane.matrix[None]])
        self.weights, self._idle = np.append(self.weights, 0.0), np.append(self._idle, 0)

    def drop_idle(self) -> None:
        """Forget cuts that have had no weight for many rounds."""
        self._idle = np.where(self.weights > 0, 0, self._idle + 1)
        keep = self._idle <= _IDLE_ROUNDS
        keep[0] = True
        if not keep.all():
            self.sources = [s for s, kept in zip(self.sources, keep[1:], strict=True) if kept]
            self.offsets, self.matrices = self.offsets[keep], self.matrices[keep]
            self.weights, self._idle = self.weights[keep], self._idle[keep]

    @property
    def point(self) -> Cuts:
        """The current weights, as a dual point of the whole problem."""
        sources: list[Any] = [self._first, *self.sources]
        active = [c for c in np.flatnonzero(self.weights > 0) if sources[c] is not None]
        return Cuts(self.weights[active], tuple(sources[c] for c in active))

    @property
    def factor(self) -> Array:
        """W with ``W W' = (sum_c a_c C_c - B)_+``: the minimiser of Eq. 18 (line 8)."""
        positive = self._values > 0
        if not positive.any():
            return np.zeros((len(self.linear), 1))
        return self._vectors[:, positive] * np.sqrt(self._values[positive])

    def gradient(self) -> Array:
        """g's gradient, less its weighted mean. The largest entry is this problem's duality gap."""
        factor = self.factor
        gradient = self.offsets - np.tensordot(self.matrices, factor @ factor.T)
        return gradient - self.weights @ gradient

    def gram(self) -> Array:
        """The cuts' inner products: the curvature of Eq. 21, in which X is fixed."""
        flat = self._centred().reshape(len(self.weights), -1)
        return flat @ flat.T

    def best_step(self, curvature: Array) -> Array | None:
        """The step that OSQP finds for a quadratic model of g with this curvature, if any."""
        step, self.qp = best_step(curvature, self.gradient(), self.weights) or (None, self.qp)
        return step

    def try_step(self, step: Array) -> bool:
        """Add ``step`` to the weights if that raises g, and say whether it did."""
        before = self.weights, self.plane, self._values, self._vectors, self.value
        self._move_to(self.weights + step)
        if self.value > before[-1]:
            return True
        self.weights, self.plane, self._values, self._vectors, self.value = before
        return False

    def _centred(self) -> Array:
        """A step sums to zero, so the cuts' large common part can be removed before it rounds."""
        return self.matrices - self.plane.matrix

    def _move_to(self, weights: Array) -> None:
        weights = np.maximum(weights, 0)
        self.weights = weights / weights.sum()
        matrix = np.tensordot(self.weights, self.matrices, axes=1)
        self.plane = Plane(inner(self.weights, self.offsets), matrix)
        self._values, self._vectors = np.linalg.eigh(matrix - self.linear)
        self.value = self.plane.offset - float(np.sum(np.maximum(self._values, 0) ** 2)) / 2

    def hessian(self) -> Array:
        """``H_cd = sum_pq O_pq R_c[p, q] R_d[p, q]`` with ``R_c = V' C_c V``.

        O holds the divided differences of ``max(., 0)`` between the eigenvalues. It vanishes where
        both are negative, so the positive ones' rows suffice, with mixed entries counted twice.
        """
        cuts, values, positive = self._centred(), self._values, self._values > 0
        larger = values[positive, None]
        O = np.ones((len(larger), len(values)))  # noqa: E741
        O[:, ~positive] = 2 * larger / (larger - values[~positive])
        rotated = (self._vectors[:, positive].T @ cuts) @ self._vectors * np.sqrt(O)
        rotated = rotated.reshape(len(cuts), -1)
        return rotated @ rotated.T
