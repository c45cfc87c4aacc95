"""Each planted mistake is named for what it is."""

import numpy as np
import pytest

from rpsa_cvx import Triplets, inspection, solve, testing, verify

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
GRID = testing.rpsa_grid(variants=True)
BASE, LCFS = GRID["two views"], testing.lcfs_grid()["low rank, concatenation"]


def diagnosis(problem, answer):
    (verdict,) = verify(problem, answer).verdicts.values()
    assert not verdict.ok
    return " ".join(verdict.diagnosis)


def with_row(t, rows, views):
    own_rows, own_views = BASE.triplets.rows.copy(), BASE.triplets.views.copy()
    own_rows[t], own_views[t] = rows, views
    return Triplets(own_rows, own_views)


def swapped(t):
    return with_row(t, BASE.triplets.rows[t, [0, 2, 1]], BASE.triplets.views[t, [0, 2, 1]])


@pytest.mark.parametrize(
    ("problem", "mistake", "expected"),
    [
        (BASE, {"gamma2": 0.1}, "gamma2 were half as large"),
        (BASE, {"pairs": None}, "gamma2 were zero"),
        (BASE, {"gamma1": 1 / 40}, "gamma1 were 0.025 times as large"),
        (BASE, {"gamma1": 0.5, "gamma2": 0.1}, "both gammas were half as large"),
        (BASE, {"margin": 2.0}, "margin were twice as large"),
        (BASE, {"trace_penalty": 0.7}, "trace_penalty were 0.7"),
        (BASE, {"loss": "squared_hinge"}, "the loss were 'squared_hinge'"),
        (BASE, {"weights": 1.0 * (np.arange(40) != 24)}, "triplet 24 were left out"),
        (BASE, {"triplets": swapped(20)}, "j and k were swapped in triplet 20"),
        (GRID["weights with zeros"], {"weights": None}, "the triplets' weights were all 1"),
        (GRID["prior"], {"prior": None}, "there were no prior"),
        (LCFS, {"lambda1": 0.6}, "lambda1 were twice as large"),
        (LCFS, {"lambda1": 0.15, "lambda2": 0.75}, "both lambdas were half as large"),
        (LCFS, {"coupling": "difference"}, "the coupling were 'difference'"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_the_optimum_of_another_problem(problem, mistake, expected):
    found = solve(problem.replace(**mistake), tol=1e-6)
    bare = len(mistake) == 1  # each kind of answer meets both methods
    answer = (found.U if problem is LCFS else found.A) if bare else found
    assert f"It would be optimal if {expected}." in diagnosis(problem, answer)


@pytest.mark.parametrize(
    ("problem", "solver"), [(BASE, "lbfgsb"), (BASE, "proximal"), (LCFS, "irls")]
)
def test_an_unfinished_solve(problem, solver):
    assert "may be unfinished" in diagnosis(problem, solve(problem, solver, 1e-9, max_iter=2))


def test_too_few_digits_and_a_wrong_scale():
    A = solve(BASE, tol=1e-10).A
    printed = np.array([[float(f"{x:.3g}") for x in row] for row in A])
    assert "rounded to 3 decimals" in diagnosis(BASE, A.round(3))
    assert "rounded to 3 significant digits" in diagnosis(BASE, printed)
    assert "the optimum times 0.5" in diagnosis(BASE, A / 2)


@pytest.mark.slow
def test_the_gap_is_traced_to_a_triplet_a_block_or_a_feature():
    found = solve(BASE, tol=1e-9)
    assert 24 in inspection.violated_triplets(BASE, found).index
    lost = found.u * (1 - 0.01 * (np.arange(40) == 24))
    assert "multipliers are at fault. Of the gap, triplet 24" in diagnosis(BASE, (found.A, lost))
    A = found.A.copy()
    A[4:, 4:] += 30 * np.eye(3)
    assert "Of the gap, block (1, 1) holds" in diagnosis(BASE, A)
    sparse = testing.lcfs_grid()["zero rows, concatenation"]
    U = [own.copy() for own in solve(sparse, tol=1e-9).U]
    unused = np.flatnonzero(~U[1].any(axis=1))[0]
    U[1][unused] = 0.01
    assert f"feature {unused} of view 1 holds" in diagnosis(sparse, U)


def test_a_right_answer_needs_none():
    assert verify(BASE, solve(BASE, tol=1e-8).A).verdicts["answer"].diagnosis == ()
