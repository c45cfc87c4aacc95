"""A model of the proximal subproblem's curvature in W, cheap to build and to invert.

Up to cross terms, the Hessian in column j of W is

    4 z_j^2 H  +  2 |S|  +  2 |w_j|^2 I  +  2 W W',

where H is the scatter of the triplets on the envelope's curved part, ``z_j^2`` their mean squared
difference in that column, and ``S = W W' + B - sum_t u_t C_t`` the X of Eq. 10. One basis makes H
and S nearly diagonal for every column at once. That is why the solver hardly notices how the
features are scaled.
"""

from typing import Any

import numpy as np
import scipy.linalg

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.rpsa.operators.span import Span

LARGE_ORDER = 400  # from here on a round is mostly decompositions and matrix products
_SMALL = 1e-3  # a column this much shorter than the longest holds a millionth as much of A
_SHARE_OF_GAIN = 0.97  # the directions in the tail cost a column each, and add almost nothing
_WIDEST_RANGE = 1e4  # of the features' mean squares, within which float32 keeps three digits
# As a share of the trace, this keeps a matrix definite despite rounding.
_RIDGE = {"float64": 1e-13, "float32": 1e-6}
_NOT_ZERO = 1e-300  # keeps a logarithm or a reciprocal finite


def precision_for(span: Span) -> Any:
    """float32 halves the time of a large model, which only guides the steps, if it can hold it."""
    if span.order < LARGE_ORDER:
        return np.float64
    squares = np.concatenate([np.einsum("ij,ij->j", X, X) / len(X) for X in span.features])
    typical = np.median(squares)
    fits = squares.max() < _WIDEST_RANGE * typical and _WIDEST_RANGE**-2 < typical < _WIDEST_RANGE
    return np.float32 if fits else np.float64


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors in the matrix's own precision, where NumPy would use float64."""
    if matrix.dtype == np.float64:
        return np.linalg.eigh(matrix)
    return scipy.linalg.eigh(matrix, driver="evd", check_finite=False)


def whitening(basis: Array, scatter_diagonal: Array, total_curvature: float) -> Array:
    """Scale a basis so that adding ``v v'`` to A meets about unit curvature, for each column v."""
    return basis / np.sqrt(
        scatter_diagonal / float(np.sqrt(2 * total_curvature)) + np.sum(basis**2, axis=0)
    )


def new_columns(slack: Array, whitened: Array, most: int, every: bool = False) -> Array:
    """The directions in which S is most negative: A should grow along them, by about this much."""
    values, vectors = eigh(-whitened.T @ slack.astype(whitened.dtype) @ whitened)
    values, vectors = values[values > 0][::-1], vectors[:, values > 0][:, ::-1]
    gains = np.cumsum(values**2)
    count = min(
        most, len(values), np.searchsorted(gains, _SHARE_OF_GAIN * gains.max(initial=0)) + 1
    )
    count = min(most, len(values)) if every else count
    return whitened @ (vectors[:, :count] * np.sqrt(values[:count]))


class Curvature:
    """The model at one W. ``scatter`` and ``total`` come from the envelope.

    Orthonormal ``axes`` that make the scatter nearly diagonal save two decompositions. They ignore
    what lies off the diagonal of S, which matters little under a strong regulariser.
    """

    def __init__(
        self,
        factor: Array,
        scatter: Array,
        total: float,
        slack: Array,
        dtype: Any = np.float64,
        axes: Array | None = None,
    ) -> None:
        self.scatter, self.total, self._orthonormal = scatter, total or 1.0, axes is not None
        scatter, slack = scatter.astype(dtype, copy=False), slack.astype(dtype, copy=False)
        if axes is None:
            self.basis, self.slack_diagonal = self._joint_basis(factor, scatter, slack)
        else:
            self.basis, self.slack_diagonal = axes, np.linalg.norm(slack @ axes, axis=0)
        self.scatter_diagonal = np.abs(_diagonal(self.basis, scatter))
        self.whitened = whitening(self.basis, self.scatter_diagonal, self.total)

    def _joint_basis(self, factor: Array, scatter: Array, slack: Array) -> tuple[Array, Array]:
        """A basis for both H and ``|S|``, and the diagonal of ``|S|`` in it."""
        values, vectors = eigh(slack)
        absolute = (vectors * np.abs(values)) @ vectors.T
        spreads, lengths = self._column_sizes(factor)
        rest = 2 * absolute + float(4 * _SMALL * spreads.max()) * scatter
        typical = np.exp(np.mean(np.log(lengths + _NOT_ZERO)))
        rest[np.diag_indices_from(rest)] += 2 * typical + _RIDGE[rest.dtype.name] * np.trace(rest)
        try:
            basis = scipy.linalg.eigh(scatter, rest / np.trace(rest), check_finite=False)[1]
        except np.linalg.LinAlgError:  # a huge offset leaves rounding where the scatter should be
            basis = vectors
        basis = basis / np.linalg.norm(basis, axis=0)
        return basis, np.abs(_diagonal(basis, absolute))

    def without_negligible_columns(self, factor: Array) -> Array:
        """Rotate W so that its columns decouple, and drop those too small to matter."""
        if self._orthonormal:
            scales = np.sum(self.whitened**2, axis=0)[:, None]
            coordinates = self.whitened.T @ factor / scales
        else:
            coordinates = np.linalg.solve(self.whitened, factor)
        squares, rotation = np.linalg.eigh(coordinates.T @ coordinates)
        factor = factor @ rotation[:, squares >= _SMALL**2 * squares[-1]]
        spread = 2 * self.scatter_diagonal.mean() / self.total * (factor.T @ self.scatter @ factor)
        return factor @ np.linalg.eigh(spread + 2 * factor.T @ factor)[1]

    def units(self, factor: Array) -> Array:
        """In the variables Y of ``W + basis @ (units * Y)``, the model is the identity."""
        # A tiny column is treated as a small one, or its first step would overshoot wildly.
        spreads, lengths = (sizes + _SMALL * sizes.max() for sizes in self._column_sizes(factor))
        shared = self.slack_diagonal + np.sum(
            (self.basis.T @ factor.astype(self.basis.dtype)) ** 2, axis=1
        )
        diagonal = 4 * np.outer(self.scatter_diagonal, spreads) + 2 * (shared[:, None] + lengths)
        return 1 / np.sqrt(diagonal + _NOT_ZERO)

    def _column_sizes(self, factor: Array) -> tuple[Array, Array]:
        return np.abs(_diagonal(factor, self.scatter)) / (2 * self.total), np.sum(factor**2, axis=0)


def _diagonal(basis: Array, matrix: Array) -> Array:
    return np.einsum("ij,ij->j", basis, matrix @ basis)
