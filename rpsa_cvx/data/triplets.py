"""Triplets and pairs, as row numbers within views."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from rpsa_cvx._utils.checks import (
    Array,
    IntArray,
    TooLargeError,
    check_per_item,
    check_real,
    first_place,
)
from rpsa_cvx.data.names import Source, labels_for

MAX_TRIPLETS = 100_000_000
_BYTES_PER_TRIPLET = 100  # indices, costs, margins and multipliers, while solving


def check_triplet_count(
    count: int,
    noun: str = "listed triplets",
    advice: str = "use AllTriplets, which never lists them, or a sample",
) -> None:
    """Refuse to list more than ``MAX_TRIPLETS`` triplets, or as many of anything like them."""
    if count > MAX_TRIPLETS:
        raise TooLargeError(
            f"{count:,} {noun} would take about {count * _BYTES_PER_TRIPLET / 1e9:,.0f} GB to "
            f"solve (the limit is {MAX_TRIPLETS:,}); {advice}"
        )


class ItemTuples:
    """Rows of items, each item being a row number and the view that it counts in."""

    _width: ClassVar[int]
    _noun: ClassVar[str]

    rows: IntArray
    views: IntArray
    weights: Array
    sources: Mapping[int, Source] = {}  # by view, the table that the rows count in, if not the view

    def __init__(self, rows: Any, views: Any, weights: Any) -> None:
        check_triplet_count(len(rows) if hasattr(rows, "__len__") else 0, f"listed {self._noun}s")
        self.rows = _check_indices(rows, f"{self._noun}s", self._width)
        views = np.asarray(views)
        if views.shape not in ((self._width,), self.rows.shape):
            raise ValueError(
                f"views must name the view of each of a {self._noun}'s {self._width} items, "
                f"got shape {views.shape}"
            )
        views = _check_indices(np.atleast_2d(views), f"the views of the {self._noun}s", self._width)
        self.views = np.broadcast_to(
            views.astype(np.min_scalar_type(views.max(initial=0))), self.rows.shape
        )
        weights = 1.0 if weights is None else labels_for(rows, weights, "the rows", "weights")
        self.weights = check_per_item(weights, "weights", len(self), self._noun)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put several sets end to end. ``a + b`` joins two."""
        for part in parts:
            if not isinstance(part, cls):
                raise TypeError(f"cannot join {cls.__name__} with {type(part).__name__}")
        if not parts:
            return cls([], (0,) * cls._width, None)
        fields = [part._per_row() for part in parts]
        if any(own.keys() != fields[0].keys() for own in fields):
            raise ValueError("cannot join upper bounds with lower ones; put them in a list")
        if not all(parts[0].counts_like(part) for part in parts):
            raise ValueError("cannot join sets made of differently named rows; put them in a list")
        joined = cls(**{name: np.concatenate([own[name] for own in fields]) for name in fields[0]})
        return joined.counted_in(parts[0].sources)

    def counted_in(self, sources: Mapping[int, Source]) -> Self:
        """The same statements, whose row numbers count within these tables."""
        other = copy(self)
        other.sources = sources
        return other

    def counts_like(self, other: "ItemTuples") -> bool:
        """Whether a row number means the same item in both."""
        own, theirs = ({v: s for v, s in t.sources.items() if s.is_named} for t in (self, other))
        return own.keys() == theirs.keys() and all(s.equals(theirs[v]) for v, s in own.items())

    def moved(self, new_rows: Mapping[int, IntArray], lengths: Sequence[int] = ()) -> Self:
        """Give row r of view v the number ``new_rows[v][r]``, and drop what has one of -1."""
        if not new_rows:
            return self.counted_in({})
        rows = self.rows.copy()
        for v, own in new_rows.items():
            rows[self.views == v] = own[rows[self.views == v]]
        whole, fields = (rows >= 0).all(axis=1), self._per_row() | {"rows": rows}
        return type(self)(**{name: values[whole] for name, values in fields.items()})

    @classmethod
    def coerce(cls, given: Any, lengths: Sequence[int]) -> Self:
        """Accept an instance, a list of them, ``None``, or items numbered through the views."""
        if isinstance(given, cls):
            return given
        if isinstance(given, ItemTuples):
            raise TypeError(f"{cls._noun}s must be {cls.__name__}, got {type(given).__name__}")
        if given is None:
            return cls.join([])
        if isinstance(given, list | tuple) and given and isinstance(given[0], ItemTuples):
            return cls.join(given)
        items = _check_indices(given, f"{cls._noun}s", cls._width)
        starts = np.cumsum([0, *lengths], dtype=np.int32)
        _check_range(items, starts[-1], f"{cls._noun}s", lambda _: "the views together have")
        views = (np.searchsorted(starts, items, side="right") - 1).astype(np.int32)
        return cls(items - starts[views], views, None)

    def indices(self, lengths: Sequence[int]) -> IntArray:
        """Check the rows against views of these lengths, and number the items through the views.

        All rows of view 0 come first, then those of view 1, and so on.
        """
        if len(self) and self.views.max() >= len(lengths):
            raise ValueError(
                f"{self._noun}s refer to view {self.views.max()}, but the views are numbered "
                f"0 to {len(lengths) - 1}"
            )
        sizes = np.array(lengths, dtype=np.int32)
        _check_range(
            self.rows, sizes[self.views], f"{self._noun}s", lambda at: f"view {self.views[at]} has"
        )
        items = (np.cumsum(sizes, dtype=np.int32) - sizes)[self.views]
        items += self.rows
        return np.ascontiguousarray(items)

    @property
    def touched_views(self) -> set[int]:
        """The views that any item comes from."""
        return {v for v in range(int(self.views.max(initial=0)) + 1) if (self.views == v).any()}

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: Any) -> Any:
        """Join two sets of one kind. Different kinds make a list, which a problem takes too."""
        alike = type(other) is type(self) and other._per_row().keys() == self._per_row().keys()
        return (
            self.join([self, other]) if alike and self.counts_like(other) else _mixed(self, other)
        )

    def __radd__(self, other: Any) -> list[Any]:
        return _mixed(other, self)

    def __getitem__(self, which: Any) -> Self:
        if isinstance(which, int | np.integer):
            which = [which]
        chosen = type(self)(**{name: values[which] for name, values in self._per_row().items()})
        return chosen.counted_in(self.sources)

    def in_one_view(self, lengths: Sequence[int]) -> Self:
        """The same statements about one view that holds the rows of all, end to end."""
        rows = self.indices(lengths)
        return type(self)(**self._per_row() | {"rows": rows, "views": (0,) * self._width})

    def _per_row(self) -> dict[str, Any]:
        """The constructor's arguments, each with one entry per row."""
        return {"rows": self.rows, "views": self.views, "weights": self.weights}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} {self._noun}s)"


class Triplets(ItemTuples):
    """Statements "item i is nearer to item j than to item k" (Eq. 3).

    Parameters
    ----------
    rows : integer array of shape (K, 3)
        The row numbers of i, j and k, each counted from 0 within its own view.
    views : three integers, or an array of shape (K, 3)
        The views of i, j and k.
    weights : float or array of shape (K,), optional
        Multiplies each triplet's loss.

    Examples
    --------
    Image 0 is nearer to text 0 than to text 1, and text 1 is nearer to image 1 than to image 0:

    >>> Triplets([[0, 0, 1]], views=(0, 1, 1)) + Triplets([[1, 1, 0]], views=(1, 0, 0))
    Triplets(2 triplets)
    """

    _width, _noun = 3, "triplet"

    def __init__(self, rows: Any, views: Any = (0, 1, 1), weights: Any = None) -> None:
        super().__init__(rows, views, weights)


class Pairs(ItemTuples):
    """Items that should be close: the set P of Eq. 8.

    Parameters
    ----------
    rows : integer array of shape (P, 2)
        Row numbers, each counted from 0 within its own view.
    views : two integers, or an array of shape (P, 2)
    weights : float or array of shape (P,), optional
        Multiplies each pair's squared distance.

    Examples
    --------
    >>> Pairs([[0, 0], [1, 1]], views=(0, 1))
    Pairs(2 pairs)
    """

    _width, _noun = 2, "pair"

    def __init__(self, rows: Any, views: Any = (0, 1), weights: Any = None) -> None:
        super().__init__(rows, views, weights)


def _mixed(left: Any, right: Any) -> list[Any]:
    parts = [part for side in (left, right) for part in (side if type(side) is list else [side])]
    if any(isinstance(part, Pairs) or not hasattr(part, "touched_views") for part in parts):
        raise TypeError(f"cannot join {type(left).__name__} with {type(right).__name__}")
    return parts


def _check_indices(values: Any, name: str, width: int) -> IntArray:
    """Return a read-only int32 copy of whole, non-negative numbers in ``width`` columns."""
    integers = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    array = values if integers else check_real(values, name)
    if array.shape == (0,):
        array = array.reshape(0, width)
    if array.ndim != 2 or array.shape[1] != width:
        hint = "; transpose it" if array.ndim == 2 and len(array) == width else ""
        raise ValueError(f"{name} must have shape (n, {width}), got {array.shape}{hint}")
    bad = (array < 0) | (array > np.iinfo(np.int32).max)
    if not integers:
        bad |= array != np.floor(array)
    if bad.any():
        raise ValueError(
            f"{name} must be whole numbers counted from 0, got {array[bad][0]:g}{first_place(bad)}"
        )
    indices = array.astype(np.int32, order="C")
    indices.flags.writeable = False
    return indices


def _check_range(rows: IntArray, limits: Any, name: str, owner: Any) -> None:
    outside = rows >= limits
    if not outside.any():
        return
    at = np.unravel_index(np.argmax(outside), outside.shape)
    from_one = rows.min() >= 1 and (rows <= limits).all()
    hint = "; these indices look counted from 1, so subtract 1" if from_one else ""
    raise ValueError(
        f"{name} have index {rows[at]}{first_place(outside)}, but {owner(at)} only "
        f"{np.broadcast_to(limits, rows.shape)[at]} rows, counted from 0{hint}"
    )
