"""Losses of a triplet's margin m, each with the conjugate that its dual needs.

A multiplier ``u_t = c_t v`` contributes ``-c_t loss*(-v)`` to the dual, where
``loss*(y) = sup_m (y m - loss(m))``. For the hinge that is ``u_t`` on ``0 <= u_t <= c_t`` (Eq. 11).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from rpsa_cvx._utils.checks import Array


@dataclass(frozen=True)
class Hinge:
    """``max(0, 1 - m)``, or its square."""

    squared: bool

    @property
    def cap(self) -> float:
        """The largest multiplier, per unit of cost."""
        return np.inf if self.squared else 1.0

    def value(self, m: Array) -> Array:
        shortfall = np.maximum(0, 1 - m)
        return shortfall**2 if self.squared else shortfall

    def derivative(self, m: Array) -> Array:
        return -2 * np.maximum(0, 1 - m) if self.squared else np.where(m < 1, -1.0, 0.0)

    def conjugate(self, y: Array) -> Array:
        return np.where((y <= 0) & (y >= -self.cap), y + y**2 / 4 if self.squared else y, np.inf)


@dataclass(frozen=True)
class SmoothLoss:
    """Your own convex, differentiable, non-negative loss of the margin, for the fast solvers.

    The certificate rests on the three functions belonging together, so they are checked against
    each other at a few margins.

    Parameters
    ----------
    value, derivative : functions of an array of margins
    conjugate : function of an array
        ``sup_m (y m - value(m))``. It is called with ``y`` between 0 and values of the derivative.

    Examples
    --------
    Least squares on the margins:

    >>> squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    """

    value: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    conjugate: Callable[[Array], Array]

    def __post_init__(self) -> None:
        m, step = np.linspace(-4.01, 4.99, 37), 1e-6
        value, slope = self.value(m), self.derivative(m)
        if np.shape(value) != m.shape or np.shape(slope) != m.shape:
            raise ValueError("a loss and its derivative must return one number per margin")
        differences = (self.value(m + step) - self.value(m - step)) / (2 * step)
        conditions = {
            "value is negative or not finite": np.isfinite(value) & (value >= 0),
            "derivative is not the slope of its value": np.isclose(slope, differences, atol=1e-5),
            "value is not convex": np.diff(slope, prepend=slope[0]) >= -1e-12,
            "conjugate breaks value(m) + conjugate(derivative(m)) = m derivative(m)": np.isclose(
                value + self.conjugate(slope), m * slope, rtol=1e-9, atol=1e-9
            ),
        }
        for fault, holds in conditions.items():
            if not holds.all():
                raise ValueError(f"the loss's {fault} at the margin m = {m[~holds][0]:.2f}")


def _logistic(m: Array) -> Array:
    return np.maximum(-m, 0) + np.log1p(np.exp(-np.abs(m)))


def _logistic_derivative(m: Array) -> Array:
    return -expit(-m)


def _logistic_conjugate(y: Array) -> Array:
    return np.where((y >= -1) & (y <= 0), xlogy(-y, -y) + xlogy(1 + y, 1 + y), np.inf)


HINGE = Hinge(squared=False)
LOGISTIC = SmoothLoss(_logistic, _logistic_derivative, _logistic_conjugate)
LOSSES: dict[str, Hinge | SmoothLoss] = {
    "hinge": HINGE,
    "squared_hinge": Hinge(squared=True),
    "logistic": LOGISTIC,
}


def check_loss(loss: Any) -> Hinge | SmoothLoss:
    """Look a loss up by name, or accept a :class:`SmoothLoss`."""
    if isinstance(loss, SmoothLoss):
        return loss
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    hint = "; a function of cvxpy expressions goes to oracle(problem, loss=...)"
    raise ValueError(
        f"loss must be {', '.join(map(repr, LOSSES))} or a SmoothLoss, got {loss!r}"
        + (hint if callable(loss) else "")
    )
