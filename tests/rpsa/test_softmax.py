from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.datasets import load_breast_cancer

from rpsa_cvx import AllTriplets, RPSAProblem, SupervisedRPSA, solve, testing, variants, verify
from rpsa_cvx.rpsa.solvers import epochs, softmax
from rpsa_cvx.solving.monitor import Monitor
from tests.paired_data import paired_data

GRID = testing.rpsa_grid(all_triplets=True)
NAMES = [name for name in GRID if "all triplets" in name and name[-6:] not in ("graded", "riants")]


def pairs_problem(n, **options):
    views, _ = paired_data(n, classes=4, noise=0.2)
    views = [(X - X.mean(axis=0)) / 3 for X in views]
    return RPSAProblem(views, AllTriplets([np.arange(n)] * 2), **{"loss": "softmax"} | options)


def test_the_objective_is_infonce_in_both_directions():
    problem, W = pairs_problem(9, gamma1=0.7), np.random.default_rng(0).normal(size=(9, 3))
    logits = -cdist(problem.views[0] @ W[:5], problem.views[1] @ W[5:], "sqeuclidean")
    losses = -sum(np.trace(log_softmax(logits, axis)) for axis in (0, 1))
    expected = np.sum((W @ W.T) ** 2) / 2 + 0.7 * losses
    assert problem.primal(W @ W.T) == pytest.approx(expected)
    assert problem.scorer.primal(W @ W.T).value == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
def test_every_solver_meets_the_oracle(name):
    problem = GRID[name].replace(loss="softmax", gamma1=2.0)
    report = verify(problem, tol=1e-5)
    assert report.verdicts["cvxpy"].objective < 0.95 * problem.objective_at_zero
    assert report.ok and {"descent", "proximal"} < set(report.verdicts)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": variants.softmax_in_blocks(6)},
        {"regularizer": variants.frobenius + variants.l21_rows},
        {"prior": np.eye(9), "trace_penalty": 0.2},
    ],
)
def test_blocks_and_other_terms_meet_the_oracle(options):
    problem = pairs_problem(18, **options)
    assert abs(solve(problem).primal / solve(pairs_problem(18)).primal - 1) > 0.02
    assert verify(problem, tol=1e-4).ok


def test_steps_in_float32_end_in_bounds_that_float64_confirms(monkeypatch):
    monkeypatch.setattr(softmax, "_LARGE", 100)
    problem = pairs_problem(240, loss=variants.softmax_in_blocks(20))
    solution = solve(problem, "descent", 1e-7)
    assert solution.converged and solution.primal < 0.8 * problem.objective_at_zero
    assert problem.scorer.primal(solution.A).value == pytest.approx(solution.primal, rel=1e-11)
    assert problem.scorer.dual(solution.dual_point).value == pytest.approx(solution.dual, rel=1e-10)


def test_the_estimator_takes_blocks_when_the_set_is_large():
    views, _ = paired_data(2100, noise=0.05)
    model = SupervisedRPSA(loss="softmax", coordinates="canonical")
    assert model.make_problem(views).loss_term == variants.softmax_in_blocks(512)
    assert model.make_problem([X[:99] for X in views]).loss_term is variants.softmax
    assert model.fit(views).solution_.converged and model.score([X[:50] for X in views]) > 0.7


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize("n_pairs", [600, 1200])
def test_stochastic_epochs_make_most_of_the_descent(scale, n_pairs):
    """Only the larger set has enough batches for a table of their planes."""
    problem = pairs_problem(n_pairs, loss=variants.softmax_in_blocks(20))
    problem = problem.replace(views=[scale * X for X in problem.views])
    optimum, at_zero = solve(problem, tol=1e-4).primal, problem.objective_at_zero
    assert optimum < 0.8 * at_zero
    start, _ = epochs.stochastic_start(problem.objective, Monitor(problem, 1e-4), 1e-4)
    assert problem.objective.primal(start) - optimum < (at_zero - optimum) / 2


def noisy_pairs(scales=1.0):
    rng = np.random.default_rng(0)
    views = list((rng.normal(size=(1800, 40)) + rng.normal(size=(2, 1800, 40))) * scales / 9)
    labels = AllTriplets([np.arange(1800)] * 2)
    return RPSAProblem(views, labels, loss=variants.softmax_in_blocks(30))


def test_epochs_alone_reach_the_tolerance_on_many_noisy_pairs():
    problem = noisy_pairs()
    optimum = solve(problem, tol=1e-5).dual
    assert optimum < 0.8 * problem.objective_at_zero
    start, promising = epochs.stochastic_start(problem.objective, Monitor(problem, 1e-3), 1e-3)
    assert promising and problem.objective.primal(start) < (1 + 1e-3) * optimum


def test_epochs_hold_steady_where_the_preconditioners_axes_crowd(monkeypatch):
    """One axis comes 30 times, so the step along it is 30 times too long."""
    problem, widened = noisy_pairs(np.geomspace(1, 0.03, 40)), epochs.widened
    optimum = solve(problem, tol=1e-5).dual
    assert optimum < 0.9 * problem.objective_at_zero

    def crowded(*arguments):
        factor, basis, units = widened(*arguments)
        axes = np.r_[: len(basis), [0] * 29]
        return factor, basis[:, axes], units[axes]

    monkeypatch.setattr(epochs, "widened", crowded)
    start, _ = epochs.stochastic_start(problem.objective, Monitor(problem, 1e-3), 1e-3)
    assert problem.objective.primal(start) < (1 + 1e-3) * optimum


@pytest.mark.parametrize("length", [1e-6, epochs._EPOCH_LENGTH, 30, 1e6])
def test_epochs_that_crawl_or_run_away_change_no_answer(length, monkeypatch):
    problem = pairs_problem(1200, loss=variants.softmax_in_blocks(20))
    expected = solve(problem, "descent", 1e-6)
    assert expected.converged and expected.primal < 0.8 * problem.objective_at_zero
    monkeypatch.setattr(softmax, "_LARGE", 0)
    monkeypatch.setattr(epochs, "_EPOCH_LENGTH", length)
    found = solve(problem, "descent", 1e-3)
    assert found.converged and found.dual <= expected.primal <= found.primal * (1 + 1e-6)


def test_batches_share_out_the_blocks_and_each_stands_for_all():
    views, _ = paired_data(240)
    labels = AllTriplets([np.arange(240)] * 3)
    problem = RPSAProblem([*views, views[0]], labels, loss=variants.softmax_in_blocks(20))
    term = problem.objective.term
    batches = term.batches(5)
    assert sum(batch.count for batch in batches) == term.count and len(batches) == 5
    for batch in batches:
        assert batch.at_zero == pytest.approx(term.at_zero)
        assert len({(block.view, block.other) for block in batch.contrasts.blocks}) == 3


def test_raw_features_of_unequal_scales_converge():
    X, y = (part[::6] for part in load_breast_cancer(return_X_y=True))
    assert X.std(axis=0).max() > 1e5 * X.std(axis=0).min()
    problem = RPSAProblem([X[:, :15], X[:, 15:]], AllTriplets([y, y]), gamma1=2, loss="softmax")
    found = solve(problem, "descent", 1e-3, max_iter=10)
    assert found.converged and found.primal < 0.95 * problem.objective_at_zero


@pytest.mark.parametrize("n_views", [1, 2, 3])
def test_the_mean_scatter_has_the_offsets_between_views_but_not_one_that_they_share(n_views):
    rng = np.random.default_rng(0)
    views = [rng.normal(size=(12, 2)) + 100 * rng.normal(size=2) for _ in range(n_views)]
    problem = RPSAProblem(views, AllTriplets([np.arange(12) % 3] * n_views), loss="softmax")
    X, couples = np.split(block_diag(*views), n_views), combinations(range(n_views), 2)
    differences = np.vstack([x - X[b] for a, b in list(couples) or [(0, 0)] for x in X[a]])
    expected = differences.T @ differences / len(differences)
    assert problem.objective.term.mean_scatter() == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("size", [6, 12, 20, 40])
@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_a_small_block_holds_several_classes(size, n_classes):
    y = np.arange(180) % n_classes
    views = [np.eye(n_classes)[y]] * 2
    problem = RPSAProblem(views, AllTriplets([y, y]), loss=variants.softmax_in_blocks(size))
    assert min(len(set(y[block.rows])) for block in problem.contrasts.blocks) > 1
