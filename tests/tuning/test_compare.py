import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from rpsa_cvx import LCFS, RPSA, RPSACV, compare_methods, metrics, plots, random_triplets, recipes
from rpsa_cvx.tuning.compare import paired_differences
from rpsa_cvx.tuning.folds import Task
from tests.benchmarks.tuning import share_called_different
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=36)
QUICK = {"n_splits": 2, "cv": 2, "kernels": False}


@pytest.mark.slow
def test_every_method_beats_chance_on_classes_and_none_on_noise():
    table = compare_methods(VIEWS, Y, **QUICK)
    assert {"RPSA", "LCFS", "GMLDA", "coordinates alone"} < set(table.index)
    assert table.loc["chance", "score"] == pytest.approx(metrics.chance_level(Y[:18], Y[:18]))
    assert table.index[-1] == "chance" and table["score"].iloc[-2] > 0.7
    assert len(plots.comparison(table, ax=Figure().subplots()).get_yticklabels()) == len(table)

    noise = list(np.random.default_rng(0).normal(size=(2, 60, 8)))
    names = ["LCFS", "GMLDA", "no learning", "chance"]
    assert np.ptp(compare_methods(noise, np.arange(60) % 3, methods=names, **QUICK)["score"]) < 0.05


@pytest.mark.slow
def test_comparing_on_pairs_and_on_triplets():
    pairs = compare_methods(VIEWS, **QUICK)["score"]
    assert pairs.index[-1] == "chance" and {"Procrustes", "ridge regression"} < set(pairs.index)
    triplets = random_triplets([Y], 3000)
    table = compare_methods(VIEWS[:1], triplets=triplets, hold_out="triplets", **QUICK)
    assert table.loc["RPSA", "score"] > table.loc["no learning", "score"] > 0.5
    assert table.loc["chance", "score"] == 0.5


def test_named_estimators_are_tuned_inside_each_fold_and_compared_with_the_first():
    methods = {"cut": LCFS(n_components=1), "tuned": (LCFS(), {"n_components": [1, 2]})}
    table = compare_methods(VIEWS, Y, methods=methods, n_splits=3)
    assert table.loc["tuned", "settings"] == [{"n_components": 2}] * 3

    def by_hand(k, train, test):
        train, test = (([X[rows] for X in VIEWS], Y[rows]) for rows in (train, test))
        return LCFS(k).fit(*train).score(*test)

    folds = Task.of(RPSACV(), VIEWS, Y).folds(3, "items", seed=0)
    rows = [(train.study.rows[0], test.study.rows[0]) for train, test in folds]
    lead = np.mean([by_hand(2, *own) - by_hand(1, *own) for own in rows])
    assert lead > 0.05 and table["difference"].tolist() == pytest.approx([lead, 0])
    (intervals,) = plots.comparison(table, ax=Figure().subplots()).collections
    np.testing.assert_array_equal(
        np.array(intervals.get_segments())[..., 0], table[["low", "high"]]
    )


def test_a_recipe_is_an_estimator_like_any_other():
    methods = {"as it is": "no learning", "MMC": recipes.MMC(n_constraints=50)}
    table = compare_methods(VIEWS[:1], Y, methods=methods, reference="MMC", **QUICK)
    assert table.loc["MMC", "difference"] == 0 and table["score"].min() > 0.5


def test_the_interval_is_nadeau_and_bengios():
    scores = pd.DataFrame({"a": [0.5, 0.6, 0.7], "b": [0.6, 0.8, 1.0], "c": [0.6, np.nan, 0.9]})
    table = paired_differences(scores, "a")
    half = 4.302653 * 0.1 * np.sqrt(1 / 3 + 1 / 2)  # t with 2 degrees of freedom
    assert table.loc["b"].tolist() == pytest.approx([0.2, 0.2 - half, 0.2 + half])
    assert table.loc["c"].isna().all()


@pytest.mark.slow
def test_equally_good_methods_are_seldom_called_different_and_unequal_ones_mostly():
    assert share_called_different(100, 1.0) <= 0.05
    assert share_called_different(10, 0.0) >= 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["no learning"]}, "for these data"),
        ({"methods": ["CCA"], "reference": "PLS"}, "reference must be one of"),
        ({"methods": {"a": (LCFS(), {"lamda1": [1]})}}, "lamda1"),
        ({"methods": {"a": RPSA()}}, "RPSA does not learn from these classes"),
        ({"methods": {"a": PCA()}}, "must be an estimator such as"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_methods(VIEWS, Y, **options)
