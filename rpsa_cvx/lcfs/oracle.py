"""The poster's objective in cvxpy."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from rpsa_cvx import variants
from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx.conic import OracleModel, check_term, found
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.solving.solution import Certificate

MAX_ORDER = 400
MAX_COEFFICIENTS = 5_000_000
_BYTES_PER_COEFFICIENT = 400  # cvxpy's sparse copies and SCS's factorisation


class LCFSOracle(OracleModel):
    """LCFS, or a variant of it.

    Parameters
    ----------
    problem : LCFSProblem
        cvxpy writes the trace norm as a semidefinite cone, whose order may be at most 400: the
        rows, or the features and targets if they are fewer, plus the columns of Z.
    loss : function, optional
        Takes one view's residual ``X_v U_v - Y``, of shape (n, c), and returns a scalar or a
        value per entry, to use in place of half its squared norm.
    regularizer : function, optional
        Takes the list of U, and returns a scalar to use in place of the l21 norms. lambda1
        multiplies it. The trace norm stays, unless lambda2 is zero.
    constraints : function, optional
        Takes the list of U, and returns a list of constraints.
    shrink : bool
        Whether to apply :func:`shrink_rows_by_qr` first. A user's loss sees every row regardless.

    Attributes
    ----------
    U : list of cvxpy.Variable of shape (d_v, c)
    """

    def __init__(
        self,
        problem: LCFSProblem,
        loss: Callable[..., Any] | None = None,
        regularizer: Callable[..., Any] | None = None,
        constraints: Callable[..., Any] | None = None,
        *,
        shrink: bool = True,
    ) -> None:
        terms = {"loss": loss, "regularizer": regularizer, "constraints": constraints}
        super().__init__(problem, ("lambda1", "lambda2"), **terms)
        _check_size(problem, shrink, own_loss=loss is not None)
        views, Y = [to_dense(X) for X in problem.views], problem.Y
        self._Q, self._X, T = shrink_rows_by_qr(views, Y) if shrink else (np.eye(len(Y)), views, Y)

        c = Y.shape[1]
        self.U = U = [cp.Variable((X.shape[1], c), name=f"U{v}") for v, X in enumerate(views)]
        self._Z = Z = [cp.Variable(T.shape, name=f"Z{v}") for v in range(len(views))]
        # The multipliers of these constraints are the dual point G.
        self._embeddings = [X @ Uv == Zv for X, Uv, Zv in zip(self._X, U, Z, strict=True)]
        self._constraints += self._embeddings

        if loss is None:
            fits = [cp.sum_squares(Zv - T) / 2 for Zv in Z]
        else:
            residuals = [X @ Uv - Y for X, Uv in zip(views, U, strict=True)]
            fits = [cp.sum(check_term(loss(residual), "loss", Y.shape)) for residual in residuals]
        selection = check_term((regularizer or variants.l21_rows)(U), "regularizer")
        coupled = cp.hstack(Z) if problem.coupling == "concatenation" else Z[0] - Z[1]
        penalties = self._times("lambda1", selection) + self._times("lambda2", cp.normNuc(coupled))
        self._minimize(sum(fits, penalties), constraints, U)

    def _certify(self) -> Certificate:
        G = [self._Q @ found(link.dual_value, link.shape) for link in self._embeddings]
        return self.problem.certify_answer([found(U.value, U.shape) for U in self.U], G)

    def _read_projections(self) -> tuple[Array, ...]:
        projections = tuple(found(U.value, U.shape) for U in self.U)
        for X, U, Z in zip(self._X, projections, self._Z, strict=True):
            Z.value = X @ U
        return projections


def shrink_rows_by_qr(views: Sequence[Array], Y: Array) -> tuple[Array, list[Array], Array]:
    """Factorise ``[X_a, X_b, ..., Y] = Q [R_a, R_b, ..., T]``, and return Q, the R_v and T.

    Q has orthonormal columns, which neither norm of the objective sees. So the problem on the
    R_v and T has the same value at every U, in at most D + c rows.
    """
    Q, R = np.linalg.qr(np.hstack([*views, Y]))
    *shrunk, T = np.hsplit(R, np.cumsum([X.shape[1] for X in views]))
    return Q, shrunk, T


def _check_size(problem: LCFSProblem, shrink: bool, own_loss: bool) -> None:
    (n, c), D = problem.Y.shape, sum(X.shape[1] for X in problem.views)
    rows = min(n, D + c) if shrink else n
    order = rows + c * len(problem.views)
    coefficients = (rows + n * own_loss) * D * c + order**2
    if order > MAX_ORDER or coefficients > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the cvxpy oracle for {n:,} items, {D:,} features and {c:,} targets would hold a cone "
            f"of order {order:,} and {coefficients:,} coefficients in about "
            f"{coefficients * _BYTES_PER_COEFFICIENT / 1e9:,.1f} GB (the limits are order "
            f"{MAX_ORDER} and {MAX_COEFFICIENTS:,} coefficients); use solver='admm', or for a "
            "variant reduce the features and sample the items"
        )
