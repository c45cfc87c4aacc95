"""What the cvxpy oracles share: users' terms, parameters, and a solve that checks its answer."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_number, check_real
from rpsa_cvx.solving.monitor import CONVERGED
from rpsa_cvx.solving.solution import Certificate, Iteration, Solution

# Each solver's names for its tolerances, its iteration limit and its time limit.
_OPTIONS = {
    "SCS": (("eps_abs", "eps_rel"), "max_iters", "time_limit_secs"),
    "CLARABEL": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), "max_iter", "time_limit"),
}
_FINEST_ACCURACY = 1e-13


class OracleModel(ABC):
    """A problem written in cvxpy, open to inspection before and after it is solved.

    Attributes
    ----------
    problem
        The problem that the model stands for, with the parameter values of the last solve.
    cvxpy_problem : cvxpy.Problem
    parameters : dict of cvxpy.Parameter
        The two gammas or lambdas, and the parameters in a user's terms, by name.
    is_variant : bool
        Whether a user's loss, regularizer or constraints make it differ from ``problem``.
    """

    name = "cvxpy"
    cvxpy_problem: cp.Problem
    _default_solver = "SCS"

    def __init__(self, problem: Any, weights: Sequence[str], **terms: Any) -> None:
        for name, function in terms.items():
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function of cvxpy expressions, got {function!r}")
        self.problem, self._weights = problem, weights
        self.is_variant = any(function is not None for function in terms.values())
        self.parameters = {
            name: cp.Parameter(name=name, nonneg=True, value=getattr(problem, name))
            for name in weights
        }
        self._constraints: list[cp.Constraint] = []
        self._epigraphs: list[tuple[cp.Variable, cp.Expression]] = []

    def solve(
        self,
        solver: str | None = None,
        tol: float = 1e-6,
        *,
        max_iter: int | None = None,
        max_time: float | None = None,
        **parameter_values: Any,
    ) -> Solution:
        """Solve, tightening the conic solver until the problem's own gap is within ``tol``.

        A variant has no derived dual. Its ``gap`` is ``None``, and ``status`` is cvxpy's.

        Parameters
        ----------
        solver : str, optional
            An installed conic solver, such as ``"CLARABEL"``. The default is SCS.
        tol : float
        max_iter : int, optional
            Limits the conic solver's iterations in one run, and the number of runs.
        max_time : float, optional
            Seconds. Compiling the model is not interrupted.
        **parameter_values
            New values for :attr:`parameters`, which stay set. Nothing is compiled again.

        Raises
        ------
        ValueError
            If a variant is infeasible or unbounded.
        """
        solver = self._default_solver if solver is None else str(solver).upper()
        check_choice(solver, "solver", cp.installed_solvers())
        tol = check_number(tol, "tol")
        max_iter = None if max_iter is None else check_count(max_iter, "max_iter")
        max_time = None if max_time is None else check_number(max_time, "max_time", positive=True)
        self._set_parameters(parameter_values)

        began, accuracy = perf_counter(), float(np.clip(tol / 100, _FINEST_ACCURACY, 1e-6))
        history: list[Iteration] = []
        answers: list[Certificate] = []
        status, time_left = None, max_time
        while status is None:
            conic_status = self._run(solver, _options(solver, accuracy, max_iter, time_left))
            if self.is_variant:
                return self._variant_solution(solver, conic_status, perf_counter() - began)
            answers.append(self._certify())
            best: Any = min(answers, key=lambda answer: answer.gap or 0.0)
            elapsed = perf_counter() - began
            history.append(
                Iteration(len(answers), elapsed, best.primal, best.dual, best.gap, self.name)
            )
            time_left = None if max_time is None else max_time - elapsed
            if best.gap <= tol:
                status = CONVERGED
            elif time_left is not None and time_left <= 0:
                status = f"reached max_time={max_time:g}"
            elif len(history) == max_iter:
                status = f"reached max_iter={max_iter}"
            elif self._add_constraints(tol * best.primal):
                continue
            elif conic_status != cp.OPTIMAL or accuracy == _FINEST_ACCURACY:
                status = f"{solver} got no closer (its own status is {conic_status})"
            else:
                accuracy = max(accuracy / 100, _FINEST_ACCURACY)
        if status != CONVERGED:
            _warn(f"{self.name} stopped at a gap of {best.gap:.1e}", tol, status, solver)
        return Solution(
            **vars(best),
            converged=status == CONVERGED,
            status=status,
            solver=self.name,
            history=tuple(history),
            time=perf_counter() - began,
        )

    @abstractmethod
    def _certify(self) -> Certificate:
        """Have the problem score the variables' values and the constraints' multipliers."""

    @abstractmethod
    def _read_projections(self) -> tuple[Array, ...]:
        """Return a variant's answer, and set every helper variable to the value that it implies."""

    def _add_constraints(self, allowance: float) -> bool:
        """Add left-out constraints that cost over ``allowance``, and say whether there were any."""
        return False

    def _times(self, weight: str, term: cp.Expression) -> cp.Expression:
        """A named weight times a convex term.

        cvxpy would compile a product of two parameters at every solve, so a term with parameters
        of its own is replaced by a variable that bounds it.
        """
        if term.parameters():
            bound = cp.Variable()
            self._epigraphs.append((bound, term))
            self._constraints.append(term <= bound)
            term = bound
        return self.parameters[weight] * term

    def _minimize(
        self, objective: cp.Expression, constraints: Callable[..., Any] | None, variable: Any
    ) -> None:
        """Assemble :attr:`cvxpy_problem`, with the user's constraints on ``variable``."""
        extra = [] if constraints is None else check_constraints(constraints(variable))
        self.cvxpy_problem = cp.Problem(cp.Minimize(objective), self._constraints + extra)
        for parameter in self.cvxpy_problem.parameters():
            if self.parameters.setdefault(parameter.name(), parameter) is not parameter:
                raise ValueError(f"two parameters are named {parameter.name()!r}; rename one")

    def _set_parameters(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            check_choice(name, "parameter", list(self.parameters))
            checked = (check_number if name in self._weights else check_real)(value, name)
            try:
                self.parameters[name].value = checked
            except ValueError as error:
                raise ValueError(f"{name} cannot be {value!r}: {error}") from error
        for name, parameter in self.parameters.items():
            if parameter.value is None:
                raise ValueError(f"parameter {name!r} has no value; call solve({name}=...)")
        weights = {name: self.parameters[name].value for name in self._weights}
        if any(value != getattr(self.problem, name) for name, value in weights.items()):
            self.problem = self.problem.replace(
                **{name: np.asarray(value).item() for name, value in weights.items()}
            )

    def _run(self, solver: str, options: dict[str, Any]) -> str:
        """Run the conic solver once. A run that fails leaves the variables without values."""
        # This tells apart a solver that lacks a cone, which is an error, from one that breaks down.
        data, chain, inverse = self.cvxpy_problem.get_problem_data(solver, solver_opts=options)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # `solve` says more
            try:
                raw = chain.solve_via_data(self.cvxpy_problem, data, True, False, options)
                self.cvxpy_problem.unpack_results(raw, chain, inverse)
            except cp.SolverError:
                for variable in self.cvxpy_problem.variables():
                    variable.value = None
                return cp.SOLVER_ERROR
        return self.cvxpy_problem.status

    def _variant_solution(self, solver: str, status: str, time: float) -> Solution:
        if status == cp.INFEASIBLE:
            raise ValueError(
                f"this formulation is infeasible: {solver} found that no point meets all of its "
                "constraints. Relax them; with a hard margin, use a loss that allows violations"
            )
        if status == cp.UNBOUNDED:
            raise ValueError("this formulation is unbounded below; add a regularizer or a bound")
        if status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
            raise cp.SolverError(f"{solver} returned no point ({status}). {_advice(solver)}")
        projections = self._read_projections()
        with np.errstate(divide="ignore", invalid="ignore"):  # a rough point may leave a domain
            for bound, term in self._epigraphs:
                bound.value = np.fmin(np.asarray(term.value), np.inf)  # NaN counts as infinite
            primal = np.asarray(self.cvxpy_problem.objective.value).item()
        if status != cp.OPTIMAL:
            message = f"{solver} stopped short on this formulation: {status}. {_advice(solver)}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return Solution(
            projections=projections,
            dual_point=None,
            primal=primal,
            dual=None,
            gap=None,
            radius=None,
            converged=status == cp.OPTIMAL,
            status=status,
            solver=self.name,
            history=(),
            time=time,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'a variant of ' * self.is_variant}{self.problem!r})"


def check_term(term: Any, name: str, shape: tuple[int, ...] = ()) -> cp.Expression:
    """Return what a user's function gave, if it is convex and a scalar or of the given shape."""
    if isinstance(term, int | float):
        term = cp.Constant(term)
    if not isinstance(term, cp.Expression):
        raise TypeError(
            f"{name} must return a cvxpy expression, got {type(term).__name__}; "
            "build it from cvxpy's functions rather than NumPy's"
        )
    if term.shape != shape and term.size != 1:
        allowed = f"a scalar or shape {shape}" if shape else "a scalar"
        raise ValueError(f"{name} must return {allowed}, got shape {term.shape}")
    if not term.is_convex():
        raise ValueError(
            f"{name} must be convex by cvxpy's DCP rules, but its curvature is "
            f"{term.curvature.lower()}. A parameter that weights a term needs nonneg=True"
        )
    return term if term.shape == shape else cp.sum(term)


def check_constraints(constraints: Any, name: str = "constraints") -> list[cp.Constraint]:
    """Return what a user's function gave as a list, if every entry is a convex constraint."""
    listed = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    for position, constraint in enumerate(listed):
        if not isinstance(constraint, cp.Constraint):
            raise TypeError(
                f"{name} must return a list of cvxpy constraints, got "
                f"{type(constraint).__name__} at position {position}"
            )
        if not constraint.is_dcp():
            raise ValueError(
                f"{name} must be convex by cvxpy's DCP rules, but the constraint at position "
                f"{position} is not: write convex <= concave, or affine == affine"
            )
    return listed


def found(value: Any, shape: tuple[int, ...]) -> Array:
    """A value or multiplier from cvxpy, or zeros, which are feasible, if the run gave none."""
    usable = value is not None and np.isfinite(value).all()
    return np.array(value, dtype=np.float64).reshape(shape) if usable else np.zeros(shape)


def _options(
    solver: str, accuracy: float, max_iter: int | None, max_time: float | None
) -> dict[str, Any]:
    if solver not in _OPTIONS:
        if max_iter or max_time:
            raise ValueError(f"max_iter and max_time need solver SCS or CLARABEL, got {solver}")
        return {}
    tolerances, iterations, seconds = _OPTIONS[solver]
    limits = {iterations: max_iter, seconds: max_time}
    return dict.fromkeys(tolerances, accuracy) | {k: v for k, v in limits.items() if v is not None}


def _advice(solver: str) -> str:
    other = "CLARABEL" if solver == "SCS" else "SCS"
    return f"Standardise the features, relax tol or the limits, or try model.solve({other!r})."


def _warn(outcome: str, tol: float, status: str, solver: str) -> None:
    message = f"{outcome}, above the target {tol:.1e}: {status}. {_advice(solver)}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
