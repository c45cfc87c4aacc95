import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import io

from rpsa_cvx import export_problem, load_problem, solve, testing, variants, verify
from tests.workbench.test_prove import BASE, GRID

ROOT = Path(__file__).parents[2]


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


@pytest.mark.parametrize("name", ["rpsa_problem_v1.mat", "lcfs_problem_v1.npz"])
def test_version_1_files_still_load(name):
    proof = (ROOT / "tests" / "data" / f"{name[:4]}_proof_v1.json").read_text()
    upper = float(re.search(r'"upper": ([^,]+)', proof)[1])
    assert solve(load_problem(ROOT / "tests" / "data" / name), tol=1e-7).primal == pytest.approx(
        upper
    )


@needs("csdp", "coinor-csdp")
@pytest.mark.parametrize("name", ["two views", "no pairs", "all variants at once", "mixed"])
def test_csdp_reaches_our_optimum(name, tmp_path):
    problem = GRID[name]
    export_problem(problem, tmp_path / "problem.dat-s")
    output = subprocess.check_output(["csdp", "problem.dat-s", "solution"], cwd=tmp_path, text=True)
    value = float(re.search(r"Dual objective value: (\S+)", output)[1])
    assert value == pytest.approx(solve(problem, tol=1e-8).primal, rel=1e-6)
    A, upper = np.zeros((7, 7)), np.triu_indices(7)
    A[upper] = A.T[upper] = np.loadtxt(tmp_path / "solution", max_rows=1)[:28]
    assert verify(problem, A).ok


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
        (BASE.replace(regularizer=variants.trace), "problem.mat", "own regularisers"),
        (GRID["logistic"], "problem.dat-s", "hinge"),
        (testing.lcfs_grid()["no lambda2"], "problem.dat-s", "takes RPSA"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_nothing_is_written(
    problem, name, message, tmp_path
):
    with pytest.raises(ValueError, match=message):
        export_problem(problem, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade"),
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
