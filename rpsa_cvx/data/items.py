"""Views together with their supervision, so that a fold can hold out items of any view."""

from typing import Any, Self, TypeVar

import numpy as np

from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.data.labels import is_per_view, labels_per_view
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import Views

Tuples = TypeVar("Tuples", Triplets, Pairs)


class Items(Views):
    """Views of any lengths with their labels, triplets and pairs, for scikit-learn's searches.

    Items are numbered through the views: all rows of view 0, then view 1, and so on. Indexing
    keeps the chosen items in their original order, drops each triplet or pair that lost an item,
    and renumbers the rest. Estimators and scorers read their supervision from it.

    Parameters
    ----------
    views : list of arrays of shape (n_v, d_v), or a dict of them by name
    y : labels of shape (n,), or a list with the labels of each view, optional
    triplets : Triplets, optional
    pairs : Pairs, optional

    Examples
    --------
    >>> views = [np.zeros((2, 4)), np.zeros((3, 5))]
    >>> items = Items(views, triplets=Triplets([[0, 0, 1], [1, 1, 2]], views=(0, 1, 1)))
    >>> items[[1, 3, 4]].triplets.rows.tolist()
    [[0, 0, 1]]
    """

    def __init__(self, views: Any, y: Any = None, triplets: Any = None, pairs: Any = None) -> None:
        super().__init__(views)
        self.labels = None if y is None else labels_per_view(y, self.lengths)
        self._paired = y is not None and not is_per_view(y, self.lengths)
        self.triplets = None if triplets is None else Triplets.coerce(triplets, self.lengths)
        self.pairs = None if pairs is None else Pairs.coerce(pairs, self.lengths)
        for tuples in (self.triplets, self.pairs):
            if tuples is not None:
                tuples.indices(self.lengths)  # a bad index fails here, not inside a fold

    @property
    def lengths(self) -> list[int]:
        """The number of rows of each view."""
        return [X.shape[0] for X in self.arrays]

    @property
    def y(self) -> Any:
        """The labels as estimators take them: one set while the views are paired, else a list."""
        return self.labels[0] if self.labels and self._paired else self.labels

    def _check_lengths(self) -> None:
        """Any lengths will do."""

    def __len__(self) -> int:
        return sum(self.lengths)

    def _select(self, positions: IntArray) -> Self:
        kept = np.zeros(len(self), dtype=bool)
        kept[positions] = True
        rows = [np.flatnonzero(part) for part in np.split(kept, np.cumsum(self.lengths)[:-1])]
        new_rows = np.full(len(self), -1)
        new_rows[kept] = np.concatenate([np.arange(len(part)) for part in rows])
        chosen = zip(self.arrays, rows, strict=True)
        selection = self.with_arrays([getattr(X, "iloc", X)[part] for X, part in chosen])
        if self.labels is not None:
            selection.labels = [y[part] for y, part in zip(self.labels, rows, strict=True)]
        selection._paired = self._paired and all(np.array_equal(rows[0], part) for part in rows)
        selection.triplets = self._renumbered(self.triplets, new_rows)
        selection.pairs = self._renumbered(self.pairs, new_rows)
        return selection

    def _renumbered(self, tuples: Tuples | None, new_rows: IntArray) -> Tuples | None:
        if tuples is None:
            return None
        rows = new_rows[tuples.indices(self.lengths)]
        whole = (rows >= 0).all(axis=1)
        return type(tuples)(rows[whole], tuples.views[whole], tuples.weights[whole])


def labels_of(views: Any, y: Any) -> Any:
    """Return ``y``, or if it is ``None`` the labels that :class:`Items` carry."""
    return views.y if y is None and isinstance(views, Items) else y
