"""The solvers of RPSA, one algorithm a file, and the one list of them."""

from typing import TYPE_CHECKING, Any

from rpsa_cvx.rpsa.solvers.auto import Auto
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import Proximal
from rpsa_cvx.rpsa.solvers.softmax import Descent
from rpsa_cvx.rpsa.solvers.splitting import Splitting
from rpsa_cvx.solving.contracts import Oracle

if TYPE_CHECKING:
    from rpsa_cvx.conic import OracleModel

_SET_UP_IN_A_SECOND = (
    12_000  # triplets; the time that SCS takes to order them grows as their square
)


def _equation_8(problem: Any) -> "OracleModel":
    from rpsa_cvx.rpsa.oracle import RPSAOracle  # only now is cvxpy loaded

    return RPSAOracle(problem)


def _equation_15(problem: Any) -> "OracleModel":
    from rpsa_cvx.rpsa.oracle_one_slack import OneSlackOracle

    return OneSlackOracle(problem)


def _setup_seconds(problem: Any) -> float:
    return (problem.n_rows / _SET_UP_IN_A_SECOND) ** 2


SOLVERS: list[Any] = [
    Oracle("cvxpy", _equation_8, "cvxpy", _setup_seconds),
    Oracle("cvxpy-one-slack", _equation_15, "tangents", _setup_seconds),
    LBFGSB(),
    CuttingPlane(),
    Proximal(),
    Descent(),
    Splitting(),
    Auto(),
]
