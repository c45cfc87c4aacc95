"""The proximal operators of LCFS's two penalties."""

import numpy as np

from rpsa_cvx._utils.checks import Array


def row_norms(matrix: Array) -> Array:
    """The Euclidean length of each row. Their sum is the l21 norm."""
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix))


def clip_rows(matrix: Array, limit: float | Array) -> Array:
    """Shorten each row to at most ``limit``, which is one number or one per row."""
    norms = row_norms(matrix)
    factors = np.divide(limit, norms, out=np.ones_like(norms), where=norms > limit)
    return factors[:, None] * matrix


def shrink_rows(matrix: Array, threshold: float | Array) -> Array:
    """Minimise ``1/2 |U - matrix|^2 + threshold |U|_21``. Short rows become exactly zero."""
    return matrix - clip_rows(matrix, threshold)


def clip_singular_values(matrix: Array, limit: float) -> Array:
    """The nearest matrix whose singular values are at most ``limit``."""
    if limit == 0:
        return np.zeros_like(matrix)
    # The small factor R has the same singular values and right vectors as a tall matrix.
    _, values, right = np.linalg.svd(np.linalg.qr(matrix, mode="r"), full_matrices=False)
    return np.linalg.multi_dot([matrix, right.T * (limit / np.maximum(values, limit)), right])


def trace_norm_step(Z: Array, threshold: float, coupling: str) -> Array:
    """What the trace norm's proximal operator takes away from ``Z = [Z_a, Z_b, ...]``.

    ``Z`` minus the result minimises ``1/2 |. - Z|^2 + threshold |couple(.)|_*``. The difference
    leaves ``Z_a + Z_b`` alone, so each view makes half of the move.
    """
    if coupling == "concatenation":
        return clip_singular_values(Z, threshold)
    half = clip_singular_values(couple(Z, coupling) / 2, threshold)
    return np.hstack([half, -half])


def couple(Z: Array, coupling: str) -> Array:
    """The matrix whose trace norm is penalised: ``Z = [Z_a, Z_b, ...]``, or ``Z_a - Z_b``."""
    if coupling == "concatenation":
        return Z
    c = Z.shape[1] // 2
    return Z[:, :c] - Z[:, c:]
