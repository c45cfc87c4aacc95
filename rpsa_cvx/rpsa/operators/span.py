"""Exact span reduction: each view in an orthonormal basis of its own rows.

Every ``C_t`` lies in the span of the items, so the part of A outside it changes no margin and
only adds to the norm. The optimum has no such part, and wide data costs what its rank costs.
That is not so for a term that singles out rows or entries of A, so those keep every column.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpsa_cvx._utils.blas import single_threaded_blas
from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.linalg import EPSILON, svd_by_gram
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.rpsa.operators import lanes

MAX_ORDER = 8_000
_MATRICES_HELD = 20
_LARGE_ORDER = 600
_ROWS_A_COLUMN = 8
_CLEARLY_NOT_ZERO = 1e-10  # of the largest eigenvalue of a Gram matrix


class Span:
    """The block-diagonal matrix X of all N items, in R working coordinates.

    Attributes
    ----------
    features : list of arrays of shape (n_v, r_v)
    rows, columns : list of slices
        Each view's place among the N items and among the R coordinates.
    """

    def __init__(
        self, views: Sequence[Matrix], prior: Array | None = None, reduce: bool = True
    ) -> None:
        bound = sum(min(X.shape) if reduce and prior is None else X.shape[1] for X in views)
        if bound > MAX_ORDER:
            raise TooLargeError(
                f"these views may span {bound:,} dimensions, and solving would take about "
                f"{8 * _MATRICES_HELD * bound**2 / 1e9:,.0f} GB (the limit is {MAX_ORDER:,} "
                "dimensions); reduce the features first, for example by PCA"
            )
        self._caller_columns = _slices([X.shape[1] for X in views])
        self.features: list[Array] = []
        self._bases: list[Array | None] = []
        for view, columns in zip(views, self._caller_columns, strict=True):
            X = to_dense(view)
            with _blas_threads(bound):
                spanning = X if prior is None else np.vstack([X, prior[:, columns]])
                basis = _row_basis(spanning) if reduce else None
                self.features.append(np.ascontiguousarray(X if basis is None else X @ basis))
            self._bases.append(basis)
        self.rows = _slices([len(X) for X in self.features])
        self.columns = _slices([X.shape[1] for X in self.features])
        self.n_items, self.order = self.rows[-1].stop, self.columns[-1].stop

    def blas_threads(self) -> AbstractContextManager[Any]:
        """Leave the cores to the triplet loops, unless matrix products are most of the work."""
        return _blas_threads(self.order)

    def in_float32(self, kept: NDArray[np.bool_]) -> "Span":
        """A copy that embeds and pulls back roughly, and only the items where ``kept`` is true."""
        rough: Any = copy(self)
        views = zip(self.features, self.rows, strict=True)
        rough.features = [X.astype(np.float32)[kept[rows]] for X, rows in views]
        rough.rows, rough.n_items = _slices([len(X) for X in rough.features]), int(kept.sum())
        return rough

    def embed(self, factor: Array, zeros: Callable[..., Array] = lanes.zeros) -> Array:
        """``Z = X W`` for W of shape (R, r), padded with zero columns for the vector loops."""
        Z = zeros(self.n_items, factor.shape[1], self.features[0].dtype)
        for X, rows, columns in zip(self.features, self.rows, self.columns, strict=True):
            np.matmul(X, factor[columns], out=Z[rows, : factor.shape[1]])
        return Z

    def margin_error(self, factor: Array, Z: Array) -> float:
        """How far rounding in ``Z = X W`` may move a margin.

        It matters only for features whose offset dwarfs their spread.
        """
        reach = np.linalg.norm(self._column_sizes @ np.abs(factor))
        return 4 * EPSILON * float(reach * np.linalg.norm(np.ptp(Z, axis=0)))

    @cached_property
    def squared_offset(self) -> float:
        """The squared length of the views' means: the part of ``x x'`` that cancels in C."""
        return sum(float(np.sum(X.mean(axis=0) ** 2)) for X in self.features)

    @cached_property
    def _column_sizes(self) -> Array:
        return np.concatenate([np.maximum(X.max(axis=0), -X.min(axis=0)) for X in self.features])

    def pull_back(self, G: Array) -> Array:
        """``X' G``, which turns a gradient in Z into a gradient in W."""
        return np.vstack([X.T @ G[rows] for X, rows in zip(self.features, self.rows, strict=True)])

    def lift(self, factor: Array) -> Array:
        """From R working coordinates to the caller's D, along the first axis."""
        parts = zip(self._bases, self.columns, strict=True)
        return np.vstack([factor[c] if Q is None else Q @ factor[c] for Q, c in parts])

    def restrict(self, factor: Array) -> Array:
        """From the caller's D coordinates to the R working ones, along the first axis."""
        parts = zip(self._bases, self._caller_columns, strict=True)
        return np.vstack([factor[c] if Q is None else Q.T @ factor[c] for Q, c in parts])

    def lift_matrix(self, matrix: Array) -> Array:
        """:meth:`lift` on both sides of a square matrix."""
        return self.lift(self.lift(matrix.T).T)

    def restrict_matrix(self, matrix: Array) -> Array:
        """:meth:`restrict` on both sides of a square matrix."""
        return self.restrict(self.restrict(matrix.T).T)

    def split(self, factor: Array) -> tuple[Array, ...]:
        """Cut a factor in the caller's coordinates into one projection per view."""
        return tuple(factor[columns] for columns in self._caller_columns)


def _blas_threads(order: int) -> AbstractContextManager[Any]:
    return nullcontext() if order > _LARGE_ORDER else single_threaded_blas()


def _row_basis(X: Array) -> Array | None:
    """An orthonormal basis of the rows' span, or ``None`` if they span everything."""
    # The rank is judged on columns of equal size, so that one in small units is not lost.
    sizes = np.maximum(X.max(axis=0), -X.min(axis=0))
    used = sizes > 0
    if not used.any():
        return np.eye(X.shape[1], 1)
    if len(X) >= X.shape[1] and sizes.min() > 1e-100:
        # If some of the rows span everything, so do all of them.
        for step in sorted({max(len(X) // (_ROWS_A_COLUMN * X.shape[1]), 1), 1}, reverse=True):
            rows = X[::step]
            squares = np.linalg.eigvalsh(rows.T @ rows / np.outer(sizes, sizes))
            if squares[0] > _CLEARLY_NOT_ZERO * step * squares[-1]:
                return None
    scaled = X[:, used] / sizes[used]
    directions = _independent_rows(scaled, max(X.shape) * EPSILON)
    rank = len(directions)
    if rank == X.shape[1]:
        return None
    # Householder QR keeps small rows accurate if the large ones come first.
    largest_first = np.argsort(-sizes[used], kind="stable")
    spanning = (directions * sizes[used]).T[largest_first]
    basis = np.zeros((X.shape[1], rank))
    basis[np.flatnonzero(used)[largest_first]] = np.linalg.qr(spanning)[0]
    return basis


def _independent_rows(X: Array, negligible: float) -> Array:
    """The right singular vectors whose values exceed this share of the largest."""
    if len(X) < X.shape[1] and (svd := svd_by_gram(X, negligible, _CLEARLY_NOT_ZERO)):
        return svd[2]
    triangle = np.linalg.qr(X, mode="r") if len(X) > X.shape[1] else X
    _, singular, directions = np.linalg.svd(triangle, full_matrices=False)
    return directions[singular > negligible * singular[0]]


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(int(start), int(stop)) for start, stop in pairwise(np.cumsum([0, *sizes]))]
