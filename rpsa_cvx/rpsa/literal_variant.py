"""The literal scorer of any other formulation, which reads each term through its cvxpy face.

Multipliers u replace all the triplets by one linear function of A that lies below their loss. What
is left has no triplet in it, so a conic solver finds its minimum, and that is the lower bound.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.literal import LiteralScorer
from rpsa_cvx.solving.scorer import Dual, Primal
from rpsa_cvx.terms import written
from rpsa_cvx.terms.base import Sum

MAX_ORDER = 200
_MAX_CVXPY_LOSSES = 100_000


def literal_scorer(problem: RPSAFormulation) -> LiteralScorer:
    """The literal scorer that suits a problem."""
    return VariantScorer(problem) if problem.is_variant else LiteralScorer(problem)


def can_read_literally(problem: RPSAFormulation) -> bool:
    """Whether :func:`literal_scorer` takes a problem of this size and with these terms."""
    if not problem.is_variant:
        return LiteralScorer.takes(problem)
    few = problem.has_conjugate or problem.n_triplets <= _MAX_CVXPY_LOSSES
    small = few and problem.n_features <= MAX_ORDER and LiteralScorer.takes(problem)
    return small and problem.penalty.has_cvxpy


class VariantScorer(LiteralScorer):
    """Scores answers to a problem with its own regulariser, constraints or cvxpy loss."""

    caveat, resolution, can_solve = written.CONIC_CAVEAT, written.FEASIBLE, False
    conditions = {  # noqa: RUF012
        "stationarity": "A does not minimise the regulariser plus <B - sum_t u_t C_t, A>",
        "slackness": LiteralScorer.conditions["slackness"],
    }

    def __init__(self, problem: RPSAFormulation) -> None:
        super().__init__(problem)
        self.A = cp.Variable(self.B.shape, symmetric=True)
        self.terms = written.Written(self.A, problem.penalty, problem.limits, problem.model)
        self._shifted, self._total = cp.Variable(len(self.costs)), cp.Constant(0.0)
        self._hard: list[Any] = []
        if self.loss is None:
            self._total, self._hard = written.write_loss(
                Sum.of(problem.loss_term), self._shifted, self.rows.weights, problem.model
            )
        in_the_loss = written.has_other_variables([self._total, *self._hard], self._shifted)
        if in_the_loss or self.terms.has_hidden_variables:
            self.refusal = (
                "a term has cvxpy variables of its own, so A alone has no objective value"
            )

    def primal(self, answer: Any) -> Primal:
        given = super().primal(answer)
        A, W = (given.point + given.point.T) / 2, np.vstack(given.projections)
        sizes = self.terms.violations(A) | self._hard_margin(A)
        broken = {name: (size, f"it is broken by {size:.1e}") for name, size in sizes.items()}
        feasible = given
        if not self.terms.is_feasible(W @ W.T):
            feasible = super().primal(self.terms.nearest(A, also=[self.A >> 0]))
            W = np.vstack(feasible.projections)
        meets_margins = max(self._hard_margin(W @ W.T).values(), default=0) <= written.FEASIBLE
        upper = feasible.upper if meets_margins and self.terms.is_feasible(W @ W.T) else np.inf
        violations = {**given.violations, **broken}
        return replace(given, upper=upper, projections=feasible.projections, violations=violations)

    def _hard_margin(self, A: Array) -> dict[str, float]:
        if not self._hard:
            return {}
        self._shifted.value = self.margins(A) - self.targets + 1
        return {self.problem.loss_term.name: written.violation_of(self._hard)}

    def _regularizer(self, A: Array) -> float:
        return self.terms.value((A + A.T) / 2)

    def _losses(self, margins: Array) -> float:
        if self.loss is not None:
            return super()._losses(margins)
        self._shifted.value = margins - self.targets + 1
        return self.problem.gamma1 * written.value_of(self._total)

    def dual(self, multipliers: Any) -> Dual:
        u, point, infeasibility = self._feasible(multipliers)
        value = self._least(u)
        if value == -np.inf:
            value = self._least(written.JUST_INSIDE * u)
        return Dual(value, point, infeasibility, multipliers=self.terms.multipliers())

    def _least(self, u: Array) -> float:
        """The minimum of the Lagrangian."""
        M, A = self.adjoint(u)[0], self.A
        # Taking the positive part shrinks u just as far as keeps the minimum finite.
        if self.loss is None:
            disagreement = u @ (self._shifted + self.targets - 1) - cp.sum(cp.multiply(M, A))
            losses = self.problem.gamma1 * self._total + cp.pos(disagreement)
        else:
            losses = cp.pos(max(self._gain(u), -1e100) - cp.sum(cp.multiply(M, A)))
        objective = self.terms.penalty + cp.sum(cp.multiply(self.B, A)) + losses
        constraints = [A >> 0, *self.terms.constraints, *self._hard]
        return self.terms.minimum(cp.Problem(cp.Minimize(objective), constraints))

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        if self.loss is None or dual.point is None:
            return {}
        u, margins = (
            self._feasible(dual.point)[0],
            self.margins((primal.point + primal.point.T) / 2),
        )
        slackness = self._losses(margins) + float(u @ margins) - self._gain(u)
        return {"stationarity": primal.value - dual.value - slackness, "slackness": slackness}
