"""The default solver: the best fit for the problem's shape, and the next one if that stalls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rpsa_cvx.fast.splitting import Splitting
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm
from rpsa_cvx.rpsa.solvers.bundle import Bundle
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.interior_point import ROUGH_GAP, InteriorPoint
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import Proximal
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import LARGE_ORDER
from rpsa_cvx.rpsa.solvers.proximal.rounds import Rounds
from rpsa_cvx.rpsa.solvers.softmax import Descent
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.solvers import Chain, Oracle, Solver

_SET_UP_IN_A_SECOND = (
    12_000  # triplets; the time that SCS takes to order them grows as their square
)
# Up to this order and so many coefficients, the oracle takes about a second, or about a minute.
_SMALL_ORDER, _SMALL_MODEL = 30, 300_000
_BEARABLE_ORDER, _BEARABLE_MODEL = 50, 3_000_000
_FEW_TRIPLETS = 50_000
# Newton's steps pay if a proximal step is dear, few triplets are on the corner, and tol is far.
_NEWTON_ORDER, _HIGH_RANK, _FEW_ON_THE_CORNER, _FAR_FROM_TOL = 250, 25, 3_000, 2


def _setup_seconds(problem: FastProblem) -> float:
    return (problem.n_rows / _SET_UP_IN_A_SECOND) ** 2


ORACLE = Oracle("cvxpy", "rpsa_cvx.rpsa.oracle:RPSAOracle", setup_seconds=_setup_seconds)


@dataclass(frozen=True)
class Auto(Chain):
    """The tuned solvers where they apply. Otherwise the oracle is first if it is quick, or last."""

    def plan(self, problem: FastProblem) -> list[Solver]:
        if Proximal.applies_to(problem):
            return tuned_solvers(problem)
        general: list[Any] = [CuttingPlane(), Splitting(), Bundle()]
        fast = [solver for solver in general if solver.applies_to(problem)][:1]
        order, oracle = problem.n_features, replace(ORACLE, conic_solver="CLARABEL")
        size = problem.n_rows * (order**2 + 20) if "cvxpy" in problem.capabilities else np.inf
        if order <= _SMALL_ORDER and size <= _SMALL_MODEL:
            return [oracle, *(fast or [ORACLE])]
        if order <= _BEARABLE_ORDER and size <= _BEARABLE_MODEL:
            return [*fast, oracle]
        return fast or [ORACLE]


class _ProximalUntilStiff(Proximal):
    """Gives way to Newton's method once L-BFGS cannot finish a round."""

    def _reason_to_give_up(self, rounds: Rounds, monitor: Monitor) -> str | None:
        term, u = rounds.objective.term, rounds.point
        assert isinstance(term, ListedTerm) and isinstance(u, np.ndarray)
        stiff = (
            rounds.ran_out_of_steps
            and rounds.factor.shape[1] >= _HIGH_RANK
            and np.count_nonzero((u > 0) & (u < term.costs)) <= _FEW_ON_THE_CORNER
            and _FAR_FROM_TOL * monitor.tol < monitor.gap <= ROUGH_GAP
        )
        return "the rounds are stiff" if stiff else super()._reason_to_give_up(rounds, monitor)


def tuned_solvers(problem: FastProblem) -> list[Solver]:
    """Those to try on a quadratic beside a loss with a conjugate, in order."""
    count, order = problem.n_triplets, problem.n_reduced
    if Descent.applies_to(problem):
        return [Descent(), Proximal()]
    solvers: list[Solver] = [Proximal()]
    if InteriorPoint.applies_to(problem) and count <= _FEW_TRIPLETS and order >= _NEWTON_ORDER:
        solvers = [_ProximalUntilStiff(), InteriorPoint(), *solvers]
    if {"listed", "hinge"} <= problem.capabilities and count <= _FEW_TRIPLETS:
        # With few triplets per dimension A has a high rank, and the dual is the smaller problem.
        # At a large order its decompositions are dear, so it must show progress sooner.
        if count <= 15 * order:
            solvers.insert(0, LBFGSB(patience=5 if order < LARGE_ORDER else 2))
        else:
            solvers.append(LBFGSB(patience=5))
    if order <= 300:
        solvers.append(CuttingPlane())
    return solvers
