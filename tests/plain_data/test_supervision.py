import tracemalloc
from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from scipy import sparse, stats

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.data import supervision
from rpsa_cvx.data.supervision import (
    attribute_triplets,
    neighbor_pairs,
    neighbor_triplets,
    random_triplets,
)


def listed(tuples):
    return [(*views, *rows) for views, rows in zip(tuples.views, tuples.rows, strict=True)]


def neighbors(X, y, i, same):
    rows = [j for j in range(len(y)) if j != i and (y[j] == y[i]) == same]
    return sorted(rows, key=lambda j: (((X[i] - X[j]) ** 2).sum(), j))


@pytest.fixture
def tied():
    """Small whole numbers: many equal distances, and duplicate rows."""
    rng = np.random.default_rng(0)
    return [rng.integers(3, size=(24, d)) for d in (2, 3, 4)], np.arange(24) % 3


@pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, lambda X: X * 0.37 + 100, lambda X: X * 1e-150]
)
def test_triplets_are_table_1_with_ties_going_to_the_earlier_row(tied, convert, monkeypatch):
    monkeypatch.setattr(supervision, "_BLOCK_ENTRIES", 120)
    (P, Q, _), y = tied
    items = range(24)
    expected = [(0, 1, 1, i, i, k) for i in items for k in neighbors(Q, y, i, False)[:2]]
    expected += [(1, 0, 0, i, i, k) for i in items for k in neighbors(P, y, i, False)[:3]]
    for v, X, count in ((0, P, 4), (1, Q, 5)):
        for i in items:
            ranked = zip(neighbors(X, y, i, True)[:count], neighbors(X, y, i, False), strict=False)
            expected += [(v, v, v, i, j, k) for j, k in ranked]
    triplets = neighbor_triplets([convert(P), convert(Q)], y, (2, 3, 4, 5), (20, 1, 2, 3))
    assert listed(triplets) == expected
    assert np.array_equal(triplets.weights, np.repeat([20, 1, 2, 3], [48, 72, 96, 120]))


def test_pairs_are_table_2(tied):
    (P, Q, _), y = tied
    expected = [(0, 1, i, i) for i in range(24)]
    for v, X, count in ((0, P, 2), (1, Q, 3)):
        expected += [(v, v, i, j) for i in range(24) for j in neighbors(X, y, i, True)[:count]]
    assert listed(neighbor_pairs([P, Q], y, (1, 2, 3))) == expected


def test_three_views_get_within_view_types_once_each(tied):
    triplets = Counter(row[:2] for row in listed(neighbor_triplets(*tied, (1, 1, 2, 2))))
    assert triplets == {(v, w): 48 if v == w else 24 for v, w in product(range(3), repeat=2)}
    pairs = Counter(row[:2] for row in listed(neighbor_pairs(*tied, (1, 2, 2))))
    assert pairs == {(0, 1): 24, (0, 2): 24, (1, 2): 24, (0, 0): 48, (1, 1): 48, (2, 2): 48}


def test_small_classes_give_what_exists_and_warn():
    X, y = np.arange(5.0)[:, None], [0, 0, 0, 0, 1]
    with pytest.warns(UserWarning, match="made 12 triplets of 90"):
        triplets = neighbor_triplets([X, X], y, (9, 0, 9, 0))
    assert all(y[i] == y[j] != y[k] for i, j, k in triplets.rows)
    with pytest.warns(UserWarning, match="made 8 pairs of 10"):
        neighbor_pairs([X, X], y, (0, 2, 0))


def test_unpaired_views_have_only_within_view_types(tied):
    (P, Q, _), y = tied
    views, labels = [P, Q[:12]], [y, y[:12]]
    assert len(neighbor_triplets(views, labels, (0, 0, 1, 1))) == 36
    with pytest.raises(ValueError, match=r"need paired views.*24, 12 rows"):
        neighbor_triplets(views, labels, (1, 0, 0, 0))
    with pytest.raises(ValueError, match="need paired views"):
        neighbor_pairs(views, labels, (1, 0, 0))


def test_bad_structures_are_refused(tied):
    with pytest.raises(ValueError, match="4 counts"):
        neighbor_triplets(*tied, (1, 1))
    with pytest.raises(ValueError, match=r"structure\[2\].*-1"):
        neighbor_triplets(*tied, (1, 1, -1, 1))
    with pytest.raises(ValueError, match="0 or 1, got 2"):
        neighbor_pairs(*tied, (2, 0, 0))
    with pytest.raises(TooLargeError, match="GB"):
        neighbor_triplets([np.zeros((9000, 1))] * 2, np.arange(9000) % 2, (4000,) * 4)
    with pytest.raises(TooLargeError, match="AllTriplets"):
        random_triplets([np.arange(2000) % 2] * 2, 4 * 10**9)
    with pytest.raises(ValueError, match="no triplets"):
        random_triplets([[1, 1], [1, 1]], 5)


SETS = [{"a", "b"}, {"b"}, {"c"}, set(), {"a"}]


@pytest.mark.parametrize(
    "labels",
    [
        [[0, 1, 0, 3], [1, 0, 0, 2, 0], [2, 1]],
        [[1, 0, 1, 1, 0, 2]],
        [SETS, SETS[:4]],
        [SETS],
    ],
)
@pytest.mark.filterwarnings("ignore:the labels give only")
def test_random_triplets_are_uniform_over_the_class_level_triplets(labels):
    def share(a, b):
        return bool(a & b) if isinstance(a, set) else a == b

    population = {
        (v, w, w, i, j, k)
        for v, w in list(permutations(range(len(labels)), 2)) or [(0, 0)]
        for (i, a), (j, b), (k, c) in product(*(enumerate(labels[u]) for u in (v, w, w)))
        if share(a, b) and not share(a, c) and (v, i) != (w, j)
    }
    sample = listed(random_triplets(labels, 20_000, 0))
    assert set(sample) == population
    assert stats.chisquare(list(Counter(sample).values())).pvalue > 1e-3
    assert [row[:4] for row in sample] == sorted(row[:4] for row in sample)


@pytest.mark.filterwarnings("ignore:the labels give only")
def test_a_column_is_class_ids_and_many_shared_labels_do_not_wrap():
    column = np.array([[3], [7], [3]])
    assert listed(random_triplets([column] * 2, 50)) == listed(random_triplets([[3, 7, 3]] * 2, 50))
    tags = np.array([[1] * 256, [1] * 256, [0] * 256], dtype=np.uint8)
    assert {tuple(row) for row in random_triplets([tags], 50).rows} == {(0, 1, 2), (1, 0, 2)}


def test_the_seed_alone_decides_the_sample():
    labels, samples = [np.arange(30) % 3] * 2, []
    for global_seed in (1, 2):
        np.random.seed(global_seed)  # noqa: NPY002
        samples.append(listed(random_triplets(labels, 99, 5)))
        assert np.random.rand() == np.random.RandomState(global_seed).rand()  # noqa: NPY002
    assert samples[0] == samples[1] != listed(random_triplets(labels, 99, 6))


def test_sampling_many_classes_takes_linear_memory():
    images = np.arange(20_000)
    tracemalloc.start()
    triplets = random_triplets([images, images.repeat(5)], 100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(triplets) == 100_000
    assert peak < 50e6


def test_attribute_triplets_skip_ties():
    triplets = attribute_triplets([[1, 5], [1, 4], [2, 4]])
    expected = {(1, 0, 0, *rows) for rows in [(0, 2, 0), (0, 2, 1), (1, 0, 1), (1, 0, 2)]}
    assert set(listed(triplets)) == expected
