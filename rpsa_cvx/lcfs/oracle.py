"""The poster's objective in cvxpy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError
from rpsa_cvx._utils.cones import found
from rpsa_cvx.conic import OracleModel
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.formulation import MAX_COEFFICIENTS, MAX_CONE, LCFSFormulation
from rpsa_cvx.lcfs.maps import Stacked
from rpsa_cvx.literal.program import total
from rpsa_cvx.model.formulation import Point, summands_of
from rpsa_cvx.model.written import Written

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
    live : bool
        Whether a user's cvxpy parameters stay in the model, rather than their present values.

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
        live: bool = True,
    ) -> None:
        terms = {"loss": loss, "regularizer": regularizer, "constraints": constraints}
        super().__init__(problem, ("lambda1", "lambda2"), **terms)
        problem = self.problem
        _check_size(problem, shrink)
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
        self.sizes = dict(zip(U, problem.model.per_view(problem.sizes), strict=True))
        fits, R = [own[0] for own in problem.fits], [Z[v] - T[v] for v in V]
        if not problem.is_least_squares:
            own = [cp.Variable(problem.Y.shape, name=f"R{v}") for v in V]
            self._residuals = [views[v] @ U[v] - targets[v] == own[v] for v in V]
            fits, R = (
                [s for view in problem.fits for s in view],
                [own[v] for v in V for _ in problem.fits[v]],
            )
        limits = [s for s in problem.penalties if s.role == "constraints"]
        on_U = Stacked(problem.shape, lambda _: U)
        penalties = summands_of(problem.penalty.merged(), on_U, limits, role="regularizer")
        summands = [*fits, *penalties, *(replace(s, map=on_U) for s in limits)]
        self._written = Written(
            summands, [*R, *[cp.vstack(U)] * (len(summands) - len(R))], problem.model, live
        )
        coupled = cp.hstack(Z) if problem.coupling == "concatenation" else Z[0] - Z[1]
        self.minimize(
            total(self._written, fits)
            + self.times("lambda1", total(self._written, penalties))
            + self.times("lambda2", cp.normNuc(coupled)),
            [*self._embeddings, *self._residuals, *self._written.all_constraints],
        )

    def answer(self) -> tuple[Point, Any]:
        problem, U = self.problem, np.vstack([found(Uv.value, Uv.shape) for Uv in self.U])
        G: Any = [self._Q @ found(link.dual_value, link.shape) for link in self._embeddings]
        if self._residuals:  # then G is the trace norm's alone
            both, coupling = zip(problem.fits, self._residuals, strict=True), problem.coupling_term
            G = {coupling.name: coupling.map.joined(G)} if coupling else {}
            G |= {own[0].name: found(link.dual_value, link.shape) for own, link in both}
        return Point(U, variables=self._written.values()), G


def shrink_rows_by_qr(views: Sequence[Array], Y: Array) -> tuple[Array, list[Array], Array]:
    """Factorise ``[X_a, X_b, ..., Y] = Q [R_a, R_b, ..., T]``, and return Q, the R_v and T.

    Q has orthonormal columns, which neither norm of the objective sees. So the problem on the
    R_v and T has the same value at every U, in at most D + c rows.
    """
    Q, R = np.linalg.qr(np.hstack([*views, Y]))
    *shrunk, T = np.hsplit(R, np.cumsum([X.shape[1] for X in views]))
    return Q, shrunk, T


def _check_size(problem: LCFSFormulation, shrink: bool) -> None:
    (n, c), D, (order, coefficients) = (
        problem.Y.shape,
        problem.shape[0],
        problem.oracle_size(shrink),
    )
    if not problem.fits_the_oracle(shrink):
        raise TooLargeError(
            f"the cvxpy oracle for {n:,} items, {D:,} features and {c:,} targets would hold a cone "
            f"of order {order:,} and {coefficients:,} coefficients in about "
            f"{coefficients * _BYTES_PER_COEFFICIENT / 1e9:,.1f} GB (the limits are order "
            f"{MAX_CONE} and {MAX_COEFFICIENTS:,} coefficients); use solver='admm', or with "
            "other terms 'auto'"
        )
