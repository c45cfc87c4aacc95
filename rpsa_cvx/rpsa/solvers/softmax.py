"""L-BFGS on a factor of A, for the softmax loss, which is smooth and has an answer of high rank.

On a large set the steps are taken in float32, from the answer to a sample of the blocks. Only
bounds that were computed in float64 are recorded.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import Tangent, as_cuts
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.solvers.descent import descend
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import Curvature, new_columns, whitening
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.problem import RPSAProblem

_LARGE, _FLOAT32_GAP = 1_000_000, 1e-4  # distances in a pass, and the least gap that float32 shows
# A sample at its full weight would fit its own noise, and a smaller gap would too.
_SAMPLING_RATIO, _SAMPLE_WEIGHT, _SAMPLE_GAP = 6, 0.4, 0.05
_CURVATURE = 0.3  # of the multipliers' total size: the variance of a distance under the softmax
_STEPS = 6  # between two renewals of the preconditioner and of the columns
_ROUNDS_UNRECORDED = 6  # a pass in float64 costs two in float32
_NEW_COLUMN_SIZE = 0.1
_AIM = 0.9  # of the tolerance, so that float64 agrees
_PATIENCE, _PROGRESS = 30, 0.8


@dataclass(frozen=True)
class Descent:
    """``solver="descent"``: the default for the softmax loss."""

    name: ClassVar[str] = "descent"

    @staticmethod
    def applies_to(problem: "RPSAProblem") -> bool:
        """It needs the softmax loss, and the regulariser of Eq. 8."""
        return {"softmax", "frobenius"} <= problem.capabilities

    def run(self, problem: "RPSAProblem", monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        objective = problem.objective
        rough = objective.term.count > _LARGE
        warm = start.primal is not None and start.primal.any()
        state = _State(
            objective, start.primal if warm else _first_factor(objective, monitor, rough), rough
        )
        while True:
            state.improve(max(_AIM * monitor.tol, _FLOAT32_GAP * state.rough), monitor)
            point = as_cuts(Tangent(state.factor))
            primal = Bound(objective.primal(state.factor), state.factor)
            dual = Bound(objective.dual(objective.term.plane(point)), point)
            if monitor.record(self.name, primal, dual):
                return None
            if monitor.stalled(_PATIENCE, _PROGRESS):
                return "more steps no longer narrow the gap"
            if state.rough and (state.gap <= _FLOAT32_GAP or monitor.stalled(1, _PROGRESS)):
                state = _State(objective, state.factor, rough=False)


def _first_factor(objective: Objective, monitor: Monitor, rough: bool) -> Array:
    term: Any = objective.term
    sample = term.sample(term.count / _SAMPLING_RATIO) if rough else None
    if sample is not None:
        smaller = replace(objective, term=sample.times(_SAMPLE_WEIGHT))
        state = _State(smaller, _first_factor(smaller, monitor, sample.count > 8 * _LARGE), rough)
        state.improve(_SAMPLE_GAP, monitor)
        return state.factor
    plane = term.evaluate(np.zeros_like(objective.B), np.float64)[1]
    spreads, basis = np.linalg.eigh(term.mean_scatter())
    whitened = whitening(basis, plane.mass * np.abs(spreads), plane.mass / 2 or 1.0)
    factor = new_columns(objective.linear - plane.matrix, whitened, len(basis), every=True)
    return _NEW_COLUMN_SIZE * factor if factor.size else objective.zero


class _State:
    """A factor, with the value, the plane and the estimated gap of its last evaluation."""

    def __init__(self, objective: Objective, factor: Array, rough: bool) -> None:
        assert isinstance(objective.term, SoftmaxTerm)
        self.objective, self.term, self.rough = objective, objective.term, rough
        self.scatter = self.term.mean_scatter()
        self._evaluate(factor)

    def _evaluate(self, W: Array) -> tuple[float, Array]:
        objective, A = self.objective, W @ W.T
        loss, self.plane = self.term.evaluate(A, np.float32 if self.rough else np.float64)
        self.factor, self.slack = W, A + objective.linear - self.plane.matrix
        self.value = loss + inner(A, A) / 2 + inner(objective.linear, A) + objective.constant
        return self.value, 2 * self.slack @ W

    @property
    def gap(self) -> float:
        return (self.value - self.objective.dual(self.plane)) / (self.value or 1.0)

    def improve(self, goal: float, monitor: Monitor) -> None:
        """Descend until the estimated gap is within the goal, or for a few rounds."""
        for _ in range(_ROUNDS_UNRECORDED):
            if not self.factor.any() or self.gap <= goal or monitor.out_of_time:
                return
            self._round(goal, monitor)

    def _round(self, goal: float, monitor: Monitor) -> None:
        pull = _CURVATURE * self.plane.mass
        curvature = Curvature(self.factor, pull * self.scatter, pull / 2, self.slack)
        room = len(self.factor) - self.factor.shape[1]
        columns = new_columns(self.slack, curvature.whitened, room)
        start = curvature.without_negligible_columns(
            np.hstack([self.factor, _NEW_COLUMN_SIZE * columns])
        )
        basis, units = curvature.basis, curvature.units(start)

        def in_units(y: Array) -> tuple[float, Array]:
            value, gradient = self._evaluate(start + basis @ (units * y.reshape(units.shape)))
            return value, (units * (basis.T @ gradient)).ravel()

        origin = np.zeros(units.size)
        for step, state in enumerate(descend(in_units, origin, *in_units(origin))):
            y, value, _ = state
            if step >= _STEPS or monitor.out_of_time or (value == self.value and self.gap <= goal):
                break
        if value != self.value:  # a line search need not take its last trial
            in_units(y)
