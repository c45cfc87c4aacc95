"""Loading saved models: the list of everything that a file may ask for."""

import os

from rpsa_cvx import baselines
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.estimator.archive import read_model
from rpsa_cvx.estimator.kernels import KernelMap
from rpsa_cvx.estimator.preprocessing import FeatureMap, Scaling
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.rpsa.estimator import RPSA, SupervisedRPSA
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Iteration, Solution

_ESTIMATORS = [RPSA, SupervisedRPSA, LCFS, *(getattr(baselines, n) for n in baselines.__all__)]
_SOLVERS = [type(s) for s in (*RPSAProblem.solvers, *LCFSProblem.solvers) if hasattr(s, "run")]
_PARTS = [FeatureMap, Scaling, KernelMap, Solution, Iteration]


def load_model(path: str | os.PathLike[str]) -> CommonSpaceEstimator:
    """Read a model that ``save`` wrote. It embeds exactly as before, and loading runs no code.

    Raises
    ------
    ValueError
        If the file is truncated, is something else, or has a newer format.
    """
    model = read_model(path, {cls.__name__: cls for cls in _ESTIMATORS + _SOLVERS + _PARTS})
    needed = ("projections_", "feature_maps_", "view_names_", "feature_names_")
    if not isinstance(model, CommonSpaceEstimator) or not all(hasattr(model, n) for n in needed):
        raise ValueError(f"{path} is damaged: it holds no fitted estimator")
    return model
