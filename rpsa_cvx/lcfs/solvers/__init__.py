"""The solvers of LCFS, one algorithm a file, and the one list of them."""

from typing import TYPE_CHECKING, Any

from rpsa_cvx.lcfs.solvers.admm import ADMM
from rpsa_cvx.lcfs.solvers.irls import IRLS
from rpsa_cvx.lcfs.solvers.splitting import TermSplitting
from rpsa_cvx.solving.contracts import Oracle

if TYPE_CHECKING:
    from rpsa_cvx.conic import OracleModel

_SMALL = 10_000  # rows times the entries of U: up to here the oracle takes about a second


def _posters_objective(problem: Any) -> "OracleModel":
    from rpsa_cvx.lcfs.oracle import LCFSOracle  # only now is cvxpy loaded

    return LCFSOracle(problem)


class Auto:
    """``solver="auto"``: ADMM, or for a variant the oracle where that is quick or the only way."""

    name = "auto"

    def delegate(self, problem: Any) -> str:
        """The name of the solver to run."""
        if "l21" in problem.capabilities:
            return "admm"
        small = problem.Y.size * problem.model.order <= _SMALL and len(problem.Y) <= 200
        if small and "cvxpy" in problem.capabilities:
            return "cvxpy"
        return "splitting" if "composite" in problem.capabilities else "cvxpy"


# The cone's order is limited, so the oracle's set-up is always brief.
SOLVERS: list[Any] = [
    Oracle("cvxpy", _posters_objective, "cvxpy", lambda problem: 0.0),
    IRLS(),
    ADMM(),
    TermSplitting(),
    Auto(),
]
