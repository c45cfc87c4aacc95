"""Supervision beyond triplets, and one form for all of it.

Every statement compares two squared distances: ``d(c, d) - d(a, b)`` should reach a target.

=====================  ================  ==========
Statement              (a, b, c, d)      Target
=====================  ================  ==========
triplet (i, j, k)      (i, j, i, k)      the margin
quadruplet             as given          the margin
``d(i, j) <= upper``   (i, j, i, i)      -upper
``d(i, j) >= lower``   (i, i, i, j)      lower
=====================  ================  ==========
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray, check_number, check_per_item, first_place
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.names import labels_for, n_rows
from rpsa_cvx.data.triplets import ItemTuples, Pairs, Triplets, check_triplet_count
from rpsa_cvx.data.views import unpack_views, view_label


class Quadruplets(ItemTuples):
    """Statements "items a and b are nearer to each other than items c and d".

    Each asks that ``d(c, d) - d(a, b)`` reach the problem's margin, where d is the squared distance
    in the common space. With ``c = a`` it is a triplet.

    Parameters
    ----------
    rows : integer array of shape (K, 4)
        The row numbers of a, b, c and d, each counted from 0 within its own view.
    views : four integers, or an array of shape (K, 4)
    weights : float or array of shape (K,), optional
        Multiplies each quadruplet's loss.

    Examples
    --------
    Image 0 and text 0 match better than image 1 and text 2:

    >>> Quadruplets([[0, 0, 1, 2]], views=(0, 1, 0, 1))
    Quadruplets(1 quadruplets)
    """

    _width, _noun = 4, "quadruplet"

    def __init__(self, rows: Any, views: Any = (0, 1, 0, 1), weights: Any = None) -> None:
        super().__init__(rows, views, weights)


class DistanceBounds(ItemTuples):
    """Statements "the squared distance d of two items is at most ``upper``, or at least ``lower``".

    A bound may be broken at a cost, as a triplet may: the hinge loss of an upper bound is
    ``max(0, d - upper)``, and that of a lower bound ``max(0, lower - d)``.

    Parameters
    ----------
    rows : integer array of shape (K, 2)
        Row numbers, each counted from 0 within its own view.
    views : two integers, or an array of shape (K, 2)
    weights : float or array of shape (K,), optional
        Multiplies each bound's loss.
    upper, lower : float or array of shape (K,)
        Give one or both. With both, each row has two losses and two multipliers: those of all the
        upper bounds come first.

    Examples
    --------
    >>> DistanceBounds([[0, 0], [1, 1]], upper=1) + DistanceBounds([[0, 1]], lower=4)
    [DistanceBounds(2 bounds), DistanceBounds(1 bounds)]
    """

    _width, _noun = 2, "bound"

    def __init__(
        self,
        rows: Any,
        views: Any = (0, 1),
        weights: Any = None,
        *,
        upper: Any = None,
        lower: Any = None,
    ) -> None:
        super().__init__(rows, views, weights)
        if upper is None and lower is None:
            raise ValueError("DistanceBounds needs upper=, lower= or both")
        upper = labels_for(rows, upper, "the rows", "upper")
        lower = labels_for(rows, lower, "the rows", "lower")
        self.upper = None if upper is None else check_per_item(upper, "upper", len(self), "bound")
        self.lower = None if lower is None else check_per_item(lower, "lower", len(self), "bound")
        if self.upper is not None and self.lower is not None and (self.lower > self.upper).any():
            raise ValueError(f"lower exceeds upper{first_place(self.lower > self.upper)}")

    def _per_row(self) -> dict[str, Any]:
        bounds = {"upper": self.upper, "lower": self.lower}
        return super()._per_row() | {k: v for k, v in bounds.items() if v is not None}


Listed: TypeAlias = Triplets | Quadruplets | DistanceBounds
Part: TypeAlias = Listed | AllTriplets


def as_parts(given: Any, lengths: Sequence[int]) -> list[Part]:
    """Accept one kind of supervision, a list of any kinds, ``None``, or a bare array of triplets.

    A list of nothing but :class:`Triplets` is joined into one.
    """
    if given is None:
        return []
    if isinstance(given, Part):
        return [given]
    is_list = isinstance(given, list | tuple)
    if not (is_list and any(isinstance(part, ItemTuples | AllTriplets) for part in given)):
        return [Triplets.coerce(given, lengths)]
    for part in given:
        if not isinstance(part, Part):
            hint = "; pairs go in pairs=" if isinstance(part, Pairs) else ""
            raise TypeError(
                "a list of supervision may hold Triplets, Quadruplets, DistanceBounds and "
                f"AllTriplets, got {type(part).__name__}{hint}"
            )
    if sum(isinstance(part, AllTriplets) for part in given) > 1:
        raise ValueError("a list of supervision may hold only one AllTriplets")
    if all(isinstance(part, Triplets) and part.counts_like(given[0]) for part in given):
        return [Triplets.join(given)]
    return list(given)


def in_order_of(views: Any, given: Any, unmatched: str = "error") -> Any:
    """Supervision that was made of named tables, with its rows counted within these views.

    Unless ``unmatched`` is ``"error"``, a statement about an item that a view lacks is left out.
    """
    if isinstance(given, list | tuple) and any(hasattr(part, "sources") for part in given):
        return [in_order_of(views, part, unmatched) for part in given]
    if not getattr(given, "sources", None):
        return given
    arrays, names = unpack_views(views)
    places = {
        v: found
        for v, source in given.sources.items()
        if v < len(arrays)
        and (found := source.places_in(arrays[v], view_label(v, names), unmatched)) is not None
    }
    return given.moved(places, [n_rows(X) for X in arrays])


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Any mix of supervision. Row t falls short by ``max(0, targets_t - (d(c, d) - d(a, b)))``.

    Attributes
    ----------
    parts : tuple
        The supervision as it was given. The rows are in the order of its listed parts.
    items : int32 array of shape (K, 4) or (K, 3)
        (a, b, c, d), numbered through the views. If there are no quadruplets then c is always a,
        and is left out. :attr:`near` and :attr:`far` read either form.
    targets, weights : arrays of shape (K,)
    unlisted : AllTriplets or None
        Triplets besides the K rows. Each has a weight of 1, and ``margin`` as its target.
    margin : float or array
        The target of the triplets and quadruplets: one for all, or one each.
    """

    parts: tuple[Part, ...]
    lengths: tuple[int, ...]
    items: IntArray
    targets: Array
    weights: Array
    unlisted: AllTriplets | None
    margin: Any

    @classmethod
    def of(cls, given: Any, lengths: Sequence[int], margin: Any = 1.0) -> Self:
        """Check supervision against views of these lengths; ``given`` is as for ``as_parts``."""
        parts = as_parts(given, lengths)
        listed = [part for part in parts if not isinstance(part, AllTriplets)]
        unlisted = next((part for part in parts if isinstance(part, AllTriplets)), None)
        counts = [0 if isinstance(part, DistanceBounds) else len(part) for part in listed]
        if unlisted is not None:
            unlisted.check_lengths(lengths)
            if np.ndim(margin) > 0:
                raise ValueError(
                    "a margin per triplet needs listed triplets: use AllTriplets.to_triplets() or "
                    "random_triplets"
                )
            margin = check_number(margin, "margin")
        margins = check_per_item(margin, "margin", sum(counts), "triplet")
        blocks = [
            block
            for part, own in zip(listed, np.split(margins, np.cumsum(counts)), strict=False)
            for block in _blocks(part, lengths, own)
        ]
        check_triplet_count(sum(len(items) for items, _, _ in blocks))
        margin = margins if np.ndim(margin) else float(margin)
        return cls(tuple(parts), tuple(lengths), *_stack(blocks), unlisted, margin)

    @property
    def near(self) -> IntArray:
        """(a, b) for each row, shape (K, 2): the items that should be close."""
        return self.items[:, :2]

    @property
    def far(self) -> IntArray:
        """(c, d) for each row, shape (K, 2): the items that should be apart."""
        return self.items[:, 2:] if self.items.shape[1] == 4 else self.items[:, ::2]

    @property
    def count(self) -> int:
        """The number of comparisons, listed or not."""
        return len(self.items) + (0 if self.unlisted is None else self.unlisted.count)

    @property
    def touched_views(self) -> set[int]:
        """The views that any item comes from."""
        return set().union(*(part.touched_views for part in self.parts))

    def listed(self) -> "Comparisons":
        """The same comparisons, with any unlisted triplets written out after the others."""
        if self.unlisted is None:
            return self
        parts = [part for part in self.parts if part is not self.unlisted]
        return Comparisons.of([*parts, self.unlisted.to_triplets()], self.lengths, self.margin)


_Block: TypeAlias = tuple[IntArray, Array, Array]  # items, targets, weights


def _blocks(part: Listed, lengths: Sequence[int], margins: Array) -> list[_Block]:
    items = part.indices(lengths)
    if not isinstance(part, DistanceBounds):
        return [(items, margins, part.weights)]
    # An item is at no distance from itself, so a bound is a triplet that names its anchor twice.
    blocks = []
    if part.upper is not None:
        blocks.append((items.take([0, 1, 0], axis=1), -part.upper, part.weights))
    if part.lower is not None:
        blocks.append((items.take([0, 0, 1], axis=1), part.lower, part.weights))
    return blocks


def _stack(blocks: list[_Block]) -> _Block:
    if not blocks:
        return np.empty((0, 3), np.int32), np.empty(0), np.empty(0)
    if len(blocks) == 1:  # millions of plain triplets are not copied
        return blocks[0]
    items, targets, weights = (list(column) for column in zip(*blocks, strict=True))
    if any(rows.shape[1] == 4 for rows in items):
        items = [rows if rows.shape[1] == 4 else rows.take([0, 1, 0, 2], axis=1) for rows in items]
    return np.concatenate(items), np.concatenate(targets), np.concatenate(weights)
