"""The classical competitors of the two papers, behind the same interface. All need paired views,
except :class:`SemanticMatching`.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import linalg, special
from sklearn import cross_decomposition
from sklearn.linear_model import LogisticRegression

from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_number, warn
from rpsa_cvx.data.labels import Labels
from rpsa_cvx.data.study import Study, match, without_label_columns
from rpsa_cvx.data.supervision import neighbor_triplets
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.estimator import CommonSpaceEstimator, Training
from rpsa_cvx.estimator.features import SUPERVISED
from rpsa_cvx.estimator.preprocessing import check_centred_size
from rpsa_cvx.solving.solution import leading_columns

# Those that take any two views. NoLearning needs views with the same features.
__all__ = [
    "BLM",
    "CCA",
    "GMLDA",
    "GMMFA",
    "PLS",
    "MultiviewCCA",
    "Procrustes",
    "RidgeRegression",
    "SemanticCorrelationMatching",
    "SemanticMatching",
]


@dataclass(eq=False, repr=False, kw_only=True)
class NoLearning(CommonSpaceEstimator):
    """Compare the features as they are, which needs the same features in every view.

    By default nothing is even centred. With ``coordinates="canonical"`` it takes any views, and
    shows what the kernel and the coordinates achieve with no convex problem behind them.
    """

    preprocessing: Any = None

    _reads_labels = False

    @property
    def _needs_same_features(self) -> bool:
        return True

    def _match(self, views: Any, y: Any, sample_weight: Any = None, **options: Any) -> Study:
        if self.coordinates in SUPERVISED:
            return super()._match(views, y)
        return match(without_label_columns(views, y), unmatched=self.unmatched, paired=False)

    def _learn(self, training: Training) -> None:
        self.projections_ = (None,) * len(training.features)  # type: ignore[assignment]

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        return leading_columns(self.feature_maps_[v].embed(X, None, name), n_components)


class _Baseline(CommonSpaceEstimator):
    """An affine map per view, learnt from centred features whatever the preprocessing."""

    _reads_labels: ClassVar[bool] = False

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        raise NotImplementedError

    def _usable(self, study: Study) -> Study:
        study = study.only_complete()
        return study.only_labeled() if self._reads_labels else study

    def _learn(self, training: Training) -> None:
        features, y = training.features, None
        training.study.check_paired(f"fits of {type(self).__name__}")
        if self._reads_labels:
            y = _classes(training, self)[0]
        check_centred_size(features)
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
    """scikit-learn's ``CCA`` of two views. It fits only ``n_components``, up to their rank.

    Parameters
    ----------
    max_iter, tol
        When the iteration for each component stops, as in scikit-learn.
    """

    n_components: int | None = 10
    _: KW_ONLY
    preprocessing: Any = "standardize"  # here a scaling only weights the components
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
        self._warn_if_underdetermined([basis.shape[1] for basis in bases], len(centred[0]))
        # scikit-learn's test for an exhausted residual is absolute, so give it a unit scale.
        scales = [X[:, np.ptp(X, axis=0) > 0].std() for X in centred]
        bases = [basis / scale for basis, scale in zip(bases, scales, strict=True)]
        model = self._algorithm(
            min(self.n_components or rank, rank), scale=False, max_iter=self.max_iter, tol=self.tol
        )
        first, second = centred[0] @ bases[0], centred[1] @ bases[1]
        if _uncorrelated(first, second):
            self.n_iter_ = 0
            return _no_directions(centred)
        model.fit(first, second)
        self.n_iter_ = max(model.n_iter_, default=0)
        return [bases[0] @ model.x_rotations_, bases[1] @ model.y_rotations_]

    def _warn_if_underdetermined(self, ranks: list[int], n: int) -> None:
        # Centred rows span n - 1 dimensions, and two subspaces that overfill them must overlap.
        if sum(ranks) > n:
            warn(
                f"CCA has more features than items (views of rank {ranks[0]} and {ranks[1]}, and "
                f"{n} items), so many directions have a correlation of 1 and its choice among "
                "them is arbitrary; use MultiviewCCA, which has a ridge, or coordinates='pca'"
            )


@dataclass(eq=False, repr=False, kw_only=True)
class PLS(CCA):
    """scikit-learn's ``PLSCanonical`` of two views, fitted as :class:`CCA` is."""

    preprocessing: Any = "auto"

    _algorithm = cross_decomposition.PLSCanonical

    def _warn_if_underdetermined(self, ranks: list[int], n: int) -> None:
        """Covariances, unlike correlations, do not tie in wide views."""


@dataclass(eq=False, repr=False, kw_only=True)
class RidgeRegression(_Baseline):
    """Predict the features of the view ``target`` from each other view, and compare them there.

    The common space is turned to the target's principal axes.

    Parameters
    ----------
    target : int
        The number of the view to predict, by default the last.
    ridge : float
        As for :class:`MultiviewCCA`.
    """

    ridge: float = 0.1
    target: int = -1

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        check_choice(self.target, "target", range(-len(centred), len(centred)))
        target = self.target % len(centred)
        directions = [_row_space(X) for X in centred]
        goal = centred[target] @ directions[target]
        for v, X in enumerate(centred):
            if v != target:
                scores = X @ directions[v]
                covariance = _regularized(_scatter(scores), scores, self.ridge)
                directions[v] = directions[v] @ linalg.solve(covariance, scores.T @ goal / len(X))
        return directions


@dataclass(eq=False, repr=False)
class Procrustes(_Baseline):
    """Rotate the views onto each other, without stretching them (Schoenemann, 1966).

    Each view is rotated onto the first. The dimensions come in order of decreasing agreement,
    and those in which the training rows do not agree at all are left out.
    """

    def _directions(self, centred: list[Array], y: Any) -> list[Array]:
        if len(centred) < 2:
            raise ValueError("Procrustes needs two or more views, got 1")
        bases = [_row_space(X) for X in centred]
        first, *others = (X @ basis for X, basis in zip(centred, bases, strict=True))
        crosses = [scores.T @ first for scores in others]
        if all(_uncorrelated(scores, first) for scores in others):
            return _no_directions(centred)
        axes = _row_space(np.vstack(crosses))
        rotations = [axes]
        for cross in crosses:
            left, values, right = linalg.svd(cross @ axes, full_matrices=False)
            rotations.append(left * (values > 1e-12 * values[0]) @ right)
        return [basis @ rotation for basis, rotation in zip(bases, rotations, strict=True)]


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
    """CCA of any number of views.

    Parameters
    ----------
    ridge : float
        This multiple of a covariance's mean eigenvalue is added to each of its eigenvalues.
    """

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

    Parameters
    ----------
    alpha : float
        The weight of the agreement of the views' class means.
    ridge : float
        As for :class:`MultiviewCCA`.
    """

    alpha: float = 10.0
    ridge: float = 0.1

    _reads_labels = True

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        members = y.indicator().astype(np.float64)
        means = (members.T @ X / np.maximum(members.sum(axis=0), 1)[:, None])[y.codes]
        within = _regularized(_scatter(X - means), X, self.ridge)
        return _scatter(means), within, means * np.sqrt(check_number(self.alpha, "alpha") / len(X))


@dataclass(eq=False, repr=False, kw_only=True)
class GMMFA(_Eigenproblem):
    """Generalised multi-view marginal Fisher analysis.

    It compares the scatter towards each item's nearest items of other classes with that towards
    the nearest of its own.

    Parameters
    ----------
    n_neighbors : int
        How many of each kind are taken.
    alpha : float
        The weight of the agreement of paired items.
    ridge : float
        As for :class:`MultiviewCCA`.
    """

    n_neighbors: int = 10
    alpha: float = 10.0
    ridge: float = 0.1

    _reads_labels = True

    def _terms(self, X: Array, y: Any) -> tuple[Array, Array, Array]:
        k = check_count(self.n_neighbors, "n_neighbors")
        anchor, same, other = neighbor_triplets([X], y, (0, 0, k, 0)).rows.T
        if not len(anchor):
            raise ValueError("GMMFA needs a class of two or more items, and a second class")
        within = _regularized(_scatter(X[anchor] - X[same]), X, self.ridge)
        exemplars = X * np.sqrt(check_number(self.alpha, "alpha") / len(X))
        return _scatter(X[anchor] - X[other]), within, exemplars


@dataclass(eq=False, repr=False, kw_only=True)
class SemanticMatching(CommonSpaceEstimator):
    """Class probabilities from a logistic regression per view (Rasiwasia et al., 2010).

    They are centred, so that their cosine is their correlation. There is one dimension per class,
    whatever ``n_components``.

    Parameters
    ----------
    C : float
        The inverse of the weight of the regressions' squared-norm penalty.
    """

    C: float = 1.0

    _is_linear = False

    def _usable(self, study: Study) -> Study:
        return study.only_labeled()

    def _learn(self, training: Training) -> None:
        features, labels = training.features, _classes(training, self)
        present = [np.unique(classes.codes) for classes in labels]
        if not all(np.array_equal(present[0], codes) for codes in present):
            raise ValueError(f"{type(self).__name__} needs every class in every view")
        projections, intercepts = [], []
        for X, classes in zip(features, labels, strict=True):
            model = _logistic_regression(self.C).fit(X, classes.codes)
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
    """:class:`SemanticMatching` on the first components of multi-view CCA.

    Parameters
    ----------
    n_correlations : int
        How many components are kept.
    ridge : float
        As for :class:`MultiviewCCA`.
    """

    n_correlations: int = 10
    ridge: float = 0.1

    def _usable(self, study: Study) -> Study:
        return super()._usable(study).only_complete()

    def _learn(self, training: Training) -> None:
        training.study.check_paired(f"fits of {type(self).__name__}")
        k = check_count(self.n_correlations, "n_correlations")
        cca = MultiviewCCA(k, preprocessing=None, ridge=self.ridge)
        super()._learn(replace(training, features=cca.fit_transform(training.features)))
        # Two affine maps in a row are one.
        slopes = self.projections_
        self.projections_ = tuple(
            leading_columns(cca.projections_[v], k) @ slope for v, slope in enumerate(slopes)
        )
        self.intercepts_ = tuple(
            leading_columns(cca.intercepts_[v][None], k)[0] @ slope + self.intercepts_[v]
            for v, slope in enumerate(slopes)
        )


def _logistic_regression(C: float) -> LogisticRegression:
    model = LogisticRegression(max_iter=2000)
    C = C if np.inf == C else check_number(C, "C", positive=True)
    # scikit-learn 1.10 replaces C by its inverse, alpha.
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})


def _classes(training: Training, method: CommonSpaceEstimator) -> list[Labels]:
    if training.study.y is None:
        raise ValueError(f"y is required: {type(method).__name__} needs one label per item")
    labels = training.labels
    if labels[0].multiple:
        raise ValueError(f"{type(method).__name__} needs one class per item, but y has label sets")
    return labels


def _uncorrelated(X: Array, Y: Array) -> bool:
    """Whether the views' products are only rounding errors, which would pass for directions."""
    return bool(np.linalg.norm(X.T @ Y) <= 1e-14 * np.linalg.norm(X) * np.linalg.norm(Y))


def _no_directions(views: list[Array]) -> list[Array]:
    """Maps to zero, for views that do not correlate at all. The fit then warns of its collapse."""
    return [np.zeros((X.shape[1], 1)) for X in views]


def _row_space(X: Array) -> Array:
    """An orthonormal basis, in which wide or rank-deficient views cost only their rank."""
    return linalg.orth(X.T)


def _scatter(X: Array) -> Array:
    return X.T @ X / len(X)


def _regularized(scatter: Array, X: Array, ridge: float) -> Array:
    """Add ``ridge`` times the mean variance of X's columns to the diagonal."""
    level = check_number(ridge, "ridge", positive=True) * np.mean(X**2)
    return scatter + level * np.eye(len(scatter))
