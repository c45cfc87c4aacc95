"""Eq. 15 in cvxpy: one slack, and a constraint for each subset of the triplets."""

from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import found
from rpsa_cvx.model.losses import HINGE
from rpsa_cvx.rpsa.oracle import RPSAModel

MAX_WRITTEN_OUT = 8
_MAX_ROUNDS = 400
_RECENT, _STEPS_BETWEEN = 5, 10  # new tangents lie on the way to so many earlier answers


class OneSlackOracle(RPSAModel):
    """Eq. 15, which by Theorem 1 has the solution of Eq. 8.

    For up to 8 triplets all 2^K constraints are written out. For more, solving adds the most
    violated ones (Eq. 17) until the gap closes, which suits up to about a hundred triplets.

    A vector z (the paper's c) picks one tangent of each triplet's hinge: flat or falling. The
    smooth losses have a tangent at every margin, so their constraints are always generated. They
    become so nearly parallel that SCS crawls, so there the default conic solver is Clarabel.

    Attributes
    ----------
    A : cvxpy.Variable of shape (D, D)
    xi : cvxpy.Variable
        The one slack.
    cuts : array of shape (number of constraints, K)
        The vectors z that are in ``cvxpy_problem``.
    """

    name = "cvxpy-one-slack"

    def __init__(self, problem: Any, live: bool = True) -> None:
        if "tangents" not in problem.capabilities:
            raise ValueError(
                "the one-slack oracle needs the Frobenius norm alone, and a loss with known "
                "tangents: a named one or a SmoothLoss; use solver='cvxpy'"
            )
        super().__init__(problem)
        self._write(None, live)
        self._w = problem.losses.weights[0] * self._w
        K, self._loss, self._is_hinge = len(self._w), problem.loss_term, problem.loss_term == HINGE
        self.xi = cp.Variable(name="xi")
        # With the margins as a variable, a constraint has K coefficients rather than D^2.
        self._shifted = cp.Variable(K, name="margins")
        self._link = self._shifted == self.margins - self._targets + 1
        self.cuts, self._heights = np.empty((0, K)), np.empty(0)
        self._visited = [1 - self._targets]
        self.default_solver = "SCS" if self._is_hinge else "CLARABEL"
        if self._is_hinge and K <= MAX_WRITTEN_OUT:
            # A margin of 0 gives z = 1, and a margin of 2 gives z = 0.
            self._add_tangents(np.array(list(product((0.0, 2.0), repeat=K))))
        else:
            self._add_tangents(np.array(self._visited))

    def _equation_15(self) -> None:
        """For the hinge, a cut's height is ``sum_t w_t c_t``."""
        K, xi = len(self._w), self.xi
        self._cut_constraint = (self.cuts * self._w / K) @ self._shifted >= self._heights / K - xi
        self.minimize(
            self._regularizer
            + self.times("gamma1", K * xi)
            + self.times("gamma2", self._pair_distances),
            [self.psd_constraint, self._link, xi >= 0, self._cut_constraint],
        )

    def _add_tangents(self, margins: Array) -> None:
        """Add the constraints that are tight at each row of margins."""
        slopes = 1.0 * (margins < 1) if self._is_hinge else -self._loss.derivative(margins)
        heights = (self._losses(margins) + slopes * margins) @ self._w
        self.cuts, kept = np.unique(np.vstack([self.cuts, slopes]), axis=0, return_index=True)
        self._heights = np.append(self._heights, heights)[kept]
        self._equation_15()

    def _losses(self, margins: Array) -> Array:
        loss = self._loss
        if not loss.has_cvxpy:
            return loss.value(margins)
        return loss(cp.Constant(margins.ravel())).value.reshape(margins.shape)

    def add_constraints(self, allowance: float) -> bool:
        if self.A.value is None or len(self._visited) > _MAX_ROUNDS:
            return False
        margins = self.margins.value - self._targets + 1
        modelled = max((self._heights - (self.cuts * self._w) @ margins).max(), 0)
        if self.problem.gamma1 * (self._w @ self._losses(margins) - modelled) <= allowance / 10:
            return False
        if not self._is_hinge:  # at most K + 1 are needed, and idle ones only crowd them
            kept = np.argsort(-self._cut_constraint.dual_value)[: 2 * len(self._w)]
            self.cuts, self._heights = self.cuts[kept], self._heights[kept]
        # Eq. 17 here, and on the way to earlier answers, between which the optimum tends to lie.
        shares = np.linspace(0, 1, _STEPS_BETWEEN, endpoint=False)[:, None, None]
        between = margins + shares * (np.array(self._visited[-_RECENT:]) - margins)
        self._visited.append(margins)
        self._add_tangents(between.reshape(-1, len(margins)))
        return True

    def answer(self) -> tuple[Array, Array]:
        """A triplet's multiplier is the sum of the multipliers of the cuts that it is in."""
        per_cut = found(self._cut_constraint.dual_value, self._heights.shape)
        return found(self.A.value, self.A.shape), per_cut @ self.cuts * self._w / len(self._w)
