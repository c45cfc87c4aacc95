"""The solvers of LCFS, one algorithm a file, and the one list of them."""

from dataclasses import dataclass, replace
from typing import Any

from rpsa_cvx.fast.splitting import Splitting
from rpsa_cvx.lcfs.operators.problem import FastProblem
from rpsa_cvx.lcfs.solvers.admm import ADMM
from rpsa_cvx.lcfs.solvers.irls import IRLS
from rpsa_cvx.solving.solvers import Chain, Oracle, Solver

_ORACLE = Oracle("cvxpy", "rpsa_cvx.lcfs.oracle:LCFSOracle")
_SMALL, _FEW_ROWS = 10_000, 200  # rows times the entries of U: then the oracle takes a second
_SMALL_CONE = 60  # its order, up to which an interior-point method is quick


@dataclass(frozen=True)
class Auto(Chain):
    """``solver="auto"``: ADMM if it applies. Otherwise a small problem goes to the oracle first."""

    def plan(self, problem: FastProblem) -> list[Solver]:
        if ADMM.applies_to(problem):
            return [ADMM()]
        small = problem.Y.size * problem.model.order <= _SMALL and len(problem.Y) <= _FEW_ROWS
        if not (small and "cvxpy" in problem.capabilities and problem.fits_the_oracle()):
            return [Splitting()]
        solver = "CLARABEL" if problem.oracle_size()[0] <= _SMALL_CONE else "SCS"
        return [replace(_ORACLE, conic_solver=solver), Splitting()]


SOLVERS: list[Any] = [_ORACLE, IRLS(), ADMM(), Splitting(), Auto()]
