"""A learning task, and its folds. A fold holds out what will be new when the model is used."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rpsa_cvx import metrics
from rpsa_cvx._utils.checks import Array, check_choice, check_count
from rpsa_cvx.baselines import NoLearning
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.items import Items
from rpsa_cvx.data.labels import Labels
from rpsa_cvx.data.study import Study, match
from rpsa_cvx.data.views import unpack_views
from rpsa_cvx.estimator import CommonSpaceEstimator, Training
from rpsa_cvx.estimator.graded import is_graded, measurement_correlation, rating_correlation
from rpsa_cvx.estimator.scoring import mean_over_directions
from rpsa_cvx.lcfs.estimator import LCFS
from rpsa_cvx.model_selection import TripletKFold
from rpsa_cvx.model_selection.splitters import EVERY_FOLD, item_folds, staying_rows
from rpsa_cvx.rpsa.estimator.from_triplets import RPSA, given_supervision

HOLD_OUTS = ("items", "classes", "triplets")
_RACING_FOLD = 100  # items or new classes
_FEWEST_TRIPLETS = 20  # to test on, in a fold that holds out items


@dataclass(frozen=True, eq=False)
class Task:
    """Matched rows with their labels, or with triplets and pairs that count within those rows."""

    study: Study
    measure: Any = None
    new_classes: int = 0  # how many there are in all, if whole classes are held out
    held_views: Any = None  # those whose items will be new, if not all views'
    memory: dict[str, Any] = field(default_factory=dict, init=False)  # of its last features

    @classmethod
    def of(cls, settings: Any, views: Any, y: Any, sample_weight: Any = None, **given: Any) -> Self:
        """From the arguments of ``fit``. ``settings`` is a self-tuning estimator."""
        if not (settings.measure in (None, "fusion") or callable(settings.measure)):
            raise ValueError(f"measure must be a function or 'fusion', got {settings.measure!r}")
        held_views = None if isinstance(settings.hold_out, str) else settings.hold_out
        if given.get("triplets") is None and getattr(views, "triplets", None) is None:
            if any(part is not None for part in given.values()):
                raise ValueError(
                    "pairs and weights go with triplets; plain pairs need only the views"
                )
            options = {"unmatched": settings.unmatched, "unlabeled": settings.unlabeled}
            study = match(views, y, sample_weight, **options, targets=settings.targets)
            if study.y is None and (len(study.rows) == 1 or not study.paired):
                raise ValueError("give labels, triplets, or paired views to match with each other")
            if settings.measure == "fusion" and (study.y is None or not study.paired):
                raise ValueError("measure='fusion' needs paired views and their labels")
            if held_views is not None and study.paired:
                raise ValueError("hold_out names views, but paired views lose their items together")
            if study.is_measured and settings.measure is not None:
                raise ValueError("measure goes with classes; measurements have a rank correlation")
            if study.is_measured:  # and stays so in a fold whose own numbers happen to be whole
                study = replace(study, read_as="values")
            return cls(study, measure=settings.measure, held_views=held_views)
        if sample_weight is not None:
            raise ValueError("sample_weight goes with labels; give triplets their own weights")
        supervision = given_supervision(views, settings.unmatched, **given)
        if is_graded(ratings := supervision["triplets"]):
            if supervision["weights"] is not None or settings.hold_out == "triplets":
                raise ValueError("graded triplets take no weights, and are held out by item")
            items = Items(views, pairs=supervision["pairs"])
            ratings.check_lengths(items.lengths)
            return cls._of_items(items, [ratings.anchors[0].gallery_view], ratings)
        items = Items(views, triplets=supervision["triplets"], pairs=supervision["pairs"])
        if supervision["weights"] is not None:
            (only,) = items.comparisons
            items.triplets = type(only)(
                **only._per_row() | {"weights": only.weights * supervision["weights"]}
            )
        return cls._of_items(items, held_views)

    @classmethod
    def _of_items(cls, items: Items, held_views: Any, ratings: Any = None) -> Self:
        study = match([np.arange(n) for n in items.lengths], paired=False)
        supervision = {"triplets": ratings or items.triplets, "pairs": items.pairs, "weights": None}
        return cls(replace(study, views=items, given=supervision), held_views=held_views)

    @cached_property
    def kind(self) -> str:
        """What there is to learn from. Labels that hardly recur within a view are ``"pairs"``."""
        if self.study.given:
            return "ratings" if is_graded(self.study.given["triplets"]) else "triplets"
        if self.study.is_measured:
            return "measurements"
        labels = self.study.keep(~self.staying()).only_labeled().labels()
        few = any(not y.multiple and 2 * len(np.unique(y.codes)) > len(y) for y in labels if len(y))
        return "pairs" if few else "classes"

    @cached_property
    def _labels(self) -> list[Labels]:
        return self.study.labels()

    @property
    def views(self) -> list[Any]:
        """The rows that are used."""
        return self.study.take(unpack_views(self.study.views)[0])

    @property
    def n_items(self) -> int:
        """The most rows in a view."""
        return max(map(len, self.study.rows))

    @property
    def n_units(self) -> int:
        """The independent things that a score is the mean of: items, or new classes."""
        return (
            len(np.unique(self.study.labels()[0].codes, axis=0))
            if self.new_classes
            else self.n_items
        )

    @property
    def can_race(self) -> bool:
        """Whether a score on these rows alone is enough to drop the settings that trail."""
        return self.kind == "classes" and self.n_units >= _RACING_FOLD

    def reader(self, **settings: Any) -> Any:
        """An estimator that can read coordinates off this kind of supervision."""
        if self.study.is_measured:
            return LCFS(**settings, targets="values")
        return (RPSA if self.study.given else NoLearning)(**settings)

    def prepare(self, model: CommonSpaceEstimator) -> Training:
        """The training set in a model's features."""
        return model._prepare(self.study)

    def score(self, embeddings: Sequence[Array], metric: str) -> float:
        """A rank correlation, the weighted accuracy on triplets, or else the mean measure."""
        if self.kind == "ratings":
            return rating_correlation(embeddings, self.study.given["triplets"], metric)
        if self.study.is_measured:
            return measurement_correlation(embeddings, self.study, metric)
        if self.study.given:
            return metrics.triplet_accuracy(
                list(embeddings), self.study.given["triplets"], metric, weighted=True
            )
        labels = self._labels
        if self.measure == "fusion":
            embeddings, labels = [self.study.fused(embeddings)], [self.study.item_labels()]
        measure = self.measure if callable(self.measure) else metrics.mean_average_precision
        return mean_over_directions(measure, embeddings, labels, metric=metric)

    def folds(
        self, n_splits: int, hold_out: Any, seed: int, most: int | None = None
    ) -> list[tuple[Self, Self]]:
        """Each fold's task to train on and to test on, among at most ``most`` items a view."""
        hold_out = hold_out if isinstance(hold_out, str) else "items"
        check_choice(hold_out, "hold_out, unless a list of views,", HOLD_OUTS)
        if hold_out not in ("items", "classes" if self.kind == "pairs" else self.kind):
            raise ValueError(f"hold_out={hold_out!r} needs {hold_out}, and there are none")
        rng = np.random.default_rng(check_count(seed, "random_state", minimum=0))
        if self.study.given:
            return self._triplet_folds(n_splits, hold_out, rng)
        fold_of = self._fold_of_items(
            n_splits, hold_out == "classes" or self.kind == "pairs", rng, most
        )
        task = self
        if hold_out == "classes" and self.kind == "classes":
            task = replace(self, new_classes=len(self.study.labels()[0].classes))
        used, staying = fold_of != -1, fold_of == EVERY_FOLD
        return [
            (task._keep(used & (fold_of != f)), task._keep(staying | (fold_of == f), to_test=True))
            for f in range(n_splits)
        ]

    def staying(self) -> NDArray[np.bool_]:
        """The items that no fold holds out. A paired item is more than its row of one view."""
        study = self.study
        if study.paired:
            return np.zeros(len(study.labeled), dtype=bool)
        stays = staying_rows(study.views, self.held_views)
        return np.concatenate([own[rows] for own, rows in zip(stays, study.rows, strict=True)])

    def _keep(self, kept: NDArray[np.bool_], to_test: bool = False) -> Self:
        study = self.study.keep(kept)
        return replace(self, study=study.only_labeled() if to_test else study)

    def _fold_of_items(self, n_splits: int, whole_classes: bool, rng: Any, most: int | None) -> Any:
        """Each item's fold, or -1 to leave it out. Items are dealt out class by class."""
        study = self.study
        classes = np.zeros(len(study.labeled), dtype=np.intp)
        for items, y in (
            () if self.study.is_measured else zip(study.items, study.labels(), strict=True)
        ):
            classes[items] = (
                np.unique(y.codes, axis=0, return_inverse=True)[1].ravel()
                if y.multiple
                else y.codes
            )
        share = min(1.0, (most or np.inf) / self.n_items)
        if whole_classes:
            present, classes = np.unique(classes, return_inverse=True)
            if len(present) < 2 * n_splits:
                raise ValueError(
                    f"{n_splits} folds need {2 * n_splits} classes or pairs, and there are "
                    f"{len(present)}"
                )
            places = rng.permutation(len(present))
            return np.where(
                places < max(share * len(present), 2 * n_splits), places % n_splits, -1
            )[classes]
        staying = self.staying()
        if staying.all() or any(0 < (~staying[own]).sum() < 2 * n_splits for own in study.items):
            raise ValueError(f"{n_splits} folds need {2 * n_splits} rows to hold out of a view")
        view = study.present.argmax(axis=1) if not study.paired else np.zeros_like(classes)
        order = np.lexsort((rng.random(len(classes)), np.where(study.labeled, classes, -1), view))
        dealt = np.where(rng.random(len(classes)) < share, np.argsort(order) % n_splits, -1)
        return np.where(staying, EVERY_FOLD, dealt)

    def _triplet_folds(self, n_splits: int, hold_out: str, rng: Any) -> list[tuple[Self, Self]]:
        items: Items = self.study.views
        seed = int(rng.integers(2**31))
        splits = TripletKFold(n_splits, random_state=seed).split(items)
        if hold_out == "items":  # views of one length lose the same rows, which may be one item's
            dealt = [
                np.random.default_rng(seed).permutation(len(order))[np.argsort(order)] % n_splits
                for order in items.order
            ]
            splits = item_folds(items, dealt, staying_rows(items, self.held_views), n_splits)
        folds = [(self._of_chosen(train), self._of_chosen(test)) for train, test in splits]
        tested = sum(len(part) for _, test in folds for part in test.study.views.comparisons)
        if self.kind == "triplets" and hold_out == "items" and tested < _FEWEST_TRIPLETS * n_splits:
            raise ValueError(
                "too few triplets lie wholly among the held-out items to choose by; if the model "
                "is for further judgements of these same items, use hold_out='triplets'"
            )
        return folds

    def _of_chosen(self, chosen: Any) -> Self:
        """The task on some items, which are numbered through the views."""
        items, ratings = self.study.views, None
        if self.kind == "ratings":
            block = (whole := self.study.given["triplets"]).anchors[0]
            rated = np.isin(self.study.items[block.gallery_view], chosen)
            ratings = AllTriplets.graded(whole.grades(block).T[rated], block[:2], block.rows.start)
        return self._of_items(items[chosen], self.held_views, ratings)
