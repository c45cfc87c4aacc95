"""A scorer from the fast operators, for problems that are too large to be read literally."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner, psd_factor, share, symmetric
from rpsa_cvx.rpsa.cuts import Cuts, of_triplets
from rpsa_cvx.rpsa.literal import Factor, RPSAScorer
from rpsa_cvx.solving.scorer import Dual, Primal, read_answer
from rpsa_cvx.terms.written import CONIC_CAVEAT

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.problem import RPSAProblem


class FastScorer(RPSAScorer):
    """It recomputes both bounds, but a fault in an operator would mislead it and a solver alike."""

    problem: "RPSAProblem"
    independent = False

    def __init__(self, problem: "RPSAProblem") -> None:
        super().__init__(problem)
        if problem.is_variant and "composite" not in problem.capabilities:
            self.refusal = (
                "only the oracle can read these terms, and the problem is too large for it"
            )
        elif problem.is_variant and problem.composite.unknown:
            self.caveat = CONIC_CAVEAT

    def primal(self, answer: Any) -> Primal:
        problem, (A, W, smallest) = self.problem, self._read(answer)
        if problem.is_variant:
            W = problem.span.lift(problem.composite.feasible(problem.span.restrict(W)))
            upper = problem.composite.primal(problem.span.restrict(W))
        else:
            upper = self.value(W @ W.T)
        plain = isinstance(answer, Factor) and not problem.is_variant
        skew = (A - A.T) / 2  # only the norm sees it
        value = (
            upper if plain else self.value(symmetric(A)) + self.curvature * inner(skew, skew) / 2
        )
        violations = self._violations(A, smallest)
        if problem.limits.terms:
            moved = float(np.linalg.norm(W @ W.T - A))
            violations["constraints"] = moved, f"A is {moved:.1e} from a point that meets them"
        return Primal(value, upper, self._split(W), A, violations, smallest)

    def value(self, A: Array) -> float:
        """The objective at any symmetric matrix."""
        problem, objective = self.problem, self.problem.objective
        working = problem.span.restrict_matrix(A)
        positive, negative = psd_factor(working), psd_factor(-working)
        if problem.is_variant:
            outside = A - problem.span.lift_matrix(working)
            rest = (
                problem.composite.regularizer(working)
                + self.curvature * inner(outside, outside) / 2
            )
            rest += problem.composite.face.slope * float(np.trace(outside))
        else:
            away = A if problem.prior is None else A - problem.prior
            rest = inner(away, away) / 2
        pairs = replace(objective, trace_penalty=0.0).pair_term
        rest += pairs(positive) - pairs(negative) + problem.trace_penalty * float(np.trace(A))
        return rest + objective.term.value(positive, minus=negative)

    def dual(self, multipliers: Any) -> Dual:
        problem, objective, span = self.problem, self.problem.objective, self.problem.span
        point, term = problem.working_point(of_triplets(multipliers)), objective.term
        if isinstance(point, Cuts):
            infeasibility = max(0.0, -point.weights.min(), point.weights.sum() - 1)
        else:
            u = read_answer(point, "u", (problem.n_triplets,))
            listing: Any = getattr(term, "as_list", term)
            point = listing.clip(u)
            infeasibility = share(
                np.abs(u - point).max(), max(listing.costs.max(), np.abs(u).max())
            )
        point = term.dual_point(point)
        plane = term.plane(point)
        if problem.is_variant:
            dual = problem.composite.dual(point, plane, getattr(multipliers, "terms", ()))
            return replace(dual, infeasibility=float(infeasibility))

        M = plane.matrix - objective.linear
        pulls = plane.matrix.any() or problem.prior is not None  # or else M_+ is only rounding
        factor = span.lift(psd_factor(M) if pulls else objective.zero)
        # The trace penalty also acts outside the span of the items.
        M = span.lift_matrix(M + problem.trace_penalty * np.eye(len(M)))
        M = M - problem.trace_penalty * np.eye(len(M))
        return Dual(objective.dual(plane), point, float(infeasibility), factor @ factor.T, M)
