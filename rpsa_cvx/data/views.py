"""Views: the features of each modality, one row per item."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray, TooLargeError, check_choice, check_real
from rpsa_cvx.data import names as naming
from rpsa_cvx.data.names import ABSENT, UNMATCHED, index_of, item_names, n_rows

Matrix: TypeAlias = Any  # a float64 ndarray or a SciPy CSR array

MAX_DENSE_ENTRIES = 1_000_000_000


class Views:
    """Paired views that scikit-learn can split by rows.

    A plain list of two views looks like two samples to ``GridSearchCV``. Indexing a ``Views``
    picks the same items from every view, and its length is the number of items. Rows are matched
    by name where they have names, and the first view sets the order of the items.

    Parameters
    ----------
    views : list of arrays of shape (n, d_v), or a dict of them by name
        Dense arrays, sparse matrices or data frames.
    unmatched : {"error", "drop", "keep"}
        What to do with an item that some view lacks, or has only a row of NaN for: refuse it,
        leave it out, or keep it with the views that it has.

    Attributes
    ----------
    arrays : list
        The views as they were given. Those of a selection are in the order of its items.
    rows : array of shape (n, n_views)
        Each item's row in each of ``arrays``, or -1 if it has none.
    index : pandas.Index or None
        The items' names.
    numbers : array of shape (n,)
        Each item's position before any were selected.

    Examples
    --------
    >>> import numpy as np
    >>> views = Views({"image": np.zeros((12, 4)), "text": np.zeros((12, 3))})
    >>> views[:5]
    Views(5 items; image: 4 columns, text: 3 columns)
    >>> views.view("text").shape
    (12, 3)
    """

    is_fold = False  # whether scikit-learn chose these rows, unknown to the caller's triplets
    unmatched = "error"
    paired = True
    numbers: IntArray
    y: Any = None  # only Items carry labels

    def __init__(self, views: Any, unmatched: str = "error") -> None:
        arrays, self.names = unpack_views(views)
        self.arrays = list(map(_indexable, arrays, view_labels(len(arrays), self.names)))
        check_choice(unmatched, "unmatched", UNMATCHED)
        self._pair(unmatched)

    def _pair(self, unmatched: str) -> None:
        titles = view_labels(len(self.arrays), self.names)
        self.index, self.rows = naming.join(self.arrays, titles, unmatched)
        self._first_rows = self.rows[:, 0]  # blank ones too: inputs without names follow them
        self._allow_gaps(unmatched)

    def _allow_gaps(self, unmatched: str) -> None:
        self.unmatched = unmatched
        if unmatched != "error":
            columns = zip(self.arrays, self.rows.T, strict=True)
            blank = np.column_stack([np.append(blank_rows(X), True)[rows] for X, rows in columns])
            self.rows = np.where(blank, ABSENT, self.rows)
        common = self.present.all(axis=1)
        if unmatched == "drop" and not common.all():
            if not common.any():
                raise ValueError("no item is in every view; unmatched='keep' uses what each has")
            self.rows, self._first_rows = self.rows[common], self._first_rows[common]
            self.index = None if self.index is None else self.index[common]
        if len(getattr(self, "numbers", ())) != len(self) or not len(self):
            self.renumber()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of 0.1.0 has its items in a roster, or has only the arrays."""
        roster = state.pop("roster", None)
        vars(self).update(state)
        if roster is not None:
            self.index = next((names for names in roster.namings if names is not None), None)
            self._first_rows, self.numbers = roster.first_rows, roster.numbers
            self._total: int = int(self.numbers.max(initial=0)) + 1
        elif "rows" not in state:
            self._pair(self.unmatched)

    def renumber(self) -> None:
        """Forget that these items were part of a larger set."""
        self.numbers = np.arange(len(self))
        self._total = len(self)

    @staticmethod
    def pairing(views: Any, unmatched: str) -> "Views":
        """Any container of views as a ``Views``, whose own choice of ``unmatched`` comes first."""
        check_choice(unmatched, "unmatched", UNMATCHED)
        if not (isinstance(views, Views) and hasattr(views, "rows")):
            return Views(views, unmatched)
        if views.unmatched == "error" and unmatched != "error":
            views = copy(views)
            views._allow_gaps(unmatched)
        return views

    def rows_in(self, X: Any, title: str, unmatched: str = "error") -> IntArray:
        """Each item's row in a further input, such as labels, or -1."""
        first, n, names = view_label(0, self.names), n_rows(X), item_names(X)
        index: Any = self.index
        known = index is not None and names is not None and naming.knows(index, names)
        if naming.is_numbering(names, self.numbers) and not known:
            names = None  # a default index, split as these items were
        if self.index is None:
            if any(index_of(view) is not None for view in self.arrays):
                naming.check_not_permuted(first, title, names, self.numbers, self._total)
        elif names is None and n in (len(self), n_rows(self.arrays[0])):
            if index_of(X) is not None:
                naming.check_not_permuted(title, first, self.index, self.numbers, self._total)
        elif names is not None and self.is_fold and n == len(self) and not known:
            raise ValueError(
                f"scikit-learn split the views and {title} by position, and they hold different "
                f"items: they begin with {index[:3].tolist()} and {names[:3].tolist()}. Put "
                "them in one order before the split, with views, y = align(views, y)"
            )
        else:
            return naming.rows_in(naming.rows_called(index), X, first, title, unmatched)
        if n not in (len(self), n_rows(self.arrays[0])):
            raise naming.length_error(first, n_rows(self.arrays[0]), title, n)
        return np.arange(n) if n == len(self) else self._first_rows

    @property
    def present(self) -> NDArray[np.bool_]:
        """Shape (n, n_views): true where an item has that view."""
        return self.rows != ABSENT

    @property
    def shape(self) -> tuple[int, int]:
        """The number of items and the number of views."""
        return len(self), len(self.arrays)

    def view(self, view: int | str) -> Any:
        """Return one view, by position or by name."""
        return self.arrays[view_position(view, len(self.arrays), self.names)]

    def with_arrays(self, arrays: Sequence[Any]) -> Self:
        """The same items, described by other features."""
        other = copy(self)
        other.arrays = list(map(_indexable, arrays, view_labels(len(arrays), self.names)))
        return other

    def _select(self, positions: IntArray) -> Self:
        rows, present = self.rows[positions], self.present[positions]
        chosen = zip(self.arrays, rows.T, strict=True)
        selection = self.with_arrays([getattr(X, "iloc", X)[own[own >= 0]] for X, own in chosen])
        selection.rows = np.where(present, np.cumsum(present, axis=0) - 1, ABSENT)
        selection._first_rows, selection.numbers = selection.rows[:, 0], self.numbers[positions]
        selection.index = None if self.index is None else self.index[positions]
        return selection

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> Self:
        selection = self._select(np.atleast_1d(np.arange(len(self))[rows]))
        selection.is_fold = isinstance(rows, tuple)  # scikit-learn asks for [rows, ...]
        return selection

    def __iter__(self) -> Iterator["Views"]:
        raise TypeError("iterating over Views is ambiguous: use .arrays for the views")

    def __repr__(self) -> str:
        names = self.names or range(len(self.arrays))
        widths = (f"{n}: {X.shape[-1]} columns" for n, X in zip(names, self.arrays, strict=True))
        return f"{type(self).__name__}({len(self)} items; {', '.join(widths)})"


def _indexable(array: Any, name: str) -> Any:
    if sparse.issparse(array):
        return array.tocsr()
    try:
        array = array if hasattr(array, "iloc") else np.asanyarray(array)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array with one row per item, got {array}")
    return array


def blank_rows(X: Any) -> NDArray[np.bool_]:
    """The rows that hold nothing but missing values, as an outer join of tables leaves them."""
    if sparse.issparse(X) or np.ndim(X) != 2:
        return np.zeros(n_rows(X), dtype=bool)
    missing = np.asarray(pd.isna(X if hasattr(X, "iloc") else np.asarray(X)))
    return (missing | (np.ma.getmaskarray(X) if np.ma.isMaskedArray(X) else False)).all(axis=1)


def unpack_views(views: Any) -> tuple[list[Any], tuple[str, ...] | None]:
    """Split a list, a dict or a :class:`Views` into its unchecked arrays and their names."""
    if isinstance(views, Views):
        return list(views.arrays), views.names
    if not isinstance(views, Mapping | list | tuple):
        raise TypeError(
            f"views must be a list with one 2-D array per view, got {type(views).__name__}; "
            "for a single view pass [X]"
        )
    if not views:
        raise ValueError("views is empty: at least one view is needed")
    if isinstance(views, Mapping):
        return list(views.values()), tuple(map(str, views))
    return list(views), None


def packed_like(views: Any, arrays: Sequence[Any]) -> Any:
    """Other arrays for the same rows, in the kind of container that ``views`` is."""
    if isinstance(views, Views):
        return views.with_arrays(arrays)
    return dict(zip(views, arrays, strict=True)) if isinstance(views, Mapping) else list(arrays)


def view_position(view: int | str, n_views: int, names: Sequence[str] | None) -> int:
    """Return the position of a view that is given by position or by name."""
    if isinstance(view, str) and names and view in names:
        return names.index(view)
    if isinstance(view, int | np.integer) and 0 <= view < n_views:
        return int(view)
    known = f" or one of {', '.join(map(repr, names))}" if names else ""
    raise ValueError(f"view must be a position from 0 to {n_views - 1}{known}, got {view!r}")


def view_label(position: int, names: Sequence[str] | None) -> str:
    """Name a view for a message."""
    return f"view {position} ({names[position]!r})" if names else f"view {position}"


def view_labels(count: int, names: Sequence[str] | None) -> list[str]:
    """Name each of ``count`` views for a message."""
    return [view_label(v, names) for v in range(count)]


def check_view(view: Any, name: str) -> Matrix:
    """Return one view as a finite float64 matrix: CSR if it was sparse, otherwise dense."""
    matrix = view if sparse.issparse(view) else check_real(view, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D with one row per item, got shape {matrix.shape}")
    if 0 in matrix.shape:
        raise ValueError(f"{name} is empty: its shape is {matrix.shape}")
    if not sparse.issparse(matrix):
        return matrix
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {matrix.dtype}")
    entries = sparse.coo_array(matrix, dtype=np.float64)
    bad = np.flatnonzero(~np.isfinite(entries.data))
    if bad.size:
        value, row, column = entries.data[bad[0]], entries.row[bad[0]], entries.col[bad[0]]
        raise ValueError(
            f"{name} has {'NaN' if np.isnan(value) else value} at row {row}, column {column}"
        )
    return entries.tocsr()


def check_views(views: Any) -> list[Matrix]:
    """Apply :func:`check_view` to a list, a dict or a :class:`Views`."""
    arrays, names = unpack_views(views)
    return [check_view(array, view_label(v, names)) for v, array in enumerate(arrays)]


def to_dense(view: Matrix) -> Array:
    """Return a view as an ndarray, unless that would pass ``MAX_DENSE_ENTRIES``."""
    if not sparse.issparse(view):
        return view
    n, d = view.shape
    if n * d > MAX_DENSE_ENTRIES:
        raise TooLargeError(
            f"a sparse view of {n:,} x {d:,} would take {8 * n * d / 1e9:.0f} GB as a dense array "
            f"(the limit is {MAX_DENSE_ENTRIES:,} entries); reduce it first, for example with "
            "scikit-learn's TruncatedSVD"
        )
    return view.toarray()
