"""Centring and scaling of a view, column by column or as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from rpsa_cvx._utils.checks import Array, warn
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.views import Matrix, to_dense

RANGE_TO_SCALE = 1e250
_ROUNDING = 100 * EPSILON  # a column whose relative spread is below this is constant
_OUTWEIGHS = 3.0  # times a training row's squared length, on average over the new rows
_FAR = 30  # deviations from the training mean
_TINY = 0.1  # of the median column's deviation


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(X - mean) * factor``, column by column. A constant column has the factor zero."""

    mean: Array
    factor: Array

    @classmethod
    def learn(
        cls, X: Matrix, standardize: bool, *, by_column: bool = True, keep_constant: bool = False
    ) -> "Scaling":
        """Centre, and if ``standardize`` make the variances of the columns add up to 1.

        With ``keep_constant`` and one factor for all columns, constant columns get it too, so that
        new rows keep what they have there. Sparse rows are never made dense.
        """
        highest, lowest = _extremes(X)
        size = np.maximum(highest, -lowest)
        size[size == 0] = 1
        mean, spread = _moments(X, size)
        varies = (spread > _ROUNDING) & (size > _ROUNDING / RANGE_TO_SCALE)
        spread = spread * size
        used = varies | (highest == lowest) if keep_constant else varies
        factor = used.astype(np.float64)
        if standardize and varies.any():
            if by_column:
                factor = varies / (np.where(varies, spread, 1) * np.sqrt(varies.sum()))
            else:
                largest = spread[varies].max()
                factor /= largest * np.linalg.norm(spread[varies] / largest)
        return cls(mean * size, factor)

    def apply(self, X: Matrix) -> Array:
        """Return a new dense array."""
        scaled = to_dense(X) - self.mean
        scaled *= self.factor
        return scaled

    def _energy(self, X: Matrix, columns: Any) -> float:
        """What these columns add to a row's squared length, which is about 1 in training."""
        scaled = (to_dense(X[:, columns]) - self.mean[columns]) * self.factor[columns]
        return float(np.sum(scaled**2)) / len(scaled)

    def warn_if_ones_are_lost(self, name: str) -> None:
        """Warn of a first or last column of ones, which is there to give an offset."""
        for column in {0, len(self.mean) - 1} if self.factor.any() else ():
            if self.mean[column] == 1 and self.factor[column] == 0:
                warn(
                    f"centring makes zeros of the column of ones in {name}; use offset=True instead"
                )

    def warn_if_blown_up(self, X: Matrix, name: str, columns: tuple[str, ...] | None) -> None:
        """Warn if a column that hardly varied in training makes new rows huge."""
        factors = self.factor[self.factor > 0]
        if not len(factors):
            return
        # The lower median: of two columns, the narrow one is compared with the wide one.
        tiny = np.flatnonzero(_TINY * self.factor > np.quantile(factors, 0.5, method="lower"))
        if not len(tiny):
            return
        highest, lowest = _extremes(X[:, tiny])
        with np.errstate(over="ignore"):
            reach = np.maximum(highest - self.mean[tiny], self.mean[tiny] - lowest)
            deviations = reach * self.factor[tiny] * np.sqrt(len(factors))
        far = tiny[np.argsort(-deviations)][: np.count_nonzero(deviations > _FAR)]
        if len(far) and self._energy(X, far) > _OUTWEIGHS:
            listed = ", ".join(repr(columns[c]) if columns else str(c) for c in far[:5])
            more = f" and {len(far) - 5} more" if len(far) > 5 else ""
            warn(
                f"{name} has values up to {deviations.max():.3g} training deviations from the "
                f"mean in column{'s' * (len(far) > 1)} {listed}{more}, which hardly varied in "
                "training, so standardising lets them outweigh the other columns; use "
                "preprocessing='center' or 'scale'"
            )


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
    return mean, centred.std(axis=0)
