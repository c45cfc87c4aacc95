"""A formulation: minimise the sum of ``w f(L x - b)`` over a matrix x, which may have to be PSD.

This is the declaration that both readings of a problem start from. Nothing here solves or scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.model.base import Sum, Term
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.notation import Applied, Notation, on_variable, weight
from rpsa_cvx.model.regularizers import Frobenius
from rpsa_cvx.solving.scorer import read_answer

_NOISE = 1e-7  # the relative error of a conic solver's feasible point


@dataclass(frozen=True, eq=False)
class Point:
    """A value of the variable, with a factor ``x = W W'`` if one is known.

    Attributes
    ----------
    variables : dict or None
        The values of the variables that the terms own, by name.
    """

    x: Array
    factor: Array | None = None
    variables: Mapping[str, Any] | None = None


class LinearMap:
    """The map ``x -> L x - b`` that a term is applied to. By itself it is the identity.

    A subclass sets :attr:`shape`, and defines :meth:`apply` and :meth:`adjoint` with operators
    that take both arrays and cvxpy expressions, such as ``@``.

    Attributes
    ----------
    shape : tuple
        That of ``L x``.
    target : array or float
        The b.
    weights : array or None
        For a term with a value per entry, what multiplies each.
    n_coefficients : int
        What the map adds to the size of a cvxpy model.
    """

    target: Any = 0.0
    weights: Array | None = None
    n_coefficients: int = 0

    def __init__(self, shape: tuple[int, ...], target: Any = 0.0) -> None:
        self.shape, self.target = shape, target

    def apply(self, x: Any) -> Any:
        """``L x``."""
        return x

    def adjoint(self, y: Any) -> Any:
        """``L* y``, for which ``<L* y, x> = <y, L x>``."""
        return y

    def present(self, z: Any) -> Any:
        """``L x - b`` in the form that a term's cvxpy function takes."""
        return z

    def measure(self, point: Point) -> tuple[Array, Any]:
        """``L x``, and the rounding error to expect in each entry."""
        return self.apply(point.x), 0.0

    def pull(self, y: Array) -> tuple[Array, Any]:
        """``L* y``, and for each of its rows the size of the numbers that were added up."""
        return (pulled := self.adjoint(y)), np.abs(pulled).max(axis=1)


@dataclass(frozen=True, eq=False)
class Summand:
    """One ``w f(L x - b)``.

    Attributes
    ----------
    name : str
        The key of its multiplier in a dual point.
    term : Term
    map : LinearMap
    weight : float
    role : str
        What errors call it: ``"loss"``, ``"regularizer"`` or ``"constraints"``.
    condition : str
        The Karush-Kuhn-Tucker condition that its part of the gap counts towards.
    """

    name: str
    term: Term
    map: LinearMap
    weight: float = 1.0
    role: str = field(default="loss", kw_only=True)
    condition: str = field(default="stationarity", kw_only=True)

    @property
    def costs(self) -> Any:
        """What multiplies each entry of the term's value."""
        return self.weight if self.map.weights is None else self.weight * self.map.weights

    @property
    def is_quadratic(self) -> bool:
        """Whether the term is half the squared norm."""
        return isinstance(self.term, Frobenius)


def summands_of(
    terms: Sum, on: LinearMap, taken: Sequence[Summand] = (), suffix: str = "", **about: str
) -> list[Summand]:
    """A summand for each term of a sum, under a name that none of those ``taken`` has."""
    names, made = {s.name for s in taken}, []
    for name, w, term in terms.named():
        name += suffix + (f" as {about.get('role', 'loss')}" if name + suffix in names else "")
        made.append(Summand(name, term, on, w, **about))
    return made


class Formulation:
    """A variable, and the summands of its objective.

    Attributes
    ----------
    shape : (int, int)
        That of the variable x.
    psd : bool
        Whether x must be symmetric and positive semi-definite.
    symbol : str
        What messages call x.
    model : Model
        What the terms may see. Its views also cut x into blocks of rows.
    data_terms, penalties : list of Summand
        Those on any map, and those on x itself, among which are the constraints.
    scale : float
        A typical size of the objective, such as the loss at zero.
    conditions : dict
        What it means to break each Karush-Kuhn-Tucker condition.
    """

    shape: tuple[int, int]
    model: Model
    data_terms: Sequence[Summand]
    penalties: Sequence[Summand] = ()
    psd: bool = False
    symbol: str = "X"
    scale: float = 1.0
    conditions: Mapping[str, str] = {"stationarity": "a multiplier is not its term's slope"}

    @property
    def summands(self) -> list[Summand]:
        """All of them."""
        return [*self.data_terms, *self.penalties]

    @property
    def curved(self) -> list[Summand]:
        """The summands on whose ``L x`` the objective is strongly convex."""
        return [s for s in self.penalties if s.is_quadratic]

    @property
    def curvature(self) -> float:
        """The modulus of strong convexity in :meth:`measured`."""
        return min((s.weight for s in self.curved), default=0.0)

    def measured(self, x: Array) -> Array:
        """What the distance between two answers is measured on."""
        return x

    def natural_sizes(self) -> Array:
        """For each row of x, the size of an entry that matters to the data terms."""
        return np.ones(self.shape[0])

    @cached_property
    def sizes(self) -> Array:
        """The size to expect of each entry of x. It steers the scaling, and proves nothing."""
        rows = self.natural_sizes()
        for s in self.penalties:
            centre = np.abs(s.map.target).max(axis=-1) if np.ndim(s.map.target) else 0.0
            rows = np.minimum(rows, centre + s.term.largest_entry(self.scale / s.weight))
        return np.sqrt(np.outer(rows, rows)) if self.psd else np.tile(rows[:, None], self.shape[1])

    def nudged(self, x: Array) -> Array:
        """A point that is as far from x as a conic solver's own error."""
        error = np.minimum(self.sizes * np.abs(x / self.sizes).max(), np.abs(x).max())
        error = _NOISE * error * np.random.default_rng(0).uniform(0.5, 1, x.shape)
        return x + ((error + error.T) / 2 if self.psd else error)

    def notation(self) -> Notation:
        """The symbols that :func:`~rpsa_cvx.to_latex` prints."""
        x, applied = self.symbol, []
        for k, s in enumerate(self.data_terms, start=1):
            L, b, Y = (f"{letter}_{{{k}}}" for letter in "LbY")
            target = rf"-\langle {Y}, {b}\rangle"
            applied.append(
                Applied(s, weight(s.weight), f"{L} {x} - {b}", Y, rf"{L}^\top {Y}", target)
            )
        given = r"L_k\text{ is the linear map of term } k\text{, and } b_k\text{ its target}"
        return Notation(x, applied + on_variable(self.penalties, x), [given], [])

    def check_size(self) -> None:
        """Refuse a size at which even stating the summands would not fit in memory."""

    def read_multipliers(self, given: Any) -> dict[str, Array]:
        """Some summands' multipliers by name, from a dual point as users and solvers give it."""
        if not isinstance(given, Mapping):
            raise TypeError("the multipliers must be a dict with an array for each term's name")
        named = [s for s in self.summands if s.name in given]
        return {s.name: read_answer(given[s.name], s.name, s.map.shape) for s in named}

    def dual_point(self, multipliers: Mapping[str, Array]) -> Any:
        """The inverse of :meth:`read_multipliers`."""
        return dict(multipliers)

    def cancel(self, multipliers: dict[str, Array], slack: Array) -> dict[str, Array] | None:
        """Multipliers beside these whose adjoints have a sum that is ``slack`` less, if known."""
        return None

    def reach(self, errors: Array) -> float:
        """The most that ``<E, x>`` can be at the optimum, if E has rows of these lengths."""
        return 10 * float(errors @ self.sizes.sum(axis=1))

    def locate(
        self, x: Array, multipliers: Mapping[str, Array], parts: Mapping[str, Any]
    ) -> dict[str, tuple[str, Array, Sequence[Any]]]:
        """For some conditions, a noun, each such thing's part of the gap, and their names.

        ``parts`` has each summand's part, with one per entry where the term has a value per entry.
        """
        return {}
