"""A broken solver gets a small problem and a test that fails, and a right one is never accused."""

import subprocess
import sys
from contextlib import suppress
from functools import partial
from itertools import count

import cvxpy as cp
import numpy as np
import pytest

from rpsa_cvx import (
    AllTriplets,
    DistanceBounds,
    LCFSProblem,
    Quadruplets,
    RPSAProblem,
    solve,
    variants,
    verify,
)
from rpsa_cvx.lcfs.formulation import RealTargets
from rpsa_cvx.testing import counterexample, drafts, find_counterexample, lcfs_grid, rpsa_grid
from rpsa_cvx.testing.shrinking import shrink
from rpsa_cvx.testing.source import Writer
from tests import numpy_solvers, planted_bugs
from tests.planted_bugs import BUGS, MODULE, RIGHT_TEXT, install, passes

GRID = rpsa_grid(variants=True, all_triplets=True)
SMALL, LCFS = GRID["eight triplets"], lcfs_grid()["low rank, difference"]
ONE = RPSAProblem([[[0.0], [0.0], [1.0]]], [[0, 1, 2]], gamma1=2.0)  # A = 1 is optimal
HUGE = RPSAProblem([np.arange(400.0)[:, None]], AllTriplets([np.arange(400) % 2]))


def worst_class(m, model):
    labels = model.y[model.comparisons[:, 0]]
    return cp.max(cp.hstack([cp.mean(cp.pos(1 - m[labels == c])) for c in set(labels)]))


STARTS = {
    **{name: GRID[name] for name in GRID if "variants" in name or "all triplets," in name},
    "sparse": GRID["sparse views"],
    "softmax": GRID["all triplets"].replace(loss=variants.softmax_in_blocks(3)),
    "unlabelled": SMALL.replace(triplets=AllTriplets([[0, 1, 2, -1, 1, 0]] * 2)),
    "terms": SMALL.replace(
        loss=2 * variants.squared_hinge,
        regularizer=variants.log_det + 0.1 * variants.l1 + variants.nuclear_block(),
        constraints=[variants.trace_at_most(2), variants.eigenvalues_at_most(1.5)],
    ),
    "own loss": SMALL.replace(loss=worst_class, y=np.arange(12) % 3),
    "bounds": SMALL.replace(
        triplets=[
            DistanceBounds([[0, 0], [1, 1]], weights=[2, 3], upper=0.1, lower=0.05),
            Quadruplets([[0, 0, 1, 2]]),
            SMALL.triplets,
        ],
        margin=0.7,
    ),
    "row weights": LCFS.replace(weights=np.arange(48).reshape(24, 2) % 3),
    "lcfs terms": LCFS.replace(loss=variants.absolute_error, regularizer=variants.l1),
    "text": LCFS.replace(Y=['"""', "a'\nimport b"] * 12),
    "whole targets": LCFS.replace(Y=np.arange(24.0)[:, None].view(RealTargets)),
}


def objective(problem):
    U = [np.ones((X.shape[1], problem.shape[1])) for X in problem.views]
    return problem.scorer.primal(np.eye(problem.shape[0]) / 10 if problem.psd else U).value


@pytest.fixture(autouse=True)
def forget_the_planted_module():
    yield
    sys.modules.pop(MODULE, None)


@pytest.fixture
def ticking(monkeypatch):
    """Each try takes one second, so that ``max_time`` counts tries on any machine."""
    monkeypatch.setattr(counterexample, "perf_counter", count().__next__)


def hunt(name, **options):
    bug = BUGS[name]
    solver = getattr(install(bug.text), bug.solver)
    return find_counterexample(solver, method=bug.method, max_time=600, **options)


@pytest.mark.slow
def test_the_file_fails_under_pytest_until_the_solver_is_mended(tmp_path):
    found = hunt("half of gamma2")
    problem = found.problem
    assert found.is_shrunk and (problem.n_triplets, len(problem.pairs)) == (1, 1)
    assert all(X.shape[1] == 1 and np.isin(X, range(-3, 4)).all() for X in problem.views)
    assert not found.report.ok and "if gamma2 were half as large" in repr(found)
    assert verify(problem, found.solution).ok

    for name, text in {"broken": BUGS["half of gamma2"].text, "mended": RIGHT_TEXT}.items():
        (tmp_path / f"{name}.py").write_text(text)
        (tmp_path / f"test_{name}.py").write_text(found.source.replace(MODULE, name))
    command = [sys.executable, "-m", "pytest", "-rA"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAILED test_broken.py" in output and "rpsa_ascent fails gap" in output
    assert "PASSED test_mended.py" in output


@pytest.mark.slow
def test_an_lcfs_bug_keeps_the_three_views_that_it_needs():
    found = hunt("third view not coupled", problem=LCFSProblem([[[1], [0]]] * 3, ["a", "b"], 0, 1))
    assert [X.shape for X in found.problem.views] == [(1, 1)] * 3
    assert not passes(found.source)
    install(RIGHT_TEXT)
    assert passes(found.source)


@pytest.mark.parametrize(
    ("solver", "condition"),
    [
        (lambda p: 1 / 0, "completion"),
        (lambda p: None, "shape"),
        (lambda p: np.full(p.shape, np.nan), "finiteness"),
    ],
)
def test_no_answer_is_a_failure_too(solver, condition):
    found = find_counterexample(solver, ONE)
    assert found.report.failed == [condition] and not found.problem.views[0].any()
    assert "from __main__ import unnamed  # move this" in found.source


def test_a_wrong_answer_does_not_shrink_into_a_crash():
    def solver(problem):
        return [[0.5 / float(np.abs(problem.views[0]).max())]]

    assert "gap" in find_counterexample(solver, ONE).report.failed


@pytest.mark.slow
def test_a_start_that_passes_lends_its_formulation_to_the_search():
    seen = []

    def solver(problem):
        seen.append(problem)
        return solve(problem.replace(weights=None), "cvxpy", 1e-7).A

    start = ONE.replace(loss="squared_hinge", trace_penalty=0.1)
    found = find_counterexample(solver, start, unsupported=["three views", "pairs"])
    assert found.problem.n_triplets == 1 and found.problem.weights[0] != 1
    assert {(p.loss, p.trace_penalty) for p in seen} == {("squared_hinge", 0.1)}
    assert all(len(p.views) < 3 and len(p.pairs) == 0 for p in seen)


@pytest.mark.parametrize(
    ("solver", "start"),
    [
        # Within tol, but far from the optimum of a flat objective.
        (lambda p: 0.5 * solve(p, "cvxpy", 1e-12).A, SMALL.replace(gamma1=1e-8, pairs=None)),
        # No iterative solver comes within a relative tol of an optimal value of zero.
        (lambda p: np.full(p.shape, 1e-9), ONE.replace(gamma1=0.0)),
        # Just past tol, as by another formula for the gap.
        (lambda p: [[1 + 7e-7]], ONE),
    ],
)
def test_a_failing_report_that_a_right_solver_could_earn_is_no_accusation(solver, start, ticking):
    assert not verify(start, solver).ok

    def elsewhere_right(problem):
        return (solver if repr(problem) == repr(start) else numpy_solvers.rpsa_admm)(problem)

    assert find_counterexample(elsewhere_right, start, max_time=3) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        (partial(planted_bugs.barely_accurate, tol=1e-3), {"tol": 1e-3}),
        (planted_bugs.far_optimum, {"method": "lcfs"}),
    ],
)
def test_a_right_solver_is_not_accused(solver, options, ticking):
    assert find_counterexample(solver, max_time=12, **options) is None


def test_the_file_allows_the_distance_that_a_flat_objective_leaves():
    flat, answers = ONE.replace(gamma1=1e-3), {}

    def solver(problem):
        if problem.gamma1 == 1e-3 and problem.views[0].any():
            return [[answers.get("A", -1.0)]]
        return numpy_solvers.rpsa_admm(problem, 1e-8)

    found = find_counterexample(solver, flat)
    install("").solver = solver
    source = found.source.replace("__main__", MODULE)
    assert not passes(source)
    answers["A"] = found.solution.A[0, 0] + 4e-5  # a gap of 8e-7
    assert verify(found.problem, solver).failed == ["distance"] and passes(source)


def test_nothing_is_said_without_a_judged_problem(ticking):
    with pytest.raises(RuntimeError, match="unsupported ingredient"):
        find_counterexample(solve, max_time=5, unsupported=["pairs", "no pairs"])
    with pytest.raises(RuntimeError, match="its reference had a gap"):
        find_counterexample(lambda p: 1 / 0, method="lcfs", tol=1e-30, max_time=1)


def test_shrinking_stops_when_the_time_is_up(ticking):
    found = find_counterexample(lambda p: 1 / 0, SMALL, max_time=0.5)
    assert found.problem is SMALL and not found.is_shrunk and "cut short" in repr(found)


@pytest.mark.parametrize("name", STARTS)
def test_the_source_and_the_draft_state_the_same_problem(name):
    problem, writer, names = STARTS[name], Writer(), {}
    text = writer.problem(problem)
    for module, members in writer.imports.items():
        exec(f"from {module} import {', '.join(members)}", names)
    assert objective(eval(text, names)) == objective(problem)
    assert objective(drafts.problem_of(drafts.draft_of(problem))) == pytest.approx(
        objective(problem), 1e-12
    )


@pytest.mark.parametrize("name", ["all variants at once", "unlabelled", "own loss", "row weights"])
def test_every_kind_of_draft_shrinks_to_a_few_numbers(name):
    kept = []

    def is_valid(draft):
        try:
            kept.append(drafts.problem_of(draft))
        except ValueError:
            return False
        return True

    shrink(drafts.draft_of(STARTS[name]), is_valid)
    assert sum(X.size for X in kept[-1].views) <= 3 and kept[-1].loss == STARTS[name].loss


@pytest.mark.parametrize(
    ("method", "ingredients"),
    [("rpsa", drafts.RPSA_INGREDIENTS), ("lcfs", drafts.LCFS_INGREDIENTS)],
)
def test_draws_come_with_and_without_each_ingredient(method, ingredients):
    rng, problems = np.random.default_rng(0), []
    for _ in range(40):
        with suppress(ValueError):  # a view may be left without a triplet
            problems.append(drafts.problem_of(drafts.draw(rng, method, 24, {})))
    for name, has in ingredients.items():
        absent = method == "lcfs" and name == "weights"  # only a start brings those
        assert {bool(has(p)) for p in problems} == {False, not absent}, name


def test_every_planted_bug_still_fits_the_solvers():
    for bug in (BUGS | planted_bugs.LATER_BUGS).values():
        assert callable(getattr(install(bug.text), bug.solver))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"solver": "lbfgsb"}, TypeError, "solver must be a function"),
        ({"problem": "lcfs"}, TypeError, "problem must be"),
        ({"method": "cca"}, ValueError, "method must be"),
        ({"problem": LCFS, "method": "rpsa"}, ValueError, "is an LCFSProblem"),
        ({"unsupported": ["difference"]}, ValueError, "one of 'one view'"),
        ({"problem": SMALL, "unsupported": "pairs"}, ValueError, "has 'pairs'"),
        ({"problem": HUGE}, ValueError, "the literal scorer must judge it"),
        ({"tol": 0}, ValueError, "tol"),
        ({"max_time": -1}, ValueError, "max_time"),
        ({"seed": 0.5}, ValueError, "seed"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        find_counterexample(**{"solver": solve} | arguments)
