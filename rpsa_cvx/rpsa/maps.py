"""RPSA's linear maps as the paper writes them: a difference of two items at a time (Eq. 5 to 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.model.base import Term
from rpsa_cvx.model.formulation import LinearMap, Point
from rpsa_cvx.model.notation import Formula

_BLOCK_ENTRIES = 1_000_000
COEFFICIENTS_PER_SLACK = 20  # what a triplet costs a cvxpy model however small A is


def _outer(rows: Array) -> Array:
    return rows[:, :, None] * rows[:, None, :]


class Differences:
    """Row i of ``x`` is the paper's ``S x_i``: the item's features in its view's columns."""

    def __init__(self, views: list[Matrix]) -> None:
        self.views, self.order = views, sum(X.shape[1] for X in views)

    @cached_property
    def x(self) -> Array:
        return block_diag(*map(to_dense, self.views))

    def __call__(self, couples: IntArray) -> Array:
        return self.x[couples[:, 0]] - self.x[couples[:, 1]]


class Margins(LinearMap):
    """``<C_t, A> = far' A far - near' A near`` for each comparison, less its target, plus 1."""

    def __init__(self, difference: Differences, rows: Comparisons) -> None:
        super().__init__(rows.targets.shape, rows.targets - 1)
        self.difference, self.rows, self.weights = difference, rows, rows.weights
        self.n_coefficients = (rows.count + 1) * (difference.order**2 + COEFFICIENTS_PER_SLACK)

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        step = max(1, _BLOCK_ENTRIES // self.difference.order)
        for first in range(0, self.shape[0], step):
            block = slice(first, first + step)
            near, far = self.rows.near[block], self.rows.far[block]
            yield block, self.difference(near), self.difference(far)

    def _matrices(self) -> Array:
        """Each ``C_t`` as a row."""
        parts = [_outer(far) - _outer(near) for _, near, far in self._blocks()]
        return np.concatenate(parts).reshape(self.shape[0], -1)

    def apply(self, A: Any) -> Any:
        if not isinstance(A, np.ndarray):
            return self._matrices() @ cp.vec(A, order="C")
        parts = [np.sum((far - near) @ A * (far + near), 1) for _, near, far in self._blocks()]
        return np.concatenate(parts)

    def adjoint(self, y: Any) -> Any:
        if not isinstance(y, np.ndarray):
            return cp.reshape(y @ self._matrices(), (self.difference.order,) * 2, order="C")
        return self.pull(y)[0]

    def measure(self, point: Point) -> tuple[Array, Any]:
        if (W := point.factor) is None:
            return self.apply(point.x), 0.0
        margins, errors = np.empty((2, *self.shape))
        for block, near, far in self._blocks():
            short, long = np.linalg.norm(near @ W, axis=1), np.linalg.norm(far @ W, axis=1)
            margins[block] = long**2 - short**2
            reach = np.linalg.norm((np.abs(near) + np.abs(far)) @ np.abs(W), axis=1)
            errors[block] = 4 * EPSILON * reach * (short + long)
        return margins, errors

    def pull(self, y: Array) -> tuple[Array, Any]:
        total, sizes = np.zeros((self.difference.order,) * 2), np.zeros(self.difference.order)
        for block, near, far in self._blocks():
            a, b = far - near, far + near  # C_t is the symmetric part of their product
            total += a.T * y[block] @ b
            lengths = np.linalg.norm([a, b], axis=2)
            ratio = np.divide(
                lengths[0], lengths[1], out=np.ones(len(a)), where=lengths.all(axis=0)
            )
            weights = np.abs(y[block]) * lengths.all(axis=0) / 2
            sizes += (weights / ratio) @ a**2 + (weights * ratio) @ b**2
        return (total + total.T) / 2, sizes


class PairSum(LinearMap):
    """The weighted sum of the pairs' squared distances, ``<sum_p C_p, A>``."""

    def __init__(self, difference: Differences, pairs: IntArray, weights: Array) -> None:
        super().__init__(())
        self.difference, self.pairs, self.pair_weights = difference, pairs, weights

    @cached_property
    def _apart(self) -> Array:
        return np.sqrt(self.pair_weights)[:, None] * self.difference(self.pairs)

    @cached_property
    def _matrix(self) -> Array:
        return self._apart.T @ self._apart

    def apply(self, A: Any) -> Any:
        if isinstance(A, np.ndarray):
            return np.array(np.vdot(self._matrix, A))
        return cp.sum(cp.multiply(self._matrix, A))

    def adjoint(self, y: Any) -> Any:
        return y * self._matrix

    def measure(self, point: Point) -> tuple[Array, Any]:
        W = point.factor  # as a sum of squares it cannot round below zero
        return self.apply(point.x) if W is None else np.array(np.sum((self._apart @ W) ** 2)), 0.0

    def pull(self, y: Array) -> tuple[Array, Any]:
        return self.adjoint(y), np.abs(y) * self._matrix.diagonal()


@dataclass(frozen=True, repr=False)
class PairDistances(Term):
    """That sum as it is."""

    name = "pairs"
    latex = Formula("$times$x", slope="${times}C_P")
    is_linear = is_nonnegative = True

    def __call__(self, total: Any) -> Any:
        return total

    def clip(self, y: Array) -> Array:
        return np.ones_like(y)
