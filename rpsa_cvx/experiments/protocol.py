"""The skeleton of every protocol: choose settings within the training rows, refit, and test."""

import hashlib
import inspect
import platform
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from importlib.metadata import version
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from rpsa_cvx import baselines
from rpsa_cvx._utils.checks import IntArray, check_count
from rpsa_cvx._utils.cores import one_thread
from rpsa_cvx.data.views import Views, to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.rpsa.estimator import RPSA, SupervisedRPSA
from rpsa_cvx.tuning.estimators import LCFSCV, RPSACV, CoordinatesAlone
from rpsa_cvx.tuning.validation import Candidate, Scores, Settings, Validation, call_all

Case = tuple[str, ...]  # the views that one fit uses
Figures = dict[str, Any]  # of one fit, by name: "mean" is what validation goes by

PROTOCOLS: dict[str, tuple[Callable[..., Result], Callable[[], Dataset]]] = {}  # with usual data

_ESTIMATORS = {
    cls.__name__: cls for cls in (RPSA, SupervisedRPSA, LCFS, RPSACV, LCFSCV, CoordinatesAlone)
}
_ESTIMATORS |= {name: getattr(baselines, name) for name in [*baselines.__all__, "NoLearning"]}
_PACKAGES = ("rpsa-cvx", "numpy", "scipy", "numba", "scikit-learn", "osqp")
# A protocol fixes its methods and their grids, so advice to change them is of no use.
_ADVICE = "CCA has more|.* edge of its grid"


class Partition(NamedTuple):
    """Training and test rows, and folds of (fitted, held-out) rows within the training rows."""

    train: IntArray
    test: IntArray
    folds: Sequence[tuple[IntArray, IntArray]] = ()


class Sample(NamedTuple):
    """Some rows of some views, which are copied only when they are used."""

    data: Dataset
    case: Case
    rows: IntArray

    def load(self) -> tuple[Views, IntArray]:
        """The views and the classes."""
        return self.data.subset(self.rows, self.case)


Measure = Callable[[Any, Sample, Sample], Figures]  # of a model, its training rows and new rows


def build(settings: Settings) -> Any:
    """The unfitted model whose class is named under ``"estimator"``."""
    arguments = dict(settings)
    return _ESTIMATORS[arguments.pop("estimator")](**arguments)


def fit_on_labels(settings: Settings, train: Sample) -> Any:
    """Fit a model to some rows and their classes."""
    return build(settings).fit(*train.load())


class Method(NamedTuple):
    """A row of a table, with its candidates. ``readings`` are settings that need no new fit."""

    settings: Sequence[Settings]
    readings: Sequence[Settings] = ({},)
    fit: Callable[[Settings, Sample], Any] = fit_on_labels


def grid(**options: Any) -> list[dict[str, Any]]:
    """Every combination of the options that are lists. A tuple is one value.

    >>> grid(C=[1, 10], pairs=(1, 0, 0))
    [{'C': 1, 'pairs': (1, 0, 0)}, {'C': 10, 'pairs': (1, 0, 0)}]
    """
    lists = [value if isinstance(value, list) else [value] for value in options.values()]
    return [dict(zip(options, values, strict=True)) for values in product(*lists)]


def fingerprint(data: Dataset) -> str:
    """The SHA-256 of the features, the classes and the published split."""
    digest = hashlib.sha256()
    parts: list[Any] = [*data.views.values(), data.y, [] if data.train is None else data.train]
    for part in parts:
        for start in range(0, np.shape(part)[0], 1000):  # a sparse view may be too large whole
            digest.update(np.ascontiguousarray(to_dense(part[start : start + 1000]), "<f8").data)
    return digest.hexdigest()


class Run:
    """One run of a protocol, which logs its fits and choices in ``result``."""

    def __init__(
        self, protocol: str, data: Dataset, n_jobs: int, progress: bool, **arguments: Any
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"data must be a datasets.Dataset, got {type(data).__name__}")
        if len(data.views) < 2 and "triplets" not in data.extras:
            raise ValueError(f"{protocol} needs two or more views, got {list(data.views)}")
        self.seed = check_count(arguments["seed"], "seed", minimum=0)
        self.quick = arguments["quick"]
        self.data, self.n_jobs, self.progress = data, n_jobs, progress
        self.splits: list[Partition] = []
        shapes = {name: view.shape for name, view in data.views.items()}
        about: dict[str, Any] = dict(name=data.name, credit=data.credit, shapes=shapes)
        about |= dict(sha256=fingerprint(data), folder=data.extras.get("folder"))
        versions = {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
        self.result = Result(protocol, arguments, about, versions)
        if self.quick:
            self.result.notes.append(
                "A quick run: smaller problems and grids than the experiment's."
            )

    def use(self, splits: Iterable[Partition]) -> None:
        """Set the splits that methods are compared on."""
        self.splits = list(splits)
        self.result.splits = [split._asdict() for split in self.splits]

    def seeds(self, n_splits: int) -> list[tuple[int, int]]:
        """One seed for each random split."""
        count = 1 if self.quick else check_count(n_splits, "n_splits")
        return [(self.seed, s) for s in range(count)]

    def stratified(self, rows: Any, n_parts: int, n_folds: int, seed: Any = None) -> Partition:
        """Cut each class's training rows into ``n_parts``, and hold out ``n_folds`` in turn."""
        (train, test), n_folds = rows, 1 if self.quick else n_folds
        state = np.random.default_rng(self.seed if seed is None else seed).integers(2**31)
        folds = StratifiedKFold(n_parts, shuffle=True, random_state=state)
        parts = folds.split(train, self.data.y[train])
        return Partition(train, test, [(train[a], train[b]) for a, b in parts][:n_folds])

    def published_or_half(self, per_class: int | None = None) -> tuple[Any, Any]:
        """The data's own split, or half of each class; at most ``per_class`` rows to train on."""
        data = self.data
        train, test = data.split(0.5, self.seed) if data.train is None else (data.train, data.test)
        kept = [train[data.y[train] == c][:per_class] for c in np.unique(data.y[train])]
        return np.sort(np.concatenate(kept)), test

    def self_tuned(self, estimator: str, **options: Any) -> Method:
        """A row whose estimator validates its own settings, and is read by its own distance."""
        given = dict(estimator=estimator, random_state=self.seed, preprocessing="standardize")
        small = {"cv": 2, "max_items": 60} if self.quick else {}
        return Method(grid(**given | small | options))

    def call(self, calls: Sequence[Callable[[], Any]], stage: str) -> list[Any]:
        """Make the calls, ``n_jobs`` at a time."""
        label = f"{self.result.protocol}: {stage}" if self.progress else None
        return call_all(calls, self.n_jobs, label, _ADVICE)

    def validate(
        self, name: str, method: Method, measure: Measure, cases: Sequence[Case], split: Partition
    ) -> list[Candidate]:
        """Score a method's candidates on a split's folds, for each of some cases."""
        folds = [
            (Sample(self.data, case, fitted), Sample(self.data, case, held))
            for case, (fitted, held) in product(cases, split.folds)
        ]
        label = f"{self.result.protocol}: {name}"
        validation = Validation(folds, n_jobs=self.n_jobs, progress=self.progress)
        validation.run([partial(_scores, method, own, measure) for own in method.settings], label)
        if validation.errors:
            raise validation.failure()
        return validation.candidates

    def compare(
        self,
        methods: dict[str, Method],
        measure: Measure,
        cases: Sequence[Case],
        validate_on: tuple[Measure, Sequence[Case]] | None = None,
    ) -> dict[str, dict[Case, list[Figures]]]:
        """Return ``figures[method][case][split]`` on the test rows.

        In each split a method gets one candidate for all cases: the best on average over that
        split's folds and the cases. ``validate_on`` may give a cheaper measure, or fewer cases.
        """
        calls = {}
        for name, method in methods.items():
            chosen = self._choose(name, method, *(validate_on or (measure, cases)))
            for (s, split), case in product(enumerate(self.splits), cases):
                samples = (Sample(self.data, case, rows) for rows in (split.train, split.test))
                calls[name, case, s] = partial(_test, method, *chosen[s], measure, *samples)
        figures: dict[str, dict[Case, list[Figures]]] = {name: {} for name in methods}
        outcomes = self.call(list(calls.values()), "testing")
        for (name, case, s), (own, fit) in zip(calls, outcomes, strict=True):
            figures[name].setdefault(case, []).append(own)
            place = {"method": name, "split": s, "views": case}
            self.result.fits.append(place | fit)
            if "chosen" in fit:
                self.result.choices.append(place | {"chosen": fit["chosen"]})
        return figures

    def _choose(
        self, name: str, method: Method, measure: Measure, cases: Sequence[Case]
    ) -> list[tuple[Settings, Settings]]:
        """Each split's best settings and reading."""
        options = list(product(method.settings, method.readings))
        if len(options) == 1:
            return options * len(self.splits)
        chosen, texts = [], Counter[str]()
        for s, split in enumerate(self.splits):
            tried = self.validate(name, method, measure, cases, split)
            best = max(tried, key=lambda candidate: candidate.mean).settings
            chosen.append(next(own for own in options if own[0] | own[1] == best))
            self.result.choices.append(dict(method=name, split=s, chosen=best, candidates=tried))
            varied = [key for key in best if any(c.settings[key] != best[key] for c in tried)]
            texts[", ".join(f"{key}={best[key]}" for key in varied)] += 1
        text, count = texts.most_common(1)[0]
        share = f" in {count} of {len(self.splits)} splits" if len(self.splits) > 1 else ""
        self.result.notes.append(f"{name}: validation chose {text}{share}.")
        return chosen


def protocol(usual: Callable[[], Dataset]) -> Callable[[Any], Callable[..., Result]]:
    """Register ``fill(run, data, **own)`` with its usual data, as a function that returns a Result.

    The function also takes the arguments that :mod:`rpsa_cvx.experiments` describes.
    """

    def register(fill: Any) -> Callable[..., Result]:
        name = fill.__name__.replace("_", "-")

        def function(
            data: Dataset,
            *,
            seed: int = 0,
            quick: bool = False,
            n_jobs: int = 1,
            progress: bool = False,
            **own: Any,
        ) -> Result:
            arguments = (fill.__kwdefaults__ or {}) | own | {"seed": seed, "quick": quick}
            fill(run := Run(name, data, n_jobs, progress, **arguments), data, **own)
            return run.result

        _, *shared, _ = inspect.signature(function).parameters.values()
        _, *given = inspect.signature(fill).parameters.values()
        signature = inspect.Signature(given + shared, return_annotation=Result)
        vars(update_wrapper(function, fill))["__signature__"] = signature
        PROTOCOLS[name] = function, usual
        return function

    return register


def certificate_of(solution: Any) -> dict[str, Any]:
    """What the record keeps of a solution, if there is one."""
    names = ("solver", "status", "converged", "primal", "dual", "gap", "time")
    return {name: getattr(solution, name) for name in names} if solution else {}


# Threads reorder sums, so the numbers would depend on n_jobs and on the number of cores.
@one_thread()
def _scores(
    method: Method, settings: Settings, measure: Measure, train: Sample, test: Sample
) -> Scores:
    model = method.fit(settings, train)
    return [
        (settings | reading, measure(model.set_params(**reading), train, test)["mean"])
        for reading in method.readings
    ]


@one_thread()
def _test(
    method: Method, settings: Settings, reading: Settings, measure: Measure, *samples: Sample
) -> tuple[Figures, dict[str, Any]]:
    """A model's figures on the test rows, and the record of its fit."""
    fitted = method.fit(settings, samples[0])
    model = getattr(fitted, "best_estimator_", fitted).set_params(**reading)
    figures = measure(model, *samples)
    numbers = {name: value for name, value in figures.items() if name != "curves"}
    record = {"setting": settings | reading, "scores": numbers}
    record |= {} if model is fitted else {"chosen": fitted.best_params_}
    return figures, record | certificate_of(getattr(model, "solution_", None))
