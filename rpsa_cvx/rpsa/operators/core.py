"""What RPSA's fast operators hold of any formulation::

    triplet term(A) + <B, A> + q/2 |A - A0|^2 + b LogDet(A),        A = W W'

The last two are least, beside a linear function, where A has that function's eigenvectors. So the
minimum in the dual is one scalar problem for each eigenvalue.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON, inner, orthogonal_factor, psd_factor, share, symmetric
from rpsa_cvx.fast.core import Core, Multipliers, Plane
from rpsa_cvx.model.formulation import Point
from rpsa_cvx.model.regularizers import LOG_DET, barrier_minimiser
from rpsa_cvx.rpsa.cuts import Cuts, shrunk, with_factors
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.operators.coupled import CoupledTerm
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.solving.scorer import read_answer


class RPSACore(Core):
    """Its working point is a factor W in span-reduced coordinates.

    Attributes
    ----------
    quadratic, barrier : float
        The q and the b.
    linear, constant
        The affine part of those two terms.
    """

    problem: RPSAFormulation

    def __init__(self, problem: RPSAFormulation, objective: Objective) -> None:
        self.objective, self.span, self.term = objective, objective.span, objective.term
        prior = None if problem.prior is None else self.span.restrict_matrix(problem.prior)
        model = replace(problem.model, views=self.span.features, prior=prior)
        super().__init__(problem, model, problem.other_penalties(LOG_DET))
        self.has_floor = self.term.has_floor
        self.quadratic, self.barrier = problem.curvature, problem.penalty.weight_of(LOG_DET)
        self.inverse: Any
        self.inverse, self.log_prior = LOG_DET.affine_part(model) if self.barrier else (0.0, 0.0)
        self.centre = 0.0 if prior is None else prior
        self.linear = self.barrier * self.inverse - self.quadratic * self.centre
        self.constant = self.barrier * self.log_prior + self.quadratic * np.sum(self.centre**2) / 2

    def enter(self, point: Point) -> Array:
        assert point.factor is not None
        return self.span.restrict(point.factor)

    def leave(self, working: Array) -> tuple[tuple[Array, ...], Array]:
        factor = orthogonal_factor(working)
        return self.span.split(self.span.lift(factor)), factor.T @ factor

    def nearest(self, x: Array) -> Array:
        return psd_factor(symmetric(x))

    def arguments(self, summands: Any, working: Array) -> dict[str, Array]:
        return dict.fromkeys((s.name for s in summands), symmetric(working @ working.T))

    def value(self, working: Array) -> float:
        value = self._spectral(working @ working.T, self.centre, working)
        if value == np.inf:
            return value
        return value + self.objective.pair_term(working) + self.term.value(working)

    def _spectral(self, A: Array, centre: Any, factor: Array | None = None) -> float:
        value = self.quadratic * inner(A - centre, A - centre) / 2
        if not self.barrier:
            return value
        values = (
            np.linalg.eigvalsh(symmetric(A)) if factor is None else np.linalg.svdvals(factor) ** 2
        )
        if len(values) < len(A) or values.min() <= 0:
            return np.inf
        return value + self.barrier * (
            inner(self.inverse, A) + self.log_prior - np.log(values).sum()
        )

    def value_outside(self, x: Array) -> float:
        problem, working = self.problem, self.span.restrict_matrix(symmetric(x))
        positive, negative = psd_factor(working), psd_factor(-working)
        pairs = replace(self.objective, trace_penalty=0.0).pair_term
        value = self._spectral(x, 0.0 if problem.prior is None else problem.prior)
        value += (
            pairs(positive) - pairs(negative) + self.objective.trace_penalty * float(np.trace(x))
        )
        return value + self.term.value(positive, minus=negative)

    def working_point(self, point: Any) -> Any:
        """The triplets' part of a dual point, with its cuts in working coordinates."""
        point = point.get("cuts", point.get("loss")) if isinstance(point, dict) else point
        span, order = self.span, self.problem.n_features
        return with_factors(
            point, lambda W: span.restrict(W) if len(W) == order > span.order else W
        )

    def read(self, point: Any) -> tuple[Multipliers | None, float]:
        given, own, term = (
            point if isinstance(point, dict) else {},
            self.working_point(point),
            self.term,
        )
        if isinstance(own, Cuts):
            infeasibility = max(0.0, -own.weights.min(initial=0), own.weights.sum() - 1)
        elif isinstance(term, CoupledTerm):  # without a conjugate, u alone proves nothing
            return None, 0.0
        else:
            u, listing = read_answer(own, "u", (self.problem.n_rows,)), term.as_list
            own = listing.clip(u)
            infeasibility = share(np.abs(u - own).max(), max(listing.costs.max(), np.abs(u).max()))
        multipliers = {"loss": term.dual_point(own)}
        for name in (piece.summand.name for piece in self.pieces):
            Y = given.get(name, self.zeros())
            multipliers[name] = Y if len(Y) == self.span.order else self.span.restrict_matrix(Y)
        return multipliers, float(infeasibility)

    def plane(self, multipliers: Multipliers) -> Plane:
        return self.term.plane(multipliers["loss"])

    def _slack(self, plane: Plane, pull: Array) -> tuple[Array, float]:
        """All that is linear in A, and the error to expect in its eigenvalues."""
        slack = self.objective.B + self.linear - plane.matrix + symmetric(pull)
        others = self.objective.B + self.linear - self.objective.linear
        rounding = EPSILON * float(np.linalg.norm(pull) + np.linalg.norm(others))
        return slack, self.objective.rounding(plane) + rounding

    def least(self, plane: Plane, pull: Array) -> float:
        if not (plane.matrix.any() or pull.any() or np.any(self.linear)):
            return plane.offset  # B alone has no negative eigenvalue, however it rounds
        slack, rounding = self._slack(plane, pull)
        c = np.linalg.eigvalsh(slack) - rounding
        a = barrier_minimiser(self.quadratic, self.barrier, c)
        if not np.isfinite(a).all() or (self.barrier and not a.all()):
            return -np.inf
        logs = self.barrier * np.log(a).sum() if self.barrier else 0.0
        return float(plane.offset + self.constant + self.quadratic / 2 * (a @ a) + c @ a - logs)

    def excesses(self, plane: Plane, pull: Array) -> list[Array]:
        if self.quadratic or self.barrier:
            return []
        slack, rounding = self._slack(plane, pull)
        room = 4 * (rounding + EPSILON * np.linalg.norm(slack)) * np.eye(len(slack))
        negative = psd_factor(-slack)
        return [slack - room, -negative @ negative.T - room]

    def shrunk(self, multipliers: Multipliers, share: float) -> Multipliers:
        return {name: shrunk(Y, share) for name, Y in multipliers.items()}

    def dual_point(self, multipliers: Multipliers, plane: Plane) -> Any:
        span, point = self.span, multipliers["loss"]
        others = {p.summand.name: multipliers[p.summand.name] for p in self.pieces}
        if self.barrier and not self.opaque:
            c, vectors = np.linalg.eigh(self._slack(plane, sum(others.values(), self.zeros()))[0])
            a = barrier_minimiser(self.quadratic, self.barrier, c)
            others[LOG_DET.name] = self.barrier * (self.inverse - vectors / a @ vectors.T)
        if self.problem.can_be_listed:  # the literal scorer knows nothing of working coordinates
            point = with_factors(point, span.lift)
            others = {name: span.lift_matrix(Y) for name, Y in others.items()}
        if isinstance(self.term, CoupledTerm):
            point, others = self.term.multipliers(multipliers["loss"])[1], others | {"cuts": point}
        return {"loss": point, **others} if others else point

    def written(self, x: Any) -> tuple[Any, dict[str, Any]]:
        return cp.sum(cp.multiply(replace(self.objective, trace_penalty=0.0).B, x)), {}
