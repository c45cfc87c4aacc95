"""Describing the same problem in another way moves the answer in the matching way, and no more."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import ortho_group

from rpsa_cvx import AllTriplets, Pairs, Triplets, solve
from rpsa_cvx.solving.solvers import solver_names
from rpsa_cvx.testing import rpsa_grid

TOL, MAX_DISTANCE = 1e-6, 2e-3
GRID = rpsa_grid(variants=True, all_triplets=True)
NAMES = ["three views", "more features than items", "all variants at once", "all triplets"]

# Each change returns the new problem, and the orthogonal Q for which the new optimum is Q' A Q.


def in_coordinates(problem, Q, **changes):
    prior = None if problem.prior is None else Q.T @ problem.prior @ Q
    return problem.replace(prior=prior, **changes), Q


def reorder_views(problem, rng):
    order = np.roll(np.arange(len(problem.views)), 1)
    moved_to, triplets, pairs = np.argsort(order), problem.triplets, problem.pairs
    if isinstance(triplets, AllTriplets):
        triplets = AllTriplets([triplets.labels[v].indicator() for v in order])
    else:
        triplets = Triplets(triplets.rows, moved_to[triplets.views], triplets.weights)
    return in_coordinates(
        problem,
        np.roll(np.eye(problem.n_features), problem.views[-1].shape[1], axis=1),
        views=[problem.views[v] for v in order],
        triplets=triplets,
        pairs=Pairs(pairs.rows, moved_to[pairs.views], pairs.weights),
    )


def rotate_a_view(problem, rng):
    first, *others = problem.views
    rotation = ortho_group.rvs(first.shape[1], random_state=rng)
    Q = block_diag(rotation, np.eye(problem.n_features - len(rotation)))
    return in_coordinates(problem, Q, views=[first @ rotation, *others])


def permute_triplets(problem, rng):
    if isinstance(problem.triplets, AllTriplets):
        problem = problem.replace(triplets=problem.triplets.to_triplets())
    order = rng.permutation(problem.n_triplets)
    triplets = Triplets(problem.triplets.rows, problem.triplets.views, problem.weights)[order]
    changed = problem.replace(triplets=triplets, weights=None, margin=problem.margin[order])
    return changed, np.eye(problem.n_features)


@cache
def original(name, solver):
    return solve(GRID[name], solver, TOL)


@pytest.mark.parametrize("change", [reorder_views, rotate_a_view, permute_triplets])
@pytest.mark.parametrize(
    ("name", "solver"), [(n, solver) for n in NAMES for solver in [*solver_names(GRID[n]), "auto"]]
)
def test_the_answer_follows_the_change(name, solver, change):
    problem, before = GRID[name], original(name, solver)
    changed, Q = change(problem, np.random.default_rng(0))
    expected, size = Q.T @ before.A @ Q, np.linalg.norm(before.A)
    assert before.primal < 0.9 * problem.objective_at_zero
    assert change is permute_triplets or np.linalg.norm(expected - before.A) > 0.1 * size

    after = solve(changed, solver, TOL)
    assert changed.primal(expected) == pytest.approx(before.primal, rel=1e-11)
    assert after.primal == pytest.approx(before.primal, rel=TOL)
    assert np.linalg.norm(after.A - expected) <= MAX_DISTANCE * size
