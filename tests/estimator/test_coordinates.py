"""Coordinates, offsets, the prior of no change, and the linear map that they add up to."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from rpsa_cvx import (
    LCFS,
    RPSA,
    Pairs,
    RPSAProblem,
    SupervisedRPSA,
    TooLargeError,
    baselines,
    random_triplets,
    solve,
)
from rpsa_cvx.estimator import coordinates
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=40, widths=(6, 6))


def apart(embeddings):
    Z = np.vstack(embeddings)
    return cdist(Z, Z, "sqeuclidean")


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("n", "exact_up_to"), [(40, 3000), (9, 3000), (40, 5)])
def test_pca_is_scikit_learns(form, n, exact_up_to, monkeypatch):
    monkeypatch.setattr(coordinates, "MAX_EXACT_ORDER", exact_up_to)
    X = paired_data(n, widths=[20], noise=0.1)[0][0]
    model = baselines.NoLearning(coordinates="pca", n_coordinates=2, preprocessing="center")
    (Z,) = model.fit_transform([form(X)], np.arange(n) % 3)
    np.testing.assert_allclose(abs(Z), abs(PCA(2).fit_transform(X)), atol=1e-5)


def test_canonical_coordinates_of_pairs_are_ccas():
    model = baselines.NoLearning(coordinates="canonical", coordinate_ridge=1e-10)
    a, b = model.fit_transform(VIEWS)
    bases = [np.linalg.qr(X - X.mean(axis=0)).Q for X in VIEWS]
    expected = np.linalg.svdvals(bases[0].T @ bases[1])
    np.testing.assert_allclose(np.diag(np.corrcoef(a.T, b.T)[:6, 6:]), expected, atol=1e-6)
    np.testing.assert_allclose(a.var(axis=0), expected**2 / np.sum(expected**2), atol=1e-6)


@pytest.mark.parametrize("n_views", [1, 2, 3])
def test_classes_leave_few_canonical_coordinates(n_views):
    views, y = paired_data(widths=[7] * n_views)
    model = SupervisedRPSA(coordinates="canonical").fit(views, y)
    assert [len(W) for W in model.projections_] == [2] * n_views
    assert model.score(views, y) > 0.9


@pytest.mark.parametrize("shared_map", [False, True])
@pytest.mark.parametrize("trace_penalty", [0.0, 0.3])
def test_no_change_outside_the_span_is_the_oracles_answer(shared_map, trace_penalty):
    views, y = paired_data(n=4, widths=(11, 11), classes=2, noise=1)
    views, new = [(X - 3) / 3 for X in views], paired_data(n=5, widths=(11, 11), seed=1)[0]
    triplets, pairs = random_triplets([y, y], 20), Pairs([[0, 0], [1, 1]])
    settings = {"gamma2": 0.3, "trace_penalty": trace_penalty}
    model = RPSA(prior="identity", shared_map=shared_map, preprocessing=None, tol=1e-10, **settings)
    model.fit(views, triplets=triplets, pairs=pairs)
    assert len(model.projections_[0]) == 8

    numbered, prior = [own.indices([4, 4]) for own in (triplets, pairs)], np.eye(11)
    if shared_map:
        problem = RPSAProblem([np.vstack(views)], *numbered, prior=prior, **settings)
        expected = solve(problem, "cvxpy", 1e-9).transform([np.vstack(new)])
    else:
        problem = RPSAProblem(views, *numbered, prior=np.tile(prior, (2, 2)), **settings)
        expected = solve(problem, "cvxpy", 1e-9).transform(new)
    assert abs(apart(expected) - apart(new)).max() > 0.1 * apart(new).max()
    np.testing.assert_allclose(apart(model.transform(new)), apart(expected), rtol=1e-3)
    assert model.transform(new, 3)[0].shape == (5, 3)


def test_an_offset_lets_one_view_shift():
    first = np.array([[0.0], [1], [2], [3]])
    views, triplets = [first, first + 30], random_triplets([np.arange(4)] * 2, 20)

    def objective(offset):
        model = RPSA(preprocessing=None, offset=offset, gamma1=1e5)
        return model.fit(views, triplets=triplets).solution_.primal

    assert objective(True) < 0.9 * objective(False)
    with pytest.warns(UserWarning, match="offset=True"):
        LCFS().fit([np.column_stack([VIEWS[0], np.ones(40)])], Y)


@pytest.mark.parametrize(
    "model",
    [
        SupervisedRPSA(2, offset=True),
        SupervisedRPSA(prior="identity", shared_map=True, preprocessing="scale", triplets=99),
        LCFS(2, coordinates="canonical"),
        baselines.RidgeRegression(),
    ],
    ids=repr,
)
def test_a_linear_map_embeds_as_the_model_does(model):
    for v, Z in enumerate(model.fit_transform(VIEWS, Y)):
        weight, bias = model.linear_map(v)
        np.testing.assert_allclose(VIEWS[v] @ weight.T + bias, Z, atol=1e-10)


def test_class_coordinates_are_the_softmax_of_a_ridge_regression():
    model = baselines.NoLearning(coordinates="classes", coordinate_ridge=0.5)
    for X, Z in zip(VIEWS, model.fit_transform(VIEWS, Y), strict=True):
        scores = Ridge(0.5 * 40 * X.var(axis=0).mean()).fit(X, np.eye(3)[Y]).predict(X)
        scores -= scores.mean(axis=0)
        np.testing.assert_allclose(Z + 1 / 3, softmax(2 * scores / scores.std(), axis=1))
    with pytest.raises(ValueError, match="several items each"):
        model.fit(VIEWS)


@pytest.mark.parametrize("settings", [{"kernel": "rbf"}, {"coordinates": "classes"}])
def test_what_is_not_linear_has_no_linear_map(settings):
    with pytest.raises(ValueError, match="not embedded linearly"):
        LCFS(**settings).fit(VIEWS, Y).linear_map(0)


def test_procrustes_and_ridge_undo_a_rotation():
    views = [VIEWS[0], VIEWS[0] @ np.linalg.qr(VIEWS[1][:6]).Q]
    assert baselines.NoLearning(preprocessing="scale").fit(views).score(views) < 0.5
    for model in (baselines.Procrustes(), baselines.RidgeRegression(ridge=1e-9)):
        a, b = model.set_params(preprocessing="scale").fit_transform(views)
        np.testing.assert_allclose(a, b, atol=1e-6)


def test_centring_a_huge_sparse_view_is_refused_at_once():
    X = sparse.random_array((20_000, 50_000), density=1e-5, format="csr", rng=0)
    with pytest.raises(TooLargeError, match="coordinates='pca'"):
        SupervisedRPSA().fit([X, X])
