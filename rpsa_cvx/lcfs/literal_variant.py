"""The literal scorer of any other LCFS formulation, which reads each term through its cvxpy face.

The multipliers replace the views by one linear function of U. A conic solver finds the minimum of
what is left, and that is the lower bound.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import share
from rpsa_cvx.lcfs.formulation import LCFSFormulation
from rpsa_cvx.lcfs.literal import LiteralScorer
from rpsa_cvx.solving.scorer import Dual, Primal
from rpsa_cvx.terms import written

MAX_VARIABLES = 200_000


def count_variables(problem: LCFSFormulation) -> int:
    """The entries of U, and of the residuals if the loss is one's own."""
    return problem.model.order * problem.Y.shape[1] + (problem.T.size if problem.fit.terms else 0)


def check_size(problem: LCFSFormulation) -> None:
    """Refuse a problem whose terms are too large for a conic solver."""
    if (count := count_variables(problem)) > MAX_VARIABLES:
        raise TooLargeError(
            f"terms that only cvxpy knows would have {count:,} variables here (the limit is "
            f"{MAX_VARIABLES:,}); reduce the data, or make each a variants.ProxTerm"
        )


def write_terms(problem: LCFSFormulation) -> written.Written:
    """The regulariser, without lambda1, and the constraints, on a new variable for U stacked."""
    U = cp.Variable((problem.model.order, problem.Y.shape[1]), name="U")
    return written.Written(U, problem.penalty, problem.limits, problem.model, problem.per_view(U))


def write_loss(problem: LCFSFormulation, residuals: Any) -> Any:
    """A loss of one's own, summed over each view's residual."""
    return sum(
        weight * cp.sum(written.check_term(term.write(R, problem.model), "loss", R.shape))
        for R in residuals
        for _, weight, term in problem.fit.named()
    )


class VariantScorer(LiteralScorer):
    """Scores answers to a problem with its own loss, regulariser or constraints."""

    caveat, resolution, can_solve = written.CONIC_CAVEAT, written.FEASIBLE, False
    conditions = {}  # noqa: RUF012

    def __init__(self, problem: LCFSFormulation) -> None:
        super().__init__(problem)
        self.terms, self._R = write_terms(problem), cp.Variable(self.T.shape)
        c = problem.Y.shape[1]
        blocks = [self._R[:, v * c : (v + 1) * c] for v in range(len(self.X))]
        self._fit = write_loss(problem, blocks) if problem.fit.terms else cp.Constant(0.0)
        if self.terms.has_hidden_variables or written.has_other_variables([self._fit], self._R):
            self.refusal = (
                "a term has cvxpy variables of its own, so U alone has no objective value"
            )

    def _loss(self, residual: Array) -> float:
        if not self.problem.fit.terms:
            return super()._loss(residual)
        self._R.value = residual
        return written.value_of(self._fit)

    def _penalty(self, U: Array) -> float:
        return self.problem.lambda1 * self.terms.value(U) if self.problem.lambda1 else 0.0

    def primal(self, answer: Any) -> Primal:
        given = feasible = super().primal(answer)
        U = np.vstack(given.projections)
        broken = {
            k: (size, f"it is broken by {size:.1e}") for k, size in self.terms.violations(U).items()
        }
        if not self.terms.is_feasible(U):
            U = self.terms.nearest(U)
            feasible = super().primal(self.problem.per_view(U))
        upper = feasible.upper if self.terms.is_feasible(U) else np.inf
        return replace(given, upper=upper, projections=feasible.projections, violations=broken)

    def dual(self, multipliers: Any) -> Dual:
        given = self.read_multipliers(multipliers)
        G, S = given.fit, self.clipped(given.trace_norm)
        if not (self.problem.lambda1 or self.terms.constraints):  # then X' G must be zero
            G = self._moved(G + S) - S
        value = self._least(G, S)
        if value == -np.inf:
            value = self._least(written.JUST_INSIDE * G, written.JUST_INSIDE * S)
        moved = share(np.linalg.norm(S - given.trace_norm), float(np.linalg.norm(self.T)))
        return Dual(
            value, given._replace(trace_norm=S), moved, multipliers=self.terms.multipliers()
        )

    def _least(self, G: Array, S: Array) -> float:
        """The minimum of the Lagrangian, for the loss's multiplier G and the trace norm's S."""
        U = self.terms.variable
        linear = cp.sum(cp.multiply(self.correlate(G + S), U)) - np.vdot(G, self.T)
        if self.problem.fit.terms:
            linear -= cp.sum(cp.multiply(G, self._R))
        else:
            linear -= np.vdot(G, G) / 2
        # Taking the positive part shrinks the multipliers just as far as keeps the minimum finite.
        objective = self._fit + self.problem.lambda1 * self.terms.penalty + cp.pos(linear)
        return self.terms.minimum(cp.Problem(cp.Minimize(objective), self.terms.constraints))

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        return {}
