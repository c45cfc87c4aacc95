import json
import re
import shutil
import subprocess
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import io

from rpsa_cvx import (
    AllTriplets,
    RPSAProblem,
    TooLargeError,
    export_problem,
    load_problem,
    solve,
    verify,
)
from rpsa_cvx import variants as V
from tests.workbench.test_prove import BASE, DATA, GRID, LOW_RANK, SUMS, optimum_of

ROOT = Path(__file__).parents[2]
CLASSES = np.arange(12) % 4
SEMIDEFINITE = SUMS | {
    "nuclear block": BASE.replace(regularizer=V.frobenius + 2 * V.nuclear_block(1, 0)),
    "two losses": BASE.replace(loss=V.hinge + 0.5 * V.squared_hinge, gamma1=0.7),
    "hard margin": GRID["eight triplets"].replace(loss=V.hard_margin),
    "lcfs absolute error": LOW_RANK.replace(loss=V.absolute_error, weights=np.arange(24) % 5 > 0),
}
VARIANTS = SEMIDEFINITE | {
    "log_det": BASE.replace(regularizer=V.log_det, prior=2 * np.eye(7), loss="logistic"),
    "softmax": BASE.replace(triplets=AllTriplets([CLASSES, CLASSES - 1]), loss="softmax"),
    "softmax in blocks": BASE.replace(
        triplets=AllTriplets([[{c, c // 2} for c in CLASSES]] * 2), loss=V.softmax_in_blocks(6)
    ),
    "a parameter": BASE.replace(constraints=V.trace_at_most(cp.Parameter(value=1.5))),
}


def nonnegative(U):
    return [U[0] >= 0]


def needs(program, package):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs Debian's {package}")


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize("name", GRID)
def test_a_loaded_problem_has_the_same_bounds(name, suffix, tmp_path):
    export_problem(GRID[name], tmp_path / f"problem{suffix}")
    loaded, found = load_problem(tmp_path / f"problem{suffix}"), solve(GRID[name], tol=1e-4)
    original = GRID[name].scorer.dual(found.dual_point)
    multipliers = getattr(original.point, "sources", [original.point])[0]
    again = loaded.as_solution(list(found.projections), multipliers)
    assert (again.primal, again.dual) == pytest.approx((found.primal, original.value), rel=1e-9)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_loaded_variant_has_the_same_terms_and_bounds(name, tmp_path):
    problem = VARIANTS[name]
    found = optimum_of(problem) if name in SUMS else solve(problem, tol=1e-4)
    for path in (tmp_path / "problem.mat", tmp_path / "problem.npz"):
        export_problem(problem, path)
        loaded = load_problem(path)
        assert [(s.name, s.weight) for s in loaded.summands] == [
            (s.name, s.weight) for s in problem.summands
        ]
        ours, theirs = (own.scorer.primal(found.U).value for own in (loaded, problem))
        assert ours == pytest.approx(theirs, rel=1e-12)
    assert loaded.scorer.dual(found.dual_point).value == pytest.approx(found.primal, rel=2e-4)


def test_the_variants_above_hold_every_ready_made_term(tmp_path):
    written = set()
    for problem in VARIANTS.values():
        export_problem(problem, tmp_path / "problem.npz")
        with np.load(tmp_path / "problem.npz") as file:
            written |= set(re.findall(r'"term": "(\w+)"', file["terms"].item()))
    assert written == {name for name in V.__all__ if name.islower()} - {"term"}


def test_the_papers_problems_are_still_written_in_version_1(tmp_path):
    for problem in (GRID["all variants at once"], LOW_RANK):
        export_problem(problem, tmp_path / "problem.mat")
        assert io.loadmat(tmp_path / "problem.mat", spmatrix=False)["version"] == 1


@pytest.mark.parametrize(
    "name",
    ["rpsa_problem_v1.mat", "lcfs_problem_v1.npz", "rpsa_problem_v2.mat", "lcfs_problem_v2.npz"],
)
def test_stored_files_still_load(name):
    proof = json.loads((DATA / name.replace("problem", "proof")).with_suffix(".json").read_text())
    assert solve(load_problem(DATA / name), tol=1e-7).primal == pytest.approx(proof["upper"])


def test_a_stored_softmax_problem_keeps_its_labels_and_blocks():
    loaded, problem = load_problem(DATA / "softmax_problem_v2.npz"), VARIANTS["softmax in blocks"]
    assert len(loaded.contrasts.blocks) == 2
    assert loaded.primal(np.eye(7)) == pytest.approx(problem.primal(np.eye(7)), rel=1e-12)


@needs("csdp", "coinor-csdp")
@pytest.mark.parametrize(
    "name",
    [
        *("two views", "no pairs", "all variants at once", "mixed", "weighted rows"),
        *SEMIDEFINITE,
    ],
)
def test_csdp_reaches_our_optimum(name, tmp_path):
    problem = (GRID | SEMIDEFINITE)[name]
    export_problem(problem, tmp_path / "problem.dat-s")
    output = subprocess.check_output(["csdp", "problem.dat-s", "solution"], cwd=tmp_path, text=True)
    value = float(re.search(r"Dual objective value: (\S+)", output)[1])
    optimum = solve(problem, tol=1e-8) if name not in SUMS else optimum_of(problem)
    assert value == pytest.approx(optimum.primal, rel=1e-6)
    x, answer = np.loadtxt(tmp_path / "solution", max_rows=1), np.zeros(problem.shape)
    if problem.psd:
        upper = np.triu_indices(len(answer))
        answer[upper] = answer.T[upper] = x[: len(upper[0])]
    else:
        answer = problem.model.per_view(x[: answer.size].reshape(answer.shape))
    assert problem.primal(answer) == pytest.approx(value, rel=1e-6)
    assert name not in GRID or verify(problem, answer).ok


@needs("octave-cli", "octave")
@pytest.mark.parametrize("name", ["two views", "prior"])
def test_the_octave_example_is_passed(name, tmp_path):
    export_problem(GRID[name], tmp_path / "problem.mat")
    script = ROOT / "docs" / "examples" / "solve_exported.m"
    subprocess.run(["octave-cli", "--no-init-file", script], cwd=tmp_path, check=True)
    answer = io.loadmat(tmp_path / "answer.mat", spmatrix=False)
    assert verify(GRID[name], answer["A"], answer["u"].ravel()).ok


@pytest.mark.parametrize(
    ("problem", "name", "message"),
    [
        (BASE, "problem.csv", "extension"),
        (BASE.replace(loss=V.term(V.hinge, "mine")), "problem.mat", "'mine' in the loss is your"),
        (BASE.replace(regularizer=V.l1 + cp.sum_squares), "problem.npz", "'sum_squares' in the"),
        (LOW_RANK.replace(constraints=nonnegative), "problem.dat-s", "'nonnegative' in the"),
        (GRID["logistic"], "problem.dat-s", "'logistic' in the loss"),
        (BASE.replace(regularizer=V.log_det), "problem.dat-s", "'log_det' in the regularizer"),
        (VARIANTS["softmax"], "problem.dat-s", "'softmax' in the loss"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_nothing_is_written(
    problem, name, message, tmp_path
):
    with pytest.raises(ValueError, match=message):
        export_problem(problem, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_too_large_an_sdpa_file_is_refused_with_an_estimate(tmp_path):
    problem = RPSAProblem([np.ones((3, 400))], [[0, 1, 2]], regularizer=V.nuclear_block(0, 0))
    with pytest.raises(TooLargeError, match="GB"):
        export_problem(problem, tmp_path / "problem.dat-s")


def with_terms(regularizer):
    terms = {"loss": [{"term": "hinge"}], "regularizer": [regularizer], "constraints": []}
    return {"version": 2, "terms": json.dumps(terms)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"version": 2}, "lacks the variable 'terms'"),
        ({"version": 2, "terms": "l1"}, "'terms' cannot be read"),
        ({"version": 2, "terms": "{}"}, "it lacks 'loss'"),
        (with_terms({"term": "Model"}), "a term must be"),
        (with_terms({"term": "l1", "wieght": 2}), "only a weight, got wieght"),
        (with_terms({"term": "l1", "weight": -1}), "the weight of l1"),
        (with_terms({"term": "trace_at_most", "bound": 1}), "is a constraint"),
        ({"format": "other"}, "is not a problem"),
        ({"n_views": 3}, "lacks the variable 'X3'"),
        ({"targets": np.ones(3)}, "a target and a weight for each row"),
        ({"index_base": 5}, "negative|below|-"),
    ],
)
def test_a_damaged_file_is_named(change, message, tmp_path):
    export_problem(BASE, path := tmp_path / "problem.npz")
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | change)
    with pytest.raises(ValueError, match=message):
        load_problem(path)
