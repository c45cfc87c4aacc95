"""RPSA as scikit-learn estimators: from a user's triplets, or from labels."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import check_choice, check_count, check_number
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.items import Items
from rpsa_cvx.data.labels import Labels, is_per_view, labels_per_view
from rpsa_cvx.data.supervision import neighbor_pairs, neighbor_triplets, random_triplets
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import Matrix, Views
from rpsa_cvx.estimator import ConvexEstimator
from rpsa_cvx.estimator.preprocessing import total_variance
from rpsa_cvx.rpsa.problem import RPSAProblem
from rpsa_cvx.terms.losses import Hinge, check_loss

AUTO_MAX_DISTANCES = 30_000_000
AUTO_SAMPLE_SIZE = 1_000_000


@dataclass(eq=False, repr=False, kw_only=True)
class _RPSAEstimator(ConvexEstimator):
    loss: Any = "hinge"
    margin: Any = 1.0
    trace_penalty: float = 0.0
    prior: Any = None

    def _variants(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in ("margin", "trace_penalty", "prior")}
        return numbers | self._terms()


@dataclass(eq=False, repr=False, kw_only=True)
class RPSA(_RPSAEstimator):
    """Relatively-paired space analysis from given triplets and pairs (Eq. 8).

    It also takes the parameters of :class:`~rpsa_cvx.estimator.CommonSpaceEstimator` and
    :class:`~rpsa_cvx.estimator.ConvexEstimator`.

    Parameters
    ----------
    gamma1, gamma2 : float
        The weights of the triplets' loss and of the pairs' squared distances.
    loss : "hinge", "squared_hinge", "logistic", SmoothLoss or a function of cvxpy expressions
    margin, trace_penalty, prior
        As for :class:`RPSAProblem`. The prior is a matrix on the preprocessed features.

    Examples
    --------
    >>> views = [[[0.0], [1.0]], [[5.0], [3.0]]]
    >>> model = RPSA(n_components=1).fit(views, triplets=Triplets([[0, 0, 1], [1, 1, 0]]))
    >>> model.retrieve(views[0], views[1], 0, 1, k=1)[0].tolist()
    [[0], [1]]
    """

    gamma1: float = 1.0
    gamma2: float = 1.0

    def fit(
        self,
        views: Any,
        y: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        weights: Any = None,
    ) -> Self:
        """Learn the common space.

        Parameters
        ----------
        views : list or dict of arrays of shape (n_v, d_v), Views, or Items with their triplets
        y
            Ignored; labels are only for scoring.
        triplets, pairs, weights
            As for :class:`RPSAProblem`.
        """
        return self._fit(views, None, **_supervision(views, triplets, pairs, weights))

    def make_problem(
        self,
        views: Any,
        y: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        weights: Any = None,
    ) -> RPSAProblem:
        """Return the unsolved problem that ``fit`` would state for the same arguments."""
        supervision = _supervision(views, triplets, pairs, weights)
        return self._problem(self._preprocess(views)[1], None, **supervision)

    def _problem(self, features: list[Matrix], y: Any, **supervision: Any) -> RPSAProblem:
        return RPSAProblem(
            features, gamma1=self.gamma1, gamma2=self.gamma2, **supervision, **self._variants()
        )


def _supervision(views: Any, triplets: Any, pairs: Any, weights: Any) -> dict[str, Any]:
    given = any(part is not None for part in (triplets, pairs, weights))
    if given and isinstance(views, Views) and views.is_fold:
        raise ValueError(
            "scikit-learn chose the rows of these views, so triplets given beside them may "
            "point at other items; split Items(views, triplets=...), which renumbers them, or "
            "pass views.arrays if they do count within these rows"
        )
    if isinstance(views, Items):
        triplets = views.triplets if triplets is None else triplets
        pairs = views.pairs if pairs is None else pairs
    if triplets is None:
        raise ValueError("RPSA needs triplets=...; SupervisedRPSA makes them from labels")
    return {"triplets": triplets, "pairs": pairs, "weights": weights}


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedRPSA(_RPSAEstimator):
    """RPSA from class labels. It makes its own triplets and pairs, and needs no tuning.

    It also takes the parameters of :class:`~rpsa_cvx.estimator.CommonSpaceEstimator` and
    :class:`~rpsa_cvx.estimator.ConvexEstimator`.

    Parameters
    ----------
    triplets : "auto", "all", int, or four integers
        ``"all"`` is :class:`AllTriplets`, an integer the size of a uniform sample of them, and
        four integers a structure of Table 1. ``"auto"`` is all of them up to 30 million
        anchor-to-item distances, and above that a sample of a million. For a solver or a loss
        that needs a list, ``"auto"`` lists them, sampling if there are over a million.
    pairs : "auto", None, or three integers
        A structure of Table 2. ``"auto"`` is (1, 0, 0) for paired views, and no pairs for one
        view or for labels given per view.
    type_weights : four numbers, optional
        The weight of each type of triplet in a structure.
    C : float
        Scales both automatic gammas: the larger, the closer the fit to the training labels.
    gamma1, gamma2 : "auto" or float
        ``"auto"`` is ``C n / K`` and ``0.01 C``, for n items a view and triplets of total weight
        K. Both are divided by the square of the features' variance, which standardising makes 1.
    loss, margin, trace_penalty, prior
        As for :class:`RPSA`.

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

    def _problem(self, features: list[Matrix], y: Any, **supervision: Any) -> RPSAProblem:
        lengths = [X.shape[0] for X in features]
        labels = labels_per_view(y, lengths)
        triplets = self._make_triplets(features, labels)
        total = triplets.count if isinstance(triplets, AllTriplets) else triplets.weights.sum()
        if not total:
            raise ValueError(
                "the labels give no triplets: an item needs one item of its own class and one of "
                f"another to compare (y has {len(labels[0].classes)} class(es))"
            )
        pairs = self._make_pairs(features, labels, paired=not is_per_view(y, lengths))
        C = check_number(self.C, "C", positive=True)
        gamma1 = _gamma(self.gamma1, "gamma1", C * np.mean(lengths) / total, features)
        gamma2 = _gamma(self.gamma2, "gamma2", 0.01 * C, features)
        return RPSAProblem(features, triplets, pairs, gamma1, gamma2, **self._variants())

    def _make_triplets(self, features: list[Matrix], labels: list[Labels]) -> Any:
        if isinstance(self.triplets, tuple | list) or getattr(self.triplets, "ndim", 0) == 1:
            weights = (1, 1, 1, 1) if self.type_weights is None else self.type_weights
            return neighbor_triplets(features, labels, self.triplets, weights)
        if self.type_weights is not None:
            raise ValueError(
                f"type_weights needs a structure of four counts, got triplets={self.triplets!r}"
            )
        if isinstance(self.triplets, int | np.integer):
            size = check_count(self.triplets, "triplets")
            return random_triplets(labels, size, self.random_state)
        if not isinstance(self.triplets, str) or self.triplets not in ("auto", "all"):
            hint = "; RPSA takes a list" if isinstance(self.triplets, Triplets | np.ndarray) else ""
            raise ValueError(
                "triplets must be 'auto', 'all', a sample size or a structure of four counts, "
                f"got {self.triplets!r}{hint}"
            )
        directions = list(permutations(labels, 2)) or [(labels[0], labels[0])]
        n_distances = sum(len(anchors) * len(gallery) for anchors, gallery in directions)
        if self.triplets == "all" or n_distances <= AUTO_MAX_DISTANCES:
            everything = AllTriplets(labels)
            if not self._needs_list():
                return everything
            if self.triplets == "all" or everything.count <= AUTO_SAMPLE_SIZE:
                return everything.to_triplets()
        return random_triplets(labels, AUTO_SAMPLE_SIZE, self.random_state)

    def _needs_list(self) -> bool:
        """Algorithm 1, the oracles and the smooth losses cannot work from sweeps."""
        solver = getattr(self.solver, "name", self.solver)
        sweeps = solver in ("auto", "proximal", "cutting-plane", "splitting")
        return not (sweeps and isinstance(check_loss(self.loss), Hinge))

    def _make_pairs(
        self, features: list[Matrix], labels: list[Labels], paired: bool
    ) -> Pairs | None:
        if self.pairs is not None and not isinstance(self.pairs, str):
            return neighbor_pairs(features, labels, self.pairs)
        check_choice(self.pairs, "pairs, unless a structure of three counts,", ("auto", None))
        return neighbor_pairs(features, labels, (1, 0, 0)) if self.pairs and paired else None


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
