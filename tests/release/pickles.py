"""Pickle one fitted estimator of every kind, beside rows and what each made of them.

python -m tests.release.pickles tests/data/estimators_<commit>.pickle
"""

import pickle
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np

import rpsa_cvx as rc
from rpsa_cvx import baselines, recipes, variants
from tests.paired_data import paired_data


# A pickle names a user's functions, so these keep their names and their module for good.
def squares(m):
    return (m - 1) ** 2


def slope_of_squares(m):
    return 2 * (m - 1)


def conjugate_of_squares(y):
    return y + y**2 / 4


def peak(A):
    return cp.max(cp.diag(A))


def half_square(X):
    return np.sum(X**2) / 2


def shrink(V, step):
    return V / (1 + step)


def estimators():
    from tests.release import pickles as here

    own = rc.SmoothLoss(here.squares, here.slope_of_squares, here.conjugate_of_squares)
    settings = {
        "all triplets": {},
        "cuts": {"solver": rc.CuttingPlane(inner="alternating"), "tol": 1e-2},
        "lbfgsb": {"solver": rc.LBFGSB(memory=10), "triplets": 60},
        "proximal": {"solver": rc.Proximal(), "triplets": (2, 2, 1, 1), "warm_start": True},
        "kernels": {"kernel": ["rbf", "linear"], "n_landmarks": 8, "n_components": 2},
        "logistic": {"loss": "logistic", "triplets": 60, "trace_penalty": 0.1},
        "smooth loss": {"loss": own, "triplets": 60},
        "cvxpy loss": {"loss": variants.squared_hinge, "triplets": 60},
        "log det": {"regularizer": variants.log_det, "triplets": 60},
        "bounded": {"constraints": variants.trace_at_most(0.5), "triplets": 60},
        "softmax": {"loss": variants.softmax_in_blocks(64)},
        "split": {
            "regularizer": variants.frobenius + variants.l21_rows + variants.nuclear_block(),
            "constraints": [variants.trace_at_most(2), variants.eigenvalues_at_most(1)],
            "solver": "splitting",
            "triplets": 60,
        },
        "flat": {"regularizer": variants.trace + 0.1 * variants.l1, "triplets": 60},
        "own terms": {
            "regularizer": variants.ProxTerm(here.half_square, here.shrink, here.half_square)
            + variants.EigenvalueTerm(here.squares, here.slope_of_squares),
            "triplets": 60,
        },
        "function": {"regularizer": variants.frobenius + here.peak, "triplets": 60},
        "term logistic": {"loss": variants.logistic, "triplets": 60},
        "coordinates": {"coordinates": "pca", "offset": True, "triplets": 60},
    }
    return {
        **{name: rc.SupervisedRPSA(**own) for name, own in settings.items()},
        "given triplets": rc.RPSA(prior=np.eye(9), preprocessing="center"),
        "admm": rc.LCFS(solver=rc.ADMM(sweeps=5), n_components=2),
        "irls": rc.LCFS(solver=rc.IRLS(decay=0.9), coupling="difference"),
        "robust": rc.LCFS(
            loss=variants.absolute_error, regularizer=variants.frobenius, preprocessing=None
        ),
        "split lcfs": rc.LCFS(regularizer=variants.l1 + variants.frobenius, solver="splitting"),
        "jfssl": recipes.JFSSL(),
        "self-tuned rpsa": rc.RPSACV(),
        "self-tuned lcfs": rc.LCFSCV(),
        **{name: getattr(baselines, name)() for name in baselines.__all__},
    }


def fit(model, views, y):
    if isinstance(model, rc.RPSA):
        return model.fit(views, triplets=rc.random_triplets([y, y], 60))
    return model.fit(views, y)


if __name__ == "__main__":
    views, y = paired_data(n=36)
    kept = {}
    for name, model in estimators().items():
        fit(model, views, y)
        embedded = [Z.tolist() for Z in model.transform(views)]
        kept[name] = pickle.dumps(model, protocol=4), embedded, model.score(views, y)
    data = {"views": [X.tolist() for X in views], "y": y.tolist(), "models": kept}
    Path(sys.argv[1]).write_bytes(pickle.dumps(data, protocol=4))
