"""Algorithm 1: L-BFGS-B on the dual (Eq. 11)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from rpsa_cvx._utils.checks import Array, TooLargeError, check_count
from rpsa_cvx._utils.linalg import inner, psd_factor
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, Plane
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.monitor import Monitor, Start
from rpsa_cvx.terms.losses import Hinge

MAX_TRIPLETS = 5_000_000
_BYTES_PER_TRIPLET = 500  # SciPy's workspace and its lists of bounds
_STEPS_PER_CHECK = 10  # the bounds cost several evaluations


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
    def applies_to(problem: RPSAProblem) -> bool:
        """It needs a variable per triplet, and a dual that is a quadratic on a box."""
        term = problem.objective.term
        return isinstance(term, ListedTerm) and isinstance(term.loss, Hinge)

    def run(self, problem: RPSAProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        if problem.n_triplets > MAX_TRIPLETS:
            raise TooLargeError(
                f"'lbfgsb' would take about {problem.n_triplets * _BYTES_PER_TRIPLET / 1e9:.0f} GB "
                f"for {problem.n_triplets:,} triplets (its limit is {MAX_TRIPLETS:,}); use "
                "solver='proximal'"
            )
        dual = _NegativeDual(problem)
        x = np.zeros(problem.n_triplets) if start.dual is None else dual.variables(start.dual)
        steps = 0

        def check(x: Array) -> bool:
            dual(x)
            objective, accuracy = problem.objective, monitor.accuracy
            primal = objective.best_primal(dual.factor, accuracy)
            stop = monitor.record(
                self.name, primal, objective.best_dual(dual.u, dual.plane, accuracy)
            )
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
                x = minimize(
                    dual,
                    x,
                    jac=True,
                    method="L-BFGS-B",
                    bounds=Bounds(0, dual.cap),
                    callback=after_step,
                    options=options | {"maxls": 60},
                ).x
            if monitor.stop_reason or monitor.stalled(self.patience, 0.5):
                break
        return "L-BFGS-B makes no more progress"


class _NegativeDual:
    """Eq. 11 in the variables ``x = u / c``, remembering its last evaluation."""

    def __init__(self, problem: RPSAProblem) -> None:
        self.objective = problem.objective
        assert isinstance(self.objective.term, ListedTerm)
        self.term = self.objective.term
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
            self.plane: Plane = self.term.plane(self.u)  # line 5
            self.factor = psd_factor(self.plane.matrix - self.objective.linear)  # line 6
            slopes = self.term.margins(self.factor) - self.term.targets  # line 7, Eq. 14
            self.gradient = (
                self.scale * self.term.costs * (slopes + x / 2 if self.squared else slopes)
            )
        gram = self.factor.T @ self.factor
        return self.scale * (inner(gram, gram) / 2 - self.plane.offset), self.gradient  # line 8
