"""Dual points of RPSA that need no multiplier per triplet."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from rpsa_cvx._utils.checks import Array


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
