import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.chain import Chain
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import LCFSProblem, RPSAProblem, oracle, solve, solve_path, variants
from rpsa_cvx.testing import lcfs_grid, rpsa_grid

GRID = rpsa_grid(variants=True)
BASE = GRID["two views"]
LCFS = lcfs_grid()["mild penalties, concatenation"]
# A is one number a, and the only margin is (3^2 - 1^2) a.
LINE = RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2]], gamma1=0.01)


@pytest.mark.parametrize(
    ("terms", "a", "value"),
    [
        ({"loss": variants.hard_margin}, 1 / 8, 1 / 128),
        ({"loss": variants.squared_hinge}, 0.16 / 2.28, 0.01 / 2.28),
        ({"regularizer": variants.log_det}, 1, 0),
        ({"regularizer": lambda A: variants.log_det(A, [[0.05]])}, 1 / 19.92, 0.01 + np.log(0.996)),
        ({"regularizer": lambda A: 0.04 * variants.trace(A)}, 1 / 8, 0.005),
        ({"regularizer": variants.trace}, 0, 0.01),
        ({"regularizer": lambda A: A**2 / 2 + 0.03 * variants.l21_rows(A)}, 0.05, 0.00875),
        ({"constraints": variants.trace_at_most(0.02)}, 0.02, 0.0086),
        (
            {"loss": lambda m: 100 * cp.abs(m - 2), "regularizer": lambda A: (A - 1) ** 2},
            0.25,
            9 / 16,
        ),
    ],
)
def test_closed_forms(terms, a, value):
    solution = oracle(LINE, **terms).solve()
    assert_allclose([solution.A[0, 0], solution.primal], [a, value], atol=1e-6)
    assert solution.converged
    assert solution.dual == pytest.approx(value, abs=1e-6)


def test_logistic_is_stationary():
    a = brentq(lambda a: a - 0.08 * expit(-8 * a), 0, 1)
    assert oracle(LINE, loss=variants.logistic).solve().A[0, 0] == pytest.approx(a, abs=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_a_spelled_out_loss_sees_the_problems_weights_and_margins(loss):
    weights = np.linspace(0, 2, BASE.n_triplets)
    problem = GRID["margin per triplet"].replace(weights=weights, trace_penalty=0.1)
    spelled = oracle(problem, getattr(variants, loss), variants.frobenius).solve()
    certified = solve(problem.replace(loss=loss), tol=1e-9)
    assert spelled.primal == pytest.approx(certified.primal, rel=1e-6)
    assert_allclose(spelled.A, certified.A, atol=1e-4)


def test_hard_margin_is_the_limit_of_the_hinge():
    problem = GRID["separable"]
    hard, soft = oracle(problem, variants.hard_margin).solve(), oracle(problem).solve(gamma1=1e3)
    assert problem.margins(hard.A).min() == pytest.approx(1, abs=1e-6)
    assert_allclose(hard.A, soft.A, atol=1e-5)


@pytest.mark.parametrize("solver", ["SCS", "CLARABEL"])
def test_contradictory_triplets_have_no_hard_margin(solver):
    with pytest.raises(ValueError, match=r"infeasible.*hard margin"):
        oracle(GRID["contradictory triplets"], variants.hard_margin).solve(solver)


def test_unbounded_is_said():
    with pytest.raises(ValueError, match="unbounded"):
        oracle(LINE, regularizer=lambda A: -cp.trace(A)).solve()


def test_log_det_without_a_loss_inverts_the_pairs():
    problem = BASE.replace(gamma1=0)
    solution = oracle(problem, regularizer=variants.log_det).solve()
    expected = np.linalg.inv(np.eye(problem.n_features) + problem.pair_matrix())
    assert_allclose(solution.A, expected, atol=1e-5)


def test_trace_alone_is_the_limit_of_a_heavy_trace_penalty():
    alone = oracle(BASE, regularizer=variants.trace).solve()
    heavy = BASE.replace(gamma1=1e4 * BASE.gamma1, gamma2=1e4 * BASE.gamma2, trace_penalty=1e4)
    assert 0 < np.linalg.matrix_rank(alone.A, tol=1e-5) < BASE.n_features
    assert alone.primal == pytest.approx(solve(heavy, tol=1e-6).primal / 1e4, rel=1e-4)


def test_a_trace_bound_is_a_trace_penalty_at_its_multiplier():
    bound = np.trace(solve(BASE).A) / 2
    model = oracle(BASE, constraints=variants.trace_at_most(bound))
    bounded, price = model.solve(), float(model.cvxpy_problem.constraints[-1].dual_value)
    assert price > 0.1
    assert_allclose(bounded.A, solve(BASE.replace(trace_penalty=price), tol=1e-10).A, atol=1e-4)


def test_l21_drops_a_weak_feature_that_frobenius_keeps():
    assert variants.l21_rows(cp.Constant(np.array([[3, 4], [0, 1]]))).value == pytest.approx(6)
    axes = RPSAProblem([[[0.0, 0.0], [1.0, 0.0], [3.0, 0.0], [0.0, 0.1]]], [[0, 1, 2], [0, 0, 3]])
    assert oracle(axes).solve().A[1, 1] == pytest.approx(0.01, abs=1e-6)
    sparse = oracle(axes, regularizer=variants.l21_rows).solve()
    assert_allclose(sparse.A, [[1 / 8, 0], [0, 0]], atol=1e-6)


def test_lcfs_spelled_out_is_lcfs():
    spelled = oracle(LCFS, lambda R: cp.square(R) / 2, variants.l21_rows).solve()
    assert spelled.primal == pytest.approx(solve(LCFS, tol=1e-8).primal, rel=1e-6)


def test_lcfs_with_a_squared_penalty_is_ridge_regression():
    solution = oracle(LCFS, regularizer=variants.frobenius).solve(lambda1=2, lambda2=0)
    for X, U in zip(LCFS.views, solution.U, strict=True):
        ridge = np.linalg.solve(X.T @ X + 2 * np.eye(len(U)), X.T @ LCFS.Y)
        assert_allclose(U, ridge, atol=1e-6)


def test_lcfs_with_absolute_error_finds_the_median():
    problem = LCFSProblem([np.ones((5, 1))], [0.1, 0.2, 0.3, 0.4, 90.0], 0, 0)
    assert oracle(problem, variants.absolute_error).solve().U[0].item() == pytest.approx(0.3)
    capped = oracle(problem, variants.absolute_error, constraints=lambda U: U[0] <= 0.25)
    assert capped.solve().U[0].item() == pytest.approx(0.25)


@pytest.fixture
def compilations(monkeypatch):
    """Of an oracle's model. The scorer's own small problem has neither slacks nor embeddings."""
    calls, compile_ = [], Chain.apply

    def counting(chain, problem, *arguments, **options):
        calls.extend({"xi", "Z0"} & {variable.name() for variable in problem.variables()})
        return compile_(chain, problem, *arguments, **options)

    monkeypatch.setattr(Chain, "apply", counting)
    return calls


@pytest.mark.parametrize(
    ("problem", "name"), [(BASE, "gamma1"), (BASE, "gamma2"), (LCFS, "lambda2")]
)
def test_a_sweep_compiles_once(compilations, problem, name):
    path = solve_path(problem, name, [0.1, 0.5, 2], "cvxpy", 1e-6)
    assert len(compilations) == 1
    for value, solution in zip([0.1, 0.5, 2], path, strict=True):
        expected = solve(problem.replace(**{name: value}), tol=1e-8)
        assert solution.primal == pytest.approx(expected.primal, rel=1e-6)


@pytest.mark.parametrize(
    ("problem", "terms"),
    [
        (BASE, lambda p: {"regularizer": lambda A: p * variants.l21_rows(A)}),
        (BASE, lambda p: {"loss": lambda m: cp.pos(p - m)}),
        (BASE, lambda p: {"constraints": variants.trace_at_most(p)}),
        (LCFS, lambda p: {"regularizer": lambda U: p * variants.frobenius(U)}),
    ],
)
def test_a_users_own_parameter_compiles_once(compilations, problem, terms):
    model = oracle(problem, **terms(cp.Parameter(nonneg=True, name="own")))
    with pytest.raises(ValueError, match="'own' has no value"):
        model.solve()
    path = solve_path(model, "own", [0.2, 0.6], tol=1e-6)
    assert len(compilations) == 1
    assert abs(path[0].primal - path[1].primal) > 1e-3
    assert path[1].primal == pytest.approx(oracle(problem, **terms(0.6)).solve().primal, rel=1e-6)


def test_clarabel_can_be_named():
    model = oracle(BASE, regularizer=variants.log_det)
    expected = model.solve().primal
    assert model.solve("clarabel").primal == pytest.approx(expected, rel=1e-6)
    assert model.cvxpy_problem.solver_stats.solver_name == "CLARABEL"
    with pytest.raises(cp.SolverError, match="OSQP"):
        model.solve("OSQP")
    with pytest.raises(ValueError, match=r"solver must be one of .*'SCS'"):
        model.solve("simplex")


def test_a_variant_that_stops_short_says_so():
    with pytest.warns(ConvergenceWarning, match="stopped at a gap of .*user_limit"):
        solution = oracle(BASE, regularizer=variants.l21_rows).solve("CLARABEL", max_iter=3)
    assert not solution.converged and solution.dual < solution.primal


@pytest.mark.parametrize(
    ("problem", "terms", "error", "message"),
    [
        (BASE, {"loss": "hinged"}, ValueError, "loss must be 'hinge'"),
        (BASE, {"loss": cp.sqrt}, ValueError, "loss must be convex .* concave"),
        (BASE, {"loss": lambda m: m[:3]}, ValueError, r"or shape \(40,\), got shape \(3,\)"),
        (BASE, {"regularizer": cp.abs}, ValueError, r"must return a scalar, got shape \(7, 7\)"),
        (BASE, {"regularizer": lambda A: None}, TypeError, "cvxpy expression, got NoneType"),
        (BASE, {"constraints": lambda A: [cp.norm(A) >= 1]}, ValueError, "position 0 is not"),
        (BASE, {"constraints": cp.trace}, TypeError, "list of cvxpy constraints"),
        (GRID["weights with zeros"], {"loss": cp.sum}, ValueError, "weights differ"),
        (GRID["prior"], {"regularizer": cp.trace}, ValueError, "prior would be ignored"),
        (BASE, {"regularizer": lambda A: variants.log_det(A, -np.eye(7))}, ValueError, "definite"),
        (LCFS, {"loss": lambda R: R[0]}, ValueError, "loss must return a scalar or shape"),
        (
            LCFS,
            {"regularizer": lambda U: -cp.norm1(U[0])},
            ValueError,
            "regularizer must be convex",
        ),
    ],
)
def test_a_bad_term_is_named(problem, terms, error, message):
    with pytest.raises(error, match=message):
        oracle(problem, **terms)


@pytest.mark.parametrize(("values", "message"), [({"gamma1": -1}, "gamma1"), ({"C": 1}, "'C'")])
def test_a_bad_parameter_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        oracle(LINE).solve(**values)
