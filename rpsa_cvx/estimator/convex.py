"""The base of the estimators that state a convex problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx.data.items import labels_of
from rpsa_cvx.data.views import (
    Matrix,
)
from rpsa_cvx.estimator.base import CommonSpaceEstimator
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import oracle, solve


@dataclass(eq=False, repr=False, kw_only=True)
class ConvexEstimator(CommonSpaceEstimator):
    """An estimator that states a convex problem and has ``solve`` solve it.

    Parameters
    ----------
    solver, tol, max_iter, max_time, progress, callback
        As for ``solve``.
    warm_start : bool
        Start from the last fit's solution, if the features have the same widths.
    loss, regularizer, constraints : callable, optional
        Functions of cvxpy expressions, as for ``oracle``, which then solves the problem.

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

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the last fit."""
        return len(self.solution_.history)

    def make_problem(self, views: Any, y: Any = None) -> Any:
        """Return the unsolved problem that ``fit`` would state, leaving the estimator as it is.

        Functions of cvxpy expressions are not part of it: give them to ``oracle`` with it.
        """
        return self._problem(self._preprocess(views)[1], labels_of(views, y))

    def _problem(self, features: list[Matrix], y: Any, **supervision: Any) -> Any:
        raise NotImplementedError

    def _oracle_terms(self) -> dict[str, Any]:
        terms = {name: getattr(self, name) for name in ("loss", "regularizer", "constraints")}
        return {name: term for name, term in terms.items() if term is not None}

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        problem, terms = self._problem(features, y, **supervision), self._oracle_terms()
        solution: Solution = solve(
            oracle(problem, **terms) if terms else problem,
            self.solver,
            self.tol,
            max_iter=self.max_iter,
            max_time=self.max_time,
            warm_start=None if terms else self._start(problem),
            callback=self.callback,
            progress=self.progress,
        )
        self.solution_, self.projections_ = solution, solution.projections
        self.objective_at_zero_ = problem.objective_at_zero

    def _start(self, problem: Any) -> Solution | None:
        if not (self.warm_start and hasattr(self, "solution_")):
            return None
        fits = [len(W) for W in self.projections_] == [X.shape[1] for X in problem.views]
        return self.solution_ if fits else None

    def _collapsed_views(self, spreads: Array) -> IntArray:
        if self.solution_.gap is None:  # a conic solver's zero is only small
            no_better_than_zero = spreads.max() < 1e-3
        else:
            no_better_than_zero = self.solution_.primal >= self.objective_at_zero_
        return np.arange(len(spreads)) if no_better_than_zero else super()._collapsed_views(spreads)
