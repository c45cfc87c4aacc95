"""One run of a conic solver on a cvxpy problem."""

import warnings
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp

# Each solver's names for its tolerances, and its iteration and time limits with their defaults.
# cvxpy keeps Clarabel's settings from one run to the next, so the defaults are always passed.
_OPTIONS: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "SCS": (("eps_abs", "eps_rel"), {"max_iters": 100_000, "time_limit_secs": 0.0}),
    "CLARABEL": (
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        {"max_iter": 200, "time_limit": np.inf},
    ),
}
_SCS_INTERRUPTED = -5


def run_conic(
    problem: Any,
    solver: str,
    accuracy: float,
    max_iter: int | None = None,
    max_time: float | None = None,
) -> str:
    """Return cvxpy's status. A run that breaks down leaves the variables without values."""
    options = _options(solver, accuracy, max_iter, max_time)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the status says so
        warnings.filterwarnings("ignore", "You are solving a parameterized problem")
        # This tells apart a solver that lacks a cone, which is an error, from one that breaks down.
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
        try:
            raw = chain.solve_via_data(problem, data, True, False, options)
            if solver == "SCS" and raw["info"]["status_val"] == _SCS_INTERRUPTED:
                raise KeyboardInterrupt  # SCS takes Ctrl-C for itself while it iterates
            with np.errstate(all="ignore"):  # a rough point may lie outside a function's domain
                problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            for variable in problem.variables():
                variable.value = None
            return str(cp.SOLVER_ERROR)
    return str(problem.status)


def found(value: Any, shape: tuple[int, ...]) -> Array:
    """A value or multiplier from cvxpy, or zeros if the run gave none."""
    usable = value is not None and np.abs(value).max(initial=0) < 1e100
    return np.array(value, dtype=np.float64).reshape(shape) if usable else np.zeros(shape)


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
