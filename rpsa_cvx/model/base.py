"""A term of a formulation, and how terms add and scale."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array, check_choice, check_number
from rpsa_cvx.model.data import Model


class Numeric(NamedTuple):
    """A term's functions in NumPy, which :class:`Term` describes. Any of them may be ``None``."""

    value: Any = None
    derivative: Any = None
    prox: Any = None
    conjugate: Any = None


class Term:
    """A convex function f: a loss, a regulariser or a constraint.

    Terms add, also to plain functions of cvxpy expressions, and a non-negative number scales them.
    A subclass gives a ``name`` and ``__call__``, which writes the term in cvxpy. Each other method
    below is optional, and any of them may have a parameter ``model``.

    The oracles and the judge read only these:

    ``__call__(X)``
        An expression or, for a constraint, a list of constraints.
    ``conjugate_form(Y)``
        The conjugate ``f*(Y) = sup_X <Y, X> - f(X)``, as a cvxpy expression and the list of
        constraints under which it is finite. Without it, a conic solver finds the lower bound.
    ``clip(Y)``
        For an array, the nearest Y at which the conjugate is finite.
    ``trimmed(Y)``
        For an array, a multiplier that gives no worse a bound, and is safer from rounding.

    The fast solvers read only these, which take arrays:

    ``value(X)``, ``conjugate(Y)``
        The function and its conjugate.
    ``prox(V, t)``
        The proximal operator: the X that minimises ``t f(X) + 1/2 |X - V|^2``.
    ``derivative(m)``
        In place of ``prox``, for a loss of the margins: a subgradient.

    Attributes
    ----------
    name : str
        Names its weight, or a constraint's bound, among a problem's parameters.
    latex : Formula or None
        How :func:`~rpsa_cvx.to_latex` prints it and its conjugate. By default it prints the name.
    """

    name: Any  # a class attribute, a field or a property
    latex: Any = None
    is_constraint: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False  # then its multiplier is fixed, and ``clip`` gives it
    is_nonnegative: ClassVar[bool] = False
    within_span: ClassVar[bool] = False  # whether it leaves A zero where there are no items
    __array_ufunc__ = None  # so that a NumPy number scales it as a Python number does

    @property
    def has_cvxpy(self) -> bool:
        """Whether it can be written in cvxpy."""
        return True

    @property
    def has_formula(self) -> bool:
        """Whether its conjugate can be written in cvxpy, or its multiplier is fixed."""
        return self.is_linear or hasattr(self, "conjugate_form")

    @property
    def reads_prior(self) -> bool:
        """Whether it measures from the problem's prior."""
        return False

    def write(self, argument: Any, model: Model) -> Any:
        """The term in cvxpy."""
        return with_model(self.__call__, model)(argument)  # type: ignore[operator]

    def ability(self, name: str, model: Model) -> Any:
        """One of the optional methods, with the model given to it, or ``None``."""
        method = getattr(self, name, None)
        return method and with_model(method, model)

    def numeric(self, model: Model) -> Numeric:
        """What the fast solvers read."""
        return Numeric(*(self.ability(name, model) for name in Numeric._fields))

    def largest_entry(self, budget: float) -> float:
        """How large an entry of the argument can be, if the value is within a budget."""
        return np.inf

    def check(self, model: Model, shape: tuple[int, ...], example: Callable[[Array], Any]) -> None:
        """Compare a user's functions with each other, for an argument of this shape."""

    def __add__(self, other: Any) -> "Sum":
        if not callable(other):
            return NotImplemented
        left, right = Sum.of(self), Sum.of(other)
        return Sum(left.weights + right.weights, left.terms + right.terms)

    def __radd__(self, other: Any) -> "Sum":
        if isinstance(other, int) and other == 0:  # where the built-in sum starts
            return Sum.of(self)
        return Sum.of(other) + self if callable(other) else NotImplemented

    def __mul__(self, weight: Any) -> "Sum":
        if not isinstance(weight, Real):
            return NotImplemented
        weight, whole = check_number(weight, f"the weight of {self!r}"), Sum.of(self)
        if any(term.is_constraint for term in whole.terms):
            raise TypeError(f"{self!r} is a constraint, which has no weight; change its bound")
        return Sum(tuple(weight * each for each in whole.weights), whole.terms)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "Sum":
        return self * (1 / check_number(divisor, f"the divisor of {self!r}", positive=True))

    def __repr__(self) -> str:
        return str(self.name)


@dataclass(frozen=True, repr=False)
class Function(Term):
    """A user's function of cvxpy expressions. With a parameter ``model``, it is given the model."""

    function: Callable[..., Any]
    name: str

    @property
    def reads_prior(self) -> bool:
        return takes_model(self.function)

    def write(self, argument: Any, model: Model) -> Any:
        return with_model(self.function, model)(argument)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **options)


@dataclass(frozen=True, repr=False)
class Sum(Term):
    """Terms and their weights, or several constraints."""

    weights: tuple[float, ...]
    terms: tuple[Term, ...]

    name = "sum"

    @classmethod
    def of(cls, given: Any, role: str = "term") -> "Sum":
        """Accept a term, a function, a list of them, or ``None`` for no term at all."""
        if isinstance(given, Sum):
            return given
        if given is None or isinstance(given, list | tuple):
            return sum((cls.of(part, role) for part in given or ()), cls((), ()))
        if not callable(given):
            raise TypeError(
                f"{role} must be a function of cvxpy expressions or a term of rpsa_cvx.variants, "
                f"got {given!r}"
            )
        if not isinstance(given, Term):
            name = getattr(given, "__name__", "")
            given = Function(given, name if name.isidentifier() else "function")
        return cls((1.0,), (given,))

    @property
    def has_cvxpy(self) -> bool:
        return all(term.has_cvxpy for term in self.terms)

    @property
    def reads_prior(self) -> bool:
        return any(term.reads_prior for term in self.terms)

    def named(self) -> Iterator[tuple[str, float, Term]]:
        """Each term's name, weight and self. A name's second use ends in ``_2``, and so on."""
        names = [term.name for term in self.terms]
        for position, (weight, term) in enumerate(zip(self.weights, self.terms, strict=True)):
            uses = names[:position].count(term.name)
            yield f"{term.name}_{uses + 1}" if uses else term.name, weight, term

    @property
    def parameters(self) -> dict[str, float]:
        """Each term's weight, or each constraint's bound, by name."""
        values = {name: getattr(term, "bound", weight) for name, weight, term in self.named()}
        return {name: value for name, value in values.items() if isinstance(value, Real)}  # type: ignore[misc]

    def merged(self) -> "Sum":
        """The canonical form: like terms are one, and those without weight are left out."""
        weights: dict[Any, float] = {}
        terms: dict[Any, Term] = {}
        for weight, term in zip(self.weights, self.terms, strict=True):
            # A ready-made term is known by its settings, and any other only by its identity.
            key = repr(term) if is_ready_made(term) and not term.is_constraint else id(term)
            weights[key], terms[key] = weights.get(key, 0.0) + weight, terms.get(key, term)
        kept = [key for key, weight in weights.items() if weight]
        return Sum(tuple(weights[key] for key in kept), tuple(terms[key] for key in kept))

    def weight_of(self, term: Term) -> float:
        """The total weight of a ready-made term."""
        return sum(w for _, w, own in self.named() if type(own) is type(term) and own == term)

    def with_parameters(self, **values: Any) -> "Sum":
        """A copy with some of :attr:`parameters` changed."""
        for name in values:
            check_choice(name, "a term's name", list(self.parameters))
        weights, terms = list(self.weights), list(self.terms)
        for position, (name, _, term) in enumerate(self.named()):
            if name in values and term.is_constraint:
                terms[position] = replace(term, bound=values[name])  # type: ignore[type-var]
            elif name in values:
                weights[position] = check_number(values[name], name)
        return Sum(tuple(weights), tuple(terms))

    def __call__(self, argument: Any) -> Any:
        parts = [(weight, term(argument)) for _, weight, term in self.named()]  # type: ignore[operator]
        if any(isinstance(part, list) for _, part in parts):
            return [
                each for _, part in parts for each in (part if isinstance(part, list) else [part])
            ]
        scaled = [part if weight == 1 else weight * part for weight, part in parts]
        return sum(scaled[1:], scaled[0]) if scaled else 0.0

    def __repr__(self) -> str:
        parts = [f"{w:g} * {term!r}" if w != 1 else repr(term) for _, w, term in self.named()]
        return " + ".join(parts) or "0"


def is_ready_made(term: Term) -> bool:
    """Whether a term is one of the package's, which hold settings and no function."""
    plain = all(isinstance(value, int | float | None) for value in vars(term).values())
    return plain and type(term).__module__.startswith("rpsa_cvx.")


def takes_model(function: Callable[..., Any]) -> bool:
    """Whether a user's function has a parameter named ``model``."""
    try:
        return "model" in inspect.signature(function).parameters
    except ValueError:  # a built-in function with no signature
        return False


def with_model(function: Callable[..., Any], model: Model) -> Callable[..., Any]:
    """The function, given the model if it asks for it."""
    return partial(function, model=model) if takes_model(function) else function


def check_penalties(regularizer: Any, constraints: Any) -> tuple[Sum, Sum]:
    """Both as sums, once no ready-made term is in the other's place."""
    penalty, limits = Sum.of(regularizer, "regularizer"), Sum.of(constraints, "constraints")
    for term in penalty.terms:
        if term.is_constraint:
            raise TypeError(f"{term!r} is a constraint: give it as constraints=, not regularizer=")
    for term in limits.terms:
        if not (term.is_constraint or isinstance(term, Function | Unsaved)):
            raise TypeError(
                f"constraints must return a list of cvxpy constraints, but {term!r} is a penalty"
            )
    return penalty, limits


def with_parameters(
    arguments: dict[str, Any], changes: dict[str, Any], penalty: Sum, limits: Sum
) -> dict[str, Any]:
    """A problem's arguments after changes, some of which may name its terms."""
    changed = dict(arguments)
    for name, value in changes.items():
        if name not in arguments and name in penalty.parameters:
            changed["regularizer"] = penalty = penalty.with_parameters(**{name: value})
        elif name not in arguments and name in limits.parameters:
            changed["constraints"] = limits = limits.with_parameters(**{name: value})
        else:
            changed[name] = value
    return changed


@dataclass(frozen=True, repr=False)
class Unsaved(Term):
    """In a loaded model, the place of a user's function, which a saved file does not hold."""

    name: str

    def check(self, model: Model, shape: tuple[int, ...], example: Callable[[Array], Any]) -> None:
        self()

    def __call__(self, *arguments: Any) -> Any:
        raise ValueError(
            f"the function {self.name!r} was not saved with this model, which can embed but not "
            "state its problem; give the function again with set_params"
        )

    def __repr__(self) -> str:
        return f"unsaved({self.name})"
