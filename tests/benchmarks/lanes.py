"""What the explicit vector registers gain over a plain compiled loop, on a million triplets.

Usage: python -m tests.benchmarks.lanes
"""

from functools import partial

import numba
import numpy as np

from rpsa_cvx._utils.cores import one_thread
from rpsa_cvx.rpsa.operators import lanes, listed
from tests.benchmarks.timing import timed


@numba.njit(fastmath=True)
def plain_margins(Z, triplets):
    result = np.empty(len(triplets))
    for t in range(len(triplets)):
        i, j, k, total = triplets[t, 0], triplets[t, 1], triplets[t, 2], 0.0
        for c in range(Z.shape[1]):
            total += (Z[i, c] - Z[k, c]) ** 2 - (Z[i, c] - Z[j, c]) ** 2
        result[t] = total
    return result


@numba.njit(fastmath=True)
def plain_gradient(Z, triplets):
    G, margins = np.zeros_like(Z), plain_margins(Z, triplets)
    for t in range(len(triplets)):
        i, j, k, pull = triplets[t, 0], triplets[t, 1], triplets[t, 2], 2 * min(1 - margins[t], 1)
        for c in range(Z.shape[1] if pull > 0 else 0):
            z_i, z_j, z_k = Z[i, c], Z[j, c], Z[k, c]
            G[i, c] += pull * (z_k - z_j)
            G[j, c] += pull * (z_j - z_i)
            G[k, c] += pull * (z_i - z_k)
    return G


def compare(rank):
    rng, Z, ones = np.random.default_rng(0), lanes.zeros(4000, rank), np.ones(10**6)
    Z[:], triplets = rng.normal(size=Z.shape), rng.integers(4000, size=(10**6, 3), dtype=np.int32)
    for name, plain, ours in (
        ("margins", plain_margins, listed.margins),
        ("gradient", plain_gradient, lambda *both: listed.envelope(*both, ones, ones, 1.0, 1.0)[1]),
    ):
        slow, expected = timed(partial(plain, Z, triplets), 9)
        fast, found = timed(partial(ours, Z, triplets), 9)
        assert np.allclose(found, expected)
        print(f"{name} at rank {rank}: {1e3 * fast:.1f} ms, {slow / fast:.1f} times as fast")


if __name__ == "__main__":
    with one_thread():
        for rank in (8, 24, 256):
            compare(rank)
