import numpy as np
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx import LCFSProblem, oracle
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.lcfs.oracle import LCFSOracle
from rpsa_cvx.testing import lcfs_grid

GRID = lcfs_grid()


@pytest.mark.parametrize("coupling", ["concatenation", "difference"])
def test_the_qr_shrink_changes_nothing(coupling):
    problem = GRID[f"zero rows and low rank, {coupling}"]
    models = LCFSOracle(problem), LCFSOracle(problem, shrink=False)
    sizes = [model.cvxpy_problem.size_metrics.num_scalar_variables for model in models]
    assert sizes[0] < sizes[1]
    shrunk, whole = (model.solve(tol=1e-8) for model in models)
    assert np.vstack(whole.U).std() > 1e-3
    assert_allclose(np.vstack(shrunk.U), np.vstack(whole.U), atol=1e-6)
    for model in models:
        assert model.cvxpy_problem.value == pytest.approx(whole.primal, rel=1e-7)


def test_orthonormal_features_have_a_closed_form():
    rng = np.random.default_rng(0)
    X, Y = np.linalg.qr(rng.standard_normal((12, 5)))[0], rng.standard_normal((12, 3))
    model = oracle(LCFSProblem([X], Y))

    lengths = np.linalg.norm(X.T @ Y, axis=1, keepdims=True)
    middle = float(np.median(lengths)) - 0.01
    rows_shrunk = X.T @ Y * np.maximum(1 - middle / lengths, 0)
    assert_allclose(model.solve(lambda1=middle, lambda2=0).U[0], rows_shrunk, atol=1e-6)

    left, values, right = np.linalg.svd(X.T @ Y, full_matrices=False)
    middle = values[1:].mean()
    rank_two = left * np.maximum(values - middle, 0) @ right
    assert_allclose(model.solve(lambda1=0, lambda2=middle).U[0], rank_two, atol=1e-6)


def test_size_is_that_of_the_shrunk_model():
    y = np.arange(5000) % 2
    oracle(LCFSProblem([np.ones((5000, 3))], y))
    with pytest.raises(TooLargeError, match=r"order 504 .* GB .* solver='admm'"):
        oracle(LCFSProblem([np.ones((5000, 500))], y))
