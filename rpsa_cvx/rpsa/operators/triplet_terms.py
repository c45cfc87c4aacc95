"""The triplet term of the objective: for a list of comparisons, for all triplets, or for both.

All kinds answer the same questions in working coordinates, so the bounds and the cutting plane
do not need to know which they have.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.linalg import EPSILON, inner
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.data.supervision import draw_triplets
from rpsa_cvx.data.triplets import Triplets
from rpsa_cvx.fast.core import Plane
from rpsa_cvx.model.losses import HINGE, Hinge
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent, as_cuts
from rpsa_cvx.rpsa.operators import listed, swept
from rpsa_cvx.rpsa.operators.span import Span

Line: TypeAlias = Callable[[float], tuple[float, float]]  # t -> (value, slope)


@dataclass(frozen=True, eq=False)
class ListedTerm:
    """``sum_t costs_t loss(m_t - targets_t + 1)``, the items being numbered through the views."""

    span: Span
    triplets: IntArray
    costs: Array
    targets: Array
    loss: Any  # a term with a value, a derivative and a conjugate for each margin

    is_costly, has_floor = False, True

    @property
    def count(self) -> int:
        """The number of comparisons."""
        return len(self.costs)

    @cached_property
    def at_zero(self) -> float:
        """The term at ``A = 0``."""
        return self.line(None, np.zeros((self.span.order, 1)))(1.0)[0]

    @property
    def as_list(self) -> Self:
        """The term with every triplet listed."""
        return self

    def times(self, factor: float) -> Self:
        """The term with every cost multiplied."""
        return self if factor == 1 else replace(self, costs=factor * self.costs)

    def sample(self, size: int) -> "ListedTerm":
        """About ``size`` of the triplets, weighted to stand for them all."""
        share = size / len(self.costs)
        kept = np.flatnonzero(np.random.default_rng(0).random(len(self.costs), np.float32) < share)
        triplets, costs, targets = self.triplets[kept], self.costs[kept], self.targets[kept]
        return replace(self, triplets=triplets, costs=costs / share, targets=targets)

    def mean_scatter(self) -> Array:
        """The mean of C (Eq. 6) over the triplets' edges, weighted by cost."""
        return self._mean_scatter

    @cached_property
    def _mean_scatter(self) -> Array:
        scatter = listed.scatter(self.span, self.triplets, self.costs, signs=(1.0, 1.0))
        return scatter / (2 * self.costs.sum() or 1)

    def margins(self, factor: Array) -> Array:
        """``<C_t, W W'>`` for every triplet."""
        return self._measured(factor)[0]

    @cached_property
    def _last_measured(self) -> list[tuple[Array, Array, float] | None]:
        return [None]

    def _measured(self, factor: Array) -> tuple[Array, float]:
        """The margins and their rounding error. A round asks three times at the same W."""
        last = self._last_measured[0]
        if last is None or not np.array_equal(last[0], factor):
            Z = self.span.embed(factor)
            margins, error = listed.margins(Z, self.triplets), self.span.margin_error(factor, Z)
            if self.count > sum(X.size for X in self.span.features):  # too many to keep
                return margins, error
            last = self._last_measured[0] = factor.copy(), margins, error
        return last[1].copy(), last[2]

    def value(self, factor: Array, minus: Array | None = None) -> float:
        """The term at ``A = W W'``, or at ``W W' - V V'`` for ``minus=V``."""
        if minus is None:
            return self.line(None, factor)(1.0)[0]
        margins = self.margins(factor) - self.margins(minus)
        return inner(self.costs, self.loss.value(margins - self.targets + 1))

    def line(self, start: Array | None, end: Array) -> Line:
        """The term at ``(1 - t) A_start + t A_end``. Margins are linear, so each t is cheap."""
        rates, shortfalls, loss = self._sure_margins(end), self.targets, self.loss
        if start is not None:
            margins = self._sure_margins(start)
            rates, shortfalls = rates - margins, shortfalls - margins
        if isinstance(loss, Hinge):
            return lambda t: listed.hinge_on_line(shortfalls, rates, self.costs, t, loss.squared)

        def smooth(t: float) -> tuple[float, float]:
            m = 1 - shortfalls + t * rates
            return inner(self.costs, loss.value(m)), inner(self.costs, rates * loss.derivative(m))

        return smooth

    def _sure_margins(self, factor: Array) -> Array:
        """Margins less their rounding error, so that none passes the corner by luck."""
        margins, error = self._measured(factor)
        margins -= error
        return margins

    def dual_point(self, point: DualPoint | Tangent) -> Array:
        """One multiplier per triplet."""
        if isinstance(point, Tangent) and point.listed is not None:
            u = self.dual_point(point._replace(listed=None))
            given = point.listed[: len(u)]
            u[: len(given)] = given
            return self.clip(u)
        if isinstance(point, Tangent):
            m = self.margins(point.factor) - self.targets + 1
            if point.width > 0 and self.loss == HINGE:
                return self.costs * np.clip(
                    (1 + _past_the_corner(point.width) - m) / point.width, 0, 1
                )
            return -self.costs * self.loss.derivative(m)
        if isinstance(point, Cuts):
            u = np.zeros(len(self.costs))
            for weight, source in zip(point.weights, point.sources, strict=True):
                # A mixed term's own list is the first part of its whole listing.
                u += weight * self.dual_point(source)[: len(u)]
            return self.clip(u)  # the weights' sum may round above 1
        return point

    def clip(self, u: Array) -> Array:
        """Move multipliers into the range of the loss's slopes."""
        if self.loss == HINGE:
            return np.clip(u, 0, self.costs)
        with np.errstate(all="ignore"):
            steepest, flattest = -self.loss.derivative(np.array([-1e100, 1e100]))
            low, high = np.fmin(flattest, 0) * self.costs, np.fmax(steepest, 0) * self.costs
        return np.where(self.costs > 0, np.clip(u, low, high), 0.0)

    def gains(self, u: Array) -> Array:
        """Each multiplier's own part of the dual: ``-inf`` outside its range."""
        with np.errstate(all="ignore"):
            conjugates = self.costs * self.loss.conjugate(-u / self.costs)
        conjugates = np.where(self.costs > 0, conjugates, np.where(u == 0, 0.0, np.inf))
        return (self.targets - 1) * u - np.where(np.isnan(conjugates), np.inf, conjugates)

    def plane(self, point: DualPoint | Tangent) -> Plane:
        """The lower bound that a dual point gives."""
        u = self.dual_point(point)
        matrix = listed.adjoint(self.span, self.triplets, u)
        return Plane(self.offset(u), matrix, float(np.abs(u).sum()))

    def offset(self, u: Array) -> float:
        """The sum of the gains."""
        if self.loss != HINGE:
            return float(self.gains(u).sum())
        feasible = u.min(initial=0) >= 0 and (u <= self.costs).all()
        return inner(self.targets, u) if feasible else -np.inf


@dataclass(frozen=True, eq=False)
class SweptTerm:
    """``cost * sum_t loss(m_t - target + 1)`` over :class:`AllTriplets`."""

    span: Span
    triplets: AllTriplets
    cost: float
    target: float
    loss: Hinge

    has_floor = True

    @property
    def count(self) -> int:
        """The number of comparisons."""
        return self.triplets.count

    @property
    def at_zero(self) -> float:
        """The term at ``A = 0``."""
        return self.cost * self.triplets.count * float(self.loss.value(np.array(1 - self.target)))

    @property
    def is_costly(self) -> bool:
        """Whether a sweep takes too long to spend several on a search along a line."""
        return self.triplets.n_distances > 200_000

    @cached_property
    def as_list(self) -> ListedTerm:
        """The same term with every triplet listed, for small sets."""
        return self._listing(self.triplets.to_triplets())

    def times(self, factor: float) -> Self:
        """The term with every cost multiplied."""
        return replace(self, cost=factor * self.cost)

    def sample(self, size: int) -> ListedTerm | None:
        """``size`` of the triplets, weighted to stand for them all, if that would be quicker."""
        if self.triplets.labels is None or self.triplets.n_distances < size:
            return None
        return self._listing(draw_triplets(self.triplets.labels, size))

    def _listing(self, triplets: Triplets) -> ListedTerm:
        items = triplets.indices([len(X) for X in self.span.features])
        costs = np.full(len(items), self.cost * (self.triplets.count / len(items)))
        return ListedTerm(self.span, items, costs, np.full(len(items), self.target), self.loss)

    def mean_scatter(self) -> Array:
        """The mean of C (Eq. 6) over the anchors and their galleries."""
        return swept.mean_scatter(self.span, self.triplets)

    def dual_point(self, point: DualPoint | Tangent) -> Cuts:
        """The point as weighted cuts."""
        return as_cuts(point)

    def ramp(self, width: float = 0.0) -> swept.Ramp:
        """The loss's slope. The squared hinge has no corner to round."""
        if self.loss.squared:
            return swept.Ramp(self.target, 0.5, np.inf)
        return swept.Ramp(self.target + _past_the_corner(width), width, 1.0)

    def value(self, factor: Array, minus: Array | None = None) -> float:
        """The term at ``A = W W'``, or at ``W W' - V V'`` for ``minus=V``."""
        Z = self.span.embed(factor if minus is None else np.hstack([factor, minus]))
        signs = np.where(np.arange(Z.shape[1]) < factor.shape[1], 1.0, -1.0)
        ramp = self._sure_ramp(factor, Z)
        return self.cost * swept.totals(self.span, self.triplets, Z, ramp, signs).loss(ramp)

    def line(self, start: Array | None, end: Array) -> Line:
        """The term at ``(1 - t) A_start + t A_end``. Each t costs a sweep."""

        def at(t: float) -> tuple[float, float]:
            t = min(max(t, 1e-12), np.inf if start is None else 1 - 1e-12)
            factor = mix(start, end, t)
            Z = self.span.embed(factor)
            ramp = self._sure_ramp(factor, Z)
            sums, G = swept.gradient(self.span, self.triplets, Z, ramp)
            # A column of Z times its gradient is twice the slope along that column's own square.
            slopes, split = np.einsum("ij,ij->j", Z, G) / 2, 0 if start is None else start.shape[1]
            slope = slopes[split:].sum() / t - (slopes[:split].sum() / (1 - t) if split else 0)
            return self.cost * sums.loss(ramp), self.cost * slope

        return at

    def _sure_ramp(self, factor: Array, Z: Array) -> swept.Ramp:
        """The loss, with its margin raised by rounding. A sweep expands the squared distances."""
        longest = float(np.einsum("ij,ij->i", Z, Z).max())
        error = self.span.margin_error(factor, Z) + 4 * EPSILON * longest
        return self.ramp()._replace(margin=self.target + error)

    def plane(self, point: DualPoint | Tangent) -> Plane:
        """The lower bound that a dual point gives."""
        cuts = as_cuts(point)
        feasible = (cuts.weights >= 0).all() and cuts.weights.sum() <= 1 + 1e-14
        offset, mass, matrix = 0.0, 0.0, np.zeros((self.span.order, self.span.order))
        for weight, source in zip(cuts.weights, cuts.sources, strict=True):
            if isinstance(source, Tangent):
                plane = self._kept_plane(source)
            else:
                plane = self.as_list.plane(self.as_list.clip(source))
            offset, matrix = offset + weight * plane.offset, matrix + weight * plane.matrix
            mass += weight * plane.mass
        return Plane(offset if feasible else -np.inf, matrix, mass)

    @cached_property
    def _last_plane(self) -> list[Any]:
        return [None]

    def _kept_plane(self, tangent: Tangent) -> Plane:
        """The certificate is usually of the last tangent, whose sweep need not be repeated."""
        last = self._last_plane[0]
        if last is None or not all(map(np.array_equal, last[0], cast(Any, tangent))):
            last = self._last_plane[0] = deepcopy(tangent), self._tangent_plane(tangent)
        return last[1]

    def _tangent_plane(self, tangent: Tangent) -> Plane:
        Z = self.span.embed(tangent.factor)
        sums, adjoint = swept.adjoint(self.span, self.triplets, Z, self.ramp(tangent.width))
        gain = self.target * sums.pull - (sums.squared_pull / 4 if self.loss.squared else 0)
        return Plane(self.cost * gain, self.cost * adjoint, self.cost * sums.pull)


@dataclass(frozen=True, eq=False)
class MixedTerm(SweptTerm):
    """All triplets, and a list of other comparisons beside them. In a listing those come first."""

    others: ListedTerm

    @property
    def count(self) -> int:
        return super().count + self.others.count

    @property
    def at_zero(self) -> float:
        return super().at_zero + self.others.at_zero

    def times(self, factor: float) -> Self:
        return replace(super().times(factor), others=self.others.times(factor))

    def value(self, factor: Array, minus: Array | None = None) -> float:
        return super().value(factor, minus) + self.others.value(factor, minus)

    def line(self, start: Array | None, end: Array) -> Line:
        first, second = super().line(start, end), self.others.line(start, end)

        def at(t: float) -> tuple[float, float]:
            (value, slope), (other_value, other_slope) = first(t), second(t)
            return value + other_value, slope + other_slope

        return at

    def _listing(self, triplets: Triplets) -> ListedTerm:
        own, others = super()._listing(triplets), self.others
        rows = own.triplets
        if others.triplets.shape[1] == 4:
            rows = rows.take([0, 1, 0, 2], axis=1)
        costs, targets = np.r_[others.costs, own.costs], np.r_[others.targets, own.targets]
        return ListedTerm(self.span, np.vstack([others.triplets, rows]), costs, targets, self.loss)

    def _tangent_plane(self, tangent: Tangent) -> Plane:
        own, others = super()._tangent_plane(tangent), self.others.plane(tangent)
        return Plane(own.offset + others.offset, own.matrix + others.matrix, own.mass + others.mass)


def triplet_term(
    span: Span, comparisons: Comparisons, gamma1: float, loss: Any
) -> ListedTerm | SweptTerm:
    """The term of any supervision. Only the hinges can be swept, so another loss lists them all."""
    comparisons = comparisons if isinstance(loss, Hinge) else comparisons.listed()
    costs = gamma1 * comparisons.weights
    others = ListedTerm(span, comparisons.items, costs, np.array(comparisons.targets), loss)
    if comparisons.unlisted is None:
        return others
    assert isinstance(loss, Hinge)
    sweep = span, comparisons.unlisted, gamma1, comparisons.margin, loss
    return MixedTerm(*sweep, others) if others.count else SweptTerm(*sweep)


def _past_the_corner(width: float) -> float:
    """Where a rounded hinge begins to pull. Centred on the corner, its error is of second order."""
    return min(width, 1.0) / 2


def mix(start: Array | None, end: Array, t: float) -> Array:
    """A factor of ``(1 - t) A_start + t A_end``, where ``None`` is the zero matrix."""
    if start is None:
        return np.sqrt(t) * end
    return np.hstack([np.sqrt(1 - t) * start, np.sqrt(t) * end])
