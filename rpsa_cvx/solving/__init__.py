"""What a problem and a solver promise each other, and the functions that run them."""

from rpsa_cvx.solving.contracts import Problem
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer
from rpsa_cvx.solving.solvers import Solver

__all__ = ["Dual", "Monitor", "Primal", "Problem", "Scorer", "Solver"]
