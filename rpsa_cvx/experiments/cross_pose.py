"""Section 5.4 of the RPSA paper: recognise people who were not in training, across poses."""

from itertools import combinations, product
from typing import Any

import numpy as np

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments import published
from rpsa_cvx.experiments.result import Panel, Result, Table
from rpsa_cvx.experiments.study import Method, Scores, Split, Study, Trial, build, grid, self_tuned
from rpsa_cvx.solving.solution import leading_columns
from rpsa_cvx.tuning.compare import COORDINATES_ALONE

_PAPER, _VALIDATED = "RPSA, paper's settings", "RPSA, validated"
_MIN_SUBJECTS = 4  # two folds, each with two subjects to tell apart
_MAX_VALIDATION_PAIRS = 6


def pose(
    data: Dataset, *, seed: int = 0, quick: bool = False, n_jobs: int = 1, progress: bool = False
) -> Result:
    """The protocol of Tables 4 and 5 and Figure 8, with one model for every two poses.

    Parameters
    ----------
    data : Dataset
        One view per pose, and the subjects as classes. The paper's is CMU PIE, which is not
        included. Without a published split, the first half of the subjects is for training.
    seed, quick, n_jobs, progress
        See :mod:`rpsa_cvx.experiments`. ``quick`` takes the first three poses.
    """
    study = Study("pose", data, n_jobs, progress, seed=seed, quick=quick)
    study.use([_split_subjects(data, seed)])
    poses = list(data.views)[: 3 if quick else None]
    if len({data.views[name].shape[1] for name in poses}) > 1:
        widths = {name: data.views[name].shape[1] for name in poses}
        raise ValueError(f"every pose must have the same number of pixels, got {widths}")
    pairs = list(combinations(poses, 2))
    few = pairs[:1] if quick else pairs[:: -(-len(pairs) // _MAX_VALIDATION_PAIRS)]

    def structure(rows: IntArray) -> tuple[int, ...]:
        n = min(26, len(rows) - int(np.bincount(data.y[rows]).max()))
        return n, n, 0, 0

    rpsa = dict(estimator="SupervisedRPSA", preprocessing="standardize", tol=1e-3)
    stated = rpsa | dict(pairs=(1, 0, 0), gamma1=1)
    paper = grid(**stated, triplets=structure(study.splits[0].train), gamma2=10)
    Cs = [0.1, 1] if quick else [0.01, 0.1, 1, 10]
    either = grid(metric=["cosine", "euclidean"], n_components=[25])
    unseen = {"hold_out": "classes", "cv": 2}  # halves, as in the other rows' folds
    methods = {
        _PAPER: Method(paper, grid(metric="euclidean", n_components=25)),
        _VALIDATED: self_tuned("RPSACV", seed, quick, **unseen),
        COORDINATES_ALONE: self_tuned("CoordinatesAlone", seed, quick, **unseen),
        "one metric for all poses": Method(grid(**rpsa, shared=True, C=Cs), either),
        "PLS": Method(grid(estimator="PLS", preprocessing="standardize", n_components=25), either),
        "raw pixels": Method(grid(estimator=None), grid(metric=["cosine", "euclidean"])),
    }
    scores = study.compare(_evaluate, methods, pairs, few)
    rates = {name: np.full((len(poses),) * 2, np.nan) for name in methods}
    for name, pair in product(methods, pairs):
        a, b = map(poses.index, pair)
        rates[name][a, b], rates[name][b, a] = scores[name][pair][0]["by gallery"]

    result = study.result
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
    gamma2s, folds = [0.1, 10] if quick else [0.001, 0.01, 0.1, 1, 10, 100], study.splits[0].folds
    trials = [
        Trial("Figure 8", setting, methods[_PAPER].readings, pair, 0, fold)
        for gamma2, pair, fold in product(gamma2s, few, range(len(folds)))
        for setting in grid(**stated, triplets=structure(folds[fold][0]), gamma2=gamma2)
    ]
    swept = [own[0]["mean"] for own in study.run(_evaluate, trials, "Figure 8")]
    curve = {"RPSA": np.reshape(swept, (len(gamma2s), -1)).mean(axis=1)}
    drawn = dict(parameter="gamma2", values=gamma2s, measure="validation recognition rate")
    result.panels["validation"] = [Panel("score_path", "Figure 8", drawn | {"scores": curve})]
    return result


def _split_subjects(data: Dataset, seed: int) -> Split:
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
    return Split(train, test, [(train[~held], train[held]), (train[held], train[~held])])


def _evaluate(
    data: Dataset, trial: Trial, train: IntArray, test: IntArray
) -> tuple[list[Scores], Any]:
    known, new = ([to_dense(data.views[v][rows]) for v in trial.views] for rows in (train, test))
    setting, y, truth = dict(trial.setting), data.y[train], data.y[test]
    model: Any = None
    if setting.pop("shared", False):
        model = build(setting).fit([np.vstack(known)], np.tile(y, 2))
        new = [model.transform_view(X, 0) for X in new]
    elif setting["estimator"]:
        model = build(setting).fit(known, y)
        new = model.transform(new)
    scores = []
    for reading in trial.readings:
        a, b = (leading_columns(Z, reading.get("n_components")) for Z in new)
        rates = [
            metrics.recognition_rate(
                probes, gallery, truth, truth, reading["metric"] or model.metric_
            )
            for gallery, probes in ((a, b), (b, a))
        ]
        scores.append({"by gallery": rates, "mean": np.mean(rates)})
    return scores, model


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
