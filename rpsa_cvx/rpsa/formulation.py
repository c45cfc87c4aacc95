"""What an RPSA problem says: its checked data and its terms. Nothing here solves or scores."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_number, check_per_item, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.data.comparisons import Comparisons, in_order_of
from rpsa_cvx.data.contrasts import Contrasts
from rpsa_cvx.data.labels import labels_through
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import check_views, to_dense
from rpsa_cvx.model.base import Sum, Term, check_penalties, with_parameters
from rpsa_cvx.model.data import Model
from rpsa_cvx.model.formulation import Formulation, LinearMap, Point, Summand, summands_of
from rpsa_cvx.model.losses import HINGE, ListedSoftmax, Softmax, check_loss
from rpsa_cvx.model.regularizers import FROBENIUS, LOG_DET, TRACE
from rpsa_cvx.rpsa.cuts import Cuts, Tangent
from rpsa_cvx.rpsa.maps import Differences, Margins, PairDistances, PairSum
from rpsa_cvx.rpsa.notation import notation
from rpsa_cvx.solving.scorer import read_answer
from rpsa_cvx.solving.solution import PreparedViews

MAX_WORK = 5e9  # comparisons times D^2: one literal pass then takes about a second
_MAX_ENTRIES = 5e7  # of the items' matrix, and of a listing
_LARGEST_TERM = 1e70  # the dual squares such terms, and its searches square the result
_ROUNDED_ZERO = 1e-20  # of 1/2 |prior|^2: a matrix that matches the prior to ten digits
_ROUNDED_LOG = 1e-13  # for each eigenvalue, of a LogDet divergence that is zero


class RPSAFormulation(Formulation):
    """The arguments of :class:`~rpsa_cvx.RPSAProblem`, which both of its readings start from.

    Attributes
    ----------
    comparisons : Comparisons
        All the supervision in one form, with the weights multiplied in.
    losses : Sum
        The loss in canonical form. If it has one term, that is ``loss_term``.
    penalty, limits : Sum
        The regulariser and the constraints, as they were given.
    """

    psd, symbol = True, "A"
    notation = notation
    conditions = {  # noqa: RUF012
        "stationarity": "A does not minimise the regulariser less <sum_t u_t C_t - B, A>",
        "slackness": "the multipliers are not the loss's slopes at the margins",
        "spectral slackness": "A has weight where sum_t u_t C_t - B is negative",
    }

    def __init__(
        self,
        views: Any,
        triplets: Any,
        pairs: Any = None,
        gamma1: float = 1.0,
        gamma2: float = 1.0,
        weights: Any = None,
        *,
        margin: Any = 1.0,
        loss: Any = "hinge",
        trace_penalty: float = 0.0,
        prior: Any = None,
        regularizer: Any = None,
        constraints: Any = None,
        y: Any = None,
    ) -> None:
        triplets, pairs = in_order_of(views, triplets), in_order_of(views, pairs)
        self.views = (PreparedViews if isinstance(views, PreparedViews) else list)(
            check_views(views)
        )
        self.lengths = [view.shape[0] for view in self.views]
        self.n_features = sum(view.shape[1] for view in self.views)
        self.shape = self.n_features, self.n_features
        self.gamma1, self.gamma2 = check_number(gamma1, "gamma1"), check_number(gamma2, "gamma2")
        self.trace_penalty = check_number(trace_penalty, "trace_penalty")
        self.prior = None if prior is None else self.check_matrix(prior, "prior")
        self.pairs = Pairs.coerce(pairs, self.lengths)
        self.pair_items = self.pairs.indices(self.lengths)
        self._take_terms(loss, regularizer, constraints)
        self._take_supervision(triplets, weights, margin)
        self.y = y
        self.model = Model(self.views, self.prior, y=self._labels(), supervision=self.comparisons)
        self._check_terms()
        self._check_range()

    def _take_terms(self, loss: Any, regularizer: Any, constraints: Any) -> None:
        self.loss, self.regularizer, self.constraints = loss, regularizer, constraints
        self.losses = check_loss(loss)
        self.loss_term = self.losses.terms[0] if len(self.losses.terms) == 1 else None
        self.loss_weight = self.gamma1 * self.losses.weights[0]
        self.penalty, self.limits = check_penalties(
            FROBENIUS if regularizer is None else regularizer, constraints
        )
        if self.prior is not None and not (self.penalty + self.limits).reads_prior:
            raise ValueError(
                "regularizer replaces 1/2 |A - prior|^2, so the problem's prior would be ignored; "
                "add variants.frobenius or variants.log_det, or read model.prior in your function"
            )
        on_A, beside = LinearMap(self.shape), []
        limits = summands_of(self.limits, on_A, role="constraints")
        penalty = (self.penalty + self.trace_penalty * TRACE).merged()
        for s in summands_of(penalty, on_A, limits, role="regularizer"):
            from_prior = s.is_quadratic and self.prior is not None
            beside.append(replace(s, map=LinearMap(self.shape, self.prior)) if from_prior else s)
        self.penalties = [*beside, *limits]
        if self.is_frobenius:
            self.conditions = {**self.conditions, "stationarity": "A is not (sum_t u_t C_t - B)_+"}

    def _labels(self) -> Any:
        """Those that were given, or else those that all triplets come from."""
        if self.y is not None:
            if len(y := np.asarray(self.y)) != sum(self.lengths):
                raise ValueError(
                    f"y must have a label for each of the {sum(self.lengths)} items, numbered "
                    f"through the views, got {len(y)}"
                )
            return y
        unlisted = self.comparisons.unlisted
        return None if unlisted is None or not unlisted.labels else labels_through(unlisted.labels)

    def _check_terms(self) -> None:
        def example(X: Array) -> tuple[Array, Any]:
            A = X @ X.T / (np.linalg.norm(X) or 1.0)
            return A, cp.Constant((A + A.T) / 2)

        for term in self.penalty.terms:
            term.check(self.model, self.shape, example)

    def _take_supervision(self, triplets: Any, weights: Any, margin: Any) -> None:
        rows = Comparisons.of(triplets, self.lengths, margin)
        if weights is not None and rows.unlisted is not None:
            raise ValueError(
                "weights need listed triplets: use AllTriplets.to_triplets() or random_triplets"
            )
        if weights is not None:
            given = check_per_item(weights, "weights", len(rows.items), "triplet")
            rows = replace(rows, weights=rows.weights * given)
        self.contrasts = self._contrasts(rows) if isinstance(self.loss_term, Softmax) else None
        if rows.count == 0:
            raise ValueError(
                "there are no triplets; from labels, they need two classes and an anchor that "
                "shares its class with another item"
            )
        self.comparisons, self.n_triplets, self._given_weights = rows, rows.count, weights
        self.triplets: Any = rows.parts[0] if len(rows.parts) == 1 else list(rows.parts)
        self.weights: Any = rows.weights if rows.unlisted is None else 1.0
        self.margin: Any = rows.margin
        if rows.unlisted is None and np.ndim(rows.margin) == 0:
            self.margin = np.broadcast_to(rows.margin, rows.count)
        touched = rows.touched_views | self.pairs.touched_views
        for view in sorted(set(range(len(self.views))) - touched):
            warnings.warn(
                f"no triplet or pair touches view {view}. A bare array numbers the items through "
                "the views; for row numbers within each view use Triplets(rows, views=(0, 1, 1))",
                stacklevel=3,
            )

    def _contrasts(self, rows: Comparisons) -> Contrasts:
        if rows.unlisted is None or rows.unlisted.labels is None or len(rows.items):
            raise ValueError(
                "the softmax loss compares items by their labels: give AllTriplets(labels) alone"
            )
        if rows.margin != 1:
            raise ValueError("the softmax loss has no margin; leave it at 1")
        assert isinstance(self.loss_term, Softmax)
        return Contrasts.of(rows.unlisted.labels, self.loss_term.block_size)

    @property
    def n_rows(self) -> int:
        """The length of :meth:`listed`."""
        return self.contrasts.n_distances if self.contrasts else self.n_triplets

    @property
    def can_be_listed(self) -> bool:
        """Whether the literal maps, which list every comparison, take a problem of this size."""
        K, D = self.n_rows, self.n_features
        entries = max((sum(self.lengths) + len(self.pairs) + D) * D, 10 * K)
        return K * D * D <= MAX_WORK and entries <= _MAX_ENTRIES

    def check_size(self) -> None:
        if not self.can_be_listed:
            raise TooLargeError(
                f"{self.n_rows:,} triplets of order {self.n_features:,} are too many to write "
                "out; reduce the features and sample the triplets"
            )

    @cached_property
    def data_terms(self) -> list[Summand]:  # type: ignore[override]
        """The loss of the margins, and the pairs.

        The softmax has a row (i, i, k) for each anchor i and item k, whose margin is their
        distance.
        """
        difference, losses = Differences(self.views), self.losses
        if self.contrasts is None:
            rows = self.comparisons.listed()
        else:
            couples, groups, targets = self.contrasts.listed()
            rows = Comparisons.of(couples[:, [0, 0, 1]], self.lengths)
            losses = Sum(losses.weights, (ListedSoftmax(groups, targets),))
        losses = Sum(tuple(self.gamma1 * w for w in losses.weights), losses.terms)
        terms = summands_of(
            losses, Margins(difference, rows), self.penalties, condition="slackness"
        )
        pairs = PairSum(difference, self.pair_items, self.pairs.weights)
        name = summands_of(Sum.of(PairDistances()), pairs, [*terms, *self.penalties], role="pairs")
        return [*terms, replace(name[0], weight=self.gamma2)]

    @property
    def loss_summands(self) -> list[Summand]:
        """Those on the margins."""
        return self.data_terms[:-1]

    def other_penalties(self, *also: Term) -> list[Summand]:
        """The penalties besides the Frobenius norm, the trace, and these."""
        known = tuple(map(type, (FROBENIUS, TRACE, *also)))
        return [s for s in self.penalties if type(s.term) not in known]

    @property
    def is_frobenius(self) -> bool:
        """Whether the penalties are the Frobenius norm and the trace, as in Eq. 8."""
        return self.curvature > 0 and not self.other_penalties()

    @cached_property
    def scale(self) -> float:  # type: ignore[override]
        rows = self.comparisons
        total = rows.weights.sum() + rows.count - len(rows.weights)
        return float(self.gamma1 * sum(self.losses.weights) * total * self._target) or 1.0

    @property
    def _target(self) -> float:
        rows = self.comparisons
        return (
            float(max(np.abs(rows.targets).max(initial=0), np.max(rows.margin, initial=0))) or 1.0
        )

    def natural_sizes(self) -> Array:
        """Those that move a margin by about its target."""
        views = [to_dense(X) for X in self.views]
        squares = np.concatenate([X.var(0) if len(views) == 1 else np.mean(X**2, 0) for X in views])
        usable = squares > 1e-100
        return self._target / np.where(
            usable, squares, np.median(squares[usable]) if usable.any() else 1
        )

    def read_multipliers(self, given: Any) -> dict[str, Array]:
        """A loss's multiplier is ``-u``. Several losses have no multiplier each."""
        others = {k: Y for k, Y in given.items() if k != "loss"} if isinstance(given, dict) else {}
        u, loss = given.get("loss") if isinstance(given, dict) else given, self.loss_summands[0]
        if isinstance(u, Cuts):
            cuts = zip(u.weights, u.sources, strict=True)
            u = sum(
                (weight * self._slopes(source) for weight, source in cuts), np.zeros(loss.map.shape)
            )
        named = [s for s in self.penalties if np.shape(others.get(s.name, 0)) == self.shape]
        read = {s.name: read_answer(others[s.name], s.name, self.shape) for s in named}
        return read | {loss.name: -read_answer(u, "u", loss.map.shape)}

    def _slopes(self, source: Tangent | Array) -> Array:
        """The multipliers that a cut stands for (Eq. 17). Any slopes give a true bound."""
        if not isinstance(source, Tangent):
            return source
        loss, width = self.loss_summands[0], source.width
        W = read_answer(source.factor, "a cut's factor", (self.n_features, source.factor.shape[1]))
        m = loss.map.measure(Point(W @ W.T))[0] - loss.map.target
        if width and loss.term == HINGE:  # its corner is rounded over that width
            u = loss.costs * np.clip((1 - m + min(width, 1) / 2) / width, 0, 1)
        else:
            u = -loss.costs * loss.term.numeric(self.model).derivative(m)
        if source.listed is not None:
            u[: len(source.listed)] = source.listed
        return u

    def dual_point(self, multipliers: Mapping[str, Array]) -> Any:
        losses = [multipliers[s.name] for s in self.loss_summands if s.name in multipliers]
        u = -sum(losses, np.zeros(self.loss_summands[0].map.shape))
        point = u if self.comparisons.unlisted is None else Cuts(np.ones(1), (u,))
        others = {
            s.name: multipliers[s.name] for s in self.other_penalties() if s.name in multipliers
        }
        return {"loss": point, **others} if others else point

    def locate(
        self, x: Array, multipliers: Mapping[str, Array], parts: Mapping[str, Any]
    ) -> dict[str, tuple[str, Array, Any]]:
        places: dict[str, Any] = {}
        if np.ndim(shares := parts.get(self.loss_summands[0].name, 0)):
            places["slackness"] = "triplet", shares, range(len(shares))
        if self.is_frobenius and (s := self.curved[0]).name in multipliers:
            error = (x - s.map.target - multipliers[s.name] / s.weight) ** 2 * s.weight / 2
            blocks = list(combinations_with_replacement(range(len(self.views)), 2))
            shares = np.array([self.model.block(error, *b).sum() * len({*b}) for b in blocks])
            places["stationarity"] = "block", shares, blocks
        return places

    def _check_range(self) -> None:
        rows = self.comparisons
        cost = max(self.loss_weight * float(rows.weights.max(initial=1)), self.gamma2, 1.0)
        target = max(rows.targets.max(initial=1), -rows.targets.min(initial=0), np.max(rows.margin))
        cost *= float(self.pairs.weights.max(initial=1)) * float(target)
        for v, view in enumerate(self.views):
            size = max(float(view.max()), -float(view.min()))
            if max(size * size, 1.0) * cost > _LARGEST_TERM:
                raise ValueError(
                    f"view {v} has values up to {size:.1e} and the gammas and weights reach "
                    f"{cost:.1e}, which would overflow float64; scale them down"
                )

    @property
    def negligible(self) -> float:
        """An optimum of zero is met exactly, unless it lies at a prior."""
        if not all(term.is_nonnegative for term in (self.losses + self.penalty).terms):
            return 0.0
        if not self.penalties:  # then pairs can be at no distance, but for rounding
            return _ROUNDED_ZERO * self.scale
        at_zero = 0.0 if self.prior is None else self.curvature * float(np.sum(self.prior**2)) / 2
        return (
            _ROUNDED_ZERO * at_zero + _ROUNDED_LOG * self.penalty.weight_of(LOG_DET) * self.shape[0]
        )

    @property
    def parameters(self) -> dict[str, float]:
        """The gammas, the trace penalty, and each given term's weight or bound."""
        numbers = {name: getattr(self, name) for name in ("gamma1", "gamma2", "trace_penalty")}
        if np.ndim(self.comparisons.margin) == 0:
            numbers["margin"] = self.comparisons.margin
        return self.penalty.parameters | self.limits.parameters | numbers

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments or :attr:`parameters` changed: ``replace(gamma1=0.1)``."""
        names = (
            "views triplets pairs gamma1 gamma2 loss trace_penalty prior regularizer constraints y"
        )
        arguments = {name: getattr(self, name) for name in names.split()}
        arguments |= {"weights": self._given_weights, "margin": self.comparisons.margin}
        if (
            "views" in changes
            and [np.shape(X)[0] for X in check_views(changes["views"])] != self.lengths
        ):
            arguments["y"] = None
        if "triplets" in changes and np.ptp(arguments["margin"]) == 0:
            arguments["margin"] = float(np.max(arguments["margin"]))
        return type(self)(**with_parameters(arguments, changes, self.penalty, self.limits))

    def check_matrix(self, matrix: Any, name: str) -> Array:
        """Return a symmetric matrix of order D."""
        matrix, order = check_real(matrix, name), self.n_features
        if matrix.shape != (order, order):
            raise ValueError(f"{name} must have shape ({order}, {order}), got {matrix.shape}")
        asymmetry = np.abs(matrix - matrix.T).max()
        if asymmetry > 1e-6 * np.abs(matrix).max():
            raise ValueError(f"{name} must be symmetric, but two entries differ by {asymmetry:.1e}")
        return (matrix + matrix.T) / 2

    def __repr__(self) -> str:
        shapes = ", ".join("{} x {}".format(*view.shape) for view in self.views)
        terms = "" if self.regularizer is None else f", regularizer={self.penalty!r}"
        terms += f", constraints={self.limits!r}" if self.limits.terms else ""
        return (
            f"RPSAProblem(views {shapes}; {self.n_triplets:,} triplets, {len(self.pairs):,} pairs, "
            f"gamma1={self.gamma1:g}, gamma2={self.gamma2:g}{terms})"
        )
