"""Algorithm 2. ``printed`` follows the paper line by line, and ``tuned`` is the faster default."""

from rpsa_cvx.rpsa.solvers.cutting_plane.solver import MAX_ORDER, CuttingPlane, Step

__all__ = ["MAX_ORDER", "CuttingPlane", "Step"]
