"""RPSA's speed and memory, against the targets. Run it alone on the machine.

Usage: python -m tests.benchmarks.speed
"""

import numpy as np

from rpsa_cvx import AllTriplets, RPSAProblem, SupervisedRPSA, solve_path
from rpsa_cvx._utils.linalg import psd_factor
from rpsa_cvx.data.supervision import random_triplets
from tests.benchmarks import cases
from tests.benchmarks.timing import (
    compile_loops,
    fastest_printed_iteration,
    in_fresh_process,
    timed,
    timed_solve,
)


def one_evaluation():
    """Compare one dual value and gradient, and return the printed iteration's seconds."""
    problem = cases.wikipedia("standardised")
    objective, u = problem.objective, np.random.default_rng(0).random(problem.n_triplets)

    def ours():
        with problem.span.blas_threads():
            plane = objective.term.plane(u)
            W = psd_factor(plane.matrix - objective.linear)
            return plane.offset - np.sum((W.T @ W) ** 2) / 2, 1 - objective.term.margins(W)

    unit, chunk, expected = fastest_printed_iteration(problem, u)
    seconds, (value, gradient) = timed(ours, 7)
    assert np.isclose(value, expected[0]) and np.allclose(gradient, expected[1])
    print(f"printed iteration: {unit:.2f} s in chunks of {chunk}")
    print(f"our dual evaluation: {seconds:.3f} s, {unit / seconds:.0f} times faster (target 30)")
    return unit


def solve_wikipedia(case, tol):
    problem = cases.all_wikipedia() if case == "all" else cases.wikipedia(case)
    return timed_solve(problem, tol)[0]


def solve_sample(count):
    """The sum of the costs is the same for every count, and so nearly is the optimum."""
    views, y = cases.wikipedia_rows("standardize")
    triplets = random_triplets([y, y], count)
    return timed_solve(RPSAProblem(views, triplets, cases.paired(len(y)), 1e6 / count, 1), 1e-4)[0]


def solve_all(n):
    rng, y = np.random.default_rng(0), np.arange(n) % 10
    views = [(rng.normal(size=(n, 32)) + rng.normal(size=(10, 32))[y] / 2) / 6 for _ in "ab"]
    triplets = AllTriplets([y, y])
    problem = RPSAProblem(views, triplets, cases.paired(n), 10 * n / triplets.count, 0.1)
    return timed_solve(problem, 1e-3, repeats=1)[0]


def captions():
    views, y = cases.captions()
    fitting, model = timed(lambda: SupervisedRPSA().fit(views, y), 1)
    assert model.solution_.converged
    return fitting, *timed(lambda: model.score(views, y), 1)


def against_the_oracle():
    problem = cases.mfeat(["zer", "mor"], "standardize", 10, (5, 5, 5, 5), (1, 0, 0), 1)
    (slow, expected), (fast, solution) = (timed_solve(problem, 1e-6, s) for s in ("cvxpy", "auto"))
    assert problem.n_triplets == 2000 and np.isclose(solution.primal, expected.primal, rtol=2e-6)
    print(f"mfeat to 1e-6: oracle {slow:.1f} s, auto {fast:.3f} s: {slow / fast:.0f} (target 200)")


def path(parameter, values):
    problem = cases.wikipedia("standardised")
    warm, solutions = timed(
        lambda: solve_path(problem.replace(views=problem.views), parameter, values)
    )
    assert all(solution.converged for solution in solutions)
    cold = sum(timed_solve(problem.replace(**{parameter: value}), 1e-4)[0] for value in values)
    print(f"path over {parameter}: {warm:.2f} s, {warm / cold:.2f} of 10 cold solves (target 0.5)")


def main():
    print(f"compiling or loading the loops: {compile_loops():.1f} s")
    unit = one_evaluation()
    listed = [
        (c, tol, most)
        for c in ("standardised", "text-weighted")
        for tol, most in ((1e-4, 0.5), (1e-6, 1))
    ]
    for case, tol, target in [*listed, ("all", 1e-3, 3)]:
        seconds, peak = in_fresh_process(solve_wikipedia, case, tol)
        print(
            f"Wikipedia {case} to {tol:.0e}: {seconds:.2f} s, {seconds / unit:.2f} printed "
            f"iterations (target {target}); {peak:.0f} MB (target 600)"
        )
    (small, _), (large, peak) = (in_fresh_process(solve_sample, 10**power) for power in (6, 7))
    print(
        f"ten million triplets: {large:.2f} s, {large / small:.1f} times one million (target 12); "
        f"{peak:.0f} MB (target 1500)"
    )
    (small, low), (large, high) = (in_fresh_process(solve_all, n) for n in (1000, 10_000))
    allowed = 100 * np.log(10_000) / np.log(1000)
    print(
        f"AllTriplets from 1,000 to 10,000 items: {small:.2f} s to {large:.1f} s, "
        f"{large / small:.0f} times (target {allowed:.0f}); {low:.0f} MB to {high:.0f} MB"
    )
    against_the_oracle()
    path("gamma1", np.geomspace(0.1, 1, 10))
    path("gamma2", np.geomspace(1, 10, 10))
    (fitting, scoring, score), peak = in_fresh_process(captions)
    print(
        f"20,000 images and 100,000 captions: fit {fitting:.0f} s, score {scoring:.0f} s, "
        f"training mAP {score:.3f}; {peak:.0f} MB (target 4000)"
    )


if __name__ == "__main__":
    main()
