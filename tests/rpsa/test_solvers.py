"""What the fast solvers promise besides the optimum, which test_agreement.py checks."""

import dataclasses
import os
import signal
from itertools import pairwise

import numpy as np
import osqp
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import CuttingPlane, RPSAProblem, SmoothLoss, oracle, solve, solve_path, testing
from rpsa_cvx.data.supervision import random_triplets
from rpsa_cvx.rpsa.cuts import Tangent
from rpsa_cvx.rpsa.solvers.cutting_plane.reduced_dual import ReducedDual
from tests.rpsa import reference

GRID = testing.rpsa_grid()
fast_solvers = pytest.mark.parametrize("solver", ["lbfgsb", "cutting-plane", "proximal", "auto"])


@pytest.fixture
def problem():
    return GRID["three views"]


def classes(n, width, n_triplets, separation=1.0, **options):
    rng, y = np.random.default_rng(0), np.arange(n) % 4
    views = [
        rng.normal(size=(n, width)) + separation * rng.normal(size=(4, width))[y] for _ in "ab"
    ]
    return RPSAProblem(views, random_triplets([y, y], n_triplets), **options)


@fast_solvers
def test_the_solution_is_frozen_and_its_history_tightens(problem, solver):
    seen = []
    solution = solve(problem, solver, 1e-6, callback=seen.append)
    assert tuple(seen) == solution.history and len(seen) > 2
    assert all(a.primal >= b.primal and a.dual <= b.dual for a, b in pairwise(seen))
    assert seen[-2].gap > 1e-6 >= solution.gap
    assert solution.primal == pytest.approx(reference.primal(problem, solution.A), rel=1e-12)
    assert solution.dual == pytest.approx(reference.dual(problem, solution.u), rel=1e-12)
    assert_array_equal(solve(problem, solver, 1e-6).A, solution.A)
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.gap = 0
    for array in (solution.A, solution.u, solution.U[0]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@fast_solvers
@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"max_iter": 2}, "max_iter"),
        ({"max_time": 1e-9}, "max_time"),
        ({"callback": lambda _: True}, "callback"),
    ],
)
def test_stopping_short_warns_and_returns_valid_bounds(problem, solver, limit, status):
    with pytest.warns(ConvergenceWarning, match=rf"gap of .* target 1.0e-07.*{status}"):
        solution = solve(problem, solver, 1e-7, **limit)
    best = solve(problem, tol=1e-8)
    assert not solution.converged and len(solution.history) <= 2
    assert solution.dual <= best.dual < best.primal < solution.primal
    assert np.linalg.norm(solution.A - best.A) <= np.sqrt(2 * (solution.primal - solution.dual))


@fast_solvers
def test_a_warm_start_saves_most_of_the_work(problem, solver):
    cold = solve(problem, solver, 1e-5)
    warm = solve(problem, solver, 1e-5, warm_start=solve(problem, tol=1e-8))
    assert warm.converged and len(warm.history) <= 2 < len(cold.history)


@fast_solvers
def test_a_warm_start_may_come_from_other_triplets(problem, solver):
    start = solve(problem.replace(triplets=problem.triplets[:20], gamma1=30))
    assert solve(problem, solver, 1e-6, warm_start=start).converged
    with pytest.raises(ValueError, match="warm_start is for views of"):
        solve(GRID["one view"], solver, warm_start=start)


@fast_solvers
def test_ctrl_c_gets_through(problem, solver):
    # A shell's background jobs ignore SIGINT, and Python then installs no handler.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solve(problem, solver, 1e-9, callback=lambda _: os.kill(os.getpid(), signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_that_osqp_catches_is_raised_again(problem, monkeypatch):
    real = osqp.OSQP.solve

    def interrupted(self, **options):
        result = real(self, **options)
        result.info.status_val = osqp.SolverStatus.OSQP_SIGINT
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        solve(problem, "cutting-plane")


@fast_solvers
def test_only_the_progress_bar_prints(problem, solver, capfd):
    solve(problem, solver)
    assert capfd.readouterr() == ("", "")
    solve(problem, solver, progress=True)
    out, err = capfd.readouterr()
    assert out == "" and solver in err


def test_algorithm_2_as_printed_one_cut_at_a_time():
    problem = GRID["eight triplets"]
    best = solve(problem, tol=1e-9)
    steps = list(CuttingPlane(inner="alternating").steps(problem, tol=1e-5))
    assert len(steps) > 3 and steps[-1].gap <= 1e-5
    assert_allclose(steps[-1].A, best.A, atol=1e-2 * np.linalg.norm(best.A))
    identity = np.eye(problem.n_features)
    assert steps[0].lower_model(identity) == pytest.approx(problem.primal(identity))  # line 3
    for step in steps:
        assert (
            step.dual <= best.primal and step.weights.min() >= 0 and step.weights.sum() <= 1 + 1e-12
        )
        assert step.lower_model(best.A) <= best.primal * (1 + 1e-12)
        assert np.linalg.eigvalsh(step.qp.P).min() > -1e-9
    assert steps[0].lower_model(0 * identity) < 0.9 * problem.objective_at_zero


def test_the_newton_model_is_the_reduced_duals_hessian(problem):
    rng, reduced = np.random.default_rng(0), ReducedDual(problem.objective)
    for _ in range(3):
        tangent = Tangent(rng.normal(size=(problem.n_reduced, 2)))
        reduced.add(tangent, problem.objective.term.plane(tangent))
    weights, step, values = np.full(4, 0.25), 1e-4 * np.array([1.0, -2, 3, -2]), []
    for multiple in (-1, 1, 0):
        reduced._move_to(weights + multiple * step)
        values.append(reduced.value)
    second_difference = 2 * values[2] - values[0] - values[1]
    assert step @ reduced.hessian() @ step == pytest.approx(second_difference, 1e-4)


def test_auto_picks_by_shape_and_records_a_handover(problem):
    assert solve(problem).solver == "lbfgsb"
    assert solve(classes(60, 3, 3000)).solver == "proximal"
    badly_scaled = solve(problem.replace(views=[1e4 * X for X in problem.views]), tol=1e-6)
    assert badly_scaled.converged and badly_scaled.solver == "lbfgsb -> proximal"


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_proximal_converges_in_any_units(scale):
    problem = classes(80, 6, 2000, gamma1=1 / min(scale, 1) ** 4)
    solution = solve(problem.replace(views=[scale * X for X in problem.views]), "proximal", 1e-6)
    assert solution.converged and solution.primal < 0.5 * problem.objective_at_zero


@pytest.mark.slow
def test_a_sample_and_a_working_set_still_certify_every_triplet():
    problem = classes(300, 4, 200_000, gamma1=0.01)
    solution, other = solve(problem, "proximal", 1e-7), solve(problem, "cutting-plane", 1e-5)
    assert solution.converged and other.dual <= solution.primal <= other.primal * (1 + 1e-7)
    assert solution.dual == pytest.approx(reference.dual(problem, solution.u), rel=1e-10)


def test_a_tolerance_beyond_float64_is_given_up_promptly():
    with pytest.warns(ConvergenceWarning, match="float64"):
        solution = solve(classes(60, 3, 3000), tol=1e-17)
    assert 0 <= solution.gap < 1e-9 and len(solution.history) < 80


def test_own_smooth_loss_equals_the_oracle(problem):
    import cvxpy as cp

    squares = SmoothLoss(lambda m: (m - 1) ** 2, lambda m: 2 * (m - 1), lambda y: y + y**2 / 4)
    solution = solve(problem.replace(loss=squares), tol=1e-9)
    expected = oracle(problem, loss=lambda m: cp.square(m - 1)).solve(tol=1e-8)
    assert solution.converged and solution.u.min() < 0 < solution.u.max()
    assert solution.primal == pytest.approx(expected.primal, rel=1e-6)
    with pytest.raises(ValueError, match=r"'lbfgsb' does not solve.*'proximal'"):
        solve(problem.replace(loss=squares), "lbfgsb")


@pytest.mark.parametrize(
    ("functions", "fault"),
    [
        ((np.square, lambda m: m, lambda y: y**2 / 4), "derivative"),
        ((np.square, lambda m: 2 * m, lambda y: y**2 / 2), "conjugate"),
        ((lambda m: np.sin(m) + 1, np.cos, np.cos), "not convex"),
        ((lambda m: m**2 - 1, lambda m: 2 * m, lambda y: y**2 / 4 + 1), "negative"),
    ],
)
def test_a_loss_whose_parts_disagree_is_refused(functions, fault):
    with pytest.raises(ValueError, match=fault):
        SmoothLoss(*functions)


@pytest.mark.parametrize("parameter", ["gamma1", "gamma2", "trace_penalty"])
def test_a_path_equals_cold_solves_in_fewer_rounds(parameter):
    problem, values = (
        classes(60, 4, 3000, pairs=[[0, 60], [1, 61]], gamma1=0.1),
        np.geomspace(0.1, 1, 6),
    )
    path = solve_path(problem, parameter, values, tol=1e-6)
    cold = [solve(problem.replace(**{parameter: value}), tol=1e-6) for value in values]
    assert path[-1].primal > 1.001 * path[0].primal
    assert_allclose([s.primal for s in path], [s.primal for s in cold], rtol=1e-6)
    assert sum(len(s.history) for s in path) < 0.8 * sum(len(s.history) for s in cold)


def test_bad_arguments(problem):
    for options, message in [
        ({"solver": "admm"}, "'admm' does not solve this problem"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"max_time": np.nan}, "max_time must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(problem, **options)
    with pytest.raises(ValueError, match="one of 'cvxpy', 'splitting'"):
        solve(oracle(problem, constraints=lambda A: [A[0, 0] <= 1]), "proximal")
    with pytest.raises(ValueError, match="parameter must be one of"):
        solve_path(problem, "lambda1", [1])
