"""Eq. 15 in cvxpy: one slack, and a constraint for each subset of the triplets."""

from itertools import product

import cvxpy as cp
import numpy as np
from scipy.special import expit

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.conic import found
from rpsa_cvx.rpsa.oracle import RPSAModel
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Certificate

MAX_WRITTEN_OUT = 8
_MAX_ROUNDS = 400


class OneSlackOracle(RPSAModel):
    """Eq. 15, which by Theorem 1 has the solution of Eq. 8.

    For up to 8 triplets all 2^K constraints are written out. For more, solving adds the most
    violated ones (Eq. 17) until the gap closes, which suits up to about a hundred triplets.

    A vector c picks one tangent of each triplet's hinge: the flat one or the falling one. The
    smooth losses have a tangent at every margin, so their constraints are always generated. They
    become so nearly parallel that SCS crawls, so there the default conic solver is Clarabel.

    Attributes
    ----------
    A : cvxpy.Variable of shape (D, D)
    xi : cvxpy.Variable
        The one slack.
    cuts : array of shape (number of constraints, K)
        The vectors c that are in ``cvxpy_problem``.
    """

    name = "cvxpy-one-slack"

    def __init__(self, problem: RPSAProblem) -> None:
        super().__init__(problem)
        K = len(self._w)
        self.xi = cp.Variable(name="xi")
        # With the margins as a variable, a constraint has K coefficients rather than D^2.
        self._shifted = cp.Variable(K, name="margins")
        self._constraints += [self._shifted == self.margins - self._targets + 1, self.xi >= 0]
        self._objective = self._without_slack + self._times("gamma1", K * self.xi)
        self.cuts, self._heights = np.empty((0, K)), np.empty(0)
        self._visited = [1 - self._targets]
        self._default_solver = "SCS" if problem.loss == "hinge" else "CLARABEL"
        if problem.loss == "hinge" and K <= MAX_WRITTEN_OUT:
            # A margin of 0 gives c = 1, and a margin of 2 gives c = 0.
            self._add_tangents(np.array(list(product((0.0, 2.0), repeat=K))))
        else:
            self._add_tangents(np.array(self._visited))

    def _add_tangents(self, margins: Array) -> None:
        """Add the constraints that are tight at each row of margins."""
        values, slopes = _tangents(self.problem.loss, margins)
        cuts = np.vstack([self.cuts, slopes])
        heights = np.append(self._heights, (values + slopes * margins) @ self._w)
        self.cuts, kept = np.unique(cuts, axis=0, return_index=True)
        self._heights, K = heights[kept], len(self._w)
        self._cut_constraint = (
            self.cuts * self._w / K
        ) @ self._shifted >= self._heights / K - self.xi
        constraints = [*self._constraints, self._cut_constraint]
        self.cvxpy_problem = cp.Problem(cp.Minimize(self._objective), constraints)

    def _add_constraints(self, allowance: float) -> bool:
        if self.A.value is None or len(self._visited) > _MAX_ROUNDS:
            return False
        margins = self.margins.value - self._targets + 1
        modelled = max((self._heights - (self.cuts * self._w) @ margins).max(), 0)
        actual = self._w @ _tangents(self.problem.loss, margins)[0]
        if self.problem.gamma1 * (actual - modelled) <= allowance / 10:
            return False
        if self.problem.loss != "hinge":  # at most K + 1 are needed, and idle ones only crowd them
            kept = np.argsort(-self._cut_constraint.dual_value)[: 2 * len(self._w)]
            self.cuts, self._heights = self.cuts[kept], self._heights[kept]
        # Eq. 17 here, and on the way to earlier answers, between which the optimum tends to lie.
        shares = np.linspace(0, 1, 10, endpoint=False)[:, None, None]
        between = margins + shares * (np.array(self._visited[-5:]) - margins)
        self._visited.append(margins)
        self._add_tangents(between.reshape(-1, len(margins)))
        return True

    def _certify(self) -> Certificate:
        """A triplet's multiplier is the sum of the multipliers of the cuts that it is in."""
        per_cut = found(self._cut_constraint.dual_value, self._heights.shape)
        u = per_cut @ self.cuts * self._w / len(self._w)
        return self.problem.certify_answer(found(self.A.value, self.A.shape), u)


def _tangents(loss: str, margins: Array) -> tuple[Array, Array]:
    """The loss at each margin, and how steeply it falls there."""
    shortfall = np.maximum(1 - margins, 0)
    if loss == "hinge":
        return shortfall, np.sign(shortfall)
    if loss == "squared_hinge":
        return shortfall**2, 2 * shortfall
    return np.logaddexp(0, -margins), expit(-margins)
