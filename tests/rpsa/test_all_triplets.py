from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from rpsa_cvx import AllTriplets, RPSAProblem, solve
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.data import all_triplets
from rpsa_cvx.rpsa.cuts import Cuts, Tangent
from rpsa_cvx.rpsa.operators import swept
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.rpsa.solvers import proximal

RNG = np.random.default_rng(0)
LABELS = {
    "one view": [RNG.integers(3, size=19)],
    "unequal lengths": [RNG.integers(3, size=18), RNG.integers(4, size=7)],
    "three views": [RNG.integers(2, size=n) for n in (5, 6, 7)],
    "multiple labels": [RNG.random((n, 3)) < 0.35 for n in (17, 8)],
}
STRENGTHS = RNG.integers(4, size=(12, 3)) * 0.5


def by_loops(name):
    """Each triplet as (view, row) three times over."""
    if name == "graded":
        pairs = product(range(3), range(12), range(12))
        return {(1, 2 + a, 0, j, 0, k) for a, j, k in pairs if STRENGTHS[j, a] > STRENGTHS[k, a]}
    sets = [[set(np.flatnonzero(x)) if np.ndim(x) else {x} for x in y] for y in LABELS[name]]
    return {
        (a, i, g, j, g, k)
        for a, g in list(permutations(range(len(sets)), 2)) or [(0, 0)]
        for i, j, k in product(range(len(sets[a])), range(len(sets[g])), range(len(sets[g])))
        if sets[a][i] & sets[g][j] and not sets[a][i] & sets[g][k] and (a != g or i not in (j, k))
    }


def make(name, **options):
    """Small whole numbers as features, so that distances tie and margins land exactly on 1."""
    if name == "graded":
        triplets, lengths = AllTriplets.graded(STRENGTHS, first_row=2), (12, 6)
    else:
        triplets, lengths = AllTriplets(LABELS[name]), map(len, LABELS[name])
    rng = np.random.default_rng(1)
    views = [rng.integers(-1, 2, size=(n, 3)) for n in lengths]
    problem = RPSAProblem(views, triplets, gamma1=0.05, **options)
    return problem, problem.replace(triplets=triplets.to_triplets())


@pytest.fixture(params=[*LABELS, "graded"])
def name(request, monkeypatch):
    monkeypatch.setattr(all_triplets, "_BLOCK_ENTRIES", 1)  # several blocks of anchors
    return request.param


def test_the_list_is_what_nested_loops_give(name):
    problem, listing = make(name)
    rows = np.stack([listing.triplets.views, listing.triplets.rows], axis=2).reshape(-1, 6)
    assert set(map(tuple, rows.tolist())) == by_loops(name)
    assert problem.n_triplets == len(rows) == len(by_loops(name)) > 100


@pytest.mark.parametrize("options", [{}, {"loss": "squared_hinge"}, {"margin": 2.0}])
@pytest.mark.parametrize("width", [0.0, 0.25, 3.0])
def test_a_sweep_equals_the_list_ties_included(name, options, width):
    problem, listing = make(name, **options)
    W = np.random.default_rng(2).integers(-1, 2, size=(problem.n_reduced, 2)).astype(float)
    assert (listing.objective.term.margins(W) == problem.margin).any()
    ours, theirs = (p.objective.term.plane(Tangent(W, width)) for p in (problem, listing))
    assert ours.offset == pytest.approx(theirs.offset, rel=1e-12)
    assert_allclose(ours.matrix, theirs.matrix, atol=1e-10)
    indefinite = W @ W.T - np.eye(len(W)) / 3
    assert problem.primal(indefinite) == pytest.approx(listing.primal(indefinite), rel=1e-12)
    assert problem.objective_at_zero == pytest.approx(listing.objective_at_zero)
    for start in (None, W[::-1] / 3):
        lines = (p.objective.term.line(start, W / 2)(0.37) for p in (problem, listing))
        assert_allclose(*lines, rtol=1e-10)


def test_smoothed_gradient_against_finite_differences(name):
    problem, _ = make(name)
    W, step = np.random.default_rng(3).normal(size=(2, problem.n_reduced, 3)) / 2
    ramp = swept.Ramp(1.2, 0.4, 1.0)

    def loss(W):
        sums, G = swept.gradient(problem.span, problem.triplets, problem.span.embed(W), ramp)
        return sums.loss(ramp), problem.span.pull_back(G)[:, :3]

    difference = (loss(W + 1e-6 * step)[0] - loss(W - 1e-6 * step)[0]) / 2e-6
    assert difference == pytest.approx(np.sum(loss(W)[1] * step), rel=1e-6)


@pytest.mark.parametrize("solver", ["proximal", "cutting-plane"])
def test_solving_by_sweeps_alone_equals_solving_the_list(name, solver, monkeypatch):
    monkeypatch.setattr(proximal.solver, "_SMALL_SET", 0)
    problem, listing = make(name)
    expected, solution = solve(listing, "lbfgsb", 1e-6), solve(problem, solver, 1e-5)
    assert expected.primal < 0.99 * listing.objective_at_zero
    assert solution.u is None and all(isinstance(s, Tangent) for s in solution.dual_point.sources)
    assert solution.dual <= expected.primal and expected.dual <= solution.primal
    assert listing.primal(solution.A) == pytest.approx(solution.primal, rel=1e-10)
    assert listing.dual(solution.dual_point) == pytest.approx(solution.dual, rel=1e-8)


def test_cuts_that_weigh_more_than_one_prove_nothing():
    problem, _ = make("one view")
    tangent = Tangent(np.zeros((3, 1)))
    assert np.isfinite(problem.dual(Cuts(np.array([0.5, 0.5]), (tangent, tangent))))
    assert problem.dual(Cuts(np.array([0.6, 0.5]), (tangent, tangent))) == -np.inf


def test_a_large_set_is_never_listed(monkeypatch):
    monkeypatch.delattr(AllTriplets, "to_triplets")
    rng, y = np.random.default_rng(0), np.arange(600) % 5
    views = [rng.normal(size=(600, 6)) + rng.normal(size=(5, 6))[y] for _ in range(2)]
    problem = RPSAProblem(views, AllTriplets([y, y]), gamma1=1e-5)
    solution = solve(problem)
    assert problem.n_triplets == 2 * 600 * 120 * 480
    assert solution.converged and solution.primal < 0.9 * problem.objective_at_zero
    again = solve(problem, warm_start=solution)
    assert again.converged and len(again.history) == 1


def test_bad_input():
    X, y = np.eye(4), [0, 0, 1, 1]
    with pytest.raises(TypeError, match=r"labels of each view"):
        AllTriplets(y)
    with pytest.raises(ValueError, match="view 1 has 3 rows, but AllTriplets describes 4"):
        RPSAProblem([X, X[:3]], AllTriplets([y, y]))
    with pytest.raises(ValueError, match="labels for 1 of 2 views"):
        RPSAProblem([X, X], AllTriplets([y]))
    with pytest.raises(ValueError, match="no triplets"):
        RPSAProblem([X], AllTriplets([[1, 1, 1, 1]]))
    with pytest.raises(ValueError, match="need listed triplets"):
        RPSAProblem([X], AllTriplets([y]), weights=2.0)
    with pytest.raises(TooLargeError, match="GB"):
        AllTriplets([np.arange(2000) % 10]).to_triplets()


@pytest.mark.parametrize("n_items", [5, 100, 400])
def test_the_dual_allows_for_the_rounding_that_an_offset_causes(n_items):
    triplets = AllTriplets([np.arange(n_items) % 2])
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_items, 3)) + 1e6
        shifted, centred = (RPSAProblem([view], triplets).objective for view in (X, X - 1e6))
        # One view's C_t ignore a shift, so with the same pulls only rounding parts the two sums.
        Z, ramp = centred.span.embed(rng.normal(size=(3, 2))), centred.term.ramp(3.0)
        sums, matrix = swept.adjoint(shifted.span, triplets, Z, ramp)
        error = np.linalg.norm(matrix - swept.adjoint(centred.span, triplets, Z, ramp)[1], 2)
        assert 0 < error <= shifted.rounding(Plane(sums.pull, matrix))


def test_a_problem_follows_the_names_of_graded_ratings():
    rng, names = np.random.default_rng(0), list("abcdefgh")
    X = pd.DataFrame(rng.normal(size=(8, 3)), index=names)
    ratings = pd.DataFrame(rng.integers(4, size=(8, 2)), index=names)
    in_order, shuffled = (
        RPSAProblem([X, np.eye(2)], AllTriplets.graded(own)) for own in (ratings, ratings[::-1])
    )
    by_position = RPSAProblem(
        [X.to_numpy(), np.eye(2)], AllTriplets.graded(ratings[::-1].to_numpy())
    )
    A = np.eye(5) + 0.5 * np.outer(*[rng.normal(size=5)] * 2)
    assert shuffled.primal(A) == pytest.approx(in_order.primal(A)) != by_position.primal(A)
