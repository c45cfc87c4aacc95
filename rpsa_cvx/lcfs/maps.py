"""LCFS's linear maps as the poster writes them. The variable is U, with the views' own stacked."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.views import Matrix
from rpsa_cvx.model.formulation import LinearMap, Point


class Stacked(LinearMap):
    """U itself. A term's cvxpy function is given the list of the views' own."""

    def __init__(self, shape: tuple[int, int], per_view: Callable[[Any], list[Any]]) -> None:
        super().__init__(shape)
        self.present = per_view  # type: ignore[assignment]


class Embedded(LinearMap):
    """``X_v U_v``, less a target. ``rows`` is the view's place in U, which has this shape."""

    def __init__(self, X: Matrix, rows: slice, shape: tuple[int, int], target: Array) -> None:
        super().__init__(target.shape, target)
        self.X, self.rows, self.n_coefficients = X, rows, X.shape[1] * target.size
        self._height = shape[0]

    @cached_property
    def _place(self) -> Any:
        return sparse.eye_array(self._height, self.X.shape[1], k=-self.rows.start, format="csr")

    @cached_property
    def lengths(self) -> Array:
        """Those of the view's columns."""
        return np.sqrt((self.X * self.X).sum(axis=0))

    def apply(self, U: Any) -> Any:
        return self.X @ U[self.rows]

    def adjoint(self, G: Any) -> Any:
        return self._place @ (self.X.T @ G)

    def measure(self, point: Point) -> tuple[Array, Any]:
        """Large rows of U that cancel leave an error, which must not pass for a good fit."""
        return self.apply(point.x), EPSILON * (abs(self.X) @ np.abs(point.x[self.rows]))

    def pull(self, G: Array) -> tuple[Array, Any]:
        return self.adjoint(G), self._place @ self.lengths * np.linalg.norm(G)


class Coupled(LinearMap):
    """``[X_a U_a, X_b U_b, ...]``, or ``X_a U_a - X_b U_b``."""

    def __init__(self, views: Sequence[Embedded], coupling: str) -> None:
        self._views, self._is_difference = views, coupling == "difference"
        n, c = views[0].shape
        super().__init__((n, c if self._is_difference else len(views) * c))
        # The trace norm's cone has this order, and a solver holds many matrices of it.
        self.n_coefficients = 125 * sum(self.shape) ** 2

    def apply(self, U: Any) -> Any:
        Z = [view.apply(U) for view in self._views]
        if self._is_difference:
            return Z[0] - Z[1]
        return np.hstack(Z) if isinstance(U, np.ndarray) else cp.hstack(Z)

    def adjoint(self, S: Any) -> Any:
        return sum(map(Embedded.adjoint, self._views, self.per_view(S)))

    def per_view(self, S: Any) -> list[Any]:
        """What each view's embedding has of a multiplier."""
        if self._is_difference:
            return [S, -S]
        c = self._views[0].shape[1]
        return [S[:, first : first + c] for first in range(0, self.shape[1], c)]

    def joined(self, blocks: Sequence[Array]) -> Array:
        """The multiplier whose :meth:`per_view` is nearest to these."""
        return (blocks[0] - blocks[1]) / 2 if self._is_difference else np.hstack(blocks)

    def pull(self, S: Array) -> tuple[Array, Any]:
        pulls = list(map(Embedded.pull, self._views, self.per_view(S)))
        return np.sum([own for own, _ in pulls], axis=0), sum(sizes for _, sizes in pulls)
