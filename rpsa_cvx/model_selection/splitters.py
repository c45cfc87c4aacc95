"""Folds of :class:`Items`, which hold out items or triplets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator

from rpsa_cvx._utils.checks import IntArray, check_count
from rpsa_cvx.data.items import Items
from rpsa_cvx.data.views import unpack_views, view_position

Folds = Iterator[tuple[IntArray, IntArray]]
EVERY_FOLD = -2  # in place of a fold's number, for a row that is trained on and tested on


class ItemKFold(BaseCrossValidator):
    """Shuffled folds of :class:`Items` that hold out a share of every view and of every class.

    Views of the same length and labels lose the same rows, so paired items stay together. With
    explicit triplets, a test fold keeps about ``1 / n_splits**3`` of them: use few splits.

    A row with no feature in common with any other, such as a row of ``np.eye``, is a code: nothing
    could be learnt about it from the rest. So it stays in every fold, to train and to test on.

    Parameters
    ----------
    n_splits : int
    random_state : int
    views : list of positions or names, optional
        Hold out the items of these views alone. All rows of the others stay in every fold.
    """

    views = None

    def __init__(self, n_splits: int = 3, *, random_state: int = 0, views: Any = None) -> None:
        self.views = views
        self.n_splits = check_count(n_splits, "n_splits", minimum=2)
        self.random_state = check_count(random_state, "random_state", minimum=0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Folds:
        """Yield the training and the test items of each fold, numbered through the views."""
        if not isinstance(X, Items):
            raise TypeError(f"ItemKFold splits Items, got {type(X).__name__}")
        if groups is not None:
            raise ValueError("ItemKFold cannot keep groups together; GroupKFold splits Items too")
        folds, stays = [], staying_rows(X, self.views)
        for v, length in enumerate(X.lengths):
            if length < self.n_splits and not stays[v].all():
                raise ValueError(f"view {v} has {length} rows, too few for {self.n_splits} folds")
            shuffled = np.random.default_rng(self.random_state).permutation(length)
            order = X.order[v][shuffled]  # the same items in each view, however its rows are sorted
            if X.labels and not X.labels[v].multiple:
                order = order[np.argsort(X.labels[v].codes[order], kind="stable")]
            folds.append(np.argsort(order) % self.n_splits)
        yield from item_folds(X, folds, stays, self.n_splits)


class TripletKFold(ItemKFold):
    """Shuffled folds of the triplets of :class:`Items`. Every fold keeps all the items.

    It measures how well further judgements of the same items are predicted. Triplets about the same
    three items stay in one fold, or a repeat would give the answer away.

    Parameters
    ----------
    n_splits : int
    random_state : int
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Folds:
        """Yield all items and then each fold's triplets, which are numbered on from the items."""
        if not isinstance(X, Items) or not X.comparisons:
            raise TypeError("TripletKFold splits Items(views, triplets=...)")
        if groups is not None or self.views is not None:
            raise ValueError("TripletKFold cannot keep groups together, and holds out no views")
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


def staying_rows(views: Any, held_out: Sequence[int | str] | None) -> list[NDArray[np.bool_]]:
    """Mark the rows that no fold holds out: codes, or all outside the ``held_out`` views."""
    arrays, names = unpack_views(views)
    if held_out is None:
        return [_codes(X) for X in arrays]
    if isinstance(held_out, str) or not np.ndim(held_out) or not len(held_out):
        raise ValueError(f"the views to hold out must be a list of one or more, got {held_out!r}")
    named = {view_position(view, len(arrays), names) for view in held_out}
    return [np.full(np.shape(X)[0], v not in named) for v, X in enumerate(arrays)]


def _codes(X: Any) -> NDArray[np.bool_]:
    used = sparse.csr_array(X != 0) if sparse.issparse(X) else np.asarray(X) != 0
    alone = ~(used @ (used.sum(axis=0) > 1))
    # A row of zeros is a code only among codes, where it stands for the reference category.
    return alone & (alone.all() | (used.sum(axis=1) > 0))


def item_folds(items: Items, folds: list[Any], stays: list[Any], n_splits: int) -> Folds:
    """The training and test items, from each view's numbers of folds and its staying rows."""
    fold_of = np.where(np.concatenate(stays), EVERY_FOLD, np.concatenate(folds))
    staying = fold_of == EVERY_FOLD
    # A triplet of staying rows alone is trained on in every fold, so no fold may test on it.
    fresh = [~staying[part.indices(items.lengths)].all(axis=1) for part in items.comparisons]
    tested = np.concatenate([np.empty(0, dtype=bool), *fresh])
    if staying.all() or (tested.size and not tested.any()):
        raise ValueError(
            "all that is compared would stay in every fold, as codes or outside the views to hold "
            "out; hold out triplets, with hold_out='triplets' or TripletKFold"
        )
    triplets = len(items) + np.flatnonzero(tested & ~tested.all())  # naming none keeps them all
    for fold in range(n_splits):
        test = np.flatnonzero(staying | (fold_of == fold))
        yield np.flatnonzero(fold_of != fold), np.append(test, triplets)
