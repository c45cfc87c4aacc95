"""``verify``: which answers are judged, and against what."""

from copy import deepcopy
from functools import partial
from typing import Any

from rpsa_cvx._utils.checks import TooLargeError, check_choice, check_number
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import AnyProblem, solve, solver_names
from rpsa_cvx.verification.conditions import Judge, measure
from rpsa_cvx.verification.measures import (
    split_answer,
)
from rpsa_cvx.verification.reference import find_reference, run
from rpsa_cvx.verification.report import Report

MAX_ORDER = 5_000
_MATRICES_HELD = 15
_IRLS_TOL = 1e-4  # its smoothing makes it crawl from here on, wherever a row or a rank is lost


def verify(
    problem: AnyProblem,
    answer: Any = None,
    u: Any = None,
    tol: float = 1e-6,
    *,
    max_distance: float | None = None,
    max_time: float | None = 60.0,
) -> Report:
    """Judge an answer to a problem, or without one, every solver that applies.

    An answer passes if it is feasible, its gap is within ``tol``, and it is near the reference:
    the oracle's answer or, where that is out of reach or inaccurate, a certified fast solve.
    Every figure is recomputed from the answer as it stands.

    Parameters
    ----------
    problem : RPSAProblem or LCFSProblem
    answer : optional
        A matrix ``A`` (RPSA), a list of ``U`` (LCFS), a pair of either with its multipliers, a
        ``Solution``, or a function that takes a copy of the problem and returns any of these.
        Also a solver's name or settings object, as for ``solve``.
    u : optional
        The multipliers of a bare answer: shape (K,) for RPSA, a list of n x c matrices for LCFS.
        Without any, the gap is measured against the reference's lower bound.
    tol : float
        The largest relative gap, and the largest relative infeasibility. Among all the solvers,
        ``"irls"`` is held to no less than 1e-4.
    max_distance : float, optional
        The largest relative distance. By default ``min(10 sqrt(tol), 0.1)``, which a gap of
        ``tol`` implies unless the optimum's squared norm is under 2% of the objective.
    max_time : float or None
        Seconds for each solve by one of this package's solvers.

    Raises
    ------
    ValueError
        If an answer has the wrong shape. What a function returns or raises is a failure instead.
    TooLargeError
        If A has order above 5,000.

    Examples
    --------
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> verify(problem, [[1 / 3]]).ok
    True
    >>> verify(problem, [[-1 / 3]]).failed
    ['positive semi-definiteness', 'gap', 'distance']
    """
    _check_problem(problem)
    tol = check_number(tol, "tol", positive=True)
    if max_distance is not None:
        max_distance = check_number(max_distance, "max_distance", positive=True)
    limit = max_distance or _default_distance(tol)
    max_time = None if max_time is None else check_number(max_time, "max_time", positive=True)
    names = [*solver_names(problem), "auto"]
    is_ours = isinstance(answer, str) or hasattr(answer, "run")
    is_solver = answer is None or is_ours or callable(answer)
    if is_ours:
        check_choice(getattr(answer, "name", answer), "a solver's name", names)
    if u is not None and (is_solver or split_answer(problem, answer)[1] is not None):
        raise ValueError("u goes with a bare matrix or list of U; a solver brings its own")
    if not is_solver:  # read first, so that a wrong shape costs no solve
        point, multipliers = split_answer(problem, answer)
        given = measure(problem, point, multipliers if u is None else u)

    reference, oracle, notes = find_reference(problem, tol, limit, max_time)
    judge = Judge(problem, reference, tol, limit)
    if not is_solver:
        verdicts = [
            judge.measured(answer.solver if isinstance(answer, Solution) else "answer", given)
        ]
    elif callable(answer):
        name = getattr(answer, "__name__", "answer")
        verdicts = [judge.ran(name, run(partial(answer, deepcopy(problem))))]
    else:
        verdicts = []
        for solver in names if answer is None else [answer]:
            held = judge
            if answer is None and solver == "irls" and tol < _IRLS_TOL:
                farthest = max_distance or _default_distance(_IRLS_TOL)
                held = Judge(problem, reference, _IRLS_TOL, farthest)
                notes.append(
                    f"irls smooths the objective, so it is held to tol={_IRLS_TOL:g} and "
                    f"max_distance={farthest:.3g}."
                )
            solving = partial(solve, problem, solver, held.tol, max_time=max_time)
            outcome = oracle if solver == "cvxpy" else run(solving)
            verdicts.append(held.ran(getattr(solver, "name", solver), outcome))
    return Report(
        problem=repr(problem),
        tol=tol,
        max_distance=limit,
        reference=reference.solver,
        reference_gap=reference.gap,
        notes=(*notes, *judge.notes(verdicts)),
        verdicts={verdict.name: verdict for verdict in verdicts},
    )


def _default_distance(tol: float) -> float:
    """A gap of tol proves ``|A - A*|^2 <= 2 tol primal``: this, if ``|A*|^2 >= primal / 50``."""
    return min(10 * tol**0.5, 0.1)


def _check_problem(problem: Any) -> None:
    if not isinstance(problem, AnyProblem):
        hint = "; for an oracle model, pass model.problem" if hasattr(problem, "problem") else ""
        raise TypeError(
            f"problem must be an RPSAProblem or LCFSProblem, got {type(problem).__name__}{hint}"
        )
    if isinstance(problem, RPSAProblem) and problem.n_features > MAX_ORDER:
        raise TooLargeError(
            f"verifying matrices of order {problem.n_features:,} would take about "
            f"{8 * _MATRICES_HELD * problem.n_features**2 / 1e9:,.0f} GB (the limit is order "
            f"{MAX_ORDER:,}); reduce the features first, for example by PCA"
        )
