"""The quadratic program in the cuts' weights (Eq. 21), and its solution by OSQP."""

from threading import Lock
from typing import NamedTuple

import numpy as np
import osqp
from scipy import sparse

from rpsa_cvx._utils.checks import Array

# OSQP keeps the process's Ctrl-C handler in one global while it solves. Two solves that overlap
# would put OSQP's own handler back in its place, and Ctrl-C would be ignored from then on.
_ONE_AT_A_TIME = Lock()


class QP(NamedTuple):
    """Minimise ``1/2 x' P x + q' x`` subject to ``lower <= A x <= upper``, as OSQP is given it.

    ``x`` is the change in the cuts' weights, divided by ``units``.
    """

    P: Array
    q: Array
    A: Array
    lower: Array
    upper: Array
    units: Array


def best_step(curvature: Array, gradient: Array, weights: Array) -> tuple[Array, QP] | None:
    """The change of weights that maximises a quadratic model of the reduced dual, and its QP.

    It is ``None`` if the cuts differ by less, or more, than float64 can square.
    """
    try:
        qp = _scaled(curvature, gradient, weights)
    except FloatingPointError:
        return None
    return _solve(qp, weights), qp


@np.errstate(all="raise", under="ignore")
def _scaled(model: Array, gradient: Array, weights: Array) -> QP:
    """OSQP's tolerances are absolute, so measure each weight in units of a likely step."""
    curvatures = np.maximum(np.diag(model), gradient.max())
    gain = float(np.max(np.maximum(gradient, 0) ** 2 / curvatures))
    units = np.sqrt(gain / curvatures)
    constraints = np.vstack([np.eye(len(units)), units / np.linalg.norm(units)])
    lower = np.append(-weights / units, 0)
    upper = np.append(np.full(len(units), np.inf), 0)
    P, q = model * np.outer(units, units) / gain, -gradient * units / gain
    return QP(P, q, constraints, lower, upper, units)


def _solve(qp: QP, weights: Array) -> Array:
    """The step that maximises the model. OSQP starts from the previous weights: a zero step."""
    P, q, constraints, lower, upper, units = qp
    definite = P + 1e-10 * np.eye(len(P))  # rounding may leave P itself indefinite
    solver = osqp.OSQP()
    solver.setup(
        sparse.csc_matrix(np.triu(definite)),
        q,
        sparse.csc_matrix(constraints),
        lower,
        upper,
        verbose=False,
        eps_abs=1e-5,
        eps_rel=1e-9,
        max_iter=4000,
        polishing=True,
        scaling=0,
    )
    idle = weights == 0
    solver.warm_start(x=np.zeros(len(q)), y=np.append(np.where(idle, -np.maximum(q, 0), 0), 0))
    with _ONE_AT_A_TIME:
        result = solver.solve(raise_error=False)
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt  # OSQP catches Ctrl-C itself
    x = np.where(np.abs(result.x) < 1e9, result.x, 0)  # without an answer, stay
    at_bound = (x <= lower[:-1]) | (x - lower[:-1] < -result.y[:-1])
    step = np.where(at_bound, -weights, units * x)
    step[np.argmax(np.where(at_bound, 0, units))] -= step.sum()
    return step
