"""ADMM for any formulation, in its Douglas-Rachford form.

Each summand that a method's core does not hold gets a copy z of its argument, and a multiplier Y
for the equation between them. A sweep fits the variable to all the copies, which is the method's
own step, and then moves each copy by its term's prox.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import ACCURACY
from rpsa_cvx.fast.anderson import Anderson
from rpsa_cvx.fast.core import Multipliers, Plane
from rpsa_cvx.fast.opaque import ConicProx, Remainder
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.literal.program import refuse_if_infeasible
from rpsa_cvx.model.formulation import Summand
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

_PROX_SHARE, _BOUND_SHARE = 1e-3, 1e-2  # of the gap and of tol, as a conic solver's accuracy
_ROUGHEST_BOUND = 1e-5


@dataclass
class Copy:
    """The copy ``value`` of a summand's argument, with its multiplier and its step size.

    It has no ``prox`` if the conic solver moves it.
    """

    summand: Summand
    prox: Callable[[Array, float], Array] | None
    value: Array
    Y: Array
    rho: float = 1.0

    def move(self, centre: Array, value: Array | None = None) -> None:
        """Go to the prox at ``centre``, which is ``value`` if the conic solver has found it."""
        self.value = self.prox(centre, 1 / self.rho) if self.prox else np.asarray(value)
        self.Y = self.rho * (centre - self.value)


class State(ABC):
    """One run of ADMM. A method supplies its step in the variable, and its rule for the step sizes.

    Attributes
    ----------
    relaxation : float
        How far each copy's centre moves towards the variable: between 1 and 2.
    sweeps, memory : int
        The sweeps between two evaluations of the gap, and how many Anderson acceleration mixes.
    patience : (int, float)
        Within so many evaluations the gap must fall to this share of itself.
    """

    relaxation, sweeps, memory = 1.0, 1, 0
    patience: tuple[int, float]

    def __init__(self, scorer: FastScorer, monitor: Monitor, working: Array, start: Start) -> None:
        self.scorer, self.core, self.monitor = scorer, scorer.core, monitor
        core = scorer.core
        self.variables: Any = None
        self.conic = ConicProx(core) if core.opaque else None
        self.remainder = Remainder(core) if core.opaque else None
        proxes: dict[Summand, Any] = {piece.summand: piece.prox for piece in core.pieces}
        proxes |= {s: None for s in core.opaque if self.conic and s.name in self.conic.terms.copies}
        arguments = core.arguments(list(proxes), working)
        known: Any = start.dual if isinstance(start.dual, dict) else {}
        self.copies = [
            Copy(s, prox, z, known[s.name] if np.shape(known.get(s.name)) == z.shape else 0 * z)
            for (s, prox), z in zip(proxes.items(), arguments.values(), strict=True)
        ]
        self.anderson: Anderson | None = None

    @abstractmethod
    def fit(self) -> list[Array]:
        """Fit the variable to ``value - Y / rho`` of each copy, and return their arguments."""

    @abstractmethod
    def balance(self, arguments: list[Array], before: list[Array], count: int) -> None:
        """Choose the step sizes after ``count`` rounds. The copies last moved from ``before``."""

    @abstractmethod
    def best_point(self) -> Bound:
        """The best feasible point among the variable and its copies, by :meth:`scored`."""

    @abstractmethod
    def data_multipliers(self, multipliers: Multipliers) -> tuple[Multipliers, Plane]:
        """The copies' multipliers with those of the held loss, and their plane."""

    def sweep(self) -> tuple[list[Array], list[Array]]:
        """Move the variable, and then every copy."""
        copies, arguments = self.copies, self.fit()
        before = [copy.value for copy in copies]
        centres = [copy.value + copy.Y / copy.rho for copy in copies]
        steps = [self.relaxation * (z - old) for z, old in zip(arguments, before, strict=True)]
        centres = self._advanced(centres, steps)
        opaque = [n for n, copy in enumerate(copies) if copy.prox is None]
        moved = {}
        if self.conic:
            self.conic.accuracy = _PROX_SHARE * self.monitor.gap
            values = self.conic([centres[n] for n in opaque], [copies[n].rho for n in opaque])
            moved, self.variables = (
                dict(zip(opaque, values, strict=True)),
                self.conic.terms.written.values(),
            )
        for n, (copy, V) in enumerate(zip(copies, centres, strict=True)):
            copy.move(V, moved.get(n))
        return arguments, before

    def rebalance(self, arguments: list[Array], before: list[Array], count: int) -> None:
        """Call :meth:`balance`. Sweeps with other step sizes are of no use to the acceleration."""
        steps = [copy.rho for copy in self.copies]
        self.balance(arguments, before, count)
        if steps != [copy.rho for copy in self.copies]:
            self.anderson = None

    def _advanced(self, centres: list[Array], steps: list[Array]) -> list[Array]:
        if not (self.memory and centres):
            return [V + step for V, step in zip(centres, steps, strict=True)]
        roots = [copy.rho**0.5 for copy in self.copies]
        point, step = (
            np.concatenate(
                [root * part for root, part in zip(roots, parts, strict=True)], axis=None
            )
            for parts in (centres, steps)
        )
        self.anderson = self.anderson or Anderson(point.size, self.memory)
        mixed = np.split(self.anderson.advance(point, step), np.cumsum([V.size for V in centres]))
        return [own.reshape(V.shape) / r for own, V, r in zip(mixed, centres, roots, strict=False)]

    def scored(self, working: Array) -> Bound:
        """The objective beside a working point, within the ready-made constraints."""
        working = self.scorer.within_limits(working)
        return Bound(self.scorer.upper(working, self.variables), working)

    def bounds(self) -> tuple[Bound, Bound]:
        """Both bounds. Those that rest on a conic solver are scored for good."""
        scorer, monitor, primal = self.scorer, self.monitor, self.best_point()
        Ys, plane = self.data_multipliers({copy.summand.name: copy.Y for copy in self.copies})
        if self.remainder is None:
            dual = scorer.bound(Ys, plane)
            return primal, Bound(dual.value, dual.point)
        accuracy = float(np.clip(_BOUND_SHARE * monitor.tol, ACCURACY, _ROUGHEST_BOUND))
        dual = scorer.conic_bound(self.remainder, Ys, plane, accuracy, monitor.time_left)
        feasible = scorer.feasible(primal.point, self.variables, self.conic)
        return Bound(feasible.upper, feasible), Bound(dual.value, scorer.for_the_caller(dual))


@dataclass(frozen=True)
class Splitting:
    """``solver="splitting"``: for any regulariser and constraints, at full size."""

    name: ClassVar[str] = "splitting"
    is_general: ClassVar[bool] = True

    @staticmethod
    def applies_to(problem: Any) -> bool:
        """It needs a problem that has a step in the variable."""
        return "splitting" in problem.capabilities

    def run(self, problem: Any, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        state: State = problem.splitting(monitor, start)
        first = len(monitor.history)
        while True:
            for _ in range(state.sweeps):
                moves = state.sweep()
                if monitor.out_of_time:
                    break
            if monitor.record(self.name, *state.bounds()):
                return None
            if monitor.primal.value == np.inf and state.conic and len(monitor.history) == first + 1:
                refuse_if_infeasible(problem, problem.penalties)
            if monitor.stalled(*state.patience):
                return "more iterations no longer narrow the gap"
            state.rebalance(*moves, count=len(monitor.history) - first)
