"""The cutting plane for a loss that owns a few scalars, such as a learnt margin.

Each cut is linear in those scalars too, and other terms may share them. So a conic solver minimises
the lower model, with every penalty as it is written. That gives both the next point and the bound.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import ACCURACY, CAVEAT, found
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import inner, symmetric
from rpsa_cvx.fast.opaque import Opaque, Remainder, check_size
from rpsa_cvx.literal.program import refuse_if_infeasible
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.solving.monitor import Bound, Monitor, Start
from rpsa_cvx.solving.scorer import Dual, Primal

_PAST_THE_BEST = 0.1  # a cut at the best point itself may add nothing to the model
_SEARCH = {"xatol": 0.02, "maxiter": 8}
_WIDENING, _IDLE_ROUNDS = 4.0, 20
_ACCURACY_SHARE, _ROUGHEST = 1e-3, 1e-5  # of the gap, for the conic solver
_PATIENCE, _PROGRESS = 100, 0.9


class _Trial(NamedTuple):
    """A matrix with its margins, and the terms' own variables."""

    A: Array
    margins: Array
    variables: dict[str, Any]

    def towards(self, other: "_Trial", t: float) -> "_Trial":
        own = {k: v + t * (other.variables[k] - v) for k, v in self.variables.items()}
        return _Trial(
            self.A + t * (other.A - self.A), self.margins + t * (other.margins - self.margins), own
        )


@dataclass
class _Cut:
    """``offset - <matrix, A> + sum <slopes, variables>``, whose triplets' multipliers are u."""

    offset: float
    matrix: Array
    slopes: dict[str, Array]
    u: Array
    idle: int = 0


@dataclass(frozen=True)
class Bundle:
    """``solver="bundle"``: for a loss with variables of its own, at any number of triplets."""

    name: ClassVar[str] = "bundle"

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs a finite loss that owns a few scalars, and a cvxpy form of every term."""
        return "scalars" in problem.capabilities

    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        model = _Model(problem)
        zeros = {name: np.zeros(v.shape) for name, v in model.terms.written.variables.items()}
        best = trial = model.at(np.zeros(problem.shape), zeros)
        while True:
            model.cut(trial)
            accuracy = float(np.clip(_ACCURACY_SHARE * monitor.gap, ACCURACY, _ROUGHEST))
            lowest, dual = model.minimum(best, accuracy, monitor.time_left)
            best = model.search(best, lowest)
            trial, primal = best.towards(lowest, _PAST_THE_BEST), model.scored(best)
            if monitor.record(self.name, Bound(primal.upper, primal), Bound(dual.value, dual)):
                return None
            if monitor.stalled(_PATIENCE, _PROGRESS):
                return "more cuts no longer narrow the gap"


class _Model:
    """The objective itself, and the cuts that lie below its loss."""

    def __init__(self, problem: FastProblem) -> None:
        check_size(problem, problem.loss_summands)
        self.problem, self.core, losses = problem, problem.core, problem.loss_summands
        self.term: Any = problem.objective.term
        self.terms = Opaque(problem, [*losses, *problem.penalties], problem.model)
        self.remainder, self.cuts, self.radius = Remainder(self.core, losses), list[_Cut](), 1.0
        self.pairs = problem.objective.B - problem.trace_weight * np.eye(problem.n_features)

    def at(self, A: Array, variables: Any) -> _Trial:
        factor = self.core.nearest(A)
        return _Trial(symmetric(factor @ factor.T), self.term.margins(factor), variables)

    def _arguments(self, A: Array) -> dict[str, Array]:
        return {s.name: A - s.map.target for s in self.problem.penalties}

    def _margins(self, trial: _Trial) -> dict[str, Array]:
        return {self.terms.summands[0].name: trial.margins - self.term.targets + 1}

    def value(self, trial: _Trial) -> float:
        value = self.terms.value(self._arguments(trial.A) | self._margins(trial), trial.variables)
        written, nudged = self.terms.written, self._arguments(self.problem.nudged(trial.A))
        feasible = not any(written.violations().values()) or written.nearly_meets(nudged)
        return value + inner(self.pairs, trial.A) if feasible else np.inf

    def scored(self, trial: _Trial) -> Primal:
        value = self.value(self.at(trial.A, trial.variables))
        own = {name: np.asarray(v)[()] for name, v in trial.variables.items()}
        return Primal(value, value, *self.core.leave(self.core.nearest(trial.A)), variables=own)

    def search(self, best: _Trial, other: _Trial) -> _Trial:
        """The best point on the segment between two, of which the second is feasible."""
        values = {0.0: self.value(best), 1.0: self.value(other)}

        def along(t: float) -> float:
            return values.setdefault(t, self.value(best.towards(other, t)))

        if max(values.values()) < np.inf:
            minimize_scalar(along, bounds=(0, 1), options=_SEARCH)
        return best.towards(other, min(reversed(values), key=values.__getitem__))

    def cut(self, trial: _Trial) -> None:
        losses = self.terms.only(self.problem.loss_summands)
        value = losses.value(self._margins(trial), trial.variables)
        slopes, own = losses.slopes()
        point = self.terms.written.values() or {}  # within the bounds that the variables declare
        offset = value - inner(slopes, trial.margins) - sum(inner(own[k], point[k]) for k in own)
        matrix = listed.adjoint(self.core.span, self.term.triplets, -slopes)
        self.cuts = [cut for cut in self.cuts if cut.idle <= _IDLE_ROUNDS]
        self.cuts.append(_Cut(offset, matrix, own, -slopes))

    def minimum(
        self, centre: _Trial, accuracy: float, seconds: float | None
    ) -> tuple[_Trial, Dual]:
        """Too few cuts may leave no minimum. It is then sought near the centre, and is no bound."""
        remainder, cuts, level = self.remainder, self.cuts, cp.Variable()
        x, written = remainder.x, remainder.terms.written
        heights = np.array([cut.offset for cut in cuts])
        heights = heights - np.array([cut.matrix.ravel() for cut in cuts]) @ cp.vec(x, "C")
        for name, own in written.variables.items():
            heights += np.array([cut.slopes[name].ravel() for cut in cuts]) @ cp.vec(own, "C")
        above = level >= heights
        outcome = remainder.minimum(level, [above], accuracy, seconds)
        bound, named = outcome.bound, written.multipliers()
        if outcome.status == cp.INFEASIBLE:
            refuse_if_infeasible(self.problem, self.problem.penalties)
        if outcome.value == np.inf:
            near = [
                cp.abs(v - centre.variables[k]) <= self.radius for k, v in written.variables.items()
            ]
            near += [
                cp.diag(x) <= self.radius * self.problem.sizes.diagonal() + centre.A.diagonal()
            ]
            remainder.minimum(level, [above, *near], accuracy, seconds)
            self.radius *= _WIDENING
        weights = found(above.dual_value, (len(cuts),))
        for cut, weight in zip(cuts, weights, strict=True):
            cut.idle = 0 if weight > 1e-6 else cut.idle + 1
        u = sum(weight * cut.u for weight, cut in zip(weights, cuts, strict=True))
        lowest = self.at(found(x.value, x.shape), written.values())
        return lowest, Dual(bound, u, multipliers=named, caveat=CAVEAT)
