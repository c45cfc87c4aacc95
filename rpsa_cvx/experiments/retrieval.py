"""What the four retrieval protocols share: scoring both directions, their tables and curves."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from rpsa_cvx import metrics
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.experiments.protocol import Figures, Method, Run, Sample, build, grid
from rpsa_cvx.experiments.result import Panel, Table
from rpsa_cvx.model_selection import PerView
from rpsa_cvx.tuning.validation import Settings

_VALIDATED: dict[str, Settings] = {
    "GMMFA": {"ridge": [0.1, 1.0]},
    "GMLDA": {"ridge": [0.1, 1.0]},
    "SM": {"estimator": "SemanticMatching", "C": [1.0, 10.0]},
    "SCM": {"estimator": "SemanticCorrelationMatching", "C": [1.0, 10.0]},
}


class Retrieval:
    """Some methods' mAPs and curves, as each of the first two views queries the other."""

    def __init__(self, run: Run, methods: dict[str, Method], interpolation: str | None) -> None:
        self.run, self.interpolation = run, interpolation
        case = tuple(run.data.views)[:2]
        self.directions = [f"{view} query" for view in case]
        maps, with_curves = (partial(_measure, interpolation, curves) for curves in (False, True))
        figures = run.compare(methods, with_curves, [case], validate_on=(maps, [case]))
        self.figures = {name: own[case] for name, own in figures.items()}
        run.result.conventions = {
            "score": "mAP over the whole gallery; the items of the query's class are relevant",
            "interpolation": interpolation,
            "ties": "expected",
            "no_relevant": "zero",
        }

    def row(self, name: str) -> dict[str, float]:
        """A method's mAP in each direction and their mean, averaged over the splits."""
        maps = np.mean([split["mAP"] for split in self.figures[name]], axis=0).tolist()
        return self._by_column(*maps, (maps[0] + maps[1]) / 2)

    def table(self, published: dict[str, Any], published_on: str) -> Table:
        """All methods and chance, with a paper's figures if the data is that paper's."""
        y = self.run.data.y[self.run.splits[0].test]
        table = {name: self.row(name) for name in self.figures}
        table["chance"] = self._by_column(*[metrics.chance_level(y, y, self.interpolation)] * 3)
        if self.run.data.name == published_on:
            table |= {f"published {name}": self._by_column(*v) for name, v in published.items()}
        return table

    def curves(self, plot: str, names: Sequence[str] = ()) -> list[Panel]:
        """``"precision_recall"`` or ``"precision_scope"`` in both directions, by default of all."""
        return [
            Panel(
                plot, title, {"curves": {n: self._curve(n, plot, d) for n in names or self.figures}}
            )
            for d, title in enumerate(self.directions)
        ]

    def per_class(self, names: Sequence[str]) -> list[Panel]:
        """The mAP of each class, with the second view as query."""
        classes, curves = self.run.data.class_names, [self._curve(n, "per_class", 1) for n in names]
        scores = [{classes[int(code)]: value for code, value in curve.T} for curve in curves]
        by_name = dict(zip(names, scores, strict=True))
        return [Panel("map_per_class", self.directions[1], {"scores": by_name})]

    def _curve(self, name: str, kind: str, direction: int) -> Any:
        return np.mean([split["curves"][direction][kind] for split in self.figures[name]], axis=0)

    def _by_column(self, *values: float) -> dict[str, float]:
        return dict(zip([*self.directions, "mean"], values, strict=True))


def baseline_methods(names: Sequence[str], **options: Any) -> dict[str, Method]:
    """Baselines by the papers' names, read by cosine. Options that are lists are validated.

    The option ``pca`` is the share of each view's variance to keep before the fit.
    """
    shared = {"preprocessing": "standardize", "n_components": 10} | options
    return {
        name: Method(
            grid(**{"estimator": name} | shared | _VALIDATED.get(name, {})), fit=_after_pca
        )
        for name in names
    }


def _after_pca(settings: Settings, train: Sample) -> Any:
    settings = dict(settings)
    share = settings.pop("pca", None)
    pca = make_pipeline(FunctionTransformer(to_dense), PCA(share, svd_solver="full"))
    return make_pipeline(PerView(pca if share else None), build(settings)).fit(*train.load())


def _measure(
    interpolation: str | None, curves: bool, model: Any, train: Sample, test: Sample
) -> Figures:
    views, y = test.load()
    (a, b), metric = model.transform(views), getattr(model, "metric", "cosine")
    searches = (a, b, y, y, metric), (b, a, y, y, metric)
    maps = [metrics.mean_average_precision(*search, interpolation) for search in searches]
    drawn = [_curves(search, interpolation) for search in searches if curves]
    return {"mAP": maps, "mean": np.mean(maps), "curves": drawn}


def _curves(search: tuple[Any, Any, Any, Any, str], interpolation: str | None) -> dict[str, Any]:
    """What the paper that uses this mAP draws."""
    if not interpolation:
        scopes = np.unique(np.linspace(0, min(len(search[1]), 1000), 21)[1:].clip(1).round())
        return {
            "precision_scope": metrics.precision_scope_curve(*search, scopes=scopes.astype(int))
        }
    per_class = metrics.mean_average_precision_per_class(*search, interpolation="11point")
    return {
        "precision_recall": metrics.interpolated_precision_recall_curve(*search),
        "per_class": (list(per_class), list(per_class.values())),
    }
