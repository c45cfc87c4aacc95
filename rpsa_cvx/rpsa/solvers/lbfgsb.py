"""Algorithm 1: L-BFGS-B on the dual (Eq. 11). The comments give the paper's line numbers.

:func:`evaluate` is the body of its loop, as printed. What the paper leaves open or does not have
stands apart from it: the units that SciPy works in, the stop on the duality gap, and restarts.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from rpsa_cvx._utils.checks import Array, TooLargeError, check_count
from rpsa_cvx._utils.linalg import inner, psd_factor
from rpsa_cvx.model.losses import Hinge
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, Plane
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

MAX_TRIPLETS = 5_000_000
_BYTES_PER_TRIPLET = 500  # SciPy's workspace and its lists of bounds
_STEPS_PER_CHECK = 10  # the bounds cost several evaluations
_MOST_TRIALS = 60  # in a line search; on badly scaled features the first step is far too long


class Evaluation(NamedTuple):
    """The function that Algorithm 1 minimises, at one u."""

    value: float
    gradient: Array
    factor: Array  # W, with A = W W'
    plane: Plane


def evaluate(objective: Objective, u: Array) -> Evaluation:
    """Lines 5 to 8. The paper's C-hat is ``B - sum_t u_t C_t``, and A is ``(-C-hat)_+``."""
    term = objective.term
    assert isinstance(term, ListedTerm)
    plane = term.plane(u)  # 5: sum_t u_t C_t
    W = psd_factor(plane.matrix - objective.linear)  # 6, and in the end 11
    gradient = term.margins(W) - term.targets  # 7: Eq. 14
    value = inner(W.T @ W, W.T @ W) / 2 - plane.offset  # 8: Eq. 11
    return Evaluation(value, gradient, W, plane)


@dataclass(frozen=True)
class LBFGSB:
    """Algorithm 1, ``solver="lbfgsb"``: one variable per triplet, in a box.

    Each evaluation forms ``A = (sum_t u_t C_t - B)_+``, and the dual's gradient is ``1 - <C_t, A>``
    (Eq. 14). It suits a few thousand triplets on features of moderate scale. An entry of the
    history is ten L-BFGS-B steps.

    Parameters
    ----------
    memory : int
        The number of past steps that approximate the Hessian.
    patience : int
        Give up after this many entries of the history in which the gap did not halve.
    """

    name: ClassVar[str] = "lbfgsb"
    memory: int = 20
    patience: int = 500

    def __post_init__(self) -> None:
        check_count(self.memory, "memory")
        check_count(self.patience, "patience")

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs a dual that is a quadratic on a box. It lists ``AllTriplets``."""
        return {"frobenius", "hinge"} <= problem.capabilities

    @at_unit_weight
    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        if problem.n_triplets > MAX_TRIPLETS:
            raise TooLargeError(
                f"'lbfgsb' would take about {problem.n_triplets * _BYTES_PER_TRIPLET / 1e9:.0f} GB "
                f"for {problem.n_triplets:,} triplets (its limit is {MAX_TRIPLETS:,}); use "
                "solver='proximal', or a sample of the triplets"
            )
        dual, whole = _InUnitBox(problem), problem.objective.term
        x = np.zeros(problem.n_triplets) if start.dual is None else dual.variables(start.dual)  # 3
        steps = 0

        def check(x: Array) -> bool:  # 4
            dual(x)
            objective, accuracy = dual.objective, monitor.accuracy
            primal = objective.best_primal(dual.last.factor, accuracy)
            value, u = objective.best_dual(dual.u, dual.last.plane, accuracy)
            stop = monitor.record(self.name, primal, Bound(value, whole.dual_point(u)))
            return stop or monitor.stalled(self.patience, 0.5)

        def after_step(intermediate_result: Any) -> None:
            nonlocal steps
            steps += 1
            if (steps % _STEPS_PER_CHECK == 0 or monitor.out_of_time) and check(
                intermediate_result.x
            ):
                raise StopIteration

        # SciPy's own tests do not measure optimality, so they are off and the gap alone decides.
        options = {"maxcor": self.memory, "ftol": 0, "gtol": 0, "maxiter": 10**9, "maxfun": 10**9}
        while not check(x) and not monitor.stalled(3, 1.0):  # a restart forgets a stale Hessian
            with np.errstate(divide="ignore"):  # in the inverse Hessian that SciPy returns, unused
                x = minimize(  # 9
                    dual,
                    x,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=Bounds(0, dual.cap),
                    callback=after_step,
                    options=options | {"maxls": _MOST_TRIALS},
                ).x
            if monitor.stop_reason or monitor.stalled(self.patience, 0.5):
                break
        return "L-BFGS-B makes no more progress"


class _InUnitBox:
    """Eq. 11 in the variables ``x = u / c`` and at a size near 1, as SciPy's first step assumes."""

    def __init__(self, problem: FastProblem) -> None:
        self.term = problem.objective.term.as_list
        self.objective = replace(problem.objective, term=self.term)
        assert isinstance(self.term.loss, Hinge)
        self.cap, self.squared = self.term.loss.cap, self.term.loss.squared
        self.scale = 1 / (problem.objective_at_zero or 1.0)
        self.x: Array | None = None

    def variables(self, point: Any) -> Array:
        u, costs = self.term.dual_point(point), self.term.costs
        return np.divide(u, costs, out=np.zeros_like(u), where=costs > 0)

    def __call__(self, x: Array) -> tuple[float, Array]:
        if self.x is None or not np.array_equal(x, self.x):
            self.x, self.u = x.copy(), self.term.costs * np.clip(x, 0, self.cap)
            self.last = evaluate(self.objective, self.u)
        # The squared hinge's dual has the further term u^2 / 4 c, which the value includes.
        slopes = self.last.gradient + x / 2 if self.squared else self.last.gradient
        return self.scale * self.last.value, self.scale * self.term.costs * slopes
