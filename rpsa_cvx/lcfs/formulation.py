"""What an LCFS problem says: its checked data and its terms. Nothing here solves or scores."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import NEGLIGIBLE_SINGULAR_VALUE, weakest_direction
from rpsa_cvx._utils.moved import finder
from rpsa_cvx.data.labels import Labels, encode_labels, has_fractions, labels_through, read_labels
from rpsa_cvx.data.names import item_names
from rpsa_cvx.data.study import align
from rpsa_cvx.data.views import Matrix, Views, check_views, to_dense, unpack_views
from rpsa_cvx.lcfs.maps import Coupled, Embedded, Stacked
from rpsa_cvx.lcfs.notation import notation
from rpsa_cvx.model.base import Sum, check_penalties, with_parameters
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, Summand, summands_of
from rpsa_cvx.model.regularizers import FROBENIUS, L21_ROWS, L21Rows, TraceNorm
from rpsa_cvx.solving.scorer import read_per_view
from rpsa_cvx.solving.solution import PreparedViews

COUPLINGS = ("concatenation", "difference")
MAX_ENTRIES = 250_000_000
MAX_CONE, MAX_COEFFICIENTS = 400, 5_000_000  # of the oracle
_HARMLESS = 1e-13  # of the objective at zero: an allowance for rounding that need not be refined
_BYTES_PER_ENTRY = 32  # a dense copy, its factors and LAPACK's workspace
_SMALLEST_VALUE, _LARGEST_VALUE = 1e-60, 1e60
_EXACT_FIT = 1e-20  # of the objective at zero: targets that are met to ten digits
_EXACT_MATCH = 1e-12  # the trace norm of a difference grows with its rounding, not with the square


class RealTargets(np.ndarray):
    """Marks a matrix as values to regress on, even if it is one column of whole numbers."""


class LCFSFormulation(Formulation):
    """The arguments of :class:`~rpsa_cvx.LCFSProblem`, which both of its readings start from.

    Attributes
    ----------
    X : list of arrays of shape (n, d_v)
        The views, with each row times the square root of its weight.
    T : array of shape (n, c * number of views)
        ``[Y, Y, ...]``, weighted likewise.
    losses, penalty, limits : Sum
        The loss, the regulariser that lambda1 multiplies, and the constraints.
    fits : list of lists of Summand
        Each view's losses.
    coupling_term : Summand or None
    row_weight : float
        That of the l21 norm: lambda1, times any weight that it was given.
    """

    symbol = "U"
    notation = notation
    conditions = {  # noqa: RUF012
        "stationarity": "Z is not G + T after the trace norm's shrinkage",
        "slackness": "a row of U that is not zero does not oppose its row of X' G",
        "spectral slackness": "Z has weight in directions that the trace norm removes",
    }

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
        if any(item_names(part) is not None for part in (*unpack_views(views)[0], Y, weights)):
            weights = weights if weights is None else align(views, weights)[1]
            views, Y = align(views, Y)
        self.views = (PreparedViews if isinstance(views, PreparedViews) else list)(
            check_views(views)
        )
        Views(self.views)  # which refuses views of different lengths
        self._set_penalties(lambda1, lambda2, coupling)
        if Y is None:
            raise ValueError("Y is required: a label or a row of targets per item")
        given = _labels_or_values(Y)
        self.Y = _targets(given, self.views)
        labelled = given.compared if isinstance(given, Labels) else np.ones(len(self.Y), bool)
        self._take_weights(
            labelled,
            weights,
            own_loss=loss is not None and Sum.of(loss).merged().terms != (FROBENIUS,),
        )
        for v, view in enumerate(self.X):
            _check_range(view, f"view {v}")
        _check_range(self.T, "Y")
        _check_not_tiny(abs(self.T).max(), "Y")
        self._given_Y = given if isinstance(given, Labels) else self.Y.view(RealTargets)
        y = labels_through([given] * len(self.views)) if isinstance(given, Labels) else None
        self.model = Model(self.views, Y=self.Y, y=y, row_weights=self.weights)
        self.shape = self.model.order, self.Y.shape[1]
        self.scale = float(np.vdot(self.T, self.T)) / 2 or 1.0
        self._take_terms(loss, regularizer, constraints)
        self._state()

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

    def _take_weights(self, labelled: Any, weights: Any, own_loss: bool) -> None:
        n, n_views = len(self.Y), len(self.views)
        weights = labelled if weights is None and not labelled.all() else weights
        self.weights = None if weights is None else check_real(weights, "weights")
        self.X, self.T = self.views, np.tile(self.Y, n_views)
        if self.weights is None:
            return
        if self.weights.shape not in ((n,), (n, n_views)) or (self.weights < 0).any():
            raise ValueError(
                f"weights must be non-negative, with shape ({n},) or ({n}, {n_views}); got shape "
                f"{self.weights.shape} and a least value of {self.weights.min(initial=0):g}"
            )
        self.weights = (self.weights.T * labelled).T
        if own_loss and not np.isin(self.weights, (0, 1)).all():
            raise ValueError(
                "with a loss of your own, weights must be 0 or 1; weight the loss itself"
            )
        roots = np.broadcast_to(np.sqrt(self.weights).reshape(n, -1), (n, n_views)).T
        self.X = [sparse.diags_array(root) @ X for root, X in zip(roots, self.views, strict=True)]
        self.T = np.hstack([root[:, None] * self.Y for root in roots])

    def _take_terms(self, loss: Any, regularizer: Any, constraints: Any) -> None:
        self.loss, self.regularizer, self.constraints = loss, regularizer, constraints
        self.losses = Sum.of(FROBENIUS if loss is None else loss, "loss").merged()
        if not self.losses.terms:
            raise ValueError("LCFS needs a loss with a positive weight")
        self.penalty, self.limits = check_penalties(
            L21_ROWS if regularizer is None else regularizer, constraints
        )
        for term in self.penalty.terms:
            term.check(self.model, self.shape, lambda U: (U, self.model.per_view(cp.Constant(U))))
        for term in self.losses.terms:
            term.check(self.model, self.Y.shape, lambda R: (R, cp.Constant(R)))

    def _state(self) -> None:
        """Make the summands, for the present lambdas."""
        # A method of the problem would make a cycle, and keep its factorisations in memory.
        on_U, targets = Stacked(self.shape, self.model.per_view), np.hsplit(self.T, len(self.X))
        limits = summands_of(self.limits, on_U, role="constraints", condition="slackness")
        penalty = (self.lambda1 * self.penalty).merged()
        about = {"role": "regularizer", "condition": "slackness"}
        self.penalties = [*summands_of(penalty, on_U, limits, **about), *limits]
        self.embedded = [
            Embedded(X, self.model.columns(v), self.shape, T)
            for v, (X, T) in enumerate(zip(self.X, targets, strict=True))
        ]
        self.fits = [
            summands_of(self.losses, own, suffix=f" of view {v}")
            for v, own in enumerate(self.embedded)
        ]
        self.row_weight = penalty.weight_of(L21_ROWS)
        self.coupling_term, both = None, Coupled(self.embedded, self.coupling)
        if self.lambda2:
            about = {"role": "coupling", "condition": "spectral slackness"}
            self.coupling_term = Summand("coupling", TraceNorm(), both, self.lambda2, **about)
        coupling = [self.coupling_term] if self.coupling_term else []
        self.data_terms = [*(s for own in self.fits for s in own), *coupling]

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is a multiple of the poster's."""
        return self.losses.terms == (FROBENIUS,)

    @property
    def is_l21(self) -> bool:
        """Whether it is the poster's problem: least squares, and no penalty on U but l21."""
        is_plain = self.is_least_squares and self.losses.weights == (1.0,)
        return is_plain and all(type(s.term) is L21Rows for s in self.penalties)

    @property
    def curved(self) -> list[Summand]:
        """Least squares is strongly convex in the embedding Z, though not in U."""
        return [own[0] for own in self.fits] if self.is_least_squares else []

    def measured(self, x: Array) -> Array:
        return np.hstack([view.apply(x) for view in self.embedded])

    @property
    def negligible(self) -> float:
        """Targets can be met exactly, and then rounding alone is left of the objective."""
        if not (self.is_least_squares and all(s.term.is_nonnegative for s in self.penalties)):
            return 0.0
        linear = self.coupling == "difference" and self.lambda2 > 0
        return (_EXACT_MATCH if linear else _EXACT_FIT) * float(np.vdot(self.T, self.T)) / 2

    @cached_property
    def lengths(self) -> Array:
        """The length of each feature's column, or 1 for a column of zeros."""
        lengths = np.concatenate([view.lengths for view in self.embedded])
        return np.where(lengths > 0, lengths, 1.0)

    def natural_sizes(self) -> Array:
        return (float(np.linalg.norm(self.Y)) or 1.0) / self.lengths

    def reach(self, errors: Array) -> float:
        """A norm of U cannot exceed the objective at zero, nor the embedding twice the targets."""
        largest = [s.term.largest_entry(self.scale / s.weight) for s in self.penalties]
        by_penalty = float(errors.max() and errors.max() * min(largest, default=np.inf))
        if by_penalty <= _HARMLESS * self.scale:
            return by_penalty
        by_fit = np.linalg.norm(errors / self.lengths) * np.linalg.norm(self.T) / self.weakest
        return min(by_penalty, float(by_fit))

    def read_multipliers(self, given: Any) -> dict[str, Array]:
        """A bare G is split as least squares would split it, or else goes to the loss."""
        if isinstance(given, Mapping):
            return super().read_multipliers(given)
        G, read = read_per_view(given, "G", [self.Y.shape] * len(self.X)), {}
        if (coupling := self.coupling_term) is not None:
            both: Any = coupling.map
            S = np.zeros(both.shape)
            if self.is_least_squares:
                wanted = both.joined(
                    [Gv + s.weight * s.map.target for Gv, s in zip(G, self.curved, strict=True)]
                )
                S = coupling.weight * TraceNorm().clip(wanted / coupling.weight)
            G, read = (
                [Gv - Sv for Gv, Sv in zip(G, both.per_view(S), strict=True)],
                {coupling.name: S},
            )
        return read | {own[0].name: Gv for own, Gv in zip(self.fits, G, strict=True)}

    def dual_point(self, multipliers: Mapping[str, Array]) -> Any:
        """For least squares with one penalty, the sum G of each view's multipliers says it all."""
        if not (self.is_least_squares and len(self.penalties) <= 1) or self.limits.terms:
            return dict(multipliers)
        G = [multipliers[s.name] for s in self.curved]
        if (coupling := self.coupling_term) is None:
            return tuple(G)
        parts = coupling.map.per_view(multipliers[coupling.name])  # type: ignore[attr-defined]
        return tuple(Gv + Sv for Gv, Sv in zip(G, parts, strict=True))

    def cancel(self, multipliers: dict[str, Array], slack: Array) -> dict[str, Array]:
        """Move each view's G by least squares."""
        moved, scaled = dict(multipliers), slack / self.lengths[:, None]
        for view, own in zip(self.embedded, self.fits, strict=True):
            X = to_dense(view.X) / self.lengths[view.rows]
            move = np.linalg.lstsq(X.T, scaled[view.rows], rcond=NEGLIGIBLE_SINGULAR_VALUE)[0]
            moved[own[0].name] = moved[own[0].name] - move
        return moved

    def locate(
        self, x: Array, multipliers: Mapping[str, Array], parts: Mapping[str, Any]
    ) -> dict[str, tuple[str, Array, Any]]:
        shares = np.array([sum(np.sum(parts.get(s.name, 0)) for s in own) for own in self.fits])
        places: dict[str, Any] = {"stationarity": ("view", shares, range(len(shares)))}
        if self.is_l21 and self.penalties and (name := self.penalties[0].name) in multipliers:
            shares = self.row_weight * np.linalg.norm(x, axis=1) - np.sum(multipliers[name] * x, 1)
            names = [f"{j} of view {v}" for v, X in enumerate(self.X) for j in range(X.shape[1])]
            places["slackness"] = "feature", shares, names
        return places

    def oracle_size(self, shrink: bool = True) -> tuple[int, int]:
        """The order of the oracle's cone, and its number of coefficients."""
        (n, c), D = self.Y.shape, self.model.order
        rows = min(n, D + c) if shrink else n
        order = rows + c * len(self.views)
        return order, (rows + n * (not self.is_least_squares)) * D * c + order**2

    def fits_the_oracle(self, shrink: bool = True) -> bool:
        """Whether both are within their limits."""
        order, coefficients = self.oracle_size(shrink)
        return order <= MAX_CONE and coefficients <= MAX_COEFFICIENTS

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
        arguments["Y"] = self._given_Y
        return type(self)(**with_parameters(arguments, changes, self.penalty, self.limits))

    def __repr__(self) -> str:
        widths = " + ".join(str(X.shape[1]) for X in self.views)
        terms = {"loss": self.losses, "regularizer": self.penalty, "constraints": self.limits}
        given = "".join(f", {k}={v!r}" for k, v in terms.items() if getattr(self, k) is not None)
        return (
            f"LCFSProblem({len(self.Y):,} items, {widths} features, {self.Y.shape[1]} targets, "
            f"lambda1={self.lambda1:g}, lambda2={self.lambda2:g}, "
            f"coupling={self.coupling!r}{given})"
        )


def _targets(given: Labels | Array, views: Sequence[Matrix]) -> Array:
    """Return the read-only n x c matrix of targets, once the problem is known to fit."""
    n = views[0].shape[0]
    if len(given) != n:
        raise ValueError(f"the views have {n} rows, but Y has {len(given)}")
    c = len(given.classes) if isinstance(given, Labels) else given.shape[1]
    if c == 0:
        raise ValueError("Y is empty: it has no class and no column")
    _check_size(views, c)
    targets = np.array(given.indicator() if isinstance(given, Labels) else given, dtype=np.float64)
    targets.flags.writeable = False
    return targets


def _labels_or_values(Y: Any) -> Labels | Array:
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
    if has_fractions(encode_labels([Y], ["Y"])[0]):
        return check_real(Y, "Y").reshape(-1, 1)
    return read_labels([Y], ["Y"])[0]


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


__getattr__ = finder(__name__)
