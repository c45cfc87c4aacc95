"""Faster replacements for the two loops of Algorithm 2. Neither is in the paper."""

from collections.abc import Callable, Iterator

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import DualPoint, Tangent
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import mix
from rpsa_cvx.rpsa.solvers.cutting_plane.printed import InnerLoop, close_enough
from rpsa_cvx.rpsa.solvers.cutting_plane.reduced_dual import ReducedDual
from rpsa_cvx.solving.monitor import Bound, Monitor

_PAST_THE_BEST = 0.1  # a cut at the best point itself may add nothing to the model
_MOST_NEWTON_STEPS = _MOST_BACKTRACKS = 30
_BACKTRACK = 3.0
# The share of the Gram matrix in Newton's model. It falls after each full step.
_FIRST_DAMPING, _SMALLEST_DAMPING, _EASING = 1e-6, 1e-12, 0.1
_LOST_IN_ROUNDING = 1e-15


def cut_near_the_best(
    objective: Objective,
    cuts: ReducedDual,
    inner_loop: InnerLoop,
    monitor: Monitor,
    start: Array | None,
) -> Iterator[Bound]:
    """The outer loop, with a search on the segment from the best point to the model's minimiser.

    The minimiser jumps about, so cuts taken there describe the loss far from the optimum.
    """
    W = objective.zero if start is None else start
    best = objective.best_primal(W, monitor.accuracy)
    while True:
        cuts.add(Tangent(W), objective.term.plane(Tangent(W)))
        inner_loop(cuts, close_enough(cuts, best.value - objective.constant, monitor))
        minimiser = cuts.factor
        best = objective.best_primal(minimiser, monitor.accuracy, start=best.point)
        if not objective.term.is_costly:
            best = objective.best_primal(best.point, monitor.accuracy)
        W = mix(best.point, minimiser, _PAST_THE_BEST)
        cuts.drop_idle()
        yield best


class CutRounds:
    """The cutting plane inside the splitting. Cuts belong to the loss, so they outlast a prior."""

    def __init__(
        self, objective: Objective, monitor: Monitor, factor: Array, known: DualPoint | None
    ) -> None:
        self.monitor, self.cuts, self.newton = monitor, ReducedDual(objective, known), Newton()
        self.factor = self.best = factor
        self.retarget(objective, 1.0)

    def retarget(self, objective: Objective, cost_ratio: float) -> None:
        """Go on with another objective, whose costs are ``cost_ratio`` times the present ones."""
        self.objective, self.distance = objective, np.inf
        self.cuts.retarget(objective.linear, cost_ratio)
        self._loop = cut_near_the_best(objective, self.cuts, self.newton, self.monitor, self.best)

    def advance(self) -> tuple[Bound, Bound]:
        """Add one cut, and return the two bounds."""
        primal, cuts = next(self._loop), self.cuts
        dual = Bound(cuts.value + self.objective.constant, cuts.point)
        self.best, self.factor, self.point, self.plane = (
            primal.point,
            cuts.factor,
            cuts.point,
            cuts.plane,
        )
        self.distance = primal.value - dual.value
        return primal, dual


class Newton:
    """The inner loop, with the reduced dual's own Hessian and a little of the Gram matrix."""

    def __init__(self) -> None:
        self.damping = _FIRST_DAMPING

    def __call__(self, cuts: ReducedDual, converged: Callable[[], bool]) -> None:
        for _ in range(_MOST_NEWTON_STEPS):
            if converged():
                return
            step = cuts.best_step(cuts.hessian() + self.damping * cuts.gram())
            if step is None or not self._backtrack(cuts, step):
                return

    def _backtrack(self, cuts: ReducedDual, step: Array) -> bool:
        gain = inner(cuts.gradient(), step)
        for attempt in range(_MOST_BACKTRACKS):
            shortening = _BACKTRACK**attempt
            if cuts.try_step(step / shortening):
                change = shortening if attempt else _EASING
                self.damping = float(np.clip(self.damping * change, _SMALLEST_DAMPING, 1))
                return True
            if gain / shortening < _LOST_IN_ROUNDING * abs(cuts.value):
                break
        return False
