"""The proximal point method on the dual, which is an augmented Lagrangian method on the primal.

Each round minimises the primal over a thin factor W, with every hinge replaced by a smooth
envelope around the current multipliers. The envelope's slopes at that minimum are the next
multipliers. The problem in W is not convex, but W gains a column wherever the convex problem could
still descend, and the duality gap does not depend on how its two points were found.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import DualPoint, Tangent
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, Plane, SweptTerm
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.rpsa.solvers.envelopes import Envelope, HingeEnvelope, SmoothEnvelope, SweptEnvelope
from rpsa_cvx.rpsa.solvers.preconditioner import new_columns, whitening
from rpsa_cvx.rpsa.solvers.subproblem import Effort, Outcome, Subproblem
from rpsa_cvx.solving.monitor import Bound, Monitor, Start
from rpsa_cvx.terms.losses import Hinge

BEYOND_FLOAT64 = "rounding in float64 is as large as the gap that was asked for"

_PATIENCE = 15  # rounds in which the gap must fall by a third
_FIRST_RANK = 8
_SMALLEST_SAMPLE, _SAMPLE_OF_ALL = 50_000, 500_000
# In a small set of all triplets single corners matter, and only a multiplier each can resolve them.
_SMALL_SET = 200_000
_SHARPEST_SWEEP = 1e5  # beyond it the sweep's prefix sums lose too many digits


@dataclass(frozen=True)
class Proximal:
    """The low-rank proximal solver, ``solver="proximal"``: for any size, scale and loss.

    It has no settings, since it adapts its steps, its rank and its effort as it goes.
    """

    name: ClassVar[str] = "proximal"

    def run(self, problem: RPSAProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        objective = problem.objective
        whole = objective.term
        if isinstance(whole, SweptTerm) and problem.n_triplets <= _SMALL_SET:
            objective = replace(objective, term=whole.as_list)
        if start.dual is not None:
            start = Start(start.primal, objective.term.dual_point(start.dual))
        if start.primal is not None and start.primal.any():
            rounds = _warm_start(objective, monitor, start)
            # A sweep has no multipliers to centre on, so its first round would lose a good start.
            if isinstance(objective.term, SweptTerm) and start.dual is not None:
                primal, dual = rounds.bounds()
                if rounds.best_gap <= monitor.tol and monitor.record(self.name, primal, dual):
                    return None
        else:
            rounds = _cold_start(objective, monitor, problem.n_triplets)
        while True:
            primal, (value, point) = rounds.advance()
            if monitor.record(self.name, primal, Bound(value, whole.dual_point(point))):
                return None
            resolution = objective.resolution(rounds.plane, rounds.factor)
            unreachable = resolution > monitor.target
            at_the_floor = unreachable and resolution > 0.01 * rounds.distance
            # In large units the gap stays near 1 until the multipliers have reached their size.
            patience = 2 * _PATIENCE if monitor.gap > 0.5 else _PATIENCE
            if monitor.stalled(4 if at_the_floor else patience, 2 / 3):
                return BEYOND_FLOAT64 if unreachable else "more rounds no longer narrow the gap"


def _warm_start(objective: Objective, monitor: Monitor, start: Start) -> "_Rounds":
    sharpness = 20 * (
        _typical_pull(objective, start.dual) or _pull_at(objective, start.primal, monitor)
    )
    return _Rounds(objective, monitor, start.primal, sharpness, band=0.1, point=start.dual)


def _cold_start(objective: Objective, monitor: Monitor, count: int) -> "_Rounds":
    """Start from a rough solution of a sample, or else from the steepest directions at A = 0."""
    term = objective.term
    size = max(_SMALLEST_SAMPLE, count // 8) if isinstance(term, ListedTerm) else _SAMPLE_OF_ALL
    sample = term.sample(size) if count > 3 * size else None
    if sample is not None:
        rounds = _cold_start(replace(objective, term=sample), monitor, size)
        for _ in range(10):
            rounds.advance()
            if rounds.best_gap < 0.03 or monitor.out_of_time:
                break
        if rounds.factor.any():
            plane = rounds.plane if term.is_costly else None
            return _Rounds(objective, monitor, rounds.factor, rounds.sharpness, 0.4, plane=plane)

    plane = term.plane(Tangent(objective.zero))
    total = plane.offset or 1.0
    spreads, basis = np.linalg.eigh(term.mean_scatter())
    whitened = whitening(basis, 2 * total * np.abs(spreads), total)
    factor = new_columns(objective.linear - plane.matrix, whitened, _FIRST_RANK)
    if factor.size == 0:  # nothing descends from zero, so zero is the optimum
        return _Rounds(objective, monitor, objective.zero, 1.0, point=Tangent(objective.zero))
    best = objective.best_primal(factor, 1e-4 * total).point
    factor = best if best.any() else 1e-3 * factor
    return _Rounds(objective, monitor, factor, 3 * _pull_at(objective, factor, monitor))


def _pull_at(objective: Objective, factor: Array, monitor: Monitor) -> float:
    """A guess at the size of ``u_t / c_t``, from a primal point.

    At the optimum ``sum_t u_t m_t = |A|^2 + <B, A>``. Where that is far below the sum of the
    costs the data may be nearly separable, with small multipliers that need small steps.
    """
    gram = factor.T @ factor
    pulled = inner(gram, gram) + objective.pair_term(factor)
    return float(np.sqrt(np.clip(pulled / (monitor.problem.objective_at_zero or 1), 1e-16, 1)))


def _typical_pull(objective: Objective, point: DualPoint | None) -> float | None:
    """The typical ``u_t / c_t`` of the triplets that pull at all, if they are listed."""
    if isinstance(objective.term, ListedTerm) and isinstance(point, np.ndarray):
        total = inner(point, objective.term.costs)
        return inner(point, point) / total if total > 0 else None
    return None


class _Rounds:
    """The iterate, and the settings that adapt from round to round."""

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
        self.sharpness, self.band = sharpness, band
        self.growth, self.steps, self.reduction = 0.5, 200, 1e-3
        self.best_gap, self.distance = 1.0, np.inf
        first = Tangent(factor, 1 / sharpness) if point is None else point
        self.point = objective.term.dual_point(first)
        self.plane = objective.term.plane(self.point) if plane is None else plane

    def advance(self) -> tuple[Bound, Bound]:
        """Run one round, and return its two bounds."""
        outcome = self._minimize_envelope() if self.factor.any() else None
        primal, dual = self.bounds()
        if outcome is not None:
            self._adapt(primal.value, dual.value, outcome)
        return primal, dual

    def bounds(self) -> tuple[Bound, Bound]:
        """Score the iterate and its multipliers."""
        objective = self.objective
        accuracy = 1e-3 * min(self.distance, 0.1 * (abs(self.plane.offset) + objective.constant))
        primal = objective.best_primal(
            self.factor, np.inf if objective.term.is_costly else accuracy
        )
        dual = objective.best_dual(self.point, self.plane, accuracy)
        self.distance = abs(primal.value - dual.value)
        self.best_gap = min(self.best_gap, self.distance / (primal.value or 1))
        return primal, dual

    def _minimize_envelope(self) -> Outcome:
        columns = int(self.growth * max(_FIRST_RANK, self.factor.shape[1]))
        effort = Effort(columns, self.steps, self.reduction)
        for _ in range(10):
            envelope = self._envelope()
            outcome = Subproblem(self.objective, envelope).minimize(
                self.factor, self.plane, effort, lambda: self.monitor.out_of_time
            )
            point, missed = envelope.slopes(outcome.factor)
            if missed <= max(outcome.decrease / 2, 0) or self.monitor.out_of_time:
                self.band = max(0.7 * envelope.movement, self.band / 30)
                break
            # Triplets that were left out have crossed the corner, so try again with more of them.
            if missed < outcome.decrease:
                self.factor = outcome.factor
            self.band = max(3 * self.band, min(envelope.movement, 10 * self.band), 1e-6)
        self.factor, self.point, self.plane = outcome.factor, point, envelope.plane(point)
        return outcome

    def _envelope(self) -> Envelope:
        term = self.objective.term
        if isinstance(term, SweptTerm):
            return SweptEnvelope(term, min(self.sharpness, _SHARPEST_SWEEP))
        if isinstance(term.loss, Hinge):
            u = term.dual_point(self.point)
            return HingeEnvelope(term, self.factor, u, self.plane, self.sharpness, self.band)
        return SmoothEnvelope(term, self.factor)

    def _adapt(self, primal: float, dual: float, outcome: Outcome) -> None:
        """Balance the gap's two parts, which the Lagrangian at the iterate separates.

        The part above it falls as the envelope sharpens. The part below it falls with more rank
        and a more exact inner solve, which a sharper envelope makes harder.
        """
        objective, W = self.objective, self.factor
        gram = W.T @ W
        lagrangian = inner(gram, gram) / 2 + inner(W, (objective.linear - self.plane.matrix) @ W)
        lagrangian += self.plane.offset + objective.constant
        above, below = primal - lagrangian, lagrangian - dual
        self.growth = 1.5 if below >= above else 0.5 if below > 0.01 * above else 0
        pull = _typical_pull(objective, self.point) or 1.0
        if below < above:
            # The envelope's error is about inversely proportional to the sharpness squared.
            wanted = 1.5 * np.sqrt(max(above, 0) / max(self.monitor.tol * primal, 1e-100))
            easy = outcome.finished and below < (0.1 if pull > 0.01 else 1e-3) * above
            self.sharpness = min(self.sharpness * float(np.clip(wanted, 2, 8 if easy else 3)), 1e9)
            if below < 0.01 * above:
                self.reduction = min(10 * self.reduction, 1e-2)
            return
        if outcome.finished and not outcome.short_of_rank:
            self.reduction *= float(np.clip(above / (below or 1), 1e-3, 0.1))
            self.sharpness *= 2 if below < 10 * above else 1
        elif not outcome.short_of_rank:
            self.steps = min(self.steps * 3 // 2, 2000)
            self.sharpness /= 2 if below > 10 * above else 1
        if self.best_gap > 0.1:  # steps far longer than the multipliers only stiffen the problem
            self.sharpness = min(self.sharpness, 10 * pull)
