"""The primal and the dual in working coordinates, and the searches that tighten them.

    primal(A) = 1/2 |A - A0|^2 + <B, A> + triplet term(A),               A = W W'
    dual(u)   = offset(u) - 1/2 |(sum_t u_t C_t - B + A0)_+|^2 + 1/2 |A0|^2

B holds the pairs and the trace penalty. For the paper's problem, A0 = 0 and offset(u) = sum_t u_t.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.linalg import (
    EPSILON,
    inner,
    minimize_convex,
    orthogonal_factor,
    positive_eigenpairs,
)
from rpsa_cvx.rpsa.cuts import DualPoint, shrunk
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import Plane, mix
from rpsa_cvx.solving.monitor import Bound


@dataclass(frozen=True, eq=False)
class Objective:
    """What the fast solvers see of a problem. Matrices are R x R, and factors R x r."""

    span: Span
    term: Any  # one of the triplet terms: listed, swept, softmax or coupled
    pairs: IntArray
    pair_costs: Array
    trace_penalty: float
    prior: Array | None

    @cached_property
    def B(self) -> Array:
        """``gamma2 sum C`` over the pairs, plus the trace penalty times I."""
        pairs = listed.scatter(self.span, self.pairs, self.pair_costs, signs=(1.0,))
        return pairs + self.trace_penalty * np.eye(self.span.order)

    @cached_property
    def linear(self) -> Array:
        """``B - A0``: all of the objective that is linear in A."""
        return self.B if self.prior is None else self.B - self.prior

    @cached_property
    def constant(self) -> float:
        """``1/2 |A0|^2``."""
        return 0.0 if self.prior is None else inner(self.prior, self.prior) / 2

    @property
    def zero(self) -> Array:
        """A factor of the zero matrix."""
        return np.zeros((self.span.order, 1))

    def times(self, factor: float) -> Self:
        """The objective with all but its quadratic multiplied."""
        weights: Any = {
            "pair_costs": factor * self.pair_costs,
            "trace_penalty": factor * self.trace_penalty,
        }
        return replace(self, term=self.term.times(factor), **weights)

    def lagrangian(self, factor: Array, plane: Plane) -> float:
        """The objective at ``W W'``, with a plane in place of the triplet term."""
        linear = inner(factor, (self.linear - plane.matrix) @ factor)
        return self.curved(factor) + linear + plane.offset + self.constant

    def curved(self, factor: Array) -> float:
        """``1/2 |W W'|^2``: all of the objective that is neither linear nor a triplet's."""
        gram = factor.T @ factor
        return inner(gram, gram) / 2

    def frobenius_and_linear(self, A: Array) -> float:
        """``1/2 |A|^2 + <B - A0, A>``, the part of Eq. 8 that is quadratic in A."""
        return inner(A, A) / 2 + inner(self.linear, A)

    def pair_term(self, factor: Array) -> float:
        """``<B, W W'>``, as a sum of squares so that it cannot round below zero."""
        trace = self.trace_penalty * inner(factor, factor)
        if not len(self.pairs):
            return trace
        distances = listed.margins(self.span.embed(factor), self.pairs[:, [0, 0, 1]].copy())
        return inner(self.pair_costs, distances) + trace

    def primal(self, factor: Array) -> float:
        """The objective of Eq. 8 at ``A = W W'``."""
        away = self._from_prior(factor)
        return inner(away, away) / 2 + self.pair_term(factor) + self.term.value(factor)

    def dual(self, plane: Plane) -> float:
        """The negative of Eq. 11, with X at its optimum (Eq. 12).

        Each eigenvalue is first raised by its rounding error, or on badly scaled data that error
        could pass for a proof.
        """
        if self._is_idle(plane) or plane.offset == -np.inf:
            return plane.offset
        values = np.linalg.eigvalsh(plane.matrix - self.linear) + self.rounding(plane)
        return plane.offset + self.constant - float(np.sum(np.maximum(values, 0) ** 2)) / 2

    def rounding(self, plane: Plane) -> float:
        """The error to expect in an eigenvalue of ``sum_t u_t C_t - B``."""
        # The features' offsets cancel in both sums. The items' own errors average out, but the
        # rounding of the totals does not. Both constants cover the worst seen on random problems.
        weight = max(abs(plane.offset), plane.mass) + self.pair_costs.sum()
        cancelled = weight * self.span.squared_offset * max(4 / np.sqrt(self.span.n_items), 0.25)
        sizes = np.linalg.norm(plane.matrix) + np.linalg.norm(self.linear)
        return EPSILON * float(sizes + cancelled)

    def resolution(self, plane: Plane, factor: Array) -> float:
        """About the least ``primal - dual`` that float64 can certify near these points."""
        rounding = self.rounding(plane)
        return (
            rounding * inner(factor, factor) + rounding**2 / 2 + 100 * EPSILON * abs(plane.offset)
        )

    def best_primal(self, factor: Array, accuracy: float, start: Array | None = None) -> Bound:
        """The best multiple of ``W W'``, or the best point on the segment from ``start`` to it.

        On nearly separable data a margin just short of 1 costs far more than it should, and a
        slightly larger A removes that cost.
        """
        origin = self.zero if start is None else start
        away = self._from_prior(origin)
        step = factor @ factor.T - origin @ origin.T
        pairs = 0.0 if start is None else self.pair_term(start)
        pair_rate, triplets = self.pair_term(factor) - pairs, self.term.line(start, factor)
        curvature = inner(step, step)

        def along(t: float) -> tuple[float, float]:
            value, slope = triplets(t)
            here = away + t * step
            value += inner(here, here) / 2 + pairs + t * pair_rate
            return value, slope + inner(here, step) + pair_rate

        if start is None:
            t, value = minimize_convex(along, np.inf, curvature, accuracy)
        else:  # the best point of a segment may lie anywhere on it
            t, value = minimize_convex(along, 1.0, curvature, accuracy, stride=1.0)
        best = mix(start, factor, t)
        return Bound(value, best if start is None else orthogonal_factor(best, smallest=1e-7))

    def best_dual(self, point: DualPoint, plane: Plane, accuracy: float) -> Bound:
        """The best multiple ``a u`` with ``0 <= a <= 1``.

        On badly scaled data a small error in u makes a large eigenvalue, which a slightly smaller
        u pushes back below zero. Each round holds the eigenvectors fixed, which leaves the
        eigenvalues linear in a and overestimates the dual, and moves to that model's maximum.
        """
        if self._is_idle(plane):
            return Bound(plane.offset, point)
        if not self.term.has_floor:  # a smaller u proves nothing of a loss that can be negative
            return Bound(self.dual(plane), point)
        rounding, a = self.rounding(plane), 1.0
        best_a, best = 1.0, -np.inf
        for _ in range(20):
            values, vectors = positive_eigenpairs(a * plane.matrix - self.linear, -rounding)
            values += rounding
            value = a * plane.offset - inner(values, values) / 2
            if value > best:
                best_a, best = a, value
            rates = np.einsum("ij,ij->j", vectors, plane.matrix @ vectors)
            a, hope = _best_scale(plane.offset, values - a * rates, rates, accuracy / 10)
            if not hope > best + accuracy:
                break
        return Bound(best + self.constant, shrunk(point, best_a))

    def _is_idle(self, plane: Plane) -> bool:
        """Whether only -B is left, which has no positive eigenvalue however it rounds."""
        return self.prior is None and not plane.matrix.any()

    def _from_prior(self, factor: Array) -> Array:
        return factor @ factor.T if self.prior is None else factor @ factor.T - self.prior


def _best_scale(offset: float, values: Array, rates: Array, accuracy: float) -> tuple[float, float]:
    """Maximise ``a offset - 1/2 |(values + a rates)_+|^2`` over ``0 <= a <= 1``."""

    def negative(a: float) -> tuple[float, float]:
        positive = np.maximum(values + a * rates, 0)
        return inner(positive, positive) / 2 - a * offset, inner(positive, rates) - offset

    a, value = minimize_convex(negative, 1.0, 0.0, accuracy)
    return a, -value
