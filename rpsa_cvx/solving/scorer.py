"""The contract of a scorer: what is known of an answer, recomputed from the problem alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, check_real
from rpsa_cvx.solving.solution import Solution, relative_gap, relative_radius

TIGHTEST_GAP = 1e-11  # what float64 can certify on well-scaled data
_DIVERGED = 1e100  # objectives square the entries


class NotFiniteError(ValueError):
    """An answer that has the right shape, but no objective value."""


@dataclass(frozen=True, eq=False)
class Primal:
    """A scored primal answer.

    Attributes
    ----------
    value : float
        The objective at the answer as it was given.
    upper : float
        The objective at a feasible point beside it, which alone bounds the optimum from above.
    projections : tuple of arrays
        That feasible point, as a :class:`~rpsa_cvx.Solution` holds it.
    point : array
        What distances between answers are measured on.
    violations : dict
        For each constraint by name, the norm by which the answer breaks it, and a sentence on how.
    smallest_eigenvalue : float or None
    rounding : float
        The error to expect in ``value``.
    variables : dict or None
        The feasible point's values of the variables that the terms own.
    """

    value: float
    upper: float
    projections: tuple[Array, ...]
    point: Array
    violations: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    smallest_eigenvalue: float | None = None
    rounding: float = 0.0
    variables: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Dual:
    """Scored multipliers.

    Attributes
    ----------
    value : float
        The lower bound that the nearest feasible multipliers prove, or ``-inf``.
    point
        Those feasible multipliers.
    infeasibility : float
        How far the given ones are from them, relatively.
    implied : array or None
        The primal point that minimises the Lagrangian.
    gradient
        What the scorer keeps of the Lagrangian, to split the gap.
    multipliers : dict or None
        Those of the formulation's constraints, by name.
    rounding : float
        By how much ``value`` was lowered to allow for rounding.
    caveat : str or None
        What the bound rests on besides float64.
    is_own : bool
        Whether the bound comes from the given multipliers. Otherwise it was found without them.
    """

    value: float
    point: Any
    infeasibility: float = 0.0
    implied: Array | None = None
    gradient: Any = None
    multipliers: dict[str, Any] | None = None
    rounding: float = 0.0
    caveat: str | None = None
    is_own: bool = True


class Scorer(ABC):
    """Scores any answer to one problem.

    A subclass defines :meth:`primal`, :meth:`dual` and :attr:`zero`.

    Attributes
    ----------
    curvature : float
        The objective's modulus of strong convexity in ``Primal.point``. At 0 the optimum need not
        be unique, so an answer has no radius and its distance from the reference is not judged.
    conditions : dict
        What it means to break each Karush-Kuhn-Tucker condition of :meth:`split_gap`.
    caveat : str or None
        What the bounds rest on besides float64.
    independent : bool
        Whether it shares no operator with the problem's fast solvers.
    """

    curvature: float = 0.0
    conditions: Mapping[str, str] = {}
    caveat: str | None = None
    independent: bool = True

    def __init__(self, problem: Any) -> None:
        self.problem = problem

    @abstractmethod
    def primal(self, answer: Any) -> Primal:
        """Score a primal point. A wrong shape is a ``ValueError`` or a ``TypeError``."""

    @abstractmethod
    def dual(self, multipliers: Any) -> Dual:
        """Score multipliers."""

    @property
    @abstractmethod
    def zero(self) -> Any:
        """The answer in which the variable is zero."""

    @cached_property
    def at_zero(self) -> float:
        """The objective at :attr:`zero`."""
        return self.primal(self.zero).value

    def projections(self, answer: Any) -> tuple[Array, ...]:
        """An answer as a :class:`~rpsa_cvx.Solution` holds it."""
        return self.primal(answer).projections

    def both(self, answer: Any, multipliers: Any) -> tuple[Primal, Dual]:
        """Score an answer and its multipliers. Without any there is no lower bound."""
        dual = Dual(-np.inf, None) if multipliers is None else self.dual(multipliers)
        return self.primal(answer), dual

    def unpack(self, answer: Any) -> tuple[Any, Any]:
        """The primal point and the multipliers, if any, of a solution, a pair or a bare point."""
        if isinstance(answer, Solution):
            return np.vstack(answer.projections), answer.dual_point
        is_pair = isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]) == 2
        return answer if is_pair else (answer, None)

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        """The parts of ``primal.value - dual.value`` that each of :attr:`conditions` causes."""
        return {}

    def locate(self, primal: Primal, dual: Dual) -> list[str]:
        """Sentences on which items or blocks hold most of the gap."""
        return []

    def variable(self, primal: Primal) -> Array:
        """The numbers that the answer was given as."""
        return np.vstack(primal.projections)

    def refine(self, primal: Primal, dual: Dual) -> tuple[Primal, bool]:
        """The best estimate of the optimum that an accurate pair gives, and whether it is zero."""
        return primal, relative_gap(self.at_zero, dual.value) <= TIGHTEST_GAP


def certify(problem: Any, primal: Primal, dual: Dual, tol: float, **run: Any) -> Solution:
    """Put the two bounds together with the facts of a run. Without a lower one there is no gap."""
    gap = relative_gap(primal.upper, dual.value, problem.negligible)
    variables = None if primal.variables is None else dict(primal.variables)
    run |= {"converged": gap <= tol, "variables": variables, "is_prepared": problem.is_prepared}
    if dual.value == -np.inf and gap:
        return Solution(primal.projections, None, primal.upper, None, None, None, **run)
    size = float(np.linalg.norm(primal.point))
    radius = relative_radius(primal.upper, dual.value, size, problem.curvature)
    run |= {"multipliers": dual.multipliers, "caveat": dual.caveat}
    return Solution(primal.projections, dual.point, primal.upper, dual.value, gap, radius, **run)


def read_answer(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Part of an answer as an array of this shape. NaN or divergence is a ``NotFiniteError``."""
    if np.shape(values) != shape:
        found = np.shape(values) or type(values).__name__
        raise ValueError(f"{name} must have shape {shape}, got {found}")
    try:
        array = check_real(values, name)
    except ValueError as error:
        raise NotFiniteError(str(error)) from None
    if np.abs(array).max(initial=0) > _DIVERGED:
        raise NotFiniteError(f"{name} has diverged: its entries reach {np.abs(array).max():.1e}")
    return array


def read_per_view(matrices: Any, name: str, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Apply :func:`read_answer` to a list with one matrix per view."""
    if not isinstance(matrices, list | tuple):
        raise TypeError(
            f"{name} must be a list with one matrix per view, got {type(matrices).__name__}"
        )
    if len(matrices) != len(shapes):
        raise ValueError(f"{name} needs one matrix per view ({len(shapes)}), got {len(matrices)}")
    return [
        read_answer(matrices[v], f"{name} of view {v}", shape) for v, shape in enumerate(shapes)
    ]


def holders(noun: str, shares: Array, names: Sequence[Any]) -> str:
    """Name the few parts that hold the largest shares of a gap."""
    largest = [p for p in np.argsort(-shares)[:3] if shares[p] >= shares.max() / 4]
    listed = ", ".join(f"{noun} {names[p]} holds {shares[p]:.0%}" for p in largest)
    return f"Of the gap, {listed}."
