"""The default solver."""

from rpsa_cvx.rpsa.solvers.proximal import Proximal

Auto = Proximal
