import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx.lcfs.operators.shrinkage import couple, shrink_rows, trace_norm_step


def proximal_point(matrix, penalty):
    X = cp.Variable(matrix.shape)
    cp.Problem(cp.Minimize(cp.sum_squares(X - matrix) / 2 + penalty(X))).solve("SCS", eps=1e-10)
    return X.value


@pytest.mark.parametrize("threshold", [0.0, 1.5, np.linspace(0.5, 3, 8)])
def test_row_shrinkage_agrees_with_cvxpy(threshold):
    matrix = np.random.default_rng(0).standard_normal((8, 3))
    matrix[2] = 0
    shrunk = shrink_rows(matrix, threshold)
    if np.any(threshold):
        assert 0 < shrunk.any(axis=1).sum() < 7
    expected = proximal_point(matrix, lambda X: cp.norm(X, axis=1) @ (threshold * np.ones(8)))
    assert_allclose(shrunk, expected, atol=1e-7)


@pytest.mark.parametrize("rows", [3, 9])
@pytest.mark.parametrize(("coupling", "threshold"), [("concatenation", 2.0), ("difference", 1.6)])
def test_singular_value_shrinkage_agrees_with_cvxpy(rows, coupling, threshold):
    Z = np.random.default_rng(0).standard_normal((rows, 6))
    shrunk = Z - trace_norm_step(Z, threshold, coupling)
    coupled = couple(shrunk, coupling)
    assert 0 < np.linalg.matrix_rank(coupled, tol=1e-10) < min(coupled.shape)

    def penalty(X):
        return threshold * cp.normNuc(X if coupling == "concatenation" else X[:, :3] - X[:, 3:])

    assert_allclose(shrunk, proximal_point(Z, penalty), atol=1e-7)
