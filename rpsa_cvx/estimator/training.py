"""What an estimator learns from, once its inputs are matched and mapped."""

from dataclasses import dataclass, field
from typing import Any

from rpsa_cvx.data.labels import Labels
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.views import Matrix
from rpsa_cvx.estimator.preprocessing import FeatureMap


@dataclass(frozen=True, eq=False)
class Training:
    """The training set in the features that a problem is stated on.

    Attributes
    ----------
    features : list of arrays of shape (n_v, d_v)
        The rows that are used, after scaling, any kernel and any coordinates. Paired views are in
        the order of the first view's items.
    maps : list of FeatureMap
        What turns new rows into such features.
    study : Study
        Which rows are one item, and its label and weight.
    columns : list
        Each view's headings, or ``None``.
    supervision : dict
        Any triplets, pairs and their weights that were given to ``fit``.
    """

    features: list[Matrix]
    maps: list[FeatureMap]
    study: Study
    columns: list[tuple[str, ...] | None]
    supervision: dict[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> list[Labels]:
        """The encoded labels of each view's rows. An unlabelled item is a class of its own."""
        return self.study.labels()

    @property
    def lengths(self) -> list[int]:
        """The number of rows of each view."""
        return [X.shape[0] for X in self.features]
