"""A formulation's terms written out in cvxpy, and what cvxpy can then say of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import found, run_conic
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.base import Sum
from rpsa_cvx.terms.model import Model

CONIC_CAVEAT = "the bounds are only as exact as the conic solver that read the terms"
CONIC_ACCURACY = 1e-9
FEASIBLE = 1e-7  # the relative violation that a conic solver's feasible point may have
# Exact multipliers can leave whole rays flat, on which a conic solver stalls. This shrinks them.
JUST_INSIDE = 1 - 1e-7
_SMALL = 500  # up to so many entries in a PSD cone, an interior-point method is quick
_MOST_ITERATIONS = 20_000


class Written:
    """A regulariser and constraints on one variable.

    Parameters
    ----------
    variable : cvxpy.Variable
    argument : optional
        What the terms are given, if not the variable itself: for LCFS, the list of its blocks.

    Attributes
    ----------
    penalty : cvxpy.Expression
    constraints : list of cvxpy.Constraint
    """

    def __init__(
        self, variable: Any, regularizer: Sum, constraints: Sum, model: Model, argument: Any = None
    ) -> None:
        self.variable, argument = variable, variable if argument is None else argument
        self.penalty = cp.Constant(0.0)
        for _, weight, term in regularizer.named():
            written = check_term(term.write(argument, model), "regularizer")
            self.penalty = self.penalty + weight * written if weight else self.penalty
        self._named = {
            name: check_constraints(term.write(argument, model))
            for name, _, term in constraints.named()
        }
        self.constraints = [each for part in self._named.values() for each in part]

    @property
    def has_hidden_variables(self) -> bool:
        """Whether a term made variables of its own, so that a point alone gives it no value."""
        return has_other_variables([self.penalty, *self.constraints], self.variable)

    @property
    def _is_small(self) -> bool:
        return self.variable.size <= _SMALL or not self.variable.attributes["symmetric"]

    def value(self, point: Array) -> float:
        """The regulariser at a point."""
        self.variable.value = point
        return value_of(self.penalty)

    def violations(self, point: Array) -> dict[str, float]:
        """By how much a point breaks each constraint."""
        self.variable.value = point
        return {name: violation_of(part) for name, part in self._named.items()}

    def is_feasible(self, point: Array) -> bool:
        """Whether it meets the constraints as well as a conic solver's answer would."""
        allowed = FEASIBLE * max(float(np.linalg.norm(point)), CONIC_ACCURACY / FEASIBLE)
        return all(size <= allowed for size in self.violations(point).values())

    def nearest(self, point: Array, also: Sequence[Any] = ()) -> Array:
        """The point nearest to this one that meets the constraints, and ``also`` these."""
        # The norm gives the more exact point, but SCS crawls near its corner.
        apart = self.variable - point
        distance = cp.norm(apart, "fro") if self._is_small else cp.sum_squares(apart)
        self.minimum(cp.Problem(cp.Minimize(distance), [*also, *self.constraints]))
        return found(self.variable.value, self.variable.shape)

    def minimum(
        self, problem: Any, accuracy: float = CONIC_ACCURACY, max_time: float | None = None
    ) -> float:
        """Solve a problem in the variable. Unless its minimum was found, that is ``-inf``."""
        steps = (0.01, 1, 100) if self._is_small else ()
        attempts = [("CLARABEL", step * accuracy) for step in steps]
        for solver, asked in [*attempts, ("SCS", accuracy)]:
            status = run_conic(problem, solver, asked, _MOST_ITERATIONS, max_time)
            if status == cp.OPTIMAL:
                value = float(problem.solution.opt_val)
                return value - asked * (1 + abs(value)) if asked > accuracy else value
            if status == cp.INFEASIBLE:
                raise ValueError(infeasible(solver))
            if status == cp.UNBOUNDED:
                break
        return -np.inf

    def multipliers(self) -> dict[str, Any] | None:
        """Each constraint's multiplier in the last solve; a list if its term made several."""
        values = {
            name: [
                np.asarray(c.dual_value).squeeze()[()] if c.size == 1 else c.dual_value
                for c in part
            ]
            for name, part in self._named.items()
        }
        return {name: part[0] if len(part) == 1 else part for name, part in values.items()} or None


def value_of(expression: Any) -> float:
    """The sum of an expression's entries, which is infinite outside its domain."""
    for parameter in expression.parameters():
        if parameter.value is None:
            raise ValueError(f"the cvxpy parameter {parameter.name()!r} has no value")
    with np.errstate(all="ignore"):
        value = float(np.sum(expression.value))
    return np.inf if np.isnan(value) else value


def violation_of(constraints: Sequence[Any]) -> float:
    """The largest violation among some constraints, at their variables' values."""
    with np.errstate(all="ignore"):
        sizes = [np.max(constraint.violation()) for constraint in constraints]
    return float(np.nan_to_num(np.max(sizes, initial=0.0), nan=np.inf))


def has_other_variables(parts: Sequence[Any], variable: Any) -> bool:
    """Whether any expression or constraint has a variable besides this one."""
    return any(other is not variable for part in parts for other in part.variables())


def infeasible(solver: str) -> str:
    """What to say when a conic solver proves that there is no feasible point."""
    return (
        f"this formulation is infeasible: {solver} found that no point meets all of its "
        "constraints. Relax them; with a hard margin, use a loss that allows violations"
    )


def check_term(term: Any, name: str, shape: tuple[int, ...] = ()) -> Any:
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


def check_constraints(constraints: Any, name: str = "constraints") -> list[Any]:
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


def write_loss(loss: Sum, margins: Any, weights: Array, model: Model) -> tuple[Any, list[Any]]:
    """RPSA's weighted sum of losses, and the constraints that a hard loss makes in its place."""
    total, constraints = cp.Constant(0.0), []
    for _, weight, term in loss.named():
        losses = term.write(margins, model)
        if isinstance(losses, cp.Constraint):
            constraints += check_constraints(losses, "loss")
            continue
        losses = check_term(losses, "loss", weights.shape)
        if losses.shape != weights.shape and np.ptp(weights) > 0:
            raise ValueError("loss must return one value per triplet when their weights differ")
        total += weight * (
            weights @ losses if losses.shape == weights.shape else weights[0] * losses
        )
    return total, constraints
