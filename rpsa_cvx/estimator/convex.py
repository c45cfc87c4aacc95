"""The base of the estimators that state a convex problem."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx.data.study import Study
from rpsa_cvx.estimator.base import CommonSpaceEstimator
from rpsa_cvx.estimator.preprocessing import FeatureMap
from rpsa_cvx.estimator.training import Training
from rpsa_cvx.model.base import Sum, Term
from rpsa_cvx.model.saving import savable
from rpsa_cvx.solving.solution import PreparedViews, Solution
from rpsa_cvx.solving.solve import solve

_SUMS = ("regularizer", "constraints")
_NESTED = tuple(f"{role}__" for role in _SUMS)


@dataclass(eq=False, repr=False, kw_only=True)
class ConvexEstimator(CommonSpaceEstimator):
    """An estimator that states a convex problem and has ``solve`` solve it.

    Parameters
    ----------
    solver : str or solver object
        The algorithm, as for :func:`~rpsa_cvx.solve`. ``"auto"`` picks one for the problem.
    tol : float
        The fit stops once the duality gap, relative to the objective, is at most this.
    max_iter, max_time : optional
        Limits in iterations and in seconds. A fit that reaches one warns, and keeps its best model.
    progress : bool
        Show a bar with the gap so far.
    callback : function, optional
        Called as the solve goes on, as for :func:`~rpsa_cvx.solve`. Returning ``True`` stops it.
    warm_start : bool
        Start from the last fit's solution, if the features have the same widths.
    loss, regularizer, constraints : terms or functions of cvxpy expressions, optional
        They replace the paper's loss and regulariser, and add constraints; ``rpsa_cvx.variants``
        has ready-made ones. A term's weight or bound is a parameter, such as
        ``regularizer__l21_rows`` or ``constraints__trace_at_most``.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each labelled item. ``"balanced"`` gives all classes the same
        total.

    Attributes
    ----------
    solution_ : Solution
        The answer and its certificate, in the coordinates of the preprocessed features.
    """

    solver: Any = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    max_time: float | None = None
    progress: bool = False
    callback: Callable[..., Any] | None = None
    warm_start: bool = False
    loss: Any = None
    regularizer: Callable[..., Any] | None = None
    constraints: Callable[..., Any] | None = None
    class_weight: Any = None

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the last fit."""
        return len(self.solution_.history)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's parameters, and with ``deep`` its terms' weights and bounds."""
        parameters = super().get_params(deep)
        for role in _SUMS if deep else ():
            if isinstance(parameters[role], Term):
                parameters |= {
                    f"{role}__{k}": v for k, v in Sum.of(parameters[role]).parameters.items()
                }
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. Terms cannot change, so a new weight makes a new term."""
        nested = [key.split("__", 1) for key in parameters if key.startswith(_NESTED)]
        values = [parameters.pop("__".join(key)) for key in nested]
        super().set_params(**parameters)
        for (role, name), value in zip(nested, values, strict=True):
            setattr(self, role, Sum.of(getattr(self, role), role).with_parameters(**{name: value}))
        return self

    def fit(self, views: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the common space.

        Parameters
        ----------
        views : list or dict of arrays of shape (n_v, d_v), Views or Items
        y : labels of shape (n,) or (n, c), or a list with the labels of each view
            Without labels, row i of one view matches row i of the others, and no other row.
        sample_weight : array of shape (n,), or a list with the weights of each view, optional
            In the problem, an item of weight w counts as w copies of it.
        """
        return self._fit(self._prepare(self._match(views, y, sample_weight)))

    def make_problem(self, views: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Return the unsolved problem that ``fit`` would state, leaving the estimator as it is.

        It is stated on the preprocessed features, so its solution cannot embed raw rows.
        :meth:`adopt` turns that solution into a fitted model.
        """
        return self._state(self._match(views, y, sample_weight))

    def adopt(self, solution: Solution, views: Any, y: Any = None, **supervision: Any) -> Self:
        """Become the fitted model of a solution to ``make_problem(views, y, **supervision)``."""
        if not isinstance(solution, Solution):
            raise TypeError(f"solution must be a Solution, got {type(solution).__name__}")

        def learn(training: Training) -> None:
            problem = self.formulate(training)
            if not _fits(solution, problem):
                raise ValueError(
                    "the solution is for other features than these settings make of the views"
                )
            self._keep(solution, problem, training)

        return self._fit(self._prepare(self._match(views, y, **supervision)), learn)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one ``.npz`` file, which ``load_model`` reads.

        Ready-made terms are saved by name. A function of your own is replaced by a mark with its
        name, so the loaded model embeds as before, but cannot be fitted until it is given again.
        """
        marked = copy(self)
        for role, term in self._terms().items():
            setattr(marked, role, savable(term))
        CommonSpaceEstimator.save(marked, path)

    def formulate(self, training: Training) -> Any:
        """State the problem on the preprocessed features. A new method overrides this alone."""
        raise NotImplementedError

    def _state(self, study: Study) -> Any:
        problem = self.formulate(training := self._prepare(study))
        if _changes_features(training.maps):
            problem.views = PreparedViews(problem.views)
        return problem

    def _with_offsets(self, training: Training, one_each: bool = False) -> Training:
        for v, own in enumerate(training.maps):
            if own.before and not self.offset:
                own.before.warn_if_ones_are_lost(f"view {v}")
        return super()._with_offsets(training, one_each)

    def _usable(self, study: Study) -> Study:
        study = study.weighted_by_class(self.class_weight)
        if study.weights is None:
            return study
        if not study.weights.any():
            raise ValueError("the sample weights are all zero: at least one must be positive")
        study = study.keep(study.weights > 0)
        return replace(study, weights=None) if np.all(study.weights == 1) else study

    def _terms(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("loss", "regularizer", "constraints")}

    def _learn(self, training: Training) -> None:
        problem = self.formulate(training)
        solution = solve(
            problem,
            self.solver,
            self.tol,
            max_iter=self.max_iter,
            max_time=self.max_time,
            warm_start=self._start(problem),
            callback=self.callback,
            progress=self.progress,
        )
        self._keep(solution, problem, training)

    def _keep(self, solution: Solution, problem: Any, training: Training) -> None:
        copies = len(training.features) // len(solution.projections)  # views may share one map
        self.solution_ = replace(solution, is_prepared=_changes_features(training.maps))
        self.projections_ = solution.projections * copies
        self.objective_at_zero_ = problem.objective_at_zero

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored solution may not say that its features were prepared."""
        super().__setstate__(state)
        if "solution_" in state and _changes_features(state["feature_maps_"]):
            self.solution_ = replace(state["solution_"], is_prepared=True)

    def _start(self, problem: Any) -> Solution | None:
        last = getattr(self, "solution_", None) if self.warm_start else None
        return last if last and _fits(last, problem) else None

    def _collapsed_views(self, spreads: Array) -> IntArray:
        if self.solution_.gap is None or self.solution_.caveat or "cvxpy" in self.solution_.solver:
            no_better_than_zero = spreads.max() < 1e-3  # a conic solver's zero is only small
        else:
            no_better_than_zero = self.solution_.primal >= self.objective_at_zero_
        return np.arange(len(spreads)) if no_better_than_zero else super()._collapsed_views(spreads)


def _changes_features(maps: Sequence[FeatureMap]) -> bool:
    steps = ("before", "kernel", "after", "coordinates", "constants")
    return any(getattr(own, step) is not None for own in maps for step in steps)


def _fits(solution: Solution, problem: Any) -> bool:
    return [len(W) for W in solution.projections] == [X.shape[1] for X in problem.views]
