import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, rbf_kernel

from rpsa_cvx import LCFS, SupervisedRPSA
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.estimator.kernels import KernelMap
from tests.paired_data import paired_data

X = np.random.default_rng(0).random((40, 4))


def distances(model, views):
    return cdist(*model.transform(views))


@pytest.mark.parametrize("kernel", ["rbf", "chi2", "linear", laplacian_kernel])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_small_set_gets_its_exact_kernel(kernel, convert):
    train = X[:25]
    learnt = KernelMap.learn(convert(train), kernel, 1.0, 25, 0, "")
    expected = {
        "rbf": rbf_kernel(X, train, gamma=1 / cdist(train, train, "sqeuclidean").mean()),
        "chi2": chi2_kernel(X, train, gamma=-1 / np.log(chi2_kernel(train)).mean()),
        "linear": X @ train.T,
        laplacian_kernel: laplacian_kernel(X, train),
    }[kernel]
    features = learnt.apply(convert(X), "")
    np.testing.assert_allclose(features @ features[:25].T, expected, atol=1e-10)


@pytest.mark.parametrize(("kernel", "k"), [("rbf", rbf_kernel), ("chi2", chi2_kernel)])
def test_a_large_set_gets_the_nystroem_approximation(kernel, k):
    learnt = KernelMap.learn(X, kernel, 2.0, 8, 0, "")
    ours, across = learnt.apply(X, ""), k(X, learnt.landmarks, gamma=1 / learnt.width)
    expected = across @ np.linalg.solve(k(learnt.landmarks, gamma=1 / learnt.width), across.T)
    assert ours.shape == (40, 8)
    np.testing.assert_allclose(ours @ ours.T, expected, atol=1e-10)


def test_landmarks_beyond_the_rank_add_no_features_even_far_from_the_origin():
    repeated = np.tile(X[:5], (20, 1))
    learnt = KernelMap.learn(repeated + 1e6, "rbf", 1.0, 60, 0, "")
    ours = learnt.apply(repeated + 1e6, "")
    assert ours.shape == (100, 5)
    np.testing.assert_allclose(
        ours @ ours.T, rbf_kernel(repeated, gamma=1 / learnt.width), atol=1e-8
    )


@pytest.mark.parametrize("preprocessing", ["standardize", "center", None])
def test_rpsa_with_a_linear_kernel_is_the_linear_model(preprocessing):
    views, y = paired_data()
    train = [X[:30] for X in views]
    settings = dict(triplets=(3, 3, 2, 2), gamma1=0.1, gamma2=0.1, tol=1e-8)
    plain, mapped = (
        SupervisedRPSA(kernel=kernel, preprocessing=preprocessing, **settings).fit(train, y[:30])
        for kernel in (None, "linear")
    )
    assert mapped.solution_.primal == pytest.approx(plain.solution_.primal, rel=1e-7)
    assert distances(plain, views).max() > 1
    np.testing.assert_allclose(distances(mapped, views), distances(plain, views), atol=2e-3)


def test_lcfs_with_a_linear_kernel_is_the_linear_model_only_without_lambda1():
    views, y = paired_data()

    def difference(lambda1):
        plain, mapped = (
            LCFS(kernel=kernel, lambda1=lambda1, lambda2=0.5, tol=1e-10).fit(views, y).fuse(views)
            for kernel in (None, "linear")
        )
        return np.linalg.norm(plain - mapped) / np.linalg.norm(plain)

    assert difference(0.0) < 1e-4
    assert difference(1.0) > 1e-2


@pytest.mark.parametrize("n_landmarks", [10, 500])
def test_precomputed_equals_the_function(n_landmarks):
    (A, B), y = paired_data()
    K = laplacian_kernel(A, A[:30])
    given = LCFS(kernel=["precomputed", None], n_landmarks=n_landmarks, tol=1e-9)
    called = LCFS(kernel=[laplacian_kernel, None], n_landmarks=n_landmarks, tol=1e-9)
    given.fit([K[:30], B[:30]], y[:30])
    called.fit([A[:30], B[:30]], y[:30])
    np.testing.assert_allclose(given.transform_view(K, 0), called.transform_view(A, 0), atol=1e-6)


def test_chi2_sees_raw_input_and_its_geometry_survives_preprocessing():
    features = LCFS(kernel="chi2").make_problem([X], np.arange(40) % 2).views[0]
    K = chi2_kernel(X, gamma=-1 / np.log(chi2_kernel(X)).mean())
    expected = (2 - 2 * K) / (1 - K.mean())
    np.testing.assert_allclose(cdist(features, features, "sqeuclidean"), expected, atol=1e-9)


@pytest.mark.parametrize("estimator", [SupervisedRPSA, LCFS])
def test_rbf_separates_rings(estimator):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    angles = rng.uniform(0, 2 * np.pi, (2, 160))
    views = [np.column_stack([np.cos(a), np.sin(a)]) * (1 + 2 * y[:, None]) for a in angles]
    train, test = [X[:80] for X in views], [X[80:] for X in views]
    assert estimator(kernel="rbf", n_landmarks=30).fit(train, y[:80]).score(test, y[80:]) > 0.95
    assert estimator().fit(train, y[:80]).score(test, y[80:]) < 0.7


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("poly", "kernel of view 0 must be one of"),
        ("chi2", "view 0 has -.* at row 0, column 1"),
        ("precomputed", r"must be square, got shape \(40, 4\)"),
        (lambda A, B: A, r"view 0 must map 40 and 40 rows"),
        (lambda A, B: A @ (B**2).T, "not symmetric"),
        (lambda A, B: np.nan * A @ B.T, "kernel of view 0 has NaN"),
        (["rbf", "rbf"], r"one per view \(1\)"),
    ],
)
def test_bad_kernels_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        LCFS(kernel=kernel).fit([X - 0.5], np.arange(40) % 2)


def test_too_many_landmarks_are_refused():
    with pytest.raises(TooLargeError, match="GB"):
        KernelMap.learn(np.zeros((30_000, 1)), "rbf", 1.0, 30_000, 0, "view 0")
