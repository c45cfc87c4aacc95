import json
import subprocess
import sys
from copy import deepcopy
from fractions import Fraction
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
    variants,
)
from rpsa_cvx.workbench import checker

RPSA, LCFS = testing.rpsa_grid(variants=True, all_triplets=True), testing.lcfs_grid()
BASE, LOW_RANK = RPSA["two views"], LCFS["zero rows and low rank, difference"]
OTHERS = [Quadruplets([[0, 1, 2, 3]]), DistanceBounds([[4, 5]], upper=0.1, lower=0.05)]
GRID = RPSA | LCFS | {
    "mixed": BASE.replace(triplets=[BASE.triplets, *OTHERS]),
    "weighted rows": LOW_RANK.replace(weights=np.arange(24) % 3),
}  # fmt: skip
REFUSED = [name for name in GRID if name.startswith(("logistic", "no lambda1", "least squares"))]


@pytest.mark.parametrize("name", [name for name in GRID if name not in REFUSED])
def test_a_good_answer_gets_tight_bounds_around_the_oracles(name):
    problem = GRID[name]
    optimum, proof = solve(problem, "cvxpy", 1e-7), prove(problem, solve(problem, tol=1e-7))
    assert optimum.primal < 0.99 * problem.objective_at_zero
    assert isinstance(proof.lower, Fraction) and 0 <= proof.gap <= 1.01e-7
    assert proof.lower <= optimum.primal and optimum.dual <= proof.upper


def test_a_closed_form():
    proof = prove(RPSAProblem([[[0.0], [1.0], [3.0]]], [[0, 1, 2]]), [[[0.5]]], u=[1 / 64])
    assert (proof.lower, proof.upper) == (Fraction(1, 128), Fraction(1, 32))


@pytest.mark.parametrize("problem", [BASE, RPSA["squared hinge"], LOW_RANK], ids=repr)
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_a_poor_answer_gets_true_and_wide_bounds(problem, size):
    rng, good = np.random.default_rng(0), solve(problem, tol=1e-8)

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


@pytest.mark.parametrize("name", ["rpsa", "lcfs"])
def test_any_one_number_altered_is_rejected_or_still_true(name):
    saved = json.loads((Path(__file__).parents[1] / "data" / f"{name}_proof_v1.json").read_text())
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
    "problem",
    [*(GRID[name] for name in REFUSED), BASE.replace(regularizer=variants.trace)],
    ids=repr,
)
def test_what_has_no_exact_proof_is_refused(problem):
    with pytest.raises(ValueError, match=r"lambda1 > 0|the hinge or|own regularisers"):
        prove(problem, None)


def test_too_much_work_is_refused_with_an_estimate():
    problem = RPSAProblem([np.ones((900, 2))], AllTriplets([np.arange(900) % 2]))
    with pytest.raises(TooLargeError, match=r"about \d+ minutes"):
        prove(problem, np.eye(2))
