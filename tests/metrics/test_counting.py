import numpy as np
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx import metrics
from rpsa_cvx.metrics import counting
from rpsa_cvx.metrics.retrieval import Rankings, both_ways
from tests.metrics.test_metrics import every_measure

ROWS = {
    "ordinary": lambda rng, n: rng.normal(size=(n, 12)),
    "closer than float32 can tell": lambda rng, n: (
        rng.normal(size=(3, 12))[np.arange(n) % 3] + 1e-4 * rng.normal(size=(n, 12))
    ),
    "codes, with ties and zeros": lambda rng, n: rng.integers(2, size=(n, 4)),
    "copies": lambda rng, n: rng.normal(size=(9, 37))[rng.integers(9, size=n)],
    "unequal lengths": lambda rng, n: rng.normal(size=(n, 5)) * np.logspace(-2, 2, n)[:, None],
    "a large offset": lambda rng, n: rng.normal(size=(n, 5)) + np.eye(5)[0] * 1e3,
}


def count_short_galleries(monkeypatch):
    monkeypatch.setattr(counting, "_LONG_GALLERY", 0)
    monkeypatch.setattr(counting, "_TILE", 16)


@pytest.mark.parametrize("metric", metrics.METRICS)
@pytest.mark.parametrize("kind", ROWS)
def test_counting_gives_what_sorting_gives(kind, metric, monkeypatch):
    rng = np.random.default_rng(0)
    left, right = np.split(ROWS[kind](rng, 110), [40])
    a, b = np.arange(40) % 25, 3 + np.arange(70) % 20
    sets = [[{k % 50, 7 * k % 41} for k in range(n)] for n in (40, 70)]

    def scores():
        return np.hstack(
            [
                every_measure(left, right, a, b, metric=metric),
                every_measure(right, right, b, b, metric=metric, exclude_self=True),
                both_ways(left, right, a, b, metric),
                both_ways(left, right, *sets, metric, "11point"),
            ]
        )

    by_sorting = scores()
    count_short_galleries(monkeypatch)
    for labels in ((a, b), sets):
        assert Rankings(left, right, *labels, metric).pairs is not None
        assert Rankings(right, left, *labels[::-1], metric).pairs is not None
    assert 0 < by_sorting[0] < 0.5
    assert_allclose(scores(), by_sorting, rtol=1e-12)


def test_both_ways_is_each_direction_on_its_own(monkeypatch):
    count_short_galleries(monkeypatch)
    left, right = np.split(np.random.default_rng(0).normal(size=(60, 3)), [20])
    a, b = np.arange(20), np.arange(40) // 2
    there = metrics.mean_average_precision(left, right, a, b)
    back = metrics.mean_average_precision(right, left, b, a)
    assert there != back
    assert both_ways(left, right, a, b) == [there, back]


def test_an_outlier_does_not_flatten_the_other_distances(monkeypatch):
    count_short_galleries(monkeypatch)
    gallery = [[1.0], [2.0], [3.0], [1e60]]
    score = metrics.mean_average_precision([[0.0]], gallery, [1], [0, 1, 0, 0], "euclidean")
    assert score == 0.5


def test_labels_that_never_meet_are_refused(monkeypatch):
    count_short_galleries(monkeypatch)
    with pytest.raises(ValueError, match="no query has a relevant item"):
        metrics.mean_average_precision(np.eye(2), np.eye(2), [0, 1], [2, 3])
