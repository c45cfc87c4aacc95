"""The base of the estimators that state a convex problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, IntArray
from rpsa_cvx.data.items import labels_of
from rpsa_cvx.data.views import (
    Matrix,
)
from rpsa_cvx.estimator.base import CommonSpaceEstimator
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import solve
from rpsa_cvx.terms.base import Sum, Term

_SUMS = ("regularizer", "constraints")
_NESTED = tuple(f"{role}__" for role in _SUMS)


@dataclass(eq=False, repr=False, kw_only=True)
class ConvexEstimator(CommonSpaceEstimator):
    """An estimator that states a convex problem and has ``solve`` solve it.

    Parameters
    ----------
    solver, tol, max_iter, max_time, progress, callback
        As for ``solve``.
    warm_start : bool
        Start from the last fit's solution, if the features have the same widths.
    loss, regularizer, constraints : terms or functions of cvxpy expressions, optional
        As for the problem. A term's weight or bound is a parameter, such as
        ``regularizer__l21_rows`` or ``constraints__trace_at_most``.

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

    def make_problem(self, views: Any, y: Any = None) -> Any:
        """Return the unsolved problem that ``fit`` would state, leaving the estimator as it is."""
        return self._problem(self._preprocess(views)[1], labels_of(views, y))

    def _problem(self, features: list[Matrix], y: Any, **supervision: Any) -> Any:
        raise NotImplementedError

    def _terms(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("loss", "regularizer", "constraints")}

    def _learn(self, features: list[Matrix], y: Any, **supervision: Any) -> None:
        problem = self._problem(features, y, **supervision)
        solution: Solution = solve(
            problem,
            self.solver,
            self.tol,
            max_iter=self.max_iter,
            max_time=self.max_time,
            warm_start=self._start(problem),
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
        if (
            self.solution_.gap is None or self.solution_.caveat
        ):  # a conic solver's zero is only small
            no_better_than_zero = spreads.max() < 1e-3
        else:
            no_better_than_zero = self.solution_.primal >= self.objective_at_zero_
        return np.arange(len(spreads)) if no_better_than_zero else super()._collapsed_views(spreads)
