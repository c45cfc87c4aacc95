"""The feature maps of all views: scaling, then a kernel, then coordinates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_number
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import Matrix, to_dense
from rpsa_cvx.estimator.coordinates import (
    Axes,
    canonical_directions,
    class_directions,
    class_probabilities,
)
from rpsa_cvx.estimator.kernels import KernelMap
from rpsa_cvx.estimator.preprocessing import (
    FeatureMap,
    check_centred_size,
    per_view,
    with_constants,
)
from rpsa_cvx.estimator.relevance import Links, Relevance, SharedLabels

COORDINATES = (None, "pca", "canonical", "classes")
SUPERVISED = ("canonical", "classes")  # these mean the same in every view
MAP_SETTINGS = ("preprocessing", "kernel", "kernel_width", "n_landmarks")


@dataclass(eq=False, repr=False, kw_only=True)
class FeatureSettings:
    """What makes features of views. :class:`CommonSpaceEstimator` describes each setting."""

    preprocessing: Any
    kernel: Any
    kernel_width: Any
    n_landmarks: Any
    random_state: Any
    coordinates: str | None
    n_coordinates: Any
    coordinate_ridge: float
    coordinate_power: Any

    @classmethod
    def of(cls, estimator: object) -> Self:
        """The settings among an estimator's parameters."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def learn(
        self, views: Sequence[Matrix], names: Sequence[str], study: Study, alike: bool
    ) -> tuple[list[FeatureMap], list[Matrix]]:
        """Learn the maps that the settings ask for, and return them with the features.

        Parameters
        ----------
        study : Study
            Read only for canonical or class coordinates.
        alike : bool
            A feature must mean the same in every view. Canonical coordinates see to that. Without
            them, the views must have the same columns, and get one kernel and one set of axes.
        """
        check_choice(self.coordinates, "coordinates", COORDINATES)
        together = alike and self.coordinates not in SUPERVISED
        maps, features = self.scale_and_map(views, names, together)
        if self.coordinates is None:
            return maps, features
        axes = self.principal_axes(_drained(features), len(views), together)
        directions = self._directions(axes, study, together)
        softmax = self.coordinates == "classes"
        maps = [
            replace(own_map, coordinates=np.ascontiguousarray(own.basis @ W), softmax=softmax)
            for own_map, own, W in zip(maps, axes, directions, strict=True)
        ]
        features = [own.scores @ W for own, W in zip(_drained(axes), directions, strict=True)]
        return maps, [class_probabilities(X) if softmax else X for X in features]

    def scale_and_map(
        self, views: Sequence[Matrix], names: Sequence[str], together: bool
    ) -> tuple[list[FeatureMap], list[Matrix]]:
        """The steps before any coordinates. If there will be some, sparse rows stay sparse."""
        how, kernels, widths, counts = (
            per_view(getattr(self, setting), setting, len(views)) for setting in MAP_SETTINGS
        )
        for name, width, count in zip(names, widths, counts, strict=True):
            check_number(width, f"the kernel_width of {name}", positive=True)
            check_count(count, f"the n_landmarks of {name}")
        reduced = self.coordinates is not None
        if reduced:  # coordinates are of centred features
            how = [own or "center" for own in how]
        else:
            check_centred_size([X for v, X in enumerate(views) if how[v] and kernels[v] is None])
        if together:
            _check_alike(views, names, kernels, widths, counts)
        maps = [
            FeatureMap.start(X, names[v], how[v], kernels[v], together) for v, X in enumerate(views)
        ]

        def kernel_of(v: int, X: Matrix, **scale: Any) -> KernelMap:
            settings = kernels[v], widths[v], counts[v], self.random_state, names[v]
            return KernelMap.learn(X, *settings, **scale)

        shared = None
        if together and kernels[0] is not None:
            check_centred_size([X for X, own in zip(views, maps, strict=True) if own.before])
            rows = [own.scaled(X, name) for own, X, name in zip(maps, views, names, strict=True)]
            stack = (
                sparse.vstack(rows, "csr") if any(map(sparse.issparse, rows)) else np.vstack(rows)
            )
            shared = kernel_of(0, stack)
        features = []
        for v, (X, name, own) in enumerate(zip(views, names, maps, strict=True)):
            if kernels[v] is None:
                features.append(own.scaled(X, name, keep_sparse=reduced))
                continue
            kernel = shared or kernel_of(v, X, scale=partial(own.scaled, name=name))
            maps[v], mapped = own.with_kernel(kernel, X, name, how[v])
            features.append(mapped)
        return maps, features

    def principal_axes(
        self, features: Iterable[Matrix], n_views: int, together: bool
    ) -> list[Axes]:
        """Each view's principal axes, or one set for all of them."""
        counts = self._counts(n_views)
        if not together:
            return [Axes.learn([X], count) for X, count in zip(features, counts, strict=True)]
        features = list(features)
        axes = Axes.learn(features, max(counts))
        starts = np.cumsum([X.shape[0] for X in features])[:-1]
        return [replace(axes, scores=part) for part in np.split(axes.scores, starts)]

    def _directions(self, axes: Sequence[Axes], study: Study, together: bool) -> list[Array]:
        """The coordinates that the settings ask for, as a matrix on each view's axes."""
        counts = self._counts(len(axes))
        if self.coordinates == "pca":
            counts = [max(counts)] * len(axes) if together else counts
            sizes = [len(own.variances) for own in axes]
            return [
                np.eye(size, min(size, count)) for size, count in zip(sizes, counts, strict=True)
            ]
        ridge = check_number(self.coordinate_ridge, "coordinate_ridge", positive=True)
        if self.coordinates == "classes":
            return class_directions(axes, relevance_of(study), [ridge])[0]
        relevant, power = relevance_of(study), self.coordinate_power
        if isinstance(power, str) and power == "auto":
            power = usual_power(relevant)
        power = check_number(power, "coordinate_power, unless 'auto',")
        return canonical_directions(axes, relevant, ridge, [power], max(counts))[0]

    def _counts(self, n_views: int) -> list[int]:
        counts = per_view(self.n_coordinates, "n_coordinates", n_views)
        return [check_count(count, "n_coordinates") for count in counts]


def with_offsets(
    maps: Sequence[FeatureMap], features: Sequence[Matrix], one_each: bool
) -> tuple[list[FeatureMap], list[Matrix]]:
    """Append a constant feature. Views that share one map need ``one_each`` to differ at all."""
    constants = np.eye(len(maps)) if one_each else np.ones((len(maps), 1))
    return (
        [replace(own, constants=row) for own, row in zip(maps, constants, strict=True)],
        [with_constants(X, row) for X, row in zip(features, constants, strict=True)],
    )


def within_span(
    maps: Sequence[FeatureMap], features: Sequence[Matrix], untouched: float
) -> tuple[list[FeatureMap], list[Matrix]]:
    """Views with the same features, in one orthonormal basis of all their rows."""
    rows = [to_dense(X) for X in features]
    basis = np.ascontiguousarray(linalg.orth(np.vstack(rows).T))
    if not basis.size:
        basis = np.eye(len(basis), 1)
    return [replace(own, coordinates=basis, untouched=untouched) for own in maps], [
        X @ basis for X in rows
    ]


def relevance_of(study: Study) -> Relevance:
    """Which items belong together: by any triplets and pairs, or else by their labels."""
    if study.is_measured and study.values is not None:
        return SharedLabels([study.values[items] for items in study.items])
    if not study.given:
        return SharedLabels.of(study.labels())
    lengths, weights = [len(rows) for rows in study.rows], study.given["weights"]
    given = Comparisons.of(study.given["triplets"], lengths)
    if given.unlisted is not None and given.unlisted.labels is not None:
        labels = zip(given.unlisted.labels, study.rows, strict=True)
        return SharedLabels.of([own[rows] for own, rows in labels])
    given, pairs = given.listed(), Pairs.coerce(study.given["pairs"], lengths)
    weights = given.weights * (1 if weights is None else np.asarray(weights))
    place = np.concatenate(
        [items[np.argsort(rows)] for items, rows in zip(study.items, study.rows, strict=True)]
    )
    couples = (given.near, weights), (given.far, -weights), (pairs.indices(lengths), pairs.weights)
    return Links.of([(place[items], signed) for items, signed in couples], sum(lengths))


def usual_power(relevance: Relevance) -> float:
    """What ``coordinate_power="auto"`` stands for."""
    return 0.5 if relevance.has_classes else 1.0


def _drained(parts: list[Any]) -> Iterator[Any]:
    """Empty a list one part at a time, so that a view's copy is freed as soon as it is used."""
    while parts:
        yield parts.pop(0)


def _check_alike(views: Sequence[Matrix], names: Sequence[str], *settings: list[Any]) -> None:
    for X, name in zip(views, names, strict=True):
        if X.shape[1] != views[0].shape[1]:
            raise ValueError(
                f"{names[0]} has {views[0].shape[1]} columns and {name} has {X.shape[1]}, but "
                "prior='identity', shared_map=True and NoLearning need the same features in "
                "every view; coordinates='canonical' gives any views the same features"
            )
    for setting, values in zip(MAP_SETTINGS[1:], settings, strict=True):
        if any(value != values[0] for value in values):
            raise ValueError(f"views with the same features need one {setting}, got {values}")
