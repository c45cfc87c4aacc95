"""Any summands of a formulation as a cvxpy model, and what to say if that has no optimum."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import ACCURACY, Outcome, found, minimize, run_conic, scalings
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.model.formulation import Formulation, Point, Summand
from rpsa_cvx.model.written import Written

MAX_ORDER, MAX_ENTRIES, MAX_COEFFICIENTS = 200, 200_000, 20_000_000


def fits(problem: Formulation, summands: Sequence[Summand], most: int = MAX_COEFFICIENTS) -> bool:
    """Whether a conic solver can be given these summands."""
    rows, columns = problem.shape
    small = rows <= MAX_ORDER if problem.psd else rows * columns <= MAX_ENTRIES
    writable = all(s.term.has_cvxpy for s in summands)
    return small and writable and sum(s.map.n_coefficients for s in summands) <= most


def argument(summand: Summand, x: Any) -> Any:
    """``L x - b``."""
    z, target = summand.map.apply(x), summand.map.target
    return z - target if np.any(target) else z


def total(written: Written, summands: Sequence[Summand]) -> Any:
    """The weighted sum of some of the written terms."""
    parts = []
    for s in summands:
        if s.weight and s.name in written.entries:
            value, weights = written.entries[s.name]
            costs = s.weight * weights  # cvxpy would take time to compile even a product with 1
            value = value if np.all(costs == 1) else cp.multiply(costs, value)
            parts.append(cp.sum(value) if value.shape else value)
    return sum(parts[1:], parts[0]) if parts else cp.Constant(0.0)


class Program:
    """Some summands on a new variable x, or at a fixed one.

    A term with a known conjugate is given a copy of its argument. The multiplier of that equation
    is then the term's own.
    """

    def __init__(
        self,
        problem: Formulation,
        summands: Sequence[Summand],
        at: Array | None = None,
        live: bool = False,
    ) -> None:
        self.problem, self.links, arguments = problem, {}, []
        self.x = cp.Variable(problem.shape, symmetric=problem.psd, name=problem.symbol)
        for s in summands:
            z = argument(s, self.x) if at is None else cp.Constant(argument(s, at))
            if at is None and hasattr(s.term, "conjugate_form"):
                copy = cp.Variable(z.shape)
                self.links[s.name], z = z == copy, copy
            arguments.append(z)
        self.written = Written(summands, arguments, problem.model, live)
        self.objective = total(self.written, summands)
        self.constraints = [*self.links.values(), *self.written.all_constraints]
        self.constraints += [self.x >> 0] if problem.psd and at is None else []
        self.sizes = {self.x: problem.sizes} if at is None else {}

    def minimize(self, objective: Any, constraints: Sequence[Any] = ()) -> Outcome:
        """Under the summands' constraints, and these."""
        model = cp.Problem(cp.Minimize(objective), [*self.constraints, *constraints])
        return minimize(model, self.sizes)

    def point(self) -> Point:
        """Where the last solve ended."""
        return Point(found(self.x.value, self.x.shape), variables=self.written.values())

    def multipliers(self) -> dict[str, Array]:
        """Those of the terms with a known conjugate, in the last solve."""
        return {name: found(link.dual_value, link.shape) for name, link in self.links.items()}


def refuse_if_infeasible(problem: Formulation, summands: Sequence[Summand]) -> None:
    """Raise an error that names the terms, if a certificate shows that they leave no point."""
    if not _is_infeasible(problem, summands):
        return
    written = Program(problem, summands).written
    limiting = [s for s in summands if _limits(written, s.name)]
    needed = [s for s in limiting if not _is_infeasible(problem, [t for t in limiting if t != s])]
    names = " and ".join(dict.fromkeys(repr(s.term.name) for s in needed or limiting))
    raise ValueError(
        f"this formulation is infeasible: no point meets {names}. Relax the constraints; with a "
        "hard margin, use a loss that allows violations"
    )


def refuse_as_unbounded(problem: Formulation) -> None:
    """Raise an error that names the terms that can be negative, if there are any."""
    written = Program(problem, problem.summands).written
    if falling := [s.term.name for s in written.signed(problem.summands)]:
        names = " or ".join(map(repr, dict.fromkeys(falling)))
        raise ValueError(
            f"this formulation is unbounded below: {names} falls without end. Add a regularizer "
            "or a bound"
        )


def _limits(written: Written, name: str) -> list[Any]:
    domain = written.entries[name][0].domain if name in written.entries else []
    return [*written.constraints.get(name, ()), *domain]


def _is_infeasible(problem: Formulation, summands: Sequence[Summand]) -> bool:
    """Some run must have a certificate, and none a point. The objective plays no part."""
    written = Program(problem, summands).written
    program = Program(problem, [s for s in summands if _limits(written, s.name)])
    domains = [each for name in program.written.entries for each in _limits(program.written, name)]
    model = cp.Problem(cp.Minimize(0), [*program.constraints, *domains])
    solver = "CLARABEL" if not problem.psd or problem.shape[0] <= 30 else "SCS"
    statuses = {
        run_conic(model, solver, 100 * ACCURACY, scaling=scaling).status
        for scaling in scalings(model, program.sizes)
        if program.written.arguments
    }
    return cp.INFEASIBLE in statuses and cp.OPTIMAL not in statuses
