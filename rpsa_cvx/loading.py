"""Loading saved models: the list of everything that a file may ask for."""

import os

from rpsa_cvx import baselines, recipes
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.estimator.archive import read_model
from rpsa_cvx.estimator.consistency import check_consistent
from rpsa_cvx.estimator.kernels import KernelMap
from rpsa_cvx.estimator.preprocessing import FeatureMap, Scaling
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.lcfs.problem import LCFSProblem
from rpsa_cvx.model import saving
from rpsa_cvx.rpsa.estimator import RPSA, SupervisedRPSA
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.solving.solution import Iteration, Solution

_ESTIMATORS = [RPSA, SupervisedRPSA, LCFS, baselines.NoLearning]
_ESTIMATORS += [getattr(module, name) for module in (baselines, recipes) for name in module.__all__]
_SOLVERS = [type(s) for s in (*RPSAProblem.solvers, *LCFSProblem.solvers) if hasattr(s, "run")]
_PARTS = [*saving.SAVABLE, FeatureMap, Scaling, KernelMap, Solution, Iteration]
# To make a dataclass savable, list it here. It is saved by its name and the fields of its
# constructor: numbers, text, arrays, other such classes, and lists, tuples and dicts of them.
SAVABLE: list[type] = [*_ESTIMATORS, *_SOLVERS, *_PARTS]


def load_model(path: str | os.PathLike[str]) -> CommonSpaceEstimator:
    """Read a model that ``save`` wrote. It embeds exactly as before, and loading runs no code.

    Raises
    ------
    ValueError
        If the file is truncated, is something else, has parts that do not fit each other, or
        has a newer format.
    """
    model = read_model(path, {cls.__name__: cls for cls in SAVABLE})
    needed = ("projections_", "feature_maps_", "view_names_", "feature_names_")
    if not isinstance(model, CommonSpaceEstimator) or not all(hasattr(model, n) for n in needed):
        raise ValueError(f"{path} is damaged: it holds no fitted estimator")
    try:
        check_consistent(model)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    model.__setstate__(dict(vars(model)))  # as after unpickling
    return model
