"""The LCFS problem: its data, its primal and dual values, and the certificate."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number, check_real
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.labels import Labels, encode_labels
from rpsa_cvx.data.views import Matrix, check_paired, check_views, to_dense
from rpsa_cvx.lcfs.operators.design import Design, ReducedDesign
from rpsa_cvx.lcfs.operators.shrinkage import clip_rows, couple, row_norms, trace_norm_step
from rpsa_cvx.solving.monitor import Bound, Start
from rpsa_cvx.solving.solution import Certificate, Solution, relative_gap

COUPLINGS = ("concatenation", "difference")
MAX_ENTRIES = 250_000_000
_BYTES_PER_ENTRY = 32  # a dense copy, its factors and LAPACK's workspace
# With lambda1 = 0 the dual asks for X' G = 0, which float64 meets only to this share of |x| |Y|.
_ROUNDING = 1e-12
_SMALLEST_VALUE, _LARGEST_VALUE = 1e-60, 1e60


class LCFSProblem:
    r"""Learning coupled feature spaces (Wang et al., ICCV 2013).

    .. math::

        \min_U \; \tfrac12 \sum_v \|X_v U_v - Y\|_F^2 + \lambda_1 \sum_v \|U_v\|_{21}
        + \lambda_2 \|[X_a U_a, X_b U_b, \dots]\|_*

    Parameters
    ----------
    views : list of arrays of shape (n, d_v)
        Paired: row i of every view is the same item. Dense or sparse.
    Y : array of shape (n,) or (n, c)
        A matrix, of 0/1 labels or of real values, is used as it is. A vector or single column of
        text, whole numbers or sets holds classes, and becomes a 0/1 matrix with one column per
        class in sorted order. A vector or column with fractions is one real target.
    lambda1 : float
        Selects features. The authors' code calls twice this number lambda1.
    lambda2 : float
        Lowers the rank of the embedding.
    coupling : {"concatenation", "difference"}
        The poster's algorithm minimises the objective above. The objective that it prints has
        the trace norm of ``X_a U_a - X_b U_b`` instead, which needs exactly two views.

    Raises
    ------
    TooLargeError
        If the views and a copy of Y for each, side by side and dense, pass 250 million entries.

    Examples
    --------
    >>> problem = LCFSProblem([np.eye(2), np.ones((2, 1))], ["cat", "dog"], lambda2=0.0)
    >>> problem.Y
    array([[1., 0.],
           [0., 1.]])
    >>> problem.primal([np.eye(2), np.zeros((1, 2))])
    1.1
    """

    def __init__(
        self,
        views: Any,
        Y: Any,
        lambda1: float = 0.05,
        lambda2: float = 0.001,
        coupling: str = "concatenation",
    ) -> None:
        self.views = check_views(views)
        check_paired(self.views, "LCFS")
        self._set_penalties(lambda1, lambda2, coupling)
        self.Y = _targets(Y, self.views)
        for v, view in enumerate(self.views):
            _check_range(view, f"view {v}")
        _check_range(self.Y, "Y")
        _check_not_tiny(abs(self.Y).max(), "Y")
        self._design = Design(self.views, self.Y)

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

    def replace(self, **changes: Any) -> "LCFSProblem":
        """Change some arguments. With the same data, the two problems share factorisations."""
        settings = {name: getattr(self, name) for name in ("lambda1", "lambda2", "coupling")}
        if not changes.keys() <= settings.keys():
            return LCFSProblem(**{"views": self.views, "Y": self.Y, **settings, **changes})
        changed = copy(self)
        changed._set_penalties(**settings | changes)
        return changed

    @property
    def objective_at_zero(self) -> float:
        """The objective at ``U = 0``."""
        return float(np.vdot(self.Y, self.Y)) * len(self.views) / 2

    @property
    def lambda1_max(self) -> float:
        """From this lambda1 on the optimum is ``U = 0``. If ``lambda2 = 0``, only from here."""
        return float(row_norms(self._design.correlate(self._design.T)).max())

    def primal(self, U: Sequence[Any]) -> float:
        """The objective at a list with one d_v x c matrix per view."""
        return self._primal(self._design, self._stack_primal(U))

    def dual(self, G: Sequence[Any]) -> float:
        """The lower bound proved by one n x c matrix per view, or ``-inf`` if it is infeasible.

        G is feasible if no row of any ``X_v' G_v`` is longer than ``lambda1``. With
        ``T = [Y, Y, ...]`` and the concatenation, the bound is then
        ``1/2 |T|^2 - 1/2 sum_i max(0, sigma_i(G + T) - lambda2)^2``.
        """
        return self._dual_if_feasible(self._stack_dual(G))

    def gap(self, U: Sequence[Any], G: Sequence[Any]) -> float:
        """``(primal - dual) / primal`` of two points, exactly as they are given."""
        return relative_gap(self.primal(U), self.dual(G), self.objective_at_zero)

    def certify_answer(self, U: Sequence[Any], G: Sequence[Any]) -> Certificate:
        """Score an answer in the caller's coordinates, after making G feasible."""
        lowered = self.reduced.lower(self._stack_dual(G))
        return self.certify(self._stack_primal(U), self.lower_bound(lowered).point)

    # Solvers work on `reduced`, with the views' U stacked and their G side by side.

    @property
    def reduced(self) -> ReducedDesign:
        """The data in at most D + c rows, which changes no objective value."""
        return self._design.reduced

    def upper_bound(self, U: Array) -> Bound:
        """Score a solver's primal point."""
        return Bound(self._primal(self.reduced, U), U)

    def lower_bound(self, G: Array, correlations: Array | None = None) -> Bound:
        """Make a solver's dual point feasible, and score it.

        Scaling G down is enough near the optimum, but gives zero when ``lambda1`` is zero or tiny
        beside a column. So G is also moved towards ``X' G = correlations``, a feasible guess that
        is by default ``X' G`` clipped, and the better of the two is kept.
        """
        design = self.reduced
        if correlations is None:
            correlations = clip_rows(design.correlate(G), self.lambda1)
        limits = self._correlation_limits(design, _ROUNDING / 2)
        bounds = []
        for point in (G, design.with_correlations(G, correlations)):
            norms = row_norms(design.correlate(point))
            over = norms > limits
            feasible = point * (self.lambda1 / norms[over].max()) if over.any() else point
            bounds.append(Bound(self._dual(design, feasible), feasible))
        return max(bounds, key=lambda bound: bound.value)

    def start_from(self, solution: Solution) -> Start:
        """Start from the solution of a problem with the same features and number of targets."""
        U, G = self._stack_primal(solution.projections, "warm_start"), solution.dual_point
        if isinstance(G, tuple) and np.shape(G[0]) == self.Y.shape:
            return Start(U, self.reduced.lower(np.hstack(G)))
        return Start(U)

    def certify(self, primal_point: Array, dual_point: Array) -> Certificate:
        """Score a solver's two points afresh, on the caller's own rows."""
        design, G = self._design, self.reduced.lift(dual_point)
        primal, dual = self._primal(design, primal_point), self._dual_if_feasible(G)
        # Large rows of U that cancel leave rounding in Z, which must not pass for a good fit.
        rounding = EPSILON * float(np.linalg.norm(design.scales @ np.abs(primal_point)))
        primal += rounding * (float(np.sqrt(2 * primal)) + rounding / 2)
        # The objective is 1-strongly convex in Z, though not in U.
        error = np.sqrt(2 * abs(primal - dual))
        size = np.linalg.norm(self.reduced.embed(primal_point))
        return Certificate(
            projections=tuple(primal_point[rows].copy() for rows, _ in design.blocks),
            dual_point=tuple(G[:, columns].copy() for _, columns in design.blocks),
            primal=primal,
            dual=dual,
            gap=relative_gap(primal, dual, self.objective_at_zero),
            radius=float(error / size) if size else (np.inf if error else 0.0),
        )

    def _primal(self, design: Design, U: Array) -> float:
        Z = design.embed(U)
        value = np.sum((Z - design.T) ** 2) / 2 + self.lambda1 * row_norms(U).sum()
        if self.lambda2:
            value += self.lambda2 * np.linalg.norm(couple(Z, self.coupling), "nuc")
        return float(value)

    def _dual(self, design: Design, G: Array) -> float:
        # This is 1/2 |T|^2 - 1/2 |T + residual|^2, expanded so that no large terms cancel.
        residual = G - trace_norm_step(G + design.T, self.lambda2, self.coupling)
        return -float(np.vdot(residual, design.T + residual / 2))

    def _dual_if_feasible(self, G: Array) -> float:
        design = self._design
        feasible = row_norms(design.correlate(G)) <= self._correlation_limits(design, _ROUNDING)
        return self._dual(design, G) if feasible.all() else -np.inf

    def _correlation_limits(self, design: Design, rounding: float) -> Array:
        return self.lambda1 + rounding * np.linalg.norm(design.Y) * design.scales

    def _stack_primal(self, U: Any, name: str = "U") -> Array:
        shapes = [(X.shape[1], self.Y.shape[1]) for X in self.views]
        return np.vstack(_one_per_view(U, name, shapes))

    def _stack_dual(self, G: Any) -> Array:
        return np.hstack(_one_per_view(G, "G", [self.Y.shape] * len(self.views)))

    def __repr__(self) -> str:
        widths = " + ".join(str(X.shape[1]) for X in self.views)
        return (
            f"LCFSProblem({len(self.Y):,} items, {widths} features, {self.Y.shape[1]} targets, "
            f"lambda1={self.lambda1:g}, lambda2={self.lambda2:g}, coupling={self.coupling!r})"
        )


def _one_per_view(matrices: Any, name: str, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    if not isinstance(matrices, list | tuple):
        raise TypeError(
            f"{name} must be a list with one matrix per view, got {type(matrices).__name__}"
        )
    if len(matrices) != len(shapes):
        raise ValueError(f"{name} needs one matrix per view ({len(shapes)}), got {len(matrices)}")
    checked = [check_real(matrix, f"{name} of view {v}") for v, matrix in enumerate(matrices)]
    for v, (matrix, shape) in enumerate(zip(checked, shapes, strict=True)):
        if matrix.shape != shape:
            raise ValueError(f"{name} of view {v} must have shape {shape}, got {matrix.shape}")
    return checked


def _targets(Y: Any, views: Sequence[Matrix]) -> Array:
    """Return the read-only n x c matrix of targets, once the problem is known to fit."""
    if Y is None:
        raise ValueError("Y is required: a label or a row of targets per item")
    given = Y if isinstance(Y, Labels) else _labels_or_values(Y)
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
    Y = to_dense(Y) if sparse.issparse(Y) else Y
    try:
        shape = np.shape(Y)
    except ValueError as error:
        raise ValueError("Y has rows of different lengths; give label sets as sets") from error
    if len(shape) == 2 and shape[1] != 1:
        return check_real(Y, "Y")
    labels = encode_labels([Y], ["Y"])[0]
    if labels.classes.dtype.kind == "f" and not labels.multiple and (labels.classes % 1).any():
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
