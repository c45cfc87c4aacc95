"""Which items should be near each other, in the form that canonical coordinates need.

That is a symmetric matrix T over the items of all views, which is never dense. Its ``agreement``
gives orthonormal frames Q_v, and the blocks ``Q_u' X_u' T_uv X_v Q_v`` with u <= v. X_v is
``features[v] * scales[v]``, which is as large as the data and so is not formed. The frames hold all
that the blocks can reach. A block that is left out is zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx.data.labels import Labels

Blocks = dict[tuple[int, int], Array]


@dataclass(frozen=True, eq=False)
class SharedLabels:
    """Items of two views are relevant if they share a label; with one view, items of that view.

    T is ``Y_u Y_v'``, where ``members[v]`` is the matrix Y_v of shape (n_v, c).
    """

    members: list[Any]

    @classmethod
    def of(cls, labels: Sequence[Labels]) -> "SharedLabels":
        """Each class is weighted by one over its size, so that every item counts the same."""
        members = []
        for own in labels:
            if own.multiple:
                table = sparse.csr_array(own.codes, dtype=np.float64)
            else:
                table = sparse.eye_array(len(own.classes), format="csr")[own.codes]
            table = sparse.diags_array(own.compared * 1.0) @ table
            members.append(sparse.csr_array(table / np.sqrt(np.maximum(table.sum(axis=0), 1))))
        return cls(members)

    @property
    def has_classes(self) -> bool:
        """Whether every view has more than two items a label."""
        return all(np.count_nonzero(Y.sum(axis=0)) * 2 < Y.shape[0] for Y in self.members)

    def agreement(
        self, features: Sequence[Array], scales: Sequence[Array]
    ) -> tuple[list[Array], Blocks]:
        """The frames and the blocks."""
        frames, sums = [], []
        for Y, X, scale in zip(self.members, features, scales, strict=True):
            total = Y.T @ X
            total *= scale
            few = len(total) < X.shape[1]  # then the blocks cost what the classes cost
            frames.append(np.linalg.qr(total.T)[0] if few else np.eye(X.shape[1]))
            sums.append(total @ frames[-1] if few else total)
        couples = list(combinations(range(len(sums)), 2)) or [(0, 0)]
        return frames, {(u, v): sums[u].T @ sums[v] for u, v in couples}


@dataclass(frozen=True, eq=False)
class Links:
    """T as a sparse matrix over the items, numbered through the views."""

    matrix: Any
    has_classes: bool = False

    @classmethod
    def of(cls, couples: Sequence[tuple[IntArray, Array]], n_items: int) -> "Links":
        """Add up couples of items, of shape (m, 2), with weights that are negative for "far"."""
        matrix = sparse.csr_array((n_items, n_items))
        for items, weights in couples:
            matrix = matrix + sparse.csr_array((weights, tuple(items.T)), matrix.shape)
        return cls(matrix + matrix.T)

    def agreement(
        self, features: Sequence[Array], scales: Sequence[Array]
    ) -> tuple[list[Array], Blocks]:
        """The frames and the blocks."""
        ends = np.cumsum([len(X) for X in features])
        rows = [slice(end - len(X), end) for end, X in zip(ends, features, strict=True)]
        blocks = {}
        for u, v in combinations_with_replacement(range(len(features)), 2):
            if (part := self.matrix[rows[u], rows[v]]).nnz:
                blocks[u, v] = features[u].T @ (part @ features[v]) * np.outer(scales[u], scales[v])
        return [np.eye(X.shape[1]) for X in features], blocks


Relevance = SharedLabels | Links
