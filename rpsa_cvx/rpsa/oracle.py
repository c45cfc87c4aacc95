"""Eq. 8 in cvxpy, with one explicit matrix per triplet and no shortcut."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx import variants
from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.linalg import psd_factor
from rpsa_cvx.conic import OracleModel, check_constraints, check_term, found
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Certificate

MAX_ORDER = 200
MAX_COEFFICIENTS = 20_000_000
_BYTES_PER_COEFFICIENT = 200  # cvxpy's sparse copies and SCS's factorisation
_COEFFICIENTS_PER_SLACK = 20  # what a triplet costs however small A is

_SMOOTH_LOSSES = {"squared_hinge": variants.squared_hinge, "logistic": variants.logistic}


class RPSAModel(OracleModel):
    """What Eq. 8 and Eq. 15 share: the matrix A, its margins, and the terms without slack.

    Attributes
    ----------
    A : cvxpy.Variable of shape (D, D)
    margins : cvxpy.Expression of shape (K,)
        ``Tr(A C_ijk)`` for each triplet.
    psd_constraint : cvxpy.Constraint
        Its multiplier is the X of Eq. 9.
    """

    def __init__(self, problem: RPSAProblem, **terms: Any) -> None:
        super().__init__(problem, ("gamma1", "gamma2"), **terms)
        if not isinstance(problem.loss, str) and terms.get("loss") is None:
            raise ValueError(
                "a SmoothLoss is made of NumPy functions, which cvxpy cannot read; give the same "
                "loss as a cvxpy function with oracle(problem, loss=...), or use a fast solver"
            )
        _check_size(problem)
        triplets = problem.triplets
        triplets = triplets.to_triplets() if isinstance(triplets, AllTriplets) else triplets
        self._w = np.broadcast_to(problem.weights, len(triplets))
        self._targets = np.broadcast_to(problem.margin, len(triplets))

        i, j, k = triplets.indices(problem.lengths).T
        x = block_diag(*map(to_dense, problem.views))  # row i is the paper's S x_i
        C = _outer_products(x[i] - x[k]) - _outer_products(x[i] - x[j])  # Eq. 6 and 7
        first, second = problem.pairs.indices(problem.lengths).T
        apart = x[first] - x[second]
        pair_sum = apart.T @ (problem.pairs.weights[:, None] * apart)

        self.A = cp.Variable(pair_sum.shape, symmetric=True, name="A")
        self.psd_constraint = self.A >> 0
        self.margins = C @ cp.vec(self.A, order="C")
        self._constraints.append(self.psd_constraint)
        self._without_slack = (
            self._regularizer(terms.get("regularizer"))
            + problem.trace_penalty * cp.trace(self.A)
            + self._times("gamma2", cp.sum(cp.multiply(pair_sum, self.A)))
        )

    def _regularizer(self, regularizer: Callable[..., Any] | None) -> cp.Expression:
        prior = self.problem.prior
        if regularizer is None:
            return variants.frobenius(self.A if prior is None else self.A - prior)
        if prior is not None:
            raise ValueError(
                "regularizer replaces 1/2 |A - prior|^2, so the problem's prior would be ignored; "
                "use the prior inside the regularizer instead"
            )
        return check_term(regularizer(self.A), "regularizer")

    def _read_projections(self) -> tuple[Array, ...]:
        factor = psd_factor(found(self.A.value, self.A.shape))
        self.A.value = factor @ factor.T
        return tuple(np.split(factor, np.cumsum([X.shape[1] for X in self.problem.views])[:-1]))


class RPSAOracle(RPSAModel):
    """Eq. 8, or a variant of it.

    Parameters
    ----------
    problem : RPSAProblem
        Of order D at most 200, and with (K + 1) D^2 up to about 20 million for K triplets.
    loss : function, optional
        Takes the K margins, shifted so that each one's target is 1. It returns a value per
        triplet, which gamma1 and the weights multiply; or a scalar, which gamma1 multiplies; or
        a constraint.
    regularizer : function, optional
        Takes A, and returns a scalar to use in place of ``1/2 |A|^2``.
    constraints : function, optional
        Takes A, and returns a list of constraints.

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
        problem: RPSAProblem,
        loss: Callable[..., Any] | None = None,
        regularizer: Callable[..., Any] | None = None,
        constraints: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(problem, loss=loss, regularizer=regularizer, constraints=constraints)
        self.xi = xi = cp.Variable(len(self._w), name="xi")
        self._hinge = loss is None and problem.loss == "hinge"
        self.triplet_constraint: cp.Constraint = self.margins >= self._targets - xi
        if self._hinge:
            self._constraints.append(xi >= 0)
            total = self._w @ xi
        elif loss is None:
            total = self._w @ _SMOOTH_LOSSES[str(problem.loss)](1 - xi)
        else:  # A user's loss may rise with the margin, so it must see the margin itself.
            self.triplet_constraint = self.margins == self._targets - xi
            total = self._total(loss(1 - xi))
        self._constraints.append(self.triplet_constraint)
        self._minimize(self._without_slack + self._times("gamma1", total), constraints, self.A)

    def _total(self, losses: Any) -> cp.Expression:
        if isinstance(losses, cp.Constraint):
            self._constraints += check_constraints(losses, "loss")
            return cp.Constant(0.0)
        losses = check_term(losses, "loss", self._w.shape)
        if losses.shape == self._w.shape:
            return self._w @ losses
        if np.ptp(self._w) > 0:
            raise ValueError("loss must return one value per triplet when their weights differ")
        return self._w[0] * losses

    def _certify(self) -> Certificate:
        u = found(self.triplet_constraint.dual_value, self.xi.shape)
        return self.problem.certify_answer(found(self.A.value, self.A.shape), u)

    def _read_projections(self) -> tuple[Array, ...]:
        projections = super()._read_projections()
        shortfall = self._targets - self.margins.value
        self.xi.value = np.maximum(shortfall, 0) if self._hinge else shortfall
        return projections


def _outer_products(vectors: Array) -> Array:
    """Each row's outer product with itself, flattened."""
    return np.einsum("tp,tq->tpq", vectors, vectors).reshape(len(vectors), -1)


def _check_size(problem: RPSAProblem) -> None:
    D, K = problem.n_features, problem.n_triplets
    coefficients = (K + 1) * (D * D + _COEFFICIENTS_PER_SLACK)
    if D > MAX_ORDER or coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the cvxpy oracle for order {D:,} and {K:,} triplets would hold {coefficients:,} "
            f"coefficients in about {coefficients * _BYTES_PER_COEFFICIENT / 1e9:,.1f} GB (the "
            f"limits are order {MAX_ORDER} and {MAX_COEFFICIENTS:,} coefficients); use "
            "solver='auto', or for a variant reduce the features and sample the triplets"
        )
