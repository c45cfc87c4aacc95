"""Sections 3.4 and 4.4 of the RPSA paper: where the time goes, and which algorithm wins."""

from itertools import product
from timeit import repeat

import numpy as np
from tqdm.auto import tqdm

from rpsa_cvx._utils.linalg import psd_factor
from rpsa_cvx.datasets import Dataset, load_wikipedia
from rpsa_cvx.experiments.protocol import Partition, Run, build, certificate_of, protocol
from rpsa_cvx.experiments.result import Panel, Table
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.solving.solve import solve
from rpsa_cvx.tuning.validation import ignoring_warnings

_SOLVERS = {"Algorithm 1": "lbfgsb", "Algorithm 2": "cutting-plane", "proximal": "proximal"}
_STEPS = ("sum of u C (line 5)", "eigenvalues (line 6)", "gradient (line 7)")


@protocol(load_wikipedia)
def convergence(run: Run, data: Dataset, *, tol: float = 1e-4, max_time: float = 40.0) -> None:
    """Figures 3 and 4: time the solvers on section 5.5's text-weighted problem, at several sizes.

    Parameters
    ----------
    data : Dataset
        The paper's is ``datasets.load_wikipedia()``. The first two views are used.
    tol, max_time : float
        Each solve ends at this gap, or after this many seconds.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. Timed solves run one at a time, whatever ``n_jobs``.
    """
    train, test = run.published_or_half()
    run.use([Partition(train, test)])
    views, y = data.subset(train, [0, 1])
    most = int(np.bincount(y).min()) - 1
    counts = sorted({min(n, most) for n in ((1, 3) if run.quick else (1, 5, 25, 119))})
    stated = dict(estimator="SupervisedRPSA", pairs=(1, 0, 0), type_weights=(1, 20, 1, 1), gamma1=1)
    # The paper's gamma2 = 100 is for 119 neighbours; beside fewer it would leave a trivial problem.
    settings = [
        stated | dict(triplets=(n,) * 4, gamma2=100 * n / 119, preprocessing=None) for n in counts
    ]
    problems = [build(setting).make_problem(views, y) for setting in settings]
    sizes = [problem.n_triplets for problem in problems]

    solutions: dict[int, dict[str, Solution]] = {size: {} for size in sizes}
    runs = list(product(zip(settings, problems, strict=True), _SOLVERS.items()))
    with ignoring_warnings():  # the table shows every gap
        for solver in _SOLVERS.values():
            solve(problems[0], solver, tol, max_iter=3)  # compile before timing
        for (setting, problem), (name, solver) in tqdm(runs, "timing", disable=not run.progress):
            solution = solve(problem, solver, tol, max_time=max_time)
            solutions[problem.n_triplets][name] = solution
            fit = {"method": name, "setting": setting, "n_triplets": problem.n_triplets}
            run.result.fits.append(fit | certificate_of(solution))
    steps = np.array([_step_seconds(p, solutions[p.n_triplets]["proximal"]) for p in problems])

    result = run.result
    result.conventions = {"time": "wall-clock seconds, without building the triplets"}
    result.tables = _tables(solutions, steps, tol, max_time)
    for size, own in solutions.items():
        finished = {name: s.time for name, s in own.items() if s.converged}
        winner = min(finished, key=finished.__getitem__, default="no solver")
        result.notes.append(f"{size:,} triplets: {winner} reached the gap first.")
    shares = dict(zip(_STEPS, (steps / steps.sum(axis=1, keepdims=True)).T, strict=True))
    seconds = {
        name: [own[name].time if own[name].converged else np.nan for own in solutions.values()]
        for name in _SOLVERS
    }
    axis = {"parameter": "triplets", "values": sizes}
    result.panels["scaling"] = [
        Panel("score_path", "Figure 3a", axis | {"scores": shares, "measure": "share of the time"}),
        Panel("score_path", "Figure 3b", axis | {"scores": seconds, "measure": "seconds to solve"}),
    ]
    drawn = {f"{size:,} triplets": solutions[size] for size in (sizes[:2][-1], sizes[-1])}
    for name, plot in (("bounds", "convergence"), ("gap", "gap")):
        result.panels[name] = [
            Panel(plot, title, {"solutions": own, "x": "time"}) for title, own in drawn.items()
        ]


def _step_seconds(problem: RPSAProblem, solution: Solution) -> list[float]:
    """The three steps of an evaluation in Algorithm 1, at the optimum, each the best of five."""
    term, u = problem.objective.term, solution.u
    assert u is not None and isinstance(term, ListedTerm)
    matrix = term.plane(u).matrix - problem.objective.linear
    factor = psd_factor(matrix)
    steps = (lambda: term.plane(u), lambda: psd_factor(matrix), lambda: term.margins(factor))
    return [min(repeat(step, number=1, repeat=5)) for step in steps]


def _tables(
    solutions: dict[int, dict[str, Solution]], steps: np.ndarray, tol: float, max_time: float
) -> dict[str, Table]:
    rows = {f"{size:,} triplets": own for size, own in solutions.items()}
    return {
        f"Seconds to a gap of {tol:g} (-: not within {max_time:g} s)": {
            row: {name: s.time if s.converged else np.nan for name, s in own.items()}
            for row, own in rows.items()
        },
        "Final gap, in per cent": {
            row: {name: 100 * (s.gap or 0.0) for name, s in own.items()}
            for row, own in rows.items()
        },
        "Milliseconds for one evaluation in Algorithm 1": {
            row: dict(zip(_STEPS, 1000 * seconds, strict=True))
            for row, seconds in zip(rows, steps, strict=True)
        },
    }
