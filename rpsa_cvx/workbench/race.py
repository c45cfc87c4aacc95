"""Several solvers on several problems, all scored in one way and timed without the scoring."""

import warnings
from collections.abc import Iterator, Mapping
from copy import deepcopy
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import check_number
from rpsa_cvx.solving.contracts import Problem, check_problem
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solve import choose, solve

_REFERENCE_SHARE = 0.01  # of tol, which is all that the shared lower bound may cost a solver

_ALWAYS_SCORED, _RESOLUTION = 200, 1.01  # later iterates are scored once the time grows by 1%
Trace = list[tuple[float, float]]  # seconds, and an upper bound


def race(problems: Any, solvers: Any, tol: float = 1e-4, max_time: float = 60.0) -> pd.DataFrame:
    """Time each solver on each problem, until its answer is within ``tol`` of the optimal value.

    Every gap is measured against one lower bound for the problem, which is found beforehand. So a
    solver needs no multipliers, and gains nothing by what it claims.

    Parameters
    ----------
    problems : a problem, or a list or dict of them
    solvers : a solver, or a list or dict of them
        Each is a name or a solver object as for :func:`solve`, a function from a problem to an
        answer as for :func:`verify`, or a generator of such answers.
    tol : float
    max_time : float
        Seconds for each run. A function cannot be stopped, and a generator only between iterates.
        After its 200th iterate, a generator is scored once for each further 1% of its time.

    Returns
    -------
    A data frame with one row for each ``problem`` and ``solver``. It has the ``status``, the
    ``seconds`` to reach ``tol`` or else NaN, the last ``gap``, the ``iterations``, and a
    ``history`` of seconds and gaps. ``plots.race`` and ``plots.performance_profile`` draw it.

    Examples
    --------
    >>> from rpsa_cvx import testing
    >>> problem = testing.rpsa_grid()["two views"]
    >>> race(problem, {"lazy": lambda p: np.eye(7), "auto": "auto"})["status"].tolist()
    ['stopped short', 'solved']
    """
    tol, max_time = (
        check_number(*given, positive=True) for given in ((tol, "tol"), (max_time, "max_time"))
    )
    problems = {name: check_problem(own) for name, own in _named(problems, "problems").items()}
    solvers, rows = _named(solvers, "solvers"), []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for label, problem in problems.items():
            judged = deepcopy(problem)  # so that no solver finds another's factorisations
            reference = solve(judged, tol=_REFERENCE_SHARE * tol, max_time=10 * max_time)
            if reference.dual is None:
                raise ValueError(f"problem {label!r} has no lower bound to measure a gap against")
            if not reference.converged:
                warnings.warn(
                    f"the lower bound of {label!r} may be {reference.gap:.1e} short of the "
                    "optimum, which adds to every gap",
                    stacklevel=2,
                )
            course = _Course(problem, judged, reference.dual, tol, max_time)
            rows += [{"problem": label, "solver": k} | course.run(v) for k, v in solvers.items()]
    return pd.DataFrame(rows)


class _Course:
    def __init__(
        self, problem: Problem, judged: Problem, lower: float, tol: float, max_time: float
    ) -> None:
        self.problem, self.scorer, self.lower = problem, judged.scorer, lower
        self.tol, self.max_time = tol, max_time

    def run(self, solver: Any) -> dict[str, Any]:
        trace: Trace = []
        status, is_function = "stopped short", callable(solver) and not hasattr(solver, "run")
        try:
            (self._run_function if is_function else self._run_solver)(solver, trace)
        except Exception as error:
            status = f"raised {type(error).__name__}: {error}"
        history = np.array([(time, self._gap(upper)) for time, upper in trace]).reshape(-1, 2)
        history[:, 1] = np.minimum.accumulate(history[:, 1])
        reached = history[history[:, 1] <= self.tol, 0]
        return {
            "status": "solved" if len(reached) else status,
            "seconds": reached[0] if len(reached) else np.nan,
            "gap": history[-1, 1] if trace else np.nan,
            "iterations": len(trace),
            "history": history,
        }

    def _gap(self, upper: float) -> float:
        return relative_gap(upper, self.lower, self.problem.negligible)

    def _upper(self, answer: Any) -> float:
        return self.scorer.primal(self.scorer.unpack(answer)[0]).upper

    def _run_function(self, function: Any, trace: Trace) -> None:
        problem, spent, scored, upper = deepcopy(self.problem), 0.0, 0.0, np.inf
        began = perf_counter()
        returned = function(problem)
        for answer in returned if isinstance(returned, Iterator) else [returned]:
            spent += perf_counter() - began
            # Scoring is off the clock, and could take far longer than cheap iterates do.
            is_due = len(trace) < _ALWAYS_SCORED or spent >= min(
                _RESOLUTION * scored, self.max_time
            )
            if is_due:
                upper, scored = self._upper(answer), spent
            trace.append((spent, upper))
            if self._gap(trace[-1][1]) <= self.tol or spent >= self.max_time:
                return
            began = perf_counter()
        if trace and scored < spent:
            trace[-1] = spent, self._upper(answer)

    def _run_solver(self, solver: Any, trace: Trace) -> None:
        if isinstance(solver, str):  # compile and import first
            solve(deepcopy(self.problem), solver, 0.1, max_iter=2, max_time=self.max_time)
        problem = deepcopy(self.problem)
        began = perf_counter()
        problem, algorithm = choose(problem, solver)
        setup = perf_counter() - began
        solution = solve(
            problem,
            _OffTheClock(algorithm),
            self.tol,
            max_time=self.max_time,
            callback=lambda entry: self._gap(entry.primal) <= self.tol,
        )
        # Its own figures stand only as far as its answer bears them out.
        upper = self._upper(solution)
        trace += [(setup + entry.time, max(entry.primal, upper)) for entry in solution.history]


class _OffTheClock:
    """A solver whose monitor does not count the time that it takes to score an offered iterate."""

    def __init__(self, solver: Any) -> None:
        self.solver, self.name = solver, solver.name

    def run(self, problem: Problem, monitor: Monitor, start: Any) -> str | None:
        monitor.scores_off_the_clock = True
        return self.solver.run(problem, monitor, start)


def _named(given: Any, argument: str) -> dict[Any, Any]:
    if not isinstance(given, Mapping):
        listed = list(given) if isinstance(given, list | tuple) else [given]
        names = [
            own if isinstance(own, str) else getattr(own, "name", getattr(own, "__name__", place))
            for place, own in enumerate(listed)
        ]
        if len(set(names)) < len(names):
            raise ValueError(f"two of the {argument} have one name among {names}; give a dict")
        given = dict(zip(names, listed, strict=True))
    if not given:
        raise ValueError(f"{argument} is empty")
    return dict(given)
