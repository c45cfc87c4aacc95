"""The rules by which rows of different inputs are recognised as the same item."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx._utils.moved import finder

UNMATCHED = ("error", "drop", "keep")
ALL_FEATURES = "rpsa_cvx: no index column"  # in ``attrs``, if a reader was told so
ABSENT = -1  # in place of the row of an item that an input lacks


def index_of(X: Any) -> pd.Index | None:
    """The index of a data frame, a series or a ``NamedArray``, even if it is the default one."""
    index = getattr(X, "index", None)
    return index.to_flat_index() if isinstance(index, pd.Index) else None


def item_names(X: Any) -> pd.Index | None:
    """What an input calls its rows. Arrays and default indexes carry no names."""
    index = index_of(X)
    return None if index is None or is_numbering(index, np.arange(len(index))) else index


def are_named(inputs: Sequence[Any]) -> bool:
    """Whether all have names for their rows, and so need not be of one length."""
    return all(item_names(X) is not None for X in inputs)


def n_rows(X: Any) -> int:
    """The length of anything that has rows, and 0 for a single value."""
    if hasattr(X, "__len__") and not hasattr(X, "shape"):
        return len(X)
    return next(iter(X.shape if hasattr(X, "shape") else np.asarray(X).shape), 0)


def take_rows(X: Any, rows: IntArray) -> Any:
    """Some rows of an array, a table or a list. All rows in their order are ``X`` itself."""
    if np.array_equal(rows, np.arange(n_rows(X))):
        return X
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if sparse.issparse(X) else getattr(X, "iloc", X)[rows]


def join(
    inputs: Sequence[Any], titles: Sequence[str], unmatched: str = "error"
) -> tuple[pd.Index | None, IntArray]:
    """Match the rows of inputs, which messages call ``titles``.

    Inputs without names follow the first. Unless ``unmatched`` is ``"error"``, every item of any
    input is listed: first those of the first input, and then the others sorted by name.

    Returns
    -------
    index : pandas.Index or None
        The names of the n items.
    rows : array of shape (n, len(inputs))
        Each item's row in each input, or -1.
    """
    n, named = n_rows(inputs[0]), _names_of(inputs, unmatched)
    lead = next(iter(named), 0)
    index, found = named.get(lead), {}
    for i, X in enumerate(inputs):
        others = [j for j in named if j != i]
        if i in named and others and not any(_overlap(named[i], named[j]) for j in others):
            both = (titles[i], named[i]), (titles[others[0]], named[others[0]])
            raise _unpairable("share no identifier", *both)
        if index is not None and i in named and not named[i].equals(named[lead]):
            found[i], index = _by_name(index, titles[lead], named[i], titles[i], unmatched)
            continue
        if n_rows(X) != n:
            raise length_error(titles[0], n, titles[i], n_rows(X))
        if i not in named:
            check_first_column(X, titles[i], inputs)
        if i not in named and index_of(X) is not None:
            check_not_permuted(titles[i], titles[lead], named.get(lead), np.arange(n), n)
        found[i] = np.arange(n)
    rows = np.full((n if index is None else len(index), len(inputs)), ABSENT)
    for i, own in found.items():
        rows[: len(own), i] = own
    if index is None or len(index) == n:
        return index, rows
    extra = index[n:] if index.dtype.kind in "iufM" else index[n:].map(str)
    order = np.append(np.arange(n), n + extra.argsort())
    return index[order], rows[order]


def rows_in(X: Any, y: Any, name: str, title: str, unmatched: str = "error") -> IntArray:
    """For each row of ``X``, its item's row in ``y``, or -1."""
    return join([X, y], [name, title], unmatched)[1][: n_rows(X), 1]


def labels_for(X: Any, y: Any, name: str, title: str) -> Any:
    """The labels in the order of the rows, if both have an index."""
    if index_of(X) is None or index_of(y) is None:
        return y
    return take_rows(y, rows_in(X, y, name, title))


class Source(NamedTuple):
    """The index of a table that supervision was made of, and the rows of a view that it covers."""

    names: pd.Index
    rows: slice = slice(None)

    @property
    def is_named(self) -> bool:
        """Whether the index is more than pandas' default."""
        return not is_numbering(self.names, np.arange(len(self.names)))

    def equals(self, other: "Source") -> bool:
        """Whether both have the same names for the same rows."""
        return self.names.equals(other.names) and self.rows == other.rows

    def places_in(self, X: Any, name: str, unmatched: str) -> IntArray | None:
        """Each row number's place in the view X, or -1. ``None`` if every row is in its place."""
        index = index_of(X)
        if index is None or len(index[self.rows]) == 0:
            return None
        own = (
            index[self.rows] if item_names(X) is not None else pd.RangeIndex(len(index[self.rows]))
        )
        table, view = rows_called(self.names), rows_called(own)
        found = rows_in(table, view, "the table of supervision", name, unmatched)
        if np.array_equal(found, np.arange(len(own))):
            return None
        start = self.rows.start or 0
        return np.append(np.arange(start), np.where(found < 0, ABSENT, start + found))


def sources_of(tables: Sequence[Any]) -> dict[int, Source]:
    """By view, the index of each table that has one."""
    return {v: Source(index) for v, y in enumerate(tables) if (index := index_of(y)) is not None}


def rows_called(index: pd.Index) -> pd.DataFrame:
    """An input that has nothing but these names."""
    return pd.DataFrame(index=index)


def find(names: pd.Index, among: pd.Index) -> IntArray:
    """Where each name is among some distinct ones, or -1. The number 7 is also the text "7"."""
    places = among.get_indexer(names)
    if (places < 0).any() and (names.dtype.kind in "iu") != (among.dtype.kind in "iu"):
        as_text = among.map(str)
        if as_text.is_unique:
            places = np.where(places < 0, as_text.get_indexer(names.map(str)), places)
    return places


def check_first_column(X: Any, title: str, inputs: Sequence[Any]) -> None:
    """Refuse an input without names if most of its first column's numbers name another's items."""
    known = [names.unique() for own in inputs if (names := item_names(own)) is not None]
    if not known or item_names(X) is not None or ALL_FEATURES in getattr(X, "attrs", ()):
        return
    if not (hasattr(X, "__array__") and np.ndim(X) == 2 and min(X.shape) > 1):
        return
    first = np.asarray(X.iloc[:, 0] if hasattr(X, "iloc") else X[:, 0])
    if first.dtype.kind not in "iuf" or not float(np.abs(first).max()) < 2**53 or (first % 1).any():
        return
    whole = pd.Index(first.ravel().astype(np.int64))
    if whole.is_unique and any((find(whole, names) >= 0).mean() > 0.5 for names in known):
        raise ValueError(
            f"the first column of {title} holds the identifiers of another input (it begins with "
            f"{whole[:3].tolist()}). Make it the index too, as index_column=True does for a "
            "file. If it is a feature, read it with index_column=False, or pass arrays, as "
            "table.to_numpy() makes"
        )


def knows(index: pd.Index, names: pd.Index) -> bool:
    """Whether an index holds all of these names."""
    return bool((find(names, index.unique()) >= 0).all())


def check_unique(names: pd.Index, title: str) -> None:
    """Refuse identifiers that cannot say which row is meant."""
    if not names.is_unique:
        raise ValueError(
            f"{title} has the identifier {_first(names[names.duplicated()])!r} more than once, so "
            "its rows cannot be matched by name; remove the repeats or, if an item has several "
            "rows, give the identifiers as a list with the labels of each view"
        )


def check_not_permuted(
    default: str, other: str, names: pd.Index | None, numbers: IntArray, total: int
) -> None:
    """Refuse a default index beside a permutation of it, which may or may not name the rows.

    ``numbers`` is what a split has left of the default index of ``total`` rows.
    """
    if names is None or names.dtype.kind not in "iu" or np.array_equal(names, numbers):
        return
    if len(names) == len(numbers) and names.is_unique and names.isin(range(total)).all():
        reason = "have a default index and a permutation of it"
        raise _unpairable(reason, (default, pd.Index(numbers)), (other, names))


def is_numbering(index: pd.Index | None, numbers: IntArray) -> bool:
    """Whether an index is what a default one becomes when the rows ``numbers`` are taken."""
    return index is not None and _are_numbers(index) and np.array_equal(index, numbers)


def length_error(first: str, n: int, other: str, length: int) -> ValueError:
    """The error for two inputs that go by position, and differ in length."""
    counts = f"{first} has {n} rows"
    if other.startswith("view "):
        return ValueError(
            f"pairing needs views of the same length, but {counts} and {other} has {length}"
        )
    noun = "labels" if other == "y" else "entries"
    return ValueError(f"{counts}, but it has {length} {noun} in {other}")


def _by_name(
    index: pd.Index, owner: str, names: pd.Index, title: str, unmatched: str
) -> tuple[IntArray, pd.Index]:
    """Each item's row among ``names``, and the index with their further items appended."""
    unknown, lacking = find(names, index.unique()) < 0, find(index, names.unique()) < 0
    if unmatched == "error" and (unknown.any() or lacking.any()):
        if _are_numbers(names) and _are_numbers(index) and len(names) == len(index):
            raise _unpairable("have different integer indexes", (owner, index), (title, names))
        if unknown.any():
            raise _unmatched_error(title, owner, names[unknown])
        raise _unmatched_error(owner, title, index[lacking])
    check_unique(index, owner)
    check_unique(names, title)
    rows = np.append(find(index, names), np.flatnonzero(unknown))
    return rows, index.append(names[unknown]) if unknown.any() else index


def _names_of(inputs: Sequence[Any], unmatched: str) -> dict[int, pd.Index]:
    """The inputs that have names. To a caller who expects gaps, a default index may be a set."""
    named = {i: names for i, X in enumerate(inputs) if (names := item_names(X)) is not None}
    thinned = named.values() if unmatched != "error" else ()
    return {
        i: index
        for i, index in enumerate(map(index_of, inputs))
        if index is not None and (i in named or any(_thins(names, index) for names in thinned))
    }


def _thins(names: pd.Index, index: pd.Index) -> bool:
    """Whether ``names`` is what dropping some rows leaves of the default ``index``."""
    return _are_numbers(names) and len(names) < len(index) and bool(names.isin(index).all())


def _overlap(names: pd.Index, others: pd.Index) -> bool:
    return names.equals(others) or bool((find(names, others.unique()) >= 0).any())


def _are_numbers(index: pd.Index) -> bool:
    """Whether an index may be a leftover of pandas' numbering, which identifies nothing."""
    return index.name is None and index.dtype.kind in "iu"


def _first(names: pd.Index) -> Any:
    return names[:1].tolist()[0]


def _unpairable(reason: str, *inputs: tuple[str, pd.Index]) -> ValueError:
    titles = " and ".join(title for title, _ in inputs)
    beginnings = " and ".join(str(names[:3].tolist()) for _, names in inputs)
    return ValueError(
        f"{titles} {reason} (they begin with {beginnings}), so their rows cannot be matched. Give "
        "both the same identifiers in the index or, to pair them by position, pass arrays, as "
        "table.to_numpy() makes"
    )


def _unmatched_error(owner: str, other: str, names: pd.Index) -> ValueError:
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return ValueError(
        f"{owner} has the item {_first(names)!r}{more}, which {other} lacks; pass "
        "unmatched='drop' to use the common items, or unmatched='keep' to use what each item has"
    )


__getattr__ = finder(__name__)
