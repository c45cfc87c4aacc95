"""The default solver: the best fit for the problem's shape, and the next one if that stalls."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import BEYOND_FLOAT64, Proximal
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import LARGE_ORDER
from rpsa_cvx.rpsa.solvers.softmax import Descent
from rpsa_cvx.solving.monitor import Monitor, Solver, Start

if TYPE_CHECKING:
    from rpsa_cvx.rpsa.problem import RPSAProblem

# Up to this order and so many coefficients, the oracle takes about a second.
_SMALL_ORDER, _SMALL_MODEL = 30, 300_000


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


def plan(problem: "RPSAProblem") -> list[Solver]:
    """The solvers to try, in order."""
    count, order = problem.n_triplets, problem.n_reduced
    if Descent.applies_to(problem):
        return [Descent(), Proximal()]
    solvers: list[Solver] = [Proximal()]
    if LBFGSB.applies_to(problem) and count <= 50_000:
        # With few triplets per dimension A has a high rank, and the dual is the smaller problem.
        # At a large order its decompositions tip the balance back.
        few = (15 if order < LARGE_ORDER else 3) * order
        solvers.insert(0 if count <= few else 1, LBFGSB(patience=5))
    if order <= 300:
        solvers.append(CuttingPlane())
    return solvers
