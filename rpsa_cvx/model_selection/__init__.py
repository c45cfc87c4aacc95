"""What scikit-learn's searches need for several views: scorers, splitters and a transformer.

A scorer is called as ``scorer(estimator, views, y)``. Fix its options with ``functools.partial``.
Every query counts the same: the ``sample_weight`` of a search goes to the fits alone.
"""

from rpsa_cvx.model_selection.per_view import PerView
from rpsa_cvx.model_selection.scorers import (
    component_scorers,
    held_out_scorer,
    rank_scorers,
    recognition_scorer,
    retrieval_scorer,
    triplet_scorer,
)
from rpsa_cvx.model_selection.splitters import ItemKFold, TripletKFold

__all__ = [
    "ItemKFold",
    "PerView",
    "TripletKFold",
    "component_scorers",
    "held_out_scorer",
    "rank_scorers",
    "recognition_scorer",
    "retrieval_scorer",
    "triplet_scorer",
]
