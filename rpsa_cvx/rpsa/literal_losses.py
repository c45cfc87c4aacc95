"""The losses as the literal scorer reads them. The named ones are written out again on purpose.

Each is a function of the margin m, shifted so that its target is 1. A multiplier is
``u = c v``, where c is the triplet's cost and v is how steeply the loss falls.
"""

from typing import Any

import numpy as np
from scipy.special import entr, expit

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.terms.base import Term
from rpsa_cvx.terms.losses import LOGISTIC, Hinge, ListedSoftmax, SmoothLoss

_STEP = 1e-5  # of the central difference for a smooth loss's second derivative


class _Smooth:
    """A differentiable loss, from its value, its slope v, and ``min_m loss(m) + v m``."""

    def __init__(self, value: Any, falls_by: Any, least: Any) -> None:
        self.value, self._falls_by, self.least = value, falls_by, least

    def slope(self, m: Array, width: float = 0.0) -> Array:
        return self._falls_by(m)

    def gain(self, v: Array, u: Array, costs: Array, targets: Array) -> float:
        with np.errstate(all="ignore"):
            least = np.where(costs > 0, costs * self.least(v), 0.0)
        return float(np.nan_to_num(least, nan=-np.inf, neginf=-np.inf).sum() + u @ (targets - 1))

    def clip(self, u: Array, costs: Array) -> Array:
        with np.errstate(all="ignore"):
            steepest, flattest = self._falls_by(np.array([-1e100, 1e100]))
            clipped = np.clip(u, np.fmin(flattest, 0) * costs, np.fmax(steepest, 0) * costs)
        return np.where(costs > 0, clipped, 0.0)

    def smoothed(self, m: Array, centre: Array, sharpness: float) -> tuple[Array, Array, Array]:
        """The value, the slope v and the second derivative of a smooth stand-in."""
        second = (self._falls_by(m - _STEP) - self._falls_by(m + _STEP)) / (2 * _STEP)
        return self.value(m), self._falls_by(m), second


class _Hinge:
    """``max(0, 1 - m)``."""

    def value(self, m: Array) -> Array:
        return np.maximum(1 - m, 0)

    def least(self, v: Array) -> Array:
        return v

    def slope(self, m: Array, width: float = 0.0) -> Array:
        """1 where the margin is violated, or a ramp of some width around the corner."""
        if not width:
            return np.where(m < 1, 1.0, 0.0)
        return np.clip((1 - m + min(width, 1) / 2) / width, 0, 1)

    def gain(self, v: Array, u: Array, costs: Array, targets: Array) -> float:
        return float(u @ targets)

    def clip(self, u: Array, costs: Array) -> Array:
        return np.clip(u, 0, costs)

    def smoothed(self, m: Array, centre: Array, sharpness: float) -> tuple[Array, Array, Array]:
        """The augmented Lagrangian's term, around the slopes ``centre``."""
        v = np.clip(centre + sharpness * (1 - m), 0, 1)
        return v * (1 - m) - (v - centre) ** 2 / (2 * sharpness), v, sharpness * (v > 0) * (v < 1)


class _Softmax:
    """Here m is an anchor's distance to an item, and v its softmax weight less its target."""

    def __init__(self, loss: ListedSoftmax) -> None:
        self.group, self.T = loss.groups, loss.targets
        self.starts = np.flatnonzero(np.diff(self.group, prepend=-1))

    def _log_sums(self, m: Array) -> Array:
        return np.logaddexp.reduceat(-m, self.starts)[self.group]

    def value(self, m: Array) -> Array:
        """An anchor's loss, shared out among its relevant items."""
        return self.T * (m + self._log_sums(m))

    def slope(self, m: Array, width: float = 0.0) -> Array:
        return np.exp(-m - self._log_sums(m)) - self.T

    def gain(self, v: Array, u: Array, costs: Array, targets: Array) -> float:
        return float(costs @ entr(np.maximum(v + self.T, 0)))

    def clip(self, u: Array, costs: Array) -> Array:
        """The weights of each anchor must be a probability distribution."""
        weights = np.maximum(u + costs * self.T, 0)
        totals = np.add.reduceat(weights, self.starts)[self.group]
        return costs * (np.divide(weights, totals, out=self.T.copy(), where=totals > 0) - self.T)


def literal_loss(loss: Term) -> Any:
    """The loss's formulas, or ``None`` if only cvxpy knows it."""
    if isinstance(loss, Hinge) and not loss.squared:
        return _Hinge()
    if isinstance(loss, Hinge):
        return _Smooth(
            lambda m: np.maximum(1 - m, 0) ** 2,
            lambda m: 2 * np.maximum(1 - m, 0),
            lambda v: v - v**2 / 4,
        )
    if isinstance(loss, ListedSoftmax):
        return _Softmax(loss)
    if loss == LOGISTIC:
        return _Smooth(
            lambda m: np.logaddexp(0, -m), lambda m: expit(-m), lambda v: entr(v) + entr(1 - v)
        )
    if isinstance(loss, SmoothLoss):
        return _Smooth(loss.value, lambda m: -loss.derivative(m), lambda v: -loss.conjugate(-v))
    return None
