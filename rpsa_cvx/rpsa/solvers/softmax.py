"""L-BFGS on a factor of A, for the softmax loss, which is smooth and has an answer of high rank.

On a large set the steps are taken in float32, from where stochastic epochs have ended. Only
bounds that were computed in float64 are recorded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.rpsa.cuts import Tangent, as_cuts
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.solvers.descent import descend
from rpsa_cvx.rpsa.solvers.epochs import NEW_COLUMN_SIZE, stochastic_start, widened
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import new_columns, precision_for, whitening
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

_LARGE, _FLOAT32_GAP = 1_000_000, 1e-4  # distances in a pass, and the least gap that float32 shows
# Between two renewals of the preconditioner and of the columns. On features of unequal scales the
# preconditioner is poor and L-BFGS must make up for it, so the steps double while the gap lingers.
_STEPS, _MOST_STEPS, _LINGERING = 12, 3000, 0.5
_ROUNDS_UNRECORDED = 3  # a pass in float64 costs two in float32
_AIM = 0.9  # of the tolerance, so that float64 agrees
_PATIENCE, _PROGRESS = 30, 0.8


@dataclass(frozen=True)
class Descent:
    """``solver="descent"``: the default for the softmax loss."""

    name: ClassVar[str] = "descent"

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs the softmax loss, and the regulariser of Eq. 8."""
        return {"softmax", "frobenius"} <= problem.capabilities

    @at_unit_weight
    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        objective = problem.objective
        for factor in _factors(objective, monitor, start.primal):
            point = as_cuts(Tangent(factor))
            primal = Bound(objective.primal(factor), factor)
            dual = Bound(objective.dual(objective.term.plane(point)), point)
            if monitor.record(self.name, primal, dual):
                return None
        return "more steps no longer narrow the gap"


def _factors(objective: Objective, monitor: Monitor, start: Array | None) -> Iterator[Array]:
    """The iterates whose bounds are worth a pass in float64."""
    rough, goal = objective.term.count > _LARGE, _AIM * monitor.tol
    factor = objective.zero if start is None else start
    if rough and not factor.any():
        factor, promising = stochastic_start(objective, monitor, max(goal, _FLOAT32_GAP))
        if promising and goal >= _FLOAT32_GAP:
            yield factor
    state = _State(objective, factor if factor.any() else _steepest(objective), rough)
    while True:
        state.improve(max(goal, _FLOAT32_GAP * state.rough), monitor)
        yield state.factor
        if monitor.stalled(_PATIENCE, _PROGRESS):
            return
        if state.rough and (state.gap <= _FLOAT32_GAP or monitor.stalled(1, _PROGRESS)):
            state = _State(objective, state.factor, rough=False)


def _steepest(objective: Objective) -> Array:
    """A short step from A = 0, along every direction that descends."""
    plane = objective.term.evaluate(objective.zero, np.float64)[1]
    spreads, basis = np.linalg.eigh(objective.term.mean_scatter())
    whitened = whitening(basis, plane.mass * np.abs(spreads), plane.mass / 2 or 1.0)
    factor = new_columns(objective.linear - plane.matrix, whitened, len(basis), every=True)
    return NEW_COLUMN_SIZE * factor if factor.size else objective.zero


class _State:
    """A factor, with the value, the plane and the estimated gap of its last evaluation."""

    def __init__(self, objective: Objective, factor: Array, rough: bool) -> None:
        assert isinstance(objective.term, SoftmaxTerm)
        self.objective, self.term, self.rough = objective, objective.term, rough
        self.steps = _STEPS
        self._evaluate(factor)

    def _evaluate(self, W: Array) -> tuple[float, Array]:
        objective, A = self.objective, W @ W.T
        loss, self.plane = self.term.evaluate(W, np.float32 if self.rough else np.float64)
        self.factor = W
        self.value = loss + objective.frobenius_and_linear(A) + objective.constant
        return self.value, 2 * (A + objective.linear - self.plane.matrix) @ W

    @property
    def gap(self) -> float:
        return (self.value - self.objective.dual(self.plane)) / (self.value or 1.0)

    def improve(self, goal: float, monitor: Monitor) -> None:
        """Descend until the estimated gap is within the goal, or for a few rounds."""
        for _ in range(_ROUNDS_UNRECORDED):
            if not self.factor.any() or (gap := self.gap) <= goal or monitor.out_of_time:
                return
            self._round(goal, monitor)
            if not self.rough and self.gap > min(_LINGERING * gap, 1):
                self.steps = min(2 * self.steps, _MOST_STEPS)

    def _round(self, goal: float, monitor: Monitor) -> None:
        dtype = precision_for(self.objective.span) if self.rough else np.float64
        start, basis, units = widened(self.objective, self.factor, self.plane, dtype)

        def in_units(y: Array) -> tuple[float, Array]:
            value, gradient = self._evaluate(start + basis @ (units * y.reshape(units.shape)))
            return value, (units * (basis.T @ gradient)).ravel()

        origin = np.zeros(units.size)
        for step, state in enumerate(descend(in_units, origin, *in_units(origin))):
            y, value, _ = state
            if (
                step >= self.steps
                or monitor.out_of_time
                or (value == self.value and self.gap <= goal)
            ):
                break
        if value != self.value:  # a line search need not take its last trial
            in_units(y)
