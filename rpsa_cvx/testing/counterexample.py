"""Search for a problem that a solver gets wrong, and shrink it."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import check_choice, check_count, check_number
from rpsa_cvx.lcfs.formulation import COUPLINGS
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.testing import drafts
from rpsa_cvx.testing.shrinking import shrink
from rpsa_cvx.testing.source import Writer, pytest_file
from rpsa_cvx.verification.reference import Reference, ReferenceFinder
from rpsa_cvx.verification.report import Report, diagnosed_by
from rpsa_cvx.verification.verify import verify

_SIZES = (16, 12, 24, 6, 32, 3, 12, 2, 150)  # the most triplets or rows of each draw, in turn
_CLEARLY = 2  # times tol: a solver that stops at tol by its own arithmetic stays below this
_ZERO = 1e-6  # of a problem's scale: below it the optimal value gives no relative error a meaning
_REFERENCE_TIME = 2.0  # seconds for a drawn problem, after which another is the better try


@dataclass(frozen=True, repr=False)
class Counterexample:
    """A problem that a solver gets wrong.

    Attributes
    ----------
    problem : RPSAProblem or LCFSProblem
    report : Report
        What :func:`~rpsa_cvx.verify` says of the solver on it, with the diagnosis.
    solution : Solution
        The right answer.
    source : str
        A pytest file that fails until the solver is mended. It states the problem in full, and
        imports the solver and any terms of your own from their modules.
    is_shrunk : bool
        False if shrinking was cut short, so that a simpler problem may fail too.
    """

    problem: Any
    report: Report
    solution: Solution
    source: str
    is_shrunk: bool

    def __repr__(self) -> str:
        note = "" if self.is_shrunk else "\nShrinking was cut short."
        stated = Writer().problem(self.problem)
        return f"{stated}\n{_describe(self.problem, self.solution)}{note}\n\n{self.report}"


def find_counterexample(
    solver: Callable[[Any], Any],
    problem: Any = None,
    *,
    method: str | None = None,
    tol: float = 1e-6,
    max_time: float = 60.0,
    unsupported: Collection[str] = (),
    seed: int = 0,
) -> Counterexample | None:
    """Find a problem on which a solver is wrong, raises or returns NaN, and shrink it.

    :func:`~rpsa_cvx.verify` judges each try. A wrong answer counts only if its gap or its
    infeasibility is above twice ``tol``, beyond any doubt that the reference leaves.

    Parameters
    ----------
    solver : function
        Takes a problem, and returns an answer in any form that ``verify`` reads.
    problem : RPSAProblem or LCFSProblem, optional
        The first to try. All others then have its formulation, such as its loss and regulariser.
    method : {"rpsa", "lcfs"}, optional
        By default that of ``problem``, or else ``"rpsa"``.
    tol : float
        The relative gap that the solver is meant to reach.
    max_time : float
        Seconds for searching and shrinking. A call of the solver is never interrupted.
    unsupported : names
        Ingredients that no problem may have, such as ``"three views"`` or ``"weights"``.
        :doc:`verify` lists them.
    seed : int

    Returns
    -------
    Counterexample or None
        None if the time passed and the solver was never shown wrong.

    Raises
    ------
    RuntimeError
        If no problem could be judged, so that None would say nothing.

    Examples
    --------
    >>> start = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> found = find_counterexample(lambda problem: np.zeros(problem.shape), start)
    >>> found.problem.n_triplets, found.report.failed
    (1, ['gap', 'distance'])
    """
    if not callable(solver):
        raise TypeError(f"solver must be a function that takes a problem, got {solver!r}")
    method = _method_of(problem, method)
    known = drafts.LCFS_INGREDIENTS if method == "lcfs" else drafts.RPSA_INGREDIENTS
    names = [unsupported] if isinstance(unsupported, str) else list(unsupported)
    for name in names:
        check_choice(name, "an unsupported ingredient", known)
        if problem is not None and known[name](problem):
            raise ValueError(f"the problem has {name!r}, which the solver is said not to support")
    rng = np.random.default_rng(check_count(seed, "seed", minimum=0))
    tol = check_number(tol, "tol", positive=True)
    end = perf_counter() + check_number(max_time, "max_time", positive=True)
    if isinstance(problem, LCFSProblem):
        names += set(COUPLINGS) - {problem.coupling}
    hunt, is_shrunk = _Hunt(solver, tol, [known[name] for name in names], end), False
    like = {} if problem is None else drafts.draft_of(problem)
    with suppress(_OutOfTime):
        if problem is None or not hunt.fails_on(problem, max_time):
            hunt.n_judged = 0
            draws = (drafts.draw(rng, method, _SIZES[k % len(_SIZES)], like) for k in count())
            like = next(filter(hunt.fails, draws))
        shrink(like, hunt.fails)
        is_shrunk = True
    if hunt.n_judged == 0:
        raise RuntimeError(
            f"no drawn problem could be judged in {max_time:g} s; raise max_time or tol, or name "
            f"fewer unsupported ingredients. The last was passed over because {hunt.obstacle}"
        )
    if not hunt.failures:
        return None
    problem, report, reference = hunt.failures[-1]
    report = diagnosed_by(report, hunt.failures[0][1])
    solution = problem.as_solution(list(reference.primal.projections), reference.dual.point, tol)
    limits = {"tol": tol}
    # Where the objective is flat, a mended solver may be within tol and yet far from the optimum.
    if report.max_distance < (radius := reference.radius_at(_CLEARLY * tol)) < np.inf:
        limits["max_distance"] = float(f"{radius:.2g}")
    source = pytest_file(problem, solver, limits, _describe(problem, solution))
    return Counterexample(problem, report, solution, source, is_shrunk)


def _method_of(problem: Any, method: str | None) -> str:
    if method is not None:
        check_choice(method, "method", ("rpsa", "lcfs"))
    if problem is None:
        return method or "rpsa"
    if type(problem) not in (RPSAProblem, LCFSProblem):
        raise TypeError(f"problem must be an RPSAProblem or an LCFSProblem, got {problem!r}")
    own = "lcfs" if isinstance(problem, LCFSProblem) else "rpsa"
    if method not in (None, own):
        raise ValueError(f"method is {method!r}, but the problem is an {type(problem).__name__}")
    problem.check_verifiable()
    if not problem.scorer.independent:
        raise ValueError("the literal scorer must judge it: use fewer triplets, and terms in cvxpy")
    return own


class _OutOfTime(Exception):
    pass


@dataclass
class _Hunt:
    """Tries problems, and keeps the first and the latest that the solver got wrong in one way."""

    solver: Callable[[Any], Any]
    tol: float
    unsupported: list[Callable[[Any], Any]]
    end: float
    failures: list[tuple[Any, Report, Reference]] = field(default_factory=list)
    n_judged: int = 0
    obstacle: str = "the time was up"
    _tried: set[int] = field(default_factory=set)

    def fails(self, draft: drafts.Draft) -> bool:
        """Whether a draft states a new, supported problem that the solver gets wrong."""
        if perf_counter() > self.end:
            raise _OutOfTime
        try:
            problem = drafts.problem_of(draft)
            if any(has(problem) for has in self.unsupported):
                raise ValueError("it had an unsupported ingredient")
            if (key := hash(Writer().problem(problem))) in self._tried:
                return False
            self._tried.add(key)
            return self.fails_on(problem, self.end - perf_counter() if self.failures else 0.0)
        except (ValueError, IndexError) as error:  # also if a user's term takes no other shape
            self.obstacle = str(error)
            return False

    def fails_on(self, problem: Any, max_time: float) -> bool:
        """Whether the solver is shown wrong on a problem, which is then kept."""
        max_time = max(max_time, _REFERENCE_TIME)
        report = verify(problem, self.solver, tol=self.tol, max_time=max_time)
        (verdict,) = report.verdicts.values()
        if verdict.skipped or not report.reference_gap <= self.tol:
            self.obstacle = (
                verdict.skipped or f"its reference had a gap of {report.reference_gap:.1e}"
            )
            return False
        self.n_judged += 1
        if verdict.ok or (self.failures and _kind(report) != _kind(self.failures[0][1])):
            return False
        reference = ReferenceFinder(problem, self.tol, report.max_distance, max_time).find()
        if abs(reference.primal.value) <= _ZERO * problem.scale or not _is_sure(report, reference):
            return False
        self.failures.append((problem, report, reference))
        del self.failures[1:-1]
        return True


def _kind(report: Report) -> Any:
    """Shrinking keeps this, or a wrong answer might turn into a crash on a degenerate problem."""
    (verdict,) = report.verdicts.values()
    return type(verdict.error), verdict.failures.keys() & {"shape", "finiteness"}


def _is_sure(report: Report, reference: Reference) -> bool:
    """Whether no solver that is accurate to ``tol`` could have earned this failing report."""
    (verdict,) = report.verdicts.values()
    if verdict.gap is None or verdict.objective is None:  # there was no answer to score
        return True
    # A finite objective with an infinite gap means only that the judge found no bound.
    gap = 0.0 if np.isinf(verdict.gap) and np.isfinite(verdict.objective) else verdict.gap
    # Beside an optimum that is nearly zero, rounding would pass for infeasibility.
    norm = max(reference.size, np.sqrt(abs(reference.primal.value)))
    outside = (verdict.primal_infeasibility or 0.0) * reference.size / norm
    worst = max(gap - report.reference_gap, outside, verdict.dual_infeasibility or 0.0)
    return bool(worst > _CLEARLY * report.tol)


def _describe(problem: Any, solution: Solution) -> str:
    point = [solution.A] if problem.psd else solution.U
    digits = 4 - int(np.floor(np.log10(max(np.abs(np.vstack(point)).max(), 1e-4))))
    rounded = [block.round(digits - 1) + 0.0 for block in point]
    text = Writer().write(rounded[0] if problem.psd else rounded)
    return f"The optimal value is {solution.primal:.6g}, at {problem.symbol} = {text}."
