"""Any regulariser and constraints, by ADMM around the proximal solver.

Eq. 8 with a prior is the proximal operator of the triplets, the pairs and the PSD cone together.
Each other term gets a copy Z of A, and a multiplier Y for ``A = Z``. An iteration solves that RPSA
problem roughly, with a prior near the copies, and then moves each copy by its own term's prox.
Terms that are quadratic or a LogDet need no copy, as the inner problem takes them as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner, psd_factor, share, symmetric
from rpsa_cvx.rpsa.cuts import as_cuts, in_units, of_triplets
from rpsa_cvx.rpsa.operators.barrier import BarrierObjective
from rpsa_cvx.rpsa.operators.composite import Composite
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.solvers.proximal.rounds import Rounds
from rpsa_cvx.rpsa.solvers.proximal.solver import listed_if_small
from rpsa_cvx.rpsa.solvers.proximal.starts import cold_start, warm_start
from rpsa_cvx.solving.monitor import Bound, Monitor, Start
from rpsa_cvx.terms import spectral
from rpsa_cvx.terms.conic_face import ConicProx
from rpsa_cvx.terms.written import CONIC_ACCURACY

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.problem import RPSAProblem

_RELAXATION = 1.6  # the usual over-relaxation of ADMM
# The inner problem is solved to this share of the distance between the bounds, in so many rounds.
_INNER_SHARE, _INNER_ROUNDS = 0.1, 6
# rho follows the ratio of the two residuals, by a bounded factor and only if they are far apart.
_LEAST_CHANGE, _MOST_CHANGE = 2.0, 5.0
# The triplets add curvature, which favours a larger rho. But with no curvature in the regulariser
# the dual is the slower bound, and that favours a smaller one.
_BIAS, _BIAS_IF_FLAT = 2.5, 0.5
_EASING, _WEAKEST_ANCHOR = 4.0, 1e-3  # with nothing to split off, rho only keeps the steps finite
_SPARSITY_COST = 0.1  # the share of the gap that exact zeros may cost
_CONIC_SHARE = 1e-3  # of the gap, as the accuracy of a conic prox
_PATIENCE, _PROGRESS = 60, 0.8


@dataclass(frozen=True)
class Splitting:
    """``solver="splitting"``: for any regulariser and constraints, at any number of triplets."""

    name: ClassVar[str] = "splitting"

    @staticmethod
    def applies_to(problem: "RPSAProblem") -> bool:
        """It needs a loss of each margin by itself, and terms that are functions of A."""
        return "composite" in problem.capabilities

    def run(self, problem: "RPSAProblem", monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        state = _State(problem.composite, monitor, start)
        while True:
            state.solve_for_A()
            state.move_copies()
            if monitor.record(self.name, state.upper_bound(), state.lower_bound()):
                return None
            if monitor.stalled(_PATIENCE, _PROGRESS):
                return "more iterations no longer narrow the gap"


@dataclass
class _Copy:
    prox: Callable[[Array, float], Array]
    Z: Array
    Y: Array


class _State:
    """The inner solver, the copies, and the step size rho."""

    def __init__(self, composite: Composite, monitor: Monitor, start: Start) -> None:
        self.composite, self.monitor, face = composite, monitor, composite.face
        self.base = listed_if_small(composite.objective)
        proxes = [prox.prox for prox in composite.proxes]
        self.conic = None
        if unknown := composite.unknown:
            limits = unknown.constraints and [*unknown.constraints, unknown.variable >> 0]
            self.conic = ConicProx(unknown.variable, unknown.penalty, limits)
            proxes.append(self.conic)
            composite.conic_accuracy = float(np.clip(monitor.tol / 100, CONIC_ACCURACY, 1e-5))
        if face.curves or face.is_limited:
            proxes.append(self._spectral_prox)
        self.anchored = not (proxes or face.quadratic or face.barrier)
        if self.anchored:
            proxes.append(lambda V, step: V)

        factor = self.base.zero if start.primal is None else start.primal
        A = factor @ factor.T
        self.copies = [_Copy(prox, A, np.zeros_like(A)) for prox in proxes]
        for copy, Y in zip(self.copies, getattr(start.dual, "terms", ()), strict=False):
            copy.Y = Y
        self.rho, self.unit, self.iteration = face.quadratic or 1.0, 1.0, 0
        self.patience = _INNER_SHARE
        self.rounds = self._first_rounds(factor, of_triplets(start.dual))

    def _first_rounds(self, factor: Array, point: object) -> Rounds:
        objective = self._inner_objective()
        if (self.composite.face.barrier and factor.shape[1] < len(factor)) or not factor.any():
            return cold_start(objective, self.monitor)
        if point is not None:
            point = objective.term.dual_point(as_cuts(in_units(point, 1 / self.unit)))
        return warm_start(objective, self.monitor, Start(factor, point))

    def _inner_objective(self) -> Objective:
        """The augmented Lagrangian as a function of A, over :attr:`unit`."""
        base, face, rho = self.base, self.composite.face, self.rho
        quadratic = face.quadratic + rho * len(self.copies)
        centres = [copy.Z - copy.Y / rho for copy in self.copies]
        pull = symmetric(rho * sum(centres, np.zeros_like(base.B)) - face.linear)
        trace_penalty = base.trace_penalty + face.slope
        if face.barrier:
            shift = face.constant + rho / 2 * sum(inner(centre, centre) for centre in centres)
            parts = base.span, base.term, base.pairs, base.pair_costs, trace_penalty, pull
            return BarrierObjective(*parts, quadratic, face.barrier, shift)
        self.unit = quadratic
        return replace(
            base,
            term=base.term.times(1 / quadratic),
            pair_costs=base.pair_costs / quadratic,
            trace_penalty=trace_penalty / quadratic,
            prior=pull / quadratic if pull.any() else None,
        )

    def solve_for_A(self) -> None:
        """Take rounds of the proximal solver, until its own gap is small beside the outer one."""
        monitor, rounds, unit = self.monitor, self.rounds, self.unit
        if self.iteration and self.copies:
            objective = self._inner_objective()
            rounds.retarget(objective, unit / self.unit)
            if not rounds.factor.any():  # zero is a stationary point of every inner problem
                self.rounds = rounds = cold_start(objective, monitor)
        self.iteration += 1
        distance = min(monitor.primal.value - monitor.dual.value, abs(monitor.primal.value))
        for _ in range(_INNER_ROUNDS if self.copies else 1):
            primal = rounds.advance()[0]
            wanted = self.patience * min(distance / self.unit, abs(primal.value))
            if rounds.distance <= wanted or monitor.out_of_time:
                break
        self.factor = primal.point
        if monitor.stalled(5, 0.9):  # its own error may be what holds the gap open
            self.patience = max(self.patience / 2, 1e-6)

    def move_copies(self) -> None:
        """ADMM's steps in Z and Y, and then a better rho."""
        A, rho = self.rounds.factor @ self.rounds.factor.T, self.rho
        if self.conic:
            self.conic.accuracy = _CONIC_SHARE * self.monitor.gap
        apart = moved = pull = 0.0
        for copy in self.copies:
            relaxed = A if self.anchored else _RELAXATION * A + (1 - _RELAXATION) * copy.Z
            Z = copy.prox(relaxed + copy.Y / rho, 1 / rho)
            moved += inner(Z - copy.Z, Z - copy.Z)
            copy.Z, copy.Y = Z, copy.Y + rho * (relaxed - Z)
            apart, pull = apart + inner(A - Z, A - Z), pull + inner(copy.Y, copy.Y)
        size, face = inner(A, A), self.composite.face
        if self.anchored and size and np.isfinite(self.monitor.primal.value):
            self.rho = max(rho / _EASING, _WEAKEST_ANCHOR * abs(self.monitor.primal.value) / size)
        elif size and (apart or moved):
            pull = max(pull, size * face.quadratic**2)
            ratio = share(apart / size * pull, rho**2 * moved) ** 0.25
            ratio *= _BIAS if face.quadratic or face.barrier else _BIAS_IF_FLAT
            if not 1 / _LEAST_CHANGE < ratio < _LEAST_CHANGE:
                self.rho *= float(np.clip(ratio, 1 / _MOST_CHANGE, _MOST_CHANGE))

    def upper_bound(self) -> Bound:
        """Score a feasible point beside the iterate, with exact zeros where a copy has them."""
        composite = self.composite

        def scored(factor: Array) -> Bound:
            factor = composite.within_limits(factor)
            return Bound(composite.primal(factor), factor)

        best = scored(self.factor)
        for copy in self.copies:
            if best.value == np.inf:
                best = scored(psd_factor(symmetric(copy.Z)))
        if best.value == np.inf and composite.unknown:
            best = scored(composite.feasible(best.point))
        used = np.all([copy.Z.any(axis=1) for copy in self.copies[: len(composite.proxes)]], axis=0)
        if not used.all() and best.point[~used].any():
            sparse, distance = scored(best.point * used[:, None]), self.rounds.distance * self.unit
            if sparse.value <= best.value + _SPARSITY_COST * distance:
                return sparse
        return best

    def lower_bound(self) -> Bound:
        """The bound that the inner multipliers and the copies' prove together."""
        cuts = as_cuts(in_units(self.rounds.point, self.unit))
        point = self.composite.objective.term.dual_point(cuts)
        Ys = [copy.Y for copy in self.copies[: len(self.composite.proxes)]]
        dual = self.composite.dual(
            point, self.rounds.plane.times(self.unit), Ys, self.monitor.time_left
        )
        return Bound(dual.value, dual.point)

    def _spectral_prox(self, V: Array, step: float) -> Array:
        rest = replace(self.composite.face, quadratic=1 / step, barrier=0.0, slope=0.0)
        values, vectors = np.linalg.eigh(symmetric(V))
        return vectors * spectral.minimize(rest, -values / step).eigenvalues @ vectors.T
