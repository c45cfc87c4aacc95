"""Views: the features of each modality, one row per item."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray, TooLargeError, check_real

Matrix: TypeAlias = Any  # a float64 ndarray or a SciPy CSR array

MAX_DENSE_ENTRIES = 1_000_000_000


class Views:
    """Paired views that scikit-learn can split by rows.

    A plain list of two views looks like two samples to ``GridSearchCV``. Indexing a ``Views``
    picks the same rows of every view, and its length is the number of items.

    Parameters
    ----------
    views : list of arrays of shape (n, d_v), or a dict of them by name
        Dense arrays, sparse matrices or data frames, all of the same length.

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

    def __init__(self, views: Any) -> None:
        arrays, self.names = unpack_views(views)
        self.arrays = [
            _indexable(array, view_label(v, self.names)) for v, array in enumerate(arrays)
        ]
        self._check_lengths()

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
        other.arrays = [_indexable(X, view_label(v, self.names)) for v, X in enumerate(arrays)]
        return other

    def _check_lengths(self) -> None:
        check_paired(self.arrays, "Views (unlike Items)")

    def _select(self, positions: IntArray) -> Self:
        return self.with_arrays([getattr(X, "iloc", X)[positions] for X in self.arrays])

    def __len__(self) -> int:
        return self.arrays[0].shape[0]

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
    array = array if hasattr(array, "iloc") else np.asanyarray(array)
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array with one row per item, got {array}")
    return array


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


def check_paired(views: Sequence[Matrix], purpose: str) -> None:
    """Refuse views that differ in length."""
    for v, view in enumerate(views):
        if view.shape[:1] != views[0].shape[:1]:
            raise ValueError(
                f"{purpose} needs views of the same length, but view 0 has "
                f"{views[0].shape[0]} rows and view {v} has {view.shape[0]}"
            )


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
