"""What all estimators share: the base classes, the feature maps and the saved format."""

from rpsa_cvx.estimator.base import CommonSpaceEstimator
from rpsa_cvx.estimator.convex import ConvexEstimator
from rpsa_cvx.estimator.training import Training

__all__ = ["CommonSpaceEstimator", "ConvexEstimator", "Training"]
