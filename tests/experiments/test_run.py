import numpy as np
import pytest

from rpsa_cvx import LCFS, datasets
from rpsa_cvx.experiments.protocol import Method, Run, grid

CASE = ("a", "b")


@pytest.fixture
def run():
    data = datasets.make_toy(n_per_class=12, n_classes=3)
    run = Run("test", data, 1, False, seed=0, quick=False)
    run.use(run.stratified(data.split(0.5, s), 3, 2, s) for s in range(2))
    return run


def unfitted(settings, train):
    return LCFS(**settings)


def test_folds_stay_within_their_splits_training_rows(run):
    assert set(run.splits[0].train) != set(run.splits[1].train)
    for train, test, folds in run.splits:
        assert len(folds) == 2 and not set(train) & set(test)
        for fitted, held in folds:
            assert sorted([*fitted, *held]) == sorted(train)
            assert np.bincount(run.data.y[held]).tolist() == [2, 2, 2]


def test_each_split_takes_its_own_validation_winner_even_if_it_tests_worst(run):
    def measure(model, train, test):
        (s,) = (s for s, split in enumerate(run.splits) if set(train.rows) <= set(split.train))
        on_test_rows = set(test.rows) == set(run.splits[s].test)
        assert on_test_rows or set(test.rows) < set(run.splits[s].train)
        miss = abs(model.lambda1 - s) + abs(model.n_components - 2)
        return {"mean": 9 + miss if on_test_rows else -miss}

    method = Method(grid(lambda1=[0, 1, 2]), grid(n_components=[1, 2, 3]), unfitted)
    assert run.compare({"m": method}, measure, [CASE]) == {"m": {CASE: [{"mean": 9}] * 2}}
    assert [c["chosen"] for c in run.result.choices] == grid(lambda1=[0, 1], n_components=2)


def test_a_candidate_that_fails_stops_the_protocol(run):
    method = Method(grid(estimator="LCFS", lambda1=[0.1, -1]))
    with pytest.raises(ValueError, match="lambda1"):
        run.compare({"m": method}, lambda *_: {"mean": 1}, [CASE])
