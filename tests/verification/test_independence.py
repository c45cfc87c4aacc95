"""A bug in one reading of a problem is blamed on that reading, and on no other."""

from dataclasses import replace

import numpy as np
import pytest

from rpsa_cvx import Pairs, solve, testing, verify
from rpsa_cvx.lcfs import oracle as lcfs_oracle
from rpsa_cvx.lcfs.operators.design import Design
from rpsa_cvx.rpsa import oracle as rpsa_oracle
from rpsa_cvx.rpsa.operators import problem as rpsa_problem
from rpsa_cvx.rpsa.operators.objective import Objective

ORACLES = {"cvxpy", "cvxpy-one-slack"}


def failures(report):
    return {name for name, verdict in report.verdicts.items() if not verdict.ok}


def two_views():
    return testing.rpsa_grid()["two views"]


@pytest.fixture
def doubled_pairs(monkeypatch):
    def doubled(*arguments):
        objective = Objective(*arguments)
        return replace(objective, pair_costs=2 * objective.pair_costs)

    monkeypatch.setattr(rpsa_problem, "Objective", doubled)


@pytest.fixture(scope="module")
def optimum():
    return solve(two_views(), "cvxpy", 1e-9).A


def test_a_bug_in_the_fast_path_blames_the_fast_solvers(optimum, doubled_pairs):
    wrong = solve(two_views(), tol=1e-8)
    assert wrong.converged and np.linalg.norm(wrong.A - optimum) > 0.05 * np.linalg.norm(optimum)
    report = verify(two_views())
    assert failures(report) == {"lbfgsb", "cutting-plane", "proximal", "auto"}
    assert report.reference == "cvxpy" and set(report.verdicts) > ORACLES
    assert "claimed bounds" in report.verdicts["proximal"].failures
    assert verify(two_views(), optimum).ok and not verify(two_views(), wrong).ok


def test_a_bug_in_the_oracle_blames_the_oracle(optimum, monkeypatch):
    outer = rpsa_oracle._outer_products
    monkeypatch.setattr(rpsa_oracle, "_outer_products", lambda rows: 1.2 * outer(rows))
    report = verify(two_views())
    assert failures(report) == ORACLES and report.reference not in ORACLES
    assert verify(two_views(), optimum).ok


def test_a_bug_in_the_fast_path_of_lcfs_blames_its_fast_solvers(monkeypatch):
    start = Design.__init__
    monkeypatch.setattr(Design, "__init__", lambda self, X, T: start(self, X, 1.1 * T))
    report = verify(testing.lcfs_grid()["low rank, concatenation"])
    assert failures(report) == {"irls", "admm", "auto"} and report.reference == "cvxpy"


def test_a_bug_in_the_oracle_of_lcfs_blames_it(monkeypatch):
    shrink = lcfs_oracle.shrink_rows_by_qr
    monkeypatch.setattr(lcfs_oracle, "shrink_rows_by_qr", lambda X, Y: shrink(X, 1.1 * Y))
    assert failures(verify(testing.lcfs_grid()["low rank, concatenation"])) == {"cvxpy"}


@pytest.mark.parametrize("name", ["two views", "logistic", "all triplets"])
def test_judging_an_answer_never_builds_the_fast_path(name):
    grids = [testing.rpsa_grid(variants=True, all_triplets=True) for _ in range(2)]
    answer, problem = solve(grids[0][name], tol=1e-8), grids[1][name]
    assert verify(problem, answer).ok and not verify(problem, 0.9 * answer.A).ok
    assert "span" in vars(grids[0][name]) and "span" not in vars(problem)


def test_weighted_pairs_meet_the_oracle():
    plain = two_views()
    weights = [0.0, 9.0, 1.0, 0.5, 20.0, 6.0]
    weighted = plain.replace(pairs=Pairs(plain.pairs.rows, plain.pairs.views, weights))
    assert solve(weighted).primal > 1.1 * solve(plain).primal
    assert failures(verify(weighted)) == set()
