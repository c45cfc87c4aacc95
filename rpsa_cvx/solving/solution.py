"""What every solver returns: a point, and the two bounds that say how good it is."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_count
from rpsa_cvx._utils.linalg import EPSILON, share
from rpsa_cvx.data.views import MAX_DENSE_ENTRIES, Matrix, check_views


def relative_gap(primal: float, dual: float, negligible: float = 0.0) -> float:
    """``(primal - dual) / |primal|``, which bounds the relative error of the objective.

    An optimum of zero has no relative error. A problem whose objective cannot be negative may name
    a ``negligible`` value, which is zero but for rounding, and a primal within it has no gap.

    Only rounding can put the dual above the primal. The excess then measures that rounding, and
    counts as gap. Bounds that are not finite prove nothing, so their gap is infinite.
    """
    if negligible > 0 and abs(primal) <= negligible:
        return 0.0
    if not (np.isfinite(primal) and np.isfinite(dual)):
        return np.inf
    if primal == dual:
        return EPSILON if primal else 0.0  # equal in float64 proves no more than that
    return share(abs(primal - dual), abs(primal))


def relative_radius(primal: float, dual: float, size: float, curvature: float) -> float | None:
    """How far a feasible point of norm ``size`` can be from the optimum, over that norm.

    An objective that is strongly convex with modulus ``curvature`` lies at least
    ``curvature / 2 |x - x*|^2`` above its minimum. Without such a modulus there is no bound.
    """
    return share(math.sqrt(2 * abs(primal - dual) / curvature), size) if curvature else None


class PreparedViews(list[Matrix]):
    """Marks views as an estimator's features, to which new rows must first be brought."""


class Iteration(NamedTuple):
    """One entry of a solution's history: the best bounds after ``time`` seconds."""

    iteration: int
    time: float
    primal: float
    dual: float
    gap: float
    solver: str


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The answer of any solver to any problem.

    Attributes
    ----------
    projections : tuple of arrays of shape (d_v, r)
        View v is embedded as ``X_v @ projections[v]``. For RPSA the columns are orthogonal and in
        order of decreasing eigenvalue, so the first few are the best approximation of their rank.
    dual_point
        What ``problem.dual`` takes: the multipliers ``u`` for listed triplets, weighted cuts for
        ``AllTriplets``, the matrices ``G`` for LCFS. Where other terms have multipliers too, it is
        a dict of them all.
    primal, dual : float
        An upper and a lower bound on the optimum.
    gap : float
        ``(primal - dual) / primal``. Where a formulation has no valid lower bound, ``dual``,
        ``gap`` and ``radius`` are ``None``.
    radius : float
        ``sqrt(2 (primal - dual))`` over the answer's norm: a bound on the relative error of ``A``
        (RPSA) or of the embedded training rows (LCFS). A small gap need not make it small. It is
        ``None`` if the objective is not known to be strongly convex.
    multipliers : dict or None
        The Lagrange multiplier of each constraint of the formulation, by name.
    caveat : str or None
        What the bounds rest on besides float64, such as the accuracy of a conic solver.
    variables : dict or None
        The values of the variables that the terms own, by name.
    is_prepared : bool
        Whether an estimator changed the features before it stated the problem.
    converged : bool
        ``gap <= tol``.
    status : str
        Why the solver stopped.
    solver : str
        What ran, such as ``"proximal"``, or ``"proximal -> cutting-plane"`` after a handover.
    history : tuple of named tuples
        ``(iteration, time, primal, dual, gap, solver)`` for each iteration.
    time : float
        Seconds spent solving.
    """

    projections: tuple[Array, ...]
    dual_point: Any
    primal: float
    dual: float | None
    gap: float | None
    radius: float | None
    converged: bool
    status: str
    solver: str
    history: tuple[Iteration, ...]
    time: float
    _: KW_ONLY
    multipliers: dict[str, Any] | None = None
    caveat: str | None = None
    variables: dict[str, Any] | None = None
    is_prepared: bool = False

    def __post_init__(self) -> None:
        for array in (*self.projections, self.u):
            if array is not None:
                array.flags.writeable = False

    @cached_property
    def A(self) -> Array:
        """The learnt D x D matrix in the caller's coordinates, built from the projections."""
        factor = np.vstack(self.projections)
        if len(factor) ** 2 > MAX_DENSE_ENTRIES:
            raise TooLargeError(
                f"A has order {len(factor):,} and would take {8 * len(factor) ** 2 / 1e9:,.0f} GB; "
                "use its factor, solution.projections"
            )
        matrix = factor @ factor.T
        matrix.flags.writeable = False
        return matrix

    @property
    def U(self) -> list[Array]:
        """The projections as a list: LCFS's name for them."""
        return list(self.projections)

    @property
    def u(self) -> Array | None:
        """One multiplier per listed triplet (Eq. 11), or ``None`` where there is no such list."""
        point = self.dual_point
        point = point.get("loss") if isinstance(point, dict) else point
        return point if isinstance(point, np.ndarray) else None

    def transform(self, views: Any, n_components: int | None = None) -> list[Array]:
        """Embed each view, keeping the first ``n_components`` dimensions (by default all)."""
        if self.is_prepared and not isinstance(views, PreparedViews):
            raise ValueError(
                "this solution is for features that an estimator prepared, so it cannot embed "
                "other rows; use model.adopt(solution, training_views, y).transform(views)"
            )
        checked = check_views(views)
        if len(checked) != len(self.projections):
            raise ValueError(f"expected {len(self.projections)} views, got {len(checked)}")
        return [
            project(view, leading_columns(projection, n_components), f"view {v}")
            for v, (view, projection) in enumerate(zip(checked, self.projections, strict=True))
        ]

    def __repr__(self) -> str:
        gap = "None" if self.gap is None else f"{self.gap:.1e}"
        caveat = f", caveat={self.caveat!r}" if self.caveat else ""
        return (
            f"Solution(solver={self.solver!r}, status={self.status!r}, primal={self.primal:.8g}, "
            f"gap={gap}, iterations={len(self.history)}{caveat})"
        )


def leading_columns(projection: Array, n_components: int | None) -> Array:
    """Keep ``n_components`` columns. Past the learnt rank they are zero, and change no distance."""
    if n_components is None:
        return projection
    missing = check_count(n_components, "n_components") - projection.shape[1]
    return np.pad(projection, ((0, 0), (0, max(missing, 0))))[:, :n_components]


def project(view: Matrix, projection: Array, name: str) -> Array:
    """``view @ projection``, with an error that names a view of the wrong width."""
    if view.shape[1] != len(projection):
        raise ValueError(f"{name} has {view.shape[1]} columns, but {len(projection)} were learnt")
    return view @ projection
