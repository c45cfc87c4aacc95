"""Principal, canonical and class coordinates: fixed maps in front of the unchanged problem.

The regularisers measure a map in the coordinates of its features, so the coordinates decide
which maps they prefer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.extmath import randomized_svd

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import positive_eigenpairs
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.estimator.relevance import Relevance, SharedLabels

MAX_EXACT_ORDER = 3_000
_SPARE = 10
_SPREAD = 2.0  # of the class scores; retrieval hardly changes between 1 and 4
_NOISE = 1e-12  # eigenvalues below this share of the largest are rounding errors


@dataclass(frozen=True, eq=False)
class Axes:
    """The principal axes of some features, in order of decreasing variance.

    Attributes
    ----------
    basis : array of shape (d, r)
    variances : array of shape (r,)
    scores : array of shape (n, r)
        The centred rows along the axes.
    """

    basis: Array
    variances: Array
    scores: Array

    @classmethod
    def learn(cls, parts: Sequence[Matrix], at_least: int) -> "Axes":
        """The axes of some sets of rows together, each centred on its own.

        All axes are found if there are at most ``MAX_EXACT_ORDER`` rows or columns, and otherwise
        the first ``at_least``, by a randomised SVD. Sparse rows stay sparse.
        """
        stack = sparse.vstack if any(map(sparse.issparse, parts)) else np.vstack
        X = stack(parts) if len(parts) > 1 else parts[0]
        starts = np.cumsum([part.shape[0] for part in parts])[:-1]

        def centre(Z: Array) -> Array:
            for part in np.split(Z, starts):  # in place, since Z may be as large as the data
                part -= part.mean(axis=0)
            return Z

        n, d = X.shape
        if min(n, d) > max(MAX_EXACT_ORDER, 2 * at_least):
            # The frame is of uncentred rows, so the means take up some of its spare directions.
            frame = randomized_svd(X, at_least + _SPARE, n_iter=5, random_state=0)[2].T
            frame = np.linalg.qr(X.T @ centre(X @ frame)).Q
            basis = frame @ _leading(np.cov(centre(X @ frame), rowvar=False))[1][:, :at_least]
        elif d <= n:
            sums = np.array([part.sum(axis=0) / np.sqrt(part.shape[0]) for part in parts])
            basis = _leading(to_dense(X.T @ X) - sums.T @ sums)[1]
        else:
            values, vectors = _leading(centre(centre(to_dense(X @ X.T)).T))
            basis = X.T @ centre(vectors / np.sqrt(values))
        basis = np.ascontiguousarray(_signed(basis) if basis.size else np.zeros((d, 1)))
        scores = centre(X @ basis)
        return cls(basis, np.einsum("ij,ij->j", scores, scores) / n, scores)


def canonical_directions(
    axes: Sequence[Axes], relevance: Relevance, ridge: float, powers: Sequence[float], most: int
) -> list[list[Array]]:
    """The directions along which relevant items agree, on each view's axes, for each power.

    Each view is whitened with ``ridge`` times its mean eigenvalue added to every eigenvalue,
    which gives P_v. The directions are the leading eigenvectors of the matrix with the blocks
    ``P_u' T_uv P_v``, where T marks relevant items; for two views, the singular vectors of the one
    block. Each is weighted by its eigenvalue to the ``power``, and each view is then scaled to a
    total variance of 1.
    """
    bases: list[Array] = []
    for own in axes:
        floor = ridge * own.variances.mean()
        bases.append(1 / np.sqrt(own.variances + floor) if floor else np.zeros(1))
    frames, blocks = relevance.agreement([own.scores for own in axes], bases)
    widths = [frame.shape[1] for frame in frames]
    if blocks.keys() == {(0, 1)} and len(axes) == 2:
        squares, right = _leading(blocks[0, 1].T @ blocks[0, 1])  # a third of the time of an SVD
        values, right = np.sqrt(squares[:most]), right[:, :most]
        vectors = np.vstack([blocks[0, 1] @ right / values, right])
    else:
        table = [[np.zeros((a, b)) for b in widths] for a in widths]
        for u, v in product(range(len(axes)), repeat=2):
            if (u, v) in blocks:
                table[u][v], table[v][u] = blocks[u, v], blocks[u, v].T
        values, vectors = _leading(np.block(table))
    vectors = vectors[:, :most]
    if not vectors.size:
        raise ValueError(
            "canonical coordinates need a direction along which relevant items agree, and there "
            "is none: check that the features vary and that there are two or more classes"
        )
    parts = zip(bases, frames, np.split(vectors, np.cumsum(widths)[:-1]), strict=True)
    directions = [scale[:, None] * (frame @ part) for scale, frame, part in parts]
    signs = _signs(np.vstack(directions))
    spreads = [own.variances @ W**2 for own, W in zip(axes, directions, strict=True)]
    weights = [(values[: len(signs)] / values[0]) ** power for power in powers]
    return [
        [
            W * (signs * weight / (np.sqrt(spread @ weight**2) or 1.0))
            for W, spread in zip(directions, spreads, strict=True)
        ]
        for weight in weights
    ]


def class_directions(
    axes: Sequence[Axes], relevance: Relevance, ridges: Sequence[float]
) -> list[list[Array]]:
    """For each ridge, each view's regression onto the classes, scaled to one spread of scores."""
    if not isinstance(relevance, SharedLabels) or not all(map(sparse.issparse, relevance.members)):
        raise ValueError("coordinates='classes' needs class labels; 'canonical' takes any others")
    # A class of one item, such as an unlabelled one, has nothing to generalise from.
    recurs = np.flatnonzero(np.max([(Y > 0).sum(axis=0) for Y in relevance.members], axis=0) > 1)
    if len(recurs) < 2:
        raise ValueError("coordinates='classes' needs two classes that have several items each")
    directions: list[list[Array]] = [[] for _ in ridges]
    for own, members in zip(axes, relevance.members, strict=True):
        Y = (members[:, recurs] > 0).astype(np.float64)
        labelled = Y.sum(axis=1) > 0
        products = (Y.T @ own.scores).T - np.outer(labelled @ own.scores, Y[labelled].mean(axis=0))
        for ridge, found in zip(ridges, directions, strict=True):
            W = products / (own.variances + (ridge * own.variances.mean() or 1.0))[:, None]
            found.append(_SPREAD * W / (np.sqrt(np.mean(own.variances @ W**2)) or 1.0))
    return directions


def class_probabilities(scores: Array) -> Array:
    """The softmax of each row, less its mean."""
    return softmax(scores, axis=1) - 1 / scores.shape[1]


def _leading(matrix: Array) -> tuple[Array, Array]:
    values, vectors = positive_eigenpairs(matrix)
    kept = values > _NOISE * np.abs(matrix).max() * np.sqrt(len(matrix))
    return values[kept], vectors[:, kept]


def _signs(columns: Array) -> Array:
    """Make each column's largest entry positive: a decomposition leaves the signs open."""
    return np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])


def _signed(columns: Array) -> Array:
    return columns * _signs(columns)
