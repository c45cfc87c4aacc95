"""The RPSA problem (Eq. 8): its data, its primal and dual values, and its certificate."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, check_number, check_per_item, check_real
from rpsa_cvx._utils.linalg import inner, orthogonal_factor, psd_factor
from rpsa_cvx.data.all_triplets import AllTriplets
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import check_views
from rpsa_cvx.rpsa.cuts import Cuts, DualPoint, Tangent
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, SweptTerm
from rpsa_cvx.solving.monitor import Start
from rpsa_cvx.solving.solution import Certificate, Solution, relative_gap
from rpsa_cvx.terms.losses import Hinge, SmoothLoss, check_loss

_LARGEST_TERM = 1e70  # the dual squares such terms, and its searches square the result


class RPSAProblem:
    """Relatively-paired space analysis (Eq. 8). Over positive semi-definite A, minimise ::

        1/2 |A|^2  +  gamma1 sum_t w_t max(0, 1 - <C_t, A>)  +  gamma2 sum_p <C_p, A>

    ``<C_p, A>`` is the squared distance of a pair in the common space (Eq. 5), and the margin
    ``<C_t, A>`` of a triplet (i, j, k) is ``d(i, k) - d(i, j)``. A is D x D, where D is the total
    number of columns. The views are not copied, so do not change them afterwards.

    Parameters
    ----------
    views : list of arrays of shape (n_v, d_v)
        Dense, sparse or data frames, of any lengths. One view alone is metric learning.
    triplets : Triplets, AllTriplets or an integer array of shape (K, 3)
        A bare array numbers the items through the views: all of view 0, then view 1, and so on.
    pairs : Pairs or an integer array of shape (P, 2), optional
    gamma1, gamma2 : float
    weights : array of shape (K,), optional
        The ``w_t``. They multiply any weights that the triplets carry.
    margin : float or array of shape (K,)
        Replaces the 1 that a margin should reach: the loss sees ``<C_t, A> - margin_t + 1``.
    loss : "hinge", "squared_hinge", "logistic" or SmoothLoss
    trace_penalty : float
        Adds this multiple of ``tr A``, which lowers the rank.
    prior : symmetric array of shape (D, D), optional
        The first term becomes ``1/2 |A - prior|^2``.

    Examples
    --------
    >>> from rpsa_cvx import Triplets
    >>> images, texts = [[1.0], [-1.0]], [[2.0], [-2.0]]
    >>> problem = RPSAProblem([images, texts], Triplets([[0, 0, 1]], views=(0, 1, 1)))
    >>> A = np.full((2, 2), 0.125)
    >>> problem.margins(A).round(6)
    array([1.])
    >>> round(problem.primal(A), 6), round(problem.dual([1 / 64]), 6)
    (0.03125, 0.013672)
    """

    triplets: Triplets | AllTriplets
    weights: Any
    margin: Any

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
        loss: str | SmoothLoss = "hinge",
        trace_penalty: float = 0.0,
        prior: Any = None,
    ) -> None:
        self.views = check_views(views)
        self.lengths = [view.shape[0] for view in self.views]
        self.n_features = sum(view.shape[1] for view in self.views)
        self.gamma1, self.gamma2 = check_number(gamma1, "gamma1"), check_number(gamma2, "gamma2")
        self.trace_penalty = check_number(trace_penalty, "trace_penalty")
        self.prior = None if prior is None else self._check_matrix(prior, "prior")
        self.pairs = Pairs.coerce(pairs, self.lengths)
        self._pair_items = self.pairs.indices(self.lengths)
        self.loss, self._loss = loss, check_loss(loss)
        self._given_weights = weights
        if isinstance(triplets, AllTriplets):
            self._take_all(triplets, weights, margin)
        else:
            self._take_list(Triplets.coerce(triplets, self.lengths), weights, margin)
        if self.n_triplets == 0:
            raise ValueError(
                "there are no triplets; from labels, they need two classes and an anchor that "
                "shares its class with another item"
            )
        self._check_range()

    def _take_all(self, triplets: AllTriplets, weights: Any, margin: Any) -> None:
        triplets.check_lengths(self.lengths)
        if weights is not None or np.ndim(margin) > 0 or not isinstance(self._loss, Hinge):
            raise ValueError(
                "weights, a margin per triplet and smooth losses need listed triplets: use "
                "AllTriplets.to_triplets() or random_triplets"
            )
        self.triplets, self.n_triplets = triplets, triplets.count
        self.weights, self.margin = 1.0, check_number(margin, "margin")
        self._warn_of_untouched_views(triplets.touched_views)

    def _take_list(self, triplets: Triplets, weights: Any, margin: Any) -> None:
        self.triplets, self.n_triplets = triplets, len(triplets)
        self._items = triplets.indices(self.lengths)
        self.weights = triplets.weights
        if weights is not None:
            self.weights = self.weights * check_per_item(
                weights, "weights", len(triplets), "triplet"
            )
        self.margin = check_per_item(margin, "margin", len(triplets), "triplet")
        if len(triplets):
            self._warn_of_untouched_views(triplets.touched_views)

    def _warn_of_untouched_views(self, touched: set[int]) -> None:
        for view in sorted(set(range(len(self.views))) - touched - self.pairs.touched_views):
            warnings.warn(
                f"no triplet or pair touches view {view}. A bare array numbers the items through "
                "the views; for row numbers within each view use Triplets(rows, views=(0, 1, 1))",
                stacklevel=4,
            )

    def _check_range(self) -> None:
        cost = max(self.gamma1 * float(np.max(self.weights)), self.gamma2, 1.0)
        cost *= float(self.pairs.weights.max(initial=1)) * max(float(np.max(self.margin)), 1.0)
        for v, view in enumerate(self.views):
            size = max(float(view.max()), -float(view.min()))
            if max(size * size, 1.0) * cost > _LARGEST_TERM:
                raise ValueError(
                    f"view {v} has values up to {size:.1e} and the gammas and weights reach "
                    f"{cost:.1e}, which would overflow float64; scale them down"
                )

    @cached_property
    def span(self) -> Span:
        """The views in working coordinates."""
        return Span(self.views, self.prior)

    @cached_property
    def objective(self) -> Objective:
        """The problem in working coordinates, which is what the fast solvers see."""
        term: ListedTerm | SweptTerm
        if isinstance(self.triplets, AllTriplets):
            assert isinstance(self._loss, Hinge)
            term = SweptTerm(self.span, self.triplets, self.gamma1, self.margin, self._loss)
        else:
            costs, targets = self.gamma1 * self.weights, np.array(self.margin)
            term = ListedTerm(self.span, self._items, costs, targets, self._loss)
        prior = None if self.prior is None else self.span.restrict_matrix(self.prior)
        pair_costs = self.gamma2 * self.pairs.weights
        return Objective(self.span, term, self._pair_items, pair_costs, self.trace_penalty, prior)

    @property
    def n_reduced(self) -> int:
        """The order of A after span reduction: the sum of the views' ranks."""
        return self.span.order

    @cached_property
    def objective_at_zero(self) -> float:
        """The primal value of ``A = 0``."""
        if isinstance(self.triplets, AllTriplets):
            each = self._loss.value(np.array(1 - self.margin))
            return self.objective.constant + self.gamma1 * self.n_triplets * float(each)
        return self.objective.primal(self.objective.zero)

    def replace(self, **changes: Any) -> "RPSAProblem":
        """A copy with some constructor arguments changed, as in ``replace(gamma1=0.1)``."""
        names = ("views", "triplets", "pairs", "gamma1", "gamma2")
        variants = ("margin", "loss", "trace_penalty", "prior")
        arguments = {name: getattr(self, name) for name in names + variants}
        arguments["weights"] = self._given_weights
        if "triplets" in changes and np.ptp(self.margin) == 0:
            arguments["margin"] = float(np.max(self.margin))
        problem = RPSAProblem(**arguments | changes)
        if "span" in vars(self) and not changes.keys() & {"views", "prior"}:
            problem.span = self.span
        return problem

    def margins(self, A: Any) -> Array:
        """``<C_t, A>`` for each listed triplet (Eq. 7), shape (K,), for any symmetric A."""
        return self._listed().margins(self._positive(A)) - self._listed().margins(self._negative(A))

    def adjoint(self, u: Any) -> Array:
        """``sum_t u_t C_t``, shape (D, D): the adjoint of :meth:`margins`."""
        matrix = listed.adjoint(self.span, self._listed().triplets, self._check_multipliers(u))
        return self.span.lift_matrix(matrix)

    def pair_matrix(self) -> Array:
        """``B = gamma2 sum_p C_p``, shape (D, D)."""
        return self.span.lift_matrix(replace(self.objective, trace_penalty=0.0).B)

    def primal(self, A: Any) -> float:
        """The objective of Eq. 8 at any symmetric A. It bounds the optimum only if A is PSD."""
        A, objective = self._check_matrix(A, "A"), self.objective
        positive, negative = self._positive(A), self._negative(A)
        away = A if self.prior is None else A - self.prior
        pairs = replace(objective, trace_penalty=0.0).pair_term
        rest = inner(away, away) / 2 + pairs(positive) - pairs(negative)
        rest += self.trace_penalty * float(np.trace(A))
        return rest + objective.term.value(positive, minus=negative)

    def dual(self, u: Any) -> float:
        """``sum_t u_t - 1/2 |(sum_t u_t C_t - B)_+|^2`` (Eq. 11): a lower bound on the optimum.

        It is ``-inf`` unless ``0 <= u_t <= gamma1 w_t``. For ``AllTriplets`` pass a solution's
        ``dual_point``.
        """
        point = u if isinstance(u, Cuts) else self._check_multipliers(u)
        return self.objective.dual(self.objective.term.plane(point))

    def gap(self, A: Any, u: Any) -> float:
        """The relative gap ``(primal - dual) / primal`` of a PSD matrix and a dual point."""
        return relative_gap(self.primal(A), self.dual(u), self.objective_at_zero)

    def multiplier_residual(self, A: Any, u: Any) -> Array:
        """Each triplet's share of the gap, which is zero under complementary slackness."""
        term, margins, u = self._listed(), self.margins(A), self._check_multipliers(u)
        losses = term.costs * term.loss.value(margins - term.targets + 1)
        return losses + u * margins - term.gains(u)

    def clip_multipliers(self, u: Any) -> Array:
        """The nearest multipliers that are feasible for the dual."""
        return self._listed().clip(self._check_multipliers(u))

    def start_from(self, solution: Solution) -> Start:
        """Use the solution of a problem with the same columns as a start."""
        widths, expected = [len(W) for W in solution.projections], [X.shape[1] for X in self.views]
        if widths != expected:
            raise ValueError(
                f"warm_start is for views of {widths} columns, but these have {expected}"
            )
        factor, point = self.span.restrict(np.vstack(solution.projections)), solution.dual_point
        if isinstance(self.triplets, Triplets):
            fits = solution.u is not None and len(solution.u) == self.n_triplets
            return Start(factor, self.clip_multipliers(point) if fits else None)
        fits = isinstance(point, Cuts) and all(
            len(source.factor) == self.n_reduced
            if isinstance(source, Tangent)
            else len(source) == self.n_triplets
            for source in point.sources
        )
        return Start(factor, point if fits else None)

    def certify(self, factor: Array, point: DualPoint) -> Certificate:
        """Score a factor and a dual point, both in working coordinates."""
        objective, factor = self.objective, orthogonal_factor(factor)
        point = objective.term.dual_point(point)
        primal, dual = objective.primal(factor), objective.dual(objective.term.plane(point))
        norm, distance = np.linalg.norm(factor.T @ factor), np.sqrt(2 * abs(primal - dual))
        radius = float(distance / norm) if norm > 0 else np.inf if distance else 0.0
        gap = relative_gap(primal, dual, self.objective_at_zero)
        return Certificate(
            self.span.split(self.span.lift(factor)), point, primal, dual, gap, radius
        )

    def certify_answer(self, A: Any, u: Any) -> Certificate:
        """Score the nearest feasible points to an approximate answer, such as a conic solver's."""
        term = self.objective.term
        listing = term if isinstance(term, ListedTerm) else term.as_list
        return self.certify(self._positive(A), listing.clip(check_real(u, "u")))

    def _listed(self) -> ListedTerm:
        if not isinstance(self.objective.term, ListedTerm):
            raise TypeError(
                "this needs one value per triplet, and AllTriplets lists none; for a small "
                "problem use problem.replace(triplets=problem.triplets.to_triplets())"
            )
        return self.objective.term

    def _positive(self, A: Any) -> Array:
        return psd_factor(self.span.restrict_matrix(self._check_matrix(A, "A")))

    def _negative(self, A: Any) -> Array:
        return self._positive(-self._check_matrix(A, "A"))

    def _check_matrix(self, matrix: Any, name: str) -> Array:
        matrix, order = check_real(matrix, name), self.n_features
        if matrix.shape != (order, order):
            raise ValueError(f"{name} must have shape ({order}, {order}), got {matrix.shape}")
        asymmetry = np.abs(matrix - matrix.T).max()
        if asymmetry > 1e-6 * np.abs(matrix).max():
            raise ValueError(f"{name} must be symmetric, but two entries differ by {asymmetry:.1e}")
        return (matrix + matrix.T) / 2

    def _check_multipliers(self, u: Any) -> Array:
        count = len(self._listed().costs)
        u = check_real(u, "u")
        if u.shape != (count,):
            raise ValueError(
                f"u must have one multiplier per triplet ({count}), got shape {u.shape}"
            )
        return u

    def __repr__(self) -> str:
        shapes = ", ".join("{} x {}".format(*view.shape) for view in self.views)
        return (
            f"RPSAProblem(views {shapes}; {self.n_triplets:,} triplets, {len(self.pairs):,} pairs, "
            f"gamma1={self.gamma1:g}, gamma2={self.gamma2:g})"
        )
