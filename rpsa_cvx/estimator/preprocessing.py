"""The map from the rows of one view to the features that a problem sees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice
from rpsa_cvx.data.views import MAX_DENSE_ENTRIES, Matrix, to_dense
from rpsa_cvx.estimator.coordinates import class_probabilities
from rpsa_cvx.estimator.kernels import KernelMap, check_kernel_input
from rpsa_cvx.estimator.scaling import RANGE_TO_SCALE, Scaling

PREPROCESSINGS = ("auto", "standardize", "scale", "center", None)
MAX_CENTRED_ENTRIES = 250_000_000

_CACHED_ENTRIES = 50_000  # a pass by such blocks makes no copy of the data
_BLOCK_ENTRIES = 4_000_000
_RANGE_TO_USE = 1e60  # the objectives hold fourth powers of the features


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """What turns the rows of one view into features. A step that is ``None`` is left out.

    Attributes
    ----------
    n_columns : int
        The width of the view.
    before, after : Scaling or None
        Applied before and after the kernel.
    kernel : KernelMap or None
    coordinates : array of shape (width so far, k), or None
        Multiplies the features.
    constants : array, or None
        Appended to the features of every row, which gives the view an offset.
    untouched : float
        If not zero, ``coordinates`` is orthonormal, and this multiple of what it leaves out of a
        row follows the learnt part of the row's embedding.
    softmax : bool
        Whether the coordinates are scores of classes, which become centred probabilities.
    """

    n_columns: int
    before: Scaling | None
    kernel: KernelMap | None
    after: Scaling | None
    coordinates: Array | None = None
    constants: Array | None = None
    untouched: float = 0.0
    softmax: bool = False

    @classmethod
    def start(
        cls,
        X: Matrix,
        name: str,
        preprocessing: str | None,
        kernel: Any,
        keep_constant: bool = False,
    ) -> "FeatureMap":
        """Learn the scaling that comes before any kernel."""
        check_choice(preprocessing, f"the preprocessing of {name}", PREPROCESSINGS)
        check_kernel_input(X, kernel, name)
        # Other kernels give a meaning to their input, such as counts, that centring would destroy.
        if not preprocessing or kernel not in (None, "linear", "rbf"):
            _check_range(X, name, _RANGE_TO_USE)
            return cls(X.shape[1], None, None, None)
        _check_range(X, name, RANGE_TO_SCALE)
        return cls(X.shape[1], Scaling.learn(X, preprocessing, keep_constant), None, None)

    def scaled(self, X: Matrix, name: str, keep_sparse: bool = False) -> Matrix:
        """Training rows after the first scaling. Rows that are kept sparse are not centred."""
        if self.before is None:
            return X
        if keep_sparse and sparse.issparse(X):
            X = sparse.csr_array(X * self.before.factor)
        else:
            X = self.before.apply(X)
        _check_range(X, name, _RANGE_TO_USE)
        return X

    def with_kernel(
        self, kernel: KernelMap, X: Matrix, name: str, preprocessing: str | None
    ) -> tuple["FeatureMap", Array]:
        """Add a kernel and the scaling after it, and return them with the features of ``X``."""
        learnt = replace(self, kernel=kernel)
        X = learnt.features(X, name)
        if not preprocessing or kernel.kernel == "linear":
            return learnt, X
        # One factor for all columns: scaling each would replace the kernel by another.
        after = Scaling.learn(X, "center" if preprocessing == "center" else "scale")
        return replace(learnt, after=after), after.apply(X)

    def features(self, X: Matrix, name: str) -> Array:
        """Map rows to dense features."""
        return np.vstack([to_dense(self._features(block, name)) for block in self._blocks(X)])

    def embed(self, X: Matrix, projection: Array | None, name: str) -> Array:
        """``features(X) @ projection``, in blocks, so that sparse rows are never all dense.

        Without a projection, the features themselves.
        """
        if X.shape[1] != self.n_columns:
            raise ValueError(f"{name} has {X.shape[1]} columns, but {self.n_columns} were learnt")
        if self.kernel:
            check_kernel_input(X, self.kernel.kernel, name)
        with np.errstate(over="ignore", invalid="ignore"):
            if projection is None:
                _check_embedded_size(X.shape[0], self.n_features, name)
                Z = self.features(X, name)
            else:
                # The layout of an array decides the order of a product's sums, so its last bits.
                projection = np.ascontiguousarray(projection)
                Z = np.vstack([self._features(B, name) @ projection for B in self._blocks(X)])
        overflowed = np.flatnonzero(~np.isfinite(Z).all(axis=1))
        if len(overflowed):
            raise ValueError(
                f"row {overflowed[0]} of {name} is so far from the training rows that its "
                "embedding overflows float64"
            )
        return Z

    def remainder(self, X: Matrix, name: str) -> Array:
        """``untouched`` times the part of each row that lies outside the coordinates."""
        assert self.coordinates is not None
        rows = replace(self, coordinates=None, constants=None).embed(X, None, name)
        rows -= rows @ self.coordinates @ self.coordinates.T
        rows *= self.untouched
        return rows

    @property
    def n_features(self) -> int:
        """The number of features that a row is mapped to."""
        width = self.kernel.basis.shape[1] if self.kernel else self.n_columns
        width = width if self.coordinates is None else self.coordinates.shape[1]
        return width + (0 if self.constants is None else len(self.constants))

    def _features(self, X: Matrix, name: str) -> Matrix:
        if self._stays_sparse(X):
            assert self.before is not None and self.coordinates is not None
            shift = (self.before.mean * self.before.factor) @ self.coordinates
            X = sparse.csr_array(X * self.before.factor) @ self.coordinates - shift
        else:
            X = self.before.apply(X) if self.before else X
            X = self.kernel.apply(X, name) if self.kernel else X
            X = self.after.apply(X) if self.after else X
            X = X if self.coordinates is None else X @ self.coordinates
        X = class_probabilities(X) if self.softmax else X
        return X if self.constants is None else with_constants(X, self.constants)

    def _stays_sparse(self, X: Matrix) -> bool:
        linear = self.before is not None and self.kernel is None
        return sparse.issparse(X) and linear and self.coordinates is not None

    def _blocks(self, X: Matrix) -> Iterator[Matrix]:
        width = max(self.n_columns, len(self.kernel.landmarks) if self.kernel else 0)
        step = max(1, _BLOCK_ENTRIES // (self.n_features if self._stays_sparse(X) else width))
        return (X[start : start + step] for start in range(0, X.shape[0], step))


def with_constants(X: Matrix, constants: Array) -> Matrix:
    """Append the same values to every row."""
    columns = np.tile(constants, (X.shape[0], 1))
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(columns)], format="csr")
    return np.hstack([X, columns])


def check_centred_size(views: list[Matrix]) -> None:
    """Refuse to centre sparse views that are too large to be dense."""
    shapes = [X.shape for X in views if sparse.issparse(X)]
    entries = sum(n * d for n, d in shapes)
    if entries > MAX_CENTRED_ENTRIES:
        sizes = " and ".join(f"{n:,} x {d:,}" for n, d in shapes)
        raise TooLargeError(
            f"sparse rows of {sizes} would take {8 * entries / 1e9:,.0f} GB for each dense copy "
            f"(the limit is {MAX_CENTRED_ENTRIES:,} entries); coordinates='pca' reduces them "
            "while they are sparse"
        )


def _check_embedded_size(n: int, width: int, name: str) -> None:
    if n * width > MAX_DENSE_ENTRIES // 4:
        raise TooLargeError(
            f"embedding {n:,} rows of {name} in {width:,} dimensions would take "
            f"{8 * n * width / 1e9:,.0f} GB (the limit is {MAX_DENSE_ENTRIES // 4:,} entries); "
            "pass fewer rows at a time, or use coordinates='pca'"
        )


def _check_range(X: Matrix, name: str, limit: float) -> None:
    size = max(float(X.max()), -float(X.min()))
    if size and not 1 / limit <= size <= limit:
        raise ValueError(
            f"{name} has values up to {size:.1e}, too far from 1 for float64 (the limits are "
            f"{1 / limit:.0e} and {limit:.0e}); rescale it"
            + ", as preprocessing='standardize' does"
            * (limit < RANGE_TO_SCALE)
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
        mean, blocks = X.mean(axis=0), np.array_split(X, X.size // _CACHED_ENTRIES + 1)
        return sum(float(np.square(block - mean).sum()) for block in blocks) / len(X)
    return max(float((X * X).sum() / X.shape[0] - (X.mean(axis=0) ** 2).sum()), 0.0)
