"""Which items the softmax loss sets against each other: all of them, or those of fixed blocks."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpsa_cvx._utils.checks import Array, IntArray, TooLargeError
from rpsa_cvx.data.labels import Labels
from rpsa_cvx.data.triplets import check_triplet_count

MAX_BLOCK_ENTRIES = 50_000_000
# So many items of a class stay in one block, so that each finds a match. In a small block they
# are fewer, so that it still holds several classes to tell apart.
_KEPT_TOGETHER, _CLASSES_A_BLOCK = 8, 4


class Block(NamedTuple):
    """Some rows of two views, or of one. Each is an anchor, with the other side as its gallery."""

    view: int
    other: int
    rows: IntArray
    other_rows: IntArray


@dataclass(frozen=True, eq=False)
class Contrasts:
    """The blocks of labelled views. An anchor with no relevant item in its block is left out."""

    labels: list[Labels]
    blocks: list[Block]

    @classmethod
    def of(cls, labels: list[Labels], block_size: int | None) -> "Contrasts":
        """Deal the rows out, the same way each time, into blocks of about ``block_size`` a view."""
        count = -(-max(map(len, labels)) // block_size) if block_size else 1
        together = int(np.clip((block_size or 0) // _CLASSES_A_BLOCK, 2, _KEPT_TOGETHER))
        members = [
            [np.flatnonzero((dealt == b) & own.compared) for b in range(count)]
            for own, dealt in zip(labels, _deal(labels, count, together), strict=True)
        ]
        blocks = [
            Block(v, w, rows, other_rows)
            for v, w in list(combinations(range(len(labels)), 2)) or [(0, 0)]
            for rows, other_rows in zip(members[v], members[w], strict=True)
            if len(rows) and len(other_rows) > (v == w)
        ]
        largest = max((len(block.rows) * len(block.other_rows) for block in blocks), default=0)
        if largest > MAX_BLOCK_ENTRIES:
            raise TooLargeError(
                f"the softmax over all items would hold {largest:,} distances at once (the limit "
                f"is {MAX_BLOCK_ENTRIES:,}); use loss=variants.softmax_in_blocks(512)"
            )
        return cls(labels, blocks)

    @property
    def n_distances(self) -> int:
        """The anchor-to-item distances in one pass, with both directions counted."""
        return sum(len(r) * (len(o) - 1 if v == w else 2 * len(o)) for v, w, r, o in self.blocks)

    def relevant(self, block: Block) -> NDArray[np.bool_]:
        """Shape (rows, other rows): true where two different items share a label."""
        relevant = self.labels[block.view][block.rows].relevant(
            self.labels[block.other][block.other_rows]
        )
        if block.view == block.other:
            np.fill_diagonal(relevant, False)
        return relevant

    def listed(self) -> tuple[IntArray, IntArray, Array]:
        """Every (anchor, item), numbered through the views, with its softmax and its target."""
        check_triplet_count(self.n_distances)
        starts, couples, targets = np.cumsum([0, *map(len, self.labels)]), [], []
        for block in self.blocks:
            sides = starts[block.view] + block.rows, starts[block.other] + block.other_rows
            ways = [(*sides, self.relevant(block))]
            ways += [(*sides[::-1], ways[0][2].T)] * (block.view != block.other)
            for anchors, gallery, relevant in ways:
                for anchor, matches in zip(anchors, relevant, strict=True):
                    if matches.any():
                        others = gallery != anchor
                        couples.append(
                            np.column_stack(np.broadcast_arrays(anchor, gallery[others]))
                        )
                        targets.append(matches[others] / matches.sum())
        groups = np.repeat(np.arange(len(couples)), list(map(len, couples)))
        return np.vstack(couples), groups, np.concatenate(targets)


def _deal(labels: list[Labels], count: int, together: int) -> list[IntArray]:
    """Each row's block. A small class stays in one block, and a large one is spread evenly."""
    codes = np.concatenate([own.codes for own in labels])
    classes = np.unique(codes, axis=0 if labels[0].multiple else None, return_inverse=True)[
        1
    ].ravel()
    rng = np.random.default_rng(0)
    per_view = np.split(
        rng.permutation(classes.max() + 1)[classes], np.cumsum(list(map(len, labels)))[:-1]
    )
    sizes = np.array([np.bincount(own, minlength=classes.max() + 1) for own in per_view])
    pieces = np.clip(sizes.min(axis=0) // together, 1, count)
    first, blocks = np.cumsum(pieces) - pieces, []
    for own, size in zip(per_view, sizes, strict=True):
        place_in_class = np.argsort(np.argsort(own, kind="stable")) - (np.cumsum(size) - size)[own]
        blocks.append((first[own] + place_in_class % pieces[own]) % count)
    return blocks
