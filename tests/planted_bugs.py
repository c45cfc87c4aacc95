"""Bugs to plant in tests/numpy_solvers.py, and right solvers that invite a false accusation."""

import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq

from tests import numpy_solvers

RIGHT_TEXT = Path(numpy_solvers.__file__).read_text(encoding="utf-8")
MODULE = "solvers_under_test"


class Bug(NamedTuple):
    solver: str
    right: str
    wrong: str

    @property
    def method(self):
        return self.solver[:4]

    @property
    def text(self):
        assert RIGHT_TEXT.count(self.right) == 1, self.right
        return RIGHT_TEXT.replace(self.right, self.wrong)


def install(text):
    """Make the text importable as ``MODULE``, as if a user had just saved it."""
    module = sys.modules[MODULE] = ModuleType(MODULE)
    exec(text, vars(module))
    return module


def passes(source):
    """Whether the test in a counterexample's source passes."""
    names = {}
    exec(source, names)
    try:
        names["test_counterexample"]()
    except AssertionError:
        return False
    return True


BUGS = {
    "half of gamma2": Bug("rpsa_ascent", "B = problem.gamma2 *", "B = problem.gamma2 / 2 *"),
    "mean of the losses": Bug(
        "rpsa_admm", "* problem.weights", "* problem.weights / len(triplets)"
    ),
    "mean of the pairs": Bug("rpsa_admm", ".sum(axis=0)", ".sum(axis=0) / max(len(pairs), 1)"),
    "sign of the pairs": Bug("rpsa_ascent", "B = problem.gamma2", "B = -problem.gamma2"),
    "j and k swapped": Bug("rpsa_admm", "i, j, k = triplets.T", "i, k, j = triplets.T"),
    "sum for a difference": Bug("rpsa_admm", "items[first] - items", "items[first] + items"),
    "last triplet lost": Bug(
        "rpsa_ascent", "    return C, B,", "    costs[-1] = 0\n    return C, B,"
    ),
    "first pair lost": Bug("rpsa_admm", "outer(*pairs.T)", "outer(*pairs[1:].T)"),
    "rows counted from 1": Bug(
        "rpsa_ascent", "problem.triplets.rows +", "problem.triplets.rows - 1 +"
    ),
    "weights ignored": Bug("rpsa_ascent", "* problem.weights", "* np.ones(len(triplets))"),
    "weights squared": Bug("rpsa_admm", "* problem.weights", "* problem.weights**2"),
    "duplicate triplets dropped": Bug(
        "rpsa_admm",
        "    i, j, k =",
        "    triplets, kept = np.unique(triplets, axis=0, return_index=True)\n"
        "    costs = costs[kept]\n    i, j, k =",
    ),
    "duplicate pairs dropped": Bug(
        "rpsa_ascent", "outer(*pairs.T)", "outer(*np.unique(pairs, axis=0).T)"
    ),
    "entries clipped, not eigenvalues": Bug(
        "rpsa_ascent",
        "(vectors * np.maximum(values, 0) @ vectors.T).ravel()",
        "np.maximum(vector, 0)",
    ),
    "eigenvectors as rows": Bug(
        "rpsa_admm",
        "vectors * np.maximum(values, 0) @ vectors.T",
        "vectors.T * np.maximum(values, 0) @ vectors",
    ),
    "small eigenvalues dropped": Bug(
        "rpsa_admm", "np.maximum(values, 0) @ vectors.T", "(values * (values > 1e-2)) @ vectors.T"
    ),
    "200 iterations": Bug("rpsa_ascent", "iteration in range(200_000)", "iteration in range(200)"),
    "absolute gap": Bug("rpsa_admm", "/ max(primal, 1e-12)", "/ max(primal, 1)"),
    "third view's offset": Bug(
        "rpsa_admm",
        "np.cumsum([0] + [X.shape[1] for X in views])",
        "[0] + [views[0].shape[1]] * (len(views) - 1) + [sum(X.shape[1] for X in views)]",
    ),
    "equal lengths assumed": Bug(
        "rpsa_ascent",
        "first_rows[problem.triplets.views]",
        "len(problem.views[0]) * problem.triplets.views.astype(int)",
    ),
    "triplet of no length": Bug(
        "rpsa_admm", "np.maximum(norm(C, axis=1), 1e-3)", "norm(C, axis=1)"
    ),
    "features stored as integers": Bug(
        "rpsa_ascent", "first_columns[-1]))", "first_columns[-1]), int)"
    ),
    "twice lambda1": Bug("lcfs_admm", "lambda1 / rho", "2 * lambda1 / rho"),
    "lambda2 without rho": Bug("lcfs_admm", "lambda2 / rho", "lambda2"),
    "lambda1 without the step": Bug(
        "lcfs_primal_dual", "step * problem.lambda1", "problem.lambda1"
    ),
    "sign of the coupling": Bug(
        "lcfs_admm", "embeddings[0] - embeddings[1]", "embeddings[0] + embeddings[1]"
    ),
    "coupling ignored": Bug("lcfs_primal_dual", 'problem.coupling == "difference"', "False"),
    "columns shrunk, not rows": Bug("lcfs_admm", "norm(U, axis=1,", "norm(U, axis=0,"),
    "entries shrunk, not rows": Bug("lcfs_primal_dual", "norm(U, axis=1, keepdims=True)", "abs(U)"),
    "hard threshold of the spectrum": Bug(
        "lcfs_primal_dual", "np.maximum(values - threshold, 0)", "(values * (values > threshold))"
    ),
    "zero column divides by zero": Bug(
        "lcfs_primal_dual", "np.maximum(lengths, 1e-300)", "lengths"
    ),
    "third view not coupled": Bug("lcfs_admm", "else embeddings", "else embeddings[:2]"),
    "stop on one residual": Bug("lcfs_admm", "apart < 1e-9 and moved < 1e-9", "apart < 1e-9"),
    "loose stop": Bug("lcfs_primal_dual", "change < 1e-8", "change < 1e-2"),
    "last row lost": Bug("lcfs_admm", "E.T @ problem.Y for", "E[:-1].T @ problem.Y[:-1] for"),
}

# These were written once the search was final, and it was not changed to suit them.
LATER_BUGS = {
    "last batch of 64 lost": Bug(
        "rpsa_ascent",
        "    i, j, k =",
        "    costs[max(len(costs) // 64, 1) * 64 :] = 0\n    i, j, k =",
    ),
    "B cached by its size": Bug(
        "rpsa_admm",
        "    return C, B,",
        "    B = vars(rpsa_data).setdefault(f'B{order}', B)\n    return C, B,",
    ),
    "pairs join the first and last views": Bug(
        "rpsa_admm", "first_rows[problem.pairs.views]", "first_rows[[0, -2]]"
    ),
    "ridge added for safety": Bug(
        "lcfs_admm", "items.T @ items", "items.T @ items + 1e-4 * np.eye(items.shape[1])"
    ),
    "SVD truncated at rank 5": Bug(
        "lcfs_admm",
        "left * np.maximum(values - threshold, 0) @ right",
        "left[:, :5] * np.maximum(values[:5] - threshold, 0) @ right[:5]",
    ),
}


def spoilt(problem, optimum, tol):
    """A feasible point whose objective is above the optimum's by nearly all of ``tol``."""
    best, away = problem.primal(optimum), np.ones((len(optimum),) * 2) + np.eye(len(optimum))

    def excess(t):
        value = problem.primal(optimum + t * away)
        return value - best - 0.98 * tol * value

    return optimum + brentq(excess, 0, 1e3) * away


def barely_accurate(problem, tol=1e-6):
    return spoilt(problem, numpy_solvers.rpsa_admm(problem, tol / 100), tol)


def far_optimum(problem):
    """Without lambda1, U may move freely within the null spaces of the views."""
    U = numpy_solvers.lcfs_admm(problem, start=5.0)
    far = [null_space(X).sum(axis=1, keepdims=True) * 100 for X in problem.views]
    return U if problem.lambda1 else [own + move for own, move in zip(U, far, strict=True)]
