"""Minimising a function of the eigenvalues, which reduces to one problem for each of them.

If h depends only on the eigenvalues of A, then ``h(A) + <C, A>`` is least where A has the
eigenvectors of C. A bound on the trace ties the eigenvalues together through one multiplier.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.terms.faces import EigenvalueFace

_SMALLEST, _LARGEST = 1e-40, 1e40  # the range in which an eigenvalue is searched for
_HALVINGS = 62  # of that range's logarithm, which leaves no digit of a float64 open


class Minimum(NamedTuple):
    """A lower bound that is the minimum but for rounding, where it lies, and its multipliers."""

    value: float
    eigenvalues: Array
    multipliers: dict[str, float]


def value(face: EigenvalueFace, a: Array) -> float:
    """The function at the eigenvalues a, without its linear part and its limits."""
    with np.errstate(all="ignore"):
        total = face.quadratic / 2 * (a @ a) + face.slope * a.sum() + face.constant
        total -= face.barrier * np.log(a).sum() if face.barrier else 0.0
        total += sum(weight * np.sum(curve(a)) for weight, curve, _ in face.curves)
    return np.inf if np.isnan(total) else float(total)


def minimize(face: EigenvalueFace, c: Array) -> Minimum:
    """Minimise ``value(face, a) + c' a`` over the ``a >= 0`` that are within the limits."""
    price, a = 0.0, _separately(face, c)
    if a.sum() > face.trace:

        def excess(price: float) -> float:
            return _separately(face, c + price).sum() - face.trace

        high = float(np.abs(c).max()) or 1.0
        while excess(high) > 0 and high < _LARGEST:
            high *= 10
        price = high if excess(high) > 0 else brentq(excess, 0, high, xtol=1e-15 * high, disp=False)
        a = _separately(face, c + price)
    if not np.isfinite(a).all():
        return Minimum(-np.inf, a, {})
    least = value(face, a) + (c + price) @ a - (price * face.trace if price else 0.0)
    held_back = np.maximum(-_slopes(face, a, c + price), 0)[a >= face.largest]
    prices = {"trace": float(price), "largest": float(held_back.sum())}
    multipliers = {name: prices[limit] for limit, name in face.limit_names.items()}
    return Minimum(float(least) if least < np.inf else -np.inf, a, multipliers)


def _slopes(face: EigenvalueFace, a: Array, c: Array) -> Array:
    with np.errstate(all="ignore"):
        slopes = c + face.slope + face.quadratic * a - (face.barrier / a if face.barrier else 0)
        return slopes + sum(weight * derivative(a) for weight, _, derivative in face.curves)


def _separately(face: EigenvalueFace, c: Array) -> Array:
    """Each eigenvalue's own minimiser. The cap keeps it finite, and leaves the trace to bind."""
    cap = min(face.largest, 2 * face.trace or 1.0)
    if face.curves:
        low, high = np.full((2, len(c)), [[_SMALLEST], [_LARGEST]])
        for _ in range(_HALVINGS):
            middle = np.sqrt(low * high)
            falling = _slopes(face, middle, c) < 0
            low, high = np.where(falling, middle, low), np.where(falling, high, middle)
        return np.minimum(np.where(high < _LARGEST / 2, low, np.inf), cap)
    q, b, c = face.quadratic, face.barrier, c + face.slope
    root = np.sqrt(c * c + 4 * q * b)
    with np.errstate(all="ignore"):  # the root of q a^2 + c a - b, in the form that cannot cancel
        a = np.where(c > 0, 2 * b / (root + c), (root - c) / (2 * q) if q else np.inf)
    return np.minimum(np.where((c == 0) & (b == 0), 0.0, a), cap)
