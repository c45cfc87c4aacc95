import pytest

from rpsa_cvx import solve
from tests.benchmarks import cases

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.mark.parametrize("case", cases.WIKIPEDIA)
def test_wikipedia_optima(case):
    problem, optimum = cases.wikipedia(case), cases.WIKIPEDIA[case][-1]
    assert problem.n_triplets == 1_034_348
    for solver, tol in [("cutting-plane", 1e-6 if case == "trivial" else 1e-4), ("proximal", 1e-6)]:
        solution = solve(problem, solver, tol)
        assert solution.converged and solution.primal == pytest.approx(optimum, rel=tol)


def test_all_wikipedia_triplets():
    problem = cases.all_wikipedia()
    solution = solve(problem, tol=1e-3)
    assert problem.n_triplets == 1_953_338_652
    assert solution.converged and solution.primal < 0.8 * problem.objective_at_zero


@pytest.mark.parametrize(
    "build",
    [lambda: cases.mfeat(["fac", "mor"], None), lambda: cases.pubfig(with_pairs=True), cases.faces],
    ids=["raw mfeat", "PubFig", "faces"],
)
def test_hard_cases(build):
    problem = build()
    solution = solve(problem, tol=1e-5)
    assert solution.converged and solution.primal < 0.5 * problem.objective_at_zero
