"""What all estimators share: feature maps, one projection per view, retrieval and scoring."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array, IntArray, check_count
from rpsa_cvx.data.items import labels_of
from rpsa_cvx.data.labels import labels_per_view
from rpsa_cvx.data.views import (
    Matrix,
    check_paired,
    check_view,
    unpack_views,
    view_label,
    view_position,
)
from rpsa_cvx.estimator.archive import write_model
from rpsa_cvx.estimator.preprocessing import FeatureMap, per_view
from rpsa_cvx.solving.solution import leading_columns


# As dataclasses, estimators inherit parameters and still have the signatures scikit-learn reads.
@dataclass(eq=False, repr=False)
class CommonSpaceEstimator(BaseEstimator):
    """The base of all estimators. A subclass learns ``projections_`` from preprocessed features.

    Parameters
    ----------
    n_components : int, optional
        The dimensions to keep, by default all. It is applied by ``transform``, so changing it
        needs no new fit.
    preprocessing : {"standardize", "center", None}, or one per view
        ``"standardize"`` gives each of a view's d columns zero mean and variance 1/d.
    kernel : {None, "rbf", "chi2", "linear", "precomputed"} or callable, or one per view
        A callable maps arrays of n and m rows to their n x m kernel.
    kernel_width : float, or one per view
        For ``"rbf"`` and ``"chi2"``, in units of the mean distance between training rows.
    n_landmarks : int, or one per view
        A kernel is exact up to this many training rows, and a Nystroem approximation above.
    random_state : int, numpy.random.Generator or None
        Draws landmarks and sampled triplets.

    Attributes
    ----------
    projections_ : tuple of arrays
        For each view, from its preprocessed features to the common space.
    feature_maps_ : tuple of FeatureMap
    view_names_ : tuple of str, or None
    feature_names_ : tuple with each view's column names, or None for a view without any
    """

    n_components: int | None = None
    _: KW_ONLY
    preprocessing: Any = "standardize"
    kernel: Any = None
    kernel_width: Any = 1.0
    n_landmarks: Any = 500
    random_state: Any = 0

    def fit(self, views: Any, y: Any = None) -> Self:
        """Learn the common space.

        Parameters
        ----------
        views : list or dict of arrays of shape (n_v, d_v), Views or Items
        y : labels of shape (n,) or (n, c), or a list with the labels of each view
        """
        return self._fit(views, labels_of(views, y))

    def fit_transform(self, views: Any, y: Any = None, **supervision: Any) -> list[Array]:
        """Fit, and embed the training rows."""
        return self.fit(views, y, **supervision).transform(views)

    def transform(self, views: Any, n_components: int | None = None) -> list[Array]:
        """Embed each view: a list of arrays of shape (n_v, n_components)."""
        check_is_fitted(self)
        arrays, names = unpack_views(views)
        if len(arrays) != len(self.feature_maps_):
            raise ValueError(
                f"expected {len(self.feature_maps_)} views, got {len(arrays)}; "
                "transform_view embeds one view alone"
            )
        if names and self.view_names_ and names != self.view_names_:
            raise ValueError(f"the views are {names}, but {self.view_names_} were learnt")
        return [self.transform_view(X, v, n_components) for v, X in enumerate(arrays)]

    def transform_view(self, X: Any, view: int | str, n_components: int | None = None) -> Array:
        """Embed rows of one view, which is given by position or by name."""
        check_is_fitted(self)
        v = view_position(view, len(self.feature_maps_), self.view_names_)
        name = view_label(v, self.view_names_)
        columns, learnt = _column_names(X), self.feature_names_[v]
        if columns and learnt and len(columns) == len(learnt) and columns != learnt:
            c = next(c for c in range(len(columns)) if columns[c] != learnt[c])
            raise ValueError(
                f"{name} has {columns[c]!r} as column {c}, but {learnt[c]!r} was learnt there"
            )
        n_components = self.n_components if n_components is None else n_components
        return self._embed(check_view(X, name), v, n_components, name)

    def fuse(self, views: Any, n_components: int | None = None) -> Array:
        """One feature vector per item: the sum of its embeddings in all views (Eq. 22)."""
        embeddings = self.transform(views, n_components)
        check_paired(embeddings, "fuse")
        return np.sum(embeddings, axis=0)

    def retrieve(
        self,
        queries: Any,
        gallery: Any,
        query_view: int | str,
        gallery_view: int | str,
        k: int = 10,
        metric: str = "cosine",
    ) -> tuple[IntArray, Array]:
        """Find the ``k`` gallery rows nearest to each query in the common space.

        Returns
        -------
        indices, distances : arrays of shape (n_queries, k), nearest first
        """
        embedded = self.transform_view(queries, query_view)
        return metrics.top_k(embedded, self.transform_view(gallery, gallery_view), k, metric)

    def score(
        self, views: Any, y: Any = None, metric: str = "cosine", interpolation: str | None = None
    ) -> float:
        """The mAP of each view's rows as queries on each other view, averaged over directions.

        With one view, each row queries the others.
        """
        return mean_over_directions(
            metrics.mean_average_precision,
            self.transform(views),
            labels_of(views, y),
            metric=metric,
            interpolation=interpolation,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one ``.npz`` file, which ``load_model`` reads."""
        check_is_fitted(self)
        write_model(self, path)

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        raise NotImplementedError

    def _fit(self, views: Any, y: Any, **supervision: Any) -> Self:
        if self.n_components is not None:
            check_count(self.n_components, "n_components")
        maps, features = self._preprocess(views)
        self._learn(features, y, **supervision)
        arrays, self.view_names_ = unpack_views(views)
        self.feature_maps_ = maps
        self.feature_names_ = tuple(_column_names(X) for X in arrays)
        self.projections_: tuple[Array, ...]
        self._warn_if_collapsed([X @ W for X, W in zip(features, self.projections_, strict=True)])
        return self

    def _preprocess(self, views: Any) -> tuple[tuple[FeatureMap, ...], list[Matrix]]:
        arrays, names = unpack_views(views)
        settings = {
            setting: per_view(getattr(self, setting), setting, len(arrays))
            for setting in ("preprocessing", "kernel", "kernel_width", "n_landmarks")
        }
        maps, features = [], []
        for v, X in enumerate(arrays):
            name, own = view_label(v, names), {key: value[v] for key, value in settings.items()}
            feature_map, mapped = FeatureMap.learn(
                check_view(X, name), name, random_state=self.random_state, **own
            )
            maps.append(feature_map)
            features.append(mapped)
        return tuple(maps), features

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        projection = leading_columns(self.projections_[v], n_components)
        return self.feature_maps_[v].embed(X, projection, name)

    def _collapsed_views(self, spreads: Array) -> IntArray:
        return np.flatnonzero(spreads <= 1e-12 * spreads.max())

    def _warn_if_collapsed(self, embeddings: list[Array]) -> None:
        collapsed = self._collapsed_views(np.array([np.ptp(Z, axis=0).max() for Z in embeddings]))
        if len(collapsed):
            names = " and ".join(view_label(int(v), self.view_names_) for v in collapsed)
            warnings.warn(
                f"the learnt map collapsed: all rows of {names} land on one point, so retrieval "
                "is at chance; weaken the penalties (gamma2, trace_penalty, lambda1, lambda2), "
                "and check that the features vary",
                stacklevel=4,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        tags.input_tags.sparse = True
        return tags


def mean_over_directions(
    measure: Callable[..., float], embeddings: Sequence[Array], y: Any, **options: Any
) -> float:
    """Average a retrieval measure over ordered pairs of views, or leave one out within one view."""
    labels = labels_per_view(y, [len(Z) for Z in embeddings])
    directions = list(permutations(range(len(embeddings)), 2)) or [(0, 0)]
    values = [
        measure(embeddings[q], embeddings[g], labels[q], labels[g], exclude_self=q == g, **options)
        for q, g in directions
    ]
    return float(np.mean(values))


def _column_names(X: Any) -> tuple[str, ...] | None:
    return tuple(map(str, X.columns)) if hasattr(X, "columns") else None
