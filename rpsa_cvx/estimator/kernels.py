"""Kernels as feature maps, which leave the convex problem behind them unchanged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances, linear_kernel

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_real, first_place
from rpsa_cvx._utils.linalg import EPSILON, positive_eigenpairs
from rpsa_cvx.data.views import MAX_DENSE_ENTRIES, Matrix, to_dense

KERNELS = ("rbf", "chi2", "linear", "precomputed")
MAX_LANDMARKS = 20_000
_NYSTROEM_FLOOR = 1e-12  # scikit-learn raises smaller eigenvalues to this


@dataclass(frozen=True, eq=False)
class KernelMap:
    """The Nystroem map ``x -> k(x, landmarks) V S^(-1/2)``, where V S V' is their own kernel.

    The inner product of two mapped rows equals their kernel whenever one of them is a landmark.

    Attributes
    ----------
    kernel : str or callable
    landmarks : array of shape (m, d)
        Training rows, or for a precomputed kernel their m positions.
    width : float
        What the distance is divided by in ``exp(-distance / width)``.
    basis : array of shape (m, rank)
    """

    kernel: Any
    landmarks: Any
    width: float
    basis: Array

    @classmethod
    def learn(
        cls,
        X: Matrix,
        kernel: Any,
        width: float,
        n_landmarks: int,
        random_state: Any,
        name: str,
        scale: Callable[[Matrix], Matrix] = to_dense,
    ) -> "KernelMap":
        """Choose the landmarks. ``width`` is in units of the mean distance between them.

        ``scale`` is applied to the chosen rows alone, so that sparse rows are never all dense.
        """
        if not callable(kernel):
            check_choice(kernel, f"the kernel of {name}", (None, *KERNELS))
        n, m = X.shape[0], min(n_landmarks, X.shape[0])
        if m > MAX_LANDMARKS or n * m > MAX_DENSE_ENTRIES:
            raise TooLargeError(
                f"mapping the {n:,} rows of {name} with {m:,} landmarks would take about "
                f"{8 * m * (n + 4 * m) / 1e9:.0f} GB (the limits are {MAX_LANDMARKS:,} landmarks "
                f"and {MAX_DENSE_ENTRIES:,} entries); lower n_landmarks"
            )
        if kernel == "precomputed" and X.shape != (n, n):
            raise ValueError(
                f"{name} is a precomputed kernel, so it must be square, got shape {X.shape}; "
                "in cross-validation, which selects only rows, give the kernel as a function"
            )
        chosen = np.sort(np.random.default_rng(random_state).permutation(n)[:m])
        rows = to_dense(scale(X[chosen]))
        distances = _distances(kernel, rows, rows) if kernel in ("rbf", "chi2") else None
        if distances is not None:
            width *= float(distances.mean()) or 1.0
        unscaled = cls(kernel, chosen if kernel == "precomputed" else rows, width, np.empty((m, 0)))
        gram = (
            unscaled._to_landmarks(rows, name) if distances is None else np.exp(-distances / width)
        )
        del distances  # the decomposition needs four more matrices of this size
        if not np.allclose(gram, gram.T, rtol=0, atol=1e-6 * abs(gram).max()):
            raise ValueError(f"the kernel of {name} is not symmetric on the training rows")
        # Dividing by eigenvalues that are rounding errors would turn them into features.
        noise = 10 * EPSILON * abs(gram).sum(axis=1).max()
        # Nystroem would call a user's function once for every two rows, and it assumes a definite
        # kernel with values near 1. The other kernels get the exact map of their landmarks.
        if m < n and kernel in ("rbf", "chi2"):
            basis = _nystroem_basis(rows, kernel, width, noise)
        else:
            values, vectors = positive_eigenpairs(gram, above=noise)
            basis = vectors / np.sqrt(values) if len(values) else np.zeros((m, 1))
        return replace(unscaled, basis=np.ascontiguousarray(basis))

    def apply(self, X: Matrix, name: str) -> Array:
        """Map rows of shape (n, d) to features of shape (n, rank)."""
        return self._to_landmarks(to_dense(X), name) @ self.basis

    def _to_landmarks(self, X: Array, name: str) -> Array:
        if self.kernel == "precomputed":
            return X[:, self.landmarks]
        if self.kernel == "linear":
            return linear_kernel(X, self.landmarks)
        if not callable(self.kernel):
            return np.exp(-_distances(self.kernel, X, self.landmarks) / self.width)
        values = check_real(to_dense(self.kernel(X, self.landmarks)), f"the kernel of {name}")
        if values.shape != (len(X), len(self.landmarks)):
            raise ValueError(
                f"the kernel of {name} must map {len(X)} and {len(self.landmarks)} rows to a "
                f"matrix of that shape, got shape {values.shape}"
            )
        return values


def check_kernel_input(X: Matrix, kernel: Any, name: str) -> None:
    """Refuse negative features where the kernel compares histograms."""
    if kernel == "chi2" and X.min() < 0:
        negative = to_dense(X) < 0
        raise ValueError(
            f"the chi2 kernel needs non-negative features, but {name} has "
            f"{to_dense(X)[negative][0]}{first_place(negative)}"
        )


def _nystroem_basis(landmarks: Array, kernel: str, width: float, noise: float) -> Array:
    """scikit-learn's map as a plain matrix, turned to its principal axes and cut to its rank."""
    rows = landmarks - landmarks[0] if kernel == "rbf" else landmarks
    nystroem = Nystroem(kernel, gamma=1 / width, n_components=len(rows), random_state=0)
    _, lengths, axes = np.linalg.svd(nystroem.fit_transform(rows))
    basis = nystroem.normalization_.T @ axes[lengths**2 > max(noise, _NYSTROEM_FLOOR)].T
    return basis[np.argsort(nystroem.component_indices_)]  # it shuffles the landmarks


def _distances(kernel: str, X: Array, Y: Array) -> Array:
    if kernel == "chi2":
        return -additive_chi2_kernel(np.array(X), np.array(Y))  # it refuses read-only arrays
    moved = Y - Y[0]  # an offset would cancel the digits of the distances
    return euclidean_distances(moved if X is Y else X - Y[0], moved, squared=True)
