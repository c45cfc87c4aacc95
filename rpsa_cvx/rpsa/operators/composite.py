"""Any formulation in working coordinates, read through its terms' fast faces.

    primal(A)  = h(A) + sum_k g_k(A) + <B, A> + triplet term(A)
    dual(u, Y) = offset(u) - sum_k g_k*(Y_k) + min over PSD A of h(A) + <sum_k Y_k - M, A>
    M          = sum_t u_t C_t - B

h gathers all that depends on the eigenvalues alone, and each g_k has a prox and a conjugate. If any
term has neither face, a conic solver finds the minimum in the dual, with every term inside it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON, best_share, inner, psd_factor, symmetric
from rpsa_cvx.rpsa.cuts import DualPoint, Split, shrunk
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.solving.scorer import Dual
from rpsa_cvx.terms import spectral
from rpsa_cvx.terms.base import Sum
from rpsa_cvx.terms.faces import EigenvalueFace, ProxFace
from rpsa_cvx.terms.model import Model
from rpsa_cvx.terms.written import CONIC_ACCURACY, Written

MAX_CONIC_ORDER = 200
_INSIDE = 1 - 1e-11  # a multiplier on the edge of its conjugate's domain may round across it


class Composite:
    """The regulariser and the constraints, beside the triplets and pairs of ``objective``.

    Attributes
    ----------
    face : EigenvalueFace
        The function h.
    proxes : list of ProxFace
    unknown : Written or None
        The terms that only cvxpy knows.
    conic_accuracy : float
        Of the lower bound, if there are such terms. A solver sets it well below its tolerance.
    """

    def __init__(self, objective: Objective, penalty: Sum, limits: Sum, model: Model) -> None:
        self.objective, self.order = objective, objective.span.order
        self.face, self.proxes = EigenvalueFace(), list[ProxFace]()
        self.conic_accuracy = CONIC_ACCURACY
        self._terms = penalty, limits, model
        self._slack_limits = [name for name, _, _ in limits.named()]
        unknown = [Sum.of(None), Sum.of(None)]
        for role, terms in enumerate((penalty, limits)):
            for name, weight, term in terms.named():
                if not weight:
                    continue
                if face := term.eigenvalue_face(model):
                    self.face = self.face.plus(face, weight, name)
                elif prox := term.prox_face(model):
                    self.proxes.append(prox.times(weight))
                else:
                    unknown[role] += Sum((weight,), (term,))
        self.unknown = (
            self._write(unknown[0], unknown[1], model) if any(s.terms for s in unknown) else None
        )

    def _write(self, penalty: Sum, limits: Sum, model: Model) -> Written:
        if self.order > MAX_CONIC_ORDER:
            raise TooLargeError(
                f"a term that only cvxpy knows needs A of order at most {MAX_CONIC_ORDER}, not "
                f"{self.order:,}; reduce the features, or make it a variants.ProxTerm"
            )
        return Written(cp.Variable((self.order,) * 2, symmetric=True), penalty, limits, model)

    def regularizer(self, A: Array) -> float:
        """``h(A) + sum_k g_k(A)`` for a symmetric A, whether or not it meets the constraints."""
        values: Array = np.linalg.eigvalsh(A).astype(np.float64)
        values[np.abs(values) <= self.order * EPSILON * np.abs(values).max()] = 0
        total = spectral.value(self.face, values) + float(np.sum(self.face.linear * A))
        total += sum(prox.value(A) for prox in self.proxes)
        return total + (self.unknown.value(A) if self.unknown else 0.0)

    def within_limits(self, factor: Array) -> Array:
        """A factor beside this one whose eigenvalues and trace are within their bounds."""
        if self.face.largest < np.inf:
            left, lengths, _ = np.linalg.svd(factor, full_matrices=False)
            factor = left * np.minimum(lengths, np.sqrt(_INSIDE * self.face.largest))
        trace, allowed = inner(factor, factor), _INSIDE * self.face.trace
        return factor * np.sqrt(allowed / trace) if trace > allowed else factor

    def feasible(self, factor: Array) -> Array:
        """The factor of a feasible point beside ``W W'``."""
        factor = self.within_limits(factor)
        if self.unknown is None or self.unknown.is_feasible(factor @ factor.T):
            return factor
        nearest = self._whole.nearest(factor @ factor.T, also=[self._whole.variable >> 0])
        return self.within_limits(psd_factor(nearest))

    def primal(self, factor: Array) -> float:
        """The objective at ``W W'``, or infinity if that breaks a constraint."""
        A = symmetric(factor @ factor.T)
        if self.face.is_limited:
            values = np.linalg.svdvals(factor) ** 2
            if values[0] > self.face.largest or values.sum() > self.face.trace:
                return np.inf
        if self.unknown and not self.unknown.is_feasible(A):
            return np.inf
        value = self.regularizer(A) + self.objective.pair_term(factor)
        return value + self.objective.term.value(factor) if value < np.inf else np.inf

    def dual(
        self,
        point: DualPoint,
        plane: Plane,
        multipliers: Sequence[Array] = (),
        max_time: float | None = None,
    ) -> Dual:
        """The best bound between these multipliers and some that leave the minimum finite."""
        if plane.offset == -np.inf:
            return Dual(-np.inf, Split(point))
        if self.unknown:
            return self._conic_dual(point, plane, max_time)
        given = list(multipliers) or self._interior
        rounding = self.objective.rounding(plane)

        def at(share: float) -> Dual:
            Ys = [share * Y + (1 - share) * Y0 for Y, Y0 in zip(given, self._interior, strict=True)]
            slack = self.objective.B + self.face.linear - share * plane.matrix + sum(Ys)
            values = np.linalg.eigvalsh(symmetric(slack)).astype(np.float64)
            # Without pull the slack is a sum of positive semi-definite parts, however it rounds.
            lowered = values - rounding if share and plane.mass else _snapped(values, rounding)
            least = spectral.minimize(self.face, lowered)
            value = share * plane.offset + least.value
            value -= sum(
                prox.conjugate(_INSIDE * Y) for prox, Y in zip(self.proxes, Ys, strict=True)
            )
            named = dict.fromkeys(self._slack_limits, 0.0) | least.multipliers
            return Dual(value, Split(point, tuple(Ys)), multipliers=named or None)

        share = best_share(lambda share: at(share).value)[0]
        best = at(share)
        kept = Split(shrunk(point, share), best.point.terms)
        return Dual(best.value, kept, multipliers=best.multipliers)

    @cached_property
    def _interior(self) -> list[Array]:
        """Each g_k's slope at the identity. For a norm of rows or entries it is definite."""
        identity = np.eye(self.order)
        slopes = [(identity - prox.prox(identity, 1e-3)) / 1e-3 for prox in self.proxes]
        return [0.99 * slope for slope in slopes]

    @cached_property
    def _whole(self) -> Written:
        return self._write(*self._terms)

    @cached_property
    def _minorant(self) -> tuple[Any, Any, Any]:
        """The problem with one plane for the triplets. Its positive part shrinks u where needed."""
        A, offset, matrix = self._whole.variable, cp.Parameter(), cp.Parameter((self.order,) * 2)
        objective = self._whole.penalty + cp.sum(cp.multiply(self.objective.B, A))
        objective += cp.pos(offset - cp.sum(cp.multiply(matrix, A)))
        return (
            cp.Problem(cp.Minimize(objective), [A >> 0, *self._whole.constraints]),
            offset,
            matrix,
        )

    def _conic_dual(self, point: DualPoint, plane: Plane, max_time: float | None) -> Dual:
        problem, offset, matrix = self._minorant
        offset.value, matrix.value = plane.offset, plane.matrix
        value = self._whole.minimum(problem, self.conic_accuracy, max_time)
        value -= self.conic_accuracy * abs(value)
        return Dual(value, Split(point), multipliers=self._whole.multipliers())


def _snapped(values: Array, rounding: float) -> Array:
    return np.where(np.abs(values) <= rounding, 0.0, values)
