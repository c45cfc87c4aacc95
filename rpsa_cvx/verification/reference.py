"""The answer that others are measured against. It has to earn that place with its own gap."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx._utils.linalg import EPSILON, share
from rpsa_cvx.solving.contracts import Problem
from rpsa_cvx.solving.scorer import TIGHTEST_GAP, Dual, NotFiniteError, Primal, Scorer
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solve import first_oracle, solve
from rpsa_cvx.solving.solvers import Oracle

Measured = tuple[Primal, Dual | None] | NotFiniteError
_LONGEST_SETUP = 2.0  # seconds; past that a fast solver gives a reference sooner
_CONIC_GAP = 1e-8  # what a bound that rests on a conic solver can be expected to show


class Run(NamedTuple):
    """What a solver returned or raised, and the seconds that it took."""

    answer: Any
    error: Exception | None
    time: float | None


def run(solver: Callable[[], Any]) -> Run:
    """Time a solver. The report will say if it stopped short, so it need not warn."""
    began = perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return Run(solver(), None, perf_counter() - began)
    except Exception as error:
        return Run(None, error, perf_counter() - began)


def measure(scorer: Scorer, point: Any, multipliers: Any) -> Measured:
    """Score a primal point and its multipliers. NaN is a finding, so it is returned."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return scorer.primal(point), None if multipliers is None else scorer.dual(multipliers)
    except NotFiniteError as error:
        return error


def too_slow(solver: Any, problem: Problem, seconds: float | None) -> str | None:
    """Why not to start an oracle: no time limit applies while a conic solver sets up."""
    setup = solver.setup_seconds if isinstance(solver, Oracle) else None
    if setup and seconds and setup(problem) > max(seconds, 0.5):
        return f"its set-up alone would take about {setup(problem):,.0f} s"
    return None


def gap_of(scorer: Scorer, primal: Primal, dual: Dual) -> float:
    """The larger gap of an answer as it stands, and of the feasible point beside it."""
    negligible = scorer.problem.negligible
    return max(
        relative_gap(value, dual.value, negligible) for value in (primal.value, primal.upper)
    )


@dataclass(frozen=True, eq=False)
class Reference:
    """A primal and a dual point, both scored afresh.

    Attributes
    ----------
    is_zero : bool
        Whether zero is optimal, as nearly as float64 can tell.
    size : float
        What distances are relative to: the optimum's norm, unless the optimum is zero.
    seconds : float
        What finding it took.
    """

    solver: str
    scorer: Scorer
    primal: Primal
    dual: Dual
    is_zero: bool
    size: float
    seconds: float = 0.0

    @classmethod
    def of(cls, solver: str, scorer: Scorer, primal: Primal, dual: Dual) -> "Reference":
        """Make the best of two scored points."""
        primal, is_zero = scorer.refine(primal, dual)
        size = np.sqrt(abs(scorer.at_zero)) if is_zero else np.linalg.norm(primal.point)
        return cls(solver, scorer, primal, dual, is_zero, float(size))

    @property
    def gap(self) -> float:
        """The relative gap of its two points."""
        return gap_of(self.scorer, self.primal, self.dual)

    @property
    def doubt(self) -> float:
        """How far it can itself be from the optimum, relatively, if that is known."""
        return self.radius(self.primal.upper, self.dual.value) or 0.0

    def radius(self, primal: float, dual: float) -> float | None:
        """By strong convexity, how far a feasible answer can be from the optimum, relatively."""
        if not self.scorer.curvature:
            return None
        distance = abs(primal - dual) + EPSILON * abs(primal)
        return share(np.sqrt(2 * distance / self.scorer.curvature), self.size)

    def radius_at(self, gap: float) -> float:
        """The same for any answer with this relative gap, or 0 without strong convexity."""
        return self.radius((1 + gap) * self.primal.value, self.primal.value) or 0.0

    def gap_needed(self, tol: float, max_distance: float) -> float:
        """The gap that proves an answer within both tolerances."""
        allowed = self.scorer.curvature * (max_distance * self.size) ** 2 / 2
        for_distance = share(allowed, abs(self.primal.value)) if self.scorer.curvature else tol
        return min(tol, max(for_distance, _CONIC_GAP if self.scorer.caveat else TIGHTEST_GAP))


@dataclass
class ReferenceFinder:
    """Looks for a reference: the oracle's answer, or else a fast solver's.

    Whoever finds it, the problem's scorer alone says how good it is.

    Attributes
    ----------
    oracle : Run or None
        The oracle's run, if there was one.
    notes : list of str
        For the report, on how the reference was chosen.
    """

    problem: Problem
    tol: float
    max_distance: float
    max_time: float | None
    oracle: Run | None = None
    notes: list[str] = field(default_factory=list)
    _best: Reference | None = None

    def find(self) -> Reference:
        """The best that there is."""
        scorer, why = self.problem.scorer, self._ask_the_oracle()
        first, began = self._best, perf_counter()
        if not self._is_settled:
            self._solve_fast()
        by_oracle = getattr(getattr(self.oracle, "answer", None), "time", 0.0)  # without imports
        best, seconds = self._best, by_oracle + perf_counter() - began
        assert best is not None
        if why and best is first:
            self.notes.append(f"{why} No other solver came nearer.")
        elif why:
            kind = (
                "certified fast solve" if best.gap <= self.tol else "fast solve that stopped short"
            )
            self.notes.append(f"{why} The reference is a {kind} instead.")
        if not scorer.independent:
            self.notes.append(
                "The literal scorer cannot take all of this problem, so the figures rest on "
                "functions that the fast solvers use."
            )
        return replace(best, seconds=seconds)

    @property
    def _target(self) -> float:
        """The gap that leaves a tenth of both tolerances in doubt."""
        tol = self.tol / 10
        return self._best.gap_needed(tol, self.max_distance / 10) if self._best else tol

    @property
    def _is_settled(self) -> bool:
        return self._best is not None and self._best.gap <= self._target

    def _consider(self, solver: str, answer: Any) -> Reference | None:
        scorer = self.problem.scorer
        measured = measure(scorer, *scorer.unpack(answer))
        if isinstance(measured, NotFiniteError):
            return None
        candidate = Reference.of(solver, scorer, measured[0], measured[1] or Dual(-np.inf, None))
        if self._best is None or candidate.gap < self._best.gap:
            self._best = candidate
        return candidate

    def _ask_the_oracle(self) -> str | None:
        """Returns why its answer will not do."""
        problem, entry = self.problem, first_oracle(self.problem)
        if entry is None or not entry.applies_to(problem):
            return "The problem has no oracle."
        if too_slow(entry, problem, min(self.max_time or np.inf, _LONGEST_SETUP)):
            return "The problem is too large for the oracle."
        tol = self.tol / 100
        self.oracle = run(partial(solve, problem, entry.name, tol, max_time=self.max_time))
        if isinstance(self.oracle.error, TooLargeError):
            return "The problem is too large for the oracle."
        found = None if self.oracle.error else self._consider(entry.name, self.oracle.answer)
        if found is None:
            return f"The oracle gave no answer ({self.oracle.error})."
        if self._is_settled:
            return None
        needed = f"a reference needs {self._target:.1e}"
        return f"The oracle reached a gap of {found.gap:.1e}, and {needed}."

    def _solve_fast(self) -> None:
        # Only a first solve may show how small the optimum is, and so what gap it needs.
        solution = None
        for _ in range(2):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                solution = solve(
                    self.problem, "auto", self._target, max_time=self.max_time, warm_start=solution
                )
            self._consider(solution.solver, solution)
            if self._is_settled or not solution.converged:
                return
