"""What the explicit vector registers gain over a plain compiled loop, on a million triplets.

Usage: python -m tests.benchmarks.lanes
"""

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


def compare(rank):
    rng, Z = np.random.default_rng(0), lanes.zeros(4000, rank)
    Z[:], triplets = rng.normal(size=Z.shape), rng.integers(4000, size=(10**6, 3), dtype=np.int32)
    slow, expected = timed(lambda: plain_margins(Z, triplets), 9)
    fast, found = timed(lambda: listed.margins(Z, triplets), 9)
    assert np.allclose(found, expected)
    print(f"rank {rank}: {1e3 * fast:.1f} ms, {slow / fast:.1f} times as fast as a plain loop")


if __name__ == "__main__":
    with one_thread():
        for rank in (8, 24, 256):
            compare(rank)
