"""Dual points of RPSA that need no multiplier per triplet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.moved import finder


class Tangent(NamedTuple):
    """The multipliers that are the loss's slopes at ``A = W W'``: for the hinge, Eq. 17.

    A positive ``width`` takes the slopes of a hinge whose corner is rounded over that width. Where
    comparisons are listed beside all triplets, ``listed`` may give their multipliers outright.
    """

    factor: Array
    width: float = 0.0
    listed: Array | None = None


@dataclass(frozen=True, eq=False)
class Cuts:
    """A dual point that needs no list: non-negative weights, summing to at most 1, on cuts."""

    weights: Array
    sources: tuple[Tangent | Array, ...]


DualPoint: TypeAlias = Array | Cuts


def as_cuts(point: DualPoint | Tangent) -> Cuts:
    """Write any dual point as weighted cuts."""
    return point if isinstance(point, Cuts) else Cuts(np.ones(1), (point,))


def in_units(point: Any, factor: float) -> Any:
    """The same slopes, for costs that are ``factor`` times as large."""
    if isinstance(point, Cuts):
        return Cuts(point.weights, tuple(in_units(source, factor) for source in point.sources))
    if isinstance(point, Tangent):
        return point if point.listed is None else point._replace(listed=factor * point.listed)
    return None if point is None else factor * point


def shrunk(point: DualPoint, share: float) -> DualPoint:
    """A share of a dual point, between 0 and 1."""
    if isinstance(point, Cuts):
        return Cuts(share * point.weights, point.sources)
    return point if share == 1 else share * point


def with_factors(point: Any, change: Callable[[Array], Array]) -> Any:
    """The same dual point, with the factors of its tangents in other coordinates."""
    if not isinstance(point, Cuts):
        return point
    sources = (
        source._replace(factor=change(source.factor)) if isinstance(source, Tangent) else source
        for source in point.sources
    )
    return Cuts(point.weights, tuple(sources))


__getattr__ = finder(__name__)
