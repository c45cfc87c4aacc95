"""Positive semi-definite matrices, held as thin factors: A = W W'."""

import numpy as np

from rpsa_cvx.checks import Array

EPSILON = float(np.finfo(np.float64).eps)


def positive_eigenpairs(matrix: Array, above: float = 0.0) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix that exceed ``above``, decreasing, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    keep = np.flatnonzero(values > above)[::-1]
    return values[keep], vectors[:, keep]


def psd_factor(matrix: Array) -> Array:
    """Return W with ``W W' = (matrix)_+`` (Eq. 1), in the form of :func:`orthogonal_factor`."""
    values, vectors = positive_eigenpairs(matrix)
    return _tidy(vectors * np.sqrt(values))


def orthogonal_factor(factor: Array) -> Array:
    """Rotate W, leaving ``W W'`` as it is, so that its columns are orthogonal and decreasing.

    By the Eckart-Young theorem, its first columns then give the best approximation of their rank.
    """
    return _tidy(factor @ np.linalg.svd(factor, full_matrices=False)[2].T)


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
