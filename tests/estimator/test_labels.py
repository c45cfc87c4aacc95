"""The label -1 marks a row as unlabelled, and measurements are no classes, wherever labels go."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from rpsa_cvx import (
    LCFS,
    RPSA,
    AllTriplets,
    Items,
    SupervisedRPSA,
    Views,
    baselines,
    datasets,
    load_model,
    metrics,
    neighbor_pairs,
    neighbor_triplets,
    random_triplets,
    recipes,
)
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=36, noise=1.5)
KNOWN = np.flatnonzero(np.arange(36) % 4 > 0)
MARKED = np.where(np.arange(36) % 4 > 0, Y, -1)
LABELLED = [X[KNOWN] for X in VIEWS], Y[KNOWN]
READERS = {
    "SupervisedRPSA": lambda y, **own: SupervisedRPSA(**own).fit(VIEWS, y).score(VIEWS, y),
    "LCFS": lambda y, **own: LCFS(**own).fit(VIEWS, y).score(VIEWS, y),
    "Items": lambda y, **own: LCFS(**own).fit(Items(VIEWS, y)).score(Items(VIEWS, y)),
    "GMLDA": lambda y, **own: baselines.GMLDA(2, **own).fit(VIEWS, y).score(VIEWS, y),
    "CCA": lambda y, **own: baselines.CCA(2, **own).fit(VIEWS).score(VIEWS, y),
    "LMNN": lambda y, **own: recipes.LMNN(**own).fit(VIEWS[:1], y).score(VIEWS[:1], y),
    "mAP": lambda y, **own: metrics.mean_average_precision(VIEWS[0], VIEWS[0], y, y, **own),
    "chance": lambda y, **own: metrics.chance_level(y, y, **own),
    "AllTriplets": lambda y, **own: AllTriplets([y, y], **own).count,
    "random_triplets": lambda y, **own: random_triplets([y, y], 99, **own).rows.sum(),
    "neighbor_pairs": lambda y, **own: len(neighbor_pairs(VIEWS, y, (0, 2, 2), **own)),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_minus_one_is_unlabelled_unless_it_is_said_to_be_a_class(read):
    unlabelled = read(np.where(MARKED < 0, 9, Y), unlabeled=9)
    as_a_class = read(MARKED + 1)
    assert abs(unlabelled - as_a_class) > 1e-3
    assert read(MARKED) == read(MARKED.astype(str)) == pytest.approx(unlabelled)
    assert read(MARKED, unlabeled=np.nan) == pytest.approx(as_a_class)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_minus_one_is_a_class_beside_one_or_other_negative_labels(read):
    assert read(np.where(Y, 1, -1)) == pytest.approx(read(np.where(Y, 1, 0)))
    assert read(Y - 2) == pytest.approx(read(Y))


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_minus_one_zero_and_one_are_ambiguous(read):
    with pytest.raises(ValueError, match=r"-1, 0 and 1.*unlabeled"):
        read(Y - 1)


@pytest.mark.slow
def test_unlabelled_rows_help_as_pairs():
    digits = datasets.load_digits()
    (views, y), test = (digits.subset(rows) for rows in digits.split(30))
    known = np.arange(len(y)) % 3 == 0
    marked = np.where(known, y, -1)
    as_a_class = SupervisedRPSA(unlabeled=np.nan).fit(views, marked).score(*test)
    without = SupervisedRPSA().fit(views[known], y[known]).score(*test)
    assert SupervisedRPSA().fit(views, marked).score(*test) > without > as_a_class


def test_a_model_remembers_what_minus_one_is_when_test_rows_do_not_tell(tmp_path):
    LCFS().fit(VIEWS, MARKED).save(tmp_path / "model.npz")
    model, rows = load_model(tmp_path / "model.npz"), MARKED < 2
    expected = model.score([X[rows & (MARKED >= 0)] for X in VIEWS], Y[rows & (MARKED >= 0)])
    assert model.score([X[rows] for X in VIEWS], MARKED[rows]) == expected


def test_unlabelled_rows_are_in_no_ranking():
    X, own = VIEWS[0], LABELLED[0][0]
    found = metrics.evaluate_retrieval(X, X, MARKED, MARKED, exclude_self=True)
    assert found == metrics.evaluate_retrieval(own, own, Y[KNOWN], Y[KNOWN], exclude_self=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda views, y: AllTriplets([y, y]).to_triplets(),
        lambda views, y: AllTriplets([y]).to_triplets(),
        lambda views, y: random_triplets([y, y], 99),
        lambda views, y: neighbor_triplets(views, y, (2, 2, 1, 1)),
    ],
)
def test_unlabelled_rows_are_in_no_triplet(make):
    np.testing.assert_array_equal(make(VIEWS, MARKED).rows, KNOWN[make(*LABELLED).rows])


@pytest.mark.parametrize("loss", ["hinge", "softmax"])
def test_unlabelled_rows_change_no_optimum_of_all_triplets(loss):
    model = RPSA(loss=loss, preprocessing=None, gamma1=0.1, tol=1e-7)
    found, expected = (
        model.fit(views, triplets=AllTriplets([y, y])).solution_.primal
        for views, y in ((VIEWS, MARKED), LABELLED)
    )
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "name", ["SupervisedRPSA", "GMLDA", "LMNN", "AllTriplets", "random_triplets", "neighbor_pairs"]
)
def test_measurements_are_refused_as_classes(name):
    for ages in (20 + 10 * Y + np.arange(36) / 37, 20.5 + Y):
        with pytest.raises(ValueError, match="graded"):
            READERS[name](ages)


def test_lcfs_regresses_on_values_of_which_minus_one_is_one():
    assert LCFS().fit(VIEWS, 10 * Y).axes_.shape == (3, 3)
    for model, values in ((LCFS(targets="values"), MARKED), (LCFS(), np.where(Y, Y / 4, -1))):
        problem = model.make_problem(VIEWS, values)
        np.testing.assert_array_equal(problem.Y, values[:, None])


@pytest.mark.parametrize("model", [LCFS(), SupervisedRPSA(), baselines.CCA(2)], ids=repr)
def test_a_pipeline_scores_the_same_with_metadata_routing(model):
    arguments = {"X": Views(VIEWS), "y": Y, "cv": StratifiedKFold(2), "error_score": "raise"}
    expected = cross_val_score(model, **arguments)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(make_pipeline(model), **arguments, params={})  # 1.6.0 needs a dict
    np.testing.assert_array_equal(routed, expected)
