"""The low-rank proximal solver. Read ``solver``, then ``rounds``, then ``subproblem``."""

from rpsa_cvx.rpsa.solvers.proximal.solver import Proximal

__all__ = ["Proximal"]
