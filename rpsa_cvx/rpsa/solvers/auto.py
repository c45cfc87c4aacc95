"""The default solver: the best fit for the problem's shape, and the next one if that stalls."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.interior_point import ROUGH_GAP, InteriorPoint
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import BEYOND_FLOAT64, Proximal
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import LARGE_ORDER
from rpsa_cvx.rpsa.solvers.proximal.rounds import Rounds
from rpsa_cvx.rpsa.solvers.softmax import Descent
from rpsa_cvx.solving.monitor import Monitor, Solver, Start

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.problem import RPSAProblem

# Up to this order and so many coefficients, the oracle takes about a second.
_SMALL_ORDER, _SMALL_MODEL = 30, 300_000
_FEW_TRIPLETS = 50_000
# Newton's steps pay if a proximal step is dear, few triplets are on the corner, and tol is far.
_NEWTON_ORDER, _HIGH_RANK, _FEW_ON_THE_CORNER, _FAR_FROM_TOL = 250, 25, 3_000, 2


@dataclass(frozen=True)
class Auto:
    """``solver="auto"``. Each solver starts from the best points of those before it."""

    name: ClassVar[str] = "auto"

    def delegate(self, problem: "RPSAProblem") -> str | None:
        """The solver that takes a variant: the oracle where that is quick, or the only one."""
        if "frobenius" in problem.capabilities:
            return None
        order = problem.n_features
        small = order <= _SMALL_ORDER and problem.n_rows * (order**2 + 20) <= _SMALL_MODEL
        if small and "cvxpy" in problem.capabilities:
            return "cvxpy"
        return "splitting" if "composite" in problem.capabilities else "cvxpy"

    def run(self, problem: "RPSAProblem", monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        for solver in plan(problem):
            reason = solver.run(problem, monitor, start)
            if monitor.stop_reason or reason == BEYOND_FLOAT64:
                break
            if monitor.gap < 0.5:  # points that prove almost nothing would only mislead
                start = Start(monitor.primal.point, monitor.dual.point)
        return reason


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


def plan(problem: "RPSAProblem") -> list[Solver]:
    """The solvers to try, in order."""
    count, order = problem.n_triplets, problem.n_reduced
    if Descent.applies_to(problem):
        return [Descent(), Proximal()]
    solvers: list[Solver] = [Proximal()]
    if InteriorPoint.applies_to(problem) and count <= _FEW_TRIPLETS and order >= _NEWTON_ORDER:
        solvers = [_ProximalUntilStiff(), InteriorPoint(), *solvers]
    if LBFGSB.applies_to(problem) and count <= _FEW_TRIPLETS:
        # With few triplets per dimension A has a high rank, and the dual is the smaller problem.
        # At a large order its decompositions are dear, so it must show progress sooner.
        if count <= 15 * order:
            solvers.insert(0, LBFGSB(patience=5 if order < LARGE_ORDER else 2))
        else:
            solvers.append(LBFGSB(patience=5))
    if order <= 300:
        solvers.append(CuttingPlane())
    return solvers
