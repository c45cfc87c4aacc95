"""A fast face for a loss that is known only to cvxpy, read off a table of its values.

Between two margins of the table a convex loss lies below their chord, and above the chords on
either side. So the table bounds the loss's conjugate from above, which is all that a dual needs.
"""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.terms.base import Sum
from rpsa_cvx.terms.model import Model

_FAR = np.geomspace(8, 1e6, 6000)[1:]
_NEAR = np.union1d(np.arange(-8000, 8001) / 1000, np.arange(5000, 15_000) / 10_000)
_MARGINS = np.concatenate([-_FAR[::-1], _NEAR, _FAR])  # densest where margins end up
_TOO_LARGE = 1e100
_SAME_SLOPE = 1e-10  # differences of the values are no more exact than this


class LossTable:
    """A convex, non-negative function of each margin by itself. :meth:`of` makes one."""

    def __init__(self, loss: Sum, model: Model) -> None:
        self._loss, self._model = loss, model
        values = self.value(_MARGINS)
        finite = values < _TOO_LARGE
        self._margins, self._values = _MARGINS[finite], values[finite]
        chords = np.diff(self._values) / np.diff(self._margins)
        self._slopes = np.maximum.accumulate(np.round(chords / _SAME_SLOPE) * _SAME_SLOPE)
        # The loss can dip below a chord by its length times the smaller turn at its two ends.
        turns = np.diff(self._slopes, prepend=-np.inf, append=np.inf)
        dips = np.diff(self._margins) * np.minimum(turns[:-1], turns[1:])
        self._dips = np.maximum(np.r_[0, dips], np.r_[dips, 0])

    @classmethod
    def of(cls, loss: Sum, model: Model) -> "LossTable | None":
        """The table, or ``None`` if the loss is not such a function."""
        margins, probe = cp.Variable(7), np.linspace(-2.3, 3.1, 7)
        try:
            written = loss.write(margins, model)
        except (TypeError, ValueError):  # it may hold one number for each of the real triplets
            return None
        if not (isinstance(written, cp.Expression) and written.shape == (7,)):
            return None
        if written.parameters() or len(written.variables()) != 1 or not written.is_convex():
            return None
        together = _values(loss, model, probe)
        alone = [_values(loss, model, np.full(7, m))[0] for m in probe]
        separable = np.allclose(together, alone, rtol=1e-12, atol=0)
        values = _values(loss, model, _MARGINS)
        usable = (values >= 0).all() and (values[np.abs(_MARGINS) <= 8] < _TOO_LARGE).all()
        return cls(loss, model) if separable and usable else None

    def value(self, m: Array) -> Array:
        """The loss itself, as cvxpy evaluates it."""
        return _values(self._loss, self._model, m)

    def derivative(self, m: Array) -> Array:
        """The slope of the chord above each margin."""
        return self._slopes[np.searchsorted(self._margins[1:-1], m, side="right")]

    def conjugate(self, y: Array) -> Array:
        """An upper bound on ``sup_m y m - loss(m)``."""
        corner = np.searchsorted(self._slopes, y)
        bound = y * self._margins[corner] - self._values[corner] + self._dips[corner]
        inside = (y >= self._slopes[0] - _SAME_SLOPE) & (y <= self._slopes[-1] + _SAME_SLOPE)
        return np.where(inside, bound, np.where(y == 0, 0.0, np.inf))

    def envelope(self, x: Array, sharpness: float) -> tuple[Array, Array]:
        """The chords' Moreau envelope ``min_m loss(m) + sharpness/2 (m - x)^2``, and its slope."""
        slopes = self._slopes.repeat(2)
        margins, values = (column.repeat(2)[1:-1] for column in (self._margins, self._values))
        knots = margins + slopes / sharpness
        slope = np.interp(x, knots, slopes)
        beyond = slope * (x - np.clip(x, knots[0], knots[-1]))
        return np.interp(x, knots, values) + beyond + slope**2 / (2 * sharpness), slope


def _values(loss: Sum, model: Model, m: Any) -> Array:
    with np.errstate(all="ignore"):
        values = np.asarray(loss.write(cp.Constant(m), model).value, dtype=np.float64)
    return np.where(np.isnan(values), np.inf, values)
