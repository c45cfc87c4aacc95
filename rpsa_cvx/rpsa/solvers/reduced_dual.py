"""The cutting plane's inner problem (Eq. 19): the best weights on the cuts found so far.

    maximise  g(a) = sum_c a_c offset_c - 1/2 |(sum_c a_c C_c - B)_+|^2,    a >= 0, sum a = 1

The weights are the paper's divided by ``K gamma1``. Cut 0 is the empty one, ``c = 0``, whose weight
is the slack of the paper's ``sum a <= 1``.
"""

from typing import NamedTuple

import numpy as np
import osqp
from scipy import sparse

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import Cuts, Tangent
from rpsa_cvx.rpsa.operators.triplet_terms import Plane

_IDLE_ROUNDS = 20
_SMALLEST_DAMPING = 1e-12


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


class ReducedDual:
    """The cuts, their weights, and the eigendecomposition at those weights."""

    weights: Array

    def __init__(self, linear: Array) -> None:
        self.linear = linear
        self.offsets, self.matrices = np.zeros(1), np.zeros((1, *linear.shape))
        self.sources: list[Tangent | Array] = []
        self.qp: QP | None = None
        self._idle, self._damping = np.zeros(1, dtype=int), 1e-6
        self._move_to(np.ones(1))

    def add(self, source: Tangent | Array, plane: Plane) -> None:
        """Add a cut with weight zero, unless it is there already."""
        same_offset = self.matrices[self.offsets == plane.offset]
        if any(np.array_equal(matrix, plane.matrix) for matrix in same_offset):
            return
        self.sources.append(source)
        self.offsets = np.append(self.offsets, plane.offset)
        self.matrices = np.concatenate([self.matrices, plane.matrix[None]])
        self.weights, self._idle = np.append(self.weights, 0.0), np.append(self._idle, 0)

    def drop_idle(self) -> None:
        """Forget cuts that have had no weight for many rounds."""
        self._idle = np.where(self.weights > 0, 0, self._idle + 1)
        keep = self._idle <= _IDLE_ROUNDS
        keep[0] = True
        if not keep.all():
            self.sources = [s for s, kept in zip(self.sources, keep[1:], strict=True) if kept]
            self.offsets, self.matrices = self.offsets[keep], self.matrices[keep]
            self.weights, self._idle = self.weights[keep], self._idle[keep]

    @property
    def point(self) -> Cuts:
        """The current weights, as a dual point of the whole problem."""
        active = np.flatnonzero(self.weights[1:] > 0)
        return Cuts(self.weights[1:][active], tuple(self.sources[c] for c in active))

    @property
    def factor(self) -> Array:
        """W with ``W W' = (sum_c a_c C_c - B)_+``: the minimiser of Eq. 18 (line 8)."""
        positive = self._values > 0
        if not positive.any():
            return np.zeros((len(self.linear), 1))
        return self._vectors[:, positive] * np.sqrt(self._values[positive])

    def improve(self, newton: bool, accuracy: float) -> bool:
        """Take one step, and say whether another is worth while.

        The paper's step (Eq. 21) fixes X, which models g with the Gram matrix of the cuts. That
        overstates the curvature, so its steps are safe and short. Newton's step uses g's own
        Hessian, plus a little of the Gram matrix, and backtracks.
        """
        factor = self.factor
        gradient = self.offsets - np.tensordot(self.matrices, factor @ factor.T)
        gradient -= self.weights @ gradient
        if gradient.max() <= max(accuracy, 0):  # this is the reduced problem's own duality gap
            return False
        # A step sums to zero, so the cuts' large common part can be removed before it rounds.
        cuts = self.matrices - self.plane.matrix
        flat = cuts.reshape(len(cuts), -1)
        model = flat @ flat.T
        if newton:
            model = self._hessian(cuts) + self._damping * model
        try:
            self.qp = self._scaled_qp(model, gradient)
        except FloatingPointError:
            return False  # the cuts differ by less, or more, than float64 can square
        step, weights, value = self._solve(self.qp), self.weights, self.value
        for attempt in range(30 if newton else 1):
            self._move_to(weights + step / 3**attempt)
            if self.value > value:
                change = 0.1 if attempt == 0 else 3.0**attempt
                self._damping = float(np.clip(self._damping * change, _SMALLEST_DAMPING, 1))
                return True
            if inner(gradient, step) / 3**attempt < 1e-15 * abs(value):
                break
        self._move_to(weights)
        return False

    def _move_to(self, weights: Array) -> None:
        weights = np.maximum(weights, 0)
        self.weights = weights / weights.sum()
        matrix = np.tensordot(self.weights, self.matrices, axes=1)
        self.plane = Plane(inner(self.weights, self.offsets), matrix)
        self._values, self._vectors = np.linalg.eigh(matrix - self.linear)
        self.value = self.plane.offset - float(np.sum(np.maximum(self._values, 0) ** 2)) / 2

    def _hessian(self, cuts: Array) -> Array:
        """``H_cd = sum_pq O_pq R_c[p, q] R_d[p, q]`` with ``R_c = V' C_c V``.

        O holds the divided differences of ``max(., 0)`` between the eigenvalues. It vanishes where
        both are negative, so the positive ones' rows suffice, with mixed entries counted twice.
        """
        values, positive = self._values, self._values > 0
        larger = values[positive, None]
        O = np.ones((len(larger), len(values)))  # noqa: E741
        O[:, ~positive] = 2 * larger / (larger - values[~positive])
        rotated = (self._vectors[:, positive].T @ cuts) @ self._vectors * np.sqrt(O)
        rotated = rotated.reshape(len(cuts), -1)
        return rotated @ rotated.T

    @np.errstate(all="raise", under="ignore")
    def _scaled_qp(self, model: Array, gradient: Array) -> QP:
        """OSQP's tolerances are absolute, so measure each weight in units of a likely step."""
        curvatures = np.maximum(np.diag(model), gradient.max())
        gain = float(np.max(np.maximum(gradient, 0) ** 2 / curvatures))
        units = np.sqrt(gain / curvatures)
        constraints = np.vstack([np.eye(len(units)), units / np.linalg.norm(units)])
        lower = np.append(-self.weights / units, 0)
        upper = np.append(np.full(len(units), np.inf), 0)
        P, q = model * np.outer(units, units) / gain, -gradient * units / gain
        return QP(P, q, constraints, lower, upper, units)

    def _solve(self, qp: QP) -> Array:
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
        idle = self.weights == 0
        solver.warm_start(x=np.zeros(len(q)), y=np.append(np.where(idle, -np.maximum(q, 0), 0), 0))
        result = solver.solve(raise_error=False)
        if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
            raise KeyboardInterrupt  # OSQP catches Ctrl-C itself
        x = np.where(np.abs(result.x) < 1e9, result.x, 0)  # without an answer, stay
        at_bound = (x <= lower[:-1]) | (x - lower[:-1] < -result.y[:-1])
        step = np.where(at_bound, -self.weights, units * x)
        step[np.argmax(np.where(at_bound, 0, units))] -= step.sum()
        return step
