"""The skeleton of every protocol: choose settings within the training rows, refit, and test."""

import hashlib
import platform
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import StratifiedKFold
from tqdm.auto import tqdm

from rpsa_cvx import baselines
from rpsa_cvx._utils.checks import IntArray, check_count
from rpsa_cvx._utils.cores import one_thread
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.rpsa.estimator import RPSA, SupervisedRPSA
from rpsa_cvx.solving.solution import Solution
from rpsa_cvx.tuning.estimators import LCFSCV, RPSACV, CoordinatesAlone

Setting = dict[str, Any]  # "estimator", and the arguments of its constructor
Reading = dict[str, Any]  # how a fitted model is used, such as its metric: no new fit is needed
Scores = dict[str, Any]  # numbers by name, and on test rows perhaps "curves"
Case = tuple[str, ...]  # the views that one fit uses

_ESTIMATORS = {
    cls.__name__: cls for cls in (RPSA, SupervisedRPSA, LCFS, RPSACV, LCFSCV, CoordinatesAlone)
}
_ESTIMATORS |= {name: getattr(baselines, name) for name in baselines.__all__}
_PACKAGES = ("rpsa-cvx", "numpy", "scipy", "numba", "scikit-learn", "osqp")


class Method(NamedTuple):
    """A row of a table. Of several candidates, validation takes the best ``criterion``."""

    settings: list[Setting]
    readings: list[Reading]
    criterion: str = "mean"


class Split(NamedTuple):
    """Training and test rows, and folds of (fitted, held-out) rows within the training rows."""

    train: IntArray
    test: IntArray
    folds: list[tuple[IntArray, IntArray]]


class Trial(NamedTuple):
    """One fit, scored once per reading. Without a ``fold`` it is scored on the test rows."""

    method: str
    setting: Setting
    readings: list[Reading]
    views: Case
    split: int = 0
    fold: int | None = None


# From the data, a trial, and the rows to fit and to score: each reading's scores, and the model.
Evaluate = Callable[[Dataset, Trial, IntArray, IntArray], tuple[list[Scores], Any]]


def grid(**options: Any) -> list[dict[str, Any]]:
    """Every combination of the options that are lists. A tuple is one value.

    >>> grid(C=[1, 10], pairs=(1, 0, 0))
    [{'C': 1, 'pairs': (1, 0, 0)}, {'C': 10, 'pairs': (1, 0, 0)}]
    """
    lists = [value if isinstance(value, list) else [value] for value in options.values()]
    return [dict(zip(options, values, strict=True)) for values in product(*lists)]


def self_tuned(estimator: str, seed: int, quick: bool, **options: Any) -> Method:
    """A row whose estimator validates its own settings, and is read by its own distance."""
    options = ({"cv": 2, "max_items": 60} if quick else {}) | options
    setting = {"estimator": estimator, "random_state": seed, **options}
    return Method([setting], [{"metric": None, "n_components": None}])


def build(setting: Setting) -> Any:
    """The unfitted estimator of a setting."""
    arguments = dict(setting)
    return _ESTIMATORS[arguments.pop("estimator")](**arguments)


def stratified_split(
    data: Dataset, rows: tuple[Any, Any], seed: Any, n_parts: int, n_folds: int
) -> Split:
    """Cut each class's training rows into ``n_parts``, and hold out ``n_folds`` of them in turn."""
    train, test = rows
    state = np.random.default_rng(seed).integers(2**31)
    parts = StratifiedKFold(n_parts, shuffle=True, random_state=state).split(train, data.y[train])
    return Split(train, test, [(train[a], train[b]) for a, b in parts][:n_folds])


def published_or_half(data: Dataset, seed: int, per_class: int | None = None) -> tuple[Any, Any]:
    """The data's own split, or else half of each class; at most ``per_class`` rows to train on."""
    train, test = data.split(0.5, seed) if data.train is None else (data.train, data.test)
    kept = [train[data.y[train] == c][:per_class] for c in np.unique(data.y[train])]
    return np.sort(np.concatenate(kept)), test


def mean_of(scores: Iterable[Scores], names: Sequence[str]) -> dict[str, float]:
    """Average some of the scores of several trials."""
    means = np.mean([[own[name] for name in names] for own in scores], axis=0)
    return dict(zip(names, means.tolist(), strict=True))


def fingerprint(data: Dataset) -> str:
    """The SHA-256 of the features, the classes and the published split."""
    digest = hashlib.sha256()
    parts: list[Any] = [*data.views.values(), data.y, [] if data.train is None else data.train]
    for part in parts:
        for start in range(0, np.shape(part)[0], 1000):  # a sparse view may be too large whole
            digest.update(np.ascontiguousarray(to_dense(part[start : start + 1000]), "<f8").data)
    return digest.hexdigest()


class Study:
    """Runs the trials of one protocol, and logs them in ``result``."""

    def __init__(
        self, protocol: str, data: Dataset, n_jobs: int, progress: bool, **arguments: Any
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"data must be a datasets.Dataset, got {type(data).__name__}")
        if len(data.views) < 2 and "triplets" not in data.extras:
            raise ValueError(f"{protocol} needs two or more views, got {list(data.views)}")
        check_count(arguments["seed"], "seed", minimum=0)
        self.data, self.n_jobs, self.progress = data, n_jobs, progress
        self.splits: list[Split] = []
        shapes = {name: view.shape for name, view in data.views.items()}
        about: dict[str, Any] = dict(name=data.name, credit=data.credit, shapes=shapes)
        about |= dict(sha256=fingerprint(data), folder=data.extras.get("folder"))
        versions = {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
        self.result = Result(protocol, arguments, about, versions)
        if arguments["quick"]:
            self.result.notes.append(
                "A quick run: smaller problems and grids than the experiment's."
            )

    def use(self, splits: Iterable[Split]) -> None:
        """Set the splits that trials refer to."""
        self.splits = list(splits)
        self.result.splits = [split._asdict() for split in self.splits]

    def run(self, evaluate: Evaluate, trials: list[Trial], stage: str) -> list[list[Scores]]:
        """Return the scores of each trial's readings."""
        keys = [repr(trial._replace(method="")) for trial in trials]
        distinct = dict(zip(keys, trials, strict=True))  # methods may share candidates
        outcomes = Parallel(self.n_jobs, return_as="generator")(
            delayed(_attempt)(evaluate, self.data, trial, self.splits[trial.split])
            for trial in distinct.values()
        )
        done = dict(zip(distinct, self.bar(outcomes, stage, len(distinct)), strict=True))
        for key, (scores, certificate) in done.items():
            if "chosen" in certificate:
                trial = distinct[key]
                self.record_choice(
                    trial.method, trial.split, certificate["chosen"], views=trial.views
                )
            numbers = [{k: v for k, v in own.items() if k != "curves"} for own in scores]
            self.result.fits.append(distinct[key]._asdict() | certificate | {"scores": numbers})
        return [done[key][0] for key in keys]

    def record_choice(self, method: str, split: int, chosen: Setting, **more: Any) -> None:
        """Log the settings that validation chose."""
        self.result.choices.append({"method": method, "split": split, "chosen": chosen, **more})

    def bar(self, steps: Iterable[Any], stage: str, total: int) -> Iterable[Any]:
        """Show progress on standard error, if it was asked for."""
        label, hidden = f"{self.result.protocol}: {stage}", not (self.progress and total)
        return tqdm(steps, label, total, unit="fit", mininterval=1, disable=hidden)

    def compare(
        self,
        evaluate: Evaluate,
        methods: dict[str, Method],
        cases: Sequence[Case],
        validation_cases: Sequence[Case] | None = None,
    ) -> dict[str, dict[Case, list[Scores]]]:
        """Return ``scores[method][case][split]`` on the test rows.

        In each split a method gets one setting and reading for all cases: the best on average
        over that split's folds and over ``validation_cases``, by default all cases.
        """
        chosen = self._validate(evaluate, methods, validation_cases or cases)
        trials = [
            Trial(name, chosen[name, s][0], [chosen[name, s][1]], case, s)
            for s, name, case in product(range(len(self.splits)), methods, cases)
        ]
        scores: dict[str, dict[Case, list[Scores]]] = {name: {} for name in methods}
        for trial, (own,) in zip(trials, self.run(evaluate, trials, "testing"), strict=True):
            scores[trial.method].setdefault(trial.views, []).append(own)
        return scores

    def _validate(
        self, evaluate: Evaluate, methods: dict[str, Method], cases: Sequence[Case]
    ) -> dict[tuple[str, int], tuple[Setting, Reading]]:
        tuned = {name: m for name, m in methods.items() if len(m.settings) * len(m.readings) > 1}
        trials = [
            Trial(name, setting, method.readings, case, s, fold)
            for name, method in tuned.items()
            for s, split in enumerate(self.splits)
            for setting, case, fold in product(method.settings, cases, range(len(split.folds)))
        ]
        outcomes = list(zip(trials, self.run(evaluate, trials, "validating"), strict=True))
        chosen = {}
        for (name, method), s in product(methods.items(), range(len(self.splits))):
            chosen[name, s] = method.settings[0], method.readings[0]
            if name not in tuned:
                continue
            own = [scores for t, scores in outcomes if (t.method, t.split) == (name, s)]
            values = [[reading[method.criterion] for reading in scores] for scores in own]
            table = np.reshape(values, (len(method.settings), -1, len(method.readings))).mean(1)
            row, column = np.unravel_index(table.argmax(), table.shape)  # the first of ties
            chosen[name, s] = method.settings[row], method.readings[column]
            best = chosen[name, s][0] | chosen[name, s][1]
            self.record_choice(name, s, best, validation_scores=table, **method._asdict())
        for name, method in tuned.items():
            self._note_choice(name, method)
        return chosen

    def _note_choice(self, name: str, method: Method) -> None:
        candidates = [s | r for s, r in product(method.settings, method.readings)]
        texts = Counter(
            ", ".join(
                f"{key}={value}"
                for key, value in choice["chosen"].items()
                if any(other.get(key) != value for other in candidates)
            )
            for choice in self.result.choices
            if choice["method"] == name
        )
        text, count = texts.most_common(1)[0]
        share = f" in {count} of {len(self.splits)} splits" if len(self.splits) > 1 else ""
        self.result.notes.append(f"{name}: validation chose {text}{share}.")


def certificate_of(solution: Solution) -> dict[str, Any]:
    """What the record keeps of a solution."""
    names = ("solver", "status", "converged", "primal", "dual", "gap", "time")
    return {name: getattr(solution, name) for name in names}


def _attempt(
    evaluate: Evaluate, data: Dataset, trial: Trial, split: Split
) -> tuple[list[Scores], dict[str, Any]]:
    rows = (split.train, split.test) if trial.fold is None else split.folds[trial.fold]
    with quietly_on_one_thread():
        if trial.fold is not None:  # a candidate that collapses simply loses
            warnings.filterwarnings("ignore", "the learnt map collapsed")
        scores, model = evaluate(data, trial, *rows)
    record = certificate_of(model.solution_) if hasattr(model, "solution_") else {}
    return scores, record | (
        {"chosen": model.best_params_} if hasattr(model, "best_params_") else {}
    )


@contextmanager
def quietly_on_one_thread() -> Iterator[None]:
    """Threads reorder sums, so the numbers would depend on n_jobs and on the number of cores."""
    with one_thread(), warnings.catch_warnings():
        # A protocol fixes its methods and their grids, so advice to change them is of no use.
        warnings.filterwarnings("ignore", "CCA has more|.* training deviations|.* edge of its grid")
        yield
