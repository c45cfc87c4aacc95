"""Small numerical tools: PSD matrices as thin factors, and a convex search on a line."""

from collections.abc import Callable

import numpy as np

from rpsa_cvx._utils.checks import Array

EPSILON = float(np.finfo(np.float64).eps)


def positive_eigenpairs(matrix: Array, above: float = 0.0) -> tuple[Array, Array]:
    """A symmetric matrix's eigenvalues that exceed ``above``, decreasing, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(values > above)[::-1]
    return values[keep], vectors[:, keep]


def psd_factor(matrix: Array) -> Array:
    """Return W with ``W W' = (matrix)_+`` (Eq. 1), in the form of :func:`orthogonal_factor`."""
    values, vectors = positive_eigenpairs(matrix)
    return _tidy(vectors * np.sqrt(values))


def orthogonal_factor(factor: Array, smallest: float = 0.0) -> Array:
    """Rotate W, leaving ``W W'`` as it is, so that its columns are orthogonal and decreasing.

    By the Eckart-Young theorem, its first columns then give the best approximation of their rank.
    Columns no longer than ``smallest`` times the longest are dropped.
    """
    _, lengths, rotation = np.linalg.svd(factor, full_matrices=False)
    return _tidy(factor @ rotation[lengths > smallest * lengths[0]].T)


def _tidy(factor: Array) -> Array:
    """Drop zero columns, but never all, and fix the signs, which a decomposition leaves open."""
    factor = factor[:, factor.any(axis=0)]
    if factor.size == 0:
        return np.zeros((len(factor), 1))
    largest = factor[np.abs(factor).argmax(axis=0), np.arange(factor.shape[1])]
    return factor * np.sign(largest)


def inner(a: Array, b: Array) -> float:
    """The inner product ``<a, b> = tr(a' b)``."""
    return float(np.vdot(a, b))


def minimize_convex(
    function: Callable[[float], tuple[float, float]],
    upper: float,
    curvature: float,
    accuracy: float,
) -> tuple[float, float]:
    """Minimise a convex function over ``0 <= t <= upper``, starting from t = 1.

    ``function`` returns a value and a slope, and ``curvature`` is a lower bound on its second
    derivative. Tangents bound the minimum from below, so the search ends once it is within
    ``accuracy``, and finds a corner exactly. Returns the best t and its value.
    """
    t, stride = 1.0, 1e-2
    best = (np.inf, t)
    left = right = None
    for _ in range(60):
        value, slope = function(t)
        best = min(best, (value, t))
        room = t if slope > 0 else upper - t
        reach = min(room, abs(slope) / curvature) if curvature > 0 else room
        if not np.isfinite(value) or slope == 0 or abs(slope) * reach <= accuracy:
            break
        left, right = (left, (t, value, slope)) if slope > 0 else ((t, value, slope), right)
        if left is None or right is None:
            t -= float(np.sign(slope)) * min(stride, reach)
            stride *= 10
            continue
        (t0, value0, slope0), (t1, value1, slope1) = left, right
        t = t0 + (value0 - value1 + slope1 * (t1 - t0)) / (slope1 - slope0)
        if not t0 < t < t1 or best[0] - (value0 + slope0 * (t - t0)) <= accuracy:
            break
    return best[1], float(best[0])
