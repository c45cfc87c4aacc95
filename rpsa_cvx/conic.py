"""What the cvxpy oracles share: parameters, and a solve whose answer the literal scorer checks."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import check_choice, check_number, check_real
from rpsa_cvx._utils.cones import run_conic
from rpsa_cvx.solving.contracts import Bound, Problem, Start
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer
from rpsa_cvx.solving.solution import Certificate, Solution
from rpsa_cvx.solving.solve import solve
from rpsa_cvx.terms.written import infeasible

_COARSEST_ACCURACY, _FINEST_ACCURACY = 1e-6, 1e-13
_FINEST_FOR_A_VARIANT = 1e-11  # its lower bound comes from a conic solver too
_TIGHTENING = 100


class OracleModel(Problem):
    """A problem written in cvxpy, open to inspection before and after it is solved.

    It is a problem itself, whose solvers are the installed conic solvers. A subclass calls
    :meth:`minimize` and defines :meth:`answer`.

    Parameters
    ----------
    problem : Problem
    weights : list of str
        Those of ``problem.parameters`` that can change without compiling again.
    **terms
        Arguments of the problem to replace first, unless they are ``None``.

    Attributes
    ----------
    problem
        The problem that the model stands for, with the parameter values of the last solve.
    cvxpy_problem : cvxpy.Problem
    parameters : dict of cvxpy.Parameter
        The two gammas or lambdas, and the parameters in a user's terms, by name.
    is_variant : bool
        Whether it has a loss, regularizer or constraints that only cvxpy gives a lower bound for.
    """

    name = "cvxpy"
    default_solver = "SCS"
    cvxpy_problem: cp.Problem
    parameters: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, problem: Any, weights: Sequence[str], **terms: Any) -> None:
        changes = {name: term for name, term in terms.items() if term is not None}
        self.problem = problem.replace(**changes) if changes else problem
        self.is_variant = getattr(self.problem, "is_variant", False)
        self.parameters = {
            name: cp.Parameter(name=name, nonneg=True, value=self.problem.parameters[name])
            for name in weights
        }
        self._weights = weights
        self._epigraphs: list[cp.Constraint] = []
        self._scorer: Scorer | None = None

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

        A variant's ``status`` is cvxpy's. If it has no lower bound, its ``gap`` is ``None``.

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
        solver = self.default_solver if solver is None else str(solver).upper()
        check_choice(solver, "solver", cp.installed_solvers())
        self._set_parameters(parameter_values)
        return solve(self, solver, tol, max_iter=max_iter, max_time=max_time)

    @abstractmethod
    def answer(self) -> tuple[Any, Any]:
        """The variables' values and the multipliers, in the forms that the scorer takes."""

    def times(self, weight: str, term: cp.Expression) -> cp.Expression:
        """A named weight times a convex term.

        cvxpy would compile a product of two parameters at every solve, so a term with parameters
        of its own is replaced by a variable that bounds it.
        """
        if term.parameters():
            bound = cp.Variable()
            self._epigraphs.append(term <= bound)
            term = bound
        return self.parameters[weight] * term

    def minimize(self, objective: cp.Expression, constraints: Sequence[cp.Constraint]) -> None:
        """Assemble :attr:`cvxpy_problem`."""
        self.cvxpy_problem = cp.Problem(cp.Minimize(objective), [*self._epigraphs, *constraints])
        for parameter in self.cvxpy_problem.parameters():
            if self.parameters.setdefault(parameter.name(), parameter) is not parameter:
                raise ValueError(f"two parameters are named {parameter.name()!r}; rename one")

    def add_constraints(self, allowance: float) -> bool:
        """Add left-out constraints that cost over ``allowance``, and say whether there were any."""
        return False

    @property
    def solvers(self) -> list[Any]:  # type: ignore[override]
        named = [ConicSolver(self.name, self.default_solver)]
        return [ConicSolver(solver, solver) for solver in cp.installed_solvers()] + named

    @property
    def scorer(self) -> Scorer:
        if self._scorer is None or self._scorer.problem is not self.problem:
            self._scorer = self._literal_scorer()
        return self._scorer

    @property
    def objective_at_zero(self) -> float:
        return self.scorer.at_zero

    @property
    def negligible(self) -> float:
        return self.problem.negligible

    def replace(self, **changes: Any) -> Self:
        """Set parameters of this model, or for any other change make a new one."""
        if not changes.keys() <= self.parameters.keys():
            return type(self)(self.problem.replace(**changes))  # type: ignore[call-arg]
        self._set_parameters(changes)
        return self

    def start_from(self, solution: Solution) -> Start:
        return Start()

    def certify(self, primal_point: Primal, dual_point: Dual) -> Certificate:
        return self.scorer.certificate(primal_point, dual_point)

    def _literal_scorer(self) -> Scorer:
        return self.problem.scorer

    def _score(self) -> tuple[Primal, Dual]:
        point, multipliers = self.answer()
        if self.scorer.refusal:  # only the conic solver knows the objective
            value = float(self.cvxpy_problem.solution.opt_val)
            return Primal(value, value, self.scorer.projections(point), point), Dual(-np.inf, None)
        return self.scorer.primal(point), self.scorer.dual(multipliers)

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
        weights = {name: np.asarray(self.parameters[name].value).item() for name in self._weights}
        if not weights.items() <= self.problem.parameters.items():
            self.problem = self.problem.replace(**weights)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.problem!r})"


@dataclass(frozen=True)
class ConicSolver:
    """Runs an installed conic solver on a model, more exactly each time, until the gap closes."""

    name: str
    solver: str

    @property
    def advice(self) -> str:
        """What to try when it stops short."""
        other = "CLARABEL" if self.solver == "SCS" else "SCS"
        return f"Standardise the features, relax tol or the limits, or try solver={other!r}"

    def run(self, model: OracleModel, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        model.replace()  # a user may have set a parameter's value directly
        finest = _FINEST_FOR_A_VARIANT if model.is_variant else _FINEST_ACCURACY
        accuracy = float(np.clip(monitor.tol / _TIGHTENING, finest, _COARSEST_ACCURACY))
        while True:
            limits = monitor.max_iter, monitor.time_left
            status = run_conic(model.cvxpy_problem, self.solver, accuracy, *limits)
            if model.is_variant:
                self._check_for_a_point(status)
            primal, dual = model._score()
            gapless = model.certify(primal, dual).gap is None
            if model.is_variant and status == cp.OPTIMAL:
                monitor.vouch(status)
            if monitor.record(model.name, Bound(primal.upper, primal), Bound(dual.value, dual)):
                return None
            if model.is_variant and (status != cp.OPTIMAL or (gapless and primal.upper < np.inf)):
                return status
            if model.add_constraints(monitor.target):
                continue
            if status != cp.OPTIMAL or accuracy == finest:
                return f"{self.solver} got no closer (its own status is {status})"
            accuracy = max(accuracy / _TIGHTENING, finest)

    def _check_for_a_point(self, status: str) -> None:
        if status == cp.INFEASIBLE:
            raise ValueError(infeasible(self.solver))
        if status == cp.UNBOUNDED:
            raise ValueError("this formulation is unbounded below; add a regularizer or a bound")
        if status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
            raise cp.SolverError(f"{self.solver} returned no point ({status}). {self.advice}.")
