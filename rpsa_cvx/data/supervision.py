"""Triplets and pairs made from labels or from relative attributes (sections 5.1 and 5.6)."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import IntArray, check_count, check_per_item, warn
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.labels import Labels, check_classes, is_per_view, read_labels
from rpsa_cvx.data.names import sources_of
from rpsa_cvx.data.study import match
from rpsa_cvx.data.triplets import Pairs, Triplets, check_triplet_count
from rpsa_cvx.data.views import Matrix, Views, check_views, unpack_views

_BLOCK_ENTRIES = 500_000
_NO_NEIGHBOR = np.iinfo(np.int64).max


def neighbor_triplets(
    views: Any,
    y: Any,
    structure: Sequence[int],
    weights: Sequence[float] = (1, 1, 1, 1),
    unlabeled: Any = None,
) -> Triplets:
    """The four types of triplets of Table 1.

    Let p and q be one item in two views. For k up to the type's count:

    1. ``(p, q, q')``, where q' is the k-th nearest neighbour of q in another class;
    2. ``(q, p, p')``, likewise;
    3. ``(p, p', p'')``, the k-th nearest neighbours of p in its own class and in another;
    4. ``(q, q', q'')``, likewise.

    With more views, types 1 and 2 are made for each two views, p being in the earlier. Type 3 is
    made for view 0, and type 4 once for each later view. Distances are Euclidean; those that agree
    to about seven digits tie, and the earlier row wins.

    Parameters
    ----------
    views : list of arrays of shape (n_v, d_v)
    y : labels of shape (n,), or a list with the labels of each view
        Types 1 and 2 need paired views.
    structure : four integers
        How many triplets of each type an item gets. Classes too small give what exists, and warn.
    weights : four numbers
        The weight of each type.
    unlabeled : number or str, optional
        As for :class:`AllTriplets`.

    Returns
    -------
    Triplets
        Type by type, and within a type anchor by anchor.

    Examples
    --------
    >>> X = [[0.0], [1.0], [3.0], [7.0]]
    >>> neighbor_triplets([X, X], ["a", "a", "b", "b"], (1, 0, 0, 0)).rows.tolist()
    [[0, 0, 2], [1, 1, 2], [2, 2, 1], [3, 3, 1]]
    """
    n1, n2, n3, n4 = _check_structure(structure, 4)
    w1, w2, w3, w4 = check_per_item(weights, "weights", 4, "triplet type")
    pairing = "triplets of types 1 and 2" if n1 or n2 else None
    matrices, labels, places = _matched(views, y, unlabeled, pairing)
    couples = list(combinations(range(len(matrices)), 2))
    # Each entry: the anchor's view, the view of the other two items, the count and the weight.
    plan = [(p, q, n1, w1) for p, q in couples] + [(q, p, n2, w2) for p, q in couples]
    plan += [(0, 0, n3, w3)] + [(q, q, n4, w4) for q in range(1, len(matrices))]
    check_triplet_count(sum(len(labels[v]) * min(k, len(labels[v])) for _, v, k, _ in plan))

    neighbors = [
        _nearest(X, labels[v], n4 if v else n3, max(k for _, w, k, _ in plan if w == v))
        for v, X in enumerate(matrices)
    ]
    parts = []
    for anchor_view, v, count, weight in plan:
        same, other = neighbors[v]
        anchors = np.arange(len(other), dtype=np.int32)[:, None]
        nearer = same if anchor_view == v else anchors
        rows = _existing_rows(anchors, nearer, other[:, :count])
        parts.append(Triplets(rows, (anchor_view, v, v), weight))
    triplets = Triplets.join(parts)
    _warn_if_short(len(triplets), sum(len(labels[v]) * k for _, v, k, _ in plan), "triplets")
    return triplets.moved(places)


def neighbor_pairs(views: Any, y: Any, structure: Sequence[int], unlabeled: Any = None) -> Pairs:
    """The three types of pairs of Table 2.

    1. ``(p, q)``: one item in two views, for each two views;
    2. ``(p, p')``: an item of view 0 and its k-th nearest neighbour in its own class;
    3. ``(q, q')``: likewise in each later view.

    Parameters
    ----------
    views, y, unlabeled
        As for :func:`neighbor_triplets`. Type 1 needs paired views.
    structure : three integers
        How many pairs of each type an item gets. The first is 0 or 1.

    Examples
    --------
    >>> X = [[0.0], [1.0], [3.0], [7.0]]
    >>> neighbor_pairs([X, X], ["a", "a", "b", "b"], (0, 1, 0)).rows.tolist()
    [[0, 1], [1, 0], [2, 3], [3, 2]]
    """
    n1, n2, n3 = _check_structure(structure, 3)
    if n1 > 1:
        raise ValueError(f"an item has one counterpart, so structure[0] must be 0 or 1, got {n1}")
    matrices, labels, places = _matched(views, y, unlabeled, "pairs of type 1" if n1 else None)
    counts = [n2] + [n3] * (len(matrices) - 1)
    most = sum(len(y) * min(k, len(y)) for y, k in zip(labels, counts, strict=True))
    check_triplet_count(most, "pairs", "ask for fewer neighbours")
    parts = []
    if n1:
        rows = np.arange(len(labels[0])).repeat(2).reshape(-1, 2)
        parts += [Pairs(rows, couple) for couple in combinations(range(len(matrices)), 2)]
    wanted = sum(map(len, parts))
    for v, (X, count) in enumerate(zip(matrices, counts, strict=True)):
        same, _ = _nearest(X, labels[v], count, 0)
        parts.append(Pairs(_existing_rows(np.arange(len(same))[:, None], same), (v, v)))
        wanted += count * len(same)
    pairs = Pairs.join(parts)
    _warn_if_short(len(pairs), wanted, "pairs")
    return pairs.moved(places)


def random_triplets(
    labels_per_view: Sequence[Any], n: int, random_state: Any = 0, unlabeled: Any = None
) -> Triplets:
    """Draw ``n`` of the triplets of :class:`AllTriplets`, uniformly and with replacement.

    Parameters
    ----------
    labels_per_view : list
        The labels of each view, single or multiple. The views need not be paired.
    n : int
    random_state : int, numpy.random.Generator or None
    unlabeled : number or str, optional
        As for :class:`AllTriplets`.

    Returns
    -------
    Triplets
        Sorted by the anchor's view, the other view and the anchor.

    Examples
    --------
    >>> random_triplets([["a", "b"], ["a", "a", "b"]], 5)
    Triplets(5 triplets)
    """
    if not isinstance(labels_per_view, list | tuple) or not labels_per_view:
        raise TypeError("labels_per_view must be a list with the labels of each view")
    labels = read_labels(labels_per_view, None, unlabeled)
    check_classes(labels[0])
    drawn = draw_triplets(labels, n, random_state, warn_if_few=True)
    return drawn.counted_in(sources_of(labels_per_view))


def draw_triplets(
    labels_per_view: Sequence[Any], n: int, random_state: Any = 0, warn_if_few: bool = False
) -> Triplets:
    """:func:`random_triplets`, for callers to whom repeats do not matter."""
    check_triplet_count(check_count(n, "n"))
    labels = read_labels(labels_per_view)
    known = {v: np.flatnonzero(y.compared) for v, y in enumerate(labels) if y.left_out is not None}
    labels = [y[y.compared] for y in labels]
    rng = np.random.default_rng(random_state)
    directions = list(permutations(range(len(labels)), 2)) or [(0, 0)]
    counts = [_triplets_per_anchor(labels[v], labels[w], v == w) for v, w in directions]
    shares = np.concatenate(counts).astype(np.float64)
    if not shares.any():
        raise ValueError(
            "the labels give no triplets: no item has both an item of its own class and an item "
            "of another class to compare"
        )
    if warn_if_few and (total := int(shares.sum())) < n:
        warn(f"the labels give only {total:,} different triplets, so {n:,} draws repeat them")
    draws = np.zeros(len(shares), dtype=np.int64)
    draws[shares > 0] = rng.multinomial(n, shares[shares > 0] / shares.sum())
    parts = []
    splits = np.cumsum([len(count) for count in counts])[:-1]
    for (v, w), repeats in zip(directions, np.split(draws, splits), strict=True):
        anchors = np.arange(len(repeats)).repeat(repeats)
        draw = _draw_by_label_set if labels[v].multiple else _draw_by_class
        nearer, farther = draw(labels[v], labels[w], anchors, v == w, rng)
        parts.append(Triplets(np.column_stack([anchors, nearer, farther]), (v, w, w)))
    return Triplets.join(parts).moved(known)


def attribute_triplets(
    strengths: Any, views: tuple[int, int] = (1, 0), first_row: int = 0
) -> Triplets:
    """List the triplets "attribute a is nearer to the item that has more of it" (section 5.6).

    Parameters
    ----------
    strengths : array of shape (n_items, n_attributes)
        Higher is stronger. Items of equal strength make no triplet. A data frame is matched with
        the views by name.
    views : two integers
        The view of the attribute codes, and the view of the items.
    first_row : int
        The code of attribute ``a`` is row ``first_row + a`` of its view.

    Examples
    --------
    >>> attribute_triplets([[1], [1], [2]])
    Triplets(2 triplets)
    """
    return AllTriplets.graded(strengths, views=views, first_row=first_row).to_triplets()


def _matched(
    views: Any, y: Any, unlabeled: Any, needs_pairing: str | None
) -> tuple[list[Matrix], list[Labels], dict[int, IntArray]]:
    """The labelled rows of each view, their labels, and their numbers in the view as given."""
    if y is None:
        raise ValueError("y is required: one label per item, or a list of labels per view")
    arrays, matrices = unpack_views(views)[0], check_views(views)
    encoded = isinstance(y[0] if is_per_view(y, arrays) else y, Labels)  # and so already read
    study = match(arrays, y, unlabeled=unlabeled, minus_one_is_class=encoded or None).only_labeled()
    check_classes(study.item_labels())
    if needs_pairing:
        study.check_paired(needs_pairing)
        Views(views)  # which refuses names that differ
    moved = {v: rows for v, rows in enumerate(study.rows) if (rows != np.arange(len(rows))).any()}
    return study.take(matrices), study.labels(), moved


def _check_structure(structure: Any, size: int) -> list[int]:
    if np.shape(structure) != (size,):
        raise ValueError(f"structure must be {size} counts, one per type, got {structure!r}")
    return [check_count(count, f"structure[{t}]", minimum=0) for t, count in enumerate(structure)]


def _warn_if_short(made: int, wanted: int, noun: str) -> None:
    if made < wanted:
        warn(f"some classes are too small for this structure: made {made:,} {noun} of {wanted:,}")


def _existing_rows(*columns: IntArray) -> IntArray:
    """Broadcast tables of items, and list the combinations in which none is missing (-1)."""
    tables = np.broadcast_arrays(*columns)
    exists = np.logical_and.reduce([table >= 0 for table in tables])
    return np.column_stack([table[exists] for table in tables])


def _nearest(X: Matrix, labels: Labels, n_same: int, n_other: int) -> tuple[IntArray, IntArray]:
    """Each row's nearest rows in its own class and in others, with -1 where they run out."""
    n = X.shape[0]
    same, other = (np.empty((n, min(count, n)), dtype=np.int32) for count in (n_same, n_other))
    if not (n_same or n_other):
        return same, other
    if not sparse.issparse(X):
        X = X - X.mean(axis=0)  # an offset would cancel the digits of the distances
    X = X / (abs(X).max() or 1.0)
    norms = (X * X).sum(axis=1)
    step = max(1, _BLOCK_ENTRIES // n)
    for start in range(0, n, step):
        block = slice(start, start + step)
        products = X[block] @ X.T
        sizes = norms[block, None] + norms
        distances = sizes - 2 * (products.toarray() if sparse.issparse(products) else products)
        distances[distances <= 1e-13 * sizes] = 0
        # Non-negative floats sort as their bits do, so one integer holds (distance, row). Single
        # precision drops the rounding errors that would otherwise decide ties.
        keys = distances.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(n)
        np.fill_diagonal(keys[:, block], _NO_NEIGHBOR)
        relevant = labels[block].relevant(labels)
        for table, allowed in ((same, relevant), (other, ~relevant)):
            if count := table.shape[1]:
                candidates = np.where(allowed, keys, _NO_NEIGHBOR)
                candidates.partition(count - 1)
                # The low 32 bits are the row, and those of _NO_NEIGHBOR read as -1.
                table[block] = np.sort(candidates[:, :count]).astype(np.int32)
    return same, other


def _relevant_by_label_set(anchors: Labels, gallery: Labels) -> tuple[IntArray, Iterator[IntArray]]:
    """Each anchor's place among the distinct sets of labels, and each set's relevant items."""
    packed = np.packbits(anchors.codes > 0, axis=1)
    _, first, which = np.unique(packed, axis=0, return_index=True, return_inverse=True)
    sets, holders = sparse.csr_array(anchors.codes[first]), sparse.csr_array(gallery.codes.T)

    def members() -> Iterator[IntArray]:
        step = max(1, _BLOCK_ENTRIES // len(gallery))
        for start in range(0, len(first), step):
            shared = (sets[start : start + step] @ holders).sorted_indices()
            yield from np.split(shared.indices, shared.indptr[1:-1])

    return which.ravel(), members()


def _triplets_per_anchor(anchors: Labels, gallery: Labels, same_view: bool) -> IntArray:
    if not anchors.multiple:
        relevant = np.bincount(gallery.codes, minlength=len(gallery.classes))[anchors.codes]
    else:
        which, members = _relevant_by_label_set(anchors, gallery)
        relevant = np.array([len(own) for own in members])[which]
    return np.maximum(relevant - same_view, 0) * (len(gallery) - relevant)


def _draw_by_class(
    labels: Labels, gallery: Labels, anchors: IntArray, same_view: bool, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """In the gallery sorted by class, draw one item inside the anchor's run and one outside."""
    order = np.argsort(gallery.codes, kind="stable")
    sizes = np.bincount(gallery.codes, minlength=len(gallery.classes))
    classes = labels.codes[anchors]
    first, size = (np.cumsum(sizes) - sizes)[classes], sizes[classes]
    inside = first + rng.integers(size - same_view)
    if same_view:
        inside += order[inside] >= anchors  # step over the anchor itself
    outside = rng.integers(len(gallery) - size)
    return order[inside], order[outside + size * (outside >= first)]


def _draw_by_label_set(
    labels: Labels, gallery: Labels, anchors: IntArray, same_view: bool, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Split the gallery once for each distinct set of labels among the anchors."""
    which, relevant = _relevant_by_label_set(labels, gallery)
    which = which[anchors]
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    nearer, farther = np.empty_like(anchors), np.empty_like(anchors)
    for group, members in zip(groups, relevant, strict=False):
        if len(group):
            inside = rng.integers(len(members) - same_view, size=len(group))
            if same_view:
                inside += members[inside] >= anchors[group]
            outside = rng.integers(len(gallery) - len(members), size=len(group))
            skipped = np.searchsorted(members - np.arange(len(members)), outside, "right")
            nearer[group], farther[group] = members[inside], outside + skipped
    return nearer, farther
