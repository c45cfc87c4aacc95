import numpy as np
import pytest
from scipy import sparse

from rpsa_cvx import LCFS
from rpsa_cvx.estimator import preprocessing
from rpsa_cvx.estimator.preprocessing import FeatureMap, total_variance

X = np.random.default_rng(0).normal(5, [1, 10, 1000, 2], size=(30, 4))


def learn(X, how):
    learnt = FeatureMap.start(X, "view 0", how, None)
    return learnt, learnt.scaled(X, "view 0")


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_standardizing_gives_each_column_variance_one_over_d(unit):
    features = learn(X * unit, "standardize")[1]
    np.testing.assert_allclose(features, (X - X.mean(0)) / X.std(0) / 2, atol=1e-12)


def pixels(rng, n, background):
    """Forty grey levels, of which eight are white and one is black but for a few rows."""
    rows = rng.uniform(0, 255, (n, 40))
    rows[:, :8] = 255 - background * rng.random((n, 8))
    rows[:, 8] = background * (np.arange(n) < 3)
    return rows


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_the_default_does_not_blow_up_columns_that_hardly_varied(unit, form):
    rng = np.random.default_rng(0)
    known, new = form(unit * pixels(rng, 50, 1)), form(unit * pixels(rng, 50, 100))
    lengths = {
        how: np.sum(learn(known, how)[0].features(new, "") ** 2) / 50
        for how in ("auto", "standardize")
    }
    assert lengths["auto"] < 1.5 and lengths["standardize"] > 1000
    assert total_variance(learn(known, "auto")[1]) == pytest.approx(1)


def test_the_default_standardises_columns_in_different_units():
    rng = np.random.default_rng(0)
    clinic = rng.normal([37, 60, 45, 7.4], [0.5, 15, 5, 0.05], (50, 4))
    for rows in (clinic, pixels(rng, 50, 1) * np.logspace(-3, 3, 40)):
        np.testing.assert_allclose(learn(rows, "auto")[1], learn(rows, "standardize")[1])
    beside_pixels = np.column_stack([rng.uniform(0, 255, (50, 40)), X[:25, :2].repeat(2, axis=0)])
    deviations = learn(beside_pixels * [*[1] * 40, 1e-6, 1e6], "auto")[1].std(axis=0)
    np.testing.assert_allclose(deviations[-2:], deviations.max())


def test_centring_and_doing_nothing():
    np.testing.assert_allclose(learn(X, "center")[1], X - X.mean(0), atol=1e-10)
    assert learn(X, None)[1] is X


@pytest.mark.parametrize("how", ["standardize", "center"])
def test_constant_columns_stay_zero_also_for_new_rows(how):
    rounded_ones = (abs(X) / abs(X).sum(1, keepdims=True)).sum(1)
    assert np.ptp(rounded_ones) > 0
    wide = np.column_stack([np.zeros(30), np.full(30, 0.1), rounded_ones, 1e9 + X[:, 0]])
    feature_map, features = learn(wide, how)
    assert features.any(axis=0).tolist() == [False, False, False, True]
    assert not feature_map.embed(wide + 7, np.eye(4), "")[:, :3].any()


@pytest.mark.parametrize("how", ["standardize", "center", None])
def test_new_sparse_rows_get_the_training_statistics_in_blocks(how, monkeypatch):
    monkeypatch.setattr(preprocessing, "_BLOCK_ENTRIES", 12)
    expected = learn(X, how)[1][:10]
    feature_map = learn(sparse.csr_array(X), how)[0]
    np.testing.assert_allclose(feature_map.embed(sparse.csr_array(X[:10]), np.eye(4), ""), expected)


def test_total_variance_of_sparse_rows():
    assert total_variance(sparse.csr_array(X)) == pytest.approx(np.trace(np.cov(X.T, ddof=0)))


def test_a_column_of_ones_that_centring_removes_gets_a_warning():

    with pytest.warns(UserWarning, match="column of ones in view 1; use offset=True"):
        LCFS().fit([X, np.c_[X, np.ones(30)]], X[:, 0] > 5)
