"""What all iterative solvers share: keeping the best bounds, and deciding when to stop."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from rpsa_cvx.solving.solution import Certificate, Iteration, Solution, relative_gap

CONVERGED = "converged"


class Bound(NamedTuple):
    """A feasible point, in the problem's working coordinates, and its objective value."""

    value: float
    point: Any


class Start(NamedTuple):
    """Where a solver begins, in the problem's working coordinates. ``None`` means a cold start."""

    primal: Any = None
    dual: Any = None


class Problem(Protocol):
    """What :class:`Monitor` and ``solve`` need of a problem."""

    @property
    def objective_at_zero(self) -> float: ...

    def start_from(self, solution: Solution) -> Start:
        """Turn the solution of a similar problem into a feasible start for this one."""

    def certify(self, primal_point: Any, dual_point: Any) -> Certificate:
        """Score two points afresh, and express them in the caller's coordinates."""


class Solver(Protocol):
    """The settings of an iterative algorithm, and the algorithm."""

    name: ClassVar[str]

    def run(self, problem: Any, monitor: "Monitor", start: Start) -> str | None:
        """Iterate until ``monitor.record`` says stop, or give up and return the reason.

        A solver records at least once, and always ends: by its own limit if the caller set none.
        """


class Monitor:
    """Collects a solver's iterates, and ends the solve on the gap or on a limit."""

    def __init__(
        self,
        problem: Problem,
        tol: float,
        max_iter: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Iteration], Any] | None = None,
    ) -> None:
        self.problem, self.tol, self.callback = problem, tol, callback
        self.max_iter, self.max_time = max_iter, max_time
        self.primal, self.dual = Bound(np.inf, None), Bound(-np.inf, None)
        self.history: list[Iteration] = []
        self.stop_reason: str | None = None
        self._began = perf_counter()
        self._at_zero = problem.objective_at_zero

    @property
    def gap(self) -> float:
        """The relative gap between the best bounds so far."""
        return relative_gap(self.primal.value, self.dual.value, self._at_zero)

    @property
    def target(self) -> float:
        """The difference between the bounds at which the gap is within tolerance."""
        return self.tol * max(self.primal.value, 1e-9 * self._at_zero)

    @property
    def accuracy(self) -> float:
        """How closely to search for a bound: a small part of what still separates the two."""
        distance = self.primal.value - self.dual.value
        return 1e-3 * abs(distance) if np.isfinite(distance) else 1e-4 * self.tol * self._at_zero

    @property
    def elapsed(self) -> float:
        """Seconds since the solve began."""
        return perf_counter() - self._began

    @property
    def out_of_time(self) -> bool:
        """For long inner loops, which should end early and record what they have."""
        return self.max_time is not None and self.elapsed >= self.max_time

    def record(self, solver: str, primal: Bound, dual: Bound) -> bool:
        """Log one iteration and say whether to stop. The points are kept, so do not reuse them."""
        if self.primal.point is None or primal.value < self.primal.value:
            self.primal = primal
        if self.dual.point is None or dual.value > self.dual.value:
            self.dual = dual
        bounds = float(self.primal.value), float(self.dual.value)
        entry = Iteration(len(self.history) + 1, self.elapsed, *bounds, self.gap, solver)
        self.history.append(entry)
        interrupted = self.callback is not None and self.callback(entry) is True
        if entry.gap <= self.tol:
            self.stop_reason = CONVERGED
        elif interrupted:
            self.stop_reason = "stopped by the callback"
        elif self.max_iter is not None and entry.iteration >= self.max_iter:
            self.stop_reason = f"reached max_iter={self.max_iter}"
        elif self.out_of_time:
            self.stop_reason = f"reached max_time={self.max_time:g}"
        return self.stop_reason is not None

    def stalled(self, iterations: int, factor: float) -> bool:
        """Whether the running solver's last ``iterations`` left over ``factor`` of the gap."""
        if len(self.history) <= iterations:
            return False
        before, now = self.history[-1 - iterations], self.history[-1]
        return before.solver == now.solver and not now.gap < factor * before.gap

    def solution(self, gave_up: str | None = None) -> Solution:
        """Have the problem score the best points again; only that gap decides ``converged``."""
        certificate = self.problem.certify(self.primal.point, self.dual.point)
        converged = certificate.gap is not None and certificate.gap <= self.tol
        status = CONVERGED if converged else self.stop_reason or gave_up or "stalled"
        if status == CONVERGED and not converged:
            status = "the recomputed gap differs by rounding: float64 cannot certify this tolerance"
        return Solution(
            **vars(certificate),
            converged=converged,
            status=status,
            solver=" -> ".join(dict.fromkeys(entry.solver for entry in self.history)),
            history=tuple(self.history),
            time=self.elapsed,
        )
