from functools import partial
from itertools import count

import numpy as np
import pytest
from matplotlib.figure import Figure

from rpsa_cvx import LBFGSB, inspection, plots, race, solve, testing
from rpsa_cvx.literal.scorer import LiteralScorer
from rpsa_cvx.solving import monitor
from rpsa_cvx.workbench import race as racing
from tests.solving.test_contracts import LASSO, DualAscent

GRID = testing.rpsa_grid(all_triplets=True)


def subgradient(problem):
    A, B = np.zeros((problem.n_features,) * 2), problem.pair_matrix()
    for k in range(1, 3000):
        values, vectors = np.linalg.eigh(A - (A + B - problem.cut(A)[1]) / (k + 20))
        yield (A := vectors * values.clip(0) @ vectors.T)


def crashes(problem):
    yield np.eye(problem.n_features)
    raise ZeroDivisionError("at step 2")


def test_every_kind_of_entrant_and_a_crash():
    problems = {name: GRID[name] for name in ("eight triplets", "all triplets")}
    solvers = [subgradient, crashes, solve, "proximal", LBFGSB()]
    table = race(problems, solvers, tol=1e-2)
    status = table.set_index(["problem", "solver"])["status"]
    assert set(status[:, "crashes"]) == {"raised ZeroDivisionError: at step 2"}
    assert (status == "solved").sum() == 8 == table["seconds"].notna().sum()
    assert (table["gap"] <= 1e-2).tolist() == (status == "solved").tolist()

    assert len(plots.race(table, "all triplets", ax=Figure().subplots()).lines) == 5
    profile = plots.performance_profile(table, ax=Figure().subplots())
    assert [line.get_ydata()[-1] for line in profile.lines] == [1, 0, 1, 1, 1]


def test_a_users_own_problem():
    assert race(LASSO, "auto")["status"].tolist() == ["solved"]


@pytest.mark.parametrize("solver", [subgradient, DualAscent()])
def test_scoring_is_off_the_clock(solver, monkeypatch):
    """On a clock that moves only while an answer is scored, no time passes."""
    now, ticks, score = [0.0], count(1), LiteralScorer.primal

    def slowly(self, answer):
        now[0] = float(next(ticks))
        return score(self, answer)

    monkeypatch.setattr(LiteralScorer, "primal", slowly)
    for module in (racing, monitor):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    (row,) = race(GRID["eight triplets"], solver, tol=1e-2).itertuples()
    assert row.seconds == 0 and now[0] >= row.iterations > 3


def test_a_cut_touches_the_loss_from_below():
    problem, rng = GRID["all triplets"], np.random.default_rng(0)
    here, there = (W @ W.T for W in rng.normal(size=(2, 6, 2)))
    offset, matrix = problem.cut(here)

    def loss(A):
        return problem.scorer.primal(A).value - np.vdot(A / 2 + problem.pair_matrix(), A)

    assert loss(here) == pytest.approx(offset - np.vdot(matrix, here))
    assert loss(there) > offset - np.vdot(matrix, there)


def test_the_families_grow_in_the_way_that_they_say():
    def ends(scale, values):
        return testing.rpsa_family(scale, values).values()

    assert [p.n_triplets for p in ends("triplets", [10, 99])] == [10, 99]
    assert [p.n_features for p in ends("order", [7, 30])] == [7, 30]
    assert [np.linalg.cond(p.views[0]) > 500 for p in ends("conditioning", [1, 1000])] == [0, 1]
    for rank, problem in zip([1, 6], ends("rank", [1, 6]), strict=True):
        shares = inspection.spectrum(problem, solve(problem))["share"]
        assert shares[rank] > 1.5 * shares[rank + 1]


@pytest.mark.parametrize("form", ["A", "projections", "factor"])
def test_an_answer_becomes_a_solution(form):
    problem = GRID["two views"]
    found = solve(problem, tol=1e-8)
    answers = {"A": found.A, "projections": found.U, "factor": [np.vstack(found.U)]}
    assert problem.as_solution(answers[form]).gap is None
    wrapped = problem.as_solution(answers[form], found.u)
    assert wrapped.converged and len(inspection.violated_triplets(problem, wrapped)) == 2
    assert len(solve(problem, warm_start=wrapped).history) == 1 < len(found.history)


class Offering:
    """A solver object that offers a generator's iterates."""

    name = "offering"

    def __init__(self, generator):
        self.generator = generator

    def run(self, problem, monitor, start):
        any(monitor.offer(self.name, A, np.zeros(40)) for A in self.generator(problem))


@pytest.mark.parametrize("entered", [lambda generator: generator, Offering])
def test_many_cheap_iterates_are_not_all_scored_but_the_last_is(entered, monkeypatch):
    problem, scorings = testing.rpsa_grid()["two views"], []
    right, score = solve(problem, tol=1e-8).A, LiteralScorer.primal
    monkeypatch.setattr(LiteralScorer, "primal", lambda *a: scorings.append(1) or score(*a))
    now = partial(next, count(0, 1e-6))
    for module in (racing, monitor):
        monkeypatch.setattr(module, "perf_counter", now)
    (row,) = race(problem, entered(lambda p: iter([np.eye(7)] * 1999 + [right]))).itertuples()
    assert (row.status, row.iterations) == ("solved", 2000) and len(scorings) < 500
