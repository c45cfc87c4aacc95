"""The poster's Algorithm 1: iteratively reweighted least squares.

``reweighting.posters_step`` is its steps 1 to 4. The poster keeps the smoothing fixed, which
``decay=1`` does too; shrinking it, warm starts and the stop on the duality gap are added here.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.operators.problem import FastProblem
from rpsa_cvx.lcfs.operators.shrinkage import couple, row_norms
from rpsa_cvx.lcfs.solvers.reweighting import difference_step, posters_step
from rpsa_cvx.solving.monitor import Monitor, Start

_MAX_ITERATIONS = 2000
_LEAST_MU = 1e-20  # as a share of the objective at zero; less only magnifies rounding
_NOTICEABLE = 0.3  # a share of the gap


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
    finest_tol: ClassVar[float] = 1e-4  # below it, it crawls wherever a row or a rank is lost

    def __post_init__(self) -> None:
        check_number(self.smoothing, "smoothing", positive=True)
        if check_number(self.decay, "decay", positive=True) > 1:
            raise ValueError(f"decay must be at most 1, got {self.decay}")

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs the poster's own loss and penalties."""
        return "l21" in problem.capabilities

    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        design, eps, mu = problem.reduced, self.smoothing, self.smoothing
        U = np.zeros(design.shape_of_U)  # t = 0
        if problem.row_weight >= problem.row_weight_max:
            monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(-design.T))
            return None
        if start.primal is not None:
            U = start.primal
            G = design.embed(U) - design.T if start.dual is None else start.dual
            if monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(G)):
                return None
            weight = problem.row_weight * len(U) + problem.lambda2 * design.T.shape[1]
            if weight and self.decay < 1:  # Smooth away no more than the start's own error.
                error = monitor.primal.value - monitor.dual.value
                eps = mu = min(self.smoothing, (error / weight) ** 2)
        views = [to_dense(X) for X in design.views]
        step = difference_step if problem.coupling == "difference" else posters_step
        least_mu = _LEAST_MU * problem.scale
        limit = monitor.max_iter or _MAX_ITERATIONS
        for _ in range(limit):  # step 5
            U, G = step(problem, views, U, eps, max(mu, least_mu))  # steps 1 to 4
            if monitor.record(self.name, problem.upper_bound(U), problem.lower_bound(G)):
                return None
            eps, mu = self._less_smoothing(problem, monitor, U, eps, mu)
        return f"reached its limit of {limit:,} iterations"

    def _less_smoothing(
        self, problem: FastProblem, monitor: Monitor, U: Array, eps: float, mu: float
    ) -> tuple[float, float]:
        """Less smoothing slows IRLS down, so each kind shrinks only while it holds the gap open."""
        noticeable = _NOTICEABLE * (monitor.primal.value - monitor.dual.value)
        if problem.row_weight * _smoothing_error(row_norms(U), eps) > noticeable:
            eps *= self.decay
        values = np.linalg.svdvals(couple(problem.reduced.embed(U), problem.coupling))
        if problem.lambda2 * _smoothing_error(values, mu) > noticeable:
            mu *= self.decay
        return eps, mu


def _smoothing_error(values: Array, smoothing: float) -> float:
    """The gap left by minimising ``sum(sqrt(values^2 + smoothing))`` for ``sum(values)``."""
    return float(np.sum(values - values**2 / np.sqrt(values**2 + smoothing)))
