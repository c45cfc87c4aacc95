"""The default solver: the best fit for the problem's shape, and the next one if that stalls."""

from dataclasses import dataclass
from typing import ClassVar

from rpsa_cvx.all_triplets import AllTriplets
from rpsa_cvx.monitor import Monitor, Solver, Start
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import BEYOND_FLOAT64, Proximal


@dataclass(frozen=True)
class Auto:
    """``solver="auto"``. Each solver starts from the best points of those before it."""

    name: ClassVar[str] = "auto"

    def run(self, problem: RPSAProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        for solver in plan(problem):
            reason = solver.run(problem, monitor, start)
            if monitor.stop_reason or reason == BEYOND_FLOAT64:
                break
            start = Start(monitor.primal.point, monitor.dual.point)
        return reason


def plan(problem: RPSAProblem) -> list[Solver]:
    """The solvers to try, in order."""
    count, order = problem.n_triplets, problem.n_reduced
    if isinstance(problem.triplets, AllTriplets) and count <= 2_000 and order <= 10:
        # So few triplets leave the loss with sharp corners, which a few cuts find exactly.
        return [CuttingPlane(), Proximal()]
    solvers: list[Solver] = [Proximal()]
    if LBFGSB.applies_to(problem) and count <= 50_000:
        # With only a few variables, the dual itself is the easier problem.
        solvers.insert(0 if count <= 100 else 1, LBFGSB(patience=5 if count <= 100 else 30))
    if order <= 300:
        solvers.append(CuttingPlane())
    return solvers
