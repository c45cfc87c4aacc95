"""The proximal point method on the dual, which is an augmented Lagrangian method on the primal.

Each round minimises the primal over a thin factor W, with every hinge replaced by a smooth
envelope around the current multipliers. The envelope's slopes at that minimum are the next
multipliers. The problem in W is not convex, but W gains a column wherever the convex problem could
still descend, and the duality gap does not depend on how its two points were found.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.triplet_terms import SweptTerm
from rpsa_cvx.rpsa.solvers.proximal.rounds import Rounds
from rpsa_cvx.rpsa.solvers.proximal.starts import cold_start, warm_start
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Bound, Monitor, Start
from rpsa_cvx.solving.solvers import BEYOND_FLOAT64

# In a small set of all triplets single corners matter, and only a multiplier each can resolve them.
_SMALL_SET = 200_000
_SECONDS_TO_FINISH = 6e-8  # for each distance: the three sweeps that give both bounds
# The solver gives up unless the gap falls to this share of itself within some rounds.
_PROGRESS = 2 / 3
_PATIENCE = 15
# In large units the gap stays near 1 until the multipliers have reached their size.
_GAP_NEAR_ONE, _PATIENCE_NEAR_ONE = 0.5, 30
# Once rounding is this share of the distance between the bounds, further rounds only stir noise.
_NOISY, _PATIENCE_IN_NOISE = 0.01, 4


@dataclass(frozen=True)
class Proximal:
    """The low-rank proximal solver, ``solver="proximal"``: for any size, scale and loss.

    It has no settings, since it adapts its steps, its rank and its effort as it goes.
    """

    name: ClassVar[str] = "proximal"

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs the regulariser of Eq. 8, no constraint, and a loss with a conjugate."""
        return {"frobenius", "separable"} <= problem.capabilities

    @at_unit_weight
    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        whole, objective = problem.objective.term, listed_if_small(problem.objective)
        if isinstance(objective.term, SweptTerm):
            monitor.reserve(_SECONDS_TO_FINISH * objective.term.triplets.n_distances)
        if start.dual is not None:
            start = Start(start.primal, objective.term.dual_point(start.dual))
        if start.primal is not None and start.primal.any():
            rounds = warm_start(objective, monitor, start)
            # A sweep has no multipliers to centre on, so its first round would lose a good start.
            if isinstance(objective.term, SweptTerm) and start.dual is not None:
                primal, dual = rounds.bounds()
                if rounds.best_gap <= monitor.tol and monitor.record(self.name, primal, dual):
                    return None
        else:
            rounds = cold_start(objective, monitor)
        while True:
            primal, (value, point) = rounds.advance()
            if monitor.record(self.name, primal, Bound(value, whole.dual_point(point))):
                return None
            if reason := self._reason_to_give_up(rounds, monitor):
                return reason

    def _reason_to_give_up(self, rounds: Rounds, monitor: Monitor) -> str | None:
        resolution = rounds.objective.resolution(rounds.plane, rounds.factor)
        unreachable = resolution > monitor.target
        patience = _PATIENCE_NEAR_ONE if monitor.gap > _GAP_NEAR_ONE else _PATIENCE
        if unreachable and resolution > _NOISY * rounds.distance:
            patience = _PATIENCE_IN_NOISE
        if not monitor.stalled(patience, _PROGRESS):
            return None
        return BEYOND_FLOAT64 if unreachable else "more rounds no longer narrow the gap"


def listed_if_small(objective: Objective) -> Objective:
    """The objective, with a multiplier for each of all its triplets if they are few."""
    term = objective.term
    if isinstance(term, SweptTerm) and term.count <= _SMALL_SET:
        return replace(objective, term=term.as_list)
    return objective
