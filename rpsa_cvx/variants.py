"""Losses, regularisers and constraints to build a formulation from.

Terms add and scale: ``regularizer=frobenius + 0.5 * l21_rows``. A plain function of cvxpy
expressions is a term too, and each ready-made term can be called inside one.
"""

from collections.abc import Callable
from typing import Any

from rpsa_cvx._utils.checks import check_count
from rpsa_cvx._utils.moved import finder
from rpsa_cvx.model import losses, regularizers
from rpsa_cvx.model.base import Function, Term
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import LinearMap, Summand
from rpsa_cvx.model.own import CoupledLoss, EigenvalueTerm, ProxTerm
from rpsa_cvx.problem import ConvexProblem

__all__ = [
    "ConvexProblem",
    "CoupledLoss",
    "EigenvalueTerm",
    "LinearMap",
    "Model",
    "ProxTerm",
    "Summand",
    "Term",
    "absolute_error",
    "eigenvalues_at_most",
    "frobenius",
    "hard_margin",
    "hinge",
    "l1",
    "l21_rows",
    "log_det",
    "logistic",
    "nuclear_block",
    "softmax",
    "softmax_in_blocks",
    "squared_hinge",
    "term",
    "trace",
    "trace_at_most",
]

#: The loss ``max(0, 1 - m)`` of Eq. 8, for each triplet's margin m.
hinge = losses.LOSSES["hinge"]
#: The loss ``max(0, 1 - m)^2``.
squared_hinge = losses.LOSSES["squared_hinge"]
#: The loss ``log(1 + exp(-m))``.
logistic = losses.LOSSES["logistic"]
#: The contrastive loss InfoNCE of each anchor against a whole view. It needs ``AllTriplets``.
softmax = losses.LOSSES["softmax"]
#: In place of a loss, the constraint that every triplet meets its margin.
hard_margin = losses.HardMargin()
#: An LCFS loss that resists wrong labels: the sum of the entries of ``|X_v U_v - Y|``.
absolute_error = regularizers.AbsoluteError()
#: ``1/2 |A - prior|^2``, the regulariser of Eq. 8. For LCFS it is the ridge penalty.
frobenius = regularizers.FROBENIUS
#: The sum of the rows' lengths, of A or of LCFS's U. A row of zeros drops a feature.
l21_rows = regularizers.L21_ROWS
#: The sum of the entries' absolute values, of A or of LCFS's U.
l1 = regularizers.L1()
#: ``tr A``, the trace norm of a positive semi-definite matrix, which favours low rank.
trace = regularizers.TRACE
#: ``tr(P^-1 A) - log det(P^-1 A) - D``, for the prior P or else I. It keeps A of full rank.
log_det = regularizers.LOG_DET


def softmax_in_blocks(size: int) -> Term:
    """Make the softmax loss within fixed blocks of about ``size`` rows a view, at a linear cost."""
    return losses.Softmax(check_count(size, "size", minimum=2))


def nuclear_block(view: int = 0, other: int = 1) -> Term:
    """Make the nuclear norm of the block of A that links two views, which lowers its rank."""
    return regularizers.NuclearBlock(view, other)


def trace_at_most(bound: Any) -> Term:
    """Make the constraint ``tr A <= bound``, for a number or a ``cvxpy.Parameter``."""
    return regularizers.TraceAtMost(bound)


def eigenvalues_at_most(bound: Any) -> Term:
    """Make the constraint that no eigenvalue of A is above ``bound``."""
    return regularizers.EigenvaluesAtMost(bound)


def term(function: Callable[..., Any], name: str) -> Term:
    """Give a function of cvxpy expressions a name, for its weight or its multipliers.

    Examples
    --------
    >>> import cvxpy as cp
    >>> frobenius + 2 * term(lambda A: cp.max(cp.diag(A)), "peak")
    frobenius + 2 * peak
    """
    if not callable(function):
        raise TypeError(f"function must be a function of cvxpy expressions, got {function!r}")
    return Function(function, name)


__getattr__ = finder(__name__)
