"""Choose a solver by name, run it, and say so when it stops short."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from rpsa_cvx._utils.checks import check_choice, check_count, check_number
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.lcfs.solvers.admm import ADMM
from rpsa_cvx.lcfs.solvers.irls import IRLS
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.rpsa.solvers.auto import Auto
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import Proximal
from rpsa_cvx.solving.monitor import Monitor, Solver, Start
from rpsa_cvx.solving.solution import Iteration, Solution

if TYPE_CHECKING:
    from rpsa_cvx.conic import OracleModel

AnyProblem: TypeAlias = RPSAProblem | LCFSProblem

_RPSA_SOLVERS: dict[str, type[Solver]] = {s.name: s for s in (LBFGSB, CuttingPlane, Proximal)}
_LCFS_SOLVERS: dict[str, type[Solver]] = {s.name: s for s in (IRLS, ADMM)}


def solve(
    problem: "AnyProblem | OracleModel",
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
    problem : RPSAProblem, LCFSProblem, or a model from :func:`oracle`
    solver : str or settings object
        ``"auto"``; for RPSA ``"cvxpy"``, ``"cvxpy-one-slack"``, ``"lbfgsb"``, ``"cutting-plane"``
        or ``"proximal"``; for LCFS ``"cvxpy"``, ``"irls"`` or ``"admm"``. An object such as
        ``CuttingPlane(inner="alternating")`` also carries the solver's own settings.
    tol : float
    max_iter : int, optional
        The most entries in the history. Without it a solver runs for as long as the gap falls.
    max_time : float, optional
        Seconds, after which the iteration under way is cut short and certified.
    warm_start : Solution, optional
        The solution of a problem with the same columns. The oracles do not use it.
    callback : function, optional
        Called with each entry of the history. Returning ``True`` stops a fast solver.
    progress : bool
        Show the iterations and the gap on standard error.

    Examples
    --------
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
    model = _oracle_model(problem, solver)
    if model is not None:
        solution = model.solve(tol=tol, max_iter=max_iter, max_time=max_time)
        for entry in solution.history if callback else ():
            callback(entry)  # type: ignore[misc]
        return solution

    problem = getattr(problem, "problem", problem)
    assert isinstance(problem, AnyProblem)
    algorithm = _fast_solver(problem, solver)
    bar = tqdm(desc=algorithm.name, total=max_iter, leave=False) if progress else None

    def report(entry: Iteration) -> Any:
        if bar is not None:
            bar.set_postfix_str(f"gap {entry.gap:.1e}, target {tol:.0e}", refresh=False)
            bar.update()
        return callback and callback(entry)

    try:
        with problem.span.blas_threads() if isinstance(problem, RPSAProblem) else nullcontext():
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
        warnings.warn(
            f"{solution.solver} stopped at a gap of {solution.gap:.1e}, above the target "
            f"{tol:.1e}: {solution.status}. {advice}.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution


def solve_path(
    problem: "AnyProblem | OracleModel",
    parameter: str,
    values: Iterable[float],
    solver: str | Solver = "auto",
    tol: float = 1e-4,
    **options: Any,
) -> list[Solution]:
    """Solve for each value of one parameter in turn, each solve starting from the last.

    Parameters
    ----------
    parameter : "gamma1", "gamma2" or "trace_penalty"; for LCFS "lambda1" or "lambda2"
    values : numbers
        Neighbours should be close. With an oracle the model is compiled once for all of them.
    **options
        As for :func:`solve`.

    Examples
    --------
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> [round(s.primal, 3) for s in solve_path(problem, "gamma1", [0.01, 0.1, 1])]
    [0.014, 0.055, 0.056]
    """
    values = [check_number(value, parameter) for value in values]
    model = _oracle_model(problem, solver)
    if model is not None:
        check_choice(parameter, "parameter", list(model.parameters))
        limits: Any = {name: options.get(name) for name in ("max_iter", "max_time")}
        return [model.solve(tol=tol, **limits | {parameter: value}) for value in values]

    current: Any = getattr(problem, "problem", problem)
    rpsa = isinstance(current, RPSAProblem)
    names = ("gamma1", "gamma2", "trace_penalty") if rpsa else ("lambda1", "lambda2")
    check_choice(parameter, "parameter", names)
    solutions: list[Solution] = []
    warm_start = options.pop("warm_start", None)
    for value in values:
        previous, current = getattr(current, parameter), current.replace(**{parameter: value})
        if parameter == "gamma1" and solutions and solutions[-1].u is not None and previous > 0:
            # A violated triplet's multiplier stays at its bound, which moves with gamma1.
            warm_start = replace(solutions[-1], dual_point=solutions[-1].u * (value / previous))
        warm_start = solve(current, solver, tol, warm_start=warm_start, **options)
        solutions.append(warm_start)
    return solutions


def oracle(
    problem: AnyProblem,
    loss: Callable[..., Any] | None = None,
    regularizer: Callable[..., Any] | None = None,
    constraints: Callable[..., Any] | None = None,
) -> "OracleModel":
    """The problem as an unsolved cvxpy model, with any of its three parts replaced.

    Parameters
    ----------
    loss, regularizer, constraints : functions of cvxpy expressions, optional
        For RPSA, ``loss(margins)`` gives one value per triplet, ``regularizer(A)`` replaces
        ``1/2 |A|^2`` and ``constraints(A)`` gives a list. See :mod:`rpsa_cvx.variants`.

    Returns
    -------
    A model with ``cvxpy_problem``, its variable ``A`` (for LCFS ``U``), and ``solve()``.

    Examples
    --------
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> oracle(problem, constraints=lambda A: [A[0, 0] <= 0.25]).solve().A.round(4)
    array([[0.25]])
    """
    # Imported here, so that only those who use an oracle wait for cvxpy to load.
    if isinstance(_check_problem(problem), RPSAProblem):
        from rpsa_cvx.rpsa.oracle import RPSAOracle as Model
    else:
        from rpsa_cvx.lcfs.oracle import LCFSOracle as Model  # type: ignore[assignment]
    return Model(problem, loss, regularizer, constraints)  # type: ignore[arg-type]


def solver_names(problem: AnyProblem) -> list[str]:
    """The solvers that apply to a problem, whatever its size, the oracles first."""
    if isinstance(problem, LCFSProblem):
        return ["cvxpy", *_LCFS_SOLVERS]
    oracles = ["cvxpy", "cvxpy-one-slack"] if isinstance(problem.loss, str) else []
    return oracles + [
        name for name in _RPSA_SOLVERS if name != "lbfgsb" or LBFGSB.applies_to(problem)
    ]


def _check_problem(problem: Any) -> AnyProblem:
    if not isinstance(problem, AnyProblem):
        raise TypeError(
            f"problem must be an RPSAProblem or LCFSProblem, got {type(problem).__name__}"
        )
    return problem


def _oracle_model(problem: Any, solver: str | Solver) -> "OracleModel | None":
    """The cvxpy model to solve, or ``None`` if a fast solver is to run."""
    if hasattr(problem, "cvxpy_problem"):
        if solver in ("auto", "cvxpy"):
            return problem
        if problem.is_variant:
            raise ValueError(
                f"solver {getattr(solver, 'name', solver)!r} cannot solve a formulation with "
                "its own cvxpy loss, regularizer or constraints; solver='cvxpy' can"
            )
        problem = problem.problem
    if isinstance(_check_problem(problem), RPSAProblem) and solver == "cvxpy-one-slack":
        from rpsa_cvx.rpsa.oracle_one_slack import OneSlackOracle

        return OneSlackOracle(problem)
    return oracle(problem) if solver == "cvxpy" else None


def _fast_solver(problem: AnyProblem, solver: str | Solver) -> Solver:
    rpsa = isinstance(problem, RPSAProblem)
    if solver == "auto":
        return Auto() if rpsa else ADMM()
    name, names = getattr(solver, "name", solver), solver_names(problem)
    if name not in names:
        raise ValueError(
            f"solver {name!r} does not solve this problem; use 'auto' or one of "
            f"{', '.join(map(repr, names))}"
        )
    return (
        (_RPSA_SOLVERS if rpsa else _LCFS_SOLVERS)[solver]() if isinstance(solver, str) else solver
    )
