"""The poster's objective in cvxpy."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.cones import found
from rpsa_cvx.conic import OracleModel
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.formulation import LCFSFormulation, Multipliers
from rpsa_cvx.lcfs.literal_variant import write_loss
from rpsa_cvx.terms.written import Written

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
    loss, regularizer, constraints : optional
        They replace the problem's own.
    shrink : bool
        Whether to apply :func:`shrink_rows_by_qr` first. A user's loss sees every row regardless.

    Attributes
    ----------
    U : list of cvxpy.Variable of shape (d_v, c)
    """

    def __init__(
        self,
        problem: LCFSFormulation,
        loss: Callable[..., Any] | None = None,
        regularizer: Callable[..., Any] | None = None,
        constraints: Callable[..., Any] | None = None,
        *,
        shrink: bool = True,
    ) -> None:
        terms = {"loss": loss, "regularizer": regularizer, "constraints": constraints}
        super().__init__(problem, ("lambda1", "lambda2"), **terms)
        problem = self.problem
        _check_size(problem, shrink, own_loss=bool(problem.fit.terms))
        views, targets = [to_dense(X) for X in problem.X], np.hsplit(problem.T, len(problem.X))
        if not shrink:
            self._Q, X, T = np.eye(len(problem.T)), views, targets
        else:
            Y = problem.Y if problem.weights is None else problem.T
            self._Q, X, shrunk = shrink_rows_by_qr(views, Y)
            T = [shrunk] * len(X) if problem.weights is None else np.hsplit(shrunk, len(X))

        c, V = problem.Y.shape[1], range(len(views))
        self.U = U = [cp.Variable((X[v].shape[1], c), name=f"U{v}") for v in V]
        Z = [cp.Variable(T[v].shape, name=f"Z{v}") for v in V]
        # The multipliers of these constraints are the dual point G.
        self._embeddings, self._residuals = [X[v] @ U[v] == Z[v] for v in V], []
        fit = sum(cp.sum_squares(Z[v] - T[v]) / 2 for v in V)
        if problem.fit.terms:
            R = [cp.Variable(problem.Y.shape, name=f"R{v}") for v in V]
            self._residuals = [views[v] @ U[v] - targets[v] == R[v] for v in V]
            fit = write_loss(problem, R)
        own = Written(None, problem.penalty, problem.limits, problem.model, U)
        coupled = cp.hstack(Z) if problem.coupling == "concatenation" else Z[0] - Z[1]
        self.minimize(
            fit + self.times("lambda1", own.penalty) + self.times("lambda2", cp.normNuc(coupled)),
            [*self._embeddings, *self._residuals, *own.constraints],
        )

    def answer(self) -> tuple[list[Array], Any]:
        U = [found(Uv.value, Uv.shape) for Uv in self.U]
        G = [self._Q @ found(link.dual_value, link.shape) for link in self._embeddings]
        if not self._residuals:
            return U, G
        fit = [found(link.dual_value, link.shape) for link in self._residuals]
        return U, Multipliers(np.hstack(fit), np.hstack(G))


def shrink_rows_by_qr(views: Sequence[Array], Y: Array) -> tuple[Array, list[Array], Array]:
    """Factorise ``[X_a, X_b, ..., Y] = Q [R_a, R_b, ..., T]``, and return Q, the R_v and T.

    Q has orthonormal columns, which neither norm of the objective sees. So the problem on the
    R_v and T has the same value at every U, in at most D + c rows.
    """
    Q, R = np.linalg.qr(np.hstack([*views, Y]))
    *shrunk, T = np.hsplit(R, np.cumsum([X.shape[1] for X in views]))
    return Q, shrunk, T


def _check_size(problem: LCFSFormulation, shrink: bool, own_loss: bool) -> None:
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
