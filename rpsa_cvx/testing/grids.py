"""Seeded problems by name, from easy to degenerate, and families that grow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.linalg import null_space

from rpsa_cvx._utils.checks import Array, IntArray, check_choice, check_count
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.supervision import draw_triplets
from rpsa_cvx.data.triplets import Triplets
from rpsa_cvx.lcfs.formulation import COUPLINGS
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.problem import RPSAProblem

_N_CLASSES = 3
# For each way to scale a problem, its usual value and those of its family.
_FAMILIES: dict[str, tuple[int, tuple[int, ...]]] = {
    "triplets": (3000, (300, 3000, 30_000, 300_000)),
    "order": (20, (10, 30, 100, 300)),
    "rank": (3, (1, 2, 4, 8)),
    "conditioning": (1, (1, 10, 100, 1000)),
}


def rpsa_grid(
    seed: int = 0, *, variants: bool = False, all_triplets: bool = False
) -> dict[str, RPSAProblem]:
    """Small instances of Eq. 8 by name, with dense views and listed triplets.

    Parameters
    ----------
    seed : int
        Changes the data, but not the names.
    variants : bool
        Add a margin per triplet, the squared hinge, the logistic loss, a trace penalty, a prior,
        and sparse views.
    all_triplets : bool
        Add problems with :class:`AllTriplets`.

    Examples
    --------
    >>> rpsa_grid()["unequal lengths"]
    RPSAProblem(views 7 x 3, 15 x 4; 40 triplets, 6 pairs, gamma1=1, gamma2=0.2)
    """
    rng = np.random.default_rng(check_count(seed, "seed", minimum=0))
    base = _rpsa(rng, (12, 12), (4, 3))
    (Xa, Xb), triplets = base.views, base.triplets
    assert isinstance(triplets, Triplets)
    reversed_ = Triplets(triplets.rows[:10, [0, 2, 1]], triplets.views[:10, [0, 2, 1]])
    grid = {
        "two views": base,
        "one view": _rpsa(rng, (15,), (5,)),
        "three views": _rpsa(rng, (9, 9, 9), (3, 4, 2), n_triplets=50),
        "four views": _rpsa(rng, (6, 9, 6, 9), (3, 2, 4, 3), n_triplets=60),
        "unequal lengths": _rpsa(rng, (7, 15), (3, 4)),
        "no pairs": base.replace(pairs=None),
        "weights with zeros": base.replace(weights=np.resize([0.0, 0.5, 1.0, 4.0], len(triplets))),
        "eight triplets": _rpsa(rng, (6, 6), (2, 2), n_triplets=8, n_pairs=2),
        "small gammas": base.replace(gamma1=0.05, gamma2=0.02),
        "large gammas": base.replace(gamma1=20.0, gamma2=10.0),
        "unequal scales": base.replace(views=[3 * Xa, Xb / 3]),
        "separable": _rpsa(rng, (9, 9), (3, 3), noise=0.05).replace(gamma1=100.0, pairs=None),
        "more features than items": _rpsa(rng, (6, 6), (8, 7), n_triplets=30),
        "constant columns": base.replace(views=[_with_column(Xa, 1.0), _with_column(Xb, 0.0)]),
        "duplicate columns": base.replace(views=[Xa[:, [0, 1, 2, 3, 0]], Xb]),
        "duplicate items": base.replace(views=[Xa[np.arange(12) % 6], Xb[np.arange(12) % 9]]),
        "duplicate triplets": base.replace(triplets=triplets + triplets[:20]),
        "contradictory triplets": base.replace(triplets=triplets + reversed_),
    }
    for number in range(1, 4):
        lengths, widths = rng.integers([[6], [2]], [[13], [5]], size=(2, rng.integers(2, 4)))
        grid[f"random {number}"] = _rpsa(rng, lengths, widths).replace(
            gamma1=10 ** rng.uniform(-0.5, 0.5), gamma2=10 ** rng.uniform(-2, -0.5)
        )
    # Each option has its own stream, so that asking for one does not change the other.
    for_variants, for_all_triplets = rng.spawn(2)
    if variants:
        grid |= _variants(for_variants, base, grid["more features than items"])
    if all_triplets:
        grid |= _all_triplets(for_all_triplets)
    return grid


def rpsa_family(
    scale: str, values: Sequence[int] | None = None, seed: int = 0
) -> dict[str, RPSAProblem]:
    """Instances of Eq. 8 with two views of 300 items, which grow harder in one way.

    Parameters
    ----------
    scale : {"triplets", "order", "rank", "conditioning"}
        The number of triplets, whose total cost stays the same; the order of A; the dimensions in
        which the classes differ; or the ratio of the largest column's scale to the smallest's.
    values : integers, optional
    seed : int

    Examples
    --------
    >>> rpsa_family("order", [8])
    {'order 8': RPSAProblem(views 300 x 4, 300 x 4; 3,000 triplets, 300 pairs, ...)}
    """
    check_choice(scale, "scale", _FAMILIES)
    usual = {name: value for name, (value, _) in _FAMILIES.items()}
    return {
        f"{scale} {value}": _member(seed, **usual | {scale: check_count(value, scale)})
        for value in (_FAMILIES[scale][1] if values is None else values)
    }


def _member(seed: int, triplets: int, order: int, rank: int, conditioning: int) -> RPSAProblem:
    rng, n = np.random.default_rng(check_count(seed, "seed", minimum=0)), 300
    if order < 2 * rank:
        raise ValueError(f"a rank of {rank} needs an order of {2 * rank} or more, got {order}")
    y, views = np.arange(n) % (rank + 1), []
    centres = 2 * null_space(np.ones((1, rank + 1)))  # the corners of a simplex
    for width in (order // 2, order - order // 2):
        frame = np.linalg.qr(rng.standard_normal((width, rank))).Q
        X = centres[y] @ frame.T + 0.6 * rng.standard_normal((n, width))
        views.append(X * np.geomspace(conditioning**-0.5, conditioning**0.5, width))
    pairs = np.arange(n)[:, None] + [0, n]
    return RPSAProblem(views, draw_triplets([y, y], triplets, seed), pairs, n / triplets, 0.01)


def lcfs_grid(seed: int = 0) -> dict[str, LCFSProblem]:
    """Small LCFS problems by name, each two-view one with both couplings.

    Examples
    --------
    >>> lcfs_grid()["wide, difference"]
    LCFSProblem(9 items, 12 + 10 features, 3 targets, lambda1=..., coupling='difference')
    """
    rng = np.random.default_rng(check_count(seed, "seed", minimum=0))
    base = _lcfs(rng, 24, (6, 5))
    Xa, Xb = base.views
    # The last target is faint, so that the trace norm can remove it and keep the others.
    low_rank = base.replace(Y=base.Y * [1.0, 1.0, 0.2], lambda2=1.5)
    two_views = {
        "mild penalties": base,
        "zero rows": base.replace(lambda1=0.4 * base.lambda1_max),
        "low rank": low_rank,
        "zero rows and low rank": low_rank.replace(lambda1=low_rank.lambda1_max / 4, lambda2=0.8),
        "no lambda1": base.replace(lambda1=0.0),
        "multiple labels": base.replace(Y=np.maximum(base.Y, rng.random(base.Y.shape) < 0.3)),
        "real targets": base.replace(Y=base.Y @ rng.standard_normal((_N_CLASSES, 2))),
        "unequal scales": base.replace(views=[3 * Xa, Xb / 3]),
        "wide": _lcfs(rng, 9, (12, 10)),
        "constant columns": base.replace(views=[_with_column(Xa, 1.0), _with_column(Xb, 0.0)]),
        "duplicate columns": base.replace(views=[np.hstack([Xa, Xa[:, :2]]), Xb]),
        "empty class": base.replace(Y=_with_column(base.Y, 0.0)),
    }
    grid = {
        f"{name}, {coupling}": problem.replace(coupling=coupling)
        for name, problem in two_views.items()
        for coupling in COUPLINGS
    }
    return grid | {
        "no lambda2": base.replace(lambda1=0.3 * base.lambda1_max, lambda2=0.0),
        "least squares": base.replace(lambda1=0.0, lambda2=0.0),
        "one view, concatenation": _lcfs(rng, 15, (6,)),
        "three views, concatenation": _lcfs(rng, 18, (4, 5, 3)),
    }


def _views(
    rng: Generator, lengths: Sequence[int], widths: Sequence[int], noise: float
) -> tuple[list[Array], list[IntArray]]:
    """Noisy views of three classes, and their labels. Row i is in class ``i % 3``."""
    labels: list[IntArray] = [np.arange(n) % _N_CLASSES for n in lengths]
    angles = 2 * np.pi * np.arange(_N_CLASSES) / _N_CLASSES
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    views = []
    for y, width in zip(labels, widths, strict=True):
        plane = np.linalg.qr(rng.standard_normal((width, 2))).Q
        views.append(centres[y] @ plane.T + noise * rng.standard_normal((len(y), width)))
    return views, labels


def _rpsa(
    rng: Generator,
    lengths: Sequence[int],
    widths: Sequence[int],
    n_triplets: int = 40,
    n_pairs: int = 6,
    noise: float = 0.6,
) -> RPSAProblem:
    """Class-level triplets and pairs whose items come from any views."""
    views, labels = _views(rng, lengths, widths, noise)
    y = np.concatenate(labels)
    i, j, k = np.indices((len(y),) * 3, sparse=True)
    alike = (y[i] == y[j]) & (i != j)
    triplets = rng.choice(np.argwhere(alike & (y[i] != y[k])), n_triplets, replace=False)
    pairs = rng.choice(np.argwhere(alike[:, :, 0]), n_pairs, replace=False)
    return RPSAProblem(views, triplets, pairs, gamma1=1.0, gamma2=0.2)


def _variants(rng: Generator, base: RPSAProblem, wide: RPSAProblem) -> dict[str, RPSAProblem]:
    root = rng.standard_normal((base.n_features, 3)) / 2
    changes: dict[str, Any] = {
        "margin": rng.uniform(0.2, 2.0, base.n_triplets),
        "loss": "squared_hinge",
        "trace_penalty": 1.0,
        "prior": root @ root.T,
    }
    return {
        "margin per triplet": base.replace(margin=changes["margin"]),
        "squared hinge": base.replace(loss="squared_hinge"),
        "logistic": base.replace(loss="logistic"),
        "trace penalty": base.replace(trace_penalty=1.0),
        "prior": base.replace(prior=changes["prior"]),
        "prior outside the span": wide.replace(prior=0.05 * np.eye(wide.n_features)),
        "all variants at once": base.replace(weights=np.arange(base.n_triplets) % 3, **changes),
        "sparse views": base.replace(
            views=[sparse.csr_array(X * (abs(X) > 0.4)) for X in base.views]
        ),
    }


def _all_triplets(rng: Generator) -> dict[str, RPSAProblem]:
    def problem(lengths: Sequence[int], widths: Sequence[int]) -> RPSAProblem:
        views, labels = _views(rng, lengths, widths, noise=0.6)
        return RPSAProblem(views, AllTriplets(labels), [[0, 3], [1, 4]], gamma1=0.5, gamma2=0.2)

    base = problem((4, 6), (3, 3))
    Xa, Xb = base.views
    tags = [[{0}, {1}, {2}, {0, 1}], [{0}, {1}, {2}, {0, 2}, {1}, set()]]
    strengths = np.column_stack([np.argsort(np.argsort(column)) // 2 for column in Xb.T])
    return {
        "all triplets": base,
        "all triplets, one view": problem((7,), (4,)),
        "all triplets, three views": problem((3, 4, 3), (2, 3, 2)),
        "all triplets, tied items": base.replace(views=[Xa, Xb[[0, 1, 2, 0, 4, 4]]]),
        "all triplets, multiple labels": base.replace(triplets=AllTriplets(tags)),
        "all triplets, graded": RPSAProblem([Xb, np.eye(3)], AllTriplets.graded(strengths)),
        "all triplets, variants": base.replace(margin=0.7, loss="squared_hinge", trace_penalty=0.3),
    }


def _lcfs(rng: Generator, length: int, widths: Sequence[int]) -> LCFSProblem:
    views, labels = _views(rng, [length] * len(widths), widths, noise=0.6)
    return LCFSProblem(views, labels[0], lambda1=0.3, lambda2=0.4)


def _with_column(matrix: Array, value: float) -> Array:
    return np.column_stack([matrix, np.full(len(matrix), value)])
