import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn import cross_decomposition
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge

from rpsa_cvx import baselines
from tests.paired_data import paired_data

VIEWS, Y = paired_data(n=90)


def assert_same_axes(ours, theirs):
    """Equal up to the sign and length of each column."""
    cosines = (ours * theirs).sum(0) / np.linalg.norm(ours, axis=0) / np.linalg.norm(theirs, axis=0)
    np.testing.assert_allclose(abs(cosines), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(baselines.CCA, cross_decomposition.CCA), (baselines.PLS, cross_decomposition.PLSCanonical)],
)
def test_cca_and_pls_are_scikit_learns(ours, theirs):
    expected = theirs(2, tol=1e-14, max_iter=2000).fit_transform(*VIEWS)
    for Z, reference in zip(ours(2, tol=1e-14).fit_transform(VIEWS), expected, strict=True):
        assert_same_axes(Z, reference)
    with pytest.raises(ValueError, match="needs two views, got 3"):
        ours().fit([*VIEWS, VIEWS[0]])


def test_multiview_cca_of_two_views_finds_the_canonical_correlations():
    a, b = baselines.MultiviewCCA(3, ridge=1e-10, preprocessing=None).fit_transform(VIEWS)
    angles = linalg.subspace_angles(*(X - X.mean(0) for X in VIEWS))
    np.testing.assert_allclose(np.diag(np.corrcoef(a.T, b.T), 3), np.cos(angles[::-1][:3]))


def test_blm_is_pca_of_the_views_side_by_side():
    fused = baselines.BLM(3, preprocessing=None).fit(VIEWS).fuse(VIEWS)
    np.testing.assert_allclose(abs(fused), abs(PCA(3).fit_transform(np.hstack(VIEWS))), atol=1e-9)


def test_gmlda_of_one_view_is_lda():
    (ours,) = baselines.GMLDA(2, ridge=1e-10).fit_transform(VIEWS[:1], Y)
    assert_same_axes(ours, LinearDiscriminantAnalysis().fit_transform(VIEWS[0], Y))


def test_gmmfa_of_one_view_maximises_the_ratio_of_neighbour_distances():
    X = VIEWS[0]
    scatters = np.zeros((2, 5, 5))
    for x, label in zip(X, Y, strict=True):
        for scatter, rows, first in zip(
            scatters, (X[label != Y], X[label == Y]), (0, 1), strict=True
        ):
            near = (rows - x)[np.argsort(np.linalg.norm(rows - x, axis=1))[first : first + 3]]
            scatter += near.T @ near
    model = baselines.GMMFA(1, n_neighbors=3, ridge=1e-10, preprocessing=None)
    best = linalg.eigh(*scatters)[1][:, -1:]
    assert_same_axes(model.fit_transform([X], Y)[0], (X - X.mean(0)) @ best)


@pytest.mark.parametrize("method", [baselines.GMLDA, baselines.GMMFA])
def test_labels_help_where_the_views_also_share_a_nuisance(method):
    rng = np.random.default_rng(0)
    nuisance = rng.normal(size=(90, 3))
    views = [np.hstack([X, nuisance]) for X in VIEWS]
    unsupervised = baselines.MultiviewCCA(2).fit(views).score(views, Y)
    assert method(2, alpha=1).fit(views, Y).score(views, Y) > unsupervised + 0.2


@pytest.mark.parametrize("y", [Y, Y == 0])
def test_semantic_matching_gives_centred_probabilities(y):
    def centred_probabilities(X):
        probabilities = LogisticRegression(max_iter=2000).fit(X, y).predict_proba(X)
        return probabilities - probabilities.mean(axis=1, keepdims=True)

    plain = baselines.SemanticMatching(preprocessing=None).fit_transform(VIEWS, y)
    np.testing.assert_allclose(plain[1], centred_probabilities(VIEWS[1]), atol=1e-9)
    correlated = baselines.MultiviewCCA(2, preprocessing=None).fit_transform(VIEWS)
    model = baselines.SemanticCorrelationMatching(n_correlations=2, preprocessing=None)
    expected = centred_probabilities(correlated[1])
    np.testing.assert_allclose(model.fit_transform(VIEWS, y)[1], expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:CCA has more features than items")
@pytest.mark.parametrize("name", baselines.__all__)
def test_wide_and_rank_deficient_views(name):
    (A, B), y = paired_data(n=36, widths=(300, 2), noise=0.2)
    views = [A, np.hstack([B, B, np.ones((36, 1))])]
    assert getattr(baselines, name)(2).fit(views, y).score(views, y) > 0.7


def test_label_sets_are_refused_where_classes_are_needed():
    with pytest.raises(ValueError, match="GMLDA needs one class per item"):
        baselines.GMLDA().fit(VIEWS, np.eye(3)[Y])


def test_cca_warns_of_more_features_than_items():
    views = paired_data(n=12, widths=(30, 4))[0]
    with pytest.warns(UserWarning, match="more features than items.*MultiviewCCA"):
        baselines.CCA(2).fit(views)
    baselines.PLS(2).fit(views)


def test_ridge_regression_is_scikit_learns():
    A, B = VIEWS
    model = baselines.RidgeRegression(ridge=0.5, preprocessing=None)
    predicted, target = model.fit_transform(VIEWS)
    expected = Ridge(alpha=0.5 * len(A) * A.var(axis=0).mean()).fit(A, B).predict(A)
    np.testing.assert_allclose(cdist(predicted, target), cdist(expected, B), atol=1e-9)


def test_procrustes_is_scipys():
    A, B = (X[:, :4] - X[:, :4].mean(axis=0) for X in VIEWS)
    rotated = B @ linalg.orthogonal_procrustes(B, A)[0]
    ours = baselines.Procrustes(preprocessing=None).fit_transform([A, B])
    np.testing.assert_allclose(cdist(*ours), cdist(A, rotated), atol=1e-9)


@pytest.mark.parametrize("method", [baselines.CCA, baselines.PLS, baselines.Procrustes])
def test_views_that_do_not_correlate_at_all_collapse_with_a_warning(method):
    views = [[[0.0], [0.0], [1.0], [0.0]], [[0.0], [1.0], [0.0], [-1.0]]]
    with pytest.warns(UserWarning, match="collapsed"):
        embedded = method(1).fit_transform(views)
    assert not np.any(embedded)


@pytest.mark.parametrize("name", sorted(set(baselines.__all__) - {"SemanticMatching"}))
def test_unpaired_views_of_one_length_are_not_taken_for_pairs(name):
    (A, B), y = paired_data()
    model = getattr(baselines, name)(2)
    expected = model.fit([A, B], y).fuse([A, B])
    np.testing.assert_allclose(model.fit([A, B], [y, y]).fuse([A, B]), expected, atol=1e-9)
    with pytest.raises(ValueError, match="need paired views"):
        model.fit([A, B[::-1]], [y, y[::-1]])
