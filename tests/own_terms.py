"""Terms as a researcher would write them: with variables of their own, or coupling the margins."""

import cvxpy as cp


def learnt_margin(m):
    rho = cp.Variable(name="rho")
    return cp.sum(cp.pos(rho - m)) - 0.5 * m.size * rho


def cvar(m):
    """The sum of the largest quarter of the hinges, by a threshold."""
    level = cp.Variable(name="level")
    return m.size / 4 * level + cp.sum(cp.pos(cp.pos(1 - m) - level))


def k_largest(m):
    return cp.sum_largest(cp.pos(1 - m), m.size // 4)


def worst_class(m, model):
    labels = model.y[model.comparisons[:, 0]]
    return m.size * cp.max(cp.hstack([cp.mean(cp.pos(1 - m[labels == c])) for c in set(labels)]))


def low_rank_plus_sparse(A):
    low_rank = cp.Variable(A.shape, PSD=True, name="L")
    return cp.trace(low_rank) + 0.3 * cp.sum(cp.abs(A - low_rank))


def relaxed_targets(R, model):
    """A right class may score above 1, and a wrong one below 0, at no cost."""
    M = cp.Variable(R.shape, nonneg=True, name="M")
    return cp.sum_squares(R - cp.multiply(2 * model.Y - 1, M)) / 2
