"""Other papers' methods, each a short file that states its problem with the public terms."""

from rpsa_cvx.recipes.itml import ITML
from rpsa_cvx.recipes.jfssl import JFSSL
from rpsa_cvx.recipes.lmnn import LMNN
from rpsa_cvx.recipes.mmc import MMC

__all__ = ["ITML", "JFSSL", "LMNN", "MMC"]
