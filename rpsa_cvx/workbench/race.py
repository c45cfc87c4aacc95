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
from rpsa_cvx.solving.contracts import Problem, Start, check_problem
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solve import choose, solve

_REFERENCE_SHARE = 0.01  # of tol, which is all that the shared lower bound may cost a solver

_ALWAYS_SCORED, _RESOLUTION = 200, 1.01  # later iterates are scored once the time grows by 1%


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
        After the 200th, iterates are scored once for each further 1% of the time.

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
            for name, solver in solvers.items():
                heat = _Heat(judged, reference.dual, tol, max_time)
                rows.append({"problem": label, "solver": name} | heat.run(solver, problem))
    return pd.DataFrame(rows)


class _Heat(Monitor):
    """One solver on one problem. Its clock stands still while an offered iterate is scored."""

    def __init__(self, judged: Problem, lower: float, tol: float, max_time: float) -> None:
        super().__init__(judged, tol, None, max_time, lambda entry: self._gap(entry.primal) <= tol)
        self.judged, self.lower, self.upper = judged, lower, -np.inf
        self._stopped_at: float | None = None
        self._scored_at, self._unscored = 0.0, tuple[Any, ...]()

    def run(self, solver: Any, problem: Problem) -> dict[str, Any]:
        """Its row of the table."""
        status, is_function = "stopped short", callable(solver) and not hasattr(solver, "run")
        try:
            (self._run_function if is_function else self._run_solver)(solver, problem)
        except Exception as error:
            status = f"raised {type(error).__name__}: {error}"
        trace = [(entry.time, self._gap(max(entry.primal, self.upper))) for entry in self.history]
        history = np.array(trace).reshape(-1, 2)
        reached = history[history[:, 1] <= self.tol, 0]
        return {
            "status": "solved" if len(reached) else status,
            "seconds": reached[0] if len(reached) else np.nan,
            "gap": history[-1, 1] if trace else np.nan,
            "iterations": len(trace),
            "history": history,
        }

    def _gap(self, upper: float) -> float:
        return relative_gap(upper, self.lower, self._negligible)

    def _run_function(self, function: Any, problem: Problem) -> None:
        problem, self._began = deepcopy(problem), perf_counter()
        returned = function(problem)
        for answer in returned if isinstance(returned, Iterator) else [returned]:
            if self.offer("", answer, None):
                break
        self._score_the_last()

    def _run_solver(self, solver: Any, problem: Problem) -> None:
        if isinstance(solver, str):  # compile and import first
            solve(deepcopy(problem), solver, 0.1, max_iter=2, max_time=self.max_time)
        problem, self._began = deepcopy(problem), perf_counter()
        # Its own figures stand only as far as its answer bears them out.
        (self.problem, algorithm), self.upper = choose(problem, solver), np.inf
        with self.problem.solving():
            reason = algorithm.run(self.problem, self, Start())
        self._score_the_last()
        scorer = self.judged.scorer
        self.upper = scorer.primal(scorer.unpack(self.solution(reason))[0]).upper

    @property
    def elapsed(self) -> float:
        return super().elapsed if self._stopped_at is None else self._stopped_at

    def offer(self, solver: str, answer: Any, multipliers: Any) -> bool:
        """Scoring every one could take far longer than cheap iterates do."""
        self._stopped_at = now = self.elapsed
        is_due = len(self.history) < _ALWAYS_SCORED or now >= _RESOLUTION * self._scored_at
        if is_due or self.out_of_time:
            self._scored_at, self._unscored = now, ()
            point = self.problem.scorer.unpack(answer)[0] if multipliers is None else answer
            stop = super().offer(solver, point, multipliers)
        else:
            self._unscored = solver, answer, multipliers
            stop = self.record(solver, self.primal, self.dual)
        self._stopped_at, self._began = None, perf_counter() - now
        return stop

    def _score_the_last(self) -> None:
        if self._unscored:
            self._stopped_at, self._scored_at = self.history.pop().time, 0.0
            self.offer(*self._unscored)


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
