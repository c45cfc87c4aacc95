"""Folds of :class:`Items`, which hold out items or triplets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from rpsa_cvx._utils.checks import IntArray, check_count
from rpsa_cvx.data.items import Items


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
            shuffled = np.random.default_rng(self.random_state).permutation(length)
            order = X.order[v][shuffled]  # the same items in each view, however its rows are sorted
            if X.labels and not X.labels[v].multiple:
                order = order[np.argsort(X.labels[v].codes[order], kind="stable")]
            folds.append(np.argsort(order) % self.n_splits)
        fold_of = np.concatenate(folds)
        for fold in range(self.n_splits):
            yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


class TripletKFold(ItemKFold):
    """Shuffled folds of the triplets of :class:`Items`. Every fold keeps all the items.

    It measures how well further judgements of the same items are predicted. Triplets about the same
    three items stay in one fold, or a repeat would give the answer away.

    Parameters
    ----------
    n_splits : int
    random_state : int
    """

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield all items and then each fold's triplets, which are numbered on from the items."""
        if not isinstance(X, Items) or not X.comparisons:
            raise TypeError("TripletKFold splits Items(views, triplets=...)")
        if groups is not None:
            raise ValueError("TripletKFold cannot keep groups together")
        subjects = [np.sort(part.indices(X.lengths), axis=1) for part in X.comparisons]
        sets = np.vstack(
            [np.pad(rows, ((0, 0), (0, 4 - rows.shape[1])), "edge") for rows in subjects]
        )
        different, which = np.unique(sets, axis=0, return_inverse=True)
        if len(different) < self.n_splits:
            raise ValueError(
                f"{len(different)} different triplets are too few for {self.n_splits} folds"
            )
        order = np.random.default_rng(self.random_state).permutation(len(different))
        fold_of, items = order[which.ravel()] % self.n_splits, np.arange(len(X))
        for fold in range(self.n_splits):
            train, test = (
                len(X) + np.flatnonzero((fold_of == fold) == held) for held in (False, True)
            )
            yield np.append(items, train), np.append(items, test)
