"""The smoothed dual's Hessian in u, from inner products between the items.

Let ``A = Q diag(a) Q'`` and ``p = a / sqrt(mu)``. With ``D_t = Q' C_t Q``, the Hessian is

    H_st = sum_ij  w_ij (D_s)_ij (D_t)_ij,        w_ij = p_i p_j / (1 + p_i p_j).

That is R^2 work an entry. Weights of the form ``f_i g_j`` would need only the two kernels
``Y diag(f) Y'`` and ``Y diag(g) Y'``, where ``Y = X Q``, and a few look-ups an entry. So w is
replaced by a short sum of such products, which errs by at most 30% along any direction.
"""

from collections.abc import Iterator

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx._utils.threads import compiled, in_parallel

_KNOT_RATIO = 6  # a straight line between such knots is within 18% of p / (1 + p)


def separable_weights(p: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs ``(f, g)`` for which the symmetric part of ``sum f g'`` is about w."""
    large = p > 1
    among_small = np.where(large, 0, p / np.hypot(1, p))
    yield among_small, among_small
    if large.any():
        # Interpolate in the large one of the two. A small partner stands for both orders.
        knots = np.geomspace(1, p.max(), int(np.log(p.max()) / np.log(_KNOT_RATIO)) + 2)
        for knot, hat in zip(knots, np.eye(len(knots)), strict=True):
            yield large * np.interp(p, knots, hat), (2 - large) * knot * p / (1 + knot * p)


def add_term(H: Array, Y: Array, rows: IntArray, f: Array, g: Array) -> None:
    """Add the part with the weights ``f g'`` to H's lower triangle, for these comparisons."""
    if f.any():
        F, G = _kernel(Y, f), _kernel(Y, g)
        edges = rows if rows.shape[1] == 4 else rows.take([0, 1, 0, 2], axis=1)
        in_parallel(lambda part, n_parts: _add_products(H, F, G, edges, part, n_parts), H.size)


def _kernel(Y: Array, weights: Array) -> Array:
    Z = Y[:, weights > 0] * np.sqrt(weights[weights > 0])
    return Z @ Z.T


@compiled
def _add_products(H: Array, F: Array, G: Array, edges: IntArray, part: int, n_parts: int) -> None:
    for s in range(part, len(edges), n_parts):
        i, j, k, m = edges[s]
        near_f, near_g, far_f, far_g = F[i] - F[j], G[i] - G[j], F[k] - F[m], G[k] - G[m]
        for t in range(s + 1):
            a, b, c, d = edges[t, 0], edges[t, 1], edges[t, 2], edges[t, 3]
            H[s, t] += (
                (near_f[a] - near_f[b]) * (near_g[a] - near_g[b])
                - (near_f[c] - near_f[d]) * (near_g[c] - near_g[d])
                - (far_f[a] - far_f[b]) * (far_g[a] - far_g[b])
                + (far_f[c] - far_f[d]) * (far_g[c] - far_g[d])
            )
