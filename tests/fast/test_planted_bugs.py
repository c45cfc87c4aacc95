"""A bug in each fast function, map and scorer in turn is blamed on the fast solver alone."""

from functools import cache
from pkgutil import resolve_name

import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx import solve, testing, verify
from rpsa_cvx import variants as V
from tests.own_terms import learnt_margin

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


GRID, WHOLE = testing.rpsa_grid(all_triplets=True), testing.lcfs_grid()["low rank, concatenation"]


def rpsa(name="eight triplets", **terms):
    return lambda: GRID[name].replace(**terms)


def lcfs(**terms):
    views = [X[:9, :3] for X in WHOLE.views]
    return lambda: WHOLE.replace(views=views, Y=WHOLE.Y[:9], lambda2=0.5, **terms)


def result(change):
    return lambda right: lambda *a, **k: change(right(*a, **k))


def argument(position, factor):
    return lambda right: lambda *a: right(*a[:position], factor * a[position], *a[position + 1 :])


HALF, LESS = result(lambda x: x / 2), result(lambda x: x - 1)
SPARSE, BLOCK = (
    rpsa(regularizer=V.frobenius + V.l1 / 4),
    rpsa(regularizer=V.frobenius + V.nuclear_block()),
)
ROWS, HUBER = rpsa(regularizer=V.frobenius + V.l21_rows / 4), lcfs(loss=lambda R: cp.huber(R, 0.2))
TRACE, CAP = (rpsa(constraints=limit(0.2)) for limit in (V.trace_at_most, V.eigenvalues_at_most))
ROBUST, RIDGE = lcfs(loss=V.absolute_error), lcfs(regularizer=V.frobenius)
IN_CVXPY = rpsa(regularizer=V.frobenius + (lambda A: cp.max(cp.diag(A))))
COUPLED = rpsa(loss=lambda m: cp.norm(cp.pos(1 - m)), gamma1=3.0)
TERMS = "model.regularizers"
BUGS = [
    # Functions
    ("model.losses:Hinge.conjugate", LESS, rpsa(loss="squared_hinge"), "proximal"),
    ("model.losses:Hinge.derivative", HALF, rpsa(loss="squared_hinge"), "cutting-plane"),
    ("model.losses:Logistic.value", HALF, rpsa(loss="logistic"), "proximal"),
    ("model.losses:Logistic.derivative", HALF, rpsa(loss="logistic"), "proximal"),
    ("model.losses:Logistic.conjugate", LESS, rpsa(loss="logistic"), "proximal"),
    (f"{TERMS}:L1.sizes", HALF, SPARSE, "splitting"),
    (f"{TERMS}:L21Rows.sizes", HALF, ROWS, "splitting"),
    (f"{TERMS}:_SumOfSizes.value", HALF, ROBUST, "splitting"),
    (f"{TERMS}:_SumOfSizes.prox", argument(2, 0.3), SPARSE, "splitting"),
    (f"{TERMS}:_SumOfSizes.conjugate", LESS, SPARSE, "splitting"),
    (f"{TERMS}:Frobenius.value", HALF, RIDGE, "splitting"),
    (f"{TERMS}:Frobenius.prox", argument(2, 0.3), RIDGE, "splitting"),
    (f"{TERMS}:Frobenius.conjugate", HALF, RIDGE, "splitting"),
    (f"{TERMS}:NuclearBlock.value", HALF, BLOCK, "splitting"),
    (f"{TERMS}:NuclearBlock.prox", HALF, BLOCK, "splitting"),
    (f"{TERMS}:NuclearBlock.conjugate", LESS, BLOCK, "splitting"),
    (
        f"{TERMS}:LogDet.affine_part",
        result(lambda x: (x[0] / 2, x[1])),
        rpsa(regularizer=V.log_det),
        "splitting",
    ),
    (f"{TERMS}:TraceAtMost.price", HALF, TRACE, "splitting"),
    (f"{TERMS}:TraceAtMost.raised", HALF, TRACE, "splitting"),
    (f"{TERMS}:EigenvaluesAtMost.raised", HALF, CAP, "splitting"),
    (f"{TERMS}:TraceAtMost.prox", HALF, TRACE, "splitting"),
    (f"{TERMS}:TraceAtMost.pull_in", result(lambda W: 1.5 * W), TRACE, "splitting"),
    (f"{TERMS}:EigenvaluesAtMost.price", HALF, CAP, "splitting"),
    (f"{TERMS}:EigenvaluesAtMost.prox", HALF, CAP, "splitting"),
    (f"{TERMS}:EigenvaluesAtMost.pull_in", result(lambda W: 1.5 * W), CAP, "splitting"),
    ("lcfs.operators.core:trace_norm_step", HALF, RIDGE, "splitting"),
    ("lcfs.solvers.admm:shrink_rows", argument(1, 0.1), lcfs(), "admm"),
    ("fast.opaque:Opaque.value", HALF, HUBER, "splitting"),
    (
        "fast.opaque:Opaque.objective",
        lambda right: property(lambda own: 9 * right.fget(own)),
        HUBER,
        "splitting",
    ),
    ("rpsa.operators.coupled:LossFunction.value", LESS, COUPLED, "cutting-plane"),
    # Maps
    ("rpsa.operators.listed:margins", HALF, rpsa(), "lbfgsb"),
    ("rpsa.operators.listed:adjoint", HALF, rpsa(), "cutting-plane"),
    ("rpsa.operators.listed:scatter", HALF, rpsa(), "proximal"),
    ("rpsa.operators.span:Span.lift", HALF, rpsa(), "proximal"),
    (
        "rpsa.operators.swept:adjoint",
        result(lambda x: (x[0], x[1] / 2)),
        rpsa("all triplets"),
        "cutting-plane",
    ),
    (
        "rpsa.solvers.bundle:_Model._margins",
        result(lambda x: {k: m / 2 for k, m in x.items()}),
        rpsa(loss=learnt_margin),
        "bundle",
    ),
    ("lcfs.operators.design:Design.embed", HALF, RIDGE, "splitting"),
    ("lcfs.operators.design:Design.correlate", HALF, RIDGE, "splitting"),
    # Scorers
    ("fast.scorer:FastScorer.upper", HALF, SPARSE, "splitting"),
    ("fast.core:Piece.conjugate", LESS, ROWS, "splitting"),
    ("fast.opaque:Remainder.below", result(lambda x: x + 1), IN_CVXPY, "splitting"),
    ("rpsa.operators.core:RPSACore.value", HALF, rpsa(), "proximal"),
    ("rpsa.operators.core:RPSACore.least", result(lambda x: x + 1), rpsa(), "proximal"),
    ("lcfs.operators.core:LCFSCore.least", result(lambda x: x + 1), RIDGE, "splitting"),
    ("lcfs.operators.problem:FastProblem._primal", HALF, lcfs(), "admm"),
    ("lcfs.operators.problem:FastProblem._dual", result(lambda x: x + 1), lcfs(), "admm"),
]


@cache
def without_the_bug(problem, solver):
    right = solve(problem(), solver, 1e-2)
    limited = Limited(solver, problem(), len(right.history) + 1)
    assert verify(problem(), limited, tol=1e-2, max_distance=1).ok
    return right, limited


@pytest.mark.parametrize(("place", "bug", "problem", "solver"), BUGS, ids=[bug[0] for bug in BUGS])
def test_a_planted_bug(place, bug, problem, solver, monkeypatch):
    right, limited = without_the_bug(problem, solver)
    owner, _, name = f"rpsa_cvx.{place}".replace(":", ":.").rpartition(".")
    owner = resolve_name(owner.replace(":.", ":"))
    wrong, was = bug(getattr(owner, name)), vars(owner)[name]
    if not isinstance(wrong, property):
        wrong.__wrapped__ = getattr(owner, name)  # so that it is still given the model
    monkeypatch.setattr(
        owner, name, staticmethod(wrong) if isinstance(was, staticmethod) else wrong
    )
    report = verify(problem(), limited, tol=1e-2, max_distance=1)
    assert report.reference == "cvxpy" and report.reference_gap <= 1e-3
    assert not report.ok and "completion" not in report.failed
    assert verify(problem(), right, tol=1e-2, max_distance=1).ok


class Limited:
    """One of our solvers, which a bug cannot keep running."""

    def __init__(self, name, problem, max_iter):
        self.max_iter = max_iter
        self.name, self.solver = name, next(own for own in problem.solvers if own.name == name)

    def run(self, problem, monitor, start):
        monitor.max_iter = self.max_iter
        with np.errstate(all="ignore"):
            return self.solver.run(problem, monitor, start)
