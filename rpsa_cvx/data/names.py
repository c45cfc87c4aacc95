"""The rules by which rows of different inputs are recognised as the same item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rpsa_cvx._utils.checks import IntArray, warn

UNMATCHED = ("error", "drop", "keep")
ABSENT = -1  # in place of the row of an item that an input lacks


def index_of(X: Any) -> pd.Index | None:
    """The index of a data frame, a series or a ``NamedArray``, even if it is the default one."""
    index = getattr(X, "index", None)
    return index.to_flat_index() if isinstance(index, pd.Index) else None


def item_names(X: Any) -> pd.Index | None:
    """What an input calls its rows. Arrays and default indexes carry no names."""
    index = index_of(X)
    return None if index is None or _counts(index, np.arange(len(index))) else index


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


class _Naming(NamedTuple):
    """One set of identifiers. Views that share none, such as file names and titles, have two."""

    owner: str
    names: pd.Index  # of the items that have one, in item order
    has_name: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Roster:
    """The items of a study, in order, with the names by which further inputs can refer to them.

    Attributes
    ----------
    first_rows : array of shape (n,)
        Each item's row in the first input, which inputs without names follow.
    first_length : int
    numbers : array of shape (n,)
        Each item's position before any were selected, which is what a default index becomes when
        scikit-learn splits it.
    """

    first: str
    first_rows: IntArray
    first_length: int
    numbers: IntArray
    namings: tuple[_Naming, ...] = ()
    default_index: str | None = None  # an input that has one

    @classmethod
    def of(
        cls, inputs: Sequence[Any], labels: Sequence[str], unmatched: str = "error"
    ) -> tuple[Self, IntArray]:
        """Match inputs, which messages call ``labels``.

        Returns the roster, and each item's row in each input, of shape (n, len(inputs)). Unless
        ``unmatched`` is ``"error"``, it lists every item of any input: first those of the first
        input, and then the others sorted by name.
        """
        n = n_rows(inputs[0])
        roster = cls(labels[0], np.arange(n), n, np.arange(n))
        names = _names_of(inputs, unmatched)
        rows: dict[int, IntArray] = {}
        while pending := [i for i in range(len(inputs)) if i not in rows]:
            # An input may be tied to the first only through a later one, so those tied go first.
            i = next((i for i in pending if roster._naming_for(names[i])), pending[0])
            roster, rows[i] = roster._add(inputs[i], names[i], labels[i], unmatched)
        size = len(roster)
        table = np.column_stack([_padded(rows[i], size, ABSENT) for i in range(len(inputs))])
        order = np.arange(size)
        if size > n and roster.index is not None:
            extra = roster.index[n:]
            order[n:] = n + (extra if extra.dtype.kind in "iufM" else extra.map(str)).argsort()
        return replace(roster.select(order), numbers=np.arange(size)), table[order]

    def __len__(self) -> int:
        return len(self.first_rows)

    @property
    def index(self) -> pd.Index | None:
        """The items' names, if all have one."""
        return next((naming.names for naming in self.namings if naming.has_name.all()), None)

    def select(self, items: IntArray) -> Self:
        """The roster of some items, in the order given."""
        namings = tuple(
            _Naming(owner, names[(np.cumsum(has) - 1)[items][has[items]]], has[items])
            for owner, names, has in self.namings
        )
        return replace(
            self, first_rows=self.first_rows[items], numbers=self.numbers[items], namings=namings
        )

    def rows_in(self, X: Any, label: str, unmatched: str = "error") -> IntArray:
        """Each item's row in a further input, such as labels. Its other rows are ignored."""
        names = item_names(X)
        if names is not None and self.is_numbered_as(names) and self.items_called(names) is None:
            names = None
        if names is None and unmatched != "error" and n_rows(X) != len(self):
            numbered = [naming.names for naming in self.namings]
            names = index_of(X) if any(_thins(known, index_of(X)) for known in numbered) else None
        return self._add(X, names, label, unmatched)[1][: len(self)]

    def items_called(self, names: pd.Index) -> IntArray | None:
        """The item behind each of some distinct names, or ``None`` unless all are known."""
        naming = self._naming_for(names)
        if naming is None or not (naming.names.is_unique and names.is_unique):
            return None
        places = find(names, naming.names)
        return np.flatnonzero(naming.has_name)[places] if (places >= 0).all() else None

    def is_numbered_as(self, index: pd.Index) -> bool:
        """Whether an index is a default one that was split as these items were."""
        return _counts(index, self.numbers)

    def _naming_for(self, names: pd.Index | None) -> _Naming | None:
        if names is None:
            return None
        shared = (n for n in self.namings if (find(names, n.names.unique()) >= 0).any())
        return next(shared, None)

    def _add(
        self, X: Any, names: pd.Index | None, label: str, unmatched: str
    ) -> tuple[Self, IntArray]:
        if names is None:
            return self._add_unnamed(X, label)
        naming = self._naming_for(names)
        if naming is None:
            return self._add_by_position(names, label)
        rows = np.full(len(self), ABSENT)
        if names.equals(naming.names):
            rows[naming.has_name] = np.arange(len(names))
            return self, rows
        unknown = find(names, naming.names.unique()) < 0
        lacking = find(naming.names, names.unique()) < 0
        if unmatched == "error" and (unknown.any() or lacking.any()):
            if _are_numbers(names) and _are_numbers(naming.names) and len(names) == len(self):
                _warn_by_position(f"{naming.owner} and {label} have different integer indexes")
                return self, np.arange(len(self))
            if unknown.any():
                raise _unmatched_error(label, naming.owner, names[unknown])
            raise _unmatched_error(naming.owner, label, naming.names[lacking])
        check_unique(naming.names, naming.owner)
        check_unique(names, label)
        rows[naming.has_name] = find(naming.names, names)
        return self._extended(naming, names[unknown]), np.append(rows, np.flatnonzero(unknown))

    def _add_unnamed(self, X: Any, label: str) -> tuple[Self, IntArray]:
        rows = self._by_position(n_rows(X), label)
        if index_of(X) is None:
            return self, rows
        for naming in self.namings:
            self._warn_if_permuted(label, naming.owner, naming.names)
        return replace(self, default_index=label), rows

    def _add_by_position(self, names: pd.Index, label: str) -> tuple[Self, IntArray]:
        reason = ""
        if self.namings:
            owner, known, _ = self.namings[0]
            reason = f"{owner} and {label} share no identifier"
            if len(known) and len(names):
                reason += f" (they begin with {_first(known)!r} and {_first(names)!r})"
        rows = self._by_position(len(names), label, reason)
        if reason:
            _warn_by_position(reason)
        elif self.default_index:
            self._warn_if_permuted(self.default_index, label, names)
        naming = _Naming(label, names[rows[rows >= 0]], rows >= 0)
        return replace(self, namings=(*self.namings, naming)), rows

    def _by_position(self, length: int, label: str, reason: str = "") -> IntArray:
        if length == len(self):
            return np.arange(length)
        if length == self.first_length:
            return self.first_rows
        counts = f"{self.first} has {self.first_length} rows"
        if label.startswith("view "):
            text = f"pairing needs views of the same length, but {counts} and {label} has {length}"
        else:
            text = f"{counts}, but it has {length} {'labels' if label == 'y' else 'entries'}"
            text += f" in {label}"
        raise ValueError(f"{reason}, and {text}" if reason else text)

    def _warn_if_permuted(self, default: str, other: str, names: pd.Index) -> None:
        if names.dtype.kind not in "iu" or np.array_equal(names, self.numbers):
            return
        # After a split, a part of a permutation is all that is left to see.
        whole = np.array_equal(self.numbers, np.arange(len(self)))
        is_part = not whole and _are_numbers(names) and names.isin(self.numbers).any()
        if is_part or np.array_equal(np.sort(names), np.sort(self.numbers)):
            _warn_by_position(f"{default} has a default index and {other} a permutation of it")

    def _extended(self, naming: _Naming, new: pd.Index) -> Self:
        if not len(new):
            return self
        size = len(self) + len(new)
        namings = tuple(
            _Naming(own.owner, own.names.append(new), _padded(own.has_name, size, True))
            if own is naming
            else own._replace(has_name=_padded(own.has_name, size, False))
            for own in self.namings
        )
        first_rows = _padded(self.first_rows, size, ABSENT)
        return replace(self, first_rows=first_rows, numbers=np.arange(size), namings=namings)


def labels_for(X: Any, y: Any, name: str, label: str) -> Any:
    """The labels in the order of the rows, if both have names."""
    if item_names(X) is None or item_names(y) is None:
        return y
    return take_rows(y, Roster.of([X], [name])[0].rows_in(y, label))


def find(names: pd.Index, among: pd.Index) -> IntArray:
    """Where each name is among some distinct ones, or -1. The number 7 is also the text "7"."""
    places = among.get_indexer(names)
    if (places < 0).any() and (names.dtype.kind in "iu") != (among.dtype.kind in "iu"):
        as_text = among.map(str)
        if as_text.is_unique:
            places = np.where(places < 0, as_text.get_indexer(names.map(str)), places)
    return places


def check_unique(names: pd.Index, label: str) -> None:
    """Refuse identifiers that cannot say which row is meant."""
    if not names.is_unique:
        raise ValueError(
            f"{label} has the identifier {_first(names[names.duplicated()])!r} more than once, so "
            "its rows cannot be matched by name; remove the repeats or, if an item has several "
            "rows, give the identifiers as a list with the labels of each view"
        )


def _names_of(inputs: Sequence[Any], unmatched: str) -> list[pd.Index | None]:
    """The inputs' names. To a caller who expects gaps, a default index may be a full set."""
    names = [item_names(X) for X in inputs]
    if unmatched == "error":
        return names
    return [
        index if any(_thins(other, index) for other in names) else own
        for own, index in zip(names, map(index_of, inputs), strict=True)
    ]


def _thins(names: pd.Index | None, index: pd.Index | None) -> bool:
    """Whether ``names`` is what dropping some rows leaves of the integers ``index``."""
    if names is None or index is None or not (_are_numbers(names) and _are_numbers(index)):
        return False
    return len(names) < len(index) and bool(names.isin(index).all())


def _are_numbers(index: pd.Index) -> bool:
    """Whether an index may be a leftover of pandas' numbering, which identifies nothing."""
    return index.name is None and index.dtype.kind in "iu"


def _counts(index: pd.Index, numbers: IntArray) -> bool:
    return _are_numbers(index) and np.array_equal(index, numbers)


def _first(names: pd.Index) -> Any:
    return names[:1].tolist()[0]


def _padded(values: NDArray[Any], size: int, filler: Any) -> NDArray[Any]:
    return np.pad(values, (0, size - len(values)), constant_values=filler)


def _warn_by_position(reason: str) -> None:
    warn(
        f"{reason}, so their rows are paired by position. To match by name, give both the same "
        "identifiers in a named index; if position is right, pass arrays or reset the indexes"
    )


def _unmatched_error(owner: str, other: str, names: pd.Index) -> ValueError:
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return ValueError(
        f"{owner} has the item {_first(names)!r}{more}, which {other} lacks; pass "
        "unmatched='drop' to use the common items, or unmatched='keep' to use what each item has"
    )
