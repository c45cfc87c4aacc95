"""Centring and scaling of a view, column by column or as a whole."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from rpsa_cvx._utils.checks import Array, warn
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.views import Matrix, to_dense

RANGE_TO_SCALE = 1e250
_ROUNDING = 100 * EPSILON  # a column whose relative spread is below this is constant
_FLOOR = 0.9  # the highest at which tests/benchmarks/defaults.py shows no loss above 0.01
_FEWEST_ALIKE = 16  # columns; fewer may reach the same size by chance


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(X - mean) * factor``, column by column. A constant column has the factor zero."""

    mean: Array
    factor: Array

    @classmethod
    def learn(cls, X: Matrix, how: str, keep_constant: bool = False) -> "Scaling":
        """Centre, and unless ``how`` is ``"center"`` make the columns' variances add up to 1.

        With ``keep_constant`` and one factor for all columns, constant columns get it too, so that
        new rows keep what they have there. For ``"auto"``, see :func:`_floored`. Sparse rows are
        never made dense.
        """
        highest, lowest = _extremes(X)
        size = np.maximum(highest, -lowest)
        size[size == 0] = 1
        mean, spread = _moments(X, size)
        varies = (spread > _ROUNDING) & (size > _ROUNDING / RANGE_TO_SCALE)
        mean, spread = mean * size, spread * size
        used = varies | (highest == lowest) if keep_constant else varies
        factor = used.astype(np.float64)
        own = spread[varies]
        if how == "scale" and varies.any():
            factor /= own.max() * np.linalg.norm(own / own.max())
        elif how != "center" and varies.any():
            limits = lowest[varies], highest[varies]
            divisors = _floored(own, mean[varies], *limits) if how == "auto" else own
            factor = varies.astype(np.float64)
            factor[varies] /= divisors * np.linalg.norm(own / divisors)
        return cls(mean, factor)

    def apply(self, X: Matrix) -> Array:
        """Return a new dense array."""
        scaled = to_dense(X) - self.mean
        scaled *= self.factor
        return scaled

    def warn_if_ones_are_lost(self, name: str) -> None:
        """Warn of a first or last column of ones, which is there to give an offset."""
        for column in {0, len(self.mean) - 1} if self.factor.any() else ():
            if self.mean[column] == 1 and self.factor[column] == 0:
                warn(
                    f"centring makes zeros of the column of ones in {name}; use offset=True instead"
                )


def _floored(spread: Array, mean: Array, lowest: Array, highest: Array) -> Array:
    """The deviations to divide by, so that a column that hardly varied is not blown up.

    A deviation is small either because of its column's unit or because the column hardly varied.
    Columns whose largest values agree within a factor of 2, as pixels and counts do, are taken to
    share a unit. If they are the majority, none of them is divided by less than ``_FLOOR`` times
    their root mean square deviation. Nor is a smaller column that mostly sits at its lowest value.
    """
    size = np.maximum(highest, -lowest)
    usual = np.median(size)
    alike = (size > usual / 2) & (size < usual * 2)
    if alike.sum() < max(_FEWEST_ALIKE, len(size) / 2):
        return spread
    mostly_blank = (size < usual) & (mean - lowest < spread / 2)
    floor = usual * np.sqrt(np.mean((spread[alike] / usual) ** 2)) * _FLOOR
    return np.where(alike | mostly_blank, np.maximum(spread, floor), spread)


def _extremes(X: Matrix) -> tuple[Array, Array]:
    return to_dense(X.max(axis=0).reshape(1, -1))[0], to_dense(X.min(axis=0).reshape(1, -1))[0]


def _moments(X: Matrix, size: Array) -> tuple[Array, Array]:
    """The means and deviations of ``X / size``, whose squares neither overflow nor underflow."""
    if sparse.issparse(X):
        shrunk = sparse.csr_array((X.data / size[X.indices], X.indices, X.indptr), X.shape)
        mean, variance = mean_variance_axis(shrunk, axis=0)
        return mean, np.sqrt(np.maximum(variance, 0))
    centred = X / size
    mean = centred.mean(axis=0)
    centred -= mean
    drift = centred.mean(axis=0)  # the mean's own rounding is no spread
    squares = np.einsum("ij,ij->j", centred, centred) / len(X)
    return mean, np.sqrt(np.maximum(squares - drift**2, 0))
