"""Whatever has a name is matched by name, and what has none keeps its position."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from rpsa_cvx import (
    LCFS,
    RPSA,
    SupervisedRPSA,
    Views,
    align,
    baselines,
    metrics,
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
    with pytest.warns(UserWarning, match="another order"):
        search = GridSearchCV(LCFS(), {"lambda1": [0.05]}, cv=cv).fit(Views([A, B]), Y[::-1])
    assert search.best_score_ > 0.8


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
    for first, second in [
        (IDS, "t" + IDS),
        (range(5, 29), range(9, 33)),
        (range(24), np.arange(24)[::-1]),
    ]:
        with pytest.warns(UserWarning, match="paired by position"):
            same(fused(first, second), expected)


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


def test_a_label_or_an_identifier_is_never_a_feature():
    codes = pd.Series(LABELS, IDS, name="class")
    with pytest.warns(UserWarning, match="'class' .* is not used as a feature"):
        model = LCFS().fit([A.assign(**{"class": codes}), B], codes)
    assert model.feature_names_[0] == tuple(A.columns)


def test_triplets_from_a_table_of_votes():
    table = pd.DataFrame(
        [["s0", "s2", "s1", 7, 3]], columns=["head", "loser", "winner", "who", "votes"]
    )
    triplets = triplets_from_table(table, [A], weight="votes")
    assert (triplets.rows.tolist(), triplets.weights.tolist()) == ([[0, 1, 2]], [3])


def test_a_gallery_in_another_order_is_scored_by_name():
    assert metrics.rank_measures(A, A.iloc[np.roll(range(24), 5)])["recall@1"] == 1
