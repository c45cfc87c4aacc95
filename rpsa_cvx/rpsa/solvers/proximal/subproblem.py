"""One round's inner problem: the primal, with a smooth envelope for the loss, over a factor W."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.operators import lanes
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.rpsa.solvers.descent import ROUNDING, descend
from rpsa_cvx.rpsa.solvers.proximal.envelopes import Envelope, HingeEnvelope, SweptEnvelope
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import Curvature, new_columns, precision_for

_STEPS_WHILE_GROWING = 50  # enough to show where the next columns are needed
# New columns are tried at these shares of their estimated size, until the value does not rise.
_COLUMN_SIZES = (0.3, 0.03, 0.003)


class Effort(NamedTuple):
    """How hard to work on a subproblem."""

    new_columns: int
    steps: int
    reduction: float  # of the squared norm of the preconditioned gradient
    axes: Array | None = None  # for a cheaper model of the curvature


class Outcome(NamedTuple):
    """Where the descent ended, and why."""

    factor: Array
    decrease: float
    finished: bool
    short_of_rank: bool

    @property
    def ran_out_of_steps(self) -> bool:
        """Whether it ended early for another reason than too few columns."""
        return not (self.finished or self.short_of_rank)


class Subproblem:
    """``1/2 |W W'|^2 + <B - A0, W W'> + envelope(X W)``."""

    def __init__(self, objective: Objective, envelope: Envelope, rough: bool = False) -> None:
        self.objective, self.envelope = objective, envelope
        self.span, self.linear = objective.span, objective.linear - envelope.folded
        if rough and isinstance(envelope, HingeEnvelope | SweptEnvelope):
            self.span, self.linear = envelope.roughen(), self.linear.astype(np.float32)
        # A sweep's envelope remembers the last Z, so that must not be overwritten.
        self._zeros = lanes.Scratch() if isinstance(envelope, HingeEnvelope) else lanes.zeros

    def __call__(self, W: Array) -> tuple[float, Array]:
        span, W = self.span, W.astype(self.linear.dtype, copy=False)
        value, gradient = self.envelope(span.embed(W, self._zeros))
        gram, product = W.T @ W, self.linear @ W
        gram64, W64 = np.asarray(gram, np.float64), np.asarray(W, np.float64)  # for the long sums
        value += inner(gram64, gram64) / 2 + inner(W64, product)
        return value, span.pull_back(gradient)[:, : W.shape[1]] + 2 * (W @ gram + product)

    def minimize(
        self, factor: Array, plane: Plane, effort: Effort, out_of_time: Callable[[], bool]
    ) -> Outcome:
        """Add columns where the multipliers behind ``plane`` ask for them, then run L-BFGS."""
        ceiling = self(factor)[0]
        ceiling += ROUNDING * abs(ceiling)
        slack = factor @ factor.T + self.objective.linear - plane.matrix
        scatter, total = self.envelope.curvature()
        dtype = precision_for(self.objective.span)
        curvature = Curvature(factor, scatter, total, slack, dtype, effort.axes)
        if out_of_time():
            return Outcome(factor, 0.0, finished=False, short_of_rank=False)
        columns = new_columns(slack, curvature.whitened, effort.new_columns)
        for size in _COLUMN_SIZES:
            start = curvature.without_negligible_columns(np.hstack([factor, size * columns]))
            value, gradient = self(start)
            if value <= ceiling:
                break
        else:
            start, (value, gradient) = factor, self(factor)

        basis, units = curvature.basis, curvature.units(start)

        def to_factor(y: Array) -> Array:
            return start + basis @ (units * y.reshape(units.shape)).astype(basis.dtype)

        def to_variables(gradient: Array) -> Array:
            return (units * (basis.T @ gradient.astype(basis.dtype))).ravel()

        def preconditioned(y: Array) -> tuple[float, Array]:
            value, gradient = self(to_factor(y))
            return value, to_variables(gradient)

        # If every column on offer was taken, more are needed, and polishing these would be wasted.
        short_of_rank = start.shape[1] - factor.shape[1] == effort.new_columns > 0
        max_steps = _STEPS_WHILE_GROWING if short_of_rank else effort.steps
        first = to_variables(gradient)
        steps = descend(preconditioned, np.zeros_like(first), value, first)
        for step, state in enumerate(steps):
            y, value, gradient = state
            finished = inner(gradient, gradient) <= effort.reduction * inner(first, first)
            if finished or step >= max_steps or out_of_time():
                break
        return Outcome(to_factor(y), ceiling - value, finished, short_of_rank)
