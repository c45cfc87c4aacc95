"""The poster's Algorithm 1: iteratively reweighted least squares."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.operators.design import NEGLIGIBLE_SINGULAR_VALUE
from rpsa_cvx.lcfs.operators.shrinkage import couple, row_norms
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.solving.monitor import Monitor, Start

_MAX_ITERATIONS = 2000


@dataclass(frozen=True)
class IRLS:
    """Settings of ``solver="irls"``, the published algorithm.

    Each iteration bounds both penalties by quadratics at the current U, and solves
    ``(X' X + 2 lambda1 P + lambda2 X' S^-1 X) U = X' Y`` for each view, where
    ``P_ii = 1 / (2 sqrt(|u_i|^2 + eps))`` and ``S = (Z Z' + mu I)^(1/2)``. S is never formed.
    The difference coupling needs one system for both views. Rows approach zero but never reach it.

    Parameters
    ----------
    smoothing : float
        The first value of the poster's ``eps`` and ``mu``.
    decay : float
        Multiplies ``eps`` or ``mu`` after each iteration in which it causes a noticeable part of
        the gap. At 1 they stay fixed, and the iterates approach the smoothed objective's optimum.
    """

    smoothing: float = 1.0
    decay: float = 0.95

    name: ClassVar[str] = "irls"

    def __post_init__(self) -> None:
        check_number(self.smoothing, "smoothing", positive=True)
        if check_number(self.decay, "decay", positive=True) > 1:
            raise ValueError(f"decay must be at most 1, got {self.decay}")

    def run(self, problem: LCFSProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop; see :class:`rpsa_cvx.solving.monitor.Solver`."""
        design, eps, mu = problem.reduced, self.smoothing, self.smoothing
        U = np.zeros(design.shape_of_U)
        if problem.lambda1 >= problem.lambda1_max:
            monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(-design.T))
            return None
        if start.primal is not None:
            U = start.primal
            G = design.embed(U) - design.T if start.dual is None else start.dual
            if monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(G)):
                return None
            weight = problem.lambda1 * len(U) + problem.lambda2 * design.T.shape[1]
            if weight and self.decay < 1:  # Smooth away no more than the start's own error.
                error = monitor.primal.value - monitor.dual.value
                eps = mu = min(self.smoothing, (error / weight) ** 2)
        views = [to_dense(X) for X in design.views]
        least_mu = 1e-20 * problem.objective_at_zero  # less only magnifies rounding
        limit = monitor.max_iter or _MAX_ITERATIONS
        for _ in range(limit):
            U, G = _reweighted_step(problem, views, U, eps, max(mu, least_mu))
            if monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(G)):
                return None
            # Less smoothing slows IRLS down, so each kind shrinks only while it holds the gap open.
            noticeable = 0.3 * (monitor.primal.value - monitor.dual.value)
            if problem.lambda1 * _smoothing_error(row_norms(U), eps) > noticeable:
                eps *= self.decay
            values = np.linalg.svdvals(couple(design.embed(U), problem.coupling))
            if problem.lambda2 * _smoothing_error(values, mu) > noticeable:
                mu *= self.decay
        return f"reached its limit of {limit:,} iterations"


def _smoothing_error(values: Array, smoothing: float) -> float:
    """The gap left by minimising ``sum(sqrt(values^2 + smoothing))`` for ``sum(values)``."""
    return float(np.sum(values - values**2 / np.sqrt(values**2 + smoothing)))


def _reweighted_step(
    problem: LCFSProblem, views: list[Array], U: Array, eps: float, mu: float
) -> tuple[Array, Array]:
    """Steps 1 to 4 of Algorithm 1. Returns the next U, and the dual point that goes with it."""
    design, lambda1 = problem.reduced, problem.lambda1
    difference = problem.coupling == "difference"
    weight = 2 * problem.lambda2 if difference else problem.lambda2
    coupled = couple(design.embed(U), problem.coupling)
    basis, values, _ = np.linalg.svd(coupled, full_matrices=False)

    def metric(matrix: Array, power: float) -> Array:
        """``(I + weight S^-1)^power @ matrix``. Outside the span of Z, S is ``sqrt(mu) I``."""
        inside = (1 + weight / np.sqrt(values**2 + mu)) ** power
        outside = (1 + weight / np.sqrt(mu)) ** power
        return outside * matrix + (basis * (inside - outside)) @ (basis.T @ matrix)

    # In units of (2 P)^(-1/2), each system is a ridge regression.
    units = (row_norms(U) ** 2 + eps) ** 0.25 if lambda1 else 1 / design.scales
    scaled = [X * units[rows] for X, (rows, _) in zip(views, design.blocks, strict=True)]
    if difference:  # The views' sum should be 2 Y, and their difference zero.
        Xa, Xb = scaled
        system = np.vstack([np.hstack([Xa, Xb]), metric(np.hstack([Xa, -Xb]), 0.5)])
        solved = _ridge(system, np.vstack([2 * design.Y, 0 * design.Y]), 2 * lambda1)
    else:
        targets = metric(design.Y, -0.5)
        solved = np.vstack([_ridge(metric(X, 0.5), targets, lambda1) for X in scaled])
    U = units[:, None] * solved

    Z = design.embed(U)
    coupled = couple(Z, problem.coupling)
    pull = metric(coupled, 1) - coupled
    return U, Z - design.T + (np.hstack([pull, -pull]) / 2 if difference else pull)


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
