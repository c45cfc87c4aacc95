"""A scikit-learn transformer for each view."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx.data.columns import check_no_identifier, column_names, learnt_columns
from rpsa_cvx.data.items import Items, labels_of
from rpsa_cvx.data.labels import is_per_view, labels_per_view
from rpsa_cvx.data.named_array import NamedArray
from rpsa_cvx.data.names import index_of, labels_for
from rpsa_cvx.data.study import without_label_columns
from rpsa_cvx.data.views import packed_like, unpack_views, view_labels
from rpsa_cvx.estimator.preprocessing import per_view


class PerView(BaseEstimator):
    """Apply a scikit-learn transformer to each view separately, as a step of a ``Pipeline``.

    Parameters
    ----------
    transformer : a transformer, or a list with one per view
        ``None`` leaves a view as it is.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from rpsa_cvx import Views
    >>> PerView([PCA(2), None]).fit_transform(Views([np.eye(5), np.eye(5)]))
    Views(5 items; 0: 2 columns, 1: 5 columns)
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, views: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer to each view, with that view's labels."""
        y = labels_of(views, y)
        arrays, names = unpack_views(without_label_columns(views, y))
        for X, name in zip(arrays, view_labels(len(arrays), names), strict=True):
            check_no_identifier(X, name)
        lengths = [np.shape(X)[0] for X in arrays]
        if isinstance(views, Items) and y is not None:
            targets = [labels.codes for labels in labels_per_view(y, lengths)]
        else:
            targets = y if is_per_view(y, lengths) else [y] * len(arrays)
        steps = per_view(self.transformer, "transformer", len(arrays))
        self.transformers_ = [
            None if step is None else clone(step).fit(X, labels_for(X, target, "a view", "y"))
            for step, X, target in zip(steps, arrays, targets, strict=True)
        ]
        self.view_names_, self.feature_names_ = names, list(map(column_names, arrays))
        return self

    def transform(self, views: Any) -> Any:
        """Transform each view, and return them in the kind of container that they came in."""
        check_is_fitted(self)
        arrays, names = unpack_views(views)
        if len(arrays) != len(self.transformers_):
            raise ValueError(f"expected {len(self.transformers_)} views, got {len(arrays)}")
        if names and self.view_names_ and names != self.view_names_:
            raise ValueError(f"the views are {names}, but {self.view_names_} were learnt")
        learnt = getattr(self, "feature_names_", [None] * len(arrays))  # an old pickle has none
        arrays = list(map(learnt_columns, arrays, learnt, view_labels(len(arrays), names)))
        steps = zip(self.transformers_, arrays, strict=True)
        arrays = [X if step is None else _named_like(X, step.transform(X)) for step, X in steps]
        return packed_like(views, arrays)

    def fit_transform(self, views: Any, y: Any = None) -> Any:
        """Fit, and transform the training rows."""
        return self.fit(views, y).transform(views)


def _named_like(X: Any, transformed: Any) -> Any:
    """Keep the rows' names, which most transformers drop, so that views can still be matched."""
    if index_of(X) is None or index_of(transformed) is not None:
        return transformed
    if sparse.issparse(transformed):
        transformed = transformed.copy()
        transformed.index = X.index
        return transformed
    return NamedArray.of(transformed, X.index)
