import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import AllTriplets, RPSAProblem, SmoothLoss, oracle, variants
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.rpsa.oracle import RPSAOracle
from rpsa_cvx.rpsa.oracle_one_slack import OneSlackOracle
from rpsa_cvx.testing import rpsa_grid
from rpsa_cvx.variants import logistic as LOGISTIC

GRID = rpsa_grid(variants=True, all_triplets=True)
BASE = GRID["two views"]
both_oracles = pytest.mark.parametrize("Oracle", [RPSAOracle, OneSlackOracle])


def random_problem(order, count):
    rng = np.random.default_rng(0)
    return RPSAProblem([rng.standard_normal((50, order))], rng.integers(50, size=(count, 3)))


@both_oracles
@pytest.mark.parametrize(("gamma1", "A", "u"), [(1, 1 / 8, 1 / 64), (0.01, 0.08, 0.01)])
def test_one_triplet_has_a_closed_form(Oracle, gamma1, A, u):
    # The margin is (3^2 - 1^2) A, and A = 8 u.
    solution = Oracle(RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2]], gamma1=gamma1)).solve()
    assert_allclose([solution.A[0, 0], solution.u[0]], [A, u], rtol=1e-6)


def test_the_multipliers_satisfy_eq_10():
    model = oracle(BASE)
    assert model.A.value is None
    solution = model.solve(tol=1e-8)
    X = model.psd_constraint.dual_value
    assert np.linalg.norm(X) > 0.1
    assert_allclose(solution.A, X + BASE.adjoint(solution.u) - BASE.pair_matrix(), atol=1e-6)
    assert {variable.name() for variable in model.cvxpy_problem.variables()} == {"A", "xi"}


@pytest.mark.parametrize("name", GRID)
def test_the_model_has_the_value_that_the_problem_certifies(name):
    model = oracle(GRID[name])
    solution = model.solve()
    assert solution.gap <= 1e-6 and solution.A.any()
    assert model.cvxpy_problem.value == pytest.approx(solution.primal, rel=2e-6)


@pytest.mark.parametrize("name", ["eight triplets", "two views", "four views"])
def test_theorem_1(name):
    problem = GRID[name].replace(weights=None, gamma1=0.02)
    many, one = RPSAOracle(problem), OneSlackOracle(problem)
    first, second = many.solve(tol=1e-7), one.solve(tol=1e-7)
    assert many.xi.value.max() > 0.1 and (many.xi.value < 1e-6).any()
    assert_allclose(second.A, first.A, atol=1e-4 * np.linalg.norm(first.A))
    assert one.xi.value == pytest.approx(many.xi.value.mean(), rel=1e-4)
    assert problem.gap(second.A, second.u) <= 1e-7


def test_few_triplets_have_every_constraint_written_out():
    assert len(np.unique(OneSlackOracle(GRID["eight triplets"]).cuts, axis=0)) == 2**8


@pytest.mark.parametrize("name", ["logistic", "all variants at once", "all triplets, variants"])
def test_one_slack_covers_the_variants(name):
    assert OneSlackOracle(GRID[name]).solve().primal == pytest.approx(
        oracle(GRID[name]).solve().primal, rel=1e-6
    )


@both_oracles
@pytest.mark.parametrize("solver", ["SCS", "CLARABEL"])
def test_a_limited_run_is_not_passed_off_as_the_truth(Oracle, solver):
    with pytest.warns(ConvergenceWarning, match="stopped at a gap of .* above the target 1.0e-06"):
        solution = Oracle(BASE).solve(solver, max_iter=5)
    assert not solution.converged and solution.gap > 1e-6
    assert solution.primal == pytest.approx(BASE.primal(solution.A))
    assert solution.dual < oracle(BASE).solve().primal < solution.primal


def test_a_conic_optimum_with_a_wide_gap_is_solved_again():
    problem = GRID["separable"].replace(gamma1=1e6)
    solution = oracle(problem).solve(tol=1e-5)
    assert solution.history[0].gap > 1e-5 >= problem.gap(solution.A, solution.u)


@both_oracles
def test_max_time_ends_a_solve(Oracle):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        Oracle(BASE).solve(tol=1e-15, max_time=1e-4)


@both_oracles
def test_new_parameter_values_are_what_is_certified(Oracle):
    model = Oracle(BASE)
    model.solve()
    model.parameters["gamma2"].value = 0.01
    solution, changed = model.solve(gamma1=0.1), BASE.replace(gamma1=0.1, gamma2=0.01)
    assert changed.gap(solution.A, solution.u) <= 1e-6


def test_a_smooth_loss_needs_its_cvxpy_twin():
    own = BASE.replace(loss=SmoothLoss(LOGISTIC.value, LOGISTIC.derivative, LOGISTIC.conjugate))
    with pytest.raises(ValueError, match=r"'smooth_loss' is made of NumPy .* cvxpy=..."):
        oracle(own)
    twin = oracle(own, loss=variants.logistic).solve()
    assert twin.primal == pytest.approx(own.primal(twin.A))


def test_order_53_with_2000_triplets_is_admitted():
    assert oracle(random_problem(53, 2000)).margins.shape == (2000,)


@both_oracles
@pytest.mark.parametrize(
    "problem",
    [
        random_problem(138, 20_000),
        random_problem(4000, 1),
        RPSAProblem([np.ones((400, 1))], AllTriplets([np.arange(400) % 2])),
    ],
)
def test_too_large_is_refused_before_allocating(Oracle, problem):
    tracemalloc.start()
    with pytest.raises(TooLargeError, match=r"GB .* solver='auto'"):
        Oracle(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
