"""``RPSACV`` and ``LCFSCV``, which choose their settings by cross-validation."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx._utils.checks import Array, IntArray, check_choice, check_count, check_number, warn
from rpsa_cvx.baselines import NoLearning
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.rpsa.estimator import RPSA, SupervisedRPSA
from rpsa_cvx.tuning import candidates
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.paths import sized
from rpsa_cvx.tuning.screen import screen
from rpsa_cvx.tuning.validation import Validation, is_among


@dataclass(eq=False, repr=False, kw_only=True)
class SelfTuning(BaseEstimator):
    """The base of :class:`RPSACV` and :class:`LCFSCV`.

    The search first screens scalings, kernels and canonical coordinates with no convex solve. It
    then fits the best of them, and the plain default, along warm-started paths. The winner is
    fitted again to all the rows. Methods such as ``transform`` and ``save`` are that model's.

    Parameters
    ----------
    cv : int
        The number of folds.
    hold_out : {"items", "classes", "triplets"}, or a list of views
        What will be new when the model is used: other items of the same classes, whole classes
        such as unseen people, or further triplets about the same items. A list names the
        unpaired views whose items will be new. See :class:`~rpsa_cvx.model_selection.ItemKFold`.
    measure : function or "fusion", optional
        A retrieval measure of :mod:`rpsa_cvx.metrics`, by default ``mean_average_precision``.
        ``"fusion"`` is for a model whose ``fuse`` will be used: each fused item queries the others.
        Triplets are scored by their weighted accuracy, and ratings and measurements by their rank
        correlation.
    preprocessing : {"auto", "standardize"}
        The scaling of each column. The search also tries ``"scale"``, which has one factor a view.
    kernels : bool
        Whether to try kernels and class coordinates. Without them the model has a ``linear_map``.
    max_time : float, optional
        Seconds for the search, which then takes the best so far. The last fit comes on top.
    max_items : int
        With labels or pairs, the search uses a sample of about this many items a view.
    n_jobs : int, optional
        As for joblib, whose backend may be Dask.
    progress : bool
        Show a bar for the search and for the last fit.
    tol : float
        The duality gap of the last fit.
    targets : {"auto", "classes", "values"}
        As for :class:`LCFS`. Give ``"values"`` for measurements in whole numbers.
    class_weight, unmatched, unlabeled, random_state
        As for the other estimators. ``random_state`` is a whole number, and also draws the folds.

    Attributes
    ----------
    best_estimator_ : SupervisedRPSA, RPSA or LCFS
    best_params_ : dict
        The settings that the search gave it.
    best_score_ : float
        Its mean score over the folds. It won the search, so this flatters it a little.
    cv_results_ : dict of lists
        One entry per candidate, ready for ``pandas.DataFrame``. Those whose ``stage`` is
        ``"screen"`` are the coordinates alone. Settings that were dropped after the first fold have
        NaN for the other folds, and for the mean.
    metric_ : str
    solution_ : Solution
    """

    cv: int = 3
    hold_out: Any = "items"
    measure: Any = None
    preprocessing: str = "auto"
    kernels: bool = True
    max_time: float | None = None
    max_items: int = 3000
    n_jobs: int | None = None
    progress: bool = False
    tol: float = 1e-3
    targets: str = "auto"
    class_weight: Any = None
    unmatched: str = "error"
    unlabeled: Any = None
    random_state: int = 0

    _tuned: ClassVar[type]
    _search: ClassVar[Any]

    def fit(
        self,
        views: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        weights: Any = None,
    ) -> Self:
        """Choose the settings, and fit. Give ``y``, triplets, or for pairs the views alone."""
        given = {"triplets": triplets, "pairs": pairs, "weights": weights}
        return self.fit_task(Task.of(self, views, y, sample_weight, **given))

    def fit_task(self, task: Task, screened: Validation | None = None) -> Self:
        """Fit to a task, going on from a validation that has screened it already.

        :meta private:
        """
        model = self._model(task)
        validation = screened or self.screened(task)
        self._search(validation, task, model)
        best = candidates.winner(validation)
        if validation.ran_out:
            best = best or validation.best("screen")
            warn(f"max_time={self.max_time:g} ended the search early, so it tried fewer settings")
        elif best is None:
            raise validation.failure()
        elif edges := " and ".join(candidates.at_an_edge(validation, best)):
            warn(f"{edges} is at the edge of its grid, so a value beyond it may do better")
        self.best_params_ = sized(best.settings, task) if best else {}
        self.best_score_, self.cv_results_ = best.mean if best else np.nan, _table(validation)
        del validation  # its folds hold features
        model.set_params(**self.best_params_, progress=self.progress)
        self.best_estimator_ = model._fit(task.prepare(model))
        self.solution_, self.metric_ = model.solution_, model.metric
        return self

    def validation(self, task: Task) -> Validation:
        """Draw the folds, and start the clock.

        :meta private:
        """
        check_choice(self.preprocessing, "preprocessing", ("auto", "standardize"))
        if self.max_time is not None:
            check_number(self.max_time, "max_time", positive=True)
        cv, most = check_count(self.cv, "cv", minimum=2), check_count(self.max_items, "max_items")
        folds = task.folds(cv, self.hold_out, self.random_state, most)
        return Validation(folds, self.max_time, self.n_jobs, self.progress)

    def screened(self, task: Task) -> Validation:
        """A validation whose candidates are the feature maps, with no convex solve.

        :meta private:
        """
        validation = self.validation(task)
        screen(validation, task, self.preprocessing, self.kernels, self.random_state)
        return validation

    def transform(self, views: Any, n_components: int | None = None) -> list[Array]:
        """Embed each view."""
        return self._fitted.transform(views, n_components)

    def fit_transform(self, views: Any, y: Any = None, **supervision: Any) -> list[Array]:
        """Fit, and embed the training rows."""
        return self.fit(views, y, **supervision).transform(views)

    def transform_view(self, X: Any, view: int | str, n_components: int | None = None) -> Array:
        """Embed rows of one view."""
        return self._fitted.transform_view(X, view, n_components)

    def fuse(self, views: Any, n_components: int | None = None) -> Array:
        """One feature vector per item."""
        return self._fitted.fuse(views, n_components)

    def retrieve(self, *arguments: Any, **options: Any) -> tuple[IntArray, Array]:
        """Find the gallery rows nearest to each query, by the distance that was chosen."""
        return self._fitted.retrieve(*arguments, **options)

    def score(self, views: Any, y: Any = None, *arguments: Any, **options: Any) -> float:
        """The mAP or the rank correlation, by the distance that was chosen."""
        return self._fitted.score(views, y, *arguments, **options)

    def linear_map(self, view: int | str, n_components: int | None = None) -> tuple[Array, Array]:
        """A view's weight and bias, unless a kernel was chosen."""
        return self._fitted.linear_map(view, n_components)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save ``best_estimator_``, which is what ``load_model`` then returns."""
        self._fitted.save(path)

    @property
    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _passed_on(self) -> dict[str, Any]:
        names = "preprocessing", "tol", "class_weight", "unmatched", "unlabeled", "random_state"
        return {name: getattr(self, name) for name in names}

    def _model(self, task: Task) -> Any:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._tuned())


@dataclass(eq=False, repr=False, kw_only=True)
class RPSACV(SelfTuning):
    """RPSA that chooses its scaling, kernel, coordinates, prior, gammas, components and distance.

    Its parameters and attributes are those of :class:`~rpsa_cvx.tuning.estimators.SelfTuning`.

    Examples
    --------
    >>> from rpsa_cvx import datasets
    >>> views, y = datasets.make_toy().subset()
    >>> model = RPSACV(kernels=False).fit(views, y)
    >>> model.solution_.converged, model.best_score_ > 0.8
    (True, True)
    """

    _tuned, _search = SupervisedRPSA, staticmethod(candidates.search_rpsa)

    def _model(self, task: Task) -> Any:
        if task.study.given:
            if self.class_weight is not None:
                raise ValueError("class_weight goes with labels; give triplets their own weights")
            return RPSA(**self._passed_on())
        if task.study.is_measured:
            raise ValueError(
                "y holds measurements: use LCFSCV, or give triplets=AllTriplets.graded(y); if "
                "they are classes, give them as text"
            )
        model = SupervisedRPSA(**self._passed_on())
        model._check_labels(task.study)
        return model


@dataclass(eq=False, repr=False, kw_only=True)
class LCFSCV(SelfTuning):
    """LCFS that chooses its scaling, kernel, coordinates, lambdas, components and distance.

    Its parameters and attributes are those of :class:`~rpsa_cvx.tuning.estimators.SelfTuning`.
    """

    _tuned, _search = LCFS, staticmethod(candidates.search_lcfs)

    def _model(self, task: Task) -> Any:
        if task.study.given or task.study.y is None or not task.study.paired:
            raise ValueError(
                "LCFS regresses paired views on their labels; RPSACV takes pairs and triplets"
            )
        return LCFS(
            **self._passed_on(), targets="values" if task.study.is_measured else self.targets
        )


@dataclass(eq=False, repr=False, kw_only=True)
class CoordinatesAlone(SelfTuning):
    """The screen's best kernel and coordinates with no convex solve, to show what a solve adds."""

    _tuned = NoLearning

    def fit_task(self, task: Task, screened: Validation | None = None) -> Self:
        """Fit to a task, going on from a validation that has screened it already."""
        validation = screened or self.screened(task)
        if (best := validation.best("screen")) is None:
            raise validation.failure()
        settings: Any = best.settings | {"random_state": self.random_state}
        self.best_estimator_ = NoLearning(**settings)._fit(task.prepare(task.reader(**settings)))
        self.best_params_ = best.settings
        return self


def _table(validation: Validation) -> dict[str, list[Any]]:
    dropped = [own for own in validation.trials if not is_among(own, validation.candidates)]
    tried = validation.candidates + dropped
    scores = np.full((len(tried), len(validation.folds)), np.nan)
    for row, candidate in zip(scores, tried, strict=True):
        row[: len(candidate.scores)] = candidate.scores
    return {
        "stage": [candidate.stage for candidate in tried],
        "params": [candidate.settings for candidate in tried],
        "mean_test_score": scores.mean(axis=1).tolist(),
        "std_test_score": scores.std(axis=1).tolist(),
        **{f"split{k}_test_score": column.tolist() for k, column in enumerate(scores.T)},
    }
