import numpy as np
import pytest

from rpsa_cvx import datasets
from rpsa_cvx.experiments.study import Method, Study, grid, stratified_split

CASE = ("a", "b")


@pytest.fixture
def study():
    data = datasets.make_toy(n_per_class=12, n_classes=3)
    study = Study("test", data, 1, False, seed=0, quick=False)
    study.use(stratified_split(data, data.split(0.5, s), s, 3, 2) for s in range(2))
    return study


def test_folds_stay_within_their_splits_training_rows(study):
    assert set(study.splits[0].train) != set(study.splits[1].train)
    for train, test, folds in study.splits:
        assert len(folds) == 2 and not set(train) & set(test)
        for fitted, held in folds:
            assert sorted([*fitted, *held]) == sorted(train)
            assert np.bincount(study.data.y[held]).tolist() == [2, 2, 2]


def test_each_split_takes_its_own_validation_winner_even_if_it_tests_worst(study):
    def evaluate(data, trial, train, test):
        split = study.splits[trial.split]
        on_test_rows = set(test) == set(split.test)
        assert on_test_rows or set(test) < set(split.train)
        misses = [abs(trial.setting["C"] - trial.split) + abs(r["k"] - 1) for r in trial.readings]
        return [{"mean": 9 + miss if on_test_rows else -miss} for miss in misses], None

    scores = study.compare(evaluate, {"m": Method(grid(C=[0, 1, 2]), grid(k=[0, 1, 2]))}, [CASE])
    assert [c["chosen"] for c in study.result.choices] == [{"C": 0, "k": 1}, {"C": 1, "k": 1}]
    assert scores == {"m": {CASE: [{"mean": 9}, {"mean": 9}]}}


def test_methods_share_their_candidates_fits_but_choose_by_their_own_criteria(study):
    def evaluate(data, trial, train, test):
        return [{"up": trial.setting["C"], "down": -trial.setting["C"]}], None

    methods = {name: Method(grid(C=[1, 2]), [{}], name) for name in ("up", "down")}
    scores = study.compare(evaluate, methods, [CASE])
    assert (scores["up"][CASE][0]["up"], scores["down"][CASE][0]["up"]) == (2, 1)
    assert sum(fit["fold"] is not None for fit in study.result.fits) == 2 * 2 * 2
