"""The tuned solvers take ``1/2 |A|^2`` at a weight of 1. Any other weight divides the problem."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from rpsa_cvx.rpsa.cuts import in_units
from rpsa_cvx.solving.monitor import Bound, Monitor, Start


def at_unit_weight(run: Callable[..., str | None]) -> Callable[..., str | None]:
    """Decorate a solver's ``run``, so that it sees the divided problem and a monitor of that."""

    @wraps(run)
    def divided(solver: Any, problem: Any, monitor: Any, start: Start) -> str | None:
        if (weight := problem.curvature) != 1:
            problem, monitor = problem.over(weight), _Divided(monitor, weight)
            start = Start(start.primal, in_units(start.dual, 1 / weight))
        return run(solver, problem, monitor, start)

    return divided


class _Divided:
    def __init__(self, monitor: Monitor, weight: float) -> None:
        self._monitor, self._weight = monitor, weight

    def __getattr__(self, name: str) -> Any:
        value, weight = getattr(self._monitor, name), self._weight
        if name in ("primal", "dual"):
            point = in_units(value.point, 1 / weight) if name == "dual" else value.point
            return Bound(value.value / weight, point)
        return value / weight if name in ("target", "accuracy") else value

    def record(self, solver: str, primal: Bound, dual: Bound) -> bool:
        weight = self._weight
        dual = Bound(weight * dual.value, in_units(dual.point, weight))
        return self._monitor.record(solver, Bound(weight * primal.value, primal.point), dual)
