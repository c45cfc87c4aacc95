"""Scorers. Those of retrieval use the estimator's own ``metric``, unless they are given another."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array, check_count
from rpsa_cvx.data.items import Items
from rpsa_cvx.data.labels import check_classes
from rpsa_cvx.data.names import take_rows
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.supervision import draw_triplets
from rpsa_cvx.data.views import Views
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.estimator.scoring import mean_against_gallery, mean_over_directions, scored_study

_SCORING_TRIPLETS = 100_000  # the standard error of an accuracy is then below 0.002


def _takes_no_weights() -> bool:
    return False


def _unweighted(scorer: Any) -> Any:
    """A search that is given ``sample_weight`` asks this of every scorer in a dict."""
    scorer._accept_sample_weight = _takes_no_weights
    return scorer


@_unweighted
def retrieval_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The mean mAP over directions. ``options`` go to ``metrics.mean_average_precision``."""
    return _score(metrics.mean_average_precision, estimator, views, y, n_components, **options)


@_unweighted
def recognition_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The mean recognition rate over directions. ``options`` go to ``metrics.recognition_rate``."""
    return _score(metrics.recognition_rate, estimator, views, y, n_components, **options)


@_unweighted
def triplet_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The accuracy on the triplets of :class:`Items`, or else on a fixed sample from the labels.

    ``options`` go to ``metrics.triplet_accuracy``. By default the distance is Euclidean, and each
    triplet counts by its weight.
    """
    options = {"weighted": True} | options
    if isinstance(views, Items) and views.triplets is not None:
        return metrics.triplet_accuracy(
            _embed(estimator, views, n_components), views.triplets, **options
        )
    study, embeddings = _matched(estimator, views, y, n_components)
    return metrics.triplet_accuracy(
        embeddings, draw_triplets(study.labels(), _SCORING_TRIPLETS), **options
    )


def rank_scorers(ks: Iterable[int] = (1, 5, 10), **options: Any) -> dict[str, Callable[..., float]]:
    """One scorer for each of ``metrics.rank_measures``, with the median rank negated.

    Examples
    --------
    >>> list(rank_scorers([1, 5]))
    ['recall@1', 'recall@5', 'mrr', 'neg_median_rank']
    """
    ks = [check_count(k, "each k") for k in ks]
    names = [*(f"recall@{k}" for k in ks), "mrr", "neg_median_rank"]
    return {name: _unweighted(partial(_rank_score, name, ks=ks, **options)) for name in names}


def _rank_score(name: str, estimator: Any, views: Any, y: Any = None, **options: Any) -> float:
    measures = _score(metrics.rank_measures, estimator, views, y, **options)
    return -measures["median_rank"] if name == "neg_median_rank" else measures[name]


def held_out_scorer(
    views: Views, y: Any, scorer: Callable[..., float] = retrieval_scorer
) -> Callable[..., float]:
    """A scorer whose gallery is all the items that a fold does not hold out.

    In a small study a fold has too few rows to search, and with leave-one-out only one.

    Parameters
    ----------
    views, y
        What the search is given.
    scorer : ``retrieval_scorer``, ``recognition_scorer`` or one of ``rank_scorers``
    """
    if not isinstance(views, Views) or isinstance(views, Items):
        raise TypeError(f"views must be the Views that are split, got {type(views).__name__}")
    return _unweighted(partial(_against_the_rest, views, y, scorer))


def _against_the_rest(
    whole: Views, labels: Any, scorer: Any, estimator: Any, views: Views, y: Any
) -> float:
    views = scored_study(_last_step(estimator), views, y).views
    rest = np.flatnonzero(~np.isin(whole.numbers, views.numbers))
    rows = whole.rows_in(labels, "y", "drop")[rest]
    gallery = whole[rest[rows >= 0]], take_rows(labels, rows[rows >= 0])
    return scorer(estimator, views, y, gallery=gallery)


def component_scorers(
    values: Iterable[int], scorer: Callable[..., float] = retrieval_scorer
) -> dict[str, Callable[..., float]]:
    """One scorer per number of components, so that one fit a fold scores them all.

    Examples
    --------
    >>> list(component_scorers([2, 5]))
    ['2_components', '5_components']
    """
    counts = [check_count(value, "each number of components") for value in values]
    return {f"{k}_components": _unweighted(partial(scorer, n_components=k)) for k in counts}


def _score(
    measure: Callable[..., Any],
    estimator: Any,
    views: Any,
    y: Any,
    n_components: int | None = None,
    gallery: tuple[Any, Any] | None = None,
    **options: Any,
) -> Any:
    options = {"metric": getattr(_last_step(estimator), "metric", "cosine")} | options
    study, embeddings = _matched(estimator, views, y, n_components)
    if gallery is None:
        return mean_over_directions(measure, embeddings, study.labels(), **options)
    other = _matched(estimator, *gallery, n_components)
    return mean_against_gallery(measure, (study, embeddings), other, **options)


def _matched(
    estimator: Any, views: Any, y: Any, n_components: int | None
) -> tuple[Study, list[Array]]:
    study = scored_study(_last_step(estimator), views, y)
    if study.is_measured:
        check_classes(study.item_labels())
    if isinstance(estimator, CommonSpaceEstimator):  # which can do without a view
        return study, estimator._embed_study(study, n_components)
    return study, study.take(_embed(estimator, study.views, n_components))


def _last_step(estimator: Any) -> Any:
    estimator = getattr(estimator, "best_estimator_", estimator)
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _embed(estimator: Any, views: Any, n_components: int | None) -> list[Array]:
    if n_components is None:
        return estimator.transform(views)
    if isinstance(estimator, Pipeline):
        features = estimator[:-1].transform(views) if len(estimator) > 1 else views
        return _embed(estimator[-1], features, n_components)
    return estimator.transform(views, n_components)
