"""The experiments, as functions of a ``Dataset`` that return a :class:`Result`.

Each reports any settings that its paper states, and settings chosen by validation within the
training rows. All of them take these arguments:

seed : int
    Draws the splits, the validation folds, sampled triplets and landmarks.
quick : bool
    A small version that takes seconds. Its figures are not the experiment's.
n_jobs : int
    The number of fits at a time, as for joblib.
progress : bool
    Show a bar on standard error.
"""

from rpsa_cvx.experiments.cross_pose import pose
from rpsa_cvx.experiments.feature_fusion import fusion
from rpsa_cvx.experiments.lcfs_retrieval import lcfs_wiki, tags
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.experiments.rpsa_retrieval import pubfig, wiki
from rpsa_cvx.experiments.runner import read_folder, reproduce, rerun
from rpsa_cvx.experiments.timing import convergence
from rpsa_cvx.experiments.without_classes import cufs, multi30k, zappos

__all__ = [
    "Result",
    "convergence",
    "cufs",
    "fusion",
    "lcfs_wiki",
    "multi30k",
    "pose",
    "pubfig",
    "read_folder",
    "reproduce",
    "rerun",
    "tags",
    "wiki",
    "zappos",
]
