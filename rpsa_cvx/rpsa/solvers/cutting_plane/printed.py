"""Algorithm 2 as the paper prints it. The comments give its line numbers."""

from collections.abc import Callable, Iterator

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.rpsa.cuts import Tangent
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.solvers.cutting_plane.reduced_dual import ReducedDual
from rpsa_cvx.solving.monitor import Bound, Monitor

# Lines 6 to 9: raises the reduced dual until the function that it is given says that will do.
InnerLoop = Callable[[ReducedDual, Callable[[], bool]], None]

_MOST_ALTERNATIONS = 300  # they converge slowly, and the next cut helps more than further ones
_INNER_ACCURACY = 0.01  # the reduced problem's gap, as a share of the whole problem's


def cut_at_the_minimiser(
    objective: Objective,
    cuts: ReducedDual,
    inner_loop: InnerLoop,
    monitor: Monitor,
    start: Array | None,
) -> Iterator[Bound]:
    """The outer loop. After each cut it yields the best upper bound, for the test in line 4."""
    W = np.eye(objective.span.order) if start is None else start  # 3: A = W W' = I
    best = objective.best_primal(W, monitor.accuracy)
    while True:  # 4
        cuts.add(Tangent(W), objective.term.plane(Tangent(W)))  # 5: the most violated, Eq. 17
        inner_loop(cuts, close_enough(cuts, best.value - objective.constant, monitor))  # 6 to 9
        W = cuts.factor  # 8, and in the end 11
        best = min(best, objective.best_primal(W, monitor.accuracy), key=lambda bound: bound.value)
        yield best


def alternate(cuts: ReducedDual, converged: Callable[[], bool]) -> None:
    """The inner loop: a QP in the cuts' weights with X fixed, then a projection with them fixed.

    Fixing X models the reduced dual by the Gram matrix of the cuts. That overstates its curvature,
    so the steps are safe and short.
    """
    for _ in range(_MOST_ALTERNATIONS):
        if converged():  # 6
            return
        step = cuts.best_step(cuts.gram())  # 7: Eq. 21
        if step is None or not cuts.try_step(step):  # 8: Eq. 20, by an eigendecomposition
            return


def close_enough(cuts: ReducedDual, upper: float, monitor: Monitor) -> Callable[[], bool]:
    """The test in line 6, which the paper leaves open."""

    def converged() -> bool:
        accuracy = max(_INNER_ACCURACY * (upper - cuts.value), 0)
        return cuts.gradient().max() <= accuracy or monitor.out_of_time

    return converged
