"""Terms written out in cvxpy, with the variables that they own."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import found
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, Summand

_NUDGE = 1e-7


class Written:
    """Calls each summand's term on its argument, and checks what comes back.

    A user's variables are replaced by new ones, and parameters by their present values. So nothing
    of the user's enters a solve, and cvxpy's numbering of them cannot clash after a copy.

    Parameters
    ----------
    arguments : list of cvxpy expressions
        Each summand's ``L x - b``.
    live : bool
        Keep the parameters.

    Attributes
    ----------
    entries : dict
        For each summand that has a value, an expression and the weights of its entries. Neither
        holds the summand's own weight.
    constraints : dict
        Each summand's list of constraints, if it has any.
    variables : dict
        The variables that the terms own, by name.
    """

    def __init__(
        self,
        summands: Sequence[Summand],
        arguments: Sequence[Any],
        model: Model,
        live: bool = False,
    ) -> None:
        self.arguments = {s.name: z for s, z in zip(summands, arguments, strict=True)}
        self.entries: dict[str, tuple[Any, Any]] = {}
        self.constraints: dict[str, list[Any]] = {}
        self.variables: dict[str, Any] = {}
        self._live, self._given = live, {id(leaf) for z in arguments for leaf in _leaves(z)}
        self._stand_ins: dict[int, Any] = {}
        self._evaluators: dict[str, Callable[[], Array]] = {}
        self._originals: list[Any] = []  # while they live, no other object can take their id
        for summand, z in zip(summands, arguments, strict=True):
            self._write(summand, z, replace(model))

    @classmethod
    def apart(cls, problem: Formulation, summands: Sequence[Summand]) -> Self:
        """Those that have a cvxpy form, each on a new variable in place of its argument."""
        writable = [s for s in summands if s.term.has_cvxpy]
        arguments = [
            cp.Variable(s.map.shape, symmetric=problem.psd and s in problem.penalties)
            for s in writable
        ]
        return cls(writable, arguments, problem.model, live=True)

    def _write(self, summand: Summand, z: Any, model: Model) -> None:
        name, what = summand.name, f"in the term {summand.term.name!r}, the {summand.role}"
        written = summand.term.write(summand.map.present(z), model)
        parts = list(_flattened(written))
        if summand.role != "constraints" and parts and not isinstance(parts[0], cp.Constraint):
            value = _checked_value(parts.pop(0), what, z.shape if summand.role == "loss" else ())
            weights = entry_weights(summand, value.shape, model)
            self.entries[name] = self._adopt(value, name), weights
        if parts:
            self.constraints[name] = [self._adopt(c, name) for c in _checked_limits(parts, what)]

    def _adopt(self, tree: Any, owner: str) -> Any:
        foreign = [leaf for leaf in _leaves(tree) if id(leaf) not in self._given]
        for leaf in foreign:
            if id(leaf) not in self._stand_ins:
                self._originals.append(leaf)
                self._stand_ins[id(leaf)] = self._stand_in(leaf, owner)
        return tree.tree_copy(self._stand_ins) if foreign else tree

    def _stand_in(self, leaf: Any, owner: str) -> Any:
        if isinstance(leaf, cp.Parameter):
            return leaf if self._live else cp.Constant(_value_of_parameter(leaf))
        if leaf.attributes["boolean"] or leaf.attributes["integer"]:
            raise ValueError(f"the term {owner!r} is not convex: it has an integer variable")
        name = stem = f"{owner}_variable" if re.fullmatch(r"var\d+", leaf.name()) else leaf.name()
        uses = 1
        while name in self.variables:
            name = f"{stem}_{(uses := uses + 1)}"
        self.variables[name] = cp.Variable(leaf.shape, name=name, **leaf.attributes)
        return self.variables[name]

    @property
    def all_constraints(self) -> list[Any]:
        """Those of all the summands."""
        return [each for part in self.constraints.values() for each in part]

    def trees(self, name: str) -> list[Any]:
        """A summand's value, if it has one, and its constraints."""
        return [*self.entries.get(name, ())[:1], *self.constraints.get(name, ())]

    def owned_by(self, name: str) -> list[str]:
        """The names of the :attr:`variables` that a summand uses."""
        used = {id(leaf) for tree in self.trees(name) for leaf in _leaves(tree)}
        return [own for own, variable in self.variables.items() if id(variable) in used]

    def signed(self, summands: Sequence[Summand]) -> list[Summand]:
        """Those of these summands that may be negative, for all that they and cvxpy can tell."""
        unknown = [s for s in summands if not s.term.is_nonnegative]
        return [
            s
            for s in unknown
            if not s.term.has_cvxpy
            or (s.name in self.entries and not self.entries[s.name][0].is_nonneg())
        ]

    def values(self) -> dict[str, Any] | None:
        """The values that the last solve gave to the terms' own variables."""
        return {name: found(v.value, v.shape)[()] for name, v in self.variables.items()} or None

    def multipliers(self) -> dict[str, Any] | None:
        """Each constraint's multiplier in the last solve; a list if its term made several."""
        values = {
            name: [np.squeeze(c.dual_value)[()] if c.size == 1 else c.dual_value for c in part]
            for name, part in self.constraints.items()
        }
        return {name: part[0] if len(part) == 1 else part for name, part in values.items()} or None

    def assign(self, arguments: Mapping[str, Array], variables: Mapping[str, Any] | None) -> None:
        """Give values to arguments that are cvxpy variables, and to the terms' own."""
        for name, value in arguments.items():
            self.arguments[name].save_value(value)
        for name, variable in self.variables.items():
            given = np.asarray((variables or {}).get(name, np.zeros(variable.shape)), np.float64)
            variable.project_and_assign(given)

    def value(self, name: str) -> Array:
        """A summand's :attr:`entries` at the assigned values."""
        if name not in self._evaluators:
            self._evaluators[name] = evaluator(self.entries[name][0])
        return self._evaluators[name]()

    def violations(self) -> dict[str, float]:
        """By how much the assigned values break each summand's constraints."""
        return {
            name: max(float(_violation(c).max()) for c in part)
            for name, part in self.constraints.items()
        }

    def nearly_meets(self, nudged: Mapping[str, Array]) -> bool:
        """Whether no constraint is broken by more than a move to these arguments changes it.

        That is a tolerance in each constraint's own units. The nudged values stay assigned.
        """
        limits = self.all_constraints
        broken, before = [_violation(c) for c in limits], [_sides(c) for c in limits]
        own = {k: v + _NUDGE * np.abs(v).max() for k, v in (self.values() or {}).items()}
        self.assign(nudged, own)
        for constraint, excess, sides in zip(limits, broken, before, strict=True):
            moves = [abs(a - b) for a, b in zip(_sides(constraint), sides, strict=True)]
            allowed = sum(move if move.shape == excess.shape else move.max() for move in moves)
            if not (excess <= allowed).all():
                return False
        return True


def entry_weights(summand: Summand, shape: tuple[int, ...], model: Model) -> Any:
    """What multiplies a term's value, which has this shape. ``model`` is what the term was given.

    A loss with one value for all the triplets cannot be weighted from outside.
    """
    weights = summand.map.weights
    if weights is None or shape == weights.shape:
        return 1.0 if weights is None else weights
    if "weights" in vars(model):  # it has read them
        return 1.0
    if np.ptp(weights) > 0:
        raise ValueError(
            f"the loss {summand.term.name!r} must return one value per triplet when their weights "
            "differ, or read them from model.weights"
        )
    return float(weights[0])


def evaluator(expression: Any) -> Callable[[], Array]:
    """A function that gives an expression's present value, or infinity outside its domain."""
    parameters = expression.parameters()
    domain = [limit for limit in expression.domain if not _always_holds(limit)]

    @np.errstate(all="ignore")
    def evaluate() -> Array:
        for parameter in parameters:
            _value_of_parameter(parameter)
        for limit in domain:
            rounding = 1e-14 * np.abs(limit.args[0].value).max() if isinstance(limit, cp.PSD) else 0
            if _violation(limit).max() > rounding:
                return np.full(expression.shape, np.inf)
        value = np.asarray(expression.value, dtype=np.float64)
        return np.where(np.isnan(value), np.inf, value) if np.isnan(value.sum()) else value

    return evaluate


def _always_holds(limit: Any) -> bool:
    return not list(_leaves(limit)) and not _violation(limit).any()


def _value_of_parameter(parameter: Any) -> Any:
    if parameter.value is None:
        raise ValueError(f"the cvxpy parameter {parameter.name()!r} has no value")
    return parameter.value


def _violation(constraint: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(constraint.residual), nan=np.inf)


def _sides(constraint: Any) -> list[Array]:
    with np.errstate(all="ignore"):
        return [np.asarray(side.value, dtype=np.float64) for side in constraint.args]


def _flattened(written: Any) -> Iterator[Any]:
    if isinstance(written, list | tuple):
        for part in written:
            yield from _flattened(part)
    else:
        yield written


def _leaves(tree: Any) -> Iterator[Any]:
    """Its variables and parameters. cvxpy's own lists would merge two that share a number."""
    if isinstance(tree, cp.Variable | cp.Parameter):
        yield tree
    for argument in tree.args:
        yield from _leaves(argument)


def _checked_value(value: Any, what: str, shape: tuple[int, ...]) -> Any:
    value = cp.Constant(value) if isinstance(value, int | float) else value
    if not isinstance(value, cp.Expression):
        raise TypeError(
            f"{what} must return a cvxpy expression, got {type(value).__name__}; "
            "build it from cvxpy's functions rather than NumPy's"
        )
    if value.shape != shape and value.size != 1:
        allowed = f"a scalar or shape {shape}" if shape else "a scalar"
        raise ValueError(f"{what} must return {allowed}, got shape {value.shape}")
    if not value.is_convex():
        raise ValueError(
            f"{what} must be convex by cvxpy's DCP rules, but its curvature is "
            f"{value.curvature.lower()}. A parameter that weights a term needs nonneg=True"
        )
    return value if value.shape == shape else cp.sum(value)


def _checked_limits(limits: list[Any], what: str) -> list[Any]:
    for position, limit in enumerate(limits):
        if not isinstance(limit, cp.Constraint):
            raise TypeError(
                f"{what} must return a list of cvxpy constraints, got "
                f"{type(limit).__name__} at position {position}"
            )
        if not limit.is_dcp():
            raise ValueError(
                f"{what} must be convex by cvxpy's DCP rules, but the constraint at position "
                f"{position} is not: write convex <= concave, or affine == affine"
            )
    return limits
