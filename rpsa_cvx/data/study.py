"""Views and their supervision, matched item by item: what estimators and scorers work from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array, IntArray, check_choice, check_per_item, check_real
from rpsa_cvx.data.columns import without_labels
from rpsa_cvx.data.labels import (
    Labels,
    class_weights,
    encode_labels,
    find_unlabeled,
    has_fractions,
    is_per_view,
    read_minus_one,
)
from rpsa_cvx.data.named_array import as_pandas
from rpsa_cvx.data.names import ABSENT, UNMATCHED, find, item_names, n_rows, rows_in, take_rows
from rpsa_cvx.data.views import Views, blank_rows, packed_like, to_dense, unpack_views, view_labels


@dataclass(frozen=True, eq=False)
class Study:
    """The supervision: which rows are one item, and what is known about the items.

    Items are numbered in the order of the first view. In unpaired views each row is an item.

    Attributes
    ----------
    views
        The views, in the container that they came in.
    table : array of shape (n_items, n_views)
        Each item's row in each view, or -1, as in :attr:`Views.rows`.
    y
        The labels as given: for unpaired views a list with those of each view.
    label_rows : array of shape (n_items,)
        Each item's row in its labels, or -1 if it is unlabelled.
    weights : array of shape (n_items,), or None
    minus_one_is_class : bool, or None if the labels do not tell
    read_as : {"classes", "values", "auto"}
        What the labels are, as ``targets`` of :class:`~rpsa_cvx.LCFS` says.
    given : dict
        Any triplets, pairs and their weights, which count the rows within the views as given.
    """

    views: Any
    table: IntArray
    paired: bool
    y: Any
    label_rows: IntArray
    weights: Array | None = None
    minus_one_is_class: bool | None = None
    read_as: str = "classes"
    given: dict[str, Any] = field(default_factory=dict)

    @property
    def present(self) -> NDArray[np.bool_]:
        """Shape (n_items, n_views): true where an item has that view."""
        return self.table != ABSENT

    @property
    def labeled(self) -> NDArray[np.bool_]:
        """Shape (n_items,): true where an item has a label."""
        return self.label_rows >= 0

    @cached_property
    def items(self) -> list[IntArray]:
        """For each view, the items that have it."""
        return [np.flatnonzero(own) for own in self.present.T]

    @cached_property
    def rows(self) -> list[IntArray]:
        """For each view, the rows of those items."""
        return [own[own != ABSENT] for own in self.table.T]

    def take(self, arrays: Sequence[Any]) -> list[Any]:
        """The rows that are used, in item order, of the views or of their embeddings."""
        return [take_rows(X, rows) for X, rows in zip(arrays, self.rows, strict=True)]

    def keep(self, kept: NDArray[np.bool_]) -> Self:
        """Leave out the items that are not marked, and number the others anew."""
        weights = None if self.weights is None else self.weights[kept]
        return replace(
            self, table=self.table[kept], label_rows=self.label_rows[kept], weights=weights
        )

    def only_labeled(self) -> Self:
        """Leave out the unlabelled items. With no labels at all, the pairing is the label."""
        return self if self.y is None else self.keep(self.labeled)

    def only_complete(self) -> Self:
        """Leave out the items of paired views that lack one."""
        return self.keep(np.asarray(self.present.all(axis=1))) if self.paired else self

    def targets(self) -> Any:
        """The labels of the labelled items, in item order and in the form that they came in."""
        if self.y is None or self.paired:
            return None if self.y is None else take_rows(self.y, self.label_rows[self.labeled])
        parts = zip(self.y, self.present.T, strict=True)
        return [take_rows(y, self.label_rows[self.labeled & own]) for y, own in parts]

    @cached_property
    def values(self) -> Array | None:
        """Shape (n_items, c): labels to regress on, or zeros for none. ``None`` for classes."""
        if self.read_as == "classes" or self.y is None or not self.paired:
            return None
        y = to_dense(self.targets())
        if isinstance(y, Labels):  # as Items hold them
            if y.multiple:
                return None
            y = y.classes[y.codes]
        shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
        is_column = shape[1:] in ((), (1,))
        if self.read_as == "auto" and is_column and not has_fractions(self.item_labels()):
            return None
        known = check_real(y, "y").reshape(n_rows(y), -1)
        values = np.zeros((len(self.table), known.shape[1]))
        values[self.labeled] = known
        return values

    @property
    def is_measured(self) -> bool:
        """Whether the labels are measurements, which a 0/1 matrix is only if it is said to be."""
        if self.values is None:
            return False
        return self.read_as == "values" or not np.isin(self.values, (0, 1)).all()

    def labels(self) -> list[Labels]:
        """The encoded labels of each view's rows. An unlabelled item is a class of its own."""
        labels = self.item_labels().with_own_classes(self.labeled)
        return [labels[items] for items in self.items]

    def item_labels(self) -> Labels:
        """The labels of the labelled items."""
        if not self.labeled.any():
            return Labels(np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp))
        if self.paired:
            return encode_labels([self.targets()], ["y"])[0]
        given = {f"the labels of view {v}": y for v, y in enumerate(self.targets()) if n_rows(y)}
        parts = encode_labels(list(given.values()), list(given))
        return Labels(np.concatenate([part.codes for part in parts]), parts[0].classes)

    def check_paired(self, purpose: str) -> None:
        """Refuse views that were given labels of their own, unless those agree row by row."""
        if self.paired:
            return
        known = self.item_labels().among(self.labeled)
        codes = [known.codes[items] for items in self.items]
        if self.y is None or not all(np.array_equal(codes[0], own) for own in codes):
            raise ValueError(
                f"{purpose} need paired views, but the items or their labels differ between the "
                f"views (of {', '.join(str(len(own)) for own in codes)} rows)"
            )

    def weighted_by_class(self, class_weight: Any) -> Self:
        """Multiply each labelled item's weight by that of its class."""
        if class_weight is None:
            return self
        if not self.labeled.any():
            raise ValueError("class_weight needs labels, but y has none")
        weights = np.ones(len(self.labeled)) if self.weights is None else self.weights.copy()
        headings = getattr(self.y if self.paired else self.y[0], "columns", None)
        weights[self.labeled] *= class_weights(
            self.item_labels(), class_weight, weights[self.labeled], headings
        )
        return replace(self, weights=weights)

    def fused(self, embeddings: Sequence[Array]) -> Array:
        """Each item's embeddings added up. The mean of its views stands in for a missing one."""
        total = np.zeros((len(self.labeled), embeddings[0].shape[1]))
        for items, Z in zip(self.items, embeddings, strict=True):
            total[items] += Z
        return total * (len(embeddings) / self.present.sum(axis=1))[:, None]

    def shared_rows(self, v: int, w: int) -> IntArray:
        """Shape (m, 2): the positions, among the rows used, of the items in both of two views."""
        present = self.present[:, [v, w]]
        return (present.cumsum(axis=0) - 1)[present.all(axis=1)]


def match(
    views: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    unmatched: str = "error",
    unlabeled: Any = None,
    paired: bool = True,
    minus_one_is_class: bool | None = None,
    targets: str = "classes",
) -> Study:
    """Match views, labels and weights by name where they have names, and otherwise by position.

    The views count as unpaired if ``paired`` is false or ``y`` is a list of labels per view.
    Unless ``unlabeled``, ``minus_one_is_class`` or ``targets`` says what -1 is, the labels do.
    """
    check_choice(targets, "targets", ("auto", "classes", "values"))
    minus_one_is_class = targets == "values" or minus_one_is_class
    check_choice(unmatched, "unmatched", UNMATCHED)
    if isinstance(views, Views):
        y = views.y if y is None else y
        unmatched = unmatched if views.unmatched == "error" else views.unmatched
        paired = paired and (y is not None or views.paired)
    lengths = [n_rows(X) for X in unpack_views(views)[0]]
    if 0 in lengths and not isinstance(views, Views):
        raise ValueError(f"view {lengths.index(0)} is empty: it has no rows")
    per_view = is_per_view(y, lengths)
    if unlabeled is None and y is not None:
        unlabeled, minus_one_is_class = read_minus_one(y if per_view else [y], minus_one_is_class)
    if unlabeled is None and unmatched != "error":
        unlabeled = np.nan
    matched = _match_paired if paired and not per_view else _match_unpaired
    study = matched(views, y, sample_weight, unmatched, unlabeled)
    study = study.keep(np.asarray(study.present.any(axis=1)))
    if y is not None and not study.labeled.any() and unlabeled is not None:
        raise ValueError("no item has both a view and a label")
    study = replace(study, minus_one_is_class=minus_one_is_class, read_as=targets)
    # A part of the items may have only whole numbers, so the whole decides.
    return replace(study, read_as="values") if study.is_measured else study


def _match_paired(views: Any, y: Any, weights: Any, unmatched: str, unlabeled: Any) -> Study:
    items = Views.pairing(views, unmatched)
    table, label_rows = items.rows, np.full(len(items), ABSENT)
    if y is not None:
        label_rows = items.rows_in(y, "y", unmatched)
        table = np.where((label_rows[:, None] >= 0) | (unmatched == "keep"), table, ABSENT)
        label_rows = _without_unlabeled(label_rows, y, unlabeled)
    if weights is not None:
        weights = _weights(weights, items.rows_in, items.index, (table != ABSENT).any(axis=1))
    return Study(views, table, True, y, label_rows, weights)


def _match_unpaired(views: Any, y: Any, weights: Any, unmatched: str, unlabeled: Any) -> Study:
    """Each view's rows are items of their own, so the table is block diagonal."""
    arrays, names = unpack_views(views)
    blocks, label_rows, row_weights = [], [], []
    titles = view_labels(len(arrays), names)
    for v, (X, order) in enumerate(zip(arrays, common_order(arrays), strict=True)):
        used = ~blank_rows(X)[order] if unmatched != "error" else np.ones(len(order), dtype=bool)
        found = np.full(len(order), ABSENT)
        if y is not None:
            own, locate = _of_view(y, arrays, v, titles[v], order)
            found = _without_unlabeled(locate(own, "y", unmatched), own, unlabeled)
        if weights is not None:
            index = None if (index := item_names(X)) is None else index[order]
            own, locate = _of_view(weights, arrays, v, titles[v], order)
            row_weights.append(_weights(own, locate, index, used))
        blocks.append(np.where(used, order, ABSENT)[:, None] - ABSENT)
        label_rows.append(found)
    y = y if y is None or is_per_view(y, arrays) else [y] * len(arrays)
    weights = None if weights is None else np.concatenate(row_weights)
    table = block_diag(*blocks) + ABSENT
    return Study(views, table, False, y, np.concatenate(label_rows), weights)


def _of_view(
    given: Any, arrays: list[Any], v: int, name: str, order: IntArray
) -> tuple[Any, Callable[..., IntArray]]:
    """A view's labels or weights, and the function that finds those of its rows in ``order``."""
    X = arrays[v]
    if is_per_view(given, arrays):
        return given[v], lambda own, title, how: rows_in(X, own, name, title, how)[order]
    # What is given once for all views follows the first view, not this one.
    return given, lambda own, title, how: rows_in(take_rows(X, order), own, name, title, how)


def without_label_columns(views: Any, y: Any) -> Any:
    """The views, less any column that repeats their labels or their index."""
    arrays, names = unpack_views(views)
    own = y if is_per_view(y, arrays) else [y] * len(arrays)
    return packed_like(views, list(map(without_labels, arrays, own, view_labels(len(own), names))))


def common_order(arrays: Sequence[Any]) -> list[IntArray]:
    """An order of each view's rows: the first view's, if it has the same identifiers.

    Unpaired views need none, but with it seeded samples do not depend on how they were sorted.
    """
    first = item_names(arrays[0])
    orders: list[IntArray] = [np.arange(n_rows(X)) for X in arrays]
    for v, names in enumerate(map(item_names, arrays)):
        if first is not None and names is not None and names.is_unique:
            found = find(first, names)
            orders[v] = found if np.array_equal(np.sort(found), orders[v]) else orders[v]
    return orders


def _without_unlabeled(rows: IntArray, y: Any, unlabeled: Any) -> IntArray:
    if unlabeled is None:
        return rows
    return np.where(np.append(find_unlabeled(y, unlabeled), True)[rows], ABSENT, rows)


def _weights(
    given: Any, locate: Callable[..., IntArray], index: pd.Index | None, used: NDArray[np.bool_]
) -> Array:
    if np.isscalar(given):
        return check_per_item(given, "sample_weight", len(used), "item")
    values = check_per_item(given, "sample_weight", n_rows(given), "item")
    # Weights may cover more items than these views have, if they say which are which.
    rows = locate(given, "sample_weight", "error" if len(values) == len(used) else "drop")
    if (lacking := np.flatnonzero(used & (rows < 0))).size:
        item = lacking[0] if index is None else index[lacking].tolist()[0]
        raise ValueError(f"sample_weight has no weight for the item {item!r}")
    return values[rows]


def align(
    views: Mapping[Any, Any] | Sequence[Any] | Views,
    y: Any = None,
    unmatched: str = "error",
    unlabeled: Any = None,
) -> tuple[Views, Any]:
    """Put paired views and their labels in one order, ready to be split by position.

    Parameters
    ----------
    views : list or dict of arrays of shape (n_v, d_v), or Views
    y : labels, optional
    unmatched : {"error", "drop", "keep"}
        What to do with an item that some input lacks: refuse it, leave it out, or keep it with the
        views that it has.
    unlabeled : number or str, optional
        The label to give an item that has none, by default NaN.

    Returns
    -------
    views : Views
        The items of the first view in its order, and then any others, sorted by name.
    y : labels with one row per item, or None

    Examples
    --------
    >>> import pandas as pd
    >>> sizes = pd.DataFrame({"size": [3.0, 9.0]}, index=["hen", "cat"])
    >>> legs = pd.DataFrame({"legs": [4, 4, 2]}, index=["dog", "cat", "hen"])
    >>> y = pd.Series({"cat": "mammal", "hen": "bird"})
    >>> views, y = align([sizes, legs], y, unmatched="keep", unlabeled="?")
    >>> y.to_dict()
    {'hen': 'bird', 'cat': 'mammal', 'dog': '?'}
    >>> views.present.tolist()
    [[True, True], [True, True], [False, True]]
    """
    views = Views.pairing(views, unmatched)
    if y is None:
        return views[:], None
    if is_per_view(y, views.arrays):
        raise ValueError("align is for paired views with one y; Items holds labels per view")
    rows = views.rows_in(y, "y", views.unmatched)
    kept = np.flatnonzero((rows >= 0) | (views.unmatched == "keep"))
    views, rows = views[kept], rows[kept]
    views.renumber()
    y = as_pandas(y)
    if (rows < 0).any() or (unlabeled is not None and find_unlabeled(y, np.nan).any()):
        y = _with_gaps(y, rows, unlabeled)
    else:
        y = take_rows(y, rows)
    if hasattr(y, "iloc"):
        y = y.set_axis(pd.RangeIndex(len(y)) if views.index is None else views.index)
    return views, y


def _with_gaps(y: Any, rows: IntArray, unlabeled: Any) -> Any:
    if not hasattr(y, "iloc"):
        y = y.toarray() if hasattr(y, "toarray") else y
        y = pd.DataFrame(y) if np.ndim(y) == 2 else pd.Series(y)
    y = y.reset_index(drop=True).astype(object).reindex(rows)
    if unlabeled is not None and not pd.isna(unlabeled):
        is_text = any(isinstance(label, str) for label in np.ravel(y))
        y = y.where(y.notna(), str(unlabeled) if is_text else unlabeled)
    return y.infer_objects()
