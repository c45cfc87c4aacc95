"""The operators in plain NumPy, with one matrix per triplet, straight from Eqs. 6 to 11."""

import numpy as np
from scipy.linalg import block_diag


def edge_matrices(problem, items):
    X = block_diag(*problem.views)
    differences = X[items[:, 0]] - X[items[:, 1]]
    return differences[:, :, None] * differences[:, None, :]


def triplet_matrices(problem):
    items = problem.triplets.indices(problem.lengths)
    return edge_matrices(problem, items[:, [0, 2]]) - edge_matrices(problem, items[:, [0, 1]])


def margins(problem, A):
    return np.tensordot(triplet_matrices(problem), A)


def adjoint(problem, u):
    return np.tensordot(u, triplet_matrices(problem), axes=1)


def pair_matrix(problem):
    matrices = edge_matrices(problem, problem.pairs.indices(problem.lengths))
    return problem.gamma2 * np.tensordot(problem.pairs.weights, matrices, axes=1)


def primal(problem, A):
    hinges = problem.weights * np.maximum(0, 1 - margins(problem, A))
    return np.sum(A**2) / 2 + problem.gamma1 * hinges.sum() + np.sum(pair_matrix(problem) * A)


def dual(problem, u):
    values = np.linalg.eigvalsh(adjoint(problem, u) - pair_matrix(problem))
    return u.sum() - np.sum(np.maximum(values, 0) ** 2) / 2
