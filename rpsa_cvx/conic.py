"""What the cvxpy oracles share: parameters, and a solve whose answer the literal scorer checks."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number, check_real
from rpsa_cvx._utils.cones import run_conic, scalings
from rpsa_cvx.literal.program import Program, fits, refuse_as_unbounded, refuse_if_infeasible
from rpsa_cvx.literal.scorer import LiteralScorer
from rpsa_cvx.solving.contracts import Problem, Start
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Scorer
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import installed_solvers, solve

_COARSEST_ACCURACY, _FINEST_ACCURACY = 1e-6, 1e-13
_TIGHTENING = 100
_HAS_A_POINT = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT)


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
    sizes : dict
        The size to expect of each entry of the main variables, by which the model is scaled.
    """

    name = "cvxpy"
    default_solver = "SCS"
    cvxpy_problem: cp.Problem
    sizes: Mapping[Any, Array]
    parameters: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, problem: Any, weights: Sequence[str], **terms: Any) -> None:
        changes = {name: term for name, term in terms.items() if term is not None}
        self.problem = problem.replace(**changes) if changes else problem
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
            If the formulation is infeasible or unbounded.
        """
        solver = self.default_solver if solver is None else str(solver).upper()
        check_choice(solver, "solver", installed_solvers())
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
        return [ConicSolver(solver, solver) for solver in installed_solvers()] + named

    @property
    def scorer(self) -> Scorer:
        if self._scorer is None or self._scorer.problem is not self.problem:
            own = vars(self.problem).get("scorer")  # which it may have made already
            self._scorer = own if isinstance(own, LiteralScorer) else LiteralScorer(self.problem)
        return self._scorer

    @property
    def negligible(self) -> float:
        return self.problem.negligible

    @property
    def is_prepared(self) -> bool:
        return self.problem.is_prepared

    def replace(self, **changes: Any) -> Self:
        """Set parameters of this model, or for any other change make a new one."""
        if not changes.keys() <= self.parameters.keys():
            return type(self)(self.problem.replace(**changes))  # type: ignore[call-arg]
        self._set_parameters(changes)
        return self

    def start_from(self, solution: Solution) -> Start:
        return Start()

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

    def iterate(self, solver: str | None, monitor: Monitor) -> str | None:
        """Run a conic solver, more exactly each time, and then in other units."""
        self.replace()  # a user may have set a parameter's value directly
        solver, statuses = solver or self.default_solver, []
        first = float(np.clip(monitor.tol / _TIGHTENING, _FINEST_ACCURACY, _COARSEST_ACCURACY))
        for scaling in scalings(self.cvxpy_problem, self.sizes):
            accuracy = first
            while True:
                limits = monitor.max_iter, monitor.time_left, scaling
                statuses.append(run_conic(self.cvxpy_problem, solver, accuracy, *limits).status)
                if statuses[-1] not in _HAS_A_POINT:
                    break
                if monitor.offer(self.name, *self.answer()):
                    return None
                if not self.add_constraints(monitor.target):
                    if statuses[-1] != cp.OPTIMAL or accuracy == _FINEST_ACCURACY:
                        break
                    accuracy = max(accuracy / _TIGHTENING, _FINEST_ACCURACY)
            if monitor.out_of_time or (monitor.max_iter and statuses[-1] in _HAS_A_POINT):
                break
        if monitor.primal.value == np.inf and not monitor.out_of_time:
            refuse_if_infeasible(self.problem, self.problem.summands)
        if cp.UNBOUNDED in statuses and monitor.dual.value == -np.inf:
            refuse_as_unbounded(self.problem)
        if not monitor.history and monitor.offer(self.name, *self.answer()):
            return None
        return f"{solver} got no closer (its own status is {statuses[-1]})"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.problem!r})"


class AnyOracle(OracleModel):
    """The sum of any formulation's summands, for a method that has no oracle of its own."""

    default_solver = "CLARABEL"

    def __init__(self, problem: Any, live: bool = True) -> None:
        super().__init__(problem, ())
        if not fits(problem, [s for s in problem.summands if s.term.has_cvxpy]):
            raise TooLargeError("this problem is too large for the cvxpy oracle; reduce its data")
        self._program = Program(problem, problem.summands, live=live)
        self.sizes = self._program.sizes
        self.minimize(self._program.objective, self._program.constraints)

    def answer(self) -> tuple[Any, Any]:
        return self._program.point(), self.problem.dual_point(self._program.multipliers())


@dataclass(frozen=True)
class ConicSolver:
    """An installed conic solver, as one of a model's solvers."""

    name: str
    solver: str

    @property
    def advice(self) -> str:
        """What to try when it stops short."""
        other = "CLARABEL" if self.solver == "SCS" else "SCS"
        return f"Standardise the features, relax tol or the limits, or try solver={other!r}"

    def run(self, model: OracleModel, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        return model.iterate(self.solver, monitor)
