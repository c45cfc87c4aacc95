"""Eq. 8 in cvxpy, with one explicit matrix per triplet and no shortcut."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.cones import found
from rpsa_cvx.conic import OracleModel
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.literal_variant import MAX_ORDER, literal_scorer
from rpsa_cvx.solving.scorer import Scorer
from rpsa_cvx.terms.base import Sum
from rpsa_cvx.terms.losses import HINGE
from rpsa_cvx.terms.written import Written, write_loss

MAX_COEFFICIENTS = 20_000_000
_BYTES_PER_COEFFICIENT = 200  # cvxpy's sparse copies and SCS's factorisation
_COEFFICIENTS_PER_SLACK = 20  # what a triplet costs however small A is


class RPSAModel(OracleModel):
    """The symbols that Eq. 8 and Eq. 15 share.

    Attributes
    ----------
    A : cvxpy.Variable of shape (D, D)
    margins : cvxpy.Expression of shape (K,)
        ``Tr(A C_ijk)`` for each triplet.
    psd_constraint : cvxpy.Constraint
        Its multiplier is the X of Eq. 9.
    """

    def __init__(self, problem: RPSAFormulation, **terms: Any) -> None:
        super().__init__(problem, ("gamma1", "gamma2"), **terms)
        problem = self.problem
        _check_size(problem)
        rows, self._row_loss = problem.listed()
        self._w, self._targets = rows.weights, rows.targets

        x = block_diag(*map(to_dense, problem.views))  # row i is the paper's S x_i
        (i, j), (k, m), (p, q) = rows.near.T, rows.far.T, problem.pair_items.T
        C = _outer_products(x[k] - x[m]) - _outer_products(x[i] - x[j])  # Eq. 6 and 7
        pair_sum = (x[p] - x[q]).T * problem.pairs.weights @ (x[p] - x[q])

        self.A = cp.Variable(pair_sum.shape, symmetric=True, name="A")
        self.psd_constraint = self.A >> 0
        self.margins = C @ cp.vec(self.A, order="C")
        self._pair_distances = cp.sum(cp.multiply(pair_sum, self.A))
        terms_of_A = Written(self.A, problem.penalty, problem.limits, problem.model)
        self._regularizer = terms_of_A.penalty + problem.trace_penalty * cp.trace(self.A)
        self._limits = terms_of_A.constraints

    def _literal_scorer(self) -> Scorer:
        return literal_scorer(self.problem)


class RPSAOracle(RPSAModel):
    """Eq. 8, or a variant of it.

    Parameters
    ----------
    problem : RPSAProblem
        Of order D at most 200, and with (K + 1) D^2 up to about 20 million for K triplets.
    loss, regularizer, constraints : optional
        They replace the problem's own.

    Attributes
    ----------
    A : cvxpy.Variable of shape (D, D)
    xi : cvxpy.Variable of shape (K,)
        The slacks.
    triplet_constraint : cvxpy.Constraint
        Its multipliers are the u of Eq. 9.
    """

    def __init__(
        self,
        problem: RPSAFormulation,
        loss: Callable[..., Any] | None = None,
        regularizer: Callable[..., Any] | None = None,
        constraints: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(problem, loss=loss, regularizer=regularizer, constraints=constraints)
        self.xi = cp.Variable(len(self._w), name="xi")
        if self.problem.contrasts:  # SCS is slow on the softmax's exponential cones
            self.default_solver = "CLARABEL"
        self._equation_8()

    def _equation_8(self) -> None:
        """The regulariser is ``1/2 |A|^2`` and the loss the hinge, unless a variant says so."""
        xi, problem = self.xi, self.problem
        self.triplet_constraint: cp.Constraint = self.margins >= self._targets - xi
        losses, on_slacks = self._w @ xi, [xi >= 0]
        if problem.loss_term != HINGE:  # it may rise with the margin, so it must see that itself
            self.triplet_constraint = self._targets - xi == self.margins
            losses, on_slacks = write_loss(Sum.of(self._row_loss), 1 - xi, self._w, problem.model)
        self.minimize(
            self._regularizer
            + self.times("gamma1", losses)
            + self.times("gamma2", self._pair_distances),
            [self.psd_constraint, self.triplet_constraint, *on_slacks, *self._limits],
        )

    def answer(self) -> tuple[Array, Array]:
        u = found(self.triplet_constraint.dual_value, self.xi.shape)
        return found(self.A.value, self.A.shape), u


def _outer_products(vectors: Array) -> Array:
    """Each row's outer product with itself, flattened."""
    return np.einsum("tp,tq->tpq", vectors, vectors).reshape(len(vectors), -1)


def _check_size(problem: RPSAFormulation) -> None:
    D, K = problem.n_features, problem.n_rows
    coefficients = (K + 1) * (D * D + _COEFFICIENTS_PER_SLACK)
    if D > MAX_ORDER or coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the cvxpy oracle for order {D:,} and {K:,} triplets would hold {coefficients:,} "
            f"coefficients in about {coefficients * _BYTES_PER_COEFFICIENT / 1e9:,.1f} GB (the "
            f"limits are order {MAX_ORDER} and {MAX_COEFFICIENTS:,} coefficients); use "
            "solver='auto', or if only the oracle takes these terms, reduce the features and "
            "sample the triplets"
        )
