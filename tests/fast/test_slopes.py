import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx.fast.slopes import Slopes

GROUPS, WEIGHT = np.arange(12) % 3, cp.Parameter(nonneg=True, value=1.0)
LOSSES = {
    "worst group": lambda m: cp.max(
        cp.hstack([cp.mean(cp.pos(1 - m[c == GROUPS])) for c in (0, 1)])
    ),
    "by rows": lambda m: cp.sum(cp.log_sum_exp(cp.reshape(-m, (3, 4), "C"), axis=1)),
    "largest": lambda m: cp.sum_largest(cp.huber(m[[3, 3, 1, 7, 9]] - 1), 2),
    "twice": lambda m: cp.norm(m + m) + cp.quad_over_lin(m[:5], 9 + m[6]),
    "matrix": lambda m: cp.norm(np.ones((2, 3)) @ cp.reshape(m, (3, 4), "F").T[:3], "fro"),
    "parameter": lambda m: cp.sum_squares(WEIGHT * m),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_slopes_are_differences_of_values_at_each_of_several_points(name):
    m, slopes, rng = cp.Variable(12), Slopes(), np.random.default_rng(0)
    loss = LOSSES[name](m)

    def value(point):
        m.value = point
        return loss.value

    for WEIGHT.value in (1.0, 2.0, 3.0):
        point = rng.normal(size=12)
        expected = [
            (value(point + step) - value(point - step)) / 2e-6 for step in 1e-6 * np.eye(12)
        ]
        value(point)
        found = sum(part for _, part in slopes(loss, np.ones(1)))
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(found, expected, atol=1e-6)
