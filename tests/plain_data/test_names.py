"""Whatever has a name is matched by name, and what has none keeps its position."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold, cross_val_score

from rpsa_cvx import (
    LCFS,
    RPSA,
    AllTriplets,
    Items,
    SupervisedRPSA,
    Triplets,
    Views,
    align,
    attribute_triplets,
    baselines,
    metrics,
    neighbor_pairs,
    neighbor_triplets,
    random_triplets,
    triplets_from_table,
)
from tests.paired_data import paired_data

ARRAYS, LABELS = paired_data(n=24, widths=(4, 3, 3))
IDS = pd.Index([f"s{i}" for i in range(24)], name="id")
A, B, C = (pd.DataFrame(X, IDS).add_prefix("x") for X in ARRAYS)
Y = pd.Series(np.array(["low", "mid", "high"])[LABELS], IDS, name="class")
WEIGHTS = pd.Series(1.0 + np.arange(24) % 4, IDS)
orders = st.permutations(range(24))


def same(left, right):
    np.testing.assert_allclose(left, right, rtol=0, atol=1e-9)


def test_the_smallest_case():
    X = pd.DataFrame({"a": [0, 1, 9, 8]}, index=["s1", "s2", "s3", "s4"])
    y = pd.Series({"s3": "high", "s1": "low", "s4": "high", "s2": "low"})
    y = y[["s3", "s1", "s2", "s4"]]
    model = SupervisedRPSA().fit([X], y)
    assert model.score([X], y) == 1 > model.score([X.to_numpy()], y.to_numpy())


@settings(max_examples=8)
@given(orders, orders, orders, orders)
@pytest.mark.parametrize(
    "model",
    [
        SupervisedRPSA(triplets=200),
        SupervisedRPSA(triplets=(2, 2, 1, 1), kernel="rbf", n_landmarks=9),
        LCFS(coordinates="canonical", class_weight="balanced"),
        LCFS(unmatched="keep"),
        baselines.GMLDA(2),
    ],
    ids=repr,
)
def test_shuffling_any_named_input_but_the_first_view_changes_nothing(model, b, c, y, w):
    def results(views, labels, weights):
        model.fit(views, labels, **{"sample_weight": weights} if hasattr(model, "tol") else {})
        return model.fuse(views), model.score(views, labels), model.transform(views)[1]

    rows = slice(3, None) if model.unmatched == "keep" else slice(None)
    fused, score, second = results([A, B, C[rows]], Y, WEIGHTS)
    third = C.iloc[c][lambda frame: frame.index.isin(C[rows].index)]
    shuffled = results([A, B.iloc[b], third], Y.iloc[y], WEIGHTS.iloc[w])
    assert score > 0.5
    for found, expected in zip(shuffled, (fused, score, second[b]), strict=True):
        same(found, expected)


@settings(max_examples=5)
@given(orders, orders)
@pytest.mark.slow
def test_shuffling_changes_no_fit_to_named_triplets_or_unpaired_labels(b, y):
    table = pd.DataFrame({"anchor": IDS, "neg": np.roll(IDS, 1), "pos": np.roll(IDS, 3)})
    for fit in (
        lambda second, labels: RPSA(tol=1e-9).fit([A, second], triplets=table),
        lambda second, labels: SupervisedRPSA(triplets=99).fit([A, second], [Y, labels]),
    ):
        expected, found = fit(B, Y), fit(B.iloc[b], Y.iloc[y])
        assert expected.score([A, B], Y) > 0.6
        np.testing.assert_allclose(found.solution_.A, expected.solution_.A, atol=1e-3)


def test_searches_split_items_and_not_positions():
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    expected = cross_val_score(LCFS(), Views([A, B]), Y, cv=cv)
    same(cross_val_score(LCFS(), Views([A, B[::-1]]), Y, cv=cv), expected)
    same(cross_val_score(LCFS(), *align([A, B[::-1]], Y[::-1]), cv=cv), expected)
    with pytest.raises(ValueError, match=r"align\(views, y\)"):
        cross_val_score(LCFS(), Views([A, B]), Y[::-1], cv=cv, error_score="raise")


def test_a_default_index_is_still_no_name_after_a_split():
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    expected = cross_val_score(LCFS(), Views([A, B]), Y, cv=cv)
    a, b, y = (table.reset_index(drop=True) for table in (A, B, Y))
    leftover = y.set_axis(np.arange(24) * 7 + 30)
    for views, labels in [([a, B], Y), ([A, B], y), ([a, b], Y), ([a, b], y), ([a, b], leftover)]:
        same(cross_val_score(LCFS(), Views(views), labels, cv=cv), expected)
    with pytest.raises(ValueError, match="permutation"):
        cross_val_score(LCFS(), Views([a, b]), y[::-1], cv=cv, error_score="raise")
    rows = np.arange(0, 48, 2)
    assert LCFS().fit(Items([a, B], Y)[rows]).score(Items([a, B], Y)[rows + 1]) > 0.8


def test_unnamed_labels_follow_the_first_view():
    same(LCFS().fit([A, B[::-1]], Y.to_numpy()).fuse([A, B]), LCFS().fit([A, B], Y).fuse([A, B]))


def test_one_hot_columns_are_matched_by_heading():
    hot = pd.get_dummies(Y)
    model = SupervisedRPSA().fit([A, B], [hot, hot.iloc[:, ::-1]])
    assert model.score([A, B], [hot, hot.iloc[:, ::-1]]) == model.score([A, B], Y) > 0.8


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (B[1:], "item 's0'"),
        (B.rename({"s5": "t5"}), "item 't5'"),
        (B.iloc[[*range(24), 7]], "'s7'"),
    ],
)
def test_repeated_or_partly_overlapping_names_are_refused_by_name(second, message):
    with pytest.raises(ValueError, match=message):
        LCFS().fit([A, second], Y)


def test_what_has_no_usable_name_stays_paired_by_position():
    expected = LCFS().fit(ARRAYS[:2], Y.to_numpy()).fuse(ARRAYS[:2])

    def fused(first, second):
        return LCFS().fit([A.set_axis(first), B.set_axis(second)], Y.to_numpy()).fuse(ARRAYS[:2])

    same(fused(range(24), IDS), expected)
    same(fused(Y, Y), expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (IDS, IDS.str.upper()),
        (range(5, 29), range(9, 33)),
        (range(5, 29), range(50, 74)),
        (range(24), np.arange(24)[::-1]),
        (np.arange(24)[::-1], range(24)),
    ],
)
def test_tables_that_cannot_be_matched_are_refused_with_their_first_names(first, second):
    a, b, y = A.set_axis(first), B.set_axis(second), Y.set_axis(second)
    ratings = pd.DataFrame(LABELS, second)
    for call in (
        lambda: LCFS().fit([a, b], LABELS),
        lambda: LCFS().fit([a], y),
        lambda: LCFS().fit([a], LABELS, sample_weight=WEIGHTS.set_axis(second)),
        lambda: LCFS().fit([A, B], Y).score([a, b]),
        lambda: SupervisedRPSA().fit([a, B], [y, Y]),
        lambda: RPSA().fit([a, [[1.0]]], triplets=AllTriplets.graded(ratings)),
        lambda: neighbor_triplets([a], y, (0, 0, 1, 0)),
        lambda: metrics.mean_average_precision(a, a, y, y),
        lambda: metrics.rank_measures(b, b.set_axis(first)),
    ):
        with pytest.raises(ValueError, match=r"to_numpy\(\)") as refusal:
            call()
        assert all(str(table.index[:3].tolist()) in str(refusal.value) for table in (a, b))


SHUFFLED = np.random.default_rng(0).permutation(24)
CODES = pd.DataFrame(np.eye(3), ["tall", "wide", "old"])
RATINGS = pd.DataFrame(ARRAYS[0][:, :3].round(), IDS, CODES.index)


def metric_of(views, triplets, **settings):
    weights = settings.pop("weights", None)
    return RPSA(tol=1e-9, **settings).fit(views, triplets=triplets, weights=weights).solution_.A


@pytest.mark.parametrize("make", [AllTriplets.graded, attribute_triplets])
def test_ratings_are_matched_by_the_names_of_their_rows_and_columns(make):
    expected = metric_of([A, CODES], make(RATINGS.to_numpy()))
    shuffled = RATINGS.iloc[SHUFFLED, [2, 0, 1]]
    assert abs(metric_of([A, CODES], make(shuffled.to_numpy())) - expected).max() > 0.1
    np.testing.assert_allclose(metric_of([A, CODES], make(shuffled)), expected, atol=1e-3)
    codes = pd.concat([CODES[:1].set_axis(["first"]) * 0, CODES])
    np.testing.assert_allclose(
        metric_of([A, codes], make(shuffled, first_row=1)),
        metric_of([A, codes], make(RATINGS.to_numpy(), first_row=1)),
        atol=1e-3,
    )


@pytest.mark.parametrize("make", [AllTriplets.graded, attribute_triplets])
@pytest.mark.parametrize(("rated", "seen"), [(24, 20), (20, 24)])
def test_ratings_of_other_items_are_dropped_on_request(make, rated, seen):
    ratings = RATINGS[:rated][::-1]
    with pytest.raises(ValueError, match="unmatched='drop'"):
        metric_of([A[:seen], CODES], make(ratings))
    found = metric_of([A[:seen], CODES], make(ratings), unmatched="drop")
    expected = metric_of([A[:seen], CODES], attribute_triplets(RATINGS[:20].to_numpy()))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_triplets_made_of_named_labels_find_their_rows():
    y = Y.iloc[SHUFFLED]
    expected = metric_of([A, B], AllTriplets([LABELS, LABELS]))
    np.testing.assert_allclose(metric_of([A, B], AllTriplets([y, y[::-1]])), expected, atol=1e-3)
    given = random_triplets([y, y], 50)[:40] + Triplets([[0, 3, 1]])
    drawn, own = RPSA().make_problem([A, B], triplets=given).triplets.rows, [[0, 3, 1]]
    anchor, nearer, farther = LABELS[drawn[:40]].T
    assert (anchor == nearer).all() and (anchor != farther).all() and drawn[40:].tolist() == own


@pytest.mark.parametrize(
    ("make", "structure"), [(neighbor_triplets, (2, 2, 1, 1)), (neighbor_pairs, (1, 2, 2))]
)
def test_neighbours_are_found_by_name_and_counted_in_the_views_as_given(make, structure):
    expected = make(ARRAYS[:2], LABELS, structure)
    for y in (Y[::-1], [Y[::-1], Y], LABELS):
        found = make([A, B.iloc[SHUFFLED]], y, structure)
        assert (np.where(found.views, SHUFFLED[found.rows], found.rows) == expected.rows).all()


def test_the_weights_of_a_table_of_triplets_follow_its_index():
    table = pd.DataFrame({"anchor": IDS, "neg": np.roll(IDS, 1), "pos": np.roll(IDS, 3)}, IDS)
    found = metric_of([A], table, weights=WEIGHTS[::-1])
    same(found, metric_of([A], table, weights=WEIGHTS.to_numpy()))
    rows = pd.DataFrame(np.zeros((24, 3), int), IDS)
    same(Triplets(rows, weights=WEIGHTS[::-1]).weights, WEIGHTS)


def test_what_a_table_leaves_open_is_refused():
    numbered, hot = A.set_axis(pd.Index(SHUFFLED, name="id")), pd.get_dummies(Y)
    with pytest.raises(ValueError, match="which item is which"):
        triplets_from_table(pd.DataFrame([IDS[:3]], columns=["x", "y", "z"]), [A])
    with pytest.raises(ValueError, match="row numbers or identifiers"):
        triplets_from_table([[0, 1, 2]], [numbered])
    with pytest.raises(ValueError, match="share no heading"):
        SupervisedRPSA().fit([A, B], [hot, hot.add_prefix("is ")])
    with pytest.raises(ValueError, match=r"set_index\('sample_id'\)"):
        LCFS().fit([A.assign(sample_id=SHUFFLED), B], Y)


def test_names_pair_the_rows_for_a_method_that_reads_no_labels():
    model = baselines.MultiviewCCA(unmatched="drop")
    expected = model.fit([A[2:20], B[2:20]]).fuse([A, B])
    same(model.fit([A[:20], B[2:]], [Y[:20], Y[2:]]).fuse([A, B]), expected)


def test_common_items_on_request():
    expected = LCFS().fit([A[2:20], B[2:20]], Y[2:20]).fuse([A, B])
    same(LCFS(unmatched="drop").fit([A[:20], B[2:]], Y).fuse([A, B]), expected)


@pytest.mark.parametrize("kind", [LCFS, SupervisedRPSA])
def test_an_item_may_lack_a_view(kind):
    views = [A, B[6:], C[:-6]]
    model = kind(unmatched="keep").fit(views, Y)
    a, b, c = model.transform([A, B, C])
    fused = model.fuse(views)
    same(fused[0], 3 * (a + c)[0] / 2)
    same(fused[10], (a + b + c)[10])
    assert model.score(views, Y) > 0.8
    if kind is SupervisedRPSA:
        assert len(model.make_problem(views, Y).pairs) == 18 + 18 + 12


@pytest.mark.parametrize(
    "fit",
    [
        lambda views, y: LCFS().fit(views, y),
        lambda views, y: baselines.CCA().fit(views, y),
        lambda views, y: LCFS().fit(Items(views, y)),
        lambda views, y: baselines.NoLearning().fit(views[:1], y),
        lambda views, y: RPSA().fit(views, y, triplets=Triplets([[0, 0, 1], [1, 1, 2]])),
    ],
)
def test_a_label_or_an_identifier_is_never_a_feature(fit):
    codes = pd.Series(LABELS, IDS, name="class")
    with pytest.warns(UserWarning, match="'class' .* is not used as a feature"):
        model = fit([A.assign(**{"class": codes}), B], codes)
    assert model.feature_names_[0] == tuple(A.columns)


def test_triplets_from_a_table_of_votes():
    table = pd.DataFrame(
        [["s0", "s2", "s1", 7, 3]], columns=["head", "loser", "winner", "who", "votes"]
    )
    triplets = triplets_from_table(table, [A], weight="votes")
    assert (triplets.rows.tolist(), triplets.weights.tolist()) == ([[0, 1, 2]], [3])


def test_a_gallery_in_another_order_is_scored_by_name():
    assert metrics.rank_measures(A, A.iloc[np.roll(range(24), 5)])["recall@1"] == 1
