import json
import subprocess
import sys
from copy import deepcopy
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from rpsa_cvx import (
    AllTriplets,
    DistanceBounds,
    Quadruplets,
    RPSAProblem,
    TooLargeError,
    prove,
    solve,
    testing,
)
from rpsa_cvx import variants as V
from rpsa_cvx.workbench import checker

DATA = Path(__file__).parents[1] / "data"
RPSA, LCFS = testing.rpsa_grid(variants=True, all_triplets=True), testing.lcfs_grid()
BASE, LOW_RANK = RPSA["two views"], LCFS["zero rows and low rank, difference"]
OTHERS = [Quadruplets([[0, 1, 2, 3]]), DistanceBounds([[4, 5]], upper=0.1, lower=0.05)]
GRID = RPSA | LCFS | {
    "mixed": BASE.replace(triplets=[BASE.triplets, *OTHERS]),
    "weighted rows": LOW_RANK.replace(weights=np.arange(24) % 3),
}  # fmt: skip
REFUSED = [name for name in GRID if name.startswith(("logistic", "no lambda1", "least squares"))]
TRACE, SPECTRUM = V.trace_at_most(1.0), V.eigenvalues_at_most(0.4)
EVERY_NORM = 0.5 * V.frobenius + 0.2 * V.l1 + 0.3 * V.l21_rows
SUMS = {
    "trace": BASE.replace(regularizer=V.trace),
    "l1": BASE.replace(regularizer=V.l1),
    "l21, squared hinge": BASE.replace(regularizer=V.l21_rows, loss="squared_hinge"),
    "frobenius, trace bound": BASE.replace(constraints=TRACE),
    "two eigenvalue bounds": BASE.replace(
        regularizer=0 * V.trace, constraints=[SPECTRUM, V.eigenvalues_at_most(0.6)]
    ),
    "all but frobenius": BASE.replace(
        regularizer=V.trace + 0.2 * V.l1 + 0.3 * V.l21_rows, constraints=[TRACE, SPECTRUM]
    ),
    "all, with a prior": BASE.replace(
        regularizer=EVERY_NORM, trace_penalty=0.1, prior=np.eye(7), constraints=[TRACE, SPECTRUM]
    ),
    "lcfs l1": LOW_RANK.replace(regularizer=V.l1),
    "lcfs ridge": LOW_RANK.replace(regularizer=V.frobenius, lambda2=0.0),
    "lcfs l1 and l21": LOW_RANK.replace(regularizer=V.l1 + V.l21_rows, loss=2 * V.frobenius),
    "lcfs all": LOW_RANK.replace(regularizer=EVERY_NORM, coupling="concatenation"),
}


@cache
def optimum_of(problem):
    found = solve(problem, "cvxpy", 1e-7)
    assert found.converged and found.primal < 0.99 * problem.objective_at_zero
    return found


def saved_proof(problem, folder):
    prove(problem, optimum_of(problem)).save(folder / "proof.json")
    return json.loads((folder / "proof.json").read_text())


@pytest.mark.parametrize("name", [name for name in GRID if name not in REFUSED])
def test_a_good_answer_gets_tight_bounds_around_the_oracles(name):
    problem = GRID[name]
    optimum, proof = solve(problem, "cvxpy", 1e-7), prove(problem, solve(problem, tol=1e-7))
    assert optimum.primal < 0.99 * problem.objective_at_zero
    assert isinstance(proof.lower, Fraction) and 0 <= proof.gap <= 1.01e-7
    assert proof.lower <= optimum.primal and optimum.dual <= proof.upper


@pytest.mark.parametrize("name", SUMS)
def test_any_sum_gets_tight_bounds_that_the_checker_finds_again(name, tmp_path):
    problem, optimum = SUMS[name], optimum_of(SUMS[name])
    proof = prove(problem, optimum)
    assert 0 <= proof.gap <= 1.01e-7
    assert proof.lower <= optimum.primal and optimum.dual <= proof.upper
    assert checker.check(saved_proof(problem, tmp_path)) == (proof.lower, proof.upper)
    if optimum.u is not None:  # the other terms' multipliers are then found
        assert prove(problem, optimum.A, optimum.u).gap < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["l21, squared hinge", "all, with a prior", "lcfs l1 and l21"])
def test_the_splitting_gets_tight_bounds_too(name):
    problem = SUMS[name]
    if name == "all, with a prior":
        problem = problem.replace(triplets=AllTriplets([np.arange(12) % 3] * 2), gamma1=0.05)
    assert 0 <= prove(problem, solve(problem, "splitting", 1e-4)).gap <= 1.01e-4


@pytest.mark.parametrize("name", [name for name in SUMS if name != "two eigenvalue bounds"])
def test_a_witness_for_other_weights_and_bounds_proves_nothing_false(name, tmp_path):
    """Its multipliers are too large for lighter penalties, and its point for tighter limits."""
    problem, saved = SUMS[name], saved_proof(SUMS[name], tmp_path)
    kind = "limits" if problem.limits.terms else "penalties"
    halved = saved["problem"] | {kind: {k: x / 2 for k, x in saved["problem"][kind].items()}}
    if kind == "limits":
        changed = problem.replace(**halved["limits"])
    else:
        changed = problem.replace(regularizer=problem.penalty / 2)
    (lower, upper), optimum = checker.bounds(halved, saved["witness"]), optimum_of(changed)
    assert abs(optimum.primal / saved["upper"] - 1) > 0.01
    assert lower <= optimum.primal and optimum.dual <= upper


def test_a_closed_form():
    proof = prove(RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2]]), [[[0.5]]], u=[1 / 64])
    assert (proof.lower, proof.upper) == (Fraction(1, 128), Fraction(1, 32))


@pytest.mark.parametrize(
    "problem",
    [BASE, RPSA["squared hinge"], LOW_RANK, SUMS["all but frobenius"], SUMS["lcfs l1"]],
    ids=repr,
)
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_a_poor_answer_gets_true_and_wide_bounds(problem, size):
    rng, good = np.random.default_rng(0), optimum_of(problem)

    def noise(parts):
        return [size * rng.normal(size=np.shape(part)) for part in parts]

    multipliers = noise(good.dual_point) if good.u is None else noise([good.u])[0]
    proof = prove(problem, noise(good.projections), multipliers)
    assert proof.lower <= good.primal and good.dual <= proof.upper and proof.gap > 0.01


def test_a_bare_answer_gets_multipliers_from_a_solve():
    assert prove(BASE, solve(BASE, tol=1e-7).A).gap < 2e-7


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(own, (*path, key))
    elif not isinstance(value, str):
        yield path


@pytest.mark.parametrize(
    "name",
    ["rpsa_proof_v1", "lcfs_proof_v1", "rpsa_proof_v2", "lcfs_proof_v2", "rpsa_linear_proof_v2"],
)
def test_any_one_number_altered_is_rejected_or_still_true(name):
    saved = json.loads((DATA / f"{name}.json").read_text())
    lower, upper = checker.check(saved)
    assert 0 < upper - lower < 1e-6 * upper
    outcomes = set()
    for *parents, last in places(saved):
        for change in (lambda x: x * 1.001 + 1e-9, lambda x: -x - 1, lambda x: 0):
            altered = holder = deepcopy(saved)
            for key in parents:
                holder = holder[key]
            holder[last] = change(holder[last])
            if parents[:1] == ["witness"]:  # with no claim left to fail, the bounds must hold
                found = checker.bounds(altered["problem"], altered["witness"])
                assert found[0] <= upper and lower <= found[1]
            try:
                checker.check(altered)
            except ValueError:
                outcomes.add("rejected")
            else:
                outcomes.add("accepted")
                assert altered["problem"] == saved["problem"]
                assert altered["lower"] <= upper and lower <= altered["upper"]
    assert outcomes == {"rejected", "accepted"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"penalties": {"log_det": 1.0}}, "unknown"),
        ({"penalties": {"trace": -1.0}}, "negative"),
        ({"limits": {"trace_at_most": -1.0}}, "negative"),
        ({"penalties": {}, "limits": {}}, "nothing bounds"),
    ],
)
def test_the_checker_rejects_a_problem_that_its_argument_does_not_cover(change, message):
    saved = json.loads((DATA / "rpsa_proof_v2.json").read_text())
    with pytest.raises(ValueError, match=message):
        checker.bounds(saved["problem"] | change, saved["witness"])


@pytest.mark.parametrize("problem", [BASE, LOW_RANK], ids=repr)
def test_the_checker_runs_on_the_standard_library_alone(problem, tmp_path):
    prove(problem, solve(problem)).save(path := tmp_path / "proof.json")
    command = [sys.executable, "-I", "-S", checker.__file__, path]
    assert "optimal value between" in subprocess.check_output(command, text=True)
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved | {"lower": saved["upper"]}))
    rejected = subprocess.run(command, capture_output=True, text=True)
    assert rejected.returncode == 1 and "proves less" in rejected.stderr


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        *((GRID[name], "lambda1 > 0|'logistic' in the loss") for name in REFUSED),
        (BASE.replace(regularizer=V.log_det), "'log_det' in the regularizer"),
        (BASE.replace(regularizer=0 * V.l1), "a regulariser or a constraint"),
        (BASE.replace(loss=V.hinge + V.squared_hinge), r"not hinge \+ squared_hinge"),
        (BASE.replace(regularizer=V.term(V.trace, "l1")), "'l1' in the regularizer is your own"),
        (LOW_RANK.replace(loss=V.absolute_error), "'absolute_error' in the loss"),
        (LOW_RANK.replace(constraints=TRACE), "'trace_at_most' in the constraints"),
    ],
)
def test_what_has_no_exact_proof_is_refused(problem, message):
    with pytest.raises(ValueError, match=message):
        prove(problem, None)


def test_too_much_work_is_refused_with_an_estimate():
    problem = RPSAProblem([np.ones((900, 2))], AllTriplets([np.arange(900) % 2]))
    with pytest.raises(TooLargeError, match=r"about \d+ minutes"):
        prove(problem, np.eye(2))
