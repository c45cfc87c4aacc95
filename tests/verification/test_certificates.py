"""Inputs on which a certificate could say more than it knows."""

import numpy as np
import pytest
import scs

from rpsa_cvx import (
    RPSA,
    AllTriplets,
    LCFSProblem,
    RPSAProblem,
    SmoothLoss,
    SupervisedRPSA,
    datasets,
    oracle,
    random_triplets,
    solve,
    solve_path,
    testing,
    verify,
)
from rpsa_cvx.model import losses
from rpsa_cvx.rpsa.oracle_one_slack import OneSlackOracle
from tests.paired_data import paired_data

stops_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def problem():
    return testing.rpsa_grid()["two views"]


@stops_short
def test_a_tiny_optimum_is_met_relatively_or_not_claimed():
    views, y = datasets.load_digits().subset(slice(20))
    triplets = random_triplets([y, y], 100)
    # Separable, so the optimum is the hard margin's, which falls with the scale to the fourth.
    small = RPSAProblem([X / 16 for X in views.arrays], triplets, gamma1=1e3)
    optimum = solve(small, tol=1e-8).primal / (16 * 256) ** 4
    assert optimum < 1e-13
    large = [256 * X for X in views.arrays]
    solution = RPSA(preprocessing=None).fit(large, triplets=triplets).solution_
    assert solution.dual <= optimum * (1 + 1e-7) <= solution.primal * (1 + 2e-7)
    assert solution.converged == (solution.primal - solution.dual <= 1e-4 * solution.primal)


@stops_short
@pytest.mark.parametrize("solver", ["admm", "irls", "cvxpy"])
@pytest.mark.parametrize("offset", [1e6, 1.7e12])
def test_no_lower_bound_of_lcfs_is_above_a_feasible_value(solver, offset):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 2)) + np.outer(2 * y, [1, 0]) + offset
    problem = LCFSProblem([X], y)
    feasible = problem.scorer.primal([np.linalg.lstsq(X, problem.Y, rcond=1e-16)[0]]).upper
    assert feasible < 0.4 * problem.objective_at_zero
    solution = solve(problem, solver, max_time=2)
    assert solution.dual is None or solution.dual <= feasible


def test_a_slightly_indefinite_matrix_cannot_score_its_way_through():
    views, y = datasets.make_toy().subset()
    problem = SupervisedRPSA(triplets=200, gamma1=100, gamma2=1e4).make_problem(views, y)
    A = solve(problem, tol=1e-9).A
    values, vectors = np.linalg.eigh(A)
    null = vectors[:, values < 1e-9 * values[-1]]
    assert 0 < null.shape[1] < len(A)
    assert "gap" in verify(problem, 1.004386 * A - 6e-7 * np.linalg.norm(A) * null @ null.T).failed
    assert verify(problem, A).ok


@pytest.mark.slow
def test_verify_does_not_start_an_oracle_whose_set_up_outlasts_max_time(monkeypatch):
    views, y = paired_data(widths=(5, 5))
    problem = RPSAProblem(views, AllTriplets([y, y]), gamma1=1e-3)
    answer = solve(problem, tol=1e-6)
    monkeypatch.setattr(scs, "solve", lambda *_, **__: pytest.fail("SCS was started"))
    report = verify(problem, answer, tol=1e-4, max_time=2)
    assert "cvxpy" not in report.reference and report.ok


@pytest.mark.slow
def test_a_loss_in_numpy_gets_a_reference_that_the_literal_scorer_certifies(problem):
    squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    report = verify(problem.replace(loss=squares))
    assert report.ok and report.reference_gap <= 1e-7 and "certified" in report.notes[0]


def test_the_one_slack_oracle_reads_a_new_named_loss_as_itself(problem, monkeypatch):
    def value(m):
        return (m - 1) ** 2

    own = SmoothLoss(value, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4, value, "squares")
    monkeypatch.setitem(losses.LOSSES, "squares", own)
    named = testing.rpsa_grid()["eight triplets"].replace(loss="squares")
    expected = solve(named, "cvxpy", 1e-7).primal
    assert abs(solve(named.replace(loss="logistic")).primal / expected - 1) > 0.05
    assert OneSlackOracle(named).solve(tol=1e-4).primal == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("solver", ["cvxpy", "CLARABEL", "proximal"])
def test_a_path_treats_every_solver_alike(problem, solver):
    with pytest.raises(TypeError, match="max_itre"):
        solve_path(problem, "gamma1", [1, 2], solver, max_itre=1)
    seen = []
    path = solve_path(problem, "trace_penalty", [0.1, 1], solver, 1e-6, callback=seen.append)
    assert seen == [*path[0].history, *path[1].history]
    for value, solution in zip([0.1, 1], path, strict=True):
        expected = solve(problem.replace(trace_penalty=value), tol=1e-7).primal
        assert solution.primal == pytest.approx(expected, rel=2e-6)


@stops_short
def test_a_limit_does_not_outlive_its_solve(problem):
    model = oracle(problem)
    assert not model.solve("CLARABEL", max_iter=3).converged
    assert model.solve("CLARABEL").converged


def test_an_estimator_takes_the_solver_that_a_warning_advises():
    assert SupervisedRPSA(triplets=60, solver="CLARABEL").fit(*paired_data()).solution_.converged


@stops_short
def test_numpys_true_stops_a_solve(problem):
    solution = solve(problem, "lbfgsb", 1e-9, callback=lambda entry: np.True_)
    assert (len(solution.history), solution.status) == (1, "stopped by the callback")


@pytest.mark.slow
def test_the_score_does_not_fall_with_the_number_of_views():
    views, y = paired_data(n=100, widths=[10] * 20, classes=10, noise=3)
    few, many = (
        SupervisedRPSA().fit(views[:n], y).score(views[:2] + views[2:n], y) for n in (2, 20)
    )
    assert few > 0.25 and many > 0.8 * few
