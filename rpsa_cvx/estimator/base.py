"""What all estimators share: feature maps, one projection per view, retrieval and scoring."""

import os
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array, IntArray, check_choice, check_count, warn
from rpsa_cvx.data.columns import check_no_identifier, column_names, learnt_columns
from rpsa_cvx.data.comparisons import in_order_of
from rpsa_cvx.data.labels import check_classes, is_per_view
from rpsa_cvx.data.names import are_named, take_rows
from rpsa_cvx.data.study import Study, match, without_label_columns
from rpsa_cvx.data.views import (
    Matrix,
    Views,
    blank_rows,
    check_view,
    unpack_views,
    view_label,
    view_labels,
    view_position,
)
from rpsa_cvx.estimator.archive import write_model
from rpsa_cvx.estimator.features import SUPERVISED, FeatureSettings, with_offsets
from rpsa_cvx.estimator.graded import is_graded, measurement_correlation, rating_correlation
from rpsa_cvx.estimator.scoring import mean_against_gallery, mean_over_directions, scored_study
from rpsa_cvx.estimator.training import Training
from rpsa_cvx.solving.solution import leading_columns


# As dataclasses, estimators inherit parameters and still have the signatures scikit-learn reads.
@dataclass(eq=False, repr=False)
class CommonSpaceEstimator(BaseEstimator):
    """The base of all estimators. A subclass learns ``projections_`` from preprocessed features.

    Parameters
    ----------
    n_components : int, optional
        The dimensions to keep, by default all. It is applied by ``transform``, so changing it
        needs no new fit.
    preprocessing : {"auto", "standardize", "scale", "center", None}, or one per view
        ``"standardize"`` gives each of a view's d varying columns zero mean and variance 1/d.
        ``"auto"`` is the same, except that where most columns share a unit, as pixels do, it does
        not magnify those that hardly varied.
        ``"scale"`` centres the view, and scales it as a whole to a total variance of 1.
    kernel : {None, "rbf", "chi2", "linear", "precomputed"} or callable, or one per view
        A callable maps arrays of n and m rows to their n x m kernel.
    kernel_width : float, or one per view
        For ``"rbf"`` and ``"chi2"``, in units of the mean distance between training rows.
    n_landmarks : int, or one per view
        A kernel is exact up to this many training rows, and a Nystroem approximation above.
    random_state : int, numpy.random.Generator or None
        Draws landmarks and sampled triplets.
    coordinates : {None, "pca", "canonical", "classes"}
        A map after any kernel: to each view's principal axes, to the directions in which relevant
        items of different views agree, or to the probabilities of the classes, which is not linear.
        Sparse views stay sparse until then.
    n_coordinates : int, or one per view
        The most coordinates to keep.
    coordinate_ridge : float
        For canonical and class coordinates, this multiple of a view's mean variance is added to its
        covariance.
    coordinate_power : "auto" or float
        Each canonical direction is weighted by its agreement to this power. ``"auto"`` is 0.5 with
        classes, and 1 with pairs.
    offset : bool
        Give each view a constant feature, so that the views can be shifted against each other.
    metric : {"cosine", "euclidean"}
        The distance that ``retrieve`` and ``score`` use.
    unmatched : {"error", "drop", "keep"}
        What to do with a named item that some input lacks: refuse it, leave it out, or keep it with
        the views that it has. For the last two, a row of NaN counts as lacking.
    unlabeled : number or str, optional
        The label that marks a row as having none. Such rows still serve as pairs. By default it is
        -1, unless the only other label is +1. With NaN, -1 is a class.

    Attributes
    ----------
    projections_ : tuple of arrays
        For each view, from its preprocessed features to the common space.
    feature_maps_ : tuple of FeatureMap
    view_names_ : tuple of str, or None
    feature_names_ : tuple with each view's column names, or None for a view without any
    minus_one_is_class_ : bool, or None if the training labels did not tell
    """

    n_components: int | None = None
    _: KW_ONLY
    preprocessing: Any = "auto"
    kernel: Any = None
    kernel_width: Any = 1.0
    n_landmarks: Any = 500
    random_state: Any = 0
    coordinates: str | None = None
    n_coordinates: Any = 256
    coordinate_ridge: float = 0.1
    coordinate_power: Any = "auto"
    offset: bool = False
    metric: str = "cosine"
    unmatched: str = "error"
    unlabeled: Any = None

    _reads_labels: ClassVar[bool] = True
    _is_linear: ClassVar[bool] = True
    # With metadata routing, a Pipeline offers sample_weight=None to every score.
    __metadata_request__score: ClassVar[dict[str, Any]] = {"sample_weight": None}

    def fit(self, views: Any, y: Any = None) -> Self:
        """Learn the common space.

        Parameters
        ----------
        views : list or dict of arrays of shape (n_v, d_v), Views or Items
        y : labels of shape (n,) or (n, c), or a list with the labels of each view
            Without labels, row i of one view matches row i of the others, and no other row.
        """
        return self._fit(self._prepare(self._match(views, y)))

    def fit_transform(self, views: Any, y: Any = None, **supervision: Any) -> list[Array]:
        """Fit, and embed the training rows."""
        return self.fit(views, y, **supervision).transform(views)

    def transform(self, views: Any, n_components: int | None = None) -> list[Array]:
        """Embed each view: a list of arrays of shape (n_v, n_components)."""
        arrays, names = unpack_views(views)
        self._check_views(len(arrays), names)
        return [self.transform_view(X, v, n_components) for v, X in enumerate(arrays)]

    def transform_view(self, X: Any, view: int | str, n_components: int | None = None) -> Array:
        """Embed rows of one view, which is given by position or by name."""
        check_is_fitted(self)
        v = view_position(view, len(self.feature_maps_), self.view_names_)
        name = view_label(v, self.view_names_)
        X = learnt_columns(X, self.feature_names_[v], name)
        n_components = self.n_components if n_components is None else n_components
        blank = blank_rows(X) if self.unmatched != "error" else np.zeros(1, dtype=bool)
        if not blank.any():
            return self._embed(check_view(X, name), v, n_components, name)
        # A view that an item lacks stays a row of NaN.
        rows = np.flatnonzero(~blank)
        known = self._embed(check_view(take_rows(X, rows), name), v, n_components, name)
        embedded = np.full((len(blank), known.shape[1]), np.nan)
        embedded[rows] = known
        return embedded

    def fuse(self, views: Any, n_components: int | None = None) -> Array:
        """One feature vector per item: the sum of its embeddings in all views (Eq. 22).

        The items are in the order of the first view. If one lacks some views, the mean of those
        that it has stands in for each.
        """
        check_is_fitted(self)
        study = match(Views.pairing(views, self.unmatched))
        return study.fused(self._embed_study(study, n_components))

    def retrieve(
        self,
        queries: Any,
        gallery: Any,
        query_view: int | str,
        gallery_view: int | str | None,
        k: int = 10,
        metric: str | None = None,
        *,
        exclude_self: bool = False,
    ) -> tuple[IntArray, Array]:
        """Find the ``k`` gallery rows nearest to each query in the common space.

        Parameters
        ----------
        gallery_view : int, str or None
            ``None`` says that ``gallery`` is already embedded, as ``transform_view`` returns it.
        metric : "cosine" or "euclidean", optional
            By default the estimator's own.
        exclude_self : bool
            Query i is gallery row i, and does not retrieve itself.

        Returns
        -------
        indices, distances : arrays of shape (n_queries, k), nearest first
        """
        embedded = self.transform_view(queries, query_view)
        gallery = gallery if gallery_view is None else self.transform_view(gallery, gallery_view)
        return metrics.top_k(embedded, gallery, k, metric or self.metric, exclude_self=exclude_self)

    def score(
        self,
        views: Any,
        y: Any = None,
        metric: str | None = None,
        interpolation: str | None = None,
        *,
        gallery: tuple[Any, Any] | None = None,
    ) -> float:
        """The mAP of each view's rows as queries on each other view, averaged over directions.

        With one view, each row queries the others. Without labels only a row's counterpart is
        relevant, and the mAP is then the mean reciprocal rank. If ``y`` is
        ``AllTriplets.graded(ratings)``, or measurements for LCFS, the score is a rank correlation.

        Parameters
        ----------
        metric : "cosine" or "euclidean", optional
            By default the estimator's own.
        gallery : (views, y), optional
            Other rows to search, such as the training rows when only a few were held out.
        """
        measure, options = metrics.mean_average_precision, {"interpolation": interpolation}
        options["metric"] = metric or self.metric
        study = None if is_graded(y) else scored_study(self, views, y)
        if study is None or study.is_measured:
            if gallery is not None or interpolation is not None:
                raise ValueError("gallery and interpolation go with classes, not with ratings")
            if study is None:
                ratings = in_order_of(views, y, self.unmatched)
                return rating_correlation(self.transform(views), ratings, metric or self.metric)
            return measurement_correlation(self._embed_study(study), study, metric or self.metric)
        if gallery is None:
            return mean_over_directions(
                measure, self._embed_study(study), study.labels(), **options
            )
        queries, others = ((s, self._embed_study(s)) for s in (study, scored_study(self, *gallery)))
        return mean_against_gallery(measure, queries, others, **options)

    def linear_map(self, view: int | str, n_components: int | None = None) -> tuple[Array, Array]:
        """A view's ``weight`` and ``bias``: its raw rows X embed as ``X @ weight.T + bias``.

        Returns
        -------
        weight : array of shape (n_components, d_v), as ``torch.nn.Linear`` holds it
        bias : array of shape (n_components,)
        """
        check_is_fitted(self)
        v = view_position(view, len(self.feature_maps_), self.view_names_)
        own, name = self.feature_maps_[v], view_label(v, self.view_names_)
        if not self._is_linear or own.softmax or (own.kernel and own.kernel.kernel != "linear"):
            raise ValueError(f"{name} is not embedded linearly, so it has no weight and bias")
        # Steps of the size of each column's values lose no digits to the bias.
        steps = np.ones(own.n_columns)
        if own.before:
            steps = np.abs(own.before.mean) + 1 / np.where(
                own.before.factor > 0, own.before.factor, 1
            )
        probes = sparse.vstack(
            [sparse.csr_array((1, len(steps))), sparse.diags_array(steps)], "csr"
        )
        embedded = self._embed(probes, v, n_components or self.n_components, name)
        return np.ascontiguousarray((embedded[1:] - embedded[0]).T / steps), embedded[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one ``.npz`` file, which ``load_model`` reads."""
        check_is_fitted(self)
        write_model(self, path)

    def _learn(self, training: Training) -> None:
        raise NotImplementedError

    def _match(self, views: Any, y: Any, sample_weight: Any = None, **options: Any) -> Study:
        """Say which rows are one item, and which label and weight are its own."""
        arrays = unpack_views(views)[0]
        may_be_unpaired = is_per_view(y, arrays) and not are_named(arrays)
        if not (self._reads_labels or self.coordinates in SUPERVISED or may_be_unpaired):
            views, y = without_label_columns(views, y), None
        options = {"unmatched": self.unmatched, "unlabeled": self.unlabeled} | options
        study = match(views, y, sample_weight, **options)
        self._check_labels(study)
        return study

    def _check_labels(self, study: Study) -> None:
        if study.y is not None:
            check_classes(study.item_labels())

    def _usable(self, study: Study) -> Study:
        """The items that this method can learn from."""
        return study

    @property
    def _needs_same_features(self) -> bool:
        return False

    def _prepare(self, study: Study) -> Training:
        """Learn the feature maps, which leaves the estimator as it is."""
        study = self._usable(study)
        views, names, columns = checked_views(study)
        settings = FeatureSettings.of(self)
        maps, features = settings.learn(views, names, study, self._needs_same_features)
        return self._with_offsets(Training(features, maps, study, columns, study.given))

    def _with_offsets(self, training: Training, one_each: bool = False) -> Training:
        check_choice(self.offset, "offset", (False, True))
        if not self.offset:
            return training
        maps, features = with_offsets(training.maps, training.features, one_each)
        return replace(training, maps=maps, features=features)

    def _fit(self, training: Training, learn: Any = None) -> Self:
        check_choice(self.metric, "metric", metrics.METRICS)
        if self.n_components is not None:
            check_count(self.n_components, "n_components")
        (learn or self._learn)(training)
        self.minus_one_is_class_ = training.study.minus_one_is_class
        self.view_names_ = unpack_views(training.study.views)[1]
        self.feature_maps_, self.feature_names_ = tuple(training.maps), tuple(training.columns)
        self.projections_: tuple[Array, ...]
        if self.projections_[0] is not None and not training.maps[0].untouched:
            self._warn_if_collapsed(training)
        return self

    def _check_views(self, count: int, names: tuple[str, ...] | None) -> None:
        check_is_fitted(self)
        if count != len(self.feature_maps_):
            raise ValueError(
                f"expected {len(self.feature_maps_)} views, got {count}; "
                "transform_view embeds one view alone"
            )
        if names and self.view_names_ and names != self.view_names_:
            raise ValueError(f"the views are {names}, but {self.view_names_} were learnt")

    def _embed_study(self, study: Study, n_components: int | None = None) -> list[Array]:
        """The embeddings of the rows that a study uses, in the order of its items."""
        arrays, names = unpack_views(study.views)
        self._check_views(len(arrays), names)
        embedded = {
            v: self.transform_view(X, v, n_components)
            for v, X in enumerate(study.take(arrays))
            if len(study.rows[v])
        }
        none = np.empty((0, next(iter(embedded.values())).shape[1]))
        return [embedded.get(v, none) for v in range(len(arrays))]

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        own = self.feature_maps_[v]
        learnt = own.embed(X, leading_columns(self.projections_[v], n_components), name)
        if own.untouched and n_components is None:
            return np.hstack([learnt, own.remainder(X, name)])
        return learnt

    def _spreads(self, training: Training, rows: slice) -> Array:
        embedded = [X[rows] @ W for X, W in zip(training.features, self.projections_, strict=True)]
        # A view of one row collapses only onto the origin.
        return np.array([(np.ptp(Z, axis=0) if len(Z) > 1 else abs(Z)).max() for Z in embedded])

    def _collapsed_views(self, spreads: Array) -> IntArray:
        return np.flatnonzero(spreads <= 1e-12 * spreads.max())

    def _warn_if_collapsed(self, training: Training) -> None:
        collapsed = self._collapsed_views(self._spreads(training, slice(1000)))
        if len(collapsed):  # the first rows nearly always show that all is well
            collapsed = self._collapsed_views(self._spreads(training, slice(None)))
        if len(collapsed):
            names = " and ".join(view_label(int(v), self.view_names_) for v in collapsed)
            warn(
                f"the learnt map collapsed: all rows of {names} land on one point, so retrieval "
                "is at chance; weaken the penalties (gamma2, trace_penalty, lambda1, lambda2), "
                "and check that the features vary"
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        tags.input_tags.sparse = True
        return tags


def checked_views(study: Study) -> tuple[list[Matrix], list[str], list[tuple[str, ...] | None]]:
    """The rows in use, less any label column, with the views' names and their headings."""
    arrays, view_names = unpack_views(without_label_columns(study.views, study.y))
    names = view_labels(len(arrays), view_names)
    for X, name in zip(arrays, names, strict=True):
        check_no_identifier(X, name)
    views = [check_view(X, name) for X, name in zip(study.take(arrays), names, strict=True)]
    return views, names, [column_names(X) for X in arrays]
