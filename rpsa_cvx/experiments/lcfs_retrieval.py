"""The LCFS poster's two experiments: plain mAP by cosine, and precision-scope curves."""

from rpsa_cvx.datasets import Dataset, load_reuters, load_wikipedia
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import Method, Run, grid, protocol
from rpsa_cvx.experiments.retrieval import Retrieval, baseline_methods
from rpsa_cvx.tuning.compare import COORDINATES_ALONE

_POSTER, _VALIDATED = "LCFS, poster's settings", "LCFS, validated"
_BASELINES = ["CCA", "PLS", "BLM", "GMMFA", "GMLDA"]
# The poster states no settings. These are the defaults of its authors' code.
_STATED = Method(
    grid(estimator="LCFS", lambda1=0.05, lambda2=0.001, preprocessing="center", tol=1e-4)
)


@protocol(load_wikipedia)
def lcfs_wiki(run: Run, data: Dataset, *, train_size: float = 130, n_splits: int = 10) -> None:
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
    run.use(run.stratified(data.split(train_size, s), 3, 2, s) for s in run.seeds(n_splits))
    methods = {_POSTER: _STATED, _VALIDATED: run.self_tuned("LCFSCV", kernels=False)}
    if not run.quick:
        methods["kernel LCFS, validated"] = run.self_tuned("LCFSCV")
    methods[COORDINATES_ALONE] = run.self_tuned("CoordinatesAlone", kernels=not run.quick)
    methods |= baseline_methods(_BASELINES[: 2 if run.quick else None])
    retrieval = Retrieval(run, methods, None)
    title = f"mAP, mean of {len(run.splits)} split(s) (the poster's Table 2)"
    run.result.tables[title] = retrieval.table(published.LCFS_WIKI, "wikipedia")
    run.result.panels["precision-scope"] = retrieval.curves("precision_scope")


@protocol(load_reuters)
def tags(run: Run, data: Dataset) -> None:
    """The protocol of the poster's Table 1 and Figure 1: wide views, and PCA before the baselines.

    Parameters
    ----------
    data : Dataset
        The poster's is Pascal VOC, which is not included. The first two views are used. Without
        a published split, half of each class is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes 12 training items a class at most.
    """
    run.use([run.stratified(run.published_or_half(per_class=12 if run.quick else None), 3, 2)])
    baselines = baseline_methods(
        _BASELINES[: 2 if run.quick else None],
        preprocessing="center",
        pca=0.5 if run.quick else [0.5, 0.7, 0.9],
        n_components=len(data.class_names),
    )
    methods = {_POSTER: _STATED, _VALIDATED: run.self_tuned("LCFSCV", kernels=False)}
    methods[COORDINATES_ALONE] = run.self_tuned("CoordinatesAlone", kernels=False)
    methods |= {f"PCA + {name}": method for name, method in baselines.items()}
    result, retrieval = run.result, Retrieval(run, methods, None)
    result.panels["precision-scope"] = retrieval.curves("precision_scope")
    result.tables[f"mAP on {data.name}"] = retrieval.table({}, "")
    result.tables["Published on Pascal VOC (the poster's Table 1)"] = {
        f"published {name}": dict(zip(("image query", "text query", "mean"), maps, strict=True))
        for name, maps in published.VOC.items()
    }
    result.notes.append("The published figures are comparable only if the data is Pascal VOC.")
