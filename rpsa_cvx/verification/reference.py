"""The answer that others are measured against. It has to earn that place with its own gap."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solve import AnyProblem, solve
from rpsa_cvx.verification.measures import (
    Dual,
    Primal,
    as_listed,
    measure_dual,
    measure_primal,
    share,
    split_answer,
)

_TIGHTEST_GAP = 1e-11  # what float64 can certify on well-scaled data
_FLAT = 1e-6  # the gap of zero, below which the objective says little about A
_CANCELLED = 1e-8  # the share of a sum's terms that inexact multipliers may leave of it
_MAX_LISTED = 1_000_000  # far past the oracle's size, and still cheap to list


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


@dataclass(frozen=True, eq=False)
class Reference:
    """A primal and a dual point, both scored afresh."""

    solver: str
    primal: Primal
    dual: Dual
    objective_at_zero: float
    is_zero: bool  # whether zero is optimal, as nearly as float64 can tell

    @classmethod
    def of(cls, problem: AnyProblem, solution: Any) -> "Reference":
        """Score a solution."""
        point, multipliers = split_answer(problem, solution)
        primal, dual = measure_primal(problem, point), measure_dual(problem, multipliers)
        at_zero = problem.objective_at_zero
        gap_of_zero = relative_gap(at_zero, dual.value, at_zero)
        is_zero = gap_of_zero <= _TIGHTEST_GAP
        if isinstance(problem, RPSAProblem) and gap_of_zero <= _FLAT:
            # The objective hardly sees A here, but the multipliers still determine it (Eq. 12).
            implied = measure_primal(problem, dual.implied)
            primal = implied if implied.value <= primal.value * (1 + 8 * EPSILON) else primal
            cancelled = np.linalg.norm(dual.implied) <= _CANCELLED * _largest_pull(problem)
            is_zero = bool(is_zero and cancelled)
        return cls(solution.solver, primal, dual, at_zero, is_zero)

    @property
    def gap(self) -> float:
        """The relative gap of its two points."""
        return relative_gap(self.primal.value, self.dual.value, self.objective_at_zero)

    @property
    def size(self) -> float:
        """What distances are relative to: the optimum's norm, unless the optimum is zero."""
        if self.is_zero:
            return float(np.sqrt(self.objective_at_zero))
        return float(np.linalg.norm(self.primal.point))

    def radius(self, primal: float, dual: float) -> float:
        """By strong convexity, how far a feasible answer can be from the optimum, relatively."""
        return share(np.sqrt(2 * (abs(primal - dual) + EPSILON * abs(primal))), self.size)

    def gap_needed(self, tol: float, max_distance: float) -> float:
        """The gap that leaves a tenth of both tolerances in doubt."""
        for_distance = share((max_distance / 10 * self.size) ** 2 / 2, self.primal.value)
        return min(tol / 10, max(for_distance, _TIGHTEST_GAP))


def _largest_pull(problem: RPSAProblem) -> float:
    """The order of magnitude that ``sum_t u_t C_t + prior`` would have if nothing cancelled."""
    cost = problem.gamma1 * np.mean(problem.weights) * problem.n_triplets
    squared_length = max((X * X).sum() / X.shape[0] for X in problem.views)
    prior = 0.0 if problem.prior is None else np.linalg.norm(problem.prior)
    return float(cost * squared_length + prior)


def find_reference(
    problem: AnyProblem, tol: float, max_distance: float, max_time: float | None
) -> tuple[Reference, Run, list[str]]:
    """The reference, the oracle's run, and notes for the report on how it was chosen."""
    small = isinstance(problem, RPSAProblem) and problem.n_triplets <= _MAX_LISTED
    listed = as_listed(problem) if small else problem  # type: ignore[arg-type]
    oracle = run(lambda: solve(listed, "cvxpy", tol / 100, max_time=max_time))
    best, start, target = None, None, tol / 10
    if oracle.error is None:
        best = Reference.of(problem, oracle.answer)
        target = best.gap_needed(tol, max_distance)
        if best.gap <= target:
            return best, oracle, []
        why = f"The oracle reached a gap of {best.gap:.1e}, and a reference needs {target:.1e}."
    elif isinstance(oracle.error, TooLargeError):
        why = "The problem is too large for the oracle."
    else:
        why = f"The oracle gave no answer ({oracle.error})."

    # The first solve may be the first to show how small the optimum is, and so what gap it needs.
    for _ in range(2):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            start = solve(problem, "auto", target, max_time=max_time, warm_start=start)
        fast = Reference.of(problem, start)
        best = fast if best is None or fast.gap < best.gap else best
        target = best.gap_needed(tol, max_distance)
        if best.gap <= target or not start.converged:
            break
    assert best is not None
    if oracle.error is None and best.solver == oracle.answer.solver:
        return best, oracle, [f"{why} No fast solver came nearer."]
    kind = "certified fast solve" if best.gap <= tol else "fast solve that stopped short"
    return best, oracle, [f"{why} The reference is a {kind} instead."]
