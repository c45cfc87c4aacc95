"""``verify``: which answers are judged, and against what."""

from copy import deepcopy
from functools import partial
from typing import Any

from rpsa_cvx._utils.checks import TooLargeError, check_choice, check_number
from rpsa_cvx.solving.contracts import Problem, check_problem
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import first_oracle, solve
from rpsa_cvx.solving.solvers import Oracle, applies, solver_names
from rpsa_cvx.verification.judge import Judge
from rpsa_cvx.verification.reference import ReferenceFinder, Run, measure, run, too_slow
from rpsa_cvx.verification.report import Report


def verify(
    problem: Problem,
    answer: Any = None,
    u: Any = None,
    tol: float = 1e-6,
    *,
    max_distance: float | None = None,
    max_time: float | None = 60.0,
) -> Report:
    """Judge an answer to a problem, or without one, every solver that applies.

    An answer passes if it is feasible, its gap is within ``tol``, and it is near the reference:
    the oracle's answer or, where that is out of reach or inaccurate, a fast solver's.
    The problem's literal scorer recomputes every figure from the answer as it stands.

    Parameters
    ----------
    problem : Problem
        Such as an ``RPSAProblem``, an ``LCFSProblem``, or a model from :func:`oracle`.
    answer : optional
        A matrix ``A`` (RPSA), a list of ``U`` (LCFS), a pair of either with its multipliers, a
        ``Solution``, or a function that takes a copy of the problem and returns any of these.
        Also a solver's name or object, as for ``solve``.
    u : optional
        The multipliers of a bare answer: shape (K,) for RPSA, a list of n x c matrices for LCFS.
        Without any, the gap is measured against the reference's lower bound.
    tol : float
        The largest relative gap, and the largest relative infeasibility. Among all the solvers,
        one with a ``finest_tol`` is held to no less than that.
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
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> verify(problem, [[1 / 3]]).ok
    True
    >>> verify(problem, [[-1 / 3]]).failed
    ['positive semi-definiteness', 'gap', 'distance']
    """
    problem = check_problem(getattr(problem, "problem", problem))
    problem.check_verifiable()
    tol = check_number(tol, "tol", positive=True)
    if max_distance is not None:
        max_distance = check_number(max_distance, "max_distance", positive=True)
    max_time = None if max_time is None else check_number(max_time, "max_time", positive=True)
    if isinstance(answer, str):
        check_choice(answer, "a solver's name", [*solver_names(problem), "auto"])
    is_named = answer is None or isinstance(answer, str) or hasattr(answer, "run")
    if u is not None and (
        is_named or callable(answer) or problem.scorer.unpack(answer)[1] is not None
    ):
        raise ValueError("u goes with a bare matrix or list of U; a solver brings its own")

    limit = max_distance or _default_distance(tol)
    search = ReferenceFinder(problem, tol, limit, max_time)
    given = None
    if not (is_named or callable(answer)):  # a wrong shape is refused before anything is solved
        point, multipliers = problem.scorer.unpack(answer)
        given = measure(problem.scorer, point, multipliers if u is None else u)
    judge = Judge(search.find(), tol, limit)
    if given is not None:
        name = answer.solver if isinstance(answer, Solution) else "answer"
        verdicts = [judge.measured(name, given)]
    elif is_named:
        verdicts = _judge_solvers(problem, answer, judge, search, max_distance)
    else:
        outcome = run(partial(answer, deepcopy(problem)))
        verdicts = [judge.ran(getattr(answer, "__name__", "answer"), outcome)]

    return Report(
        problem=repr(problem),
        tol=tol,
        max_distance=judge.max_distance,
        reference=judge.reference.solver,
        reference_gap=judge.reference.gap,
        notes=(*search.notes, *judge.notes(verdicts)),
        verdicts={verdict.name: verdict for verdict in verdicts},
    )


def _judge_solvers(
    problem: Problem, chosen: Any, judge: Judge, search: ReferenceFinder, max_distance: float | None
) -> list[Any]:
    """Run one solver, or else all that apply."""
    own = {solver.name: solver for solver in problem.solvers if applies(solver, problem)}
    fast = {name for name, s in own.items() if not isinstance(s, Oracle) and name != "auto"}
    general = {name for name in fast if getattr(own[name], "is_general", False)}
    names, verdicts = [name for name in own if name not in general or fast == general], []
    for solver in dict.fromkeys([*names, "auto"]) if chosen is None else [chosen]:
        name, held = getattr(solver, "name", solver), judge
        entry = own.get(solver) if isinstance(solver, str) else solver
        finest = getattr(entry, "finest_tol", 0.0)
        if chosen is None and judge.tol < finest:
            held = Judge(judge.reference, finest, max_distance or _default_distance(finest))
            search.notes.append(
                f"{name} slows down near the optimum, so it is held to tol={finest:g} and "
                f"max_distance={held.max_distance:.3g}."
            )
        if search.oracle and entry is first_oracle(problem):
            outcome = search.oracle
        elif reason := too_slow(entry, problem, search.max_time):
            outcome = Run(None, TooLargeError(reason), None)
        else:
            # A solver is asked for the gap that it needs to pass, which a flat objective tightens.
            needed = held.reference.gap_needed(held.tol, held.max_distance)
            tol = needed if held.reference.gap <= held.tol else held.tol
            outcome = run(partial(solve, problem, solver, tol, max_time=search.max_time))
        verdicts.append(held.ran(name, outcome, claims=True))
    return verdicts


def _default_distance(tol: float) -> float:
    """A gap of tol proves ``|A - A*|^2 <= 2 tol primal``: this, if ``|A*|^2 >= primal / 50``."""
    return min(10 * tol**0.5, 0.1)
