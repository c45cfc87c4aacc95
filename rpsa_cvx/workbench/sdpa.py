"""RPSA in SDPA's sparse format: minimise ``c' x`` subject to ``sum_i x_i F_i - F_0 >= 0``.

x holds the upper triangle of A row by row, a bound on the square of each of those entries, and a
loss for each triplet. A square is bounded by a 2 x 2 block, so the format's linear objective is
exactly Eq. 8's.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array, IntArray, TooLargeError
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.workbench.layout import Layout

MAX_COEFFICIENTS = 20_000_000
Entry = tuple[int, int, int, int, float]  # the variable or 0, the block, the row, the column


def sdpa_lines(layout: Layout) -> Iterator[str]:
    """The lines of the file. What it cannot hold is refused before the first is made."""
    if layout["method"] != "rpsa" or layout["loss"] == "logistic":
        raise ValueError("SDPA's format takes RPSA with the hinge or the squared hinge")
    order, count = sum(X.shape[1] for X in layout["views"]), len(layout["targets"])
    if (size := (count + len(layout["pairs"])) * order * (order + 1) // 2) > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the SDPA file would hold {size:,} coefficients in about {35 * size / 1e9:,.1f} GB "
            f"(the limit is {MAX_COEFFICIENTS:,}); export to .mat or .npz"
        )
    return _lines(layout, order, count)


def _lines(layout: Layout, order: int, count: int) -> Iterator[str]:
    x, (p, q) = block_diag(*map(to_dense, layout["views"])), np.triu_indices(order)
    copies, n = np.where(p == q, 1.0, 2.0), len(p)

    def distances(couples: IntArray) -> Array:
        apart = x[couples[:, 0]] - x[couples[:, 1]]
        return copies * apart[:, p] * apart[:, q]

    linear = layout["gamma2"] * layout["pair_weights"] @ distances(layout["pairs"])
    linear += layout["trace_penalty"] * (p == q)
    costs = np.concatenate([linear, copies / 2, layout["gamma1"] * layout["weights"]])
    rows, squared = layout["comparisons"], layout["loss"] == "squared_hinge"
    margins = distances(rows[:, 2:]) - distances(rows[:, :2])
    prior = layout.get("prior", np.zeros((order, order)))[p, q]
    # The squared hinge has a slack as well as a loss, so its x is longer by one entry a triplet.
    costs = np.concatenate([costs, np.zeros(count * squared)])
    sizes = [order, -2 * count] + [2] * (n + count * squared)

    def entries() -> Iterator[Entry]:
        for e in range(n):
            yield e + 1, 1, p[e] + 1, q[e] + 1, 1.0
            yield from _square(3 + e, n + e + 1, e + 1, prior[e])
        for t in range(count):
            loss = 2 * n + t + 1
            slack = loss + count * squared
            yield from ((e + 1, 2, t + 1, t + 1, margins[t, e]) for e in range(n))
            yield slack, 2, t + 1, t + 1, 1.0
            yield 0, 2, t + 1, t + 1, layout["targets"][t]
            yield slack, 2, count + t + 1, count + t + 1, 1.0
            if squared:
                yield from _square(3 + n + t, loss, slack, 0.0)

    yield from (str(len(costs)), str(len(sizes)), " ".join(map(str, sizes)))
    yield " ".join(map(repr, costs.tolist()))
    yield from (f"{k} {b} {i} {j} {float(value)!r}" for k, b, i, j, value in entries() if value)


def _square(block: int, bound: int, variable: int, centre: float) -> Iterator[Entry]:
    """``[[1, x - centre], [x - centre, bound]] >= 0`` says that ``bound >= (x - centre)^2``."""
    yield 0, block, 1, 1, -1.0
    yield 0, block, 1, 2, centre
    yield variable, block, 1, 2, 1.0
    yield bound, block, 2, 2, 1.0
