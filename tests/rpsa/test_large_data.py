"""The shortcuts that wide data and many items take, against the plain ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from rpsa_cvx import AllTriplets, Pairs, RPSAProblem, SupervisedRPSA, datasets, solve
from rpsa_cvx import variants as V
from rpsa_cvx.data.supervision import random_triplets
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.rpsa.operators import lanes, listed
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.solvers.proximal import rounds, starts
from rpsa_cvx.rpsa.solvers.proximal.envelopes import HingeEnvelope
from rpsa_cvx.rpsa.solvers.proximal.schedule import Schedule
from rpsa_cvx.rpsa.solvers.splitting import RPSASplitting
from tests.rpsa import reference


@pytest.mark.parametrize(
    ("weakest", "rank"), [(1, 12), (1e-4, 12), (1e-7, 12), (1e-12, 12), (0, 9)]
)
def test_a_wide_view_keeps_its_weak_directions(weakest, rank):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(n, 12)))[0] for n in (12, 80))
    X = left * np.r_[np.ones(9), np.full(3, weakest)] @ right.T
    span = Span([X])
    assert span.order == rank
    assert_allclose(span.lift(span.features[0].T).T, X, atol=1e-14)


def two_views(n, width):
    rng, y = np.random.default_rng(0), np.arange(n) % 5
    noise, means = rng.normal(size=(2, n, width)), 0.2 * rng.normal(size=(2, 5, width))
    return list((noise + means[:, y]) / np.sqrt(width)), [y, y]


def listed_problem(n, width, count):
    views, labels = two_views(n, width)
    return RPSAProblem(views, random_triplets(labels, count), gamma1=2000 / count)


def wide():
    views, labels = two_views(210, 300)
    triplets, pairs = AllTriplets(labels), Pairs(np.column_stack([np.arange(210)] * 2))
    return RPSAProblem(views, triplets, pairs, gamma1=2100 / triplets.count, gamma2=0.1)


def tall():
    return listed_problem(1000, 200, 20_000)


@pytest.mark.parametrize("width", [8, 11])
def test_the_adjoint_in_blocks_is_the_plain_one(width, monkeypatch):
    monkeypatch.setattr(listed, "_BLOCK_ENTRIES", 50)
    problem, u = listed_problem(40, width, 90), np.random.default_rng(0).random(90)
    assert_allclose(
        problem.objective.term.plane(u).matrix, reference.adjoint(problem, u), atol=1e-12
    )


def test_margins_follow_a_factor_that_changes_in_place():
    problem, W = listed_problem(40, 3, 90), np.ones((6, 2))
    for _ in range(2):
        problem.objective.term.margins(W).fill(0)
        assert_allclose(problem.objective.term.margins(W), reference.margins(problem, W @ W.T))
        W[0] *= 3


def test_scratch_memory_comes_back_clean():
    scratch = lanes.Scratch()
    first = scratch(3, 5, np.float32)
    first += 1
    assert scratch(3, 5, np.float32) is first and not first.any()
    assert scratch(3, 9, np.float32).shape == (3, 16)


def test_a_rough_envelope_skips_idle_items_and_keeps_five_digits():
    term, W = listed_problem(200, 6, 50).objective.term, np.random.default_rng(0).random((12, 9))
    u = term.costs / 2
    envelope = HingeEnvelope(term, W, u, term.plane(u), sharpness=1.0, band=np.inf)
    value, G = envelope(term.span.embed(W))
    span = envelope.roughen()
    rough_value, rough_G = envelope(span.embed(W.astype(np.float32)))
    assert value > 0 and rough_G.dtype == np.float32 and len(rough_G) <= 150 < len(G)
    assert rough_value == pytest.approx(value, rel=1e-5)
    exact = term.span.pull_back(G)
    assert_allclose(span.pull_back(rough_G), exact, atol=1e-5 * np.abs(exact).max())


@pytest.mark.slow
@pytest.mark.parametrize(("build", "tol"), [(wide, 1e-3), (wide, 1e-5), (tall, 1e-5)])
def test_rough_rounds_end_where_exact_ones_do(build, tol, monkeypatch):
    problem = build()
    precisions, unwatched = [], rounds._subproblem

    def watched(*arguments):
        subproblem = unwatched(*arguments)
        precisions.append(subproblem.linear.dtype)
        return subproblem

    monkeypatch.setattr(rounds, "_subproblem", watched)
    hurried = solve(problem, tol=tol)
    assert precisions[0] == np.float32 and (tol == 1e-3 or precisions[-1] == np.float64)
    monkeypatch.setattr(Schedule, "hurry", lambda *_: None)
    careful = solve(problem, tol=tol)
    assert careful.primal < 0.9 * problem.objective_at_zero
    assert hurried.converged and hurried.U[0].dtype == np.float64
    assert hurried.dual <= careful.primal and careful.dual <= hurried.primal


@pytest.mark.parametrize("is_listed", [True, False])
def test_splitting_that_starts_on_a_sample_certifies_all_the_triplets(is_listed, monkeypatch):
    views, labels = two_views(320, 4)
    views = [X + np.eye(5, 4)[labels[0]] for X in views]
    triplets = random_triplets(labels, 20_000) if is_listed else AllTriplets(labels)
    gamma1 = 2000 / (20_000 if is_listed else triplets.count)
    terms = {"regularizer": V.frobenius + V.l21_rows, "constraints": V.trace_at_most(1)}
    problem = RPSAProblem(views, triplets, gamma1=gamma1, **terms)
    counts, fit = [], RPSASplitting.fit
    monkeypatch.setattr(RPSASplitting, "fit", lambda s: counts.append(s.base.term.count) or fit(s))
    monkeypatch.setattr(starts, "_LEAST_SAVING", np.inf)
    plain = solve(problem, "splitting", 1e-3)
    assert set(counts) == {problem.n_triplets} and plain.primal < 0.9 * problem.objective_at_zero
    monkeypatch.setattr(starts, "_LEAST_SAVING", 3)
    for name in ("_SMALLEST_SAMPLE", "_SAMPLE_OF_ALL"):
        monkeypatch.setattr(starts, name, 3000)
    counts.clear()
    rehearsed = solve(problem, "splitting", 1e-3)
    assert counts[0] < 4000 and counts[-1] == problem.n_triplets
    assert rehearsed.converged and rehearsed.dual <= plain.primal and plain.dual <= rehearsed.primal


def stopped_early(problem, iterations):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        return solve(problem, "splitting", 1e-3, max_iter=iterations)


@pytest.fixture(scope="module")
def l1_alone():
    digits = datasets.load_digits()
    problem = SupervisedRPSA(triplets=30_000).make_problem(*digits.subset(digits.split()[0]))
    return problem.replace(regularizer=V.l1)


def test_a_discount_on_the_trace_gives_a_norm_alone_its_bound_sooner(l1_alone, monkeypatch):
    found = solve(l1_alone, "splitting", 1e-3)
    assert found.converged and found.primal < 0.9 * l1_alone.objective_at_zero
    monkeypatch.setattr(RPSASplitting, "_set_discount", lambda *_: None)
    without = stopped_early(l1_alone, len(found.history))
    assert without.gap > 2 * found.gap and found.dual <= without.primal


def test_polishing_finds_a_better_point_in_the_first_iterations(l1_alone, monkeypatch):
    polished = stopped_early(l1_alone, 4)
    monkeypatch.setattr(RPSASplitting, "_polished", lambda state: state.factor)
    assert polished.primal < 0.999 * stopped_early(l1_alone, 4).primal


@pytest.mark.parametrize(("norm", "has_discount"), [(V.l1, True), (V.nuclear_block(), False)])
def test_a_norm_alone_is_certified_beside_features_that_are_zero(norm, has_discount, monkeypatch):
    views, labels = two_views(60, 4)
    views = [np.column_stack([X + np.eye(5, 4)[labels[0]], np.zeros(60)]) for X in views]
    pairs = Pairs(np.column_stack([np.arange(60)] * 2))
    problem = RPSAProblem(views, random_triplets(labels, 500), pairs, regularizer=norm)
    discounts, fit = [], RPSASplitting.fit
    monkeypatch.setattr(RPSASplitting, "fit", lambda s: discounts.append(s.discount) or fit(s))
    found = solve(problem, "splitting", 1e-4)
    assert found.converged and found.primal < 0.9 * problem.objective_at_zero
    # The norm of one block does not bound the trace, so a discount would have no minimum.
    assert any(discounts) == has_discount
    assert_allclose(found.A.diagonal()[[4, 9]], 0, atol=1e-12)


def test_the_norm_of_a_block_is_solved_within_the_span_of_wide_views():
    views, labels = two_views(10, 13)
    terms = {"regularizer": V.frobenius + 0.5 * V.nuclear_block()}
    problem = RPSAProblem([views[0], views[1][:, :12]], random_triplets(labels, 60), **terms)
    found, expected = (solve(problem, solver, 1e-6) for solver in ("splitting", "cvxpy"))
    assert problem.n_reduced == 20 and np.linalg.norm(found.A[:13, 13:]) > 0.1
    assert found.primal == pytest.approx(expected.primal, rel=2e-6)
    # The multiplier is not symmetric, and must come back into the block that it left.
    assert FastScorer(problem.core).dual(found.dual_point).value == pytest.approx(found.dual)
