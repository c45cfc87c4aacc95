"""What RPSA's estimators share: the settings of a variant, and views with the same features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from rpsa_cvx._utils.checks import Array, TooLargeError, check_choice, check_number
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.comparisons import as_parts
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.estimator import ConvexEstimator, Training
from rpsa_cvx.estimator.features import within_span
from rpsa_cvx.rpsa.operators.span import MAX_ORDER
from rpsa_cvx.rpsa.problem import RPSAProblem


@dataclass(eq=False, repr=False, kw_only=True)
class RPSAEstimator(ConvexEstimator):
    """The base of :class:`RPSA` and :class:`SupervisedRPSA`."""

    loss: Any = "hinge"
    margin: Any = 1.0
    trace_penalty: float = 0.0
    prior: Any = None
    shared_map: bool = False

    @property
    def _starts_from_identity(self) -> bool:
        if isinstance(self.prior, str):
            check_choice(self.prior, "prior, unless a matrix,", ("identity",))
        return isinstance(self.prior, str)

    @property
    def _needs_same_features(self) -> bool:
        check_choice(self.shared_map, "shared_map", (False, True))
        return self._starts_from_identity or self.shared_map

    def _with_offsets(self, training: Training, one_each: bool = False) -> Training:
        """First reduce wide views to their span, outside which A is the prior less any penalty."""
        splits = (
            self._starts_from_identity and self.regularizer is None and self.constraints is None
        )
        if (
            splits
            and self.coordinates is None
            and training.features[0].shape[1] > sum(training.lengths)
        ):
            self._check_order(sum(training.lengths), training)
            penalty = check_number(self.trace_penalty, "trace_penalty") / self._n_maps(training)
            maps, features = within_span(
                training.maps, training.features, max(1 - penalty, 0) ** 0.5
            )
            training = replace(training, maps=maps, features=features)
        return super()._with_offsets(training, self.shared_map)

    def _n_maps(self, training: Training) -> int:
        return 1 if self.shared_map else len(training.features)

    def _check_order(self, width: int, training: Training) -> None:
        if (order := width * self._n_maps(training)) > MAX_ORDER:
            raise TooLargeError(
                f"prior='identity' needs a matrix of order {order:,} here (the limit is "
                f"{MAX_ORDER:,}); reduce the features with coordinates='pca'"
            )

    def _prior(self, training: Training) -> Array | None:
        """The matrix of "no change": every view is embedded as it is, with no offset."""
        if not self._starts_from_identity:
            return self.prior
        width, constants = training.features[0].shape[1], training.maps[0].constants
        self._check_order(width, training)
        extra = 0 if constants is None else len(constants)
        own = linalg.block_diag(np.eye(width - extra), np.zeros((extra, extra)))
        return np.kron(np.ones((self._n_maps(training),) * 2), own)

    def _problem(
        self, training: Training, triplets: Any, pairs: Any, **numbers: Any
    ) -> RPSAProblem:
        features, lengths = training.features, training.lengths
        if self.shared_map and len(features) > 1:  # then all rows are items of one view
            parts = as_parts(triplets, lengths)
            listed = [
                part.to_triplets() if isinstance(part, AllTriplets) else part for part in parts
            ]
            triplets = [part.in_one_view(lengths) for part in listed]
            pairs = Pairs.coerce(pairs, lengths).in_one_view(lengths)
            features = [
                (sparse.vstack if any(map(sparse.issparse, features)) else np.vstack)(features)
            ]
        numbers |= {"margin": self.margin, "trace_penalty": self.trace_penalty}
        return RPSAProblem(
            features, triplets, pairs, prior=self._prior(training), **self._terms() | numbers
        )
