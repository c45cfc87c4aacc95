"""What scikit-learn's searches need for several views: scorers, a splitter and a transformer.

A scorer is called as ``scorer(estimator, views, y)``. Fix its options with ``functools.partial``.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array, IntArray, check_count
from rpsa_cvx.data.items import Items, labels_of
from rpsa_cvx.data.labels import is_per_view, labels_per_view
from rpsa_cvx.data.supervision import random_triplets
from rpsa_cvx.data.views import Views, unpack_views
from rpsa_cvx.estimator.base import mean_over_directions
from rpsa_cvx.estimator.preprocessing import per_view

__all__ = [
    "ItemKFold",
    "PerView",
    "component_scorers",
    "recognition_scorer",
    "retrieval_scorer",
    "triplet_scorer",
]

_SCORING_TRIPLETS = 100_000  # the standard error of an accuracy is then below 0.002


def retrieval_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The mean mAP over directions. ``options`` go to ``metrics.mean_average_precision``."""
    embeddings, y = _embed(estimator, views, n_components), labels_of(views, y)
    return mean_over_directions(metrics.mean_average_precision, embeddings, y, **options)


def recognition_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The mean recognition rate over directions. ``options`` go to ``metrics.recognition_rate``."""
    embeddings, y = _embed(estimator, views, n_components), labels_of(views, y)
    return mean_over_directions(metrics.recognition_rate, embeddings, y, **options)


def triplet_scorer(
    estimator: Any, views: Any, y: Any = None, *, n_components: int | None = None, **options: Any
) -> float:
    """The accuracy on the triplets of :class:`Items`, or else on a fixed sample from the labels.

    ``options`` go to ``metrics.triplet_accuracy``.
    """
    embeddings = _embed(estimator, views, n_components)
    triplets = views.triplets if isinstance(views, Items) else None
    if triplets is None:
        labels = labels_per_view(labels_of(views, y), [len(Z) for Z in embeddings])
        triplets = random_triplets(labels, _SCORING_TRIPLETS, random_state=0)
    return metrics.triplet_accuracy(embeddings, triplets, **options)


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
    return {f"{k}_components": partial(scorer, n_components=k) for k in counts}


def _embed(estimator: Any, views: Any, n_components: int | None) -> list[Array]:
    if n_components is None:
        return estimator.transform(views)
    if isinstance(estimator, Pipeline):
        features = estimator[:-1].transform(views) if len(estimator) > 1 else views
        return _embed(estimator[-1], features, n_components)
    return estimator.transform(views, n_components)


class ItemKFold(BaseCrossValidator):
    """Shuffled folds of :class:`Items` that hold out a share of every view and of every class.

    Views of the same length and labels lose the same rows, so paired items stay together. With
    explicit triplets, a test fold keeps about ``1 / n_splits**3`` of them: use few splits.

    Parameters
    ----------
    n_splits : int
    random_state : int
    """

    def __init__(self, n_splits: int = 3, *, random_state: int = 0) -> None:
        self.n_splits = check_count(n_splits, "n_splits", minimum=2)
        self.random_state = check_count(random_state, "random_state", minimum=0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and the test items of each fold, numbered through the views."""
        if not isinstance(X, Items):
            raise TypeError(f"ItemKFold splits Items, got {type(X).__name__}")
        if groups is not None:
            raise ValueError("ItemKFold cannot keep groups together; GroupKFold splits Items too")
        folds = []
        for v, length in enumerate(X.lengths):
            if length < self.n_splits:
                raise ValueError(f"view {v} has {length} rows, too few for {self.n_splits} folds")
            order = np.random.default_rng(self.random_state).permutation(length)
            if X.labels and not X.labels[v].multiple:
                order = order[np.argsort(X.labels[v].codes[order], kind="stable")]
            folds.append(np.argsort(order) % self.n_splits)
        fold_of = np.concatenate(folds)
        for fold in range(self.n_splits):
            yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


class PerView(BaseEstimator):
    """Apply a scikit-learn transformer to each view separately, as a step of a ``Pipeline``.

    Parameters
    ----------
    transformer : a transformer, or a list with one per view
        ``None`` leaves a view as it is.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> PerView([PCA(2), None]).fit_transform(Views([np.eye(5), np.eye(5)]))
    Views(5 items; 0: 2 columns, 1: 5 columns)
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, views: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer to each view, with that view's labels."""
        arrays, names = unpack_views(views)
        y = labels_of(views, y)
        lengths = [np.shape(X)[0] for X in arrays]
        if isinstance(views, Items) and y is not None:
            targets = [labels.codes for labels in labels_per_view(y, lengths)]
        else:
            targets = y if is_per_view(y, lengths) else [y] * len(arrays)
        steps = per_view(self.transformer, "transformer", len(arrays))
        self.transformers_ = [
            None if step is None else clone(step).fit(X, target)
            for step, X, target in zip(steps, arrays, targets, strict=True)
        ]
        self.view_names_ = names
        return self

    def transform(self, views: Any) -> Any:
        """Transform each view, and return them in the kind of container that they came in."""
        check_is_fitted(self)
        arrays, names = unpack_views(views)
        if len(arrays) != len(self.transformers_):
            raise ValueError(f"expected {len(self.transformers_)} views, got {len(arrays)}")
        if names and self.view_names_ and names != self.view_names_:
            raise ValueError(f"the views are {names}, but {self.view_names_} were learnt")
        steps = zip(self.transformers_, arrays, strict=True)
        arrays = [X if step is None else step.transform(X) for step, X in steps]
        if isinstance(views, Views):
            return views.with_arrays(arrays)
        return dict(zip(names, arrays, strict=True)) if names else arrays

    def fit_transform(self, views: Any, y: Any = None) -> Any:
        """Fit, and transform the training rows."""
        return self.fit(views, y).transform(views)
