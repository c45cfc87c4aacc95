"""The triplet term made smooth, for one round of the proximal solver.

Adding ``-(u_t - u0_t)^2 / (2 s c_t)`` to the dual turns the primal's hinge into an envelope whose
slope is ``clip(u0_t + s c_t (1 - m_t), 0, c_t)``, where s is the sharpness. That slope at the
envelope's minimum is the next u. A loss that is smooth already is its own envelope.

Each envelope is a function ``Z -> (value, gradient)`` with these members:

``folded``
    A matrix whose inner product with A is still to be subtracted from that value.
``curvature()``
    ``sum_t h_t (C_ij + C_ik)`` and ``sum_t h_t``, ``h_t`` being the second derivative in ``m_t``.
``slopes(W)``
    The dual point at W, and by how much the value there fell short of the whole envelope's.
``plane(point)``
    That point's lower bound.
``movement``
    How far the margins had moved by then.
``roughen()``
    The hinges' only: from now on Z comes from the span that this returns, in float32.
"""

from collections.abc import Callable

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx._utils.threads import compiled
from rpsa_cvx.model.losses import Hinge
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent, as_cuts
from rpsa_cvx.rpsa.operators import lanes, listed, swept
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, MixedTerm, Plane, SweptTerm

_SHARPEST_SWEEP = 1e5  # beyond it the sweep's prefix sums lose too many digits
# The movement is this quantile over so many margins: a few outliers should not widen the band.
_WATCHED, _MOVEMENT_QUANTILE = 10_000, 0.99
# Triplets cross the curved part as W moves, so those beside it count for this share of those on
# it, and for a few triplets even when none is on it.
_BESIDE, _FEW = 0.1, 10
_HALF_MARGIN = 0.5  # a smooth loss's curvature is averaged over this far to either side


class HingeEnvelope:
    """For listed triplets. Only those within ``band`` of the envelope's curved part are visited.

    Of the others, the satisfied ones add nothing and the violated ones are linear in A.
    """

    def __init__(
        self, term: ListedTerm, factor: Array, u: Array, plane: Plane, sharpness: float, band: float
    ) -> None:
        assert isinstance(term.loss, Hinge)
        self.term, self.cap, self.movement, self._rough = term, term.loss.cap, 0.0, False
        if term.loss.squared:
            centre, sharpness = np.zeros_like(u), 2.0
        else:
            centre = u
        self._ramps = term.targets, centre, term.costs, sharpness, self.cap
        margins = term.margins(factor)
        self._sampled = slice(None, None, len(u) // _WATCHED + 1)
        self._sampled_margins = margins[self._sampled].copy()
        self.sides, unfolded = _classify(margins, *self._ramps, band, u)
        self.near = near = np.flatnonzero(self.sides == 0)
        self.triplets, self.costs = term.triplets.take(near, axis=0), term.costs[near]
        self._zeros: Callable[..., Array] = lanes.zeros
        self._rows_in_Z, self.sharpness = self.triplets, sharpness
        self.offsets = centre[near] / self.costs + self.sharpness * term.targets[near]
        positions = self.offsets - self.sharpness * margins[near]
        self._curved = (positions > 0) & (positions < self.cap)
        self.folded: Array | float = 0.0
        if self.sides.max(initial=0) > 0:  # few multipliers differ from the folded ones
            self.folded = plane.matrix - listed.adjoint(term.span, term.triplets, unfolded)

    def __call__(self, Z: Array) -> tuple[float, Array]:
        ramps = self.costs, self.offsets, self.sharpness, self.cap
        value, gradient = listed.envelope(Z, self._rows_in_Z, *ramps, self._zeros)
        return value / self.sharpness, gradient

    def roughen(self) -> Span:
        visited = np.zeros(self.term.span.n_items, dtype=bool)
        visited[self.triplets] = True
        self._rows_in_Z = (np.cumsum(visited, dtype=self.triplets.dtype) - 1)[self.triplets]
        self._rough, self._zeros = True, lanes.Scratch()
        return self.term.span.in_float32(visited)

    def curvature(self) -> tuple[Array, float]:
        beside = _BESIDE * min(1.0, (self._curved.sum() + _FEW) / (len(self._curved) + 1))
        second = self.sharpness * self.costs * np.where(self._curved, 1.0, beside)
        if self._rough:
            return 2 * second.sum() * self.term.mean_scatter(), float(second.sum())
        return _listed_curvature(self.term, self.triplets, second)

    def slopes(self, factor: Array) -> tuple[Array, float]:
        margins = self.term.margins(factor)
        moved = np.abs(margins[self._sampled] - self._sampled_margins)
        self.movement = float(np.quantile(moved, _MOVEMENT_QUANTILE)) if len(moved) else 0.0
        return _slopes(margins, *self._ramps, self.sides)

    def plane(self, point: DualPoint) -> Plane:
        u = self.term.dual_point(point)
        visited = listed.adjoint(self.term.span, self.triplets, u[self.near])
        return Plane(self.term.offset(u), self.folded + visited, float(u.sum()))


class SmoothEnvelope:
    """For listed triplets under a user's smooth loss."""

    folded = movement = 0.0

    def __init__(self, term: ListedTerm, factor: Array) -> None:
        self.term, self.factor, self.plane = term, factor, term.plane

    def __call__(self, Z: Array) -> tuple[float, Array]:
        term = self.term
        m = listed.margins(Z, term.triplets) - term.targets + 1
        with np.errstate(all="ignore"):  # a trial step may go far; the line search rejects it
            u, value = -term.costs * term.loss.derivative(m), inner(term.costs, term.loss.value(m))
        return value, _pull(term, Z, u)

    def curvature(self) -> tuple[Array, float]:
        term = self.term
        m = term.margins(self.factor) - term.targets + 1
        second = term.loss.derivative(m + _HALF_MARGIN) - term.loss.derivative(m - _HALF_MARGIN)
        return _listed_curvature(term, term.triplets, term.costs * second)

    def slopes(self, factor: Array) -> tuple[Array, float]:
        return self.term.dual_point(Tangent(factor)), 0.0


class SweptEnvelope:
    """For all triplets. There is no room for u0, so it is zero and the sharpness does the work."""

    folded = movement = 0.0

    def __init__(self, term: SweptTerm, sharpness: float) -> None:
        self.term, self.ramp, self.plane = term, term.ramp(1 / sharpness), term.plane
        self._last: tuple[Array, swept.Sums, Array] | None = None

    def __call__(self, Z: Array) -> tuple[float, Array]:
        if self._last is None or not np.array_equal(Z, self._last[0]):
            self._last = Z, *swept.gradient(self.term.span, self.term.triplets, Z, self.ramp)
        _, sums, gradient = self._last
        return self.term.cost * sums.loss(self.ramp), self.term.cost * gradient

    def roughen(self) -> Span:
        return self.term.span.in_float32(np.ones(self.term.span.n_items, dtype=bool))

    def curvature(self) -> tuple[Array, float]:
        assert self._last is not None
        total = self.term.cost * (self._last[1].on_ramp + 1) / self.ramp.width
        return 2 * total * self.term.mean_scatter(), total

    def slopes(self, factor: Array) -> tuple[Cuts, float]:
        return as_cuts(Tangent(factor, self.ramp.width)), 0.0


class SoftmaxEnvelope:
    """The softmax loss is smooth already."""

    folded = movement = 0.0

    def __init__(self, term: SoftmaxTerm) -> None:
        self.term, self.plane, self._pull = term, term.plane, 0.0

    def __call__(self, Z: Array) -> tuple[float, Array]:
        value, self._pull, gradient = self.term.gradient(Z)
        return value, gradient

    def curvature(self) -> tuple[Array, float]:
        return self._pull * self.term.mean_scatter(), self._pull / 2

    def slopes(self, factor: Array) -> tuple[Cuts, float]:
        return as_cuts(Tangent(factor)), 0.0


class MixedEnvelope:
    """For all triplets beside a list of other comparisons, which do have a centre."""

    folded = movement = 0.0

    def __init__(
        self, term: MixedTerm, factor: Array, point: DualPoint, plane: Plane, sharpness: float
    ) -> None:
        self.plane, self.swept = term.plane, SweptEnvelope(term, sharpness)
        u = term.others.dual_point(point)
        self.listed = HingeEnvelope(term.others, factor, u, plane, sharpness, band=np.inf)

    def __call__(self, Z: Array) -> tuple[float, Array]:
        (value, gradient), (other_value, other_gradient) = self.swept(Z), self.listed(Z)
        return value + other_value, gradient + other_gradient

    def curvature(self) -> tuple[Array, float]:
        (scatter, total), (other, other_total) = self.swept.curvature(), self.listed.curvature()
        return scatter + other, total + other_total

    def slopes(self, factor: Array) -> tuple[Cuts, float]:
        return as_cuts(Tangent(factor, self.swept.ramp.width, self.listed.slopes(factor)[0])), 0.0


Envelope = HingeEnvelope | SmoothEnvelope | SweptEnvelope | SoftmaxEnvelope | MixedEnvelope


def envelope_of(
    term: ListedTerm | SweptTerm | SoftmaxTerm,
    factor: Array,
    point: DualPoint,
    plane: Plane,
    sharpness: float,
    band: float,
) -> Envelope:
    """The envelope that suits a term, at the iterate ``factor`` and around the dual ``point``."""
    if isinstance(term, SoftmaxTerm):
        return SoftmaxEnvelope(term)
    if isinstance(term, MixedTerm):
        return MixedEnvelope(term, factor, point, plane, min(sharpness, _SHARPEST_SWEEP))
    if isinstance(term, SweptTerm):
        return SweptEnvelope(term, min(sharpness, _SHARPEST_SWEEP))
    if isinstance(term.loss, Hinge):
        return HingeEnvelope(term, factor, term.dual_point(point), plane, sharpness, band)
    return SmoothEnvelope(term, factor)


def _pull(term: ListedTerm, Z: Array, u: Array) -> Array:
    """With no sharpness and offsets of 1, each triplet pulls with exactly its cost."""
    return listed.envelope(Z, term.triplets, u, np.ones(len(u)), 0.0, 1.0)[1]


def _listed_curvature(term: ListedTerm, triplets: IntArray, second: Array) -> tuple[Array, float]:
    return listed.scatter(term.span, triplets, second, signs=(1.0, 1.0)), float(second.sum())


@compiled
def _classify(
    margins: Array,
    targets: Array,
    centre: Array,
    costs: Array,
    s: float,
    cap: float,
    band: float,
    u: Array,
) -> tuple[IntArray, Array]:
    """-1 for the clearly satisfied, 1 for the clearly violated; and u less what those 1s pull."""
    sides, unfolded = np.empty(len(costs), np.int8), np.empty(len(costs))
    for t in range(len(costs)):
        x = centre[t] / costs[t] + s * (targets[t] - margins[t]) if costs[t] > 0 else 0.0
        violated, satisfied = x > cap + s * band, (x < -s * band) | (costs[t] == 0)
        sides[t] = np.int8(violated) - np.int8(satisfied)
        unfolded[t] = u[t] - (costs[t] if violated else 0.0)
    return sides, unfolded


@compiled
def _slopes(
    margins: Array,
    targets: Array,
    centre: Array,
    costs: Array,
    s: float,
    cap: float,
    sides: IntArray,
) -> tuple[Array, float]:
    u, missed = np.empty(len(costs)), 0.0
    for t in range(len(costs)):
        x = centre[t] / costs[t] + s * (targets[t] - margins[t]) if costs[t] > 0 else 0.0
        v = min(max(x, 0.0), cap)
        assumed = v if sides[t] == 0 else (1.0 if sides[t] > 0 else 0.0)
        u[t] = costs[t] * assumed  # the multipliers that W was fitted to, so that the two agree
        missed += costs[t] * (v - assumed) * (x - (v + assumed) / 2)
    return u, missed / s
