"""Section 5.4 of the RPSA paper: recognise people who were not in training, across poses."""

from itertools import combinations, product
from typing import Any

import numpy as np

from rpsa_cvx import metrics
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.datasets import Dataset, load_cmu_faces
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.protocol import (
    Figures,
    Method,
    Partition,
    Run,
    Sample,
    build,
    grid,
    protocol,
)
from rpsa_cvx.experiments.result import Panel, Table
from rpsa_cvx.tuning.compare import COORDINATES_ALONE
from rpsa_cvx.tuning.validation import Settings

_PAPER, _VALIDATED = "RPSA, paper's settings", "RPSA, validated"
_MIN_SUBJECTS = 4  # two folds, each with two subjects to tell apart
_MAX_VALIDATION_PAIRS = 6


@protocol(load_cmu_faces)
def pose(run: Run, data: Dataset) -> None:
    """The protocol of Tables 4 and 5 and Figure 8, with one model for every two poses.

    Parameters
    ----------
    data : Dataset
        One view per pose, and the subjects as classes. The paper's is CMU PIE, which is not
        included. Without a published split, the first half of the subjects is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes the first three poses.
    """
    run.use([split := _split_subjects(data, run.seed)])
    poses = list(data.views)[: 3 if run.quick else None]
    if len({data.views[name].shape[1] for name in poses}) > 1:
        widths = {name: data.views[name].shape[1] for name in poses}
        raise ValueError(f"every pose must have the same number of pixels, got {widths}")
    pairs = list(combinations(poses, 2))
    few = pairs[:1] if run.quick else pairs[:: -(-len(pairs) // _MAX_VALIDATION_PAIRS)]

    rpsa = dict(estimator="SupervisedRPSA", preprocessing="standardize", tol=1e-3)
    stated = rpsa | dict(pairs=(1, 0, 0), gamma1=1, metric="euclidean", n_components=25)
    Cs = [0.1, 1] if run.quick else [0.01, 0.1, 1, 10]
    either = grid(metric=["cosine", "euclidean"], n_components=[25])
    unseen = {"hold_out": "classes", "cv": 2}  # halves, as in the other rows' folds
    methods = {
        _PAPER: Method(grid(**stated, gamma2=10), fit=_fit_on_neighbours),
        _VALIDATED: run.self_tuned("RPSACV", **unseen),
        COORDINATES_ALONE: run.self_tuned("CoordinatesAlone", **unseen),
        "one metric for all poses": Method(grid(**rpsa, C=Cs), either, _fit_one_metric),
        "PLS": Method(grid(estimator="PLS", preprocessing="standardize", n_components=25), either),
        "raw pixels": Method(
            grid(estimator="NoLearning", preprocessing=None), grid(metric=["cosine", "euclidean"])
        ),
    }
    scores = run.compare(methods, _rates, pairs, validate_on=(_rates, few))
    rates = {name: np.full((len(poses),) * 2, np.nan) for name in methods}
    for name, pair in product(methods, pairs):
        a, b = map(poses.index, pair)
        rates[name][a, b], rates[name][b, a] = scores[name][pair][0]["by gallery"]

    result = run.result
    result.conventions = {
        "score": "share of probes whose nearest gallery face is of the same subject",
        "gallery": "every test face in the gallery's pose",
        "ties": "expected",
    }
    result.tables = _tables(rates, poses)
    result.notes.append("The published figures are comparable only if the data is CMU PIE.")
    result.panels["matrix"] = [
        Panel("pose_matrix", name, {"rates": rates[name], "poses": poses})
        for name in (_PAPER, _VALIDATED)
    ]
    gamma2s = [0.1, 10] if run.quick else [0.001, 0.01, 0.1, 1, 10, 100]
    swept = Method(grid(**stated, gamma2=gamma2s), fit=_fit_on_neighbours)
    curve = {"RPSA": [own.mean for own in run.validate("Figure 8", swept, _rates, few, split)]}
    drawn = dict(parameter="gamma2", values=gamma2s, measure="validation recognition rate")
    result.panels["validation"] = [Panel("score_path", "Figure 8", drawn | {"scores": curve})]


def _split_subjects(data: Dataset, seed: int) -> Partition:
    """No subject is on both sides, of the split or of a fold."""
    train, test = data.train, data.test
    if train is None or test is None:
        first_half = data.y < len(data.class_names) // 2
        train, test = np.flatnonzero(first_half), np.flatnonzero(~first_half)
    subjects = np.random.default_rng(seed).permutation(np.unique(data.y[train]))
    if len(seen := np.intersect1d(subjects, data.y[test])):
        raise ValueError(f"subject {data.class_names[seen[0]]!r} has training and test rows")
    if len(subjects) < _MIN_SUBJECTS:
        raise ValueError(f"pose needs {_MIN_SUBJECTS} training subjects, got {len(subjects)}")
    # Halves, since among a few held-out subjects nearly every setting scores 1.
    held = np.isin(data.y[train], subjects[::2])
    return Partition(train, test, [(train[~held], train[held]), (train[held], train[~held])])


def _fit_on_neighbours(settings: Settings, train: Sample) -> Any:
    """The paper sets each face against 26 of other subjects, or here as many as there are."""
    views, y = train.load()
    n = min(26, len(y) - int(np.bincount(y).max()))
    return build(settings | {"triplets": (n, n, 0, 0)}).fit(views, y)


def _fit_one_metric(settings: Settings, train: Sample) -> Any:
    views, y = train.load()
    return build(settings).fit([np.vstack([to_dense(X) for X in views.arrays])], np.tile(y, 2))


def _rates(model: Any, train: Sample, test: Sample) -> Figures:
    (views, y), n_maps = test.load(), len(model.feature_maps_)
    a, b = (model.transform_view(X, v % n_maps) for v, X in enumerate(views.arrays))
    rates = [metrics.recognition_rate(*search, y, y, model.metric) for search in ((b, a), (a, b))]
    return {"by gallery": rates, "mean": np.mean(rates)}


def _tables(rates: dict[str, Any], poses: list[str]) -> dict[str, Table]:
    by_gallery = {
        name: dict(zip(poses, np.nanmean(own, axis=1), strict=True)) | {"all": np.nanmean(own)}
        for name, own in rates.items()
    }
    tables = {"Recognition rate by gallery pose, mean over probe poses": by_gallery}
    for name in (_PAPER, _VALIDATED):
        tables[f"{name}: gallery poses in rows, probe poses in columns (as Table 5)"] = {
            gallery: dict(zip(poses, row, strict=True))
            for gallery, row in zip(poses, rates[name], strict=True)
        }
    tables["Published on CMU PIE (Table 5)"] = {
        f"published {name}": {"all": rate} for name, rate in published.PIE.items()
    }
    for probes, theirs in published.PIE_PROBES.items():
        if {published.PIE_FRONTAL, *probes.split()} <= set(poses):
            cells = poses.index(published.PIE_FRONTAL), [poses.index(p) for p in probes.split()]
            row = {name: rates[name][cells].mean() for name in (_PAPER, _VALIDATED)}
            row |= {f"published {name}": rate for name, rate in theirs.items()}
            tables.setdefault("Frontal gallery, by probe poses (Table 4)", {})[probes] = row
    return tables
