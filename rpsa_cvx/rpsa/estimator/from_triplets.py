"""RPSA from the triplets and pairs that a user gives."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rpsa_cvx.data.items import Items
from rpsa_cvx.data.names import labels_for, take_rows
from rpsa_cvx.data.study import Study, match, without_label_columns
from rpsa_cvx.data.tables import resolve_table
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import Views, unpack_views
from rpsa_cvx.estimator import Training
from rpsa_cvx.rpsa.estimator.base import RPSAEstimator
from rpsa_cvx.rpsa.problem import RPSAProblem


@dataclass(eq=False, repr=False, kw_only=True)
class RPSA(RPSAEstimator):
    """Relatively-paired space analysis from given triplets and pairs (Eq. 8).

    It also takes the parameters of :class:`~rpsa_cvx.estimator.CommonSpaceEstimator` and
    :class:`~rpsa_cvx.estimator.ConvexEstimator`.

    Parameters
    ----------
    gamma1, gamma2 : float
        The weights of the triplets' loss and of the pairs' squared distances.
    loss : "hinge", "squared_hinge", "logistic", SmoothLoss or a function of cvxpy expressions
        What a triplet is charged for its margin.
    margin : float, or one per triplet
        How much farther k should be than j, in squared distance.
    trace_penalty : float
        The weight of ``tr A``, which lowers the number of dimensions.
    prior : array of shape (D, D) or "identity", optional
        The matrix on the preprocessed features that A is pulled towards, in place of zero.
        ``"identity"`` is for views with the same features, which then change as little as possible.
    shared_map : bool
        Learn one map for all views, which must have the same features.

    Examples
    --------
    >>> views = [[[0.0], [1.0]], [[5.0], [3.0]]]
    >>> model = RPSA(n_components=1).fit(views, triplets=Triplets([[0, 0, 1], [1, 1, 0]]))
    >>> model.retrieve(views[0], views[1], 0, 1, k=1)[0].tolist()
    [[0], [1]]
    """

    gamma1: float = 1.0
    gamma2: float = 1.0

    def fit(  # type: ignore[override]
        self,
        views: Any,
        y: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        weights: Any = None,
    ) -> Self:
        """Learn the common space.

        Parameters
        ----------
        views : list or dict of arrays of shape (n_v, d_v), Views, or Items with their triplets
        y
            Ignored; labels are only for scoring.
        triplets, pairs, weights
            As for :class:`RPSAProblem`. Triplets and pairs may also be data frames, whose cells may
            name the items: see :func:`triplets_from_table`.
        """
        study = self._match(views, y, triplets=triplets, pairs=pairs, weights=weights)
        return self._fit(self._prepare(study))

    def make_problem(  # type: ignore[override]
        self,
        views: Any,
        y: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        weights: Any = None,
    ) -> RPSAProblem:
        """Return the unsolved problem that ``fit`` would state for the same arguments."""
        return self._state(self._match(views, y, triplets=triplets, pairs=pairs, weights=weights))

    def formulate(self, training: Training) -> RPSAProblem:
        """Eq. 8 on the given supervision."""
        return self._problem(
            training, gamma1=self.gamma1, gamma2=self.gamma2, **training.supervision
        )

    def _match(self, views: Any, y: Any, sample_weight: Any = None, **given: Any) -> Study:
        if self.class_weight is not None or sample_weight is not None:
            raise ValueError(
                "RPSA reads no labels, so class_weight and sample_weight cannot apply; weight the "
                "triplets"
            )
        given = given_supervision(views, self.unmatched, **given)
        arrays, names = unpack_views(without_label_columns(views, y))
        study = match(dict(zip(names, arrays, strict=True)) if names else arrays, paired=False)
        return replace(study, given=given)

    def _prepare(self, study: Study) -> Training:
        """The maps are learnt on rows in one order for all views. Triplets count them as given."""
        training = super()._prepare(study)
        both = zip(training.features, study.rows, strict=True)
        return replace(training, features=[take_rows(X, np.argsort(rows)) for X, rows in both])


def given_supervision(
    views: Any, unmatched: str, triplets: Any = None, pairs: Any = None, weights: Any = None
) -> dict[str, Any]:
    """The arguments of ``fit`` or the contents of :class:`Items`, with tables resolved."""
    given = any(part is not None for part in (triplets, pairs, weights))
    if given and isinstance(views, Views) and views.is_fold:
        raise ValueError(
            "scikit-learn chose the rows of these views, so triplets given beside them may "
            "point at other items; split Items(views, triplets=...), which renumbers them, or "
            "pass views.arrays if they do count within these rows"
        )
    if isinstance(views, Items):
        triplets = views.triplets if triplets is None else triplets
        pairs = views.pairs if pairs is None else pairs
    if triplets is None:
        raise ValueError("RPSA needs triplets=...; SupervisedRPSA makes them from labels")
    weights = labels_for(triplets, weights, "the triplets", "weights")
    triplets = resolve_table(Triplets, triplets, views, unmatched)
    return {
        "triplets": triplets,
        "pairs": resolve_table(Pairs, pairs, views, unmatched),
        "weights": weights,
    }
