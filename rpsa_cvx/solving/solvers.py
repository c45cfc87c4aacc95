"""The contract of a solver, and the two kinds that any problem can list: oracles and chains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Protocol

from rpsa_cvx.solving.contracts import Problem, Start
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Dual, Primal

BEYOND_FLOAT64 = "rounding in float64 is as large as the gap that was asked for"


class Solver(Protocol):
    """An algorithm and its settings: any object with a ``name`` and a method ``run``.

    It may also have a method ``applies_to(problem)``, which should look at
    ``problem.capabilities`` and not at the problem's type, and a ``finest_tol``, below which
    ``verify`` does not expect it to go. One that sets ``is_general`` is left out of ``verify``
    where a more special one applies.
    """

    @property
    def name(self) -> str:
        """What ``solve`` and the reports call it."""

    def run(self, problem: Any, monitor: Monitor, start: Start) -> str | None:
        """Hand each iterate to ``monitor.offer`` until that says stop, or return why not.

        ``start.primal`` and ``start.dual`` come from ``problem.start_from``, or are ``None``. A
        solver offers at least once, and always ends: by its own limit if the caller set none.
        """


@dataclass(frozen=True)
class Oracle:
    """A solver that builds one of the problem's cvxpy models, and runs a conic solver on it.

    Attributes
    ----------
    model : str
        The model's class, as ``"module:name"``, so that cvxpy is loaded only when it is used.
    needs : str
        The capability that the problem must have.
    setup_seconds : function
        Estimates how long the conic solver takes before it first looks at the clock.
    conic_solver : str, optional
    """

    name: str
    model: str
    needs: str = "cvxpy"
    setup_seconds: Callable[[Any], float] | None = None
    conic_solver: str | None = None

    def applies_to(self, problem: Problem) -> bool:
        """Whether the problem's terms can be written in this model."""
        return self.needs in problem.capabilities

    def build(self, problem: Problem, live: bool = False) -> Any:
        """The unsolved model. Unless it is ``live``, a user's parameters are fixed in it."""
        return resolve_name(self.model)(problem, live=live)

    def run(self, problem: Problem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        return self.build(problem).iterate(self.conic_solver, monitor)


@dataclass(frozen=True)
class Chain:
    """``solver="auto"``: the best fit for the problem's structure, and the next if that stalls."""

    name: ClassVar[str] = "auto"

    def plan(self, problem: Any) -> Sequence[Solver]:
        """The solvers to try, in order."""
        raise NotImplementedError

    def run(self, problem: Any, monitor: Monitor, start: Start) -> str | None:
        """Each fast solver starts from the best points of those before it."""
        for solver in self.plan(problem):
            reason = solver.run(problem, monitor, start)
            if monitor.stop_reason or reason == BEYOND_FLOAT64:
                break
            points = monitor.primal.point, monitor.dual.point
            # Points that prove almost nothing would only mislead.
            if monitor.gap < 0.5 and not any(isinstance(p, Primal | Dual) for p in points):
                start = Start(*points)
        return reason


def applies(solver: Any, problem: Problem) -> bool:
    """Whether a solver takes a problem. One that does not say takes any."""
    return not hasattr(solver, "applies_to") or solver.applies_to(problem)


def solver_names(problem: Problem) -> list[str]:
    """The problem's solvers that apply to it, whatever its size, without ``"auto"``."""
    return [s.name for s in problem.solvers if s.name != "auto" and applies(s, problem)]
