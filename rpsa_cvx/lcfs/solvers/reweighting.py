"""One iteration of IRLS: the poster's, and its counterpart for the difference coupling.

Each returns the next U, and the dual point that goes with it.
"""

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import NEGLIGIBLE_SINGULAR_VALUE
from rpsa_cvx.lcfs.operators.problem import FastProblem
from rpsa_cvx.lcfs.operators.shrinkage import couple, row_norms


def posters_step(
    problem: FastProblem, views: list[Array], U: Array, eps: float, mu: float
) -> tuple[Array, Array]:
    """The body of the poster's Algorithm 1. The comments give its step numbers.

    With ``M = I + lambda2 S^-1``, each view's system is ``(X' M X + 2 lambda1 P) U = X' Y``. That
    is a ridge regression of ``M^(-1/2) Y`` on ``M^(1/2) X (2 P)^(-1/2)``.
    """
    design = problem.reduced
    M = _Metric(design.embed(U), problem.lambda2, mu)  # 1 and 2: S^-1, from Z Z'
    units, scaled = _in_units_of_p(problem, views, U, eps)  # 3: p_i and q_i
    both = zip(scaled, np.hsplit(M.power(-0.5, design.T), len(views)), strict=True)
    solved = [_ridge(M.power(0.5, X), Y, problem.row_weight) for X, Y in both]  # 4
    U = units[:, None] * np.vstack(solved)
    return U, M.power(1, design.embed(U)) - design.T


def difference_step(
    problem: FastProblem, views: list[Array], U: Array, eps: float, mu: float
) -> tuple[Array, Array]:
    """The same for the trace norm of ``Xa Ua - Xb Ub``, which ties the two systems into one.

    The views' sum should be ``2 Y``, and their difference zero.
    """
    design = problem.reduced
    M = _Metric(couple(design.embed(U), "difference"), 2 * problem.lambda2, mu)
    units, (Xa, Xb) = _in_units_of_p(problem, views, U, eps)
    system = np.vstack([np.hstack([Xa, Xb]), M.power(0.5, np.hstack([Xa, -Xb]))])
    Ya, Yb = np.hsplit(design.T, 2)
    targets = np.vstack([Ya + Yb, M.power(-0.5, Ya - Yb)])
    U = units[:, None] * _ridge(system, targets, 2 * problem.row_weight)
    Z = design.embed(U)
    difference = couple(Z, "difference")
    pull = M.power(1, difference) - difference
    return U, Z - design.T + np.hstack([pull, -pull]) / 2


class _Metric:
    """``I + weight S^-1`` for ``S = (Z Z' + mu I)^(1/2)``, without an n x n matrix."""

    def __init__(self, Z: Array, weight: float, mu: float) -> None:
        self.V, values, _ = np.linalg.svd(Z, full_matrices=False)  # 1: Z Z' = V Diag(s) V'
        self.inside = 1 + weight / np.sqrt(values**2 + mu)  # 2
        self.outside = 1 + weight / np.sqrt(mu)  # outside the span of Z, s is zero

    def power(self, exponent: float, matrix: Array) -> Array:
        """This matrix to a power, times another."""
        inside, outside = self.inside**exponent, self.outside**exponent
        return outside * matrix + (self.V * (inside - outside)) @ (self.V.T @ matrix)


def _in_units_of_p(
    problem: FastProblem, views: list[Array], U: Array, eps: float
) -> tuple[Array, list[Array]]:
    """``(2 P)^(-1/2)`` for ``P_ii = 1 / (2 sqrt(|u_i|^2 + eps))``, and the views times that."""
    design = problem.reduced
    units = (row_norms(U) ** 2 + eps) ** 0.25 if problem.row_weight else 1 / design.scales
    return units, [X * units[rows] for X, (rows, _) in zip(views, design.blocks, strict=True)]


def _ridge(X: Array, Y: Array, penalty: float) -> Array:
    """Minimise ``|X U - Y|^2 + penalty |U|^2`` through the smaller of the two Gram matrices."""
    wide = X.shape[1] > len(X)
    gram = X @ X.T if wide else X.T @ X
    if penalty > 1e-10 * gram.diagonal().max():
        # Not SciPy's Cholesky solve: its BLAS threads would compete with NumPy's.
        solved = np.linalg.solve(gram + penalty * np.eye(len(gram)), Y if wide else X.T @ Y)
        return np.asarray(X.T @ solved if wide else solved, dtype=np.float64)
    # The Gram matrix's rounding would swamp so small a penalty.
    left, values, right = np.linalg.svd(X, full_matrices=False)
    kept = values > (0 if penalty else NEGLIGIBLE_SINGULAR_VALUE * values[0])
    gains = values[kept] / (values[kept] ** 2 + penalty)
    return right[kept].T @ (gains[:, None] * (left[:, kept].T @ Y))
