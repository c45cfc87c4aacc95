"""Measures of retrieval in a common space. None depends on the order of the gallery."""

from rpsa_cvx.metrics.cutoffs import (
    hit_rate_at_k,
    interpolated_precision_recall_curve,
    mean_average_precision_at_k,
    precision_recall_curve,
    precision_scope_curve,
    rank_measures,
    recall_at_k,
    recognition_rate,
)
from rpsa_cvx.metrics.distances import METRICS, top_k, triplet_accuracy
from rpsa_cvx.metrics.retrieval import (
    RetrievalResult,
    chance_level,
    evaluate_retrieval,
    mean_average_precision,
    mean_average_precision_per_class,
)

__all__ = [
    "METRICS",
    "RetrievalResult",
    "chance_level",
    "evaluate_retrieval",
    "hit_rate_at_k",
    "interpolated_precision_recall_curve",
    "mean_average_precision",
    "mean_average_precision_at_k",
    "mean_average_precision_per_class",
    "precision_recall_curve",
    "precision_scope_curve",
    "rank_measures",
    "recall_at_k",
    "recognition_rate",
    "top_k",
    "triplet_accuracy",
]
