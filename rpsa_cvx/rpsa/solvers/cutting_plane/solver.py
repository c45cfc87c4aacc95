"""Algorithm 2: the cutting plane method on the one-slack problem (Eq. 15)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.solvers.cutting_plane import printed, tuned
from rpsa_cvx.rpsa.solvers.cutting_plane.qp import QP
from rpsa_cvx.rpsa.solvers.cutting_plane.reduced_dual import ReducedDual
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Monitor, Start

MAX_ORDER = 2_000
_MEMORY_FOR_CUTS = 2e9
_PATIENCE, _PROGRESS = 100, 0.9  # within so many cuts the gap must fall to this share of itself


@dataclass(frozen=True, eq=False)
class Step:
    """The state of Algorithm 2 after one more cut.

    Attributes
    ----------
    iteration : int
    primal, dual, gap : float
        The best bounds so far.
    weights : array of shape (n_cuts,)
        The multipliers of Eq. 19, divided by ``K gamma1``: non-negative, summing to at most 1.
    qp : named tuple ``(P, q, A, lower, upper, units)``, or None
        The last problem that OSQP solved. Its first variable belongs to the empty cut.
    """

    iteration: int
    primal: float
    dual: float
    gap: float
    weights: Array
    qp: QP | None = field(repr=False)
    _objective: Objective = field(repr=False)
    _factor: Array = field(repr=False)
    _offsets: Array = field(repr=False)
    _matrices: Array = field(repr=False)

    @cached_property
    def A(self) -> Array:
        """The minimiser of the lower model (Eq. 18), in the caller's coordinates."""
        factor = self._objective.span.lift(self._factor)
        return factor @ factor.T

    def lower_model(self, A: Any) -> float:
        """The objective of Eq. 18 at A: the primal, with the largest cut in place of the loss."""
        objective, A = self._objective, np.asarray(A, dtype=float)
        working = objective.span.restrict_matrix(A)
        cuts = self._offsets - np.tensordot(self._matrices, working)
        return inner(A, A) / 2 + inner(objective.linear, working) + objective.constant + cuts.max()


@dataclass(frozen=True)
class CuttingPlane:
    """Algorithm 2, ``solver="cutting-plane"``: one variable per cut, however many the triplets.

    Parameters
    ----------
    inner : "newton" or "alternating"
        How the weights of the cuts are found. ``"alternating"`` is the paper's alternation of a QP
        (Eq. 21) with a PSD projection (Eq. 20). ``"newton"`` gives OSQP a Newton model instead.
    line_search : bool, optional
        Search the segment from the best point to the model's minimiser, and cut just past the
        best. By default on for ``"newton"``, and off for ``"alternating"``, which is then
        Algorithm 2 as printed.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> for step in CuttingPlane(inner="alternating").steps(problem):
    ...     pass
    >>> step.A.round(4)
    array([[0.3333]])
    """

    name: ClassVar[str] = "cutting-plane"
    inner: str = "newton"
    line_search: bool | None = None

    def __post_init__(self) -> None:
        check_choice(self.inner, "inner", ("newton", "alternating"))
        check_choice(self.line_search, "line_search", (None, True, False))

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs the regulariser of Eq. 8, no constraint, and a subgradient of the loss."""
        return "frobenius" in problem.capabilities

    def steps(self, problem: Any, tol: float = 1e-4) -> Iterator[Step]:
        """Advance one cut at a time, until the gap is within ``tol`` or no longer falls."""
        if not self.applies_to(problem) or problem.curvature != 1:
            raise ValueError("the cutting plane needs the regulariser of Eq. 8, and no constraint")
        monitor = Monitor(problem, check_number(tol, "tol"))
        for reduced in self._iterate(problem, monitor, Start()):
            iteration, _, primal, dual, gap, _ = monitor.history[-1]
            state = problem.objective, reduced.factor, reduced.offsets, reduced.matrices
            yield Step(iteration, primal, dual, gap, reduced.weights[1:], reduced.qp, *state)

    @at_unit_weight
    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        for reduced in self._iterate(problem, monitor, start):
            if reduced.matrices.nbytes > _MEMORY_FOR_CUTS:
                return f"{len(reduced.sources)} cuts fill {_MEMORY_FOR_CUTS / 1e9:.0f} GB"
        return "more cuts no longer narrow the gap"

    def _iterate(
        self, problem: FastProblem, monitor: Monitor, start: Start
    ) -> Iterator[ReducedDual]:
        if problem.n_reduced > MAX_ORDER:
            raise TooLargeError(
                f"a hundred cuts of order {problem.n_reduced:,} would take "
                f"{800 * problem.n_reduced**2 / 1e9:.0f} GB (the limit of 'cutting-plane' is order "
                f"{MAX_ORDER:,}); reduce the features, or with a ready-made loss use "
                "solver='proximal'"
            )
        objective, newton = problem.objective, self.inner == "newton"
        search = newton if self.line_search is None else self.line_search
        reduced = ReducedDual(objective, start.dual)
        outer_loop = tuned.cut_near_the_best if search else printed.cut_at_the_minimiser
        inner_loop = tuned.Newton() if newton else printed.alternate
        for best in outer_loop(objective, reduced, inner_loop, monitor, start.primal):
            dual = objective.best_dual(reduced.point, reduced.plane, monitor.accuracy)
            stop = monitor.record(self.name, best, dual)
            yield reduced
            if stop or monitor.stalled(_PATIENCE, _PROGRESS):
                return
