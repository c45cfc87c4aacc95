"""L-BFGS on a factor of A, for the softmax loss, which is smooth and has an answer of high rank.

On a large set the steps are taken in float32, from where one stochastic epoch has ended. Only
bounds that were computed in float64 are recorded.
"""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import Tangent, as_cuts
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.solvers.descent import descend
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import (
    Curvature,
    eigh,
    new_columns,
    precision_for,
    whitening,
)
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

_LARGE, _FLOAT32_GAP = 1_000_000, 1e-4  # distances in a pass, and the least gap that float32 shows
# More batches make the epoch's steps too noisy, and each costs a decomposition.
_BATCHES, _MOMENTUM, _BATCH_CURVATURE = 14, 0.5, 10
_CURVATURE = 0.3  # of the multipliers' total size: the variance of a distance under the softmax
# Between two renewals of the preconditioner and of the columns. On features of unequal scales the
# preconditioner is poor and L-BFGS must make up for it, so the steps double while the gap lingers.
_STEPS, _MOST_STEPS, _LINGERING = 12, 3000, 0.5
_ROUNDS_UNRECORDED = 3  # a pass in float64 costs two in float32
_NEW_COLUMN_SIZE = 0.1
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
    if rough and (factor := _one_epoch(objective, monitor)).any():
        return factor
    plane = term.evaluate(np.zeros_like(objective.B), np.float64)[1]
    spreads, basis = np.linalg.eigh(term.mean_scatter())
    whitened = whitening(basis, plane.mass * np.abs(spreads), plane.mass / 2 or 1.0)
    factor = new_columns(objective.linear - plane.matrix, whitened, len(basis), every=True)
    return _NEW_COLUMN_SIZE * factor if factor.size else objective.zero


def _one_epoch(objective: Objective, monitor: Monitor) -> Array:
    """Projected stochastic gradient steps with momentum, from A = 0. Zero if they do not help.

    On the scatter's axes, entry (i, j) of A is given the curvature ``(h_i h_j)^2``. In a metric of
    that form, the nearest PSD matrix is still one decomposition away.
    """
    term: Any = objective.term
    spreads, axes = np.linalg.eigh(term.mean_scatter())
    dtype = precision_for(objective.span)
    factor, velocity, value = objective.zero, 0.0, np.inf
    for batch in islice(cycle(term.batches(_BATCHES)), _BATCHES):
        A = factor @ factor.T
        loss, plane = batch.evaluate(A, np.float32)
        value = loss + inner(A, A) / 2 + inner(objective.linear, A)
        h = (1 + _BATCH_CURVATURE * plane.mass * spreads**2) ** 0.25
        scaled, descent = (axes * h).T @ factor, plane.matrix - objective.linear - A
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * (axes / h).T @ descent @ (axes / h)
        values, vectors = eigh((scaled @ scaled.T + velocity).astype(dtype))
        factor = (axes / h) @ (vectors[:, values > 0] * np.sqrt(values[values > 0]))
        if monitor.out_of_time:
            return factor
    return factor if value < term.at_zero else objective.zero


class _State:
    """A factor, with the value, the plane and the estimated gap of its last evaluation."""

    def __init__(self, objective: Objective, factor: Array, rough: bool) -> None:
        assert isinstance(objective.term, SoftmaxTerm)
        self.objective, self.term, self.rough = objective, objective.term, rough
        self.scatter, self.steps = self.term.mean_scatter(), _STEPS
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
            if not self.factor.any() or (gap := self.gap) <= goal or monitor.out_of_time:
                return
            self._round(goal, monitor)
            if not self.rough and self.gap > min(_LINGERING * gap, 1):
                self.steps = min(2 * self.steps, _MOST_STEPS)

    def _round(self, goal: float, monitor: Monitor) -> None:
        pull = _CURVATURE * self.plane.mass
        dtype = precision_for(self.objective.span) if self.rough else np.float64
        curvature = Curvature(self.factor, pull * self.scatter, pull / 2, self.slack, dtype)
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
            if (
                step >= self.steps
                or monitor.out_of_time
                or (value == self.value and self.gap <= goal)
            ):
                break
        if value != self.value:  # a line search need not take its last trial
            in_units(y)
