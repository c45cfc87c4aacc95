"""The features that a problem sees: each view centred, scaled and perhaps mapped by a kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_number
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.estimator.kernels import KernelMap, check_kernel_input

_BLOCK_ENTRIES = 4_000_000
_ROUNDING = 100 * EPSILON  # a column whose relative spread is below this is constant
_RANGE_TO_SCALE = 1e250
_RANGE_TO_USE = 1e60  # the objectives hold fourth powers of the features


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(X - mean) * factor``, column by column. A constant column has the factor zero."""

    mean: Array
    factor: Array

    @classmethod
    def learn(cls, X: Array, standardize: bool, *, by_column: bool = True) -> "Scaling":
        """Centre, and if ``standardize`` make the variances of the columns add up to 1."""
        size = np.maximum(X.max(axis=0), -X.min(axis=0))
        size[size == 0] = 1
        centred = X / size  # so that squares neither overflow nor underflow
        mean = centred.mean(axis=0)
        centred -= mean
        spread = centred.std(axis=0)
        varies = (spread > _ROUNDING) & (size > _ROUNDING / _RANGE_TO_SCALE)
        factor = varies.astype(np.float64)
        if standardize and varies.any():
            spread = (spread * size)[varies]
            factor[varies] /= spread * np.sqrt(len(size)) if by_column else np.linalg.norm(spread)
        return cls(mean * size, factor)

    def apply(self, X: Matrix) -> Array:
        """Return a new dense array."""
        scaled = to_dense(X) - self.mean
        scaled *= self.factor
        return scaled


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """What turns the rows of one view into features, in up to three steps.

    Attributes
    ----------
    n_columns : int
        The width of the view.
    before, after : Scaling or None
        Applied before and after the kernel.
    kernel : KernelMap or None
    """

    n_columns: int
    before: Scaling | None
    kernel: KernelMap | None
    after: Scaling | None

    @classmethod
    def learn(
        cls,
        X: Matrix,
        name: str,
        preprocessing: str | None,
        kernel: Any,
        kernel_width: float,
        n_landmarks: int,
        random_state: Any,
    ) -> tuple["FeatureMap", Matrix]:
        """Learn the map from training rows, and return it with their features."""
        check_choice(preprocessing, f"the preprocessing of {name}", ("standardize", "center", None))
        width = check_number(kernel_width, f"the kernel_width of {name}", positive=True)
        n_landmarks = check_count(n_landmarks, f"the n_landmarks of {name}")
        check_kernel_input(X, kernel, name)
        learnt, standardize = cls(X.shape[1], None, None, None), preprocessing == "standardize"
        # Other kernels give a meaning to their input, such as counts, that centring would destroy.
        if preprocessing and kernel in (None, "linear", "rbf"):
            X = to_dense(X)
            _check_range(X, name, _RANGE_TO_SCALE)
            before = Scaling.learn(X, standardize)
            learnt, X = replace(learnt, before=before), before.apply(X)
        _check_range(X, name, _RANGE_TO_USE)
        if kernel is not None:
            kernel_map = KernelMap.learn(X, kernel, width, n_landmarks, random_state, name)
            learnt = replace(learnt, kernel=kernel_map)
            X = np.vstack([kernel_map.apply(block, name) for block in learnt._blocks(X)])
        if preprocessing and kernel not in (None, "linear"):
            # One factor for all columns: scaling each would replace the kernel by another.
            after = Scaling.learn(X, standardize, by_column=False)
            learnt, X = replace(learnt, after=after), after.apply(X)
        return learnt, X

    def embed(self, X: Matrix, projection: Array, name: str) -> Array:
        """``features(X) @ projection``, in blocks, so that sparse rows are never all dense."""
        if X.shape[1] != self.n_columns:
            raise ValueError(f"{name} has {X.shape[1]} columns, but {self.n_columns} were learnt")
        if self.kernel:
            check_kernel_input(X, self.kernel.kernel, name)
        # The layout of an array decides the order of a product's sums, and so its last bits.
        projection = np.ascontiguousarray(projection)
        with np.errstate(over="ignore", invalid="ignore"):
            Z = np.vstack([self._features(block, name) @ projection for block in self._blocks(X)])
        overflowed = np.flatnonzero(~np.isfinite(Z).all(axis=1))
        if len(overflowed):
            raise ValueError(
                f"row {overflowed[0]} of {name} is so far from the training rows that its "
                "embedding overflows float64"
            )
        return Z

    def _features(self, X: Matrix, name: str) -> Matrix:
        X = self.before.apply(X) if self.before else X
        X = self.kernel.apply(X, name) if self.kernel else X
        return self.after.apply(X) if self.after else X

    def _blocks(self, X: Matrix) -> Iterator[Matrix]:
        width = max(self.n_columns, len(self.kernel.landmarks) if self.kernel else 0)
        step = max(1, _BLOCK_ENTRIES // width)
        return (X[start : start + step] for start in range(0, X.shape[0], step))


def _check_range(X: Matrix, name: str, limit: float) -> None:
    size = max(float(X.max()), -float(X.min()))
    if size and not 1 / limit <= size <= limit:
        raise ValueError(
            f"{name} has values up to {size:.1e}, too far from 1 for float64 (the limits are "
            f"{1 / limit:.0e} and {limit:.0e}); rescale it"
            + ", as preprocessing='standardize' does"
            * (limit < _RANGE_TO_SCALE)
        )


def per_view(value: Any, name: str, n_views: int) -> list[Any]:
    """Return a setting for each view, from one value or from a list of them."""
    if not isinstance(value, list | tuple):
        return [value] * n_views
    if len(value) != n_views:
        raise ValueError(f"{name} must be one value or one per view ({n_views}), got {value!r}")
    return list(value)


def total_variance(X: Matrix) -> float:
    """The sum of the variances of the columns."""
    if not sparse.issparse(X):
        return float(X.var(axis=0).sum())
    return max(float((X * X).sum() / X.shape[0] - (X.mean(axis=0) ** 2).sum()), 0.0)
