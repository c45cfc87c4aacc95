"""A term's two readings agree, and a new term or method needs only public names."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx import (
    LCFS,
    SupervisedRPSA,
    dual_oracle,
    inspection,
    solve,
    solve_path,
    testing,
    verify,
)
from rpsa_cvx import variants as V

BASE = testing.rpsa_grid()["two views"]
MODEL = V.Model(BASE.views)
READY = [term for name in V.__all__ if isinstance(term := getattr(V, name), V.Term)]
READY += [V.nuclear_block(), V.trace_at_most(3), V.eigenvalues_at_most(0.7)]


def with_ability(name):
    return [term for term in READY if hasattr(term, name)]


def conjugate_in_cvxpy(term, Y):
    value, limits = term.ability("conjugate_form", MODEL)(cp.Constant(Y))
    assert all(np.max(limit.violation()) <= 1e-9 for limit in limits)
    return (cp.Constant(0) + value).value


@pytest.mark.parametrize("term", with_ability("derivative"), ids=repr)
def test_a_losss_readings_agree(term):
    m = np.linspace(-3, 3, 14)
    slope = term.derivative(m)
    np.testing.assert_allclose(term(cp.Constant(m)).value, term.value(m))
    np.testing.assert_allclose(term.value(m) + term.conjugate(slope), m * slope, atol=1e-12)
    np.testing.assert_allclose(conjugate_in_cvxpy(term, slope), term.conjugate(slope), atol=1e-12)
    assert np.isfinite(term.conjugate(term.clip(5 * m))).all()


@pytest.mark.parametrize("term", with_ability("prox"), ids=repr)
def test_a_penaltys_readings_agree(term):
    C = np.random.default_rng(0).normal(size=(7, 7))
    C, X, numeric = C + C.T + np.eye(7), cp.Variable((7, 7)), term.numeric(MODEL)
    written = term.write(X, MODEL)
    penalty, limits = (
        (cp.Constant(0), [*written, X == X.T, X >> 0]) if term.is_constraint else (written, [])
    )
    cp.Problem(cp.Minimize(0.6 * penalty + cp.sum_squares(X - C) / 2), limits).solve("CLARABEL")
    prox = numeric.prox(C, 0.6)
    assert np.linalg.norm(prox - C) > 0.5
    np.testing.assert_allclose(prox, X.value, atol=2e-3)
    X.value, Y = prox, (C - prox) / 0.6 * (1 - 1e-12)
    assert penalty.value + conjugate_in_cvxpy(term, Y) == pytest.approx(np.vdot(prox, Y))
    if numeric.conjugate:
        assert numeric.conjugate(Y) == pytest.approx(conjugate_in_cvxpy(term, Y))
    if numeric.value:
        assert numeric.value(prox) == pytest.approx(penalty.value)


def test_the_softmax_is_no_function_of_a_margin():
    with pytest.raises(TypeError, match="no function of a triplet's margin"):
        V.softmax(cp.Variable(3))
    with pytest.raises(TypeError, match="no function of a triplet's margin"):
        BASE.replace(loss=V.softmax + V.hinge)


@dataclass(frozen=True, repr=False)
class Size(V.Term):
    """The Frobenius norm, not squared."""

    name = "size"

    def __call__(self, A):
        return cp.norm(cp.vstack(A) if isinstance(A, list) else A, "fro")

    def conjugate_form(self, Y):
        return 0.0, [cp.norm(Y, "fro") <= 1]

    def value(self, X):
        return np.linalg.norm(X)

    def prox(self, X, step):
        return X * (1 - step / max(np.linalg.norm(X), step))

    def conjugate(self, Y):
        return 0.0 if np.linalg.norm(Y) <= 1 else np.inf


@pytest.mark.parametrize("base", [BASE, testing.lcfs_grid()["mild penalties, difference"]])
def test_a_new_term_is_one_class(base):
    problem = base.replace(regularizer=V.frobenius + 3 * Size())
    fast = solve(problem, "splitting", 1e-5)
    assert fast.primal > 1.05 * solve(problem.replace(size=0)).primal
    assert fast.converged and fast.caveat is None  # no conic solver had a part in it
    assert verify(problem, tol=1e-5).ok
    assert dual_oracle(problem).cvxpy_problem.solve() == pytest.approx(fast.primal, rel=1e-4)


class Product(V.LinearMap):
    def __init__(self, X, target):
        super().__init__(target.shape, target)
        self.X = X

    def apply(self, W):
        return self.X @ W

    def adjoint(self, G):
        return self.X.T @ G


class Lasso(V.ConvexProblem):
    def __init__(self, X, Y, weight):
        self.X, self.Y, self.weight = X, Y, weight
        self.shape, self.model = (X.shape[1], Y.shape[1]), V.Model([X])
        self.data_terms = [V.Summand("fit", V.frobenius, Product(X, Y))]
        self.penalties = [V.Summand("l1", V.l1, V.LinearMap(self.shape), weight)]

    @property
    def parameters(self):
        return {"weight": self.weight}

    def replace(self, weight):
        return Lasso(self.X, self.Y, weight)


def test_a_new_method_states_its_summands_and_gets_the_rest():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 2))).Q
    lasso, optimum = Lasso(X, X @ [[3, -0.5], [-2, 1.5]], 1.0), np.array([[2, 0], [-1, 0.5]])
    solution = solve(lasso, tol=1e-8)
    assert solution.converged and solution.caveat is None
    np.testing.assert_allclose(solution.U[0], optimum, atol=1e-4)
    assert dual_oracle(lasso).cvxpy_problem.solve() == pytest.approx(5.125, rel=1e-4)
    assert verify(lasso, [optimum]).ok and verify(lasso, [0.9 * optimum]).failed == ["gap"]
    assert inspection.sensitivity(lasso, solution).loc["weight", "derivative"] == pytest.approx(3.5)
    (last,) = solve_path(lasso, "weight", [2.5], tol=1e-8)
    np.testing.assert_allclose(last.U[0], [[0.5, 0], [0, 0]], atol=1e-4)


@pytest.mark.parametrize("estimator", [SupervisedRPSA(triplets=20), LCFS()], ids=["RPSA", "LCFS"])
@pytest.mark.parametrize("labels", [[-1, 5, 5, 7, 7, -1], ["?", "a", "a", "b", "b", "?"]])
def test_a_term_sees_which_items_have_no_label(estimator, labels):
    views = [np.arange(6.0)[:, None], np.arange(6.0)[:, None] ** 2]
    model = estimator.set_params(unlabeled=labels[0]).make_problem(views, labels).model
    assert model.y.tolist() == [None if label == "?" else label for label in labels] * 2
    assert model.Y is None or model.Y.sum(axis=1).tolist() == [0, 1, 1, 1, 1, 0]
