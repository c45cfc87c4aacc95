from dataclasses import replace

import numpy as np
import pytest

from rpsa_cvx import AllTriplets, RPSAProblem, Triplets, inspection, metrics, oracle, solve
from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.testing import lcfs_grid, rpsa_grid

GRID = rpsa_grid(variants=True, all_triplets=True)
PROBLEM = GRID["weights with zeros"]


@pytest.fixture(scope="module")
def best():
    return solve(PROBLEM, "cvxpy", 1e-9)


def test_the_spectrum_is_that_of_a(best):
    table = inspection.spectrum(PROBLEM, best)
    expected = np.linalg.eigvalsh(best.A)[::-1][: len(table)]
    np.testing.assert_allclose(table["value"], expected, atol=1e-12)
    assert table.loc[2, "cumulative"] == pytest.approx(expected[:2].sum() / np.trace(best.A))


def test_the_lcfs_spectrum_is_that_of_the_coupled_embedding():
    problem = lcfs_grid()["low rank, difference"]
    solution = solve(problem, tol=1e-8)
    Za, Zb = solution.transform(problem.views)
    table = inspection.spectrum(problem, solution)
    np.testing.assert_allclose(table["value"], np.linalg.svdvals(Za - Zb))
    assert inspection.compare(problem, {"mine": solution}).loc["mine", "rank"] == 2


def test_violated_triplets_have_their_multiplier_at_its_bound(best):
    table, margins = inspection.violated_triplets(PROBLEM, best), PROBLEM.margins(best.A)
    assert 1 < len(table) == np.count_nonzero(margins < 0.999)
    assert table["margin"].is_monotonic_increasing
    np.testing.assert_allclose(table["margin"], margins[table.index])
    np.testing.assert_allclose(table["multiplier"], PROBLEM.gamma1 * table["weight"], atol=1e-6)
    np.testing.assert_array_equal(table[["i", "j", "k"]], PROBLEM.triplets.rows[table.index])
    assert table["view_k"].tolist() == PROBLEM.triplets.views[table.index, 2].tolist()


def test_each_triplet_has_its_own_target():
    problem = GRID["margin per triplet"]
    solution = solve(problem, "cvxpy", 1e-9)
    short = np.flatnonzero(problem.margins(solution.A) < problem.margin - 1e-3)
    assert len(short) and sorted(inspection.violated_triplets(problem, solution).index) == list(
        short
    )
    assert inspection.accuracy_by_type(problem, solution)["violated"].sum() == len(short)


def test_the_support_triplets_alone_give_the_same_answer(best):
    table = inspection.support_triplets(PROBLEM, best)
    assert len(table) < PROBLEM.n_triplets / 2 and table["multiplier"].is_monotonic_decreasing
    fewer = PROBLEM.replace(triplets=PROBLEM.triplets[table.index], weights=table["weight"])
    np.testing.assert_allclose(solve(fewer, "cvxpy", 1e-9).A, best.A, atol=1e-5)


def test_without_multipliers_the_margins_find_the_support(best):
    table = inspection.support_triplets(PROBLEM, replace(best, dual_point=None))
    assert table["multiplier"].isna().all()
    assert set(table.index) == set(inspection.support_triplets(PROBLEM, best).index)


def test_multipliers_are_not_lent_to_other_triplets(best):
    other = PROBLEM.replace(triplets=PROBLEM.triplets[::-1])
    table = inspection.violated_triplets(other, best)
    assert len(table) and table["multiplier"].isna().all()


def test_accuracy_by_type_matches_the_metric(best):
    table, triplets = inspection.accuracy_by_type(PROBLEM, best), PROBLEM.triplets
    assert table["triplets"].sum() == len(triplets) and table["accuracy"].nunique() > 1
    for views, row in table.iterrows():
        chosen = triplets[(triplets.views == views).all(axis=1)]
        assert row["triplets"] == len(chosen)
        assert row["accuracy"] == metrics.triplet_accuracy(best.transform(PROBLEM.views), chosen)


@pytest.mark.parametrize("name", [name for name in GRID if name.startswith("all triplets")])
def test_all_triplets_are_counted_as_their_list_is(name):
    problem = GRID[name]
    solution = solve(problem.replace(gamma1=0.02), "cvxpy")
    listed = problem.replace(triplets=problem.triplets.to_triplets())
    table = inspection.accuracy_by_type(problem, solution)
    assert table.to_dict() == inspection.accuracy_by_type(listed, solution).to_dict()
    assert 0 < table["violated"].sum() == len(inspection.violated_triplets(problem, solution))


def test_compare(best):
    solutions = {
        "plain": best,
        "low rank": solve(PROBLEM.replace(trace_penalty=10.0), "cvxpy"),
        "blind": oracle(PROBLEM, constraints=lambda A: [A[0] == 0]).solve("CLARABEL"),
        "zero": solve(PROBLEM.replace(gamma1=0.0)),
    }
    table = inspection.compare(PROBLEM, solutions)
    assert list(table.index) == list(solutions) and table["objective"].idxmin() == "plain"
    assert 0 < table.loc["low rank", "rank"] < table.loc["plain", "rank"]
    assert table.loc["blind", "features"] == 6 and table.loc["blind", "gap"] <= 1e-6
    columns = ["rank", "features", "distance", "violated", "accuracy"]
    assert table.loc["zero", columns].tolist() == [0, 0, 1, 40, 0.5]
    from_zero = inspection.compare(PROBLEM, {"zero": solutions["zero"], "plain": best})
    assert from_zero["distance"].tolist() == [0, np.inf]


def test_a_table_too_large_is_refused_but_the_counts_are_not():
    X, y = np.arange(400.0)[:, None] % 2, np.arange(400) % 2
    problem = RPSAProblem([X], AllTriplets([y]))
    solution = solve(RPSAProblem([X], Triplets([[0, 2, 1]], (0, 0, 0))))
    with pytest.raises(TooLargeError, match=r"15,920,000 triplets.*GB"):
        inspection.violated_triplets(problem, solution)
    assert inspection.accuracy_by_type(problem, solution).iloc[0].tolist() == [15_920_000, 0, 1]


def test_bad_input(best):
    with pytest.raises(TypeError, match="must be an RPSAProblem, got LCFSProblem"):
        inspection.violated_triplets(lcfs_grid()["no lambda2"], best)
    with pytest.raises(TypeError, match="solution must be a Solution, got ndarray"):
        inspection.spectrum(PROBLEM, best.A)
    with pytest.raises(ValueError, match=r"views of \[4, 3\] columns, but these have \[5\]"):
        inspection.accuracy_by_type(GRID["one view"], best)
    with pytest.raises(TypeError, match="dict by name"):
        inspection.compare(PROBLEM, [best])
    with pytest.raises(ValueError, match="solutions is empty"):
        inspection.compare(PROBLEM, {})
