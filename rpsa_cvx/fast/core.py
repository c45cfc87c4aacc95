"""What a method supplies to the fast scorer and the splitting: its data, in working coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.model.base import Numeric
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, Point, Summand

Multipliers = dict[str, Any]


class Plane(NamedTuple):
    """``offset - <matrix, x>``: a lower bound on some terms: all that the dual needs of them."""

    offset: float
    matrix: Array
    mass: float = 0.0  # the multipliers' total size, on which the matrix's rounding depends

    def times(self, factor: float) -> "Plane":
        """The plane of multipliers that are ``factor`` times as large."""
        return Plane(factor * self.offset, factor * self.matrix, factor * self.mass)


class Piece(NamedTuple):
    """A summand ``w f``, read through its term's value, prox and conjugate in NumPy."""

    summand: Summand
    numeric: Numeric

    def value(self, z: Array) -> float:
        return 0.0 if self.summand.term.is_constraint else self.weight * self.numeric.value(z)

    def prox(self, V: Array, step: float) -> Array:
        return self.numeric.prox(V, self.weight * step)

    def conjugate(self, Y: Array) -> float:
        return self.weight * self.numeric.conjugate(Y / self.weight)

    @property
    def weight(self) -> float:
        return self.summand.weight


class Core(ABC):
    """The fast maps of a problem, and the summands that its own operators hold.

    A *working point* is the variable as the method's solvers keep it, such as a factor of A.

    Attributes
    ----------
    model : Model
        What the terms see, in working coordinates.
    pieces : list of Piece
        The other summands, as far as they have a prox and a conjugate.
    opaque : list of Summand
        The rest, which only cvxpy knows.
    has_floor : bool
        Whether zero is a lower bound on the held loss, so that its multipliers may shrink.
    """

    has_floor = True

    def __init__(self, problem: Formulation, model: Model, others: Sequence[Summand]) -> None:
        self.problem, self.model = problem, model
        pieces = [Piece(s, self.numeric(s)) for s in others]
        self.pieces = [piece for piece in pieces if _is_complete(piece)]
        self.opaque = [piece.summand for piece in pieces if not _is_complete(piece)]

    def numeric(self, summand: Summand) -> Numeric:
        """A summand's functions."""
        return summand.term.numeric(self.model)

    @abstractmethod
    def enter(self, point: Point) -> Array:
        """The working point of a point in the cone."""

    @abstractmethod
    def leave(self, working: Array) -> tuple[tuple[Array, ...], Array]:
        """Its projections, and a matrix with the norm that a radius is relative to."""

    @abstractmethod
    def nearest(self, x: Array) -> Array:
        """The working point in the cone that is nearest to a matrix."""

    @abstractmethod
    def arguments(self, summands: Sequence[Summand], working: Array) -> dict[str, Array]:
        """Each of these summands' ``L x - b``."""

    def value(self, working: Array) -> float:
        """The held summands."""
        return 0.0

    def value_outside(self, x: Array) -> float:
        """The same at any matrix in the caller's coordinates, which need not be in the cone."""
        return 0.0

    @abstractmethod
    def read(self, point: Any) -> tuple[Multipliers | None, float]:
        """The nearest feasible multipliers, if the dual point has any of use, and how near."""

    @abstractmethod
    def plane(self, multipliers: Multipliers) -> Plane:
        """What the data terms' multipliers prove, but for the pieces' conjugates."""

    @abstractmethod
    def least(self, plane: Plane, pull: Array) -> float:
        """The minimum over the cone of the held penalties, the plane and ``<pull, x>``."""

    @abstractmethod
    def excesses(self, plane: Plane, pull: Array) -> list[Array]:
        """What a penalty could take out of the pull, so that this minimum is finite."""

    def cancel(self, multipliers: Multipliers, pull: Array) -> Multipliers | None:
        """Multipliers whose data terms make the minimum finite by themselves, if there are any."""
        return None

    @abstractmethod
    def shrunk(self, multipliers: Multipliers, share: float) -> Multipliers:
        """A share of the multipliers."""

    @abstractmethod
    def dual_point(self, multipliers: Multipliers, plane: Plane) -> Any:
        """The multipliers as a solution holds them."""

    def written(self, x: Any) -> tuple[Any, Mapping[str, Any]]:
        """In cvxpy, the held linear terms, and the arguments of data terms to write out whole."""
        return 0.0, {}

    def zeros(self) -> Array:
        """A matrix shaped like the variable."""
        return np.zeros(
            (self.model.order, self.model.order if self.problem.psd else self.problem.shape[1])
        )


def _is_complete(piece: Piece) -> bool:
    term, numeric = piece.summand.term, piece.numeric
    has_value = hasattr(term, "pull_in") if term.is_constraint else numeric.value
    return bool(has_value and numeric.prox and numeric.conjugate)
