"""What an LCFS problem says: its checked data and its terms. Nothing here solves or scores."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import weakest_direction
from rpsa_cvx.data.labels import Labels, encode_labels, has_fractions
from rpsa_cvx.data.views import Matrix, check_paired, check_views, to_dense
from rpsa_cvx.terms.base import Sum, check_penalties, with_parameters
from rpsa_cvx.terms.model import Model
from rpsa_cvx.terms.regularizers import L21_ROWS

COUPLINGS = ("concatenation", "difference")
MAX_ENTRIES = 250_000_000
_BYTES_PER_ENTRY = 32  # a dense copy, its factors and LAPACK's workspace
_SMALLEST_VALUE, _LARGEST_VALUE = 1e-60, 1e60
_EXACT_FIT = 1e-20  # of the objective at zero: targets that are met to ten digits
_EXACT_MATCH = 1e-12  # the trace norm of a difference grows with its rounding, not with the square


class RealTargets(np.ndarray):
    """Marks a matrix as values to regress on, even if it is one column of whole numbers."""


class Multipliers(NamedTuple):
    """A variant's dual point. The first two parts add up to G, with the views side by side."""

    fit: Array
    trace_norm: Array
    terms: tuple[Array, ...] = ()


class LCFSFormulation:
    """The arguments of :class:`~rpsa_cvx.LCFSProblem`, which both of its readings start from.

    Attributes
    ----------
    X : list of arrays of shape (n, d_v)
        The views, with each row times the square root of its weight.
    T : array of shape (n, c * number of views)
        ``[Y, Y, ...]``, weighted likewise.
    fit, penalty, limits : Sum
        A loss of one's own, the regulariser that lambda1 multiplies, and the constraints.
    """

    def __init__(
        self,
        views: Any,
        Y: Any,
        lambda1: float = 0.05,
        lambda2: float = 0.001,
        coupling: str = "concatenation",
        *,
        weights: Any = None,
        loss: Any = None,
        regularizer: Any = None,
        constraints: Any = None,
    ) -> None:
        self.views = check_views(views)
        check_paired(self.views, "LCFS")
        self._set_penalties(lambda1, lambda2, coupling)
        self.Y = _targets(Y, self.views)
        self._take_weights(weights, own_loss=loss is not None)
        for v, view in enumerate(self.X):
            _check_range(view, f"view {v}")
        _check_range(self.T, "Y")
        _check_not_tiny(abs(self.T).max(), "Y")
        self.model = Model(self.views, Y=self.Y)
        self._take_terms(loss, regularizer, constraints)

    def _set_penalties(self, lambda1: float, lambda2: float, coupling: str) -> None:
        self.lambda1 = check_number(lambda1, "lambda1")
        self.lambda2 = check_number(lambda2, "lambda2")
        _check_range(np.array(self.lambda1), "lambda1")
        _check_range(np.array(self.lambda2), "lambda2")
        if self.lambda1 < _SMALLEST_VALUE:  # any more, and a tiny column is simply not selected
            for v, view in enumerate(self.views):
                for column, size in enumerate(to_dense(abs(view).max(axis=0).reshape(1, -1))[0]):
                    _check_not_tiny(size, f"column {column} of view {v}")
        check_choice(coupling, "coupling", COUPLINGS)
        if coupling == "difference" and len(self.views) != 2:
            raise ValueError(f"coupling='difference' needs two views, got {len(self.views)}")
        self.coupling = coupling

    def _take_weights(self, weights: Any, own_loss: bool) -> None:
        n, n_views = len(self.Y), len(self.views)
        self.weights = None if weights is None else check_real(weights, "weights")
        self.X, self.T = self.views, np.tile(self.Y, n_views)
        if self.weights is None:
            return
        if self.weights.shape not in ((n,), (n, n_views)) or (self.weights < 0).any():
            raise ValueError(
                f"weights must be non-negative, with shape ({n},) or ({n}, {n_views}); got shape "
                f"{self.weights.shape} and a least value of {self.weights.min(initial=0):g}"
            )
        if own_loss and not np.isin(self.weights, (0, 1)).all():
            raise ValueError(
                "with a loss of your own, weights must be 0 or 1; weight the loss itself"
            )
        roots = np.broadcast_to(np.sqrt(self.weights).reshape(n, -1), (n, n_views)).T
        self.X = [sparse.diags_array(root) @ X for root, X in zip(roots, self.views, strict=True)]
        self.T = np.hstack([root[:, None] * self.Y for root in roots])

    def _take_terms(self, loss: Any, regularizer: Any, constraints: Any) -> None:
        self.loss, self.regularizer, self.constraints = loss, regularizer, constraints
        self.fit = Sum.of(loss, "loss")
        self.penalty, self.limits = check_penalties(
            L21_ROWS if regularizer is None else regularizer, constraints
        )
        shape = self.model.order, self.Y.shape[1]
        for term in self.penalty.terms:
            term.check(self.model, shape, lambda U: (U, self.per_view(cp.Constant(U))))
        for term in self.fit.terms:
            term.check(self.model, self.Y.shape, lambda R: (R, cp.Constant(R)))

    def per_view(self, U: Any) -> list[Any]:
        """Cut the stacked U, an array or a cvxpy expression, into the views' own."""
        edges = np.cumsum([0, *(X.shape[1] for X in self.views)]).tolist()
        return [U[start:stop] for start, stop in pairwise(edges)]

    @property
    def is_variant(self) -> bool:
        """Whether its loss, regulariser or constraints are other than the poster's."""
        return bool(self.fit.terms or self.limits.terms) or self.penalty != Sum.of(L21_ROWS)

    @property
    def curvature(self) -> float:
        """Least squares is 1-strongly convex in the embedding Z, though not in U."""
        return 0.0 if self.fit.terms else 1.0

    @property
    def negligible(self) -> float:
        """Targets can be met exactly, and then rounding alone is left of the objective."""
        linear = self.coupling == "difference" and self.lambda2 > 0
        return (
            0.0
            if self.is_variant
            else (_EXACT_MATCH if linear else _EXACT_FIT) * float(np.vdot(self.T, self.T)) / 2
        )

    @cached_property
    def weakest(self) -> float:
        """The least singular value of any view with unit columns, among those that are not zero."""
        return min(weakest_direction(to_dense(X)) for X in self.X)

    @property
    def parameters(self) -> dict[str, float]:
        """The lambdas, and each given term's weight or bound."""
        terms = {} if self.regularizer is None else self.penalty.parameters
        return {"lambda1": self.lambda1, "lambda2": self.lambda2} | terms | self.limits.parameters

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments or :attr:`parameters` changed."""
        names = "views Y lambda1 lambda2 coupling weights loss regularizer constraints"
        arguments = {name: getattr(self, name) for name in names.split()}
        arguments["Y"] = self.Y.view(RealTargets)
        return type(self)(**with_parameters(arguments, changes, self.penalty, self.limits))

    def __repr__(self) -> str:
        widths = " + ".join(str(X.shape[1]) for X in self.views)
        terms = {"loss": self.fit, "regularizer": self.penalty, "constraints": self.limits}
        given = "".join(f", {k}={v!r}" for k, v in terms.items() if getattr(self, k) is not None)
        return (
            f"LCFSProblem({len(self.Y):,} items, {widths} features, {self.Y.shape[1]} targets, "
            f"lambda1={self.lambda1:g}, lambda2={self.lambda2:g}, "
            f"coupling={self.coupling!r}{given})"
        )


def _targets(Y: Any, views: Sequence[Matrix]) -> Array:
    """Return the read-only n x c matrix of targets, once the problem is known to fit."""
    if Y is None:
        raise ValueError("Y is required: a label or a row of targets per item")
    given = labels_or_values(Y)
    n = views[0].shape[0]
    if len(given) != n:
        raise ValueError(f"the views have {n} rows, but Y has {len(given)}")
    c = len(given.classes) if isinstance(given, Labels) else given.shape[1]
    if c == 0:
        raise ValueError("Y is empty: it has no class and no column")
    _check_size(views, c)
    targets = target_matrix(given if isinstance(given, Labels) else given.view(RealTargets))
    targets.flags.writeable = False
    return targets


def target_matrix(Y: Any) -> Array:
    """Labels as a 0/1 matrix, and values as they are."""
    given = labels_or_values(Y)
    return np.array(given.indicator() if isinstance(given, Labels) else given, dtype=np.float64)


def labels_or_values(Y: Any) -> Labels | Array:
    """Tell classes from values to regress on."""
    if isinstance(Y, Labels | RealTargets):
        return Y
    Y = to_dense(Y) if sparse.issparse(Y) else Y
    try:
        shape = np.shape(Y)
    except ValueError as error:
        raise ValueError("Y has rows of different lengths; give label sets as sets") from error
    if len(shape) == 2 and shape[1] != 1:
        return check_real(Y, "Y")
    labels = encode_labels([Y], ["Y"])[0]
    if has_fractions(labels):
        return check_real(Y, "Y").reshape(-1, 1)
    return labels


def _check_range(matrix: Matrix, name: str) -> None:
    size = max(matrix.max(), -matrix.min())
    if size > _LARGEST_VALUE:
        raise ValueError(f"{name} has values up to {size:.1e}, which would overflow; scale it down")


def _check_not_tiny(size: float, name: str) -> None:
    if 0 < size < _SMALLEST_VALUE:
        raise ValueError(f"{name} has values up to {size:.1e}, which would underflow; scale it up")


def _check_size(views: Sequence[Matrix], c: int) -> None:
    n, D = views[0].shape[0], sum(X.shape[1] for X in views)
    entries = max(n * (D + len(views) * c), D * c)
    if entries > MAX_ENTRIES:
        raise TooLargeError(
            f"LCFS with {n:,} items, {D:,} features and {c:,} targets would factorise {entries:,} "
            f"entries in about {entries * _BYTES_PER_ENTRY / 1e9:,.0f} GB (the limit is "
            f"{MAX_ENTRIES:,} entries); use fewer items, or reduce the features first, for "
            "example with scikit-learn's TruncatedSVD"
        )
