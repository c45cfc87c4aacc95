"""Cross-validation along warm-started paths, within a time budget."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import time
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from tqdm.auto import tqdm

from rpsa_cvx import metrics
from rpsa_cvx.estimator import CommonSpaceEstimator
from rpsa_cvx.estimator.features import MAP_SETTINGS, SUPERVISED
from rpsa_cvx.tuning import screen
from rpsa_cvx.tuning.folds import Task

Settings = dict[str, Any]
Scores = list[tuple[Settings, float]]
COMPONENTS = (2, 4, 8, 16, 32, 64, 128)
_SEARCH_TOL = 1e-2  # scores hardly change beyond it, and only the last fit is kept
_SOFTMAX_ROUNDS = 3  # a C at which the softmax takes longer has long stopped helping
# One fold of so many items tells the feature maps apart, and only the best go on to the others.
_TELLING_FOLD, _FINALISTS = 150, 2
_WORTH_A_CUT = 0.002  # fewer components are one more choice among many, so they must gain this


class Path(NamedTuple):
    """Fits that share their features. Each step changes a few more settings of the last."""

    shared: Settings
    steps: Sequence[Settings] = ({},)


class Result(NamedTuple):
    """The scores of some settings on the folds."""

    settings: Settings
    scores: list[float]
    stage: str

    @property
    def merit(self) -> float:
        """The mean score, less a toll on cutting components."""
        return float(np.mean(self.scores)) - _WORTH_A_CUT * bool(self.settings.get("n_components"))


@dataclass
class Search:
    """Collects the results of one search. Work that would begin after the deadline is skipped."""

    folds: list[tuple[Task, Task]]
    seed: int
    max_time: float | None = None
    n_jobs: int | None = None
    progress: bool = False
    results: list[Result] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    ran_out: bool = False
    nonlinear: bool = False

    def __post_init__(self) -> None:
        self._deadline = time() + (self.max_time or np.inf)  # other processes share this clock

    def screen(self, task: Task, kernels: bool) -> None:
        """Score the coordinates alone: every feature map roughly, and then the best thoroughly."""
        first, self.nonlinear = self, kernels
        if self.folds[0][1].n_items >= _TELLING_FOLD and kernels:
            first = replace(self, folds=self.folds[:1], results=[])
            first._deadline = self._deadline
        maps, tried = screen.feature_maps(task, kernels), []
        while maps:  # follow the kernel's width for as long as that helps
            first._screen(maps, share=0.3)
            tried += maps
            best = first._best_maps()[:1]
            maps = [own for m in best for own in screen.neighbouring_widths(m) if own not in tried]
        if first is not self:
            ranked = first._best_maps()
            linear = [own for own in ranked[_FINALISTS:] if "kernel" not in own]
            self.ran_out |= first.ran_out
            self._screen(ranked[:_FINALISTS] + linear[:1], share=0.4)
        self._screen(self._best_maps()[:1], share=0.5, thorough=True)

    def _screen(self, maps: list[Settings], share: float, thorough: bool = False) -> None:
        options: Any = {"seed": self.seed, "nonlinear": self.nonlinear, "thorough": thorough}
        jobs = [partial(screen.screen, own, **options) for own in maps]
        self._run("screen", jobs, share)

    def _best_maps(self) -> list[Settings]:
        ranked = sorted(self.results, key=lambda result: -result.merit)
        maps = [{k: v for k, v in r.settings.items() if k in MAP_SETTINGS} for r in ranked]
        return list({repr(sorted(own.items())): own for own in maps}.values())

    def follow(self, stage: str, model: CommonSpaceEstimator, paths: Sequence[Path]) -> None:
        """Fit and score every step of some paths."""
        self._run(stage, [partial(_follow, model, path, self._deadline) for path in paths])

    def best(
        self, *stages: str, where: Callable[[Settings], bool] = lambda _: True
    ) -> Result | None:
        """The best result of these stages. Among equals it is the one that was tried first."""
        results = [r for r in self.results if r.stage in stages and where(r.settings)]
        return max(results, key=lambda result: result.merit, default=None)

    def winner(self) -> Result | None:
        """The best fit, once the bolder ones have paid tolls of one standard error each.

        Screened features pay one, since being the best of hundreds on these folds flatters them.
        Where the views could be left as they are, whatever does not start from there pays one.
        """
        fits = [result for result in self.results if result.stage == "fit"]
        n_units = sum(test.n_units for _, test in self.folds)

        def is_screened(result: Result) -> bool:
            return result.settings.get("coordinates") in SUPERVISED

        def is_cautious(result: Result) -> bool:
            return "prior" in result.settings and not is_screened(result)

        def fair(result: Result) -> float:
            tolls = is_screened(result) + (any_cautious and not is_cautious(result))
            share = float(np.clip(result.merit, 0, 1))
            return result.merit - tolls * np.sqrt((share * (1 - share) + 1 / n_units) / n_units)

        any_cautious = any(map(is_cautious, fits))
        return max(fits, key=fair, default=None)

    def _run(self, stage: str, jobs: Sequence[Callable[..., Scores]], share: float = 1.0) -> None:
        deadline = self._deadline - (1 - share) * (self.max_time or 0)
        calls = [delayed(_attempt)(job, *fold, deadline) for job in jobs for fold in self.folds]
        done = Parallel(self.n_jobs, return_as="generator")(calls)
        outcomes = list(tqdm(done, stage, len(calls), leave=False, disable=not self.progress))
        self.errors += [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        for first in range(0, len(outcomes), len(self.folds)):
            own = outcomes[first : first + len(self.folds)]
            if any(isinstance(outcome, Exception) for outcome in own):
                continue
            tables = [{repr(settings): score for settings, score in scores} for scores in own]
            known = [result.settings for result in self.results if result.stage == stage]
            for settings in (settings for settings, _ in own[0] if settings not in known):
                scores = [table.get(repr(settings), np.nan) for table in tables]
                self.results += [Result(settings, scores, stage)] * bool(np.isfinite(scores).all())
        self.ran_out |= time() > deadline


def _attempt(
    job: Callable[..., Scores], train: Task, test: Task, deadline: float
) -> Scores | Exception:
    """Settings that do not suit the data lose their place, and their warnings are of no use."""
    if time() > deadline:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return job(train=train, test=test)
    except (ValueError, np.linalg.LinAlgError) as error:
        return error


def _follow(model: Any, path: Path, deadline: float, train: Task, test: Task) -> Scores:
    model, scores, settings = clone(model).set_params(**path.shared), [], path.shared
    is_convex = hasattr(model, "warm_start")
    if is_convex:
        model.set_params(warm_start=True, tol=max(model.tol, _SEARCH_TOL))
        model.max_iter = _SOFTMAX_ROUNDS if model.loss == "softmax" else None
    training = train.prepare(model)
    for step in path.steps:
        if time() > deadline:
            break
        if is_convex and deadline < np.inf:
            model.max_time = max(deadline - time(), 1e-3)
        settings = settings | step
        model.set_params(**sized(step, train))._fit(training)
        if is_convex and (time() > deadline or not model.solution_.converged):
            break
        scores += [(settings | own, score) for own, score in _score(model, test)]
    return scores


def sized(settings: Settings, task: Task) -> Settings:
    """Given triplets have no setting C, so turn it into the gammas that it stands for."""
    if "C" not in settings or not task.supervision:
        return settings
    items, C = task.study.views, settings["C"]
    total = sum(part.weights.sum() for part in items.comparisons) or 1.0
    rest = {name: value for name, value in settings.items() if name != "C"}
    return {"gamma1": float(C * np.mean(items.lengths) / total), "gamma2": 0.01 * C} | rest


def _score(model: Any, test: Task) -> Scores:
    """One fit scores every distance, and every number of components."""
    whole = model._embed_study(test.study)
    rank = whole[0].shape[1] if model.projections_[0] is None else model.projections_[0].shape[1]
    # A fold's few classes can be told apart in fewer dimensions than new ones will need.
    counts = [k for k in COMPONENTS if test.new_classes <= k < rank and model._is_linear]
    most = model._embed_study(test.study, counts[-1]) if counts else []
    cuts = {None: whole} | {k: [Z[:, :k] for Z in most] for k in counts}
    if model.n_components is not None:  # it was fitted with these alone
        cuts = {model.n_components: whole} | {k: cuts[k] for k in counts if k < model.n_components}
    return [
        ({"n_components": k, "metric": metric}, test.score(embeddings, metric))
        for k, embeddings in cuts.items()
        for metric in metrics.METRICS
    ]
