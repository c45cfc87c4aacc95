"""A formulation's objective at a point, with each term read through its cvxpy form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.literal.program import Program, fits
from rpsa_cvx.model.formulation import Formulation, Point, Summand
from rpsa_cvx.model.written import Written

_BESIDE = 1e-4  # a point that must shrink by more than this may have a nearer feasible one
_HALVINGS = 12  # of the logarithm of a shortfall between 1e-16 and 1, which finds it to 1%


def largest_share(holds: Any) -> float:
    """About the largest number below 1 for which a condition holds that holds at 0, or else 0."""
    low, high = -16.0, 0.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(1 - 10**middle) else (middle, high)
    return 1 - 10**high


class Values:
    """Evaluates the summands. A term with no cvxpy form gives its own value."""

    def __init__(self, problem: Formulation) -> None:
        self.problem, self.summands = problem, problem.summands
        self.written = Written.apart(problem, self.summands)

    @property
    def parameters(self) -> list[Any]:
        """The values of the users' cvxpy parameters, which may change at any time."""
        trees = [tree for s in self.summands for tree in self.written.trees(s.name)]
        return [np.asarray(p.value).tolist() for tree in trees for p in tree.parameters()]

    def entries(self, summand: Summand, z: Array) -> Array:
        """A summand at ``z = L x - b``, entry by entry if its term has a value for each."""
        if not summand.term.has_cvxpy:
            values, costs = summand.term.numeric(self.problem.model).value(z), summand.costs
        elif summand.name in self.written.entries:
            weights = self.written.entries[summand.name][1]
            self.written.arguments[summand.name].save_value(z)
            values, costs = self.written.value(summand.name), summand.weight * weights
        else:
            return np.zeros(())
        return costs * np.where(costs > 0, values, 0.0)

    def at(self, point: Point) -> tuple[float, float]:
        """The objective, and by how much rounding in the maps may hide that it is higher.

        The point stays assigned to the constraints.
        """
        measured = {s.name: s.map.measure(point) for s in self.summands}
        arguments = {s.name: measured[s.name][0] - s.map.target for s in self.summands}
        self._assign(arguments, point)
        value = worst = 0.0
        for s in self.summands:
            z, error = arguments[s.name], measured[s.name][1]
            others = [z - error, z + np.sign(z) * error] if np.any(error) else []
            values = [float(self.entries(s, each).sum()) for each in [*others, z]]
            value, worst = value + values[-1], worst + max(values)
        return value, worst - value if value < np.inf else 0.0

    def _assign(self, arguments: dict[str, Array], point: Point) -> None:
        self.written.assign({k: arguments[k] for k in self.written.arguments}, point.variables)

    def upper(self, point: Point, exactly: bool) -> tuple[float, float]:
        """:meth:`at`, but infinite if the point breaks a constraint: at all, or beyond noise."""
        value, rounding = self.at(point)
        if any(self.written.violations().values()):
            x = self.problem.nudged(point.x)
            nudged = {s.name: s.map.apply(x) - s.map.target for s in self.summands}
            written = {name: nudged[name] for name in self.written.arguments}
            if exactly or not self.written.nearly_meets(written):
                return np.inf, 0.0
        return value, rounding

    def feasible_beside(self, point: Point) -> Iterator[tuple[Point, bool]]:
        """Points to try for an upper bound, the nearest first, and whether each must be exact."""
        yield point, True
        share = largest_share(lambda share: self.upper(_times(point, share), True)[0] < np.inf)
        if share > 1 - _BESIDE:
            yield _times(point, share), True
        yield point, False
        if self._limiting and fits(self.problem, self._limiting):
            program = Program(self.problem, self._limiting)
            program.minimize(cp.norm((program.x - point.x) / self.problem.sizes, "fro"))
            yield program.point(), False
        yield _times(point, share), True

    @cached_property
    def _limiting(self) -> list[Summand]:
        """What a feasible point must heed. Variables of the terms' own tie them all together."""
        written = self.written
        names = written.arguments if written.variables else written.constraints
        return [s for s in self.summands if s.name in names] if written.constraints else []

    def with_variables(self, point: Point) -> Point:
        """The point with values for the terms' own variables: by default the best at this x."""
        own, given = self.written.variables, point.variables or {}
        if all(name in given and np.shape(given[name]) == own[name].shape for name in own):
            return point
        owners = [s for s in self.summands if self.written.owned_by(s.name)]
        if sum(np.prod(s.map.shape) for s in owners) > 10**6:
            raise TooLargeError(
                "finding the terms' own variables takes at most a million margins or entries; "
                "give the Solution, which holds them"
            )
        program = Program(self.problem, owners, at=point.x)
        program.minimize(program.objective)
        return replace(point, variables=program.written.values())


def _times(point: Point, share: float) -> Point:
    factor = None if point.factor is None else share**0.5 * point.factor
    return Point(share * point.x, factor, point.variables)
