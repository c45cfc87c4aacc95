"""RPSA as scikit-learn estimators: from a user's triplets, or from labels."""

from rpsa_cvx.rpsa.estimator.from_labels import SupervisedRPSA
from rpsa_cvx.rpsa.estimator.from_triplets import RPSA

__all__ = ["RPSA", "SupervisedRPSA"]
