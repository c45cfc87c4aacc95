"""Weights, unlabelled rows, and scores that could flatter."""

from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_score

from rpsa_cvx import (
    LCFS,
    RPSA,
    Items,
    SupervisedRPSA,
    Triplets,
    Views,
    baselines,
    metrics,
    random_triplets,
    solve,
)
from rpsa_cvx.model_selection import TripletKFold, held_out_scorer, rank_scorers, triplet_scorer
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=24)


@pytest.mark.parametrize("kind", [LCFS, SupervisedRPSA])
def test_a_weight_counts_as_copies(kind):
    counts, make = np.arange(24) % 4, partial(kind, preprocessing=None, tol=1e-7)
    make = partial(make, gamma1=0.01, gamma2=0.1) if kind is SupervisedRPSA else make
    copies = make().fit([X.repeat(counts, axis=0) for X in VIEWS], Y.repeat(counts)).solution_
    assert abs(make().fit(VIEWS, Y).solution_.primal / copies.primal - 1) > 0.1
    weighted = make().fit(VIEWS, Y, sample_weight=counts).solution_
    assert weighted.primal == pytest.approx(copies.primal, rel=1e-6)


@pytest.mark.parametrize("kind", [LCFS, SupervisedRPSA])
def test_class_weights_are_sample_weights(kind):
    y = np.minimum(Y, 1)
    by_row = kind().fit(VIEWS, y, sample_weight=np.where(y, 0.75, 1.5)).solution_.primal
    assert abs(kind().fit(VIEWS, y).solution_.primal / by_row - 1) > 0.01
    for class_weight in ("balanced", {0: 1.5, 1: 0.75}):
        found = kind(class_weight=class_weight).fit(VIEWS, y).solution_.primal
        assert found == pytest.approx(by_row)


def test_leave_one_out_on_noise_is_at_chance():
    rng = np.random.default_rng(0)
    noise, y = Views(list(rng.normal(size=(2, 24, 3)))), Y % 2
    with pytest.warns(UserWarning, match="any ranking is perfect|non-finite"):
        assert np.isnan(cross_val_score(LCFS(), noise, y, cv=LeaveOneOut())).all()
    for views, labels, low, high in ((noise, y, 0.4, 0.7), (Views(VIEWS), Y, 0.85, 1)):
        scoring = held_out_scorer(views, labels)
        assert (
            low
            < cross_val_score(LCFS(), views, labels, cv=LeaveOneOut(), scoring=scoring).mean()
            < high
        )


def test_triplet_accuracy_by_weight():
    X, triplets = [[0.0], [1.0], [3.0]], Triplets([[0, 1, 2], [0, 2, 1]], (0, 0, 0), [9, 1])
    assert metrics.triplet_accuracy([X], triplets) == 0.5
    assert metrics.triplet_accuracy([X], triplets, weighted=True) == pytest.approx(0.9)
    items = Items([X], triplets=triplets)
    assert triplet_scorer(RPSA().fit(items), items) == pytest.approx(0.9)


def test_held_out_triplets_share_no_three_items_with_the_training_ones():
    items = Items(VIEWS[:1], triplets=random_triplets([Y], 400))
    sizes = []
    for rows in TripletKFold().split(items):
        train, test = ({frozenset(t) for t in items[own].triplets.rows.tolist()} for own in rows)
        assert train and test and not train & test
        sizes.append(len(items[rows[1]].triplets))
    assert sum(sizes) == 400
    assert cross_val_score(RPSA(), items, cv=TripletKFold(), scoring=triplet_scorer).min() > 0.8


@pytest.mark.parametrize("kind", [LCFS, SupervisedRPSA])
def test_a_column_of_zeros_changes_nothing(kind):
    padded = [np.column_stack([VIEWS[0], np.zeros(24)]), VIEWS[1]]
    expected = kind(tol=1e-9).fit(VIEWS, Y).fuse(VIEWS, 2)
    np.testing.assert_allclose(kind(tol=1e-9).fit(padded, Y).fuse(padded, 2), expected, atol=1e-3)


def test_cca_on_wide_views_points_to_the_regularised_one():
    with pytest.warns(UserWarning, match="MultiviewCCA"):
        baselines.CCA(2).fit(*paired_data(n=6, widths=(9, 8)))


def test_a_solution_becomes_a_fitted_model():
    solution = solve(LCFS().make_problem(VIEWS, Y))
    expected = LCFS().fit(VIEWS, Y).fuse(VIEWS)
    np.testing.assert_allclose(LCFS().adopt(solution, VIEWS, Y).fuse(VIEWS), expected)


def test_asking_for_more_triplets_than_exist_says_how_many_do():
    with pytest.warns(UserWarning, match=r"\b8\b"):
        random_triplets([[0, 0, 1, 1]], 1000)


def test_retrieval_within_a_view_and_from_an_embedded_gallery():
    model, X = LCFS().fit(VIEWS, Y), VIEWS[0]
    rows = model.retrieve(X, X, 0, 0, k=3)[0]
    assert (rows[:, 0] == np.arange(24)).all()
    others = model.retrieve(X, model.transform_view(X, 0), 0, None, k=2, exclude_self=True)[0]
    np.testing.assert_array_equal(others, rows[:, 1:])


def test_plain_pairs_are_scored_by_rank():
    views, _ = paired_data(n=40, classes=4, noise=0.15)
    model = SupervisedRPSA(C=1000, metric="euclidean").fit(views)
    a, b = model.transform(views)
    apart = ((a[:, None] - b) ** 2).sum(axis=2)
    ranks = np.array([(own <= own.diagonal()[:, None]).sum(axis=1) for own in (apart, apart.T)])
    assert 0.3 < (ranks == 1).mean() < 1
    scores = {name: score(model, views) for name, score in rank_scorers([1, 3]).items()}
    expected = [(ranks == 1).mean(), (ranks <= 3).mean(), (1 / ranks).mean()]
    assert list(scores.values()) == pytest.approx([*expected, -np.median(ranks, axis=1).mean()])
    assert model.score(views) == pytest.approx(scores["mrr"])
