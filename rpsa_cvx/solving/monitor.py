"""What all iterative solvers share: keeping the best bounds, and deciding when to stop."""

from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from rpsa_cvx.solving.contracts import Bound, Problem, Start
from rpsa_cvx.solving.scorer import Dual, Primal, certify
from rpsa_cvx.solving.solution import Iteration, Solution, relative_gap

__all__ = ["CONVERGED", "Bound", "Monitor", "Start"]

CONVERGED = "converged"
_OVERRUN = 0.8  # seconds that a solve may take beyond its limit
LONGEST_SILENCE = 1.0  # seconds, after which an iteration under way reports that it still runs


class Monitor:
    """Collects a solver's iterates, and ends the solve on the gap or on a limit.

    ``solve`` makes one for each run, and hands it to the solver.
    """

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
        self._negligible = problem.negligible
        self._last_report, self._reserved, self._interrupted = 0.0, 0.0, False

    @property
    def gap(self) -> float:
        """The relative gap between the best bounds so far."""
        return relative_gap(self.primal.value, self.dual.value, self._negligible)

    @property
    def target(self) -> float:
        """The difference between the bounds at which the gap is within tolerance."""
        return max(self.tol * abs(self.primal.value), self._negligible)

    @property
    def accuracy(self) -> float:
        """How closely to search for a bound: a small part of what still separates the two."""
        distance = self.primal.value - self.dual.value
        if np.isfinite(distance):
            return 1e-3 * abs(distance)
        return 1e-4 * self.tol * abs(self.problem.objective_at_zero)

    @property
    def elapsed(self) -> float:
        """Seconds since the solve began."""
        return perf_counter() - self._began

    @property
    def out_of_time(self) -> bool:
        """For long inner loops, which should end early and record what they have.

        Asking also lets the monitor repeat its last report, if that was a while ago.
        """
        if self.elapsed > self._last_report + LONGEST_SILENCE:
            self._report(
                self._entry(len(self.history), self.history[-1].solver if self.history else "")
            )
        late = self.max_time is not None and self.elapsed + self._reserved >= self.max_time
        return self._interrupted or late

    @property
    def time_left(self) -> float | None:
        """The seconds that remain, if there is a limit. It is never quite zero."""
        return None if self.max_time is None else max(self.max_time - self.elapsed, 1e-9)

    def reserve(self, seconds: float) -> None:
        """Run out of time this much sooner, since scoring the last iterate takes long."""
        self._reserved = max(seconds - _OVERRUN, 0.0)

    def offer(self, solver: str, answer: Any, multipliers: Any) -> bool:
        """Have the problem's scorer bound the optimum from an iterate, and say whether to stop.

        ``answer`` and ``multipliers`` are in the forms that ``verify`` takes. Neither need be
        feasible, since the nearest feasible points are scored.
        """
        primal, dual = self.problem.scorer.both(answer, multipliers)
        return self.record(solver, Bound(primal.upper, primal), Bound(dual.value, dual))

    def record(self, solver: str, primal: Bound, dual: Bound) -> bool:
        """Log an iterate that the solver has scored itself, and say whether to stop.

        The points are in the form that the problem rescores. They are kept, so do not reuse them.
        """
        if self.primal.point is None or primal.value < self.primal.value:
            self.primal = primal
        if self.dual.point is None or dual.value > self.dual.value:
            self.dual = dual
        entry = self._entry(len(self.history) + 1, solver)
        self.history.append(entry)
        self._report(entry)
        if entry.gap <= self.tol:
            self.stop_reason = CONVERGED
        elif self._interrupted:
            self.stop_reason = "stopped by the callback"
        elif self.max_iter is not None and entry.iteration >= self.max_iter:
            self.stop_reason = f"reached max_iter={self.max_iter}"
        elif self.out_of_time:
            self.stop_reason = f"reached max_time={self.max_time:g}"
        return self.stop_reason is not None

    def _entry(self, iteration: int, solver: str) -> Iteration:
        bounds = float(self.primal.value), float(self.dual.value)
        return Iteration(iteration, self.elapsed, *bounds, self.gap, solver)

    def _report(self, entry: Iteration) -> None:
        self._interrupted |= self.callback is not None and _is_true(self.callback(entry))
        self._last_report = self.elapsed

    def stalled(self, iterations: int, factor: float) -> bool:
        """Whether the running solver's last ``iterations`` left over ``factor`` of the gap."""
        if len(self.history) <= iterations:
            return False
        before, now = self.history[-1 - iterations], self.history[-1]
        return before.solver == now.solver and not now.gap < factor * before.gap

    def solution(self, gave_up: str | None = None) -> Solution:
        """Have the problem score the best points again; only that gap decides ``converged``."""
        if not self.history:
            raise RuntimeError(
                f"the solver ended without an iterate: {gave_up or 'no reason given'}"
            )
        problem, primal, dual = self.problem, self.primal.point, self.dual.point
        solution = certify(
            problem,
            primal if isinstance(primal, Primal) else problem.rescore_primal(primal),
            dual if isinstance(dual, Dual) else problem.rescore_dual(dual),
            self.tol,
            status=CONVERGED,
            solver=" -> ".join(dict.fromkeys(entry.solver for entry in self.history)),
            history=tuple(self.history),
            time=0.0,
        )
        status = self.stop_reason or gave_up or "stalled"
        if status == CONVERGED:
            status = "the recomputed gap differs by rounding: float64 cannot certify this tolerance"
        status = CONVERGED if solution.converged else status
        return replace(solution, status=status, time=self.elapsed)


def _is_true(returned: Any) -> bool:
    """Only a truth value stops a solve, as a callback may end in a call that returns a count."""
    is_truth_value = isinstance(returned, bool) or getattr(returned, "dtype", None) == np.bool_
    return is_truth_value and np.size(returned) == 1 and bool(returned)
