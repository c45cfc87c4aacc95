"""Labels, and the one rule of relevance that samplers, problems and metrics share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray, check_number, check_real, first_place
from rpsa_cvx.data.columns import same_label_columns
from rpsa_cvx.data.names import take_rows


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of some items, encoded by :func:`encode_labels`.

    Attributes
    ----------
    codes : array of shape (n,) or (n, c)
        Each item's position in ``classes``, or for multiple labels a 0/1 matrix. The matrix is
        float32, so that counting shared labels is one product that cannot wrap round.
    classes : array of shape (c,)
    left_out : boolean array of shape (n,), or None
        Marks the unlabelled rows that take part in no comparison.
    """

    codes: NDArray[Any]
    classes: NDArray[Any]
    left_out: NDArray[np.bool_] | None = None

    @property
    def compared(self) -> NDArray[np.bool_]:
        """Shape (n,): true unless a row is left out."""
        return np.ones(len(self), dtype=bool) if self.left_out is None else ~self.left_out

    @property
    def multiple(self) -> bool:
        """Whether an item may have any number of labels."""
        return self.codes.ndim == 2

    def indicator(self) -> NDArray[np.float32]:
        """The 0/1 matrix of shape (n, c)."""
        if self.multiple:
            return self.codes
        ones = (self.codes[:, None] == np.arange(len(self.classes))) & self.compared[:, None]
        return ones.astype(np.float32)

    def relevant(self, other: "Labels") -> NDArray[np.bool_]:
        """Shape (len(self), len(other)): true where two items share at least one label."""
        if self.multiple:
            return self.codes @ other.codes.T > 0
        return self.codes[:, None] == other.codes

    def among(self, labeled: NDArray[np.bool_]) -> "Labels":
        """Put these labels where ``labeled`` is true. Each other row is left out."""
        codes = np.zeros((len(labeled), *self.codes.shape[1:]), dtype=self.codes.dtype)
        codes[labeled] = self.codes
        return Labels(codes, self.classes, None if labeled.all() else ~labeled)

    def with_own_classes(self, labeled: NDArray[np.bool_]) -> "Labels":
        """Put these labels where ``labeled`` is true, and give each other item a class of its own.

        Among label sets such an item has none, since a column for each would not fit in memory.
        """
        if labeled.all():
            return self
        codes = self.among(labeled).codes
        if self.multiple:
            return Labels(codes, self.classes)
        codes[~labeled] = len(self.classes) + np.arange(len(labeled) - len(self))
        return Labels(codes, np.arange(len(self.classes) + len(labeled) - len(self)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | IntArray | NDArray[np.bool_]) -> "Labels":
        left_out = None if self.left_out is None else self.left_out[rows]
        return Labels(self.codes[rows], self.classes, left_out)


def labels_through(labels: Sequence[Labels]) -> NDArray[Any]:
    """All views' labels, one after another: each item's class, or its row of a 0/1 matrix.

    An unlabelled item has a row of zeros, -1 if the classes are other numbers, or else ``None``.
    """
    y = np.concatenate([own.codes if own.multiple else own.classes[own.codes] for own in labels])
    compared = np.concatenate([own.compared for own in labels])
    if y.ndim == 2 or compared.all():
        return y
    mark: Any = -1 if y.dtype.kind in "if" and -1 not in y else None
    return np.where(compared, y, mark)


def encode_labels(given: Sequence[Any], names: Sequence[str] | None = None) -> list[Labels]:
    """Encode the labels of several groups of items against one list of classes.

    Each group is a vector or a single column of classes (numbers or text), a 0/1 matrix with two
    or more columns, or a list of sets. The columns of tables are matched by heading. ``names``
    says what to call each group in an error.
    """
    if all(isinstance(labels, Labels) for labels in given):
        return list(given)
    names = names or [f"the labels of view {v}" for v in range(len(given))]
    given = same_label_columns(given, names)
    arrays = [_as_array(labels, name) for labels, name in zip(given, names, strict=True)]
    kinds = [_kind(array) for array in arrays]
    for name, kind in zip(names, kinds, strict=True):
        if kind != kinds[0]:
            raise ValueError(f"{names[0]} and {name} cannot be compared: {kinds[0]} and {kind}")
    if arrays[0].ndim == 2:
        return [Labels(array, np.arange(array.shape[1])) for array in arrays]
    if arrays[0].dtype == object:
        classes = np.array(sorted(set().union(*np.concatenate(arrays))))
        tables = ([[c in labels for c in classes] for labels in array] for array in arrays)
        return [Labels(np.array(table, dtype=np.float32), classes) for table in tables]
    classes = np.unique(np.concatenate(arrays))
    return [Labels(np.searchsorted(classes, array), classes) for array in arrays]


def read_labels(
    given: Sequence[Any], names: Sequence[str] | None = None, unlabeled: Any = None
) -> list[Labels]:
    """Encode a user's labels, and mark the rows that have none as left out.

    ``unlabeled`` is the label of such rows. By default it is -1, as :func:`read_minus_one` says.
    """
    if all(isinstance(labels, Labels) for labels in given):
        return list(given)
    unlabeled = read_minus_one(given)[0] if unlabeled is None else unlabeled
    marks = [] if unlabeled is None else [find_unlabeled(y, unlabeled) for y in given]
    if not any(marked.any() for marked in marks):
        return encode_labels(given, names)
    if any(marked.all() for marked in marks):
        raise ValueError(f"every row of a view has the label {unlabeled!r}, which means none")
    known = [take_rows(y, np.flatnonzero(~marked)) for y, marked in zip(given, marks, strict=True)]
    both = zip(encode_labels(known, names), marks, strict=True)
    return [y.among(~marked) for y, marked in both]


def read_minus_one(given: Sequence[Any], is_class: bool | None = None) -> tuple[Any, bool | None]:
    """Whether -1 marks the unlabelled rows among these sets of labels, as in scikit-learn.

    It is a class beside +1 alone, and among other negative numbers or fractions. Beside 0 and 1
    alone it could be either, and is refused unless ``is_class`` says which.

    Returns
    -------
    marker : -1 if some rows have it and it marks them, else None
    is_class : bool, or None if these labels do not tell
    """
    values = set().union(*map(_distinct_values, given))
    others = values - {-1}
    if is_class is None and others - {0, 1}:
        is_class = any(isinstance(v, float) and (v < 0 or v % 1 > 0) for v in others)
    elif is_class is None and -1 in values:
        if others == {0, 1}:
            raise ValueError(
                "the labels are -1, 0 and 1, so -1 could be a third class or mark the unlabelled "
                "rows; say which, with unlabeled=np.nan for a class or unlabeled=-1 for the mark"
            )
        is_class = others == {1}
    return (-1 if -1 in values and not is_class else None), is_class


def check_classes(labels: Labels) -> None:
    """Refuse measurements, of which each value would be a class of its own."""
    if has_fractions(labels):
        raise ValueError(
            f"the labels have fractions, such as {labels.classes[labels.classes % 1 > 0][0]}, so "
            "they are measurements and not classes. AllTriplets.graded orders items by a "
            "measurement, and LCFS regresses on it; if they are classes, give them as text"
        )


def labels_per_view(y: Any, lengths: Sequence[int]) -> list[Labels]:
    """Encode ``y``: one set of labels for paired views, or a list with one set per view."""
    if y is None:
        raise ValueError("y is required: one label per item, or a list of labels per view")
    encoded = (
        encode_labels(y) if is_per_view(y, lengths) else encode_labels([y], ["y"]) * len(lengths)
    )
    for v, (labels, length) in enumerate(zip(encoded, lengths, strict=True)):
        if len(labels) != length:
            raise ValueError(f"view {v} has {length} rows, but it has {len(labels)} labels in y")
    return encoded


def is_per_view(y: Any, lengths: Sequence[Any]) -> bool:
    """Whether ``y`` is a list with the labels of each view, for views of these lengths."""
    return (
        isinstance(y, list | tuple)
        and len(y) == len(lengths)
        and all(isinstance(part, list | tuple | Labels) or np.ndim(part) > 0 for part in y)
    )


def find_unlabeled(y: Any, marker: Any) -> NDArray[np.bool_]:
    """The rows of ``y`` that hold nothing but the marker or missing values. -1 is also "-1"."""
    if not isinstance(marker, str | Real):
        raise TypeError(f"unlabeled must be a number or text, got {marker!r}")
    if isinstance(y, Labels):
        y = y.codes if y.multiple else y.classes[y.codes]
    spellings: set[Any] = {marker, str(marker)}
    with suppress(ValueError):
        spellings.add(float(marker))
    cells = y.toarray() if sparse.issparse(y) else y
    cells = np.asarray(cells, dtype=object if isinstance(y, list | tuple) else None)
    if cells.dtype.kind in "biuf":
        marked = np.isin(cells, [value for value in spellings if not isinstance(value, str)])
    else:
        is_marker = np.vectorize(lambda c: isinstance(c, str | Real) and c in spellings, [bool])
        marked = is_marker(cells)
    return (marked | pd.isna(cells)).reshape(len(cells), -1).all(axis=1)


def has_fractions(labels: Labels) -> bool:
    """Whether the labels are numbers that are not all whole, and so probably measurements."""
    return labels.classes.dtype.kind == "f" and bool((labels.classes % 1).any())


def class_weights(labels: Labels, class_weight: Any, weights: Array, headings: Any = None) -> Array:
    """Each item's weight by class: for an item with several labels, the mean of theirs.

    ``"balanced"`` gives all classes the same total of the items' ``weights``. A dict may name the
    columns of a 0/1 matrix by their ``headings``.
    """
    n_classes = len(labels.classes)
    if isinstance(class_weight, Mapping):
        has_headings = labels.multiple and headings is not None and len(headings) == n_classes
        classes = list(headings) if has_headings else labels.classes.tolist()
        unknown = [key for key in class_weight if key not in classes]
        if unknown and any(c not in class_weight for c in classes):  # a fold may lack a class
            raise ValueError(
                f"class_weight names {unknown[0]!r}, which is no class of y; they begin with "
                f"{classes[0]!r}"
            )
        each = [check_number(class_weight.get(c, 1), f"the weight of class {c!r}") for c in classes]
        by_class = np.array(each)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        codes = labels.codes
        totals = weights @ codes if labels.multiple else np.bincount(codes, weights, n_classes)
        by_class = totals.sum() / max(np.count_nonzero(totals), 1) / np.where(totals, totals, 1)
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")
    if not labels.multiple:
        return by_class[labels.codes]
    counts = labels.codes.sum(axis=1)
    return np.where(counts, labels.codes @ by_class / np.maximum(counts, 1), 1.0)


def _distinct_values(y: Any) -> set[Any]:
    """The classes of a vector of labels, with numbers as floats even if written as text."""
    if isinstance(y, Labels):
        y = () if y.multiple else y.classes
    cells = np.asarray(() if sparse.issparse(y) else y, None if hasattr(y, "dtype") else object)
    if cells.ndim == 0 or cells.size != len(cells):
        return set()
    if cells.dtype == object:
        cells = np.array([cell for cell in cells.flat if isinstance(cell, str | Real)], object)
    distinct = pd.Series(cells.ravel().astype(object)).dropna().drop_duplicates()
    numbers = pd.to_numeric(distinct, errors="coerce").astype(float)
    return {*numbers.dropna().tolist(), *map(str, distinct[numbers.isna()])}


def _as_array(labels: Any, name: str) -> NDArray[Any]:
    """Return a vector of numbers, of text or of sets, or a float32 0/1 matrix."""
    try:
        array = labels.toarray() if sparse.issparse(labels) else np.asarray(labels)
    except ValueError as error:
        raise ValueError(
            f"{name} has rows of different lengths; give label sets as sets"
        ) from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"{name} must have one entry or row per item, got shape {array.shape}")
    if array.ndim == 2:
        other = ~np.isin(check_real(array, name), (0, 1))
        if other.any():
            raise ValueError(
                f"{name} is a matrix, so it must hold only 0 and 1, "
                f"got {array[other][0]}{first_place(other)}"
            )
        return array.astype(np.float32)
    if array.dtype.kind in "biuf":
        check_real(array, name)
        return array
    cells = np.asarray(labels, dtype=object).ravel()
    if all(isinstance(cell, set | frozenset) for cell in cells):
        return cells
    text = np.array([isinstance(cell, str | bytes) for cell in cells])
    if not text.any():
        check_real(cells, name)
        return np.array(cells.tolist())
    if not text.all():
        raise ValueError(f"{name} mixes text with {cells[~text][0]!r}{first_place(~text)}")
    return cells.astype(str)


def _kind(array: NDArray[Any]) -> str:
    if array.ndim == 2:
        return f"a 0/1 matrix of {array.shape[1]} columns"
    return {"O": "sets", "U": "text"}.get(array.dtype.kind, "numbers")
