"""Views together with their supervision, so that a fold can hold out items of any view."""

from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import as_parts
from rpsa_cvx.data.labels import Labels, is_per_view
from rpsa_cvx.data.names import item_names
from rpsa_cvx.data.study import common_order, match, without_label_columns
from rpsa_cvx.data.tables import resolve_table
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import Views


class Items(Views):
    """Views of any lengths with their labels, triplets and pairs, for scikit-learn's searches.

    Items are numbered through the views: all rows of view 0, then view 1, and so on. Indexing
    keeps the chosen items in their original order, drops each triplet or pair that lost an item,
    and renumbers the rest. Estimators and scorers read their supervision from it.

    Numbers past the last item choose triplets, the first such number being triplet 0. That is how
    :class:`~rpsa_cvx.model_selection.TripletKFold` holds them out.

    Parameters
    ----------
    views : list of arrays of shape (n_v, d_v), or a dict of them by name
    y : labels of shape (n,), or a list with the labels of each view, optional
    triplets : Triplets, other listed comparisons or a data frame, optional
    pairs : Pairs or a data frame, optional

    Examples
    --------
    >>> views = [np.zeros((2, 4)), np.zeros((3, 5))]
    >>> items = Items(views, triplets=Triplets([[0, 0, 1], [1, 1, 2]], views=(0, 1, 1)))
    >>> items[[1, 3, 4]].triplets.rows.tolist()
    [[0, 0, 1]]
    """

    def __init__(self, views: Any, y: Any = None, triplets: Any = None, pairs: Any = None) -> None:
        super().__init__(views if y is None else without_label_columns(views, y))
        self.labels: list[Labels] | None = None
        self._paired = len(set(self.lengths)) == 1 and not is_per_view(y, self.lengths)
        if y is not None:
            # The labels are kept as they are: what -1 means is for an estimator to say.
            study = match(self.arrays, y, minus_one_is_class=True)
            self.order = study.rows
            parts = zip(study.labels(), study.rows, strict=True)
            self.labels = [labels[np.argsort(rows)] for labels, rows in parts]
        self.triplets: Any = None
        if triplets is not None:
            listed = as_parts(resolve_table(Triplets, triplets, self), self.lengths)
            if any(isinstance(part, AllTriplets) for part in listed):
                raise TypeError("Items needs listed triplets; give it the labels instead")
            self.triplets = listed[0] if len(listed) == 1 else listed
        self.pairs = None
        if pairs is not None:
            self.pairs = Pairs.coerce(resolve_table(Pairs, pairs, self), self.lengths)
        for tuples in (*self.comparisons, *([] if self.pairs is None else [self.pairs])):
            tuples.indices(self.lengths)  # a bad index fails here, not inside a fold

    def _pair(self, unmatched: str) -> None:
        """Any lengths will do. ``order`` lists each view's rows as the first view has them."""
        self.order = common_order(self.arrays)

    @property
    def lengths(self) -> list[int]:
        """The number of rows of each view."""
        return [X.shape[0] for X in self.arrays]

    @property
    def paired(self) -> bool:  # type: ignore[override]
        """Whether the views still hold the same items."""
        return self._paired

    @property
    def y(self) -> Any:
        """The labels as estimators take them: one set while the views are paired, else a list."""
        return self.labels[0] if self.labels and self._paired else self.labels

    @property
    def comparisons(self) -> list[Any]:
        """The triplets, and any other kinds of comparison, as a list of sets."""
        return as_parts(self.triplets, self.lengths)

    def __len__(self) -> int:
        return sum(self.lengths)

    def __getitem__(self, rows: Any) -> Self:
        numbers = np.asarray(rows[0] if isinstance(rows, tuple) else rows)
        if numbers.dtype.kind not in "iu" or not self.comparisons or (numbers < len(self)).all():
            return super().__getitem__(rows)
        counts = [len(part) for part in self.comparisons]
        chosen = np.zeros(sum(counts), dtype=bool)
        chosen[numbers[numbers >= len(self)] - len(self)] = True
        masks = np.split(chosen, np.cumsum(counts)[:-1])
        fewer = self.with_arrays(self.arrays)
        fewer._set_comparisons([p[mask] for p, mask in zip(self.comparisons, masks, strict=True)])
        items = numbers[numbers < len(self)]
        return fewer[(items, ...) if isinstance(rows, tuple) else items]

    def _set_comparisons(self, parts: list[Any]) -> None:
        self.triplets = parts[0] if len(parts) == 1 else parts or None

    def _select(self, positions: IntArray) -> Self:
        kept = np.zeros(len(self), dtype=bool)
        kept[positions] = True
        masks = np.split(kept, np.cumsum(self.lengths)[:-1])
        rows = [np.flatnonzero(mask) for mask in masks]
        new_rows = {v: np.where(mask, np.cumsum(mask) - 1, -1) for v, mask in enumerate(masks)}
        chosen = zip(self.arrays, rows, strict=True)
        selection = self.with_arrays([_take(X, part) for X, part in chosen])
        if self.labels is not None:
            selection.labels = [y[part] for y, part in zip(self.labels, rows, strict=True)]
        ordered = list(zip(masks, self.order, strict=True))
        selection.order = [(np.cumsum(mask) - 1)[order[mask[order]]] for mask, order in ordered]
        selection._paired = self._paired and all(
            np.array_equal(masks[0], mask[order]) for mask, order in ordered
        )
        selection._set_comparisons([p.moved(new_rows) for p in self.comparisons])
        if self.pairs is not None:
            selection.pairs = self.pairs.moved(new_rows)
        return selection


def _take(X: Any, rows: IntArray) -> Any:
    """Some rows of a view. A default index stays one, or it would come to look like names."""
    if not hasattr(X, "iloc"):
        return X[rows]
    return X.iloc[rows].reset_index(drop=True) if item_names(X) is None else X.iloc[rows]


def labels_of(views: Any, y: Any) -> Any:
    """Return ``y``, or if it is ``None`` the labels that :class:`Items` carry."""
    return views.y if y is None and isinstance(views, Items) else y
