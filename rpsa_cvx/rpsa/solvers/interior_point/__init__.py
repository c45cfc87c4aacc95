"""The interior-point solver: Newton's method on a smoothed dual."""

from rpsa_cvx.rpsa.solvers.interior_point.solver import ROUGH_GAP, InteriorPoint

__all__ = ["ROUGH_GAP", "InteriorPoint"]
