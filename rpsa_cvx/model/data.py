"""What a term may see of the problem that it is part of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, IntArray, check_count
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import Matrix, to_dense


@dataclass(frozen=True, eq=False)
class Model:
    """The data of a problem, for a term that has a parameter named ``model``.

    Its methods take the variable as a cvxpy expression or as a NumPy array. An estimator makes a
    new model at each fit, so in a search a term sees only its fold's rows.

    Attributes
    ----------
    views : list of arrays of shape (n_v, d_v)
        The rows that the problem is stated on: in an estimator, after preprocessing.
    prior : array of shape (D, D), or None
        RPSA's prior.
    Y : array of shape (n, c), or None
        LCFS's targets.
    y : array of shape (N,), or None
        Each item's label, with the items numbered through the views. Where items have several
        labels it is a 0/1 matrix with a row for each item. An unlabelled item has a row of zeros,
        -1 if the classes are other numbers, or else ``None``.

    Examples
    --------
    >>> model = Model([np.array([[1.0], [3.0]]), np.array([[2.0]])])
    >>> A = np.array([[1.0, 0.5], [0.5, 2.0]])
    >>> model.block(A, 0, 1)
    array([[0.5]])
    >>> model.distances(A, Pairs([[0, 1]], views=(0, 0)))
    array([4.])
    """

    views: Sequence[Matrix]
    prior: Array | None = None
    Y: Array | None = None
    y: Any = None
    supervision: Comparisons | None = field(default=None, repr=False)
    row_weights: Array | None = field(default=None, repr=False)

    @cached_property
    def comparisons(self) -> IntArray:
        """RPSA's items (a, b, c, d) for each margin ``d(c, d) - d(a, b)``, shape (K, 4).

        They are numbered through the views. A triplet (i, j, k) is the row (i, j, i, k).
        """
        if self.supervision is None:
            raise ValueError("only RPSA has comparisons")
        rows = self.supervision.listed()
        return np.hstack([rows.near, rows.far])

    @cached_property
    def weights(self) -> Array | None:
        """The weight of each of RPSA's comparisons, shape (K,), or those of LCFS's rows."""
        return self.row_weights if self.supervision is None else self.supervision.listed().weights

    @property
    def order(self) -> int:
        """D, the number of columns of all views together."""
        return sum(X.shape[1] for X in self.views)

    def columns(self, view: int) -> slice:
        """A view's place among the D rows of A, or of LCFS's U stacked."""
        if check_count(view, "view", minimum=0) >= len(self.views):
            raise ValueError(
                f"a term refers to view {view}, but the views are numbered 0 to "
                f"{len(self.views) - 1}"
            )
        edges = np.cumsum([0, *(X.shape[1] for X in self.views)]).tolist()
        return slice(*list(pairwise(edges))[view])

    def per_view(self, x: Any) -> list[Any]:
        """Cut the D rows of A, or of LCFS's U stacked, into each view's own."""
        return [x[self.columns(v)] for v in range(len(self.views))]

    def block(self, A: Any, view: int, other: int | None = None) -> Any:
        """The block ``W_view W_other'`` of A. By default it is the view's own, on the diagonal."""
        return A[self.columns(view), self.columns(view if other is None else other)]

    def distances(self, A: Any, pairs: Any) -> Any:
        """The squared distance in the common space (Eq. 5) of each of some :class:`Pairs`."""
        lengths = [X.shape[0] for X in self.views]
        first, second = Pairs.coerce(pairs, lengths).indices(lengths).T
        items = sparse.block_diag([sparse.coo_array(X) for X in self.views], format="csr")
        apart = to_dense(items[first] - items[second])
        if isinstance(A, np.ndarray):
            return np.sum((apart @ A) * apart, axis=1)
        return cp.sum(cp.multiply(apart @ A, apart), axis=1)

    def inner_products(self, A: Any, view: int, other: int | None = None) -> Any:
        """The inner products of two views' embedded rows, shape (n_view, n_other).

        RPSA's embedding is not linear in A, but these are.
        """
        other = view if other is None else other
        return (
            to_dense(self.views[view]) @ self.block(A, view, other) @ to_dense(self.views[other]).T
        )

    def embedded(self, U: Any) -> list[Any]:
        """LCFS's embedded rows ``X_v U_v`` for each view, from the list of U or from U stacked."""
        parts = U if isinstance(U, list) else self.per_view(U)
        return [X @ part for X, part in zip(self.views, parts, strict=True)]
