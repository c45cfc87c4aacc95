import itertools
import tracemalloc
from dataclasses import FrozenInstanceError
from fractions import Fraction

import numpy as np
import pytest
import pytrec_eval
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from rpsa_cvx import Triplets, metrics
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.metrics import distances


def ranking(hits, places=None):
    """One query, and a gallery on a line in which item i is relevant if hits[i]."""
    places = np.arange(1, len(hits) + 1) if places is None else places
    return [[0.0]], np.reshape(places, (-1, 1)), [1], np.array(hits)


def clusters(n_queries, n_gallery, n_classes=4, width=5, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_classes, width))
    labels = [np.arange(n) % n_classes for n in (n_queries, n_gallery)]
    return *(centres[y] + rng.normal(size=(len(y), width)) for y in labels), *labels


def every_measure(*data, metric, k=3, **options):
    options["metric"] = metric
    return np.hstack(
        [
            metrics.mean_average_precision(*data, **options),
            metrics.mean_average_precision(*data, interpolation="11point", **options),
            metrics.hit_rate_at_k(*data, k, **options),
            metrics.recall_at_k(*data, k, **options),
            metrics.recognition_rate(*data, **options),
            metrics.precision_scope_curve(*data, **options)[1],
            metrics.precision_recall_curve(*data, **options)[1],
        ]
        + [
            metrics.mean_average_precision_at_k(*data, k, normalization=name, **options)
            for name in ("hits", "min", "relevant")
        ]
    )


@pytest.mark.parametrize("metric", metrics.METRICS)
@pytest.mark.parametrize(("n_gallery", "n_classes"), [(80, 4), (5000, 1000)])
def test_agrees_with_trec_eval_where_nothing_ties(metric, n_gallery, n_classes):
    data = queries, gallery, query_labels, gallery_labels = clusters(12, n_gallery, n_classes)
    ranks = cdist(queries, gallery, metric).argsort().argsort()
    run = {f"q{q}": {f"g{g}": -float(r) for g, r in enumerate(row)} for q, row in enumerate(ranks)}
    truth = {
        f"q{q}": {f"g{g}": int(same) for g, same in enumerate(gallery_labels == label)}
        for q, label in enumerate(query_labels)
    }
    names = {"map", "11pt_avg", "iprec_at_recall", "P", "recall", "success", "map_cut"}
    per_query = list(pytrec_eval.RelevanceEvaluator(truth, names).evaluate(run).values())
    trec = {name: np.mean([row[name] for row in per_query]) for name in per_query[0]}
    assert 0.001 < trec["map"] < 0.95
    ours = {
        "map": metrics.mean_average_precision(*data, metric),
        "11pt_avg": metrics.mean_average_precision(*data, metric, "11point"),
        "P_30": metrics.precision_scope_curve(*data, metric, scopes=[30])[1][0],
        "recall_30": metrics.recall_at_k(*data, 30, metric),
        "success_10": metrics.hit_rate_at_k(*data, 10, metric),
        "success_1": metrics.recognition_rate(*data, metric),
        "map_cut_30": metrics.mean_average_precision_at_k(
            *data, 30, metric, normalization="relevant"
        ),
    }
    curve = zip(*metrics.interpolated_precision_recall_curve(*data, metric), strict=True)
    ours |= {f"iprec_at_recall_{level:.2f}": precision for level, precision in curve}
    assert ours == pytest.approx({name: trec[name] for name in ours}, abs=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_ties_give_the_mean_over_every_order(seed):
    rng = np.random.default_rng(seed)
    places, hits = rng.integers(1, 4, size=7), rng.permutation(7) < rng.integers(1, 7)
    groups = [hits[places == place] for place in np.unique(places)]
    orders = np.array([sum(o, ()) for o in itertools.product(*map(itertools.permutations, groups))])
    assert len(orders) > 1
    found, rank, total = orders.cumsum(axis=1), np.arange(1, 8), int(hits.sum())
    sums = (orders * found / rank).cumsum(axis=1)
    data = ranking(hits.astype(int), places)
    approx = pytest.approx
    assert metrics.mean_average_precision(*data, "euclidean") == approx(sums[:, -1].mean() / total)
    for k in rank:
        at_k = (*data, k, "euclidean")
        assert metrics.hit_rate_at_k(*at_k) == approx((found[:, k - 1] > 0).mean())
        assert metrics.recall_at_k(*at_k) == approx(found[:, k - 1].mean() / total)
        divisors = {"hits": np.maximum(found[:, k - 1], 1), "min": min(k, total), "relevant": total}
        for name, divisor in divisors.items():
            ours = metrics.mean_average_precision_at_k(*at_k, normalization=name)
            assert ours == approx((sums[:, k - 1] / divisor).mean())
    precision = found.mean(axis=0) / rank
    recall = np.array([Fraction(int(f), len(orders) * total) for f in found.sum(axis=0)])
    reached = [precision[(recall >= Fraction(i, 10)) & (recall > 0)] for i in range(11)]
    assert_allclose(metrics.precision_recall_curve(*data, "euclidean")[1], [p[0] for p in reached])
    curve = metrics.interpolated_precision_recall_curve(*data, "euclidean")[1]
    assert_allclose(curve, [p.max() for p in reached])


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_six_tied_items_have_one_value_in_every_order(metric):
    orders = set(itertools.permutations([1, 1, 0, 0, 0, 0]))
    values = {metrics.mean_average_precision(*ranking(o, np.ones(6)), metric) for o in orders}
    assert list(values) == [pytest.approx(0.5267, abs=5e-5)]


@pytest.mark.parametrize("metric", metrics.METRICS)
@pytest.mark.parametrize("width", [1, 7, 50])
def test_copies_in_the_gallery_tie_wherever_they_stand(metric, width):
    rng = np.random.default_rng(1)
    queries, distinct, query_labels, _ = clusters(33, 9, width=width)
    distinct[0] = 0
    gallery, labels = distinct[rng.integers(9, size=203)], rng.integers(4, size=203)
    first = every_measure(queries, gallery, query_labels, labels, metric=metric)
    for order in (rng.permutation(203), np.argsort(labels)):
        again = every_measure(queries, gallery[order], query_labels, labels[order], metric=metric)
        assert_array_equal(again, first)
    copies = np.tile(distinct[1], (203, 1))
    result = metrics.evaluate_retrieval(queries, copies, query_labels, labels, metric)
    assert result.mean_average_precision == pytest.approx(result.chance, abs=1e-12)


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_different_codes_at_equal_distances_tie(metric):
    codes = [code for code in itertools.product([0, 1], repeat=7) if sum(code) == 3]
    result = metrics.evaluate_retrieval(np.ones((1, 7)), codes, [0], np.arange(35) // 5, metric)
    assert result.mean_average_precision == pytest.approx(result.chance, abs=1e-12)


def test_one_component_under_cosine_has_only_signs():
    queries, gallery, *labels = clusters(20, 50, width=1)
    assert_array_equal(
        every_measure(queries, gallery, *labels, metric="cosine"),
        every_measure(np.sign(queries), np.sign(gallery), *labels, metric="cosine"),
    )


def test_a_zero_vector_is_orthogonal_to_everything():
    indices, found = metrics.top_k([[1, 0], [0, 0]], [[-2, 0], [0, 0], [3, 0]], 3)
    assert_array_equal(indices, [[2, 1, 0], [0, 1, 2]])
    assert_array_equal(found, [[0, 1, 2], [1, 1, 1]])


@pytest.mark.parametrize("metric", metrics.METRICS)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(metric, scale):
    queries, gallery, *labels = clusters(20, 50)
    assert_allclose(
        every_measure(queries * scale, gallery * scale, *labels, metric=metric),
        every_measure(queries, gallery, *labels, metric=metric),
    )


def test_a_large_offset_does_not_cancel():
    queries, gallery, *labels = clusters(20, 50)
    assert_allclose(
        every_measure(queries + 1e9, gallery + 1e9, *labels, metric="euclidean"),
        every_measure(queries, gallery, *labels, metric="euclidean"),
    )


@pytest.mark.parametrize(("name", "value"), [("hits", 1), ("min", 1 / 3), ("relevant", 1 / 4)])
def test_the_normalization_at_k_is_named_and_recorded(name, value):
    data = ranking([1, 0, 0, 1, 1, 1])
    assert metrics.mean_average_precision_at_k(*data, 3, "euclidean", normalization=name) == value
    result = metrics.evaluate_retrieval(*data, "euclidean", k=3, normalization=name)
    assert (result.mean_average_precision, result.k, result.normalization) == (value, 3, name)
    assert name in str(result)


@pytest.mark.parametrize(("policy", "value"), [("zero", 1 / 3), ("skip", 1 / 2)])
def test_no_query_is_dropped_in_silence(policy, value):
    data = np.zeros((3, 1)), [[1], [2], [3], [4]], ["a", "b", "c"], ["a", "a", "b", "b"]
    result = metrics.evaluate_retrieval(
        *data, "euclidean", k=2, normalization="hits", no_relevant=policy
    )
    assert result.mean_average_precision == pytest.approx(value)
    assert (result.n_queries, result.n_without_relevant, result.no_relevant) == (3, 1, policy)
    assert "1 with no relevant item" in str(result)
    with pytest.raises(FrozenInstanceError):
        result.chance = 0
    per_class = metrics.mean_average_precision_per_class(*data, "euclidean", no_relevant=policy)
    assert per_class == pytest.approx(
        {"a": 1, "b": 5 / 12} | ({"c": 0} if policy == "zero" else {})
    )


def test_hit_rate_is_not_recall():
    owner = np.repeat([0, 1], 5)
    data = np.eye(2), np.eye(2)[owner] + np.linspace(0, 0.1, 10)[:, None], [0, 1], owner
    assert metrics.hit_rate_at_k(*data, 1) == 1
    assert metrics.recall_at_k(*data, 1) == pytest.approx(0.2)


def test_scopes_must_fit_the_gallery():
    data = *ranking([1, 0] * 4), "euclidean"
    assert_array_equal(metrics.precision_scope_curve(*data, scopes=[8]), [[8], [0.5]])
    assert_array_equal(metrics.precision_scope_curve(*data)[0], np.arange(1, 9))
    for scope in (0, -1, 2.5, 1000):
        with pytest.raises(ValueError, match=f"a scope .*{scope}"):
            metrics.precision_scope_curve(*data, scopes=[1, scope])


def test_only_the_curve_of_that_name_is_interpolated():
    data = *ranking([0, 1, 1, 0]), "euclidean"
    assert_allclose(metrics.precision_scope_curve(*data)[1], [0, 1 / 2, 2 / 3, 1 / 2])
    assert_allclose(metrics.precision_recall_curve(*data, n_levels=3)[1], [1 / 2, 1 / 2, 2 / 3])
    assert_allclose(metrics.interpolated_precision_recall_curve(*data)[1], np.full(11, 2 / 3))


def test_each_direction_has_its_own_score_and_chance():
    three, seven = ([[0], [10], [20]], [0, 1, 2]), (np.arange(7)[:, None], [0, 0, 0, 1, 1, 2, 2])
    forward, backward = (
        metrics.evaluate_retrieval(a[0], b[0], a[1], b[1], "euclidean")
        for a, b in ((three, seven), (seven, three))
    )
    assert forward.mean_average_precision == pytest.approx((1 + 5 / 12 + 1) / 3)
    assert backward.mean_average_precision == pytest.approx((3 + 1 / 2 + 1 / 2 + 2 / 3) / 7)
    assert backward.chance == pytest.approx((1 + 1 / 2 + 1 / 3) / 3)


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_a_collapsed_map_scores_chance_even_in_class_order(metric):
    labels = np.repeat([0, 1, 2], 10)
    collapsed = np.zeros((30, 2))
    score = metrics.mean_average_precision(collapsed, collapsed, labels, labels, metric)
    assert score == pytest.approx(metrics.chance_level(labels, labels))


@pytest.mark.parametrize("interpolation", [None, "11point"])
def test_chance_is_what_random_embeddings_score(interpolation):
    rng = np.random.default_rng(0)
    query_labels, labels = rng.integers(6, size=4000), rng.integers(5, size=40)
    score = metrics.mean_average_precision(
        rng.normal(size=(4000, 40)), np.eye(40), query_labels, labels, "cosine", interpolation
    )
    assert metrics.chance_level(query_labels, labels, interpolation) == pytest.approx(
        score, abs=7e-3
    )


def test_items_that_share_any_label_are_relevant():
    sets = [{"a", "b"}, {"b"}, {"c"}, set()]
    matrix = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=np.uint8)
    points = np.array([[0], [3], [2], [9]])
    for labels, classes in ((sets, "abc"), (matrix, range(3))):
        data = points, points, labels, labels, "euclidean"
        result = metrics.evaluate_retrieval(*data)
        assert result.mean_average_precision == pytest.approx((5 / 6 + 5 / 6 + 1 + 0) / 4)
        assert result.n_without_relevant == 1
        expected = dict(zip(classes, [5 / 6, 5 / 6, 1], strict=True))
        assert metrics.mean_average_precision_per_class(*data) == pytest.approx(expected)


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_exclude_self_removes_the_query_but_not_its_copies(metric, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ENTRIES", 70)
    X, _, y, _ = clusters(20, 1)
    X[7] = X[2]
    one_by_one = [
        every_measure(X[[i]], np.delete(X, i, 0), y[[i]], np.delete(y, i), metric=metric)
        for i in range(20)
    ]
    together = every_measure(X, X, y, y, metric=metric, exclude_self=True)
    assert_allclose(together, np.mean(one_by_one, axis=0))
    assert metrics.top_k(X, X, 1, metric, exclude_self=True)[0][[2, 7], 0].tolist() == [7, 2]


def test_memory_is_bounded_by_a_block():
    data = clusters(2000, 20_000, n_classes=4000)
    tracemalloc.start()
    metrics.mean_average_precision(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 20_000 / 5


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_top_k_matches_a_stable_sort(metric, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ENTRIES", 200)
    queries, gallery, *_ = clusters(15, 30)
    gallery = np.vstack([gallery, gallery, queries[:1]])
    gallery.flags.writeable = False
    table = cdist(queries, gallery, metric)
    indices, found = metrics.top_k(sparse.csr_array(queries), gallery, 5, metric)
    assert_array_equal(indices, table.argsort(kind="stable")[:, :5])
    assert_allclose(found, np.sort(table)[:, :5], atol=1e-14)


def test_top_k_refuses_an_answer_too_large_to_hold():
    with pytest.raises(TooLargeError, match="GB"):
        metrics.top_k(np.ones((50_000, 1)), np.ones((50_000, 1)), 50_000)


@pytest.mark.parametrize("metric", metrics.METRICS)
def test_triplet_accuracy_matches_a_loop(metric, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ENTRIES", 200)
    a, b, *_ = clusters(5, 8)
    rows = np.random.default_rng(0).integers([5, 8, 8], size=(300, 3))
    assert (rows[:, 1] == rows[:, 2]).any()
    d = cdist(a, b, metric)
    expected = np.mean([0.5 if j == k else d[i, j] < d[i, k] for i, j, k in rows])
    assert metrics.triplet_accuracy([a, b], Triplets(rows), metric) == pytest.approx(expected)
    numbered = rows + np.array([0, 5, 5])
    assert metrics.triplet_accuracy([a, b], numbered, metric) == pytest.approx(expected)
    assert metrics.triplet_accuracy([0 * a, 0 * b], numbered, metric) == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": "manhattan"}, "metric must be one of"),
        ({"interpolation": "11"}, "interpolation must be one of"),
        ({"no_relevant": "drop"}, "no_relevant must be one of"),
        ({"k": 2}, "normalization must be one of"),
        ({"k": 9, "normalization": "min"}, "k is 9, but the gallery has only 3"),
        ({"k": 2, "normalization": "min", "interpolation": "11point"}, "interpolation or k"),
        ({"exclude_self": True}, "2 queries and 3 gallery items"),
        ({"gallery": np.ones((3, 4))}, "2 columns and the gallery has 4"),
        ({"queries": [[1, 0], [0, np.nan]]}, "queries has NaN at row 1, column 1"),
        ({"gallery_labels": [0, 1]}, "gallery_labels has 2 labels for 3 items"),
        ({"query_labels": [5, 6]}, "no query has a relevant item"),
    ],
)
def test_bad_input_is_named(change, message):
    good = dict(
        queries=np.eye(2), gallery=np.eye(3, 2), query_labels=[0, 1], gallery_labels=[0, 1, 1]
    )
    with pytest.raises(ValueError, match=message):
        metrics.evaluate_retrieval(**good | change)
