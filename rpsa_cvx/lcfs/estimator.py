"""LCFS as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx.data.items import labels_of
from rpsa_cvx.data.labels import is_per_view
from rpsa_cvx.data.names import n_rows
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.views import Matrix, unpack_views, view_label, view_position
from rpsa_cvx.estimator import ConvexEstimator, Training
from rpsa_cvx.lcfs.formulation import RealTargets
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.solving.solution import Solution, leading_columns


@dataclass(eq=False, repr=False, kw_only=True)
class LCFS(ConvexEstimator):
    """Learning coupled feature spaces: regress each view on the labels, and select features.

    The common space has one dimension per column of the targets. With ``n_components`` it is
    rotated to the principal axes of the embedded training rows, and the first are kept.
    It also takes the parameters of :class:`~rpsa_cvx.estimator.CommonSpaceEstimator` and
    :class:`~rpsa_cvx.estimator.ConvexEstimator`.

    Parameters
    ----------
    lambda1 : float
        The weight of the l21 norms. The larger it is, the fewer features are kept.
    lambda2 : float
        The weight of the trace norm, which couples the views.
    coupling : {"concatenation", "difference"}
        Whether that norm is of the embedded views side by side, or of the difference of two.
    targets : {"auto", "classes", "values"}
        How to read one column of numbers. For ``"auto"``, whole numbers are classes, and a column
        with any fraction is a value to regress on. Give ``"values"`` for ages in whole years.

    Attributes
    ----------
    axes_ : array of shape (c, c)
        The principal axes, as columns.

    Examples
    --------
    >>> import pandas as pd
    >>> animals = pd.DataFrame({"legs": [2, 2, 4, 4], "age": [1, 3, 3, 1]})
    >>> model = LCFS().fit([animals, [[0.1], [0.0], [0.9], [1.0]]], ["hen", "hen", "cat", "cat"])
    >>> model.selected_features(0)
    ['legs']
    """

    lambda1: float = 0.05
    lambda2: float = 0.001
    coupling: str = "concatenation"
    targets: str = "auto"

    def selected_features(self, view: int | str, threshold: float = 1e-4) -> list[Any]:
        """The columns of a view that the model uses: their names if it had any, else positions.

        A column counts if its row of U is longer than ``threshold`` times the view's longest.
        ``"admm"`` makes unused rows exactly zero, but the other solvers only make them small.
        """
        check_is_fitted(self)
        v = view_position(view, len(self.projections_), self.view_names_)
        own = self.feature_maps_[v]
        if own.kernel or own.coordinates is not None:
            name, step = (
                view_label(v, self.view_names_),
                "a kernel" if own.kernel else "a change of coordinates",
            )
            raise ValueError(f"{name} went through {step}, which mixes all of its columns")
        lengths = np.linalg.norm(self.projections_[v][: own.n_columns], axis=1)
        selected = np.flatnonzero(lengths > threshold * lengths.max()).tolist()
        names = self.feature_names_[v]
        return [names[column] for column in selected] if names else selected

    def formulate(self, training: Training) -> LCFSProblem:
        """A row that is missing or unlabelled gets a weight of zero."""
        study, features = training.study, training.features
        values, weights = study.values, study.weights
        Y = study.item_labels().among(study.labeled) if values is None else values.view(RealTargets)
        if not (study.labeled.all() and study.present.all()):
            features = [
                _spread(X, own, len(Y)) for X, own in zip(features, study.items, strict=True)
            ]
            counted = study.present & study.labeled[:, None]
            weights = np.where(counted, 1.0 if weights is None else weights[:, None], 0.0)
        penalties = self.lambda1, self.lambda2, self.coupling
        return LCFSProblem(features, Y, *penalties, weights=weights, **self._terms())

    def _match(self, views: Any, y: Any, sample_weight: Any = None, **options: Any) -> Study:
        y = labels_of(views, y)
        if y is None:
            raise ValueError("y is required: one label, or one row of targets, per item")
        if is_per_view(y, unpack_views(views)[0]):
            if np.ndim(y[0]) != 1 or len(y) != n_rows(unpack_views(views)[0][0]):
                raise ValueError("LCFS needs paired views, with one y for all of them")
            y = np.asarray(y)  # as many rows of targets as there are views
        return super()._match(views, y, sample_weight, targets=self.targets)

    def _check_labels(self, study: Study) -> None:
        """Fractions are values to regress on."""

    def _usable(self, study: Study) -> Study:
        """Canonical coordinates take a 0/1 matrix as the values that it is regressed on."""
        study = replace(study, read_as=self.targets)
        if self.coordinates == "canonical" and study.values is not None:
            study = replace(study, read_as="values")
        return super()._usable(study)

    def _start(self, problem: LCFSProblem) -> Solution | None:
        start = super()._start(problem)
        return start if start and start.U[0].shape[1] == problem.Y.shape[1] else None

    def _keep(self, solution: Solution, problem: Any, training: Training) -> None:
        super()._keep(solution, problem, training)
        self.axes_ = _principal_axes(training.features, solution.U)

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        scores = super()._embed(X, v, None, name)
        if n_components is None:
            return scores
        return scores @ leading_columns(self.axes_, n_components)


def _principal_axes(views: Sequence[Matrix], U: Sequence[Array]) -> Array:
    """The eigenvectors (c x c) of ``sum_v U_v' X_v' X_v U_v``, by decreasing eigenvalue."""
    rank = sum(map(len, U))
    if rank < U[0].shape[1]:  # with more classes than features, most axes are never reached
        axes = np.linalg.qr(np.vstack(U).T, mode="complete")[0]
        reached = axes[:, :rank]
        axes[:, :rank] = reached @ _principal_axes(views, [U_v @ reached for U_v in U])
        return axes
    embedded = np.vstack([X @ U_v for X, U_v in zip(views, U, strict=True)])
    return np.linalg.eigh(embedded.T @ embedded)[1][:, ::-1].copy()


def _spread(rows: Matrix, places: IntArray, length: int) -> Matrix:
    """Put rows at their places among rows of zeros."""
    return sparse.eye_array(length, format="csc")[:, places].tocsr() @ rows
