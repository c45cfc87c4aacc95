"""The proximal operator of terms that only cvxpy knows, by a conic solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import found, run_conic
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.written import infeasible

_MOST_ITERATIONS = 2000  # the next step starts from this one's answer, and the bounds do not use it
_COARSEST, _FEASIBLE, _FINEST = 1e-5, 1e-8, 1e-9  # with constraints, the answer must meet them


class ConicProx:
    """Minimises ``step g(X) + 1/2 |X - V|^2``. It is compiled once, for every V and step.

    Attributes
    ----------
    accuracy : float
        What the conic solver is asked for.
    """

    def __init__(self, X: Any, g: Any, constraints: Sequence[Any] = ()) -> None:
        self.accuracy = self._coarsest = _FEASIBLE if constraints else _COARSEST
        self._X, self._centre, self._step = X, cp.Parameter(X.shape), cp.Parameter(nonneg=True)
        level = cp.Variable()
        objective = self._step * level + cp.sum_squares(X - self._centre) / 2
        self._problem = cp.Problem(cp.Minimize(objective), [g <= level, *constraints])

    def __call__(self, V: Array, step: float) -> Array:
        self._centre.value, self._step.value = V, step
        accuracy = float(np.clip(self.accuracy, _FINEST, self._coarsest))
        if run_conic(self._problem, "SCS", accuracy, _MOST_ITERATIONS) == cp.INFEASIBLE:
            raise ValueError(infeasible("SCS"))
        return V if self._X.value is None else found(self._X.value, V.shape)
