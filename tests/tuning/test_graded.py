import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from rpsa_cvx import LCFS, LCFSCV, RPSA, RPSACV, AllTriplets, compare_methods, metrics
from rpsa_cvx.model_selection import retrieval_scorer
from rpsa_cvx.tuning.folds import Task

pytestmark = pytest.mark.filterwarnings("ignore:.*at the edge of its grid")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 8))
RATINGS = np.round(X @ RNG.normal(size=(8, 6)) / 2)
VIEWS = [X, X @ RNG.normal(size=(8, 9)) + 0.1 * RNG.normal(size=(60, 9))]
AGES = 40 + 5 * X[:, 0] - 3 * X[:, 1]
KNOWN, NEW = slice(30), slice(30, None)
CODES = np.eye(6)
QUICK = {"kernels": False, "cv": 2}


def test_ratings_are_scored_by_spearmans_coefficient_and_matched_by_name():
    model = RPSA(metric="euclidean").fit([X, CODES], triplets=AllTriplets.graded(RATINGS))
    items, codes = model.transform([X, CODES])
    each = [spearmanr(-d, r).statistic for d, r in zip(cdist(codes, items), RATINGS.T, strict=True)]
    assert 0.8 < np.mean(each) < 1
    names = [f"s{k}" for k in range(60)]
    ratings = AllTriplets.graded(pd.DataFrame(RATINGS, names)[::-1])
    assert model.score([pd.DataFrame(X, names), CODES], ratings) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("n_views", [1, 2])
def test_measurements_are_scored_by_spearmans_coefficient(n_views):
    views, y = VIEWS[:n_views], RATINGS[:, :2] + 0.5
    model = LCFS(metric="euclidean").fit(views, y)
    Z, each = model.transform(views), []
    for found in (cdist(Z[0], Z[-1]), cdist(Z[-1], Z[0])):
        for q, (d, right) in enumerate(zip(found, cdist(y, y), strict=True)):
            others = (np.arange(60) != q) | (n_views > 1)
            each.append(spearmanr(d[others], right[others]).statistic)
    assert 0.5 < np.mean(each) < 1 and model.score(views, y) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("n_attributes", [1, 3, 6])
def test_rpsacv_holds_out_rated_items(n_attributes):
    known, new = (AllTriplets.graded(RATINGS[rows, :n_attributes]) for rows in (KNOWN, NEW))
    codes = np.eye(n_attributes)
    model = RPSACV(**QUICK).fit([X[KNOWN], codes], triplets=known)
    assert model.score([X[NEW], codes], new) > 0.85
    assert 0.6 < model.best_score_ < model.score([X[KNOWN], codes], known)


def test_attribute_codes_stay_in_every_fold_of_listed_triplets():
    known, new = (AllTriplets.graded(RATINGS[rows]).to_triplets() for rows in (KNOWN, NEW))
    model = RPSACV(**QUICK).fit([X[KNOWN], CODES], triplets=known)
    accuracy = metrics.triplet_accuracy(model.transform([X[NEW], CODES]), new, model.metric_)
    assert accuracy > 0.9 and model.best_score_ > 0.8


@pytest.mark.parametrize(
    ("y", "targets"), [(AGES, "auto"), (RATINGS, "auto"), (AGES.round() - 41, "values")]
)
def test_lcfscv_takes_measurements(y, targets):
    model = LCFSCV(**QUICK, targets=targets).fit([Z[KNOWN] for Z in VIEWS], y[KNOWN])
    assert model.score([Z[NEW] for Z in VIEWS], y[NEW]) > 0.8


def test_a_matrix_of_label_sets_is_no_measurement():
    sets = (RATINGS > 0).astype(float)
    assert Task.of(RPSACV(), VIEWS, sets).kind == "classes"
    model = LCFS().fit(VIEWS, sets)
    assert model.score(VIEWS, sets) == retrieval_scorer(model, VIEWS, sets)


@pytest.mark.slow
def test_methods_are_compared_on_ratings_and_on_measurements():
    methods = {"mine": (RPSA(), {"metric": ["euclidean", "cosine"]}), "chance": "chance"}
    ratings = {"triplets": AllTriplets.graded(RATINGS), "methods": methods}
    rated = compare_methods([X, CODES], **ratings, n_splits=2, **QUICK)
    measured = compare_methods(VIEWS, AGES, n_splits=2, **QUICK)
    assert {"CCA", "coordinates alone"} < set(measured.index) and measured.notna().all(axis=None)
    for table, best in ((rated, "mine"), (measured, "LCFS")):
        assert table.attrs["measure"] == "rank correlation"
        assert table.loc[best, "score"] > 0.85 and table.loc["chance", "score"] == 0


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda g: RPSACV().fit(VIEWS, AGES), "AllTriplets.graded"),
        (lambda g: RPSACV().fit([X[KNOWN], CODES], triplets=g), "describes 60 items"),
        (lambda g: RPSACV(hold_out="triplets").fit([X, CODES], triplets=g), "held out by item"),
        (lambda g: LCFSCV(hold_out="classes").fit(VIEWS, AGES), "needs classes"),
        (lambda g: LCFS().fit(VIEWS, AGES).score(VIEWS, np.full(60, 0.5)), "no order to score"),
        (lambda g: LCFS().fit(VIEWS, AGES).score(VIEWS, AGES, gallery=(VIEWS, AGES)), "gallery"),
    ],
)
def test_bad_input(fit, message):
    with pytest.raises(ValueError, match=message):
        fit(AllTriplets.graded(RATINGS))
