"""What the four retrieval protocols share: scoring both directions, their tables and curves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import IntArray
from rpsa_cvx.data.views import Views, to_dense
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments.result import Panel, Table
from rpsa_cvx.experiments.study import Method, Scores, Setting, Study, Trial, build, grid, mean_of
from rpsa_cvx.model_selection import PerView
from rpsa_cvx.solving.solution import leading_columns

COSINE = [{"metric": "cosine", "n_components": None}]


def fit_on_labels(setting: Setting, data: Dataset, rows: IntArray, views: Views) -> Any:
    """Fit a setting's estimator to some rows and their classes."""
    return build(setting).fit(views, data.y[rows])


class Retrieval:
    """Each of the first two views queries the other, among the rows that were not fitted.

    A setting may have a key ``"pca"``: the share of each view's variance to keep before the fit.
    """

    def __init__(
        self, study: Study, interpolation: str | None, fit: Callable[..., Any] = fit_on_labels
    ) -> None:
        self.study, self.views = study, tuple(study.data.views)[:2]
        self.directions = [f"{view} query" for view in self.views]
        self.columns = [*self.directions, "mean"]
        self.scores: dict[str, list[Scores]] = {}
        self._evaluate = _Evaluation(self.directions, interpolation, fit)
        study.result.conventions = {
            "score": "mAP over the whole gallery; the items of the query's class are relevant",
            "interpolation": interpolation,
            "ties": "expected",
            "no_relevant": "zero",
        }

    def compare(self, methods: dict[str, Method | tuple[Method, Method]]) -> Table:
        """Return each method's mean scores. Two methods in a row serve one direction each."""
        parts: dict[str, list[str]] = {}
        single: dict[str, Method] = {}
        for name, method in methods.items():
            if isinstance(method, Method):
                parts[name], single[name] = [name, name], method
                continue
            parts[name] = [f"{name} ({direction})" for direction in self.directions]
            for part, own, direction in zip(parts[name], method, self.directions, strict=True):
                single[part] = own._replace(criterion=direction)
        scores = self.study.compare(self._evaluate, single, [self.views])
        self.scores |= {name: own[self.views] for name, own in scores.items()}
        for name, (first, second) in parts.items():
            splits = zip(self.scores[first], self.scores[second], strict=True)
            self.scores[name] = [self._join(*both) for both in splits]
        return {name: self.row(name) for name in methods}

    def row(self, name: str) -> dict[str, float]:
        """A method's mAPs, averaged over the splits."""
        return mean_of(self.scores[name], self.columns)

    def chance(self) -> Table:
        """The row of a random ranking."""
        y = self.study.data.y[self.study.splits[0].test]
        level = metrics.chance_level(y, y, self._evaluate.interpolation)
        return {"chance": dict.fromkeys(self.columns, level)}

    def curves(self, plot: str, names: Sequence[str]) -> list[Panel]:
        """``"precision_recall"`` or ``"precision_scope"`` in both directions."""
        return [
            Panel(plot, direction, {"curves": {n: self._curve(n, direction, plot) for n in names}})
            for direction in self.directions
        ]

    def per_class(self, names: Sequence[str]) -> list[Panel]:
        """The mAP of each class, with the second view as query."""
        direction, classes = self.directions[1], self.study.data.class_names
        scores = {}
        for name in names:
            codes, values = self._curve(name, direction, "per_class")
            scores[name] = {classes[int(c)]: v for c, v in zip(codes, values, strict=True)}
        return [Panel("map_per_class", direction, {"scores": scores})]

    def _curve(self, name: str, direction: str, kind: str) -> Any:
        return np.mean([split["curves"][direction][kind] for split in self.scores[name]], axis=0)

    def _join(self, *sources: Scores) -> Scores:
        both = list(zip(self.directions, sources, strict=True))
        maps = {direction: source[direction] for direction, source in both}
        curves = {direction: source["curves"][direction] for direction, source in both}
        return maps | {"mean": np.mean(list(maps.values())), "curves": curves}


class _Evaluation:
    """Apart from :class:`Retrieval`, so that a worker is not sent the whole study."""

    def __init__(
        self, directions: list[str], interpolation: str | None, fit: Callable[..., Any]
    ) -> None:
        self.directions, self.interpolation, self.fit = directions, interpolation, fit

    def __call__(
        self, data: Dataset, trial: Trial, train: IntArray, test: IntArray
    ) -> tuple[list[Scores], Any]:
        known, (new, y) = data.subset(train, trial.views)[0], data.subset(test, trial.views)
        setting = dict(trial.setting)
        if share := setting.pop("pca", None):
            known, new = (v.with_arrays([to_dense(X) for X in v.arrays]) for v in (known, new))
            pca = PerView(PCA(share, svd_solver="full")).fit(known)
            known, new = pca.transform(known), pca.transform(new)
        model = self.fit(setting, data, train, known)
        embeddings = model.transform(new)
        readings = [r | {"metric": r["metric"] or model.metric_} for r in trial.readings]
        return [self._score(embeddings, y, trial.fold is None, **r) for r in readings], model

    def _score(
        self, embeddings: list[Any], y: IntArray, curves: bool, metric: str, n_components: Any
    ) -> Scores:
        a, b = (leading_columns(Z, n_components) for Z in embeddings)
        searches = {self.directions[0]: (a, b, y, y, metric)}
        searches[self.directions[1]] = (b, a, y, y, metric)
        scores: Scores = {
            direction: metrics.mean_average_precision(*search, self.interpolation)
            for direction, search in searches.items()
        }
        scores["mean"] = np.mean(list(scores.values()))
        if curves:
            scores["curves"] = {name: self._curves(search) for name, search in searches.items()}
        return scores

    def _curves(self, search: tuple[Any, Any, Any, Any, str]) -> dict[str, Any]:
        """What the paper that uses this mAP draws."""
        if not self.interpolation:
            scopes = np.unique(np.linspace(0, min(len(search[1]), 1000), 21)[1:].clip(1).round())
            curve = metrics.precision_scope_curve(*search, scopes=scopes.astype(int))
            return {"precision_scope": curve}
        per_class = metrics.mean_average_precision_per_class(*search, interpolation="11point")
        return {
            "precision_recall": metrics.interpolated_precision_recall_curve(*search),
            "per_class": (list(per_class), list(per_class.values())),
        }


def baseline_methods(names: Sequence[str], **options: Any) -> dict[str, Method]:
    """Baselines by the papers' names, read by cosine. Options that are lists are validated."""
    own: dict[str, dict[str, Any]] = {
        "GMMFA": {"ridge": [0.1, 1.0]},
        "GMLDA": {"ridge": [0.1, 1.0]},
        "SM": {"estimator": "SemanticMatching", "C": [1.0, 10.0]},
        "SCM": {"estimator": "SemanticCorrelationMatching", "C": [1.0, 10.0]},
    }
    shared = {"preprocessing": "standardize", "n_components": 10} | options
    return {
        name: Method(grid(**({"estimator": name} | shared | own.get(name, {}))), COSINE)
        for name in names
    }
