"""LCFS as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.views import Matrix, view_label, view_position
from rpsa_cvx.estimator import ConvexEstimator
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
    lambda1, lambda2, coupling
        As for :class:`LCFSProblem`, whose ``Y`` is the ``y`` of ``fit``.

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

    def selected_features(self, view: int | str, threshold: float = 1e-4) -> list[Any]:
        """The columns of a view that the model uses: their names if it had any, else positions.

        A column counts if its row of U is longer than ``threshold`` times the view's longest.
        ``"admm"`` makes unused rows exactly zero, but the other solvers only make them small.
        """
        check_is_fitted(self)
        v = view_position(view, len(self.projections_), self.view_names_)
        if self.feature_maps_[v].kernel:
            name = view_label(v, self.view_names_)
            raise ValueError(f"{name} went through a kernel, which mixes all of its columns")
        lengths = np.linalg.norm(self.projections_[v], axis=1)
        selected = np.flatnonzero(lengths > threshold * lengths.max()).tolist()
        names = self.feature_names_[v]
        return [names[column] for column in selected] if names else selected

    def _problem(self, features: list[Matrix], y: Any, **supervision: Any) -> LCFSProblem:
        if y is None:
            raise ValueError("y is required: one label, or one row of targets, per item")
        y = np.asanyarray(y) if hasattr(y, "__array__") else y  # all that scikit-learn promises
        return LCFSProblem(features, y, self.lambda1, self.lambda2, self.coupling, **self._terms())

    def _start(self, problem: LCFSProblem) -> Solution | None:
        start = super()._start(problem)
        return start if start and start.U[0].shape[1] == problem.Y.shape[1] else None

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        super()._learn(features, y)
        embedded = np.vstack([X @ U for X, U in zip(features, self.projections_, strict=True)])
        self.axes_ = np.linalg.eigh(embedded.T @ embedded)[1][:, ::-1].copy()

    def _embed(self, X: Matrix, v: int, n_components: int | None, name: str) -> Array:
        scores = super()._embed(X, v, None, name)
        if n_components is None:
            return scores
        return scores @ leading_columns(self.axes_, n_components)
