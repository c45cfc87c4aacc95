"""One round of the proximal solver: minimise the envelope, update the multipliers, score both."""

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import DualPoint, Tangent, as_cuts, in_units
from rpsa_cvx.rpsa.operators.barrier import BarrierObjective
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, Plane
from rpsa_cvx.rpsa.solvers.proximal.envelopes import Envelope, envelope_of
from rpsa_cvx.rpsa.solvers.proximal.full_rank import FullRankSubproblem
from rpsa_cvx.rpsa.solvers.proximal.schedule import WARM_SHARPNESS, Progress, Schedule
from rpsa_cvx.rpsa.solvers.proximal.subproblem import Effort, Outcome, Subproblem
from rpsa_cvx.solving.monitor import Bound, Monitor

# The search for a bound ends within this share of the distance between the bounds. Before the
# first round, a tenth of the objective stands in for that distance.
_SEARCH_ACCURACY, _FIRST_DISTANCE = 1e-3, 0.1
_ATTEMPTS = 10  # each at least triples the band, so by then it holds every triplet that matters
_MISSED_SHARE = 0.5  # a step stands if the triplets left out undo less than this of its gain


class Rounds:
    """The iterate: a factor W, a dual point, and the plane that the dual point gives."""

    def __init__(
        self,
        objective: Objective,
        monitor: Monitor,
        factor: Array,
        sharpness: float,
        band: float = np.inf,
        point: DualPoint | Tangent | None = None,
        plane: Plane | None = None,
    ) -> None:
        self.objective, self.monitor, self.factor = objective, monitor, factor
        self.schedule = Schedule(sharpness, band)
        self.best_gap, self.distance, self.ran_out_of_steps = 1.0, np.inf, False
        first = Tangent(factor, 1 / sharpness) if point is None else point
        self.point = objective.term.dual_point(first)
        self.plane = objective.term.plane(self.point) if plane is None else plane
        self._borrowed_plane = plane is not None

    def retarget(self, objective: Objective, cost_ratio: float) -> None:
        """Go on with another objective, whose costs are ``cost_ratio`` times the present ones."""
        self.objective, self.distance = objective, np.inf
        if cost_ratio != 1:
            self.point = objective.term.dual_point(as_cuts(in_units(self.point, cost_ratio)))
            self.plane = self.plane.times(cost_ratio)
        if pull := typical_pull(objective, self.point):  # the margins are about to move again
            sharpness = min(self.schedule.sharpness, WARM_SHARPNESS * pull)
            self.schedule = Schedule(sharpness, self.schedule.band)
        else:
            self.schedule.relax()

    def advance(self) -> tuple[Bound, Bound]:
        """Run one round, and return its two bounds."""
        may_step = self.factor.any() and not self.monitor.out_of_time
        outcome = self._minimize_envelope() if may_step else None
        if self._borrowed_plane and not may_step:
            self.plane = self.objective.term.plane(self.point)
        self._borrowed_plane = False
        primal, dual = self.bounds()
        if outcome is not None:
            self.ran_out_of_steps = outcome.ran_out_of_steps
            self.schedule.adapt(self._progress(primal.value, dual.value), outcome)
        return primal, dual

    def bounds(self) -> tuple[Bound, Bound]:
        """Score the iterate and its multipliers."""
        objective = self.objective
        size = abs(self.plane.offset) + objective.constant
        accuracy = _SEARCH_ACCURACY * min(self.distance, _FIRST_DISTANCE * size)
        primal = objective.best_primal(
            self.factor, np.inf if objective.term.is_costly else accuracy
        )
        dual = objective.best_dual(self.point, self.plane, accuracy)
        self.distance = abs(primal.value - dual.value)
        self.best_gap = min(self.best_gap, self.distance / (primal.value or 1))
        return primal, dual

    def _minimize_envelope(self) -> Outcome:
        schedule, term = self.schedule, self.objective.term
        effort = schedule.effort(self.factor.shape[1])
        for _ in range(_ATTEMPTS):
            envelope = envelope_of(
                term, self.factor, self.point, self.plane, schedule.sharpness, schedule.band
            )
            outcome = _subproblem(self.objective, envelope, effort).minimize(
                self.factor, self.plane, effort, lambda: self.monitor.out_of_time
            )
            point, missed = envelope.slopes(outcome.factor)
            if missed <= max(_MISSED_SHARE * outcome.decrease, 0) or self.monitor.out_of_time:
                schedule.narrow_band(envelope.movement)
                break
            # Triplets that were left out have crossed the corner, so try again with more of them.
            if missed < outcome.decrease:
                self.factor = outcome.factor
            schedule.widen_band(envelope.movement)
        self.factor, self.point, self.plane = outcome.factor, point, envelope.plane(point)
        return outcome

    def _progress(self, primal: float, dual: float) -> Progress:
        lagrangian = self.objective.lagrangian(self.factor, self.plane)
        pull = typical_pull(self.objective, self.point) or 1.0
        target = self.monitor.tol * primal
        return Progress(primal - lagrangian, lagrangian - dual, target, self.best_gap, pull)


def _subproblem(
    objective: Objective, envelope: Envelope, effort: Effort
) -> Subproblem | FullRankSubproblem:
    if isinstance(objective, BarrierObjective):
        return FullRankSubproblem(objective, envelope)
    rough = effort.axes is not None and effort.axes.dtype == np.float32
    return Subproblem(objective, envelope, rough)


def typical_pull(objective: Objective, point: DualPoint | None) -> float | None:
    """The typical ``u_t / c_t`` of the triplets that pull at all, if they are listed."""
    if isinstance(objective.term, ListedTerm) and isinstance(point, np.ndarray):
        total = inner(point, objective.term.costs)
        return inner(point, point) / total if total > 0 else None
    return None
