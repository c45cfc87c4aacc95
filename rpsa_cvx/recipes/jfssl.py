"""Joint feature selection and subspace learning (Wang, He, Wang, Wang and Tan, TPAMI 2016)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from sklearn.neighbors import kneighbors_graph

from rpsa_cvx import LCFS, LCFSProblem, variants
from rpsa_cvx._utils.checks import Array, check_count, check_number
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.estimator import Training
from rpsa_cvx.model.base import Sum


@dataclass(eq=False, repr=False, kw_only=True)
class JFSSL(LCFS):
    """LCFS with a graph over all views' items in place of the trace norm.

    With z the embedded rows of all views, unlabelled ones too, minimise ::

        1/2 sum_v |X_v U_v - Y|^2  +  lambda1 sum_v |U_v|_21
                                   +  lambda2 / 2 sum_edges w |z_i - z_j|^2

    An edge of weight 1 joins two items of different views for each class that they share, and an
    unlabelled item's rows with each other. Within a view, an edge of weight ``beta`` joins near
    neighbours; the paper weights those by a Gaussian of their distance.

    Parameters
    ----------
    lambda1, lambda2 : float
        The weights of the l21 norms and of the graph.
    beta : float
        The weight of an edge within a view.
    n_neighbors : int
        Each row has such an edge to this many of its nearest rows.
    """

    beta: float = 1.0
    n_neighbors: int = 10

    def formulate(self, training: Training) -> LCFSProblem:
        """The objective above."""
        graph = _quadratic(self._laplacian_form(training))
        penalty = self.lambda1 * Sum.of(self.regularizer or variants.l21_rows)
        penalty += self.lambda2 * graph
        return super().formulate(training).replace(lambda1=1.0, lambda2=0.0, regularizer=penalty)

    def _laplacian_form(self, training: Training) -> Array:
        """``X' L X`` for the graph's Laplacian L, with the views on the diagonal of X."""
        views = [to_dense(X) for X in training.features]
        blocks = [[np.zeros((X.shape[1], Z.shape[1])) for Z in views] for X in views]
        for v, X in enumerate(views):
            k = min(check_count(self.n_neighbors, "n_neighbors"), len(X) - 1)
            near = kneighbors_graph(X, k)
            blocks[v][v] += (
                check_number(self.beta, "beta") * X.T @ (laplacian(near.maximum(near.T)) @ X)
            )
        members = [
            sparse.csr_array(y.codes)
            if y.multiple
            else sparse.eye_array(len(y.classes), format="csr")[y.codes]
            for y in training.labels
        ]
        for u, v in combinations(range(len(views)), 2):
            blocks[u][v] -= (members[u].T @ views[u]).T @ (members[v].T @ views[v])
            blocks[v][u] = blocks[u][v].T
            for own, other in ((u, v), (v, u)):
                degrees = members[own] @ members[other].sum(axis=0)
                blocks[own][own] += views[own].T * degrees @ views[own]
        return np.block(blocks)


def _quadratic(Q: Array) -> variants.ProxTerm:
    """``1/2 tr(U' Q U) = 1/2 |R U|^2``. Q is factorised with a unit diagonal, so that a direction
    is dropped only if it is zero but for rounding, whatever the units of the features.
    """
    units = np.sqrt(np.where(Q.diagonal() > 0, Q.diagonal(), 1.0))[:, None]
    values, vectors = np.linalg.eigh(Q / units / units.T)
    kept = values > len(Q) * EPSILON * values[-1]
    values, vectors = values[kept, None], vectors[:, kept]
    R = np.sqrt(values) * (vectors * units).T
    _, roots, right = np.linalg.svd(R, full_matrices=False)
    squares = roots[:, None] ** 2

    def conjugate(Y: Array) -> float:
        inside = vectors.T @ (Y / units)
        in_range = np.linalg.norm(Y / units - vectors @ inside) <= 1e-9 * np.linalg.norm(Y / units)
        return float(np.sum(inside**2 / values)) / 2 if in_range else np.inf

    return variants.ProxTerm(
        value=lambda U: np.sum((R @ U) ** 2) / 2,
        prox=lambda V, t: V - right.T @ (t * squares / (1 + t * squares) * (right @ V)),
        conjugate=conjugate,
        cvxpy=lambda U: cp.sum_squares(R @ cp.vstack(U)) / 2,
        name="graph",
    )
