"""The solvers of RPSA, one algorithm a file, and the one list of them."""

from typing import Any

from rpsa_cvx.fast.splitting import Splitting
from rpsa_cvx.rpsa.solvers.auto import ORACLE, Auto
from rpsa_cvx.rpsa.solvers.bundle import Bundle
from rpsa_cvx.rpsa.solvers.cutting_plane import CuttingPlane
from rpsa_cvx.rpsa.solvers.lbfgsb import LBFGSB
from rpsa_cvx.rpsa.solvers.proximal import Proximal
from rpsa_cvx.rpsa.solvers.softmax import Descent
from rpsa_cvx.solving.solvers import Oracle

_ONE_SLACK = "rpsa_cvx.rpsa.oracle_one_slack:OneSlackOracle"

SOLVERS: list[Any] = [
    ORACLE,
    Oracle("cvxpy-one-slack", _ONE_SLACK, "tangents", ORACLE.setup_seconds),
    LBFGSB(),
    CuttingPlane(),
    Proximal(),
    Descent(),
    Bundle(),
    Splitting(),
    Auto(),
]
