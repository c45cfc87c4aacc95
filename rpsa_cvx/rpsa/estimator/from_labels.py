"""RPSA from class labels or plain pairs, with the triplets and pairs that it makes of them."""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import check_choice, check_count, check_number
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.labels import Labels, labels_through
from rpsa_cvx.data.study import Study
from rpsa_cvx.data.supervision import draw_triplets, neighbor_pairs, neighbor_triplets
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import Matrix
from rpsa_cvx.estimator import Training
from rpsa_cvx.estimator.preprocessing import total_variance
from rpsa_cvx.estimator.scoring import directions
from rpsa_cvx.model.losses import Hinge, Softmax, check_loss, single_loss
from rpsa_cvx.rpsa.estimator.base import RPSAEstimator
from rpsa_cvx.rpsa.problem import RPSAProblem

AUTO_MAX_DISTANCES = 30_000_000
AUTO_SAMPLE_SIZE = 1_000_000
SOFTMAX_ALL_UP_TO, SOFTMAX_BLOCK_SIZE = 2048, 512  # rows a view


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedRPSA(RPSAEstimator):
    """RPSA from class labels, or from plain pairs. It makes its own triplets and pairs.

    Its defaults are a starting point. :class:`RPSACV` chooses its settings, and usually does
    better.

    It also takes the parameters of :class:`~rpsa_cvx.estimator.CommonSpaceEstimator` and
    :class:`~rpsa_cvx.estimator.ConvexEstimator`.

    Parameters
    ----------
    triplets : "auto", "all", int, or four integers
        ``"all"`` is :class:`AllTriplets`, an integer the size of a uniform sample of them, and
        four integers a structure of Table 1. ``"auto"`` is all of them up to 30 million
        anchor-to-item distances, and above that a sample of a million. For weights, a shared map,
        or a loss other than the hinges, ``"auto"`` lists them, sampling if there are over a
        million.
    pairs : "auto", None, or three integers
        A structure of Table 2. ``"auto"`` is (1, 0, 0) for paired views, and no pairs for one
        view or for labels given per view.
    type_weights : four numbers, optional
        The weight of each type of triplet in a structure.
    C : float
        Scales both automatic gammas: the larger, the closer the fit to the training labels.
    gamma1, gamma2 : "auto" or float
        ``"auto"`` is ``C n / K`` and ``0.01 C / P``, for n items a view, triplets of total weight
        K, and P couples of views. Both are divided by the square of the features' variance, which
        standardising makes 1.
    loss, margin, trace_penalty, prior, shared_map
        As for :class:`RPSA`. The loss may also be ``"softmax"``, which suits many pairs. It sets
        each row against a whole view, or past 2,048 rows against a fixed block of 512. Its
        automatic gammas are ``C / 5`` for two views, and 0.

    Examples
    --------
    >>> views, y = [[[0.0], [0.2], [1.0], [1.1]], [[9.0], [8.0], [2.0], [1.0]]], [0, 0, 1, 1]
    >>> SupervisedRPSA().fit(views, y).score(views, y)
    1.0
    """

    triplets: Any = "auto"
    pairs: Any = "auto"
    type_weights: Any = None
    C: float = 10.0
    gamma1: float | str = "auto"
    gamma2: float | str = "auto"
    tol: float = 1e-3

    def formulate(self, training: Training) -> RPSAProblem:
        """Eq. 8 on triplets and pairs from the labels. Each has its items' weights multiplied."""
        study, features, labels = training.study, training.features, training.labels
        if isinstance(single_loss(self.loss), Softmax):
            return self._softmax_problem(training)
        triplets = self._make_triplets(features, labels, study.weights is not None)
        pairs, n = self._make_pairs(training), np.mean(training.lengths)
        if study.weights is not None:
            weights = study.weights[np.concatenate(study.items)]
            n, lengths = weights.sum() / len(features), training.lengths
            products = weights[triplets.indices(lengths)].prod(axis=1)
            if self._has_structure:  # a neighbour's copies count as one
                products = weights[triplets.indices(lengths)[:, 0]]
            triplets = Triplets(triplets.rows, triplets.views, triplets.weights * products)
            pairs = Pairs(pairs.rows, pairs.views, weights[pairs.indices(lengths)[:, 0]])
        total = triplets.count if isinstance(triplets, AllTriplets) else triplets.weights.sum()
        if not total:
            raise ValueError(
                "the labels give no triplets: an item needs one item of its own class and one of "
                f"another to compare (y has {len(labels[0].classes)} class(es))"
            )
        C, couples = check_number(self.C, "C", positive=True), max(comb(len(features), 2), 1)
        gamma1 = _gamma(self.gamma1, "gamma1", C * n / total, features)
        gamma2 = _gamma(self.gamma2, "gamma2", 0.01 * C / couples, features)
        y = None
        if study.y is not None:
            known = study.item_labels().among(study.labeled)
            y = labels_through([known[items] for items in study.items])
        return self._problem(training, triplets, pairs, gamma1=gamma1, gamma2=gamma2, y=y)

    def _softmax_problem(self, training: Training) -> RPSAProblem:
        """One loss an anchor. It pulls relevant items together, so gamma2 is 0 by default."""
        if (
            training.study.weights is not None
            or self.shared_map
            or not isinstance(self.triplets, str)
        ):
            raise ValueError(
                "the softmax loss takes no weights, no shared map, and no choice of triplets"
            )
        check_choice(self.triplets, "triplets", ("auto", "all"))
        loss, lengths = check_loss(self.loss), training.lengths
        is_long = self.triplets == "auto" and max(lengths) > SOFTMAX_ALL_UP_TO
        if is_long and loss.terms == (Softmax(),):
            loss = loss.weights[0] * Softmax(SOFTMAX_BLOCK_SIZE)
        per_anchor = check_number(self.C, "C", positive=True) * 0.4 / len(directions(len(lengths)))
        gamma1 = _gamma(self.gamma1, "gamma1", per_anchor, training.features)
        gamma2 = _gamma(self.gamma2, "gamma2", 0.0, training.features)
        pairs = self._make_pairs(training) if gamma2 else None
        return self._problem(
            training, AllTriplets(training.labels), pairs, gamma1=gamma1, gamma2=gamma2, loss=loss
        )

    def _check_labels(self, study: Study) -> None:
        super()._check_labels(study)
        if study.y is None and (len(study.rows) == 1 or not study.paired):
            raise ValueError(
                "y is required, unless there are paired views to match with each other"
            )

    def _usable(self, study: Study) -> Study:
        """An unlabelled row with no counterpart could only be a false negative."""
        return super()._usable(
            study.keep(study.labeled | (study.present.sum(axis=1) > 1) | (study.y is None))
        )

    @property
    def _has_structure(self) -> bool:
        return isinstance(self.triplets, tuple | list) or getattr(self.triplets, "ndim", 0) == 1

    def _make_triplets(self, features: list[Matrix], labels: list[Labels], weighted: bool) -> Any:
        if self._has_structure:
            weights = (1, 1, 1, 1) if self.type_weights is None else self.type_weights
            return neighbor_triplets(features, labels, self.triplets, weights)
        if self.type_weights is not None:
            raise ValueError(
                f"type_weights needs a structure of four counts, got triplets={self.triplets!r}"
            )
        if isinstance(self.triplets, int | np.integer):
            size = check_count(self.triplets, "triplets")
            return draw_triplets(labels, size, self.random_state)
        if not isinstance(self.triplets, str) or self.triplets not in ("auto", "all"):
            hint = "; RPSA takes a list" if isinstance(self.triplets, Triplets | np.ndarray) else ""
            raise ValueError(
                "triplets must be 'auto', 'all', a sample size or a structure of four counts, "
                f"got {self.triplets!r}{hint}"
            )
        n_distances = sum(len(labels[q]) * len(labels[g]) for q, g in directions(len(labels)))
        if self.triplets == "all" or n_distances <= AUTO_MAX_DISTANCES:
            everything = AllTriplets(labels)
            can_sweep = isinstance(single_loss(self.loss), Hinge)
            if can_sweep and not (weighted or self.shared_map):
                return everything
            if self.triplets == "all" or everything.count <= AUTO_SAMPLE_SIZE:
                return everything.to_triplets()
        return draw_triplets(labels, AUTO_SAMPLE_SIZE, self.random_state)

    def _make_pairs(self, training: Training) -> Pairs:
        if self.pairs is not None and not isinstance(self.pairs, str):
            return neighbor_pairs(training.features, training.labels, self.pairs)
        check_choice(self.pairs, "pairs, unless a structure of three counts,", ("auto", None))
        couples = combinations(range(len(training.features)), 2) if self.pairs else ()
        return Pairs.join(
            [Pairs(training.study.shared_rows(*couple), couple) for couple in couples]
        )


def _gamma(value: Any, name: str, standard: float, features: list[Matrix]) -> float:
    """A given gamma, or for "auto" the one for standardised features, in these features' units."""
    if not (isinstance(value, str) and value == "auto"):
        return check_number(value, name)
    variances = [total_variance(X) or 1.0 for X in features]
    for v, variance in enumerate(variances):
        if not 1e-100 < variance < 1e100:
            raise ValueError(
                f"view {v} has a variance of {variance:.1e}, too far from 1 for {name}='auto' in "
                "float64; use preprocessing='standardize'"
            )
    # Features s times as large need A / s^2, whose squared norm is s^4 times as small.
    return float(standard * np.exp(-2 * np.log(variances).mean()))
