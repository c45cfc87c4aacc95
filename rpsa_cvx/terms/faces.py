"""The two kinds of fast face that a regulariser or a constraint can have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array


@dataclass(frozen=True)
class ProxFace:
    """A convex function h of a matrix, known by three operations.

    Attributes
    ----------
    value : function
        ``h(X)``.
    prox : function
        Takes V and a step t, and returns the X that minimises ``t h(X) + 1/2 |X - V|^2``.
    conjugate : function
        ``h*(Y) = sup_X <Y, X> - h(X)``, which may be infinite.
    """

    value: Callable[[Array], float]
    prox: Callable[[Array, float], Array]
    conjugate: Callable[[Array], float]

    def times(self, weight: float) -> "ProxFace":
        """The face of ``weight * h``, for a positive weight."""
        return ProxFace(
            lambda X: weight * self.value(X),
            lambda V, step: self.prox(V, weight * step),
            lambda Y: weight * self.conjugate(Y / weight),
        )


@dataclass(frozen=True, eq=False)
class EigenvalueFace:
    """A function of a positive semi-definite A with eigenvalues ``a_i``::

        sum_i (quadratic / 2 a_i^2 + slope a_i - barrier log a_i + curves(a_i))
            + <linear, A> + constant

    where ``a_i <= largest`` and ``sum_i a_i <= trace``.

    Attributes
    ----------
    curves : tuple
        A weight, a convex function and its derivative, for each function of a user's.
    limit_names : dict
        The names of the constraints that set ``"largest"`` and ``"trace"``.
    """

    quadratic: float = 0.0
    barrier: float = 0.0
    curves: tuple[tuple[float, Callable[[Array], Array], Callable[[Array], Array]], ...] = ()
    linear: Any = 0.0
    constant: float = 0.0
    largest: float = np.inf
    trace: float = np.inf
    limit_names: Mapping[str, str] = field(default_factory=dict)
    slope: float = 0.0

    @property
    def is_limited(self) -> bool:
        """Whether the eigenvalues or their sum are bounded."""
        return min(self.largest, self.trace) < np.inf

    @property
    def is_quadratic(self) -> bool:
        """Whether it is a polynomial of degree two at most."""
        return not (self.barrier or self.curves or self.is_limited)

    def plus(self, other: "EigenvalueFace", weight: float, name: str) -> "EigenvalueFace":
        """This function plus a multiple of another, which is the term called ``name``."""
        tighter = [key for key in ("largest", "trace") if getattr(other, key) < getattr(self, key)]
        return EigenvalueFace(
            self.quadratic + weight * other.quadratic,
            self.barrier + weight * other.barrier,
            self.curves + tuple((weight * w, f, slope) for w, f, slope in other.curves),
            self.linear + weight * other.linear,
            self.constant + weight * other.constant,
            min(self.largest, other.largest),
            min(self.trace, other.trace),
            {**self.limit_names, **dict.fromkeys(tighter, name)},
            self.slope + weight * other.slope,
        )
