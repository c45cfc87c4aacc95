"""Running a conic solver on a scaled model, and checking what it says."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from functools import partial
from threading import Lock
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.equilibration import Units, rounded, units_of
from rpsa_cvx._utils.lazy import cp

CAVEAT = "the lower bound is a conic solver's, less what its residuals could hide"
ACCURACY = 1e-10

# Each solver's names for its tolerances, and its iteration and time limits with their defaults.
_OPTIONS: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "SCS": (("eps_abs", "eps_rel"), {"max_iters": 100_000, "time_limit_secs": 0.0}),
    "CLARABEL": (
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        {"max_iter": 200, "time_limit": np.inf},
    ),
}
_SCS_INTERRUPTED = -5
_SMALL = 1000  # up to so many entries in a PSD variable, an interior-point method is quick
_MOST_ITERATIONS = 10_000
_ROUGHEST, _CANCELLED = 1e-3, 1e-6  # relative residuals: for a bound, and for a certificate
# The filters of warnings, standard output and SCS's handler of Ctrl-C belong to the whole process.
_ONE_AT_A_TIME = Lock()


class Scaling(NamedTuple):
    """The expected size of some variables' entries, and that of the objective if it is known."""

    sizes: Mapping[Any, Array]
    objective: float | None = None


class Outcome(NamedTuple):
    """A run's status, its own objective value, and the lower bound that its multipliers bear out.

    ``restore`` puts the run's values back into the variables and the constraints.
    """

    status: str
    value: float = np.inf
    bound: float = -np.inf
    restore: Callable[[], Any] = lambda: None


def scalings(problem: Any, sizes: Mapping[Any, Array]) -> Iterator[Scaling | None]:
    """What to try in turn: the expected sizes, those that the last run found, and no scaling."""
    yield Scaling(sizes)
    solved = problem.value is not None and np.isfinite(problem.value)
    if solved and all(variable.value is not None for variable in sizes):
        ratio = max((np.abs(v.value / own).max() for v, own in sizes.items()), default=1) or 1.0
        found = np.array([ratio, abs(problem.value), *map(np.max, sizes.values())])
        if (rounded(found) == 1).all() and all(rounded(own.min()) == 1 for own in sizes.values()):
            return
        yield Scaling({v: ratio * own for v, own in sizes.items()}, abs(problem.value) or None)
    yield None


def minimize(
    problem: Any,
    sizes: Mapping[Any, Array],
    accuracy: float = ACCURACY,
    max_time: float | None = None,
) -> Outcome:
    """The run with the best checked bound, among solvers and scalings."""
    small = all(v.size <= _SMALL or not v.attributes["symmetric"] for v in problem.variables())
    if not problem.constraints:  # which SCS refuses
        problem = cp.Problem(problem.objective, [cp.Variable() == 0])
    end, runs = perf_counter() + (max_time or np.inf), []
    for solver in ("CLARABEL", "SCS") if small else ("SCS",):
        for scaling in scalings(problem, sizes):
            left = max_time and max(end - perf_counter(), 1e-9)
            limit = _MOST_ITERATIONS if solver == "SCS" else None
            runs.append(run := run_conic(problem, solver, accuracy, limit, left, scaling))
            close = run.value - run.bound <= 300 * accuracy * abs(run.value) < np.inf
            if close:
                return run
            if perf_counter() > end or (limit and any(run.bound > -np.inf for run in runs)):
                break
        # At an optimum of zero no other solver could reach a relative accuracy either.
        is_zero = all(r.status == cp.OPTIMAL and abs(r.value) <= r.value - r.bound for r in runs)
        if perf_counter() > end or is_zero or {run.status for run in runs} == {cp.UNBOUNDED}:
            break
    best = max(runs, key=lambda run: (run.bound, run.value < np.inf))
    best.restore()
    return best


def run_conic(
    problem: Any,
    solver: str,
    accuracy: float,
    max_iter: int | None = None,
    max_time: float | None = None,
    scaling: Scaling | None = None,
) -> Outcome:
    """Minimise once. A run that breaks down leaves the variables without values.

    Only SCS and Clarabel are scaled and checked. Infeasibility without a certificate that holds is
    reported as an error of the solver.
    """
    options = _options(solver, accuracy, max_iter, max_time)
    with _ONE_AT_A_TIME, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.filterwarnings("ignore", "You are solving a parameterized problem")
        # A solver that lacks a cone is an error here, unlike one that breaks down.
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
        units = Units(np.ones(1), np.ones(1), 1.0)
        if scaling and solver in _OPTIONS:
            units = units_of(data, solver, *scaling)
            data = units.scale(data)
        raw = chain.solve_via_data(problem, data, solver == "SCS", False, options)
    if solver not in _OPTIONS:
        return Outcome(_unpack(problem, raw, chain, inverse))
    x, y, raw = _in_given_units(raw, solver, units)
    restore = partial(_unpack, problem, raw, chain, inverse)
    status = restore()
    if status.startswith(cp.INFEASIBLE):
        return Outcome(cp.INFEASIBLE if _proves_infeasible(data, y) else cp.SOLVER_ERROR)
    if status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
        return Outcome(status)
    value = float(problem.solution.opt_val)
    return Outcome(status, value, value - units.objective * _gap(data, x, y), restore)


def found(value: Any, shape: tuple[int, ...]) -> Array:
    """A value or multiplier from cvxpy, or zeros if the run gave none."""
    usable = value is not None and np.abs(value).max(initial=0) < 1e100
    return np.array(value, dtype=np.float64).reshape(shape) if usable else np.zeros(shape)


def _unpack(problem: Any, raw: Any, chain: Any, inverse: Any) -> str:
    try:
        # The status says if it is inaccurate, and a rough point may lie outside a domain.
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            problem.unpack_results(raw, chain, inverse)
    except cp.SolverError:
        for variable in problem.variables():
            variable.value = None
        return str(cp.SOLVER_ERROR)
    return str(problem.status)


def _in_given_units(raw: Any, solver: str, units: Units) -> tuple[Array, Array, Any]:
    """The scaled point and multipliers, and the solver's result as it would be without scaling."""
    x, y = (raw["x"], raw["y"]) if solver == "SCS" else (np.array(raw.x), np.array(raw.z))
    point, multipliers = x * units.columns, y * units.objective / units.rows
    if solver == "SCS":
        if raw["info"]["status_val"] == _SCS_INTERRUPTED:
            raise KeyboardInterrupt  # SCS takes Ctrl-C for itself while it iterates
        info = raw["info"] | {"pobj": raw["info"]["pobj"] * units.objective}
        return x, y, raw | {"x": point, "y": multipliers, "info": info}
    # Clarabel's last point is often good even when it gives up, and it is checked in any case.
    gave_up = str(raw.status) in ("InsufficientProgress", "NumericalError") and raw.iterations
    about = {"solve_time": raw.solve_time, "iterations": raw.iterations}
    about |= {"status": "AlmostSolved" if gave_up else raw.status}
    value = raw.obj_val * units.objective
    return x, y, SimpleNamespace(x=point, z=multipliers, obj_val=value, **about)


@np.errstate(all="ignore")
def _gap(data: Mapping[str, Any], x: Array, y: Array) -> float:
    """How far the minimum can be below the objective at x, for multipliers y in the dual cone.

    Any feasible z has an objective of at least ``-1/2 x' P x - b' y + r' z``, where r is the
    residual ``P x + A' y + c``. The last part is charged as if the minimiser were twice the size
    of x, which is fair only once r is small.
    """
    upper = sparse.triu(data["P"]) if "P" in data else sparse.coo_array((len(x), len(x)))
    parts = np.array([upper @ x + upper.T @ x - upper.diagonal() * x, data["A"].T @ y, data["c"]])
    residual = np.abs(parts.sum(axis=0))
    if not residual.max() <= _ROUGHEST * np.abs(parts).max():
        return np.inf
    hidden = 2 * residual @ (np.abs(x) + max(np.abs(x).mean(), 0.01))
    gap = x @ parts[0] + x @ parts[2] + data["b"] @ y + hidden
    return float(gap) if np.isfinite(gap) else np.inf


def _proves_infeasible(data: Mapping[str, Any], y: Array) -> bool:
    """By Farkas's lemma: with weights y the rows' variables cancel, and their constants do not."""
    y = np.where(np.abs(y) > _CANCELLED * np.abs(y).max(), y, 0.0)
    left, whole = np.abs(data["A"].T @ y).max(), (abs(data["A"]).T @ np.abs(y)).max()
    constant = data["b"] @ y < -100 * _CANCELLED * np.abs(data["b"]) @ np.abs(y)
    return bool(constant and left <= 10 * _CANCELLED * whole)


def _options(
    solver: str, accuracy: float, max_iter: int | None, max_time: float | None
) -> dict[str, Any]:
    if solver not in _OPTIONS:
        if max_iter or max_time:
            raise ValueError(f"max_iter and max_time need solver SCS or CLARABEL, got {solver}")
        return {}
    tolerances, defaults = _OPTIONS[solver]
    limits = zip(defaults.items(), (max_iter, max_time), strict=True)
    return dict.fromkeys(tolerances, accuracy) | {k: given or d for (k, d), given in limits}
