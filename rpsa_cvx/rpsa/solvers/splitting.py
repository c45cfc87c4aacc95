"""RPSA's step in the splitting.

Eq. 8 with a prior is the proximal operator of the triplets, the pairs and the PSD cone together.
So the step solves that problem roughly, with a prior near the copies: by the proximal solver, or by
the cutting plane if the loss has no conjugate.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.equilibration import rounded
from rpsa_cvx._utils.linalg import inner, share, symmetric
from rpsa_cvx.fast.core import Multipliers, Piece, Plane
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.fast.splitting import Copy, State
from rpsa_cvx.model.regularizers import LOG_DET
from rpsa_cvx.rpsa.cuts import as_cuts, in_units
from rpsa_cvx.rpsa.operators.barrier import BarrierObjective
from rpsa_cvx.rpsa.operators.core import RPSACore
from rpsa_cvx.rpsa.operators.coupled import CoupledTerm
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.solvers.cutting_plane.tuned import CutRounds
from rpsa_cvx.rpsa.solvers.proximal.solver import listed_if_small
from rpsa_cvx.rpsa.solvers.proximal.starts import after_a_sample, cold_start, sampled, warm_start
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

# The inner problem is solved to this share of the distance between the bounds, in so many rounds.
_INNER_SHARE, _INNER_ROUNDS = 0.1, 6
# rho follows the ratio of the two residuals, by a bounded factor and only if they are far apart.
_LEAST_CHANGE, _MOST_CHANGE = 2.0, 5.0
# The triplets add curvature, which favours a larger rho. But with no curvature in the regulariser
# the dual is the slower bound, and that favours a smaller one.
_BIAS, _BIAS_IF_FLAT = 2.5, 1.2
_EASING, _WEAKEST_ANCHOR = 4.0, 1e-3  # with nothing to split off, rho only keeps the steps finite
# Sweeps on a sample end once A is this near its copies, relatively, or after so many.
_SETTLED, _MOST_REHEARSALS = 0.01, 40
_SPARSITY_COST = 0.1  # the share of the gap that exact zeros may cost
_DISCOUNT_COSTS = 0.35, 0.7, 0.8  # the least, usual and greatest share of the tolerance
# Polishing takes a decomposition a sweep, so it needs about order^3 / 10 triplets to be cheap.
_POLISHING_SWEEPS, _POLISHING_RHO, _CUBE_PER_TRIPLET = 30, 10.0, 10


class RPSASplitting(State):
    """All the copies are of A, and share one rho."""

    core: RPSACore
    relaxation = 1.6  # the usual over-relaxation of ADMM
    patience, memory = (60, 0.8), 8

    def __init__(self, core: RPSACore, monitor: Monitor, start: Start) -> None:
        factor = core.objective.zero if start.primal is None else start.primal
        super().__init__(FastScorer(core), monitor, factor, start)
        self.base, A = listed_if_small(core.objective), factor @ factor.T
        self.by_cuts, self.barrier = isinstance(core.term, CoupledTerm), core.barrier
        self.linear = core.linear
        if self.by_cuts and core.barrier:  # the cutting plane takes no barrier, so it gets a copy
            (summand,) = (
                s for s in core.problem.penalties if s.term is LOG_DET or s.name == LOG_DET.name
            )
            self.copies.append(Copy(summand, Piece(summand, core.numeric(summand)).prox, A, 0 * A))
            self.barrier, self.linear = 0.0, -core.quadratic * core.centre
        self.anchored = not (self.copies or core.quadratic or core.barrier)
        self.anchor = A
        self.rho = core.quadratic or float(rounded(np.median(core.problem.sizes.diagonal()))) ** -2
        self.unit, self.inner_share, self.discount = 1.0, _INNER_SHARE, 0.0
        self._set_rho(self.rho)
        self.is_first = True
        self.rounds: Any = None
        has_proxes = bool(self.copies) and not (self.conic or self.by_cuts)
        many = len(A) ** 3 <= _CUBE_PER_TRIPLET * self.base.term.count
        self.polishes = has_proxes and many and not self.barrier
        if has_proxes and not factor.any():
            self._rehearse()
        self.rounds = self.rounds or self._first_rounds(factor, core.working_point(start.dual))

    def _rehearse(self) -> None:
        """Settle rho and the copies on a sample, where a pass over all the triplets is dear."""
        whole = self.base
        if (sample := sampled(whole)) is None:
            return
        self.base = sample
        self.rounds = self._first_rounds(whole.zero, None)
        for count in range(_MOST_REHEARSALS):
            (A, *_), before = self.sweep()
            others = [*before, *(copy.value for copy in self.copies)]
            if max(np.linalg.norm(A - Z) for Z in others) <= _SETTLED * np.linalg.norm(A):
                break
            self.rebalance([A], before, count)
            if self.monitor.out_of_time:
                break
        self.base, self.anderson, self.is_first = whole, None, True
        self.rounds = after_a_sample(self._inner_objective(), self.rounds)

    def _set_rho(self, rho: float) -> None:
        self.rho = rho
        for copy in self.copies:
            copy.rho = rho

    def _first_rounds(self, factor: Array, point: Any) -> Any:
        objective = self._inner_objective()
        if self.by_cuts:
            return CutRounds(objective, self.monitor, factor, point)
        if (self.barrier and factor.shape[1] < len(factor)) or not factor.any():
            return cold_start(objective, self.monitor)
        if point is not None:
            point = objective.term.dual_point(as_cuts(in_units(point, 1 / self.unit)))
        return warm_start(objective, self.monitor, Start(factor, point))

    def _inner_objective(self) -> Objective:
        """The augmented Lagrangian as a function of A, over :attr:`unit`."""
        base, core, rho = self.base, self.core, self.rho
        centres = [self.anchor] if self.anchored else [c.value - c.Y / rho for c in self.copies]
        quadratic = core.quadratic + rho * len(centres)
        pull = symmetric(rho * sum(centres, np.zeros_like(base.B)) - self.linear)
        pull[np.diag_indices_from(pull)] += self.discount
        if self.barrier:
            shift = core.constant + rho / 2 * sum(inner(centre, centre) for centre in centres)
            parts = base.span, base.term, base.pairs, base.pair_costs, base.trace_penalty, pull
            return BarrierObjective(*parts, quadratic, self.barrier, shift)
        self.unit = quadratic
        return replace(base.times(1 / quadratic), prior=pull / quadratic if pull.any() else None)

    def fit(self) -> list[Array]:
        """Take inner rounds, until their own gap is small beside the outer one."""
        monitor, rounds, unit = self.monitor, self.rounds, self.unit
        moves = bool(self.copies or self.anchored)
        if moves and not self.is_first:
            objective = self._inner_objective()
            rounds.retarget(objective, unit / self.unit)
            if not (self.by_cuts or rounds.factor.any()):  # zero is a stationary point of all
                self.rounds = rounds = cold_start(objective, monitor)
        self.is_first = False
        distance = min(monitor.primal.value - monitor.dual.value, abs(monitor.primal.value))
        for _ in range(_INNER_ROUNDS if moves else 1):
            primal = rounds.advance()[0]
            wanted = self.inner_share * min(distance / self.unit, abs(primal.value))
            if rounds.distance <= wanted or monitor.out_of_time:
                break
        self.factor, self.anchor = primal.point, rounds.factor @ rounds.factor.T
        if monitor.stalled(5, 0.9):  # its own error may be what holds the gap open
            self.inner_share = max(self.inner_share / 2, 1e-6)
        return [self.anchor] * len(self.copies)

    def balance(self, arguments: list[Array], before: list[Array], count: int) -> None:
        A, rho, core, best = self.anchor, self.rho, self.core, self.monitor.primal.value
        apart = sum(np.sum((A - copy.value) ** 2) for copy in self.copies)
        moved = sum(np.sum((c.value - Z) ** 2) for c, Z in zip(self.copies, before, strict=True))
        pull, size = sum(inner(copy.Y, copy.Y) for copy in self.copies), inner(A, A)
        if size and np.isfinite(best) and not (core.quadratic or core.barrier or self.conic):
            self._set_discount(self.monitor.target / np.trace(A))
        if self.anchored and size and np.isfinite(best):
            self._set_rho(max(rho / _EASING, _WEAKEST_ANCHOR * abs(best) / size))
        elif size and (apart or moved):
            pull = max(pull, size * core.quadratic**2)
            ratio = share(apart / size * pull, rho**2 * moved) ** 0.25
            ratio *= (_BIAS if core.quadratic or core.barrier else _BIAS_IF_FLAT) / len(self.copies)
            if not 1 / _LEAST_CHANGE < ratio < _LEAST_CHANGE:
                self._set_rho(rho * float(np.clip(ratio, 1 / _MOST_CHANGE, _MOST_CHANGE)))

    def _set_discount(self, whole_tolerance: float) -> None:
        """Take ``discount * trace(A)`` off the objective that the sweeps minimise.

        Without curvature a bound needs a PSD slack, which ADMM reaches only in the limit. The
        discount adds its multiple of I to the true slack, and lowers the bound by only that term.
        """
        twice = 2 * np.eye(len(self.anchor))
        for size in whole_tolerance / 2.0 ** np.arange(20):
            least, usual, most = (cost * size for cost in _DISCOUNT_COSTS)
            # A penalty that is at least twice the discount keeps the problem bounded below.
            if any(piece.conjugate(most * twice) <= 0 for piece in self.core.pieces):
                if not least <= self.discount <= most:
                    self.discount, self.anderson = usual, None
                return

    def _polished(self) -> Array:
        """A proximal gradient step from A, by sweeps in which a plane stands for the triplets.

        A agrees with its copies only slowly, and until then a norm charges it for every small
        entry that should be zero. These sweeps only give a point, and leave the copies alone.
        """
        rho = _POLISHING_RHO * self.rho
        copies = [replace(copy, rho=rho) for copy in self.copies]
        gradient = self.base.B + self.linear - self.unit * self.rounds.plane.matrix
        held = self.rho * self.anchor - gradient
        curvature = self.core.quadratic + self.rho + rho * len(copies)
        for _ in range(_POLISHING_SWEEPS):
            pull = held + sum(rho * c.value - c.Y for c in copies)
            factor = self.core.nearest(pull / curvature)
            A = factor @ factor.T
            for copy in copies:
                copy.move(copy.value + copy.Y / rho + self.relaxation * (A - copy.value))
        return factor

    def best_point(self) -> Bound:
        """It has exact zeros where a copy has them, if that costs little."""
        factors = [self.factor, self._polished()] if self.polishes else [self.factor]
        best = min(map(self.scored, factors), key=lambda bound: bound.value)
        for copy in self.copies:
            if best.value == np.inf:
                best = self.scored(self.core.nearest(copy.value))
        sparse = [
            c.value.any(axis=1) for c in self.copies if c.prox and c.summand.role != "constraints"
        ]
        used = np.all(sparse, axis=0)
        if not used.all() and best.point[~used].any():
            thinned = self.scored(best.point * used[:, None])
            if thinned.value <= best.value + _SPARSITY_COST * self.rounds.distance * self.unit:
                return thinned
        return best

    def data_multipliers(self, multipliers: Multipliers) -> tuple[Multipliers, Plane]:
        point = self.core.term.dual_point(as_cuts(in_units(self.rounds.point, self.unit)))
        # The rounds keep their plane up to date by differences, and a conic bound is not redone.
        plane = self.core.term.plane(point) if self.conic else self.rounds.plane.times(self.unit)
        return multipliers | {"loss": point}, plane
