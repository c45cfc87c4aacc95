"""The objective with a LogDet barrier in it, which keeps A of full rank.

primal(A) = q/2 |A|^2 - b log det A + <B - A0, A> + triplet term(A) + shift
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import best_share, inner, minimize_convex
from rpsa_cvx.model.regularizers import barrier_minimiser
from rpsa_cvx.rpsa.cuts import DualPoint, shrunk
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.solving.monitor import Bound


@dataclass(frozen=True, eq=False)
class BarrierObjective(Objective):
    """What a round of the proximal solver needs of it. Its factors are square."""

    quadratic: float
    barrier: float
    shift: float

    @cached_property
    def constant(self) -> float:
        return self.shift

    def curved(self, factor: Array) -> float:
        log_det = 2 * np.linalg.slogdet(factor)[1]
        return self.quadratic * super().curved(factor) - self.barrier * float(log_det)

    def minimiser(self, linear: Array) -> Array:
        """The factor that minimises :meth:`curved` plus ``<linear, A>``."""
        values, vectors = np.linalg.eigh(linear)
        return vectors * np.sqrt(barrier_minimiser(self.quadratic, self.barrier, values))

    def best_primal(self, factor: Array, accuracy: float, start: Array | None = None) -> Bound:
        """The best multiple of ``W W'``."""
        square = 2 * self.quadratic * super().curved(factor)
        at_one, weight = self.curved(factor) - square / 2, self.barrier * len(factor)
        rate, triplets = inner(factor, self.linear @ factor), self.term.line(None, factor)

        def along(t: float) -> tuple[float, float]:
            if t <= 0:
                return np.inf, -np.inf
            value, slope = triplets(t)
            value += at_one + self.shift + t * rate + t * t * square / 2 - weight * np.log(t)
            return value, slope + rate + t * square - weight / t

        t, value = minimize_convex(along, np.inf, square + weight / 2, accuracy)
        return Bound(value, np.sqrt(t) * factor)

    def best_dual(self, point: DualPoint, plane: Plane, accuracy: float) -> Bound:
        """The best multiple of u. Without q it must leave ``B - A0 - sum_t u_t C_t`` definite."""

        def at(share: float) -> float:
            c = np.linalg.eigvalsh(self.linear - share * plane.matrix)
            a = barrier_minimiser(self.quadratic, self.barrier, c)
            if not (np.isfinite(a).all() and a.all()):
                return -np.inf
            least = self.quadratic / 2 * (a @ a) + c @ a - self.barrier * np.log(a).sum()
            return share * plane.offset + self.shift + least

        share, value = best_share(at)
        return Bound(value, shrunk(point, share))
