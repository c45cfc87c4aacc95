"""Choose the scaling, the kernel and the ridge by the coordinates alone, with no convex solve.

One decomposition of each view serves every ridge, so this costs about what one fit costs.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.columns import learnt_columns
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.views import Matrix, check_view
from rpsa_cvx.estimator.base import checked_views
from rpsa_cvx.estimator.coordinates import (
    Axes,
    _leading,
    canonical_directions,
    class_directions,
    class_probabilities,
)
from rpsa_cvx.estimator.features import MAP_SETTINGS, FeatureSettings, relevance_of, usual_power
from rpsa_cvx.estimator.kernels import _distances, check_kernel_input
from rpsa_cvx.estimator.preprocessing import FeatureMap
from rpsa_cvx.tuning.folds import Task
from rpsa_cvx.tuning.validation import Candidate, Scores, Settings, Validation, leaders

RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
WIDTHS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
FIRST_WIDTHS = (0.5, 2.0)
N_LANDMARKS = 1000
_NO_BASIS = np.empty((0, 0))
_POWERS = (0.5, 1.0, 2.0, 4.0)
_MAX_KERNEL_ENTRIES = 2e7  # of a sparse view's landmarks, which become dense
_MAX_CHI2_COLUMNS = 300  # that kernel has no matrix product to lean on
# One fold of so many items tells the feature maps apart, and only the best go on to the others.
TELLING_FOLD, _FINALISTS = 150, 2
_ROUGH_FINALISTS, _THOROUGH_FINALISTS = 3, 10  # settings of one map, in a race


def screen(
    validation: Validation, task: Task, preprocessing: str, kernels: bool, seed: int
) -> None:
    """Score the coordinates alone: every feature map roughly, and then the best thoroughly."""

    def jobs(maps: list[Settings], thorough: bool = False) -> list[Any]:
        return [partial(_score_map, own, seed, kernels, thorough) for own in maps]

    def trials(own: Settings, count: int | None) -> list[Candidate]:
        return leaders((trial for trial in validation.trials if _map_of(trial) == own), count)

    races = validation.folds[0][1].can_race
    one_fold = races or (kernels and validation.folds[0][1].n_items >= TELLING_FOLD)
    run = validation.try_out if one_fold else validation.run
    maps, tried, ranked = _first_maps(task, preprocessing, kernels), [], []
    while maps:  # follow the kernel's width for as long as that helps
        run(jobs(maps), "screen", share=0.3)
        tried += maps
        ranked = _ranked_maps(validation.trials or validation.candidates)
        maps = [own for m in ranked[:1] for own in _neighbouring_widths(m) if own not in tried]
    linear = [own for own in ranked[_FINALISTS:] if "kernel" not in own]
    finalists, count = ranked[:_FINALISTS] + linear[:1], _ROUGH_FINALISTS if races else None
    validation.finish([trial for own in finalists for trial in trials(own, count)], share=0.4)
    run = validation.try_out if races else validation.run
    for best in _ranked_maps(validation.candidates)[:1]:
        run(jobs([best], thorough=True), "screen", share=0.5)
        validation.finish(trials(best, _THOROUGH_FINALISTS), share=0.5)


def _map_of(candidate: Candidate) -> Settings:
    return {name: value for name, value in candidate.settings.items() if name in MAP_SETTINGS}


def _ranked_maps(candidates: list[Candidate]) -> list[Settings]:
    maps = map(_map_of, leaders(candidates))
    return list({repr(sorted(own.items())): own for own in maps}.values())


def _first_maps(task: Task, preprocessing: str, kernels: bool) -> list[Settings]:
    """The scalings and kernels to try first."""
    views, _, _ = checked_views(task.study)
    scalings = [{"preprocessing": name} for name in (preprocessing, "scale")]
    if not kernels or max(X.shape[1] for X in views) * N_LANDMARKS > _MAX_KERNEL_ENTRIES:
        return scalings
    mapped = [own | {"kernel": "rbf"} for own in scalings]
    if all(
        not sparse.issparse(X) and X.min() >= 0 and X.shape[1] <= _MAX_CHI2_COLUMNS for X in views
    ):
        mapped.append({"preprocessing": "scale", "kernel": "chi2"})
    widths = ({"kernel_width": width, "n_landmarks": N_LANDMARKS} for width in FIRST_WIDTHS)
    return scalings + [own | width for width, own in product(widths, mapped)]


def _neighbouring_widths(settings: Settings) -> list[Settings]:
    """The same map with the next wider and the next narrower kernel."""
    if "kernel" not in settings:
        return []
    own = {key: settings[key] for key in ("preprocessing", "kernel", "n_landmarks")}
    place = WIDTHS.index(settings["kernel_width"])
    return [
        own | {"kernel_width": WIDTHS[p]} for p in (place - 1, place + 1) if 0 <= p < len(WIDTHS)
    ]


def on_principal_axes(
    model: Any, study: Study, train: Task, test: Task
) -> tuple[list[Axes], list[Array]]:
    """The training rows that ``study`` uses, and the test rows, on the axes of a model's features.

    The fold remembers the last, less the bases, which may be far larger than the rows.
    """
    names = (*MAP_SETTINGS, "n_coordinates", "random_state")
    key = repr([getattr(model, name) for name in names] + [own.tolist() for own in study.rows])
    if found := train.memory.get(key):
        return found
    train.memory.clear()
    views = [
        _project(model, X, check_view(learnt_columns(new, columns, name), name), name)
        for X, name, columns, new in zip(*checked_views(study), test.views, strict=True)
    ]
    train.memory[key] = found = [axes for axes, _ in views], [scores for _, scores in views]
    return found


def _project(model: Any, X: Matrix, new: Matrix, name: str) -> tuple[Axes, Array]:
    """One view's axes, and new rows on them.

    If every row is a landmark, that is kernel PCA: one decomposition, where a model needs two.
    """
    if model.kernel and X.shape[0] <= model.n_landmarks:
        own = FeatureMap.start(X, name, model.preprocessing, model.kernel)
        check_kernel_input(new, model.kernel, name)
        rows, n = own.scaled(X, name), X.shape[0]
        parts = rows, own.embed(new, None, name)  # apart, since the first costs half as much
        distances = np.vstack([_distances(model.kernel, part, rows) for part in parts])
        kernel = np.exp(distances / -(model.kernel_width * distances[:n].mean() or 1.0))
        kernel -= kernel[:n].mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        values, vectors = _leading(kernel[:n])
        if len(values):  # the features are scaled to a total variance of 1
            variances = values / values.sum()
            # In rows, or each product with the sparse labels would copy them.
            vectors = np.multiply(vectors, np.sqrt(n * variances), order="C")
            return Axes(_NO_BASIS, variances, vectors), kernel[n:] @ (vectors / values)
    (own,), (features,) = FeatureSettings.of(model).scale_and_map([X], [name], together=False)
    axes = Axes.learn([features], model.n_coordinates)
    scores = replace(own, coordinates=axes.basis).embed(new, None, name)
    return replace(axes, basis=_NO_BASIS), scores


def _score_map(
    settings: Settings,
    seed: int,
    nonlinear: bool,
    thorough: bool,
    train: Task,
    test: Task,
    only: list[Settings] | None = None,
) -> Scores:
    """Score the canonical coordinates of one feature map on one fold, at each ridge.

    ``thorough`` adds the outermost ridges, each power and each distance. ``nonlinear`` adds
    class coordinates.
    """
    model = train.reader(**settings, coordinates="canonical", random_state=seed)
    axes, scores = on_principal_axes(model, train.study, train, test)
    relevance = relevance_of(train.study)
    results, powers = [], _POWERS if thorough else (usual_power(relevance),)
    ridges: tuple[float, ...] = RIDGES if thorough else RIDGES[1:-1]
    ridges = tuple({own["coordinate_ridge"] for own in only}) if only else ridges
    by_class = nonlinear and train.kind == "classes"
    regressions = class_directions(axes, relevance, ridges) if by_class else []

    def add(embeddings: list[Any], **tried: Any) -> None:
        for metric in metrics.METRICS if thorough else ("cosine",):
            own = settings | tried | {"metric": metric}
            if only is None or own in only:
                results.append((own, test.score(embeddings, metric)))

    for r, ridge in enumerate(ridges):
        found = canonical_directions(axes, relevance, ridge, powers, model.n_coordinates)
        for power, directions in zip(powers, found, strict=True):
            embeddings = [np.asarray(Z @ W) for Z, W in zip(scores, directions, strict=True)]
            add(embeddings, coordinates="canonical", coordinate_ridge=ridge, coordinate_power=power)
        if by_class:
            both = zip(scores, regressions[r], strict=True)
            embeddings = [class_probabilities(Z @ W) for Z, W in both]
            add(embeddings, coordinates="classes", coordinate_ridge=ridge)
    return results
