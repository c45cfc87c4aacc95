"""Choose a solver, run it, and say so when it stops short."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from rpsa_cvx._utils.checks import TooLargeError, check_choice, check_count, check_number
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.solving.contracts import Problem, Start, check_problem
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.solution import Iteration, Solution
from rpsa_cvx.solving.solvers import Oracle, Solver, applies, solver_names


def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    tol: float = 1e-4,
    *,
    max_iter: int | None = None,
    max_time: float | None = None,
    warm_start: Solution | None = None,
    callback: Callable[[Iteration], Any] | None = None,
    progress: bool = False,
) -> Solution:
    """Solve a problem until its relative duality gap is within ``tol``.

    A solve that stops short returns its best point and raises a ``ConvergenceWarning``.

    Parameters
    ----------
    problem : Problem
        Such as an ``RPSAProblem``, an ``LCFSProblem``, or a model from :func:`oracle`.
    solver : str or solver object
        ``"auto"``, or the name of one of ``problem.solvers``. The name of an installed conic
        solver, such as ``"CLARABEL"``, runs the oracle with it. An object is one of the package's
        with its own settings, such as ``CuttingPlane(inner="alternating")``, or your own
        :class:`~rpsa_cvx.solving.Solver`.
    tol : float
    max_iter : int, optional
        The most entries in the history. Without it a solver runs for as long as the gap falls.
    max_time : float, optional
        Seconds, after which the iteration under way is cut short and certified.
    warm_start : Solution, optional
        The solution of a problem with the same columns. The oracles do not use it.
    callback : function, optional
        Called with each entry of the history, and every second or so during a long iteration
        with the bounds so far, which at first are infinite. Returning ``True`` stops the solver.
    progress : bool
        Show the iterations and the gap on standard error.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> solution = solve(problem, tol=1e-8)
    >>> solution.converged, solution.A.round(4)
    (True, array([[0.3333]]))
    """
    tol = check_number(tol, "tol")
    max_iter = None if max_iter is None else check_count(max_iter, "max_iter")
    max_time = None if max_time is None else check_number(max_time, "max_time", positive=True)
    if not isinstance(warm_start, Solution | None):
        raise TypeError(f"warm_start must be a Solution, got {type(warm_start).__name__}")
    problem, algorithm = choose(problem, solver)
    bar = tqdm(desc=algorithm.name, total=max_iter, leave=False) if progress else None

    def report(entry: Iteration) -> Any:
        if bar is not None:
            bar.set_postfix_str(f"gap {entry.gap:.1e}, target {tol:.0e}", refresh=False)
            bar.update() if entry.iteration > bar.n else bar.refresh()
        return callback and callback(entry)

    try:
        with problem.solving():
            monitor = Monitor(problem, tol, max_iter, max_time, report)
            start = Start() if warm_start is None else problem.start_from(warm_start)
            solution = monitor.solution(algorithm.run(problem, monitor, start))
    finally:
        if bar is not None:
            bar.close()
    if not solution.converged:
        advice = "Allow more iterations or time, or raise tol"
        if monitor.stop_reason is None:
            advice = "Standardise the features or raise tol"
            advice += "" if solver == "auto" else ", or use solver='auto'"
        advice, where = getattr(algorithm, "advice", advice), "short, with no gap"
        if solution.gap is not None and solution.dual is not None:
            where = f"at a gap of {solution.gap:.1e}, above the target {tol:.1e}"
            if solution.gap > 1 and monitor.stop_reason is None:
                advice += (
                    f". The bounds are {solution.dual:.1e} and {solution.primal:.1e}; if the "
                    "optimum is zero, no relative gap can close"
                )
        message = f"{solution.solver} stopped {where}: {solution.status}. {advice}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return solution


def solve_path(
    problem: Problem,
    parameter: str,
    values: Iterable[float],
    solver: str | Solver = "auto",
    tol: float = 1e-4,
    **options: Any,
) -> list[Solution]:
    """Solve for each value of one parameter in turn, each solve starting from the last.

    Parameters
    ----------
    parameter : str
        A key of ``problem.parameters``, such as ``"gamma1"``, ``"lambda1"`` or the name of a term.
    values : numbers
        Neighbours should be close. An oracle is compiled once for all values of a gamma, a lambda
        or a ``cvxpy.Parameter``.
    **options
        As for :func:`solve`.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> [round(s.primal, 3) for s in solve_path(problem, "gamma1", [0.01, 0.1, 1])]
    [0.014, 0.055, 0.056]
    """
    values = [check_number(value, parameter) for value in values]
    if parameter not in check_problem(problem).parameters and first_oracle(problem):
        with suppress(TooLargeError):  # only a model knows a user's cvxpy parameters by name
            problem = oracle(problem)
    problem, algorithm = choose(problem, solver)
    known = getattr(problem, "problem", problem).parameters | problem.parameters
    check_choice(parameter, "parameter", list(known))
    solutions: list[Solution] = []
    start = options.pop("warm_start", None)
    for value in values:
        previous, problem = problem, problem.replace(**{parameter: value})
        if solutions:
            start = problem.carry_over(solutions[-1], previous)
        solutions.append(solve(problem, algorithm, tol, warm_start=start, **options))
    return solutions


def oracle(
    problem: Problem,
    loss: Callable[..., Any] | None = None,
    regularizer: Callable[..., Any] | None = None,
    constraints: Callable[..., Any] | None = None,
) -> Any:
    """The problem as an unsolved cvxpy model, with any of its three parts replaced.

    Parameters
    ----------
    loss, regularizer, constraints : terms or functions of cvxpy expressions, optional
        As for the problem's own arguments of these names. See :mod:`rpsa_cvx.variants`.

    Returns
    -------
    A model with ``cvxpy_problem``, its variable ``A`` (for LCFS ``U``), and ``solve()``.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> oracle(problem, constraints=lambda A: [A[0, 0] <= 0.25]).solve().A.round(4)
    array([[0.25]])
    """
    entry = first_oracle(check_problem(problem))
    if entry is None:
        raise TypeError(f"a {type(problem).__name__} has no oracle among its solvers")
    terms = {"loss": loss, "regularizer": regularizer, "constraints": constraints}
    changes = {name: term for name, term in terms.items() if term is not None}
    return entry.build(problem.replace(**changes) if changes else problem, live=True)


def first_oracle(problem: Problem) -> Oracle | None:
    """The oracle that is the problem's ground truth, if it has one."""
    return next((solver for solver in problem.solvers if isinstance(solver, Oracle)), None)


def choose(problem: Problem, solver: Any) -> tuple[Problem, Solver]:
    """The algorithm that ``solver`` stands for, and what it runs on: the problem or a model of it.

    A cvxpy model is a problem whose solvers are the conic solvers.
    """
    problem = check_problem(problem)
    if not isinstance(solver, str) and not hasattr(solver, "run"):
        raise TypeError(f"solver must be a name, or an object with a method run, got {solver!r}")
    found = _by_name(problem, solver) if isinstance(solver, str) else solver
    if isinstance(found, Oracle):  # if it does not apply, building it says why
        return choose(found.build(problem), "auto")
    if found is not None and applies(found, problem):
        return problem, found
    if hasattr(problem, "problem"):  # a model, given with a solver of the problem behind it
        return choose(problem.problem, solver)
    if found is None and (entry := first_oracle(problem)) and solver.upper() in installed_solvers():
        return choose(entry.build(problem), solver)
    raise ValueError(
        f"solver {getattr(solver, 'name', solver)!r} does not solve this problem; use 'auto' or "
        f"one of {', '.join(map(repr, solver_names(problem)))}"
    )


def _by_name(problem: Problem, name: str) -> Any:
    named = [solver for solver in problem.solvers if solver.name.lower() == name.lower()]
    if name == "auto":
        candidates = [*problem.solvers, *named]
        return next((solver for solver in reversed(candidates) if applies(solver, problem)), None)
    return named[0] if named else None


@cache  # cvxpy tries to import each one at every call
def installed_solvers() -> list[str]:
    """The names of the conic solvers that cvxpy can run."""
    return cp.installed_solvers()
