"""The Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell, NIPS 2002)."""

from dataclasses import dataclass

import numpy as np

from rpsa_cvx import DistanceBounds, Pairs, RPSAProblem, SmoothLoss, variants
from rpsa_cvx._utils.checks import Array
from rpsa_cvx.estimator import Training
from rpsa_cvx.recipes.base import MetricLearner

# The square root is followed between these distances. A loss needs a finite slope and a floor.
NEAREST, FARTHEST = 0.01, 100.0


def _value(d: Array) -> Array:
    root = np.sqrt(np.clip(d, NEAREST**2, FARTHEST**2))
    return 2 * (FARTHEST - root) + np.maximum(NEAREST**2 - d, 0) / NEAREST


def _derivative(d: Array) -> Array:
    return np.where(d < FARTHEST**2, -1 / np.sqrt(np.maximum(d, NEAREST**2)), 0.0)


def _conjugate(y: Array) -> Array:
    root = 1 / np.clip(-y, 1 / FARTHEST, 1 / NEAREST)  # where the slope is y
    return np.where((y <= 0) & (y >= -1 / NEAREST), y * root**2 - 2 * (FARTHEST - root), np.inf)


@dataclass(eq=False, repr=False, kw_only=True)
class MMC(MetricLearner):
    """Draw couples of one class together, and keep the others apart on average.

    With d the squared distance under A, minimise ::

        mean_same d  +  2 mean_different (100 - sqrt(d))

    The paper maximises the second mean under a bound on the first. Both means are homogeneous in A,
    so the two answers differ only in scale, as long as every ``sqrt(d)`` is between 0.01 and 100.

    Parameters
    ----------
    n_constraints : int, optional
        The couples of each kind to draw. By default 20 times the square of the number of classes.
    """

    n_constraints: int | None = None
    tol: float = 1e-6  # most of the objective is the constant

    def formulate(self, training: Training) -> RPSAProblem:
        """The objective above. Under a lower bound of 1, the loss's margin is d itself."""
        X, labels = self.rows_and_labels(training)
        same, different = self.draw_couples(
            labels, self.n_constraints or 20 * len(labels.classes) ** 2
        )
        return RPSAProblem(
            [X],
            DistanceBounds(different, (0, 0), lower=1),
            Pairs(same, (0, 0)),
            gamma1=1 / len(different),
            gamma2=1 / len(same),
            loss=SmoothLoss(_value, _derivative, _conjugate, name="negative_root"),
            regularizer=self.regularizer or 0 * variants.frobenius,
            constraints=self.constraints,
        )
