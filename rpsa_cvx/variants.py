"""Ready-made losses, regularisers and constraints to give to :func:`rpsa_cvx.oracle`.

Each is an ordinary function of cvxpy expressions, so a lambda can combine them:
``regularizer=lambda A: frobenius(A) + 0.5 * l21_rows(A)``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import check_number, check_real

__all__ = [
    "absolute_error",
    "frobenius",
    "hard_margin",
    "hinge",
    "l21_rows",
    "log_det",
    "logistic",
    "squared_hinge",
    "trace",
    "trace_at_most",
]


def hinge(margins: cp.Expression) -> cp.Expression:
    """The loss ``max(0, 1 - m)`` of Eq. 8, one value per triplet."""
    return cp.pos(1 - margins)


def squared_hinge(margins: cp.Expression) -> cp.Expression:
    """The loss ``max(0, 1 - m)^2``, one value per triplet."""
    return cp.square(hinge(margins))


def logistic(margins: cp.Expression) -> cp.Expression:
    """The loss ``log(1 + exp(-m))``, one value per triplet."""
    return cp.logistic(-margins)


def hard_margin(margins: cp.Expression) -> cp.Constraint:
    """In place of a loss, the constraint that every triplet meets its margin."""
    return margins >= 1


def absolute_error(residual: cp.Expression) -> cp.Expression:
    """An LCFS loss that resists wrong labels: the sum of the entries of ``|X_v U_v - Y|``."""
    return cp.sum(cp.abs(residual))


def frobenius(A: Any) -> cp.Expression:
    """The regulariser ``1/2 |A|^2`` of Eq. 8. On LCFS's list of U it is the ridge penalty."""
    return cp.sum_squares(_stacked(A)) / 2


def l21_rows(A: Any) -> cp.Expression:
    """The sum of the rows' lengths, of A or of LCFS's list of U. A zero row drops a feature."""
    return cp.sum(cp.norm(_stacked(A), 2, axis=1))


def trace(A: cp.Expression) -> cp.Expression:
    """``tr A``, the trace norm of a PSD matrix, which favours low rank."""
    return cp.trace(A)


def log_det(A: cp.Expression, prior: Any = None) -> cp.Expression:
    """The LogDet divergence ``tr(P^-1 A) - log det(P^-1 A) - D``, which keeps A of full rank.

    It is zero at the positive definite ``prior`` P, by default the identity.
    """
    order = A.shape[0]
    prior = np.eye(order) if prior is None else check_real(prior, "prior")
    if prior.shape != A.shape:
        raise ValueError(f"prior must have shape {A.shape}, got {prior.shape}")
    values = np.linalg.eigvalsh(prior)
    if values[0] <= 0 or np.abs(prior - prior.T).max() > 1e-6 * values[-1]:
        raise ValueError("prior must be symmetric and positive definite")
    linear = cp.sum(cp.multiply(np.linalg.inv(prior), A))
    return linear - cp.log_det(A) + np.log(values).sum() - order


def trace_at_most(bound: float | cp.Parameter) -> Callable[[cp.Expression], list[cp.Constraint]]:
    """Make the constraint ``tr A <= bound``, as in ``constraints=trace_at_most(2.0)``."""
    limit = bound if isinstance(bound, cp.Expression) else check_number(bound, "bound")
    return partial(_trace_at_most, limit)  # unlike a lambda, this pickles with its estimator


def _trace_at_most(bound: Any, A: cp.Expression) -> list[cp.Constraint]:
    return [cp.trace(A) <= bound]


def _stacked(A: Any) -> cp.Expression:
    return cp.vstack(A) if isinstance(A, list) else A
