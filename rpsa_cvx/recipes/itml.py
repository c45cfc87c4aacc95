"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, ICML 2007)."""

from dataclasses import dataclass

import numpy as np

from rpsa_cvx import DistanceBounds, RPSAProblem, variants
from rpsa_cvx._utils.checks import check_number
from rpsa_cvx.estimator import Training
from rpsa_cvx.recipes.base import MetricLearner

_FEW_COUPLES = 200  # tests/benchmarks/defaults.py compares others


@dataclass(eq=False, repr=False, kw_only=True)
class ITML(MetricLearner):
    """Stay near the Euclidean distance, while couples of one class are close and others far.

    With d the squared distance under A, minimise ::

        tr A - log det A - D  +  gamma * sum_same max(0, d / upper - 1)
                              +  gamma * sum_different max(0, 1 - d / lower)

    The paper charges a LogDet divergence for a broken bound, where this charges a hinge. The two
    are the same problem once gamma is large enough that no bound is broken.

    Parameters
    ----------
    gamma : "auto" or float
        The cost of a broken bound. ``"auto"`` is ``min(1, 200 / n_constraints) ** 1.5``: among many
        couples many bounds must break, and at a cost of 1 they would outweigh the prior.
    n_constraints : int, optional
        The couples of each kind to draw. By default 20 times the square of the number of classes.
    bounds : (upper, lower), optional
        By default the 5th and 95th percentiles of the couples' squared Euclidean distances.
    """

    gamma: float | str = "auto"
    n_constraints: int | None = None
    bounds: tuple[float, float] | None = None

    def formulate(self, training: Training) -> RPSAProblem:
        """The objective above."""
        X, labels = self.rows_and_labels(training)
        count = self.n_constraints or 20 * len(labels.classes) ** 2
        same, different = self.draw_couples(labels, count)
        first, second = np.vstack([same, different]).T
        distances = np.sum((X[first] - X[second]) ** 2, axis=1)
        upper, lower = self.bounds or np.percentile(distances[distances > 0], [5, 95])
        close = DistanceBounds(same, (0, 0), 1 / upper, upper=upper)
        far = DistanceBounds(different, (0, 0), 1 / lower, lower=lower)
        gamma = min(1, _FEW_COUPLES / count) ** 1.5 if self.gamma == "auto" else self.gamma
        return RPSAProblem(
            [X],
            [close, far],
            gamma1=check_number(gamma, "gamma"),
            regularizer=self.regularizer or variants.log_det,
            constraints=self.constraints,
        )
