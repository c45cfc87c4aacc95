"""What the recipes for one view share."""

from dataclasses import dataclass
from typing import Any

from rpsa_cvx._utils.checks import Array, IntArray, check_count
from rpsa_cvx.data.labels import Labels
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.supervision import draw_triplets
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.estimator import ConvexEstimator, Training


@dataclass(eq=False, repr=False, kw_only=True)
class MetricLearner(ConvexEstimator):
    """A Mahalanobis distance within one view, from its labels."""

    preprocessing: Any = "center"
    metric: str = "euclidean"
    tol: float = 1e-3

    def _usable(self, study: Study) -> Study:
        name = type(self).__name__
        if len(study.rows) != 1 or study.y is None:
            raise ValueError(f"{name} learns from one view and its labels: call fit([X], y)")
        if study.weights is not None or self.class_weight is not None:
            raise ValueError(f"{name} takes no weights")
        if self.loss is not None:
            raise ValueError(f"{name} has a loss of its own; state an RPSAProblem for another")
        return study.only_labeled()

    def rows_and_labels(self, training: Training) -> tuple[Array, Labels]:
        """The one view, dense, and its labels."""
        return to_dense(training.features[0]), training.labels[0]

    def draw_couples(self, labels: Labels, count: int) -> tuple[IntArray, IntArray]:
        """``count`` couples of items of one class, and as many of different classes."""
        rows = draw_triplets([labels], check_count(count, "n_constraints"), self.random_state).rows
        return rows[:, [0, 1]], rows[:, [0, 2]]
