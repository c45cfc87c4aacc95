"""A plain solver of Eq. 8, for a reference where the oracle is out of reach.

It is the augmented Lagrangian method over a square factor of A, with SciPy's trust-region Newton
method inside. It shares no code with the fast solvers, and the literal scorer judges its iterates.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize

from rpsa_cvx._utils.checks import Array

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.literal import LiteralScorer

_ROUNDS, _NEWTON_STEPS = 60, 100
_SHARPENING, _SHARPEST = 4, 1e5
_NUDGE = 1e-3  # a column of zeros would stay zero, so each starts a little beside it
_REDUCTION = 1e-4  # of the gradient, in one round


def solve_plainly(
    scorer: "LiteralScorer", W: Array | None, u: Array | None, out_of_time: Callable[[], bool]
) -> Iterator[tuple[Array, Array]]:
    """Yield a factor and its multipliers after each round, starting from any that are given."""
    _, nears, fars = zip(*scorer.differences(), strict=True)
    near, far = np.vstack(nears), np.vstack(fars)
    costs = scorer.costs
    # In these coordinates the triplets' curvature and the regulariser's are of one size.
    values, vectors = np.linalg.eigh((near.T * costs @ near + far.T * costs @ far) + scorer.B)
    total = costs.sum() or 1.0
    units = vectors / np.sqrt(np.abs(values) / np.sqrt(total) + 1)
    cold = W is None or not W.any()
    V = np.zeros_like(units) if W is None else np.linalg.solve(units, W)
    left, lengths, _ = np.linalg.svd(V)
    lengths = np.pad(lengths, (0, len(V) - len(lengths)))
    V = left * np.maximum(lengths, total**0.25 / len(V) ** 0.5 if cold else _NUDGE * lengths[0])
    v = np.zeros_like(costs) if u is None else u / np.where(costs > 0, costs, 1)
    sharpness = 1.0 if cold else 10.0

    def stop(intermediate_result: Any) -> None:
        if out_of_time():
            raise StopIteration

    for _ in range(_ROUNDS):
        inner = _Lagrangian(scorer, near, far, units, v, sharpness)
        first = float(np.linalg.norm(inner(V.ravel())[1]))
        options = {"gtol": _REDUCTION * first, "maxiter": _NEWTON_STEPS, "max_trust_radius": np.inf}
        with np.errstate(all="ignore"):
            found = minimize(
                inner, V.ravel(), jac=True, hessp=inner.hessian_times, method="trust-ncg",
                callback=stop, options=options,
            )  # fmt: skip
        V = found.x.reshape(V.shape)
        inner(found.x)
        v, sharpness = inner.v, min(_SHARPENING * sharpness, _SHARPEST)
        yield units @ V, costs * v


class _Lagrangian:
    """The objective with each loss smoothed around the last slopes, at ``W = units @ V``."""

    def __init__(
        self,
        scorer: "LiteralScorer",
        near: Array,
        far: Array,
        units: Array,
        centre: Array,
        sharpness: float,
    ) -> None:
        self.scorer, self.units, self.smoothing = scorer, units, (centre, sharpness)
        self.minus, self.plus = far - near, far + near  # C_t is the symmetric part of their product
        self._at: Array | None = None

    def __call__(self, flat: Array) -> tuple[float, Array]:
        scorer, self._at = self.scorer, flat.copy()
        self.W = W = self.units @ flat.reshape(self.units.shape)
        A = W @ W.T
        m = np.sum(self.minus @ A * self.plus, axis=1) - scorer.targets + 1
        losses, self.v, second = scorer.loss.smoothed(m, *self.smoothing)
        curved = np.flatnonzero(second * scorer.costs)
        self._curved = self.minus[curved], self.plus[curved], (second * scorer.costs)[curved]
        pulls = self.minus.T * (scorer.costs * self.v) @ self.plus
        self.slack = A - scorer.prior + scorer.B - (pulls + pulls.T) / 2  # the X of Eq. 10
        value = np.sum((A - scorer.prior) ** 2) / 2 + np.vdot(scorer.B, A) + scorer.costs @ losses
        return float(value), (2 * self.units.T @ self.slack @ W).ravel()

    def hessian_times(self, flat: Array, direction: Array) -> Array:
        """The change in the gradient along a direction."""
        if self._at is None or not np.array_equal(flat, self._at):
            self(flat)
        dW = self.units @ direction.reshape(self.units.shape)
        dA = dW @ self.W.T + self.W @ dW.T
        minus, plus, second = self._curved
        pulls = minus.T * (second * np.sum(minus @ dA * plus, axis=1)) @ plus
        change = self.slack @ dW + (dA + (pulls + pulls.T) / 2) @ self.W
        return (2 * self.units.T @ change).ravel()
