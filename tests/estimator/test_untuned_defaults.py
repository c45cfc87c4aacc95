"""Untuned, SupervisedRPSA retrieves better than CCA and PLS on rows that chose no setting."""

import pytest

from rpsa_cvx import SupervisedRPSA, baselines, datasets
from rpsa_cvx.model_selection import recognition_scorer


def assert_beats_cca_and_pls(data, views=None):
    rows = data.split() if data.train is None else (data.train, data.test)
    train, test = (data.subset(part, views) for part in rows)
    model = SupervisedRPSA().fit(*train)
    assert model.solution_.converged
    ours = model.score(*test)
    for baseline in (baselines.CCA, baselines.PLS):
        theirs = baseline().fit(*train).score(*test)
        print(f"{data.name}: SupervisedRPSA {ours:.3f}, {baseline.__name__} {theirs:.3f}")
        assert ours > theirs


def test_digits():
    assert_beats_cca_and_pls(datasets.load_digits())


@pytest.mark.filterwarnings("ignore:CCA has more features")
@pytest.mark.parametrize(
    ("name", "views"), [("wikipedia", None), ("mfeat", ["fou", "kar"]), ("reuters", [0, 1])]
)
def test_published_sets(real_data, name, views):
    assert_beats_cca_and_pls(getattr(datasets, f"load_{name}")(), views)


def test_sketches_whose_background_hardly_varied_in_training(real_data):
    data = datasets.load_cufs()
    model = SupervisedRPSA().fit(data.subset(data.train)[0])
    rate = recognition_scorer(model, data.subset(data.test)[0])
    print(f"cufs: rank-1 rate {rate:.3f}")
    assert rate >= 0.55
