"""Quadruplets, bounds on a distance, and the one form that all supervision takes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rpsa_cvx import AllTriplets, DistanceBounds, Pairs, Quadruplets, Triplets
from rpsa_cvx.data.comparisons import Comparisons

LENGTHS = [2, 3]
POINTS = np.array([0.0, 1, 3, 7, 12])  # the five items, on a line
TRIPLETS = Triplets([[0, 1, 0]], weights=2)
QUADRUPLETS = Quadruplets([[0, 2, 1, 0]])
BOUNDS = DistanceBounds([[0, 0], [1, 1]], weights=[3, 4], upper=[5, 50], lower=[1, 40])


def shortfalls(comparisons):
    near, far = (np.diff(POINTS[ends])[:, 0] ** 2 for ends in (comparisons.near, comparisons.far))
    return np.maximum(0, comparisons.targets - (far - near))


def test_each_kind_falls_short_by_its_own_formula():
    mixed = Comparisons.of(TRIPLETS + BOUNDS + QUADRUPLETS, LENGTHS, margin=[1, 2])
    assert_allclose(shortfalls(mixed), [1 + 49 - 9, 9 - 5, 0, 0, 40 - 36, 2 + 144 - 4])
    assert_array_equal(mixed.weights, [2, 3, 4, 3, 4, 1])
    assert mixed.count == 6 and mixed.touched_views == {0, 1}


def test_only_quadruplets_need_a_fourth_column():
    narrow = Comparisons.of([TRIPLETS, BOUNDS], LENGTHS)
    assert narrow.items.shape == (5, 3) and narrow.items.dtype == np.int32
    assert_allclose(shortfalls(narrow), [41, 4, 0, 0, 4])
    assert Comparisons.of(None, LENGTHS).count == 0
    assert_array_equal(Comparisons.of([[0, 3, 2]], LENGTHS).items, [[0, 3, 2]])


def test_all_triplets_are_listed_last_and_only_on_request():
    every = AllTriplets([[0, 1], [0, 0, 1]])
    mixed = Comparisons.of(every + QUADRUPLETS, LENGTHS, margin=2)
    assert (len(mixed.items), mixed.count) == (1, 8)
    listed = mixed.listed()
    assert listed.unlisted is None and listed.targets.tolist() == [2] * 8
    assert_array_equal(listed.items[1:, [0, 1, 3]], every.to_triplets().indices(LENGTHS))


def test_bounds_stay_with_their_rows():
    assert (BOUNDS + BOUNDS[1]).lower.tolist() == [1, 40, 40]
    kept = BOUNDS.moved(dict(enumerate(np.split(np.array([-1, 0, -1, 0, 1]), LENGTHS[:1]))))
    assert (kept.rows.tolist(), kept.upper.tolist(), kept.weights.tolist()) == ([[0, 0]], [50], [4])


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: DistanceBounds([[0, 0]]), ValueError, "needs upper=, lower="),
        (lambda: DistanceBounds([[0, 0]], upper=1, lower=2), ValueError, "lower exceeds upper"),
        (lambda: DistanceBounds([[0, 0]], upper=-1), ValueError, "upper must be non-negative"),
        (lambda: DistanceBounds([[0, 0]], lower=[1, 2]), ValueError, "one per bound"),
        (lambda: Quadruplets([[0, 0, 1]]), ValueError, r"shape \(n, 4\)"),
        (lambda: Comparisons.of(Quadruplets([[0, 0, 2, 0]]), LENGTHS), ValueError, "view 0 has"),
        (lambda: Comparisons.of([BOUNDS, Pairs([[0, 0]])], LENGTHS), TypeError, "go in pairs="),
        (lambda: QUADRUPLETS + Pairs([[0, 0]]), TypeError, "cannot join"),
    ],
)
def test_bad_supervision_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()
