"""What an RPSA problem says: its checked data and its terms. Nothing here solves or scores."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number, check_per_item, check_real
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.data.comparisons import Comparisons
from rpsa_cvx.data.contrasts import Contrasts
from rpsa_cvx.data.triplets import Pairs
from rpsa_cvx.data.views import check_views
from rpsa_cvx.terms.base import Sum, Term, check_penalties, with_parameters
from rpsa_cvx.terms.losses import Hinge, ListedSoftmax, SmoothLoss, Softmax, check_loss
from rpsa_cvx.terms.model import Model
from rpsa_cvx.terms.regularizers import FROBENIUS

_LARGEST_TERM = 1e70  # the dual squares such terms, and its searches square the result
_ROUNDED_ZERO = 1e-20  # of 1/2 |prior|^2: a matrix that matches the prior to ten digits


class RPSAFormulation:
    """The arguments of :class:`~rpsa_cvx.RPSAProblem`, which both of its readings start from.

    Attributes
    ----------
    comparisons : Comparisons
        All the supervision in one form, with the weights multiplied in.
    loss_term : Term
    penalty, limits : Sum
        The regulariser, and the constraints.
    """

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
    ) -> None:
        self.views = check_views(views)
        self.lengths = [view.shape[0] for view in self.views]
        self.n_features = sum(view.shape[1] for view in self.views)
        self.gamma1, self.gamma2 = check_number(gamma1, "gamma1"), check_number(gamma2, "gamma2")
        self.trace_penalty = check_number(trace_penalty, "trace_penalty")
        self.prior = None if prior is None else self.check_matrix(prior, "prior")
        self.pairs = Pairs.coerce(pairs, self.lengths)
        self.pair_items = self.pairs.indices(self.lengths)
        self.model = Model(self.views, self.prior)
        self._take_terms(loss, regularizer, constraints)
        self._take_supervision(triplets, weights, margin)
        self._check_range()

    def _take_terms(self, loss: Any, regularizer: Any, constraints: Any) -> None:
        self.loss, self.regularizer, self.constraints = loss, regularizer, constraints
        self.loss_term = check_loss(loss)
        self.penalty, self.limits = check_penalties(
            FROBENIUS if regularizer is None else regularizer, constraints
        )
        if self.prior is not None and not (self.penalty + self.limits).reads_prior:
            raise ValueError(
                "regularizer replaces 1/2 |A - prior|^2, so the problem's prior would be ignored; "
                "add variants.frobenius or variants.log_det, or read model.prior in your function"
            )

        def as_variable(X: Array) -> tuple[Array, Any]:
            A = X @ X.T / (np.linalg.norm(X) or 1.0)
            return A, cp.Constant((A + A.T) / 2)

        for term in self.penalty.terms:
            term.check(self.model, (self.n_features,) * 2, as_variable)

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

    def listed(self) -> tuple[Comparisons, Term]:
        """Every comparison written out, and the loss of their margins.

        The softmax has a row (i, i, k) for each anchor i and item k, whose margin is their
        distance.
        """
        if self.contrasts is None:
            return self.comparisons.listed(), self.loss_term
        couples, groups, targets = self.contrasts.listed()
        return Comparisons.of(couples[:, [0, 0, 1]], self.lengths), ListedSoftmax(groups, targets)

    def _check_range(self) -> None:
        rows = self.comparisons
        cost = max(self.gamma1 * float(rows.weights.max(initial=1)), self.gamma2, 1.0)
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
    def is_frobenius(self) -> bool:
        """Whether the regulariser is that of Eq. 8, and there is no constraint."""
        return self.penalty == Sum.of(FROBENIUS) and not self.limits.terms

    @property
    def has_conjugate(self) -> bool:
        """Whether the loss comes with its conjugate, so that its part of the dual is a formula."""
        return isinstance(self.loss_term, Hinge | SmoothLoss | Softmax)

    @property
    def is_variant(self) -> bool:
        """Whether its dual is other than Eq. 11 with some loss's conjugate."""
        return not (self.is_frobenius and self.has_conjugate)

    @property
    def curvature(self) -> float:
        """The modulus of strong convexity that its Frobenius terms give."""
        return sum(weight for _, weight, term in self.penalty.named() if term == FROBENIUS)

    @property
    def negligible(self) -> float:
        """An optimum of zero is met exactly, unless it lies at a prior."""
        if self.prior is None or self.is_variant:
            return 0.0
        return _ROUNDED_ZERO * float(np.vdot(self.prior, self.prior)) / 2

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
            "views triplets pairs gamma1 gamma2 loss trace_penalty prior regularizer constraints"
        )
        arguments = {name: getattr(self, name) for name in names.split()}
        arguments |= {"weights": self._given_weights, "margin": self.comparisons.margin}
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
