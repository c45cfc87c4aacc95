"""Cross-validation: score candidate settings on shared folds, in parallel, within a time budget."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import current_thread, main_thread
from time import time
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

Settings = dict[str, Any]
Scores = list[tuple[Settings, float]]
Job = Callable[..., Scores]  # from what a fold trains on and what it tests on
_WORTH_A_CUT = 0.002  # fewer components are one more choice among many, so they must gain this


class Candidate(NamedTuple):
    """Some settings, their score on each fold, and the stage of the search that tried them."""

    settings: Settings
    scores: list[float]
    stage: str = "fit"
    job: Any = None  # that scored them

    @property
    def mean(self) -> float:
        """The mean score."""
        return float(np.mean(self.scores))

    @property
    def merit(self) -> float:
        """The mean score, less a penalty for cutting components."""
        return self.mean - _WORTH_A_CUT * bool(self.settings.get("n_components"))


@dataclass
class Validation:
    """Collects candidates on one set of folds. No work begins after ``max_time`` seconds.

    Settings are a candidate once every fold has given them a score, and a trial if the first has.
    """

    folds: Sequence[tuple[Any, Any]]
    max_time: float | None = None
    n_jobs: int | None = 1
    progress: bool = False
    candidates: list[Candidate] = field(default_factory=list)
    trials: list[Candidate] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    ran_out: bool = False

    def __post_init__(self) -> None:
        self.deadline = time() + (self.max_time or np.inf)  # other processes share this clock

    def run(self, jobs: Sequence[Job], stage: str = "fit", share: float = 1.0) -> None:
        """Run each job on each fold, until ``share`` of the time is used."""
        _add_new(self.candidates, self._scored(jobs, self.folds, stage, share))

    def try_out(self, jobs: Sequence[Job], stage: str = "fit", share: float = 1.0) -> None:
        """The same on the first fold alone."""
        _add_new(self.trials, self._scored(jobs, self.folds[:1], stage, share))

    def finish(self, trials: Sequence[Candidate], share: float = 1.0) -> None:
        """Score trials of one stage on the other folds. Their jobs are told ``only`` these."""
        trials = [trial for trial in trials if not is_among(trial, self.candidates)]
        # The leader goes last, as a fold remembers its last features.
        jobs = [
            partial(job, only=[trial.settings for trial in trials if trial.job is job])
            for job in reversed(dict.fromkeys(trial.job for trial in trials))
        ]
        rest = self._scored(jobs, self.folds[1:], trials[0].stage, share) if trials else []
        self.candidates += [
            trial._replace(scores=trial.scores + own.scores)
            for trial in trials
            for own in rest
            if own.settings == trial.settings
        ]

    def _scored(self, jobs: Sequence[Job], folds: Any, stage: str, share: float) -> list[Candidate]:
        deadline = self.deadline - (1 - share) * (self.max_time or 0)
        calls = [partial(_attempt, job, fold, deadline) for job in jobs for fold in folds]
        outcomes, found = call_all(calls, self.n_jobs, stage if self.progress else None), []
        self.errors += [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        self.ran_out |= time() > deadline
        for k, job in enumerate(jobs):
            own = outcomes[k * len(folds) : (k + 1) * len(folds)]
            if any(isinstance(outcome, Exception) for outcome in own):
                continue
            tables = [{repr(settings): score for settings, score in scores} for scores in own]
            for settings, _ in own[0]:
                scores = [table.get(repr(settings), np.nan) for table in tables]
                if np.isfinite(scores).all():
                    found.append(Candidate(settings, scores, stage, job))
        return found

    def of_stage(self, stage: str) -> list[Candidate]:
        """The candidates of one stage, in the order that they were tried."""
        return [candidate for candidate in self.candidates if candidate.stage == stage]

    def best(
        self, stage: str, where: Callable[[Settings], bool] = lambda _: True
    ) -> Candidate | None:
        """The best candidate of a stage. Among equals it is the one that was tried first."""
        allowed = [candidate for candidate in self.of_stage(stage) if where(candidate.settings)]
        return max(allowed, key=lambda candidate: candidate.merit, default=None)

    def failure(self) -> Exception:
        """Why there is no candidate."""
        cause = "max_time left no time to fit" if self.ran_out else "no fold has anything to score"
        return self.errors[0] if self.errors else ValueError(cause)


def is_among(candidate: Candidate, others: Sequence[Candidate]) -> bool:
    """Whether one of the others has the same settings, in the same stage."""
    return any(
        own.settings == candidate.settings and own.stage == candidate.stage for own in others
    )


def leaders(candidates: Iterable[Candidate], count: int | None = None) -> list[Candidate]:
    """The best few, in order."""
    return sorted(candidates, key=lambda candidate: -candidate.merit)[:count]


def _add_new(known: list[Candidate], found: list[Candidate]) -> None:
    for candidate in found:
        if not is_among(candidate, known):
            known.append(candidate)


def call_all(
    calls: Sequence[Callable[[], Any]], n_jobs: int | None, label: str | None, ignored: str = ""
) -> list[Any]:
    """Make the calls through joblib, under a bar if there is a ``label``.

    Warnings that match ``ignored`` are dropped, by default all of them.
    """
    # The bar counts calls as they are handed out, since not every back end can yield its results.
    bar = tqdm(calls, label, leave=False, disable=not (label and calls))
    with ignoring_warnings(ignored):
        return Parallel(n_jobs)(delayed(_call)(call, ignored) for call in bar)


@contextmanager
def ignoring_warnings(matching: str = "") -> Iterator[None]:
    """Drop warnings, unless this is a worker thread, which is left to the main thread's filters.

    The filters are the whole process's, so threads would put back each other's changes for good.
    """
    if current_thread() is not main_thread():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", matching)
        yield


def _call(call: Callable[[], Any], ignored: str) -> Any:
    with ignoring_warnings(ignored):  # a worker process has filters of its own
        return call()


def _attempt(job: Job, fold: Any, deadline: float) -> Scores | Exception:
    """Settings that do not suit the data lose their place."""
    try:
        return job(*fold) if time() <= deadline else []
    except (ValueError, np.linalg.LinAlgError) as error:
        return error
