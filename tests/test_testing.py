import numpy as np
import pytest

from rpsa_cvx import Triplets, solve
from rpsa_cvx.testing import assert_optimal, lcfs_grid, rpsa_grid

PROBLEM = rpsa_grid()["two views"]


@pytest.mark.parametrize("grid", [rpsa_grid, lcfs_grid])
def test_the_seed_alone_decides_the_data(grid):
    first, again, other = grid(1), grid(1), grid(2)
    assert list(first) == list(other)
    for name, problem in first.items():
        assert np.array_equal(problem.views[0], again[name].views[0])
        assert not np.array_equal(problem.views[0], other[name].views[0])
    with pytest.raises(ValueError, match="seed"):
        grid(-1)


def test_by_default_a_solver_of_equation_8_can_run_everything():
    for problem in rpsa_grid().values():
        assert isinstance(problem.triplets, Triplets) and problem.n_triplets <= 60
        assert all(isinstance(X, np.ndarray) for X in problem.views)
        assert (problem.loss, problem.trace_penalty, problem.prior) == ("hinge", 0, None)
        assert (problem.margin == 1).all()
    assert {len(problem.views) for problem in rpsa_grid().values()} == {1, 2, 3, 4}


@pytest.mark.parametrize("option", ["variants", "all_triplets"])
def test_an_option_only_adds_problems(option):
    some, everything = rpsa_grid(**{option: True}), rpsa_grid(variants=True, all_triplets=True)
    assert set(rpsa_grid()) < set(some) < set(everything)
    for name, problem in some.items():
        A = np.eye(problem.n_features)
        assert problem.primal(A) == everything[name].primal(A)


def test_the_grids_can_be_merged():
    assert not rpsa_grid(variants=True, all_triplets=True).keys() & lcfs_grid().keys()


def test_the_assertion_passes_the_optimum_and_names_what_broke():
    best = solve(PROBLEM, tol=1e-7)
    assert_optimal(PROBLEM, best.A, best.u)
    with pytest.raises(AssertionError, match=r"(?s)^answer fails gap, distance\n.*stationarity"):
        assert_optimal(PROBLEM, best.A / 2)


def test_the_assertion_keeps_a_solver_s_traceback():
    with pytest.raises(AssertionError, match="fails completion") as caught:
        assert_optimal(PROBLEM, lambda problem: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_forgotten_return_does_not_pass():
    with pytest.raises(AssertionError, match="the answer is None"):
        assert_optimal(PROBLEM, None)
