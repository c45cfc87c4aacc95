"""Every triplet that labels or graded relevance imply, without a list of them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpsa_cvx._utils.checks import IntArray, TooLargeError, check_count, check_real
from rpsa_cvx.data.labels import Labels, check_classes, read_labels
from rpsa_cvx.data.names import Source, index_of, sources_of
from rpsa_cvx.data.triplets import Triplets, check_triplet_count

MAX_DISTANCES = 20_000_000_000
EXCLUDED = -1  # the grade of an anchor in its own gallery, and of an unlabelled row

_BLOCK_ENTRIES = 2**17  # a block's distances then stay in the processor's cache


class AnchorBlock(NamedTuple):
    """Some rows of one view, as anchors against all the items of a gallery view."""

    anchor_view: int
    gallery_view: int
    rows: slice


class AllTriplets:
    """All triplets (anchor, relevant item, irrelevant item), never listed.

    The anchor comes from one view and the two items from another, for every ordered pair of views.
    With a single view all three come from it. An item is relevant if it shares a label with the
    anchor. Memory is linear in the items, and a pass costs one distance per anchor and item.

    Parameters
    ----------
    labels : list with the labels of each view
        Classes, a 0/1 matrix or sets. The views may be unpaired and of different lengths. Labels
        with an index are matched with the rows of a view by name.
    unlabeled : number or str, optional
        The label of the rows that are in no triplet, by default -1. With NaN, -1 is a class.

    Examples
    --------
    >>> AllTriplets([["cat", "dog"], ["cat", "cat", "dog"]]).count
    7
    """

    labels: list[Labels] | None
    sources: Mapping[int, Source] = {}
    _ranks: NDArray[np.int32]

    def __init__(self, labels: Sequence[Any], unlabeled: Any = None) -> None:
        if not isinstance(labels, list | tuple) or not labels or np.isscalar(labels[0]):
            raise TypeError("labels must be a list with the labels of each view, like [y_a, y_b]")
        self.labels, self.sources = read_labels(labels, None, unlabeled), sources_of(labels)
        check_classes(self.labels[0])
        self._lengths = {v: len(view_labels) for v, view_labels in enumerate(self.labels)}
        directions = list(permutations(self._lengths, 2)) or [(0, 0)]
        self.anchors = [AnchorBlock(a, g, slice(0, self._lengths[a])) for a, g in directions]

    @classmethod
    def graded(
        cls, strengths: Any, views: tuple[int, int] = (1, 0), first_row: int = 0
    ) -> "AllTriplets":
        """All triplets (attribute, stronger item, weaker item), as in section 5.6.

        Parameters
        ----------
        strengths : array of shape (n_items, n_attributes)
            Only the order within each column matters, and equal strengths give no triplet. A pass
            sweeps once per distinct strength, so round continuous ones to a few grades. A data
            frame's rows and columns are matched by name with the rows of views that have names.
        views : two integers
            The view that holds the attributes' codes, and the view of the items.
        first_row : int
            The code of attribute ``a`` is row ``first_row + a`` of its view.
        """
        index, columns = index_of(strengths), getattr(strengths, "columns", None)
        strengths = check_real(strengths, "strengths")
        if strengths.ndim != 2 or strengths.size == 0:
            raise ValueError(
                f"strengths must have shape (items, attributes), got {strengths.shape}"
            )
        anchor_view, gallery_view = (check_count(view, "views", minimum=0) for view in views)
        if anchor_view == gallery_view:
            raise ValueError(f"views must name two different views, got {views}")
        first_row = check_count(first_row, "first_row", minimum=0)
        self = cls.__new__(cls)
        self.labels = None
        self._lengths = {gallery_view: len(strengths)}
        rows = slice(first_row, first_row + strengths.shape[1])
        self.anchors = [AnchorBlock(anchor_view, gallery_view, rows)]
        named = {gallery_view: (index, slice(None)), anchor_view: (columns, rows)}
        self.sources = {v: Source(*own) for v, own in named.items() if own[0] is not None}
        self._check_size()
        ranks = [np.unique(column, return_inverse=True)[1] for column in strengths.T]
        self._ranks = np.array(ranks, dtype=np.int32)
        return self

    @property
    def n_distances(self) -> int:
        """The anchor-to-item distances in one pass."""
        return sum((rows.stop - rows.start) * self._lengths[g] for _, g, rows in self.anchors)

    @cached_property
    def count(self) -> int:
        """The number of triplets."""
        if self.labels is not None and not self.labels[0].multiple:
            sizes = [
                np.bincount(y.codes[y.compared], minlength=len(y.classes)).astype(object)
                for y in self.labels
            ]
            return int(
                sum(
                    sizes[a] @ ((sizes[g] - (a == g)) * (sizes[g].sum() - sizes[g]))
                    for a, g, _ in self.anchors
                )
            )
        total = 0
        for block in self.blocks():
            for grades in self.grades(block):
                counts = np.bincount(grades - EXCLUDED)[1:]
                total += int(counts[1:] @ np.cumsum(counts)[:-1])
        return total

    def blocks(self) -> Iterator[AnchorBlock]:
        """Cover all anchors with blocks of bounded size."""
        self._check_size()
        for anchor_view, gallery_view, rows in self.anchors:
            step = max(16, _BLOCK_ENTRIES // self._lengths[gallery_view])
            for start in range(rows.start, rows.stop, step):
                stop = min(start + step, rows.stop)
                yield AnchorBlock(anchor_view, gallery_view, slice(start, stop))

    def grades(self, block: AnchorBlock) -> NDArray[np.int32]:
        """One row per anchor: (i, j, k) is a triplet if ``grades[i, j] > grades[i, k] >= 0``."""
        anchor_view, gallery_view, rows = block
        if self.labels is None:
            first_row = self.anchors[0].rows.start
            return self._ranks[rows.start - first_row : rows.stop - first_row]
        anchors, gallery = self.labels[anchor_view][rows], self.labels[gallery_view]
        grades = anchors.relevant(gallery).astype(np.int32)
        if gallery.left_out is not None:
            grades[~anchors.compared], grades[:, gallery.left_out] = 0, EXCLUDED
        if anchor_view == gallery_view:
            np.fill_diagonal(grades[:, rows], EXCLUDED)
        return grades

    def to_triplets(self) -> Triplets:
        """List the triplets, unless there are too many."""
        check_triplet_count(self.count)
        parts = []
        for block in self.blocks():
            anchor_view, gallery_view, rows = block
            listed: list[IntArray] = [np.empty((0, 3), dtype=np.int64)]
            for anchor, grades in enumerate(self.grades(block), rows.start):
                listed.extend(_triplets_of(anchor, grades))
            parts.append(Triplets(np.vstack(listed), (anchor_view, gallery_view, gallery_view)))
        return Triplets.join(parts).counted_in(self.sources)

    def moved(self, new_rows: Mapping[int, IntArray], lengths: Sequence[int]) -> Any:
        """Give row r of view v the number ``new_rows[v][r]``, and drop what has one of -1."""
        other = copy(self)
        other.sources, other._lengths = {}, dict(self._lengths)
        vars(other).pop("count", None)
        for v, places in new_rows.items():
            end = self.anchors[0].rows.stop if v not in self._lengths else lengths[v]
            kept = np.flatnonzero(places >= 0)
            if len(kept) < end:  # the view has rows that these triplets know nothing of
                return self.to_triplets().moved(new_rows, lengths)
            old_rows = kept[np.argsort(places[kept])]
            if other.labels is not None:
                other.labels = [y[old_rows] if w == v else y for w, y in enumerate(other.labels)]
            elif v in self._lengths:
                other._ranks, other._lengths[v] = other._ranks[:, old_rows], end
            else:
                first_row = self.anchors[0].rows.start
                other._ranks = other._ranks[old_rows[first_row:] - first_row]
        return other if other.labels is None else AllTriplets(other.labels)

    def check_lengths(self, lengths: Sequence[int]) -> None:
        """Refuse views that these triplets do not fit."""
        if self.labels is not None and len(self.labels) != len(lengths):
            raise ValueError(
                f"AllTriplets has labels for {len(self.labels)} of {len(lengths)} views"
            )
        for anchor_view, gallery_view, rows in self.anchors:
            if max(anchor_view, gallery_view) >= len(lengths):
                raise ValueError(
                    f"AllTriplets refers to view {max(anchor_view, gallery_view)}, but the views "
                    f"are numbered 0 to {len(lengths) - 1}"
                )
            if self._lengths[gallery_view] != lengths[gallery_view]:
                raise ValueError(
                    f"view {gallery_view} has {lengths[gallery_view]} rows, but AllTriplets "
                    f"describes {self._lengths[gallery_view]} items of it"
                )
            if rows.stop > lengths[anchor_view]:
                raise ValueError(
                    f"view {anchor_view} has {lengths[anchor_view]} rows, but AllTriplets takes "
                    f"its rows {rows.start} to {rows.stop - 1} as anchors"
                )

    @property
    def touched_views(self) -> set[int]:
        """The views that anchors or items come from."""
        return {view for block in self.anchors for view in block[:2]}

    def _check_size(self) -> None:
        if self.n_distances > MAX_DISTANCES:
            raise TooLargeError(
                f"each pass over these triplets would compute {self.n_distances:,} distances (the "
                f"limit is {MAX_DISTANCES:,}); use a sample from random_triplets"
            )

    def __repr__(self) -> str:
        return f"AllTriplets({self.count:,} triplets)"


def _triplets_of(anchor: int, grades: IntArray) -> Iterator[IntArray]:
    for grade in np.unique(grades[grades > 0]):
        nearer = np.flatnonzero(grades == grade)
        farther = np.flatnonzero((grades < grade) & (grades != EXCLUDED))
        yield np.stack(np.meshgrid(anchor, nearer, farther, indexing="ij"), axis=-1).reshape(-1, 3)
