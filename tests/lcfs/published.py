"""The poster's Algorithm 1 word for word, with its n x n matrices."""

import numpy as np


def published_iterates(views, Y, lambda1, lambda2, smoothing):
    U = [np.zeros((X.shape[1], Y.shape[1])) for X in views]
    while True:
        scatter = sum((X @ Uv) @ (X @ Uv).T for X, Uv in zip(views, U, strict=True))
        s, V = np.linalg.eigh(scatter)
        S_inverse = (V / np.sqrt(np.maximum(s, 0) + smoothing)) @ V.T
        P = [np.diag(1 / (2 * np.sqrt((Uv**2).sum(axis=1) + smoothing))) for Uv in U]
        U = [
            np.linalg.solve(X.T @ X + 2 * lambda1 * Pv + lambda2 * X.T @ S_inverse @ X, X.T @ Y)
            for X, Pv in zip(views, P, strict=True)
        ]
        yield U
