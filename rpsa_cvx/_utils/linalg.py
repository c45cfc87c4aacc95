"""Small numerical tools: PSD matrices as thin factors, and a convex search on a line."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array

EPSILON = float(np.finfo(np.float64).eps)
# With unit columns, a direction this weak is rounding error, as in centred histograms.
NEGLIGIBLE_SINGULAR_VALUE = 5e-13
_CLEARLY_NOT_ROUNDING = 1e-6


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


def svd_by_gram(X: Array, negligible: float, clear: float) -> tuple[Array, Array, Array] | None:
    """The thin SVD without the values that are ``negligible`` beside the largest, or ``None``.

    The Gram matrix is far quicker than an SVD. It is trusted for eigenvalues above ``clear`` times
    its largest, and only if what it calls zero proves to be so.
    """
    wide = X if len(X) <= X.shape[1] else X.T
    squares, left = np.linalg.eigh(wide @ wide.T)
    kept, rows = squares > clear * squares[-1], left.T @ wide
    if np.linalg.norm(rows[~kept]) > negligible * np.sqrt(squares[-1]):
        return None
    order = np.flatnonzero(kept)[::-1]
    values = np.sqrt(squares[order])
    left, right = left[:, order], rows[order] / values[:, None]
    return (left, values, right) if wide is X else (right.T, values, left.T)


def inner(a: Array, b: Array) -> float:
    """The inner product ``<a, b> = tr(a' b)``."""
    return float(np.vdot(a, b))


def share(part: float | np.floating[Any], whole: float) -> float:
    """``part / whole``, where nothing is no share even of nothing."""
    return float(part) / float(whole) if whole else np.inf if part else 0.0


def minimize_convex(
    function: Callable[[float], tuple[float, float]],
    upper: float,
    curvature: float,
    accuracy: float,
    stride: float = 1e-2,
) -> tuple[float, float]:
    """Minimise a convex function over ``0 <= t <= upper``, from t = 1 and by this first stride.

    ``function`` returns a value and a slope, and ``curvature`` is a lower bound on its second
    derivative. Tangents bound the minimum from below, so the search ends once it is within
    ``accuracy``, and finds a corner exactly. Returns the best t and its value.
    """
    t = 1.0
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


def best_share(function: Callable[[float], float]) -> tuple[float, float]:
    """Roughly maximise a concave function on [0, 1] whose maximum lies at or just below 1.

    It may be ``-inf`` from some point on. Returns the best share that was tried, and its value.
    """
    best, previous = (function(1.0), 1.0), -np.inf
    for shortfall in 3.0 ** -np.arange(30):
        value = function(1 - shortfall)
        if value == -np.inf < previous:  # the best lies at the edge, which is worth finding
            inside = 3 * shortfall
            for _ in range(4):
                value = function(1 - (middle := (inside * shortfall) ** 0.5))
                inside, shortfall = (inside, middle) if value == -np.inf else (middle, shortfall)
                best = max(best, (value, 1 - middle))
            break
        if value <= previous:
            break
        best, previous = max(best, (value, 1 - shortfall)), value
    return float(best[1]), float(best[0])


def symmetric(matrix: Array) -> Array:
    """The symmetric part of a square matrix."""
    return (matrix + matrix.T) / 2


def weakest_direction(X: Array) -> float:
    """The least singular value of X with unit columns that is more than rounding.

    A large offset makes real directions look like rounding, so the rank is also judged without it.
    """

    def singular_values(matrix: Array) -> Array:
        lengths = np.linalg.norm(matrix, axis=0)
        return np.linalg.svdvals(matrix / np.where(lengths > 0, lengths, 1))

    values = singular_values(X)
    rank = np.count_nonzero(values > NEGLIGIBLE_SINGULAR_VALUE)
    if rank < len(values):
        rank = max(rank, np.count_nonzero(singular_values(X - X[0]) > _CLEARLY_NOT_ROUNDING))
    return max(float(values[rank - 1]), EPSILON) if rank else 1.0
