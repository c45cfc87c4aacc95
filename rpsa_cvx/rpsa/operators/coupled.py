"""The triplet term for any convex function of all the margins, from its value and a subgradient.

With ``u = -L'(m)`` at some margins m, the loss lies above ``L(m) + u.m - <sum_t u_t C_t, A>``
everywhere. That is a cut of Algorithm 2, and it needs no conjugate.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import finalize

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.fast.core import Plane
from rpsa_cvx.fast.opaque import Opaque
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, Summand
from rpsa_cvx.model.written import entry_weights
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent, as_cuts
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import Line

_STEP = 1e-7  # of the difference that stands in for a slope in a search along a line
_AGREEMENT = 1e-9  # relative, between a cut and the values
_PROBES = (-0.1, 0.1)  # how far the margins move to test a subgradient


class LossFunction:
    """The sum of the losses of the shifted margins: in NumPy if they allow it, else in cvxpy."""

    def __init__(self, problem: Formulation, summands: list[Summand]) -> None:
        self.summands, self.model = summands, problem.model
        written = [s for s in summands if not s.term.numeric(problem.model).derivative]
        self.in_numpy = [s for s in summands if s not in written]
        self.opaque = Opaque(problem, written, problem.model, live=True) if written else None

    @property
    def is_nonnegative(self) -> bool:
        in_cvxpy = self.opaque is None or self.opaque.is_nonnegative
        return in_cvxpy and all(s.term.is_nonnegative for s in self.in_numpy)

    @property
    def names(self) -> str:
        return " + ".join(repr(s.term.name) for s in self.summands)

    def _in_numpy(self, summand: Summand, m: Array) -> tuple[Any, Array, Any]:
        model: Model = replace(self.model)
        numeric = summand.term.numeric(model)
        values = np.asarray(numeric.value(m))
        return numeric, values, summand.weight * entry_weights(summand, values.shape, model)

    def value(self, m: Array) -> float:
        parts = [self._in_numpy(s, m) for s in self.in_numpy]
        total = sum(float(np.sum(costs * values)) for _, values, costs in parts)
        return total + (self.opaque.value({self.opaque.summands[0].name: m}) if self.opaque else 0)

    def subgradient(self, m: Array) -> tuple[float, Array]:
        """The value, and a subgradient."""
        value, slopes = self.value(m), np.zeros_like(m)
        if not np.isfinite(value):
            raise ValueError(
                f"the loss {self.names} is not finite at some margins, so it has no cut there; "
                "use solver='cvxpy' on a small problem"
            )
        if self.opaque:
            slopes += self.opaque.slopes()[0]
        for summand in self.in_numpy:
            numeric, _, costs = self._in_numpy(summand, m)
            if np.shape(own := numeric.derivative(m)) != m.shape or not np.isfinite(own).all():
                raise ValueError(
                    f"the subgradient of {summand.term.name!r} must be {len(m)} finite numbers"
                )
            slopes += costs * own
        return value, slopes


@dataclass(frozen=True, eq=False)
class CoupledTerm:
    """``cost * L(m - targets + 1)``. It answers what the cutting plane asks of a triplet term."""

    span: Span
    triplets: Any
    targets: Array
    loss: LossFunction
    cost: float = 1.0
    _cuts: dict[int, tuple[float, Array]] = field(default_factory=dict)  # by their factor's id

    is_costly = True

    @property
    def count(self) -> int:
        return len(self.targets)

    @property
    def has_floor(self) -> bool:
        return self.loss.is_nonnegative

    @property
    def at_zero(self) -> float:
        return self.cost * self.loss.value(1 - self.targets)

    def times(self, factor: float) -> Self:
        return replace(self, cost=factor * self.cost)

    def margins(self, factor: Array) -> Array:
        """``<C_t, W W'>`` for every triplet."""
        return listed.margins(self.span.embed(factor), self.triplets)

    def value(self, factor: Array, minus: Array | None = None) -> float:
        margins = self.margins(factor) - (0 if minus is None else self.margins(minus))
        return self.cost * self.loss.value(margins - self.targets + 1)

    def line(self, start: Array | None, end: Array) -> Line:
        """A subgradient costs far more than a value, so the slope is a difference of values."""
        origin = 0.0 if start is None else self.margins(start)
        rates, origin = self.margins(end) - origin, origin - self.targets + 1

        def at(t: float) -> tuple[float, float]:
            step = _STEP * max(t, 1.0)
            here, behind = (self.loss.value(origin + s * rates) for s in (t, t - step))
            return self.cost * here, self.cost * (here - behind) / step

        return at

    def dual_point(self, point: DualPoint | Tangent) -> Cuts:
        return as_cuts(point)

    def multipliers(self, point: DualPoint | Tangent) -> tuple[float, Array]:
        """The offset and the u of some weighted cuts."""
        cuts: Any = as_cuts(point)
        offset, u = 0.0, np.zeros(self.count)
        for weight, source in zip(cuts.weights, cuts.sources, strict=True):
            own = self._cuts.get(id(source.factor)) or self._new_cut(source.factor)
            offset, u = offset + weight * own[0], u + weight * own[1]
        left = 1 - cuts.weights.sum()  # the empty cut's weight
        valid = (cuts.weights >= 0).all() and -1e-14 <= left <= (1 if self.has_floor else 1e-14)
        return self.cost * offset if valid else -np.inf, self.cost * u

    def plane(self, point: DualPoint | Tangent) -> Plane:
        offset, u = self.multipliers(point)
        return Plane(offset, listed.adjoint(self.span, self.triplets, u), float(np.abs(u).sum()))

    def _new_cut(self, factor: Array) -> tuple[float, Array]:
        """It is kept for as long as its factor is. A wrong one would make a false bound."""
        margins = self.margins(factor)
        m = margins - self.targets + 1
        value, slopes = self.loss.subgradient(m)
        cut = value - inner(slopes, margins), -slopes
        checks = [(value, margins, other) for other in self._cuts.values()]
        if self.loss.in_numpy:
            steps = [size * slopes / (np.abs(slopes).max() or 1) for size in _PROBES]
            checks += [(self.loss.value(m + step), margins + step, cut) for step in steps]
        for actual, there, (offset, u) in checks:
            # The margins were shifted by their targets, so even small ones have that rounding.
            product, size = inner(u, there), inner(abs(u), abs(there) + abs(self.targets))
            if offset - product - actual > _AGREEMENT * (abs(offset) + size + abs(actual)):
                raise ValueError(
                    f"a subgradient of the loss {self.loss.names} contradicts its values: it "
                    f"promises at least {offset - product:.8g} where the loss is {actual:.8g}"
                )
        self._cuts[id(factor)] = cut
        finalize(factor, self._cuts.pop, id(factor), None)
        return cut
