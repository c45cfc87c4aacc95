"""Four right solvers in plain NumPy, as a user might write them. They read only a problem's data.

tests/planted_bugs.py breaks them, by editing this text.
"""

import numpy as np
from numpy.linalg import norm


def items_of(problem):
    """Each item as a row of length D, which is zero outside its view's columns (Eq. 4)."""
    views = problem.views
    first_rows = np.cumsum([0] + [X.shape[0] for X in views])
    first_columns = np.cumsum([0] + [X.shape[1] for X in views])
    items = np.zeros((first_rows[-1], first_columns[-1]))
    for X, row, column in zip(views, first_rows, first_columns, strict=False):
        items[row : row + X.shape[0], column : column + X.shape[1]] = X
    return items, first_rows


def rpsa_data(problem):
    """The C_t as the rows of a matrix, B as a vector, and the triplets' costs."""
    items, first_rows = items_of(problem)
    order = items.shape[1]

    def outer(first, second):
        apart = items[first] - items[second]
        return np.einsum("ti,tj->tij", apart, apart).reshape(len(apart), order**2)

    triplets = problem.triplets.rows + first_rows[problem.triplets.views]
    costs = problem.gamma1 * problem.weights
    i, j, k = triplets.T
    C = outer(i, k) - outer(i, j)
    pairs = problem.pairs.rows + first_rows[problem.pairs.views]
    B = problem.gamma2 * outer(*pairs.T).sum(axis=0)
    return C, B, costs, order


def project(vector, order):
    values, vectors = np.linalg.eigh(vector.reshape(order, order))
    return (vectors * np.maximum(values, 0) @ vectors.T).ravel()


def rpsa_gap(C, B, costs, order, a, u):
    primal = a @ a / 2 + costs @ np.maximum(1 - C @ a, 0) + B @ a
    dual = u.sum() - norm(project(u @ C - B, order)) ** 2 / 2
    return (primal - dual) / max(primal, 1e-12)


def rpsa_ascent(problem, tol=1e-6):
    """Accelerated projected gradient ascent on the dual. It stops once it is within tol."""
    C, B, costs, order = rpsa_data(problem)
    step = 1 / (norm(C, 2) ** 2 or 1.0)
    u = ahead = np.zeros(len(C))
    run = 0
    for iteration in range(200_000):
        slope = 1 - C @ project(ahead @ C - B, order)
        moved = np.clip(ahead + step * slope, 0, costs)
        run = 0 if (moved - ahead) @ (moved - u) < 0 else run + 1
        u, ahead = moved, moved + run / (run + 3) * (moved - u)
        if iteration % 10 == 0:
            a = project(u @ C - B, order)
            if rpsa_gap(C, B, costs, order, a, u) <= tol:
                break
    return a.reshape(order, order), u


def rpsa_admm(problem, tol=1e-6):
    """ADMM on the primal, with one copy of the margins and one of A. It returns no multipliers."""
    C, B, costs, order = rpsa_data(problem)
    lengths = np.maximum(norm(C, axis=1), 1e-3)
    N, rho = C / lengths[:, None], 1.0
    squares, basis = np.linalg.eigh(N.T @ N)
    z, z_dual, m, m_dual = 0 * B, 0 * B, 0 * costs, 0 * costs
    for iteration in range(50_000):
        right = rho * (z - z_dual + (m - m_dual) @ N) - B
        a = basis @ (right @ basis / (1 + rho + rho * squares))
        before, free = np.append(z, m), N @ a + m_dual
        z = project(a + z_dual, order)
        m = free + np.clip(1 / lengths - free, 0, costs * lengths / rho)
        z_dual, m_dual = z_dual + a - z, free - m
        if iteration % 20 == 0:
            if rpsa_gap(C, B, costs, order, z, -rho * m_dual / lengths) <= tol:
                break
            apart, moved = norm(np.append(a - z, N @ a - m)), norm(np.append(z, m) - before)
            factor = balance(apart, rho * moved, iteration)
            rho, z_dual, m_dual = rho * factor, z_dual / factor, m_dual / factor
    return z.reshape(order, order)


def balance(primal_residual, dual_residual, iteration):
    """The factor for ADMM's penalty, which is left alone in the end so that it converges."""
    if iteration > 2000:
        return 1
    return (
        2
        if primal_residual > 5 * dual_residual
        else 0.5
        if dual_residual > 5 * primal_residual
        else 1
    )


def shrink_rows(U, threshold):
    lengths = norm(U, axis=1, keepdims=True)
    return U * np.maximum(1 - threshold / np.maximum(lengths, 1e-300), 0)


def shrink_spectrum(Z, threshold):
    left, values, right = np.linalg.svd(Z, full_matrices=False)
    return left * np.maximum(values - threshold, 0) @ right


def lcfs_data(problem):
    """Matrices that take the stacked U to each view's embedding, and where to split U."""
    items, _ = items_of(problem)
    edges = np.cumsum([X.shape[1] for X in problem.views])[:-1]
    embeddings = np.split(items, len(problem.views))
    is_difference = problem.coupling == "difference"
    coupled = [embeddings[0] - embeddings[1]] if is_difference else embeddings
    gram = items.T @ items
    correlations = sum(E.T @ problem.Y for E in embeddings)
    return coupled, gram, correlations, edges


def lcfs_admm(problem, start=0.0):
    """ADMM with one copy of U and one of the coupled embedding."""
    coupled, gram, correlations, edges = lcfs_data(problem)
    lambda1, lambda2, rho = problem.lambda1, problem.lambda2, 1.0
    both = np.eye(len(gram)) + sum(E.T @ E for E in coupled)
    V = start + 0 * correlations
    Z = np.hstack([E @ V for E in coupled])
    V_dual, Z_dual = 0 * V, 0 * Z
    for iteration in range(20_000):
        parts = np.hsplit(Z - Z_dual, len(coupled))
        pull = V - V_dual + sum(E.T @ part for E, part in zip(coupled, parts, strict=True))
        U = np.linalg.solve(gram + rho * both, correlations + rho * pull)
        embedded, V_before, Z_before = np.hstack([E @ U for E in coupled]), V, Z
        V = shrink_rows(U + V_dual, lambda1 / rho)
        Z = shrink_spectrum(embedded + Z_dual, lambda2 / rho)
        V_dual, Z_dual = V_dual + U - V, Z_dual + embedded - Z
        apart = norm(U - V) + norm(embedded - Z)
        moved = rho * (norm(V - V_before) + norm(Z - Z_before))
        if apart < 1e-9 and moved < 1e-9:
            break
        factor = 1 if iteration % 10 else balance(apart, moved, iteration)
        rho, V_dual, Z_dual = rho * factor, V_dual / factor, Z_dual / factor
    return np.split(V, edges)


def lcfs_primal_dual(problem):
    """Condat and Vu's method: a gradient step on the fit, and a dual step on the trace norm."""
    coupled, gram, correlations, edges = lcfs_data(problem)
    step = 1 / (norm(gram, 2) + norm(np.vstack(coupled), 2) ** 2 or 1.0)
    U, S = 0 * correlations, [0 * problem.Y for _ in coupled]
    for _ in range(200_000):
        gradient = gram @ U - correlations + sum(E.T @ s for E, s in zip(coupled, S, strict=True))
        new_U = shrink_rows(U - step * gradient, step * problem.lambda1)
        new_S = np.hstack([s + E @ (2 * new_U - U) for E, s in zip(coupled, S, strict=True)])
        new_S -= shrink_spectrum(new_S, problem.lambda2)
        change = norm(new_U - U) / step + norm(new_S - np.hstack(S))
        U, S = new_U, np.hsplit(new_S, len(coupled))
        if change < 1e-8:
            break
    return np.split(U, edges)
