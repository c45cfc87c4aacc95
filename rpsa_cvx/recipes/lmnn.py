"""Large-margin nearest neighbours (Weinberger and Saul, JMLR 2009)."""

from dataclasses import dataclass

import numpy as np

from rpsa_cvx import RPSAProblem, Triplets, neighbor_pairs, variants
from rpsa_cvx._utils.checks import check_number
from rpsa_cvx.data.triplets import check_triplet_count
from rpsa_cvx.estimator import Training
from rpsa_cvx.recipes.base import MetricLearner


@dataclass(eq=False, repr=False, kw_only=True)
class LMNN(MetricLearner):
    """Pull each item's target neighbours in, and push all items of other classes beyond them.

    With d the squared distance under A, j a target neighbour of i, and k an item of another class,
    minimise ::

        pull * sum_ij d(i, j)  +  (1 - pull) * sum_ijk max(0, 1 + d(i, j) - d(i, k))

    Parameters
    ----------
    n_neighbors : int
        An item's target neighbours are this many of its own class, nearest by Euclidean distance.
    pull : float
        Between 0 and 1.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 9], [3, 1], [4, 8]], ["a", "a", "b", "b"]
    >>> LMNN(n_neighbors=1).fit([X], y).score([X], y)
    1.0
    """

    n_neighbors: int = 3
    pull: float = 0.5

    def formulate(self, training: Training) -> RPSAProblem:
        """The objective above. It has no regulariser, unless one is given."""
        if check_number(self.pull, "pull", positive=True) >= 1:
            raise ValueError(f"pull must be below 1, got {self.pull}")
        X, labels = self.rows_and_labels(training)
        targets = neighbor_pairs([X], labels, (0, self.n_neighbors, 0))
        check_triplet_count(len(targets) * len(X))
        pair, impostor = np.nonzero(~labels[targets.rows[:, 0]].relevant(labels))
        return RPSAProblem(
            [X],
            Triplets(np.column_stack([targets.rows[pair], impostor]), views=(0, 0, 0)),
            targets,
            gamma1=1 - self.pull,
            gamma2=self.pull,
            regularizer=self.regularizer or 0 * variants.frobenius,
            constraints=self.constraints,
        )
