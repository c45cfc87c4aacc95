"""Eq. 8 in cvxpy, with one explicit matrix per triplet and no shortcut."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.cones import found
from rpsa_cvx.conic import OracleModel
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.literal.program import MAX_COEFFICIENTS, MAX_ORDER, argument, total
from rpsa_cvx.model.formulation import Point
from rpsa_cvx.model.losses import HINGE
from rpsa_cvx.model.written import Written
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.maps import COEFFICIENTS_PER_SLACK

_BYTES_PER_COEFFICIENT = 200  # cvxpy's sparse copies and SCS's factorisation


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
        rows = problem.loss_summands[0].map.rows
        self._w, self._targets = rows.weights, rows.targets

        x = block_diag(*map(to_dense, problem.views))  # row i is the paper's S x_i
        (i, j), (k, m), (p, q) = rows.near.T, rows.far.T, problem.pair_items.T
        C = _outer_products(x[k] - x[m]) - _outer_products(x[i] - x[j])  # Eq. 6 and 7
        pair_sum = (x[p] - x[q]).T * problem.pairs.weights @ (x[p] - x[q])

        self.A = cp.Variable(pair_sum.shape, symmetric=True, name="A")
        self.psd_constraint = self.A >> 0
        self.margins = C @ cp.vec(self.A, order="C")
        self._pair_distances = cp.sum(cp.multiply(pair_sum, self.A))
        self.sizes = {self.A: problem.sizes}

    def _write(self, margins: Any, live: bool) -> Any:
        """Write all the terms, which may share variables. Return the loss of these margins."""
        problem = self.problem
        weights = problem.losses.weights if margins is not None else ()
        losses = [
            replace(s, weight=w) for s, w in zip(problem.loss_summands, weights, strict=False)
        ]
        arguments = [margins] * len(losses) + [argument(s, self.A) for s in problem.penalties]
        self._written = Written([*losses, *problem.penalties], arguments, problem.model, live)
        self._regularizer = total(self._written, problem.penalties)
        return total(self._written, losses)


class RPSAOracle(RPSAModel):
    """Eq. 8, or a variant of it.

    Parameters
    ----------
    problem : RPSAProblem
        Of order D at most 200, and with (K + 1) D^2 up to about 20 million for K triplets.
    loss, regularizer, constraints : optional
        They replace the problem's own.
    live : bool
        Whether a user's cvxpy parameters stay in the model, rather than their present values.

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
        *,
        live: bool = True,
    ) -> None:
        super().__init__(problem, loss=loss, regularizer=regularizer, constraints=constraints)
        self.xi = cp.Variable(len(self._w), name="xi")
        if self.problem.contrasts:  # SCS is slow on the softmax's exponential cones
            self.default_solver = "CLARABEL"
        self._equation_8(live)

    def _equation_8(self, live: bool) -> None:
        """The regulariser is ``1/2 |A|^2`` and the loss the hinge, unless the problem says so."""
        xi, problem = self.xi, self.problem
        if problem.loss_term == HINGE:
            self.triplet_constraint: cp.Constraint = self.margins >= self._targets - xi
            self._write(None, live)
            losses, on_slacks = problem.losses.weights[0] * self._w @ xi, [xi >= 0]
        else:  # it may rise with the margin, so it must see that itself
            self.triplet_constraint = self._targets - xi == self.margins
            losses, on_slacks = self._write(1 - xi, live), []
        self.minimize(
            self._regularizer
            + self.times("gamma1", losses)
            + self.times("gamma2", self._pair_distances),
            [
                self.psd_constraint,
                self.triplet_constraint,
                *on_slacks,
                *self._written.all_constraints,
            ],
        )

    def answer(self) -> tuple[Point, Array]:
        u = found(self.triplet_constraint.dual_value, self.xi.shape)
        return Point(found(self.A.value, self.A.shape), variables=self._written.values()), u


def _outer_products(vectors: Array) -> Array:
    """Each row's outer product with itself, flattened."""
    return np.einsum("tp,tq->tpq", vectors, vectors).reshape(len(vectors), -1)


def _check_size(problem: Any) -> None:
    D, K = problem.n_features, problem.n_rows
    coefficients = (K + 1) * (D * D + COEFFICIENTS_PER_SLACK)
    if D > MAX_ORDER or coefficients > MAX_COEFFICIENTS:
        advice = "reduce the features and sample the triplets"
        if {"splitting", "scalars"} & problem.capabilities:
            advice = "use solver='auto'"
        raise TooLargeError(
            f"the cvxpy oracle for order {D:,} and {K:,} triplets would hold {coefficients:,} "
            f"coefficients in about {coefficients * _BYTES_PER_COEFFICIENT / 1e9:,.1f} GB (the "
            f"limits are order {MAX_ORDER} and {MAX_COEFFICIENTS:,} coefficients); {advice}"
        )
