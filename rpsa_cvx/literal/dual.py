"""The Fenchel dual of any formulation, as a cvxpy model."""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.literal.program import MAX_COEFFICIENTS, MAX_ORDER, fits, total
from rpsa_cvx.model.formulation import Formulation, Summand
from rpsa_cvx.model.written import Written


class DualOracle:
    """Maximise ``-sum (w f)*(Y) - sum <Y, b>``, where ``sum L* Y`` must lie in the dual cone.

    A quadratic penalty's multiplier is whatever meets that condition, so it is no variable. For
    the paper's problem that leaves Eq. 11.

    Attributes
    ----------
    cvxpy_problem : cvxpy.Problem
        Unsolved. Its optimal value is the problem's.
    multipliers : dict of cvxpy expressions
        The Y of each summand, by its term's name. The loss of RPSA's margins has ``Y = -u``.
    """

    def __init__(self, problem: Formulation) -> None:
        self.problem, self.multipliers = problem, dict[str, Any]()
        summands = [s for s in problem.summands if s.weight or not s.term.has_formula]
        if all(s.term.has_cvxpy for s in summands) and not fits(problem, summands):
            raise TooLargeError(
                f"the dual in cvxpy takes a PSD variable of order {MAX_ORDER} and "
                f"{MAX_COEFFICIENTS:,} coefficients at most; reduce the features and the rows"
            )
        quadratic = next((s for s in problem.penalties if s.is_quadratic), None)
        slack = cp.Constant(np.zeros(problem.shape))
        for s in summands:
            if s is not quadratic:
                self.multipliers[s.name] = self._new_multiplier(s)
                slack = slack + s.map.adjoint(self.multipliers[s.name])
        slack = (slack + slack.T) / 2 if problem.psd else slack
        constraints = [slack >> 0 if problem.psd else slack == 0]
        if quadratic:
            X = cp.Variable(problem.shape, symmetric=True, name="X") if problem.psd else 0
            self.multipliers[quadratic.name], constraints = (
                X - slack,
                [X >> 0] if problem.psd else [],
            )
        price = self._support([s for s in summands if not s.term.has_formula])
        for s in summands:
            Y = self.multipliers[s.name]
            price += cp.sum(cp.multiply(Y, s.map.target)) if np.any(s.map.target) else 0
            if s.term.has_formula and not s.term.is_linear:
                costs = np.asarray(s.costs, dtype=np.float64)
                y = cp.multiply(1 / np.where(costs > 0, costs, 1), Y)
                value, limits = s.term.ability("conjugate_form", problem.model)(y)
                price += (
                    cp.sum(cp.multiply(costs, value)) if np.ndim(costs) else costs * cp.sum(value)
                )
                constraints += [*limits, *([Y[costs == 0] == 0] if not costs.all() else [])]
        self.cvxpy_problem = cp.Problem(cp.Maximize(-price), constraints)

    def _new_multiplier(self, s: Summand) -> Any:
        if s.term.is_linear:
            return cp.Constant(
                s.weight * s.term.ability("clip", self.problem.model)(np.zeros(s.map.shape))
            )
        if s.map.weights is not None:  # one for each margin, which is the paper's u
            return -cp.Variable(s.map.shape, name="u" if not self.multipliers else f"u {s.name}")
        return cp.Variable(s.map.shape, name=s.name)

    def _support(self, summands: list[Summand]) -> Any:
        """The conjugate of these terms together: the support function of their epigraph.

        That also minimises over the variables that they own.
        """
        if not summands:
            return cp.Constant(0.0)
        ends = np.cumsum([np.prod(s.map.shape, dtype=int) for s in summands])
        point, arguments = cp.Variable(ends[-1] + 1), []
        for s, end in zip(summands, ends, strict=True):
            z = cp.reshape(point[end - np.prod(s.map.shape, dtype=int) : end], s.map.shape, "C")
            symmetric = self.problem.psd and s in self.problem.penalties
            arguments.append(cp.symmetric_wrap((z + z.T) / 2) if symmetric else z)
        written = Written(summands, arguments, self.problem.model)
        epigraph = [total(written, summands) <= point[-1], *written.all_constraints]
        slopes = [cp.vec(self.multipliers[s.name], "C") for s in summands]
        return cp.suppfunc(point, epigraph)(cp.hstack([*slopes, -np.ones(1)]))

    def __repr__(self) -> str:
        return f"DualOracle({self.problem!r})"


def dual_oracle(problem: Any) -> DualOracle:
    """The Fenchel dual of a problem, as an unsolved cvxpy model.

    Ready-made terms give their conjugates in closed form. Any other term needs a cvxpy form.

    Examples
    --------
    >>> from rpsa_cvx import RPSAProblem
    >>> problem = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2], [1, 0, 2]])
    >>> round(float(dual_oracle(problem).cvxpy_problem.solve()), 4)
    0.0556
    """
    problem = getattr(problem, "problem", problem)
    if not isinstance(problem, Formulation):
        raise TypeError(f"expected a problem made of terms, got {type(problem).__name__}")
    problem.check_size()
    return DualOracle(problem)
