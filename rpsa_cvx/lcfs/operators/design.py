"""The data of an LCFS problem as a linear map, and its factorisations. No lambda enters here."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from rpsa_cvx._utils.blas import single_threaded_blas
from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import NEGLIGIBLE_SINGULAR_VALUE, svd_by_gram
from rpsa_cvx.data.views import Matrix, to_dense

_LARGE_QR = 10_000_000  # entries
_ROUNDED_SPAN = 1e-12
_SLOW_SVD = 200  # rows and columns
_WELL_CONDITIONED = 1e-4  # of a Gram matrix, whose factors then keep twelve digits


class SVD(NamedTuple):
    """``left @ diag(values) @ right``, without negligible singular values."""

    left: Array
    values: Array
    right: Array | LinearOperator


class Design:
    """The map from ``U``, all views' rows stacked (D x c), to ``Z = [X_a U_a, X_b U_b, ...]``.

    Attributes
    ----------
    T : array of shape (n, c * number of views)
        ``[Y, Y, ...]``, which Z should match.
    blocks : list of pairs of slices
        Each view's rows of U and its columns of Z.
    constant : float
        The loss of targets that these rows leave out.
    """

    constant = 0.0

    def __init__(self, views: Sequence[Matrix], T: Array) -> None:
        self.views, self.T = views, T
        c, starts = T.shape[1] // len(views), np.cumsum([0, *(X.shape[1] for X in views)])
        self.blocks = [
            (slice(*rows), slice(v * c, (v + 1) * c)) for v, rows in enumerate(pairwise(starts))
        ]
        self.shape_of_U = (int(starts[-1]), c)

    def embed(self, U: Array) -> Array:
        """``[X_a U_a, X_b U_b, ...]``."""
        return np.hstack([X @ U[r] for X, (r, _) in zip(self.views, self.blocks, strict=True)])

    def correlate(self, G: Array) -> Array:
        """The adjoint of :meth:`embed`: every ``X_v' G_v``, stacked."""
        return np.vstack([X.T @ G[:, c] for X, (_, c) in zip(self.views, self.blocks, strict=True)])

    @cached_property
    def scales(self) -> Array:
        """The length of each feature's column, or 1 for a column of zeros."""
        norms = np.sqrt(np.concatenate([(X * X).sum(axis=0) for X in self.views]))
        return np.where(norms > 0, norms, 1.0)

    @cached_property
    def svds(self) -> list[SVD]:
        """The thin SVD of each view, with its columns scaled to length 1."""
        return self.scaled_svds(self.scales)

    def scaled_svds(self, scales: Array) -> list[SVD]:
        """The thin SVD of each view, with its columns divided by ``scales``."""
        found = []
        for X, (rows, _) in zip(self.views, self.blocks, strict=True):
            unit, quick = to_dense(X) / scales[rows], None
            if min(X.shape) >= _SLOW_SVD:
                quick = svd_by_gram(unit, NEGLIGIBLE_SINGULAR_VALUE / 10, _WELL_CONDITIONED)
            left, values, right = quick or np.linalg.svd(unit, full_matrices=False)
            rank = np.count_nonzero(values > NEGLIGIBLE_SINGULAR_VALUE)
            left, values, right = left[:, :rank], values[:rank], right[:rank]
            cheaper = sparse.issparse(X) and left.size + 4 * X.nnz < right.size
            if cheaper and values[-1] > 1e-4 * values[0]:
                # The right factor of a wide sparse view is large and dense. Going through the view
                # instead is faster, but squares the condition number.
                scaled = X @ sparse.diags_array(1 / scales[rows])
                right = aslinearoperator((left / values).T) @ aslinearoperator(scaled)
            found.append(SVD(left, values, right))
        return found

    def with_correlations(self, G: Array, wanted: Array) -> Array:
        """Move G the least that brings :meth:`correlate` as near to ``wanted`` as it can be."""
        excess = (self.correlate(G) - wanted) / self.scales[:, None]
        moves = [
            left @ (right @ excess[rows] / values[:, None])
            for (left, values, right), (rows, _) in zip(self.svds, self.blocks, strict=True)
        ]
        return G - np.hstack(moves)

    @cached_property
    def reduced(self) -> "ReducedDesign":
        """The same problem in at most D rows."""
        return ReducedDesign(self)


class ReducedDesign(Design):
    """A design in the coordinates of a thin QR of ``[X_a, X_b, ...]``.

    Z lies in the span of Q, and no term of the objective sees a rotation of the rows. The rest of
    T adds a constant to the loss, and its multiplier is its negative. A design with no more rows
    than columns is left as it is.
    """

    def __init__(self, full: Design) -> None:
        self._basis = None
        if len(full.T) <= full.shape_of_U[0]:
            super().__init__(full.views, full.T)
            return
        columns = np.vstack([to_dense(X).T for X in full.views]).T
        # SciPy's QR works in place, but its threads go on to compete with NumPy's in a short solve.
        with nullcontext() if columns.size > _LARGE_QR else single_threaded_blas():
            Q, R = linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)
        super().__init__([R[:, rows].copy() for rows, _ in full.blocks], Q.T @ full.T)
        self._basis, self._rest = Q, full.T - Q @ self.T
        self.constant = float(np.vdot(self._rest, self._rest)) / 2

    def lift(self, G: Array) -> Array:
        """From these rows to the caller's."""
        return G if self._basis is None else self._basis @ G - self._rest

    def lower(self, G: Array) -> Array:
        """From the caller's rows to these."""
        return G if self._basis is None else self._basis.T @ G

    def through_span(self, operator: Callable[[Array], Array], M: Array) -> Array:
        """Apply to the caller's rows an operator that commutes with their rotations.

        With many classes its decomposition is far cheaper in these rows, if M lies in their span.
        """
        Q = self._basis
        if Q is None or 2 * Q.shape[1] > min(M.shape):
            return operator(M)
        inside = Q.T @ M
        within = np.linalg.norm(M - Q @ inside) <= _ROUNDED_SPAN * np.linalg.norm(M)
        return Q @ operator(inside) if within else operator(M)
