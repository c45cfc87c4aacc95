"""Losses of a triplet's margin m, each with the conjugate that its dual needs.

A multiplier ``u_t = c_t v`` contributes ``-c_t loss*(-v)`` to the dual, where
``loss*(y) = sup_m (y m - loss(m))``. For the hinge that is ``u_t`` on ``0 <= u_t <= c_t`` (Eq. 11).
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, xlogy

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.base import Sum, Term


@dataclass(frozen=True, repr=False)
class Hinge(Term):
    """The loss ``max(0, 1 - m)`` of Eq. 8, or its square, with one value per triplet."""

    squared: bool

    @property
    def name(self) -> str:
        return "squared_hinge" if self.squared else "hinge"

    def __call__(self, margins: Any) -> Any:
        shortfall = cp.pos(1 - margins)
        return cp.square(shortfall) if self.squared else shortfall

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


@dataclass(frozen=True, repr=False)
class SmoothLoss(Term):
    """Your own convex, differentiable, non-negative loss of the margin, for the fast solvers.

    The certificate rests on the functions belonging together, so they are checked against
    each other at a few margins.

    Parameters
    ----------
    value, derivative : functions of an array of margins
    conjugate : function of an array
        ``sup_m (y m - value(m))``. It is called with ``y`` between 0 and values of the derivative.
    cvxpy : function of a cvxpy expression of margins, optional
        The same loss for the oracle, with one value per margin.
    name : str

    Examples
    --------
    Least squares on the margins:

    >>> squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    """

    value: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    conjugate: Callable[[Array], Array]
    cvxpy: Callable[[Any], Any] | None = None
    name: str = "smooth_loss"

    @property
    def has_cvxpy(self) -> bool:
        return self.cvxpy is not None

    def __call__(self, margins: Any) -> Any:
        if self.cvxpy is None:
            raise ValueError(
                "a SmoothLoss is made of NumPy functions, which cvxpy cannot read; give the same "
                "loss as a cvxpy function with SmoothLoss(..., cvxpy=...) or "
                "oracle(problem, loss=...), or use a fast solver"
            )
        return self.cvxpy(margins)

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
        if self.cvxpy not in (None, _logistic_in_cvxpy):  # importing must not load cvxpy
            written = self(cp.Constant(m)).value
            if np.shape(written) != m.shape:
                raise ValueError("the loss's cvxpy function must return one value per margin")
            conditions["cvxpy function differs from its value"] = np.isclose(written, value)
        for fault, holds in conditions.items():
            if not holds.all():
                raise ValueError(f"the loss's {fault} at the margin m = {m[~holds][0]:.2f}")


@dataclass(frozen=True, repr=False)
class HardMargin(Term):
    """In place of a loss, the constraint that every triplet meets its margin."""

    name = "hard_margin"

    def __call__(self, margins: Any) -> Any:
        return margins >= 1


@dataclass(frozen=True, repr=False)
class Softmax(Term):
    """The loss ``sum_k T_ik d(i, k) + log sum_k exp(-d(i, k))`` of each anchor i, known as InfoNCE.

    k runs over the anchor's gallery, and T shares a total of 1 among its relevant items.
    """

    block_size: int | None = None

    name = "softmax"

    def __call__(self, distances: Any) -> Any:
        raise TypeError(
            "the softmax is no function of a triplet's margin, so it cannot be added, scaled or "
            "called"
        )

    def __repr__(self) -> str:
        return f"softmax_in_blocks({self.block_size})" if self.block_size else self.name


@dataclass(frozen=True, eq=False, repr=False)
class ListedSoftmax(Term):
    """The softmax loss of a list of distances, where each anchor's are a run of one ``group``."""

    groups: Any
    targets: Array

    name = "softmax"

    def __call__(self, distances: Any) -> Any:
        runs = pairwise(np.searchsorted(self.groups, np.arange(self.groups[-1] + 2)).tolist())
        return self.targets @ distances + cp.sum(
            cp.hstack([cp.log_sum_exp(-distances[a:b]) for a, b in runs])
        )


def _logistic_in_cvxpy(margins: Any) -> Any:
    return cp.logistic(-margins)


def _logistic(m: Array) -> Array:
    return np.maximum(-m, 0) + np.log1p(np.exp(-np.abs(m)))


def _logistic_derivative(m: Array) -> Array:
    return -expit(-m)


def _logistic_conjugate(y: Array) -> Array:
    return np.where((y >= -1) & (y <= 0), xlogy(-y, -y) + xlogy(1 + y, 1 + y), np.inf)


HINGE = Hinge(squared=False)
LOGISTIC = SmoothLoss(
    _logistic, _logistic_derivative, _logistic_conjugate, _logistic_in_cvxpy, "logistic"
)
LOSSES: dict[str, Term] = {
    "hinge": HINGE,
    "squared_hinge": Hinge(squared=True),
    "logistic": LOGISTIC,
    "softmax": Softmax(),
}


def check_loss(loss: Any) -> Term:
    """Look a loss up by name, or accept a term or a function of cvxpy expressions."""
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    if not callable(loss):
        raise ValueError(
            f"loss must be {', '.join(map(repr, LOSSES))}, a SmoothLoss or a function of cvxpy "
            f"expressions, got {loss!r}"
        )
    whole = Sum.of(loss)
    return whole.terms[0] if whole.weights == (1.0,) else whole
