"""The LCFS poster's two experiments: plain mAP by cosine, and precision-scope curves."""

from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import (
    Method,
    Run,
    grid,
    published_or_half,
    self_tuned,
    stratified_split,
)
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.experiments.retrieval import Retrieval, baseline_methods
from rpsa_cvx.tuning.compare import COORDINATES_ALONE

_POSTER, _VALIDATED = "LCFS, poster's settings", "LCFS, validated"
_BASELINES = ["CCA", "PLS", "BLM", "GMMFA", "GMLDA"]
# The poster states no settings. These are the defaults of its authors' code.
_STATED = Method(
    grid(estimator="LCFS", lambda1=0.05, lambda2=0.001, preprocessing="center", tol=1e-4)
)


def lcfs_wiki(
    data: Dataset,
    *,
    train_size: float = 130,
    n_splits: int = 10,
    seed: int = 0,
    quick: bool = False,
    n_jobs: int = 1,
    progress: bool = False,
) -> Result:
    """The poster's Table 2 and Figure 2, as means over random splits.

    Parameters
    ----------
    data : Dataset
        The poster's is ``datasets.load_wikipedia()``. The first two views are used.
    train_size : int or float
        Items per class, or a share of each class.
    n_splits : int
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes one split.
    """
    arguments = dict(train_size=train_size, n_splits=n_splits, seed=seed, quick=quick)
    run = Run("lcfs-wiki", data, n_jobs, progress, **arguments)
    n_folds = 1 if quick else 2
    run.use(stratified_split(data, data.split(train_size, s), s, 3, n_folds) for s in run.seeds())
    methods = {_POSTER: _STATED, _VALIDATED: self_tuned("LCFSCV", seed, quick, kernels=False)}
    if not quick:
        methods["kernel LCFS, validated"] = self_tuned("LCFSCV", seed, quick)
    methods[COORDINATES_ALONE] = self_tuned("CoordinatesAlone", seed, quick, kernels=not quick)
    retrieval = Retrieval(run, methods | baseline_methods(_BASELINES[: 2 if quick else None]), None)
    title = f"mAP, mean of {len(run.splits)} split(s) (the poster's Table 2)"
    run.result.tables[title] = retrieval.table(published.LCFS_WIKI, "wikipedia")
    run.result.panels["precision-scope"] = retrieval.curves("precision_scope")
    return run.result


def tags(
    data: Dataset, *, seed: int = 0, quick: bool = False, n_jobs: int = 1, progress: bool = False
) -> Result:
    """The protocol of the poster's Table 1 and Figure 1: wide views, and PCA before the baselines.

    Parameters
    ----------
    data : Dataset
        The poster's is Pascal VOC, which is not included. The first two views are used. Without
        a published split, half of each class is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes 12 training items a class at most.
    """
    run = Run("tags", data, n_jobs, progress, seed=seed, quick=quick)
    rows = published_or_half(data, seed, per_class=12 if quick else None)
    run.use([stratified_split(data, rows, seed, 3, 1 if quick else 2)])
    baselines = baseline_methods(
        _BASELINES[: 2 if quick else None],
        preprocessing="center",
        pca=0.5 if quick else [0.5, 0.7, 0.9],
        n_components=len(data.class_names),
    )
    methods = {_POSTER: _STATED, _VALIDATED: self_tuned("LCFSCV", seed, quick, kernels=False)}
    methods[COORDINATES_ALONE] = self_tuned("CoordinatesAlone", seed, quick, kernels=False)
    methods |= {f"PCA + {name}": method for name, method in baselines.items()}
    result, retrieval = run.result, Retrieval(run, methods, None)
    result.panels["precision-scope"] = retrieval.curves("precision_scope")
    result.tables[f"mAP on {data.name}"] = retrieval.table({}, "")
    result.tables["Published on Pascal VOC (the poster's Table 1)"] = {
        f"published {name}": dict(zip(("image query", "text query", "mean"), maps, strict=True))
        for name, maps in published.VOC.items()
    }
    result.notes.append("The published figures are comparable only if the data is Pascal VOC.")
    return result
