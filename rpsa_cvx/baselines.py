"""The classical competitors of the two papers, behind the same interface. All need paired views,
except :class:`SemanticMatching`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import linalg, special
from sklearn import cross_decomposition
from sklearn.linear_model import LogisticRegression

from rpsa_cvx._utils.checks import Array, check_count, check_number
from rpsa_cvx.data.labels import Labels, labels_per_view
from rpsa_cvx.data.supervision import neighbor_triplets
from rpsa_cvx.data.views import Matrix, check_paired, to_dense
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.solving.solution import leading_columns

__all__ = [
    "BLM",
    "CCA",
    "GMLDA",
    "GMMFA",
    "PLS",
    "MultiviewCCA",
    "SemanticCorrelationMatching",
    "SemanticMatching",
]


class _Baseline(CommonSpaceEstimator):
    """An affine map per view, learnt from centred features whatever the preprocessing."""

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        raise NotImplementedError

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        check_paired(features, type(self).__name__)
        dense = [to_dense(X) for X in features]
        centred = [X - X.mean(axis=0) for X in dense]
        for v, X in enumerate(centred):
            if not X.any():
                raise ValueError(f"view {v} is constant over its {len(X)} sample(s)")
        self.projections_ = tuple(self._directions(centred, y))
        self.intercepts_ = tuple(
            -X.mean(axis=0) @ W for X, W in zip(dense, self.projections_, strict=True)
        )

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        intercept = leading_columns(self.intercepts_[v][None], n_components)
        return super()._embed(X, v, n_components, name) + intercept


@dataclass(eq=False, repr=False)
class CCA(_Baseline):
    """scikit-learn's ``CCA`` of two views. It fits only ``n_components``, up to their rank."""

    n_components: int | None = 10
    _: KW_ONLY
    max_iter: int = 2000
    tol: float = 1e-6

    _algorithm = cross_decomposition.CCA

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        if len(centred) != 2:
            raise ValueError(
                f"{type(self).__name__} needs two views, got {len(centred)}; try MultiviewCCA"
            )
        bases = [_row_space(X) for X in centred]
        rank = min(basis.shape[1] for basis in bases)
        # scikit-learn's test for an exhausted residual is absolute, so give it a unit scale.
        bases = [basis / X.std() for X, basis in zip(centred, bases, strict=True)]
        model = self._algorithm(
            min(self.n_components or rank, rank), scale=False, max_iter=self.max_iter, tol=self.tol
        )
        model.fit(centred[0] @ bases[0], centred[1] @ bases[1])
        self.n_iter_ = max(model.n_iter_, default=0)
        return [bases[0] @ model.x_rotations_, bases[1] @ model.y_rotations_]


@dataclass(eq=False, repr=False)
class PLS(CCA):
    """scikit-learn's ``PLSCanonical`` of two views, fitted as :class:`CCA` is."""

    _algorithm = cross_decomposition.PLSCanonical


@dataclass(eq=False, repr=False)
class _Eigenproblem(_Baseline):
    r"""Generalised multi-view analysis (Sharma et al., CVPR 2012).

    .. math::

        \max_w \sum_v w_v' A_v w_v + \alpha \sum_{u \ne v} w_u' Z_u' Z_v w_v
        \quad \text{subject to} \quad \sum_v w_v' B_v w_v = 1

    A method is a choice of A, B and the exemplars Z.
    """

    n_components: int | None = 10

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        """A, B and ``sqrt(alpha) Z`` of one view."""
        raise NotImplementedError

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        bases = [_row_space(X) for X in centred]
        terms = [self._terms(X @ basis, y) for X, basis in zip(centred, bases, strict=True)]
        A, B, Z = zip(*terms, strict=True)
        objective = np.block(
            [[A[u] if u == v else Z[u].T @ Z[v] for v in range(len(Z))] for u in range(len(Z))]
        )
        vectors = linalg.eigh(objective, linalg.block_diag(*B))[1][:, ::-1]
        blocks = np.split(vectors, np.cumsum([len(part) for part in B])[:-1])
        directions = [basis @ block for basis, block in zip(bases, blocks, strict=True)]
        stacked = np.vstack(directions)  # fix the signs, which a decomposition leaves open
        signs = np.sign(stacked[abs(stacked).argmax(axis=0), np.arange(len(vectors))])
        return [W * signs for W in directions]


@dataclass(eq=False, repr=False, kw_only=True)
class MultiviewCCA(_Eigenproblem):
    """CCA of any number of views. ``ridge`` times its mean eigenvalue is added to a covariance."""

    ridge: float = 0.1

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        B = _regularized(_scatter(X), X, self.ridge)
        return np.zeros_like(B), B, X / np.sqrt(len(X))


@dataclass(eq=False, repr=False)
class BLM(_Eigenproblem):
    """The bilinear model (Tenenbaum and Freeman): principal axes of the views side by side."""

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        return _scatter(X), np.eye(X.shape[1]), X / np.sqrt(len(X))


@dataclass(eq=False, repr=False, kw_only=True)
class GMLDA(_Eigenproblem):
    """Generalised multi-view LDA: between-class over within-class scatter in each view.

    ``alpha`` weighs the agreement of the views' class means; ``ridge`` is as for
    :class:`MultiviewCCA`.
    """

    alpha: float = 10.0
    ridge: float = 0.1

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        classes = _classes(y, [len(X)], self)[0]
        members = classes.indicator().astype(np.float64)
        means = (members.T @ X / np.maximum(members.sum(axis=0), 1)[:, None])[classes.codes]
        within = _regularized(_scatter(X - means), X, self.ridge)
        return _scatter(means), within, means * np.sqrt(check_number(self.alpha, "alpha") / len(X))


@dataclass(eq=False, repr=False, kw_only=True)
class GMMFA(_Eigenproblem):
    """Generalised multi-view marginal Fisher analysis.

    It compares the scatter towards each item's ``n_neighbors`` nearest items of other classes
    with that towards as many of its own. ``alpha`` weighs the agreement of paired items;
    ``ridge`` is as for :class:`MultiviewCCA`.
    """

    n_neighbors: int = 10
    alpha: float = 10.0
    ridge: float = 0.1

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        classes, k = _classes(y, [len(X)], self), check_count(self.n_neighbors, "n_neighbors")
        anchor, same, other = neighbor_triplets([X], classes, (0, 0, k, 0)).rows.T
        if not len(anchor):
            raise ValueError("GMMFA needs a class of two or more items, and a second class")
        within = _regularized(_scatter(X[anchor] - X[same]), X, self.ridge)
        exemplars = X * np.sqrt(check_number(self.alpha, "alpha") / len(X))
        return _scatter(X[anchor] - X[other]), within, exemplars


@dataclass(eq=False, repr=False, kw_only=True)
class SemanticMatching(CommonSpaceEstimator):
    """Class probabilities from a logistic regression per view (Rasiwasia et al., 2010).

    They are centred, so that their cosine is their correlation. There is one dimension per class,
    whatever ``n_components``. ``C`` is that of scikit-learn's ``LogisticRegression``.
    """

    C: float = 1.0

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        labels = _classes(y, [X.shape[0] for X in features], self)
        present = [np.unique(classes.codes) for classes in labels]
        if not all(np.array_equal(present[0], codes) for codes in present):
            raise ValueError(f"{type(self).__name__} needs every class in every view")
        projections, intercepts = [], []
        for X, classes in zip(features, labels, strict=True):
            model = LogisticRegression(C=self.C, max_iter=2000).fit(X, classes.codes)
            # With two classes scikit-learn leaves out the first, whose score is zero.
            missing = len(model.classes_) - len(model.coef_)
            projections.append(np.pad(model.coef_.T, ((0, 0), (missing, 0))))
            intercepts.append(np.pad(model.intercept_, (missing, 0)))
        self.projections_, self.intercepts_ = tuple(projections), tuple(intercepts)

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        scores = super()._embed(X, v, None, name) + self.intercepts_[v]
        return special.softmax(scores, axis=1) - 1 / scores.shape[1]


@dataclass(eq=False, repr=False, kw_only=True)
class SemanticCorrelationMatching(SemanticMatching):
    """:class:`SemanticMatching` on the first ``n_correlations`` components of multi-view CCA."""

    n_correlations: int = 10
    ridge: float = 0.1

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        k = check_count(self.n_correlations, "n_correlations")
        cca = MultiviewCCA(k, preprocessing=None, ridge=self.ridge)
        super()._learn(cca.fit_transform(features), y)
        # Two affine maps in a row are one.
        slopes = self.projections_
        self.projections_ = tuple(
            leading_columns(cca.projections_[v], k) @ slope for v, slope in enumerate(slopes)
        )
        self.intercepts_ = tuple(
            leading_columns(cca.intercepts_[v][None], k)[0] @ slope + self.intercepts_[v]
            for v, slope in enumerate(slopes)
        )


def _classes(y: Any, lengths: list[int], method: CommonSpaceEstimator) -> list[Labels]:
    labels = labels_per_view(y, lengths)
    if labels[0].multiple:
        raise ValueError(f"{type(method).__name__} needs one class per item, but y has label sets")
    return labels


def _row_space(X: Array) -> Array:
    """An orthonormal basis, in which wide or rank-deficient views cost only their rank."""
    return linalg.orth(X.T)


def _scatter(X: Array) -> Array:
    return X.T @ X / len(X)


def _regularized(scatter: Array, X: Array, ridge: float) -> Array:
    """Add ``ridge`` times the mean variance of X's columns to the diagonal."""
    level = check_number(ridge, "ridge", positive=True) * np.mean(X**2)
    return scatter + level * np.eye(len(scatter))
