"""The low-rank proximal solver. Read ``solver``, then ``rounds``, then ``subproblem``."""

from rpsa_cvx.rpsa.solvers.proximal.solver import BEYOND_FLOAT64, Proximal

__all__ = ["BEYOND_FLOAT64", "Proximal"]
