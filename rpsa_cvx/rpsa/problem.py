"""The RPSA problem (Eq. 8): a formulation with its solvers, its scorer and its fast operators."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_real
from rpsa_cvx._utils.linalg import orthogonal_factor, psd_factor
from rpsa_cvx.rpsa.cuts import Cuts, Split, Tangent, in_units, of_triplets, with_factors
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.literal import LiteralScorer
from rpsa_cvx.rpsa.literal_variant import can_read_literally, literal_scorer
from rpsa_cvx.rpsa.lookalikes import lookalikes
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.composite import Composite
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.scorer import FastScorer
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.operators.span import Span
from rpsa_cvx.rpsa.operators.triplet_terms import FastLoss, ListedTerm, triplet_term
from rpsa_cvx.rpsa.solvers import SOLVERS
from rpsa_cvx.solving.contracts import Problem, Start
from rpsa_cvx.solving.scorer import Scorer
from rpsa_cvx.solving.solution import Certificate, Solution, relative_gap, relative_radius
from rpsa_cvx.terms.base import Function, Sum
from rpsa_cvx.terms.losses import Hinge, SmoothLoss
from rpsa_cvx.terms.model import Model
from rpsa_cvx.terms.table import LossTable
from rpsa_cvx.terms.written import CONIC_CAVEAT

MAX_VERIFIED_ORDER = 5_000
_ROUNDED_MULTIPLIER = 1e-12


class RPSAProblem(RPSAFormulation, Problem):
    """Relatively-paired space analysis (Eq. 8). Over positive semi-definite A, minimise ::

        1/2 |A|^2  +  gamma1 sum_t w_t max(0, 1 - <C_t, A>)  +  gamma2 sum_p <C_p, A>

    ``<C_p, A>`` is the squared distance of a pair in the common space (Eq. 5), and the margin
    ``<C_t, A>`` of a triplet (i, j, k) is ``d(i, k) - d(i, j)``. A is D x D, where D is the total
    number of columns. The views are not copied, so do not change them afterwards.

    Parameters
    ----------
    views : list of arrays of shape (n_v, d_v)
        Dense, sparse or data frames, of any lengths. One view alone is metric learning.
    triplets : Triplets, AllTriplets, Quadruplets, DistanceBounds, or a list of them
        Or an integer array of shape (K, 3).
        A bare array numbers the items through the views: all of view 0, then view 1, and so on.
    pairs : Pairs or an integer array of shape (P, 2), optional
    gamma1, gamma2 : float
        The weights of the triplets' loss and of the pairs' squared distances.
    weights : array of shape (K,), optional
        The ``w_t``. They multiply any weights that the triplets carry.
    margin : float or array of shape (K,)
        Replaces the 1 that a margin should reach: the loss sees ``<C_t, A> - margin_t + 1``.
    loss : "hinge", "squared_hinge", "logistic", "softmax", a term or a function
        A function takes the margins as a cvxpy expression, and returns one loss for each.
    trace_penalty : float
        Adds this multiple of ``tr A``, which lowers the rank.
    prior : symmetric array of shape (D, D), optional
        The first term becomes ``1/2 |A - prior|^2``.
    regularizer : term or function, optional
        A convex function of A, which replaces the first term. See :mod:`rpsa_cvx.variants`.
    constraints : term or function, optional
        A function takes A, and returns a list of cvxpy constraints.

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

    solvers = SOLVERS
    spectrum_name = "eigenvalue of A"

    @cached_property
    def capabilities(self) -> frozenset[str]:
        """What its solvers ask about."""
        offers = {
            "cvxpy": self.loss_term.has_cvxpy and self.penalty.has_cvxpy,
            "frobenius": not self.is_variant,
            "tangents": not self.is_variant and self.contrasts is None,
            "softmax": self.contrasts is not None,
            "listed": self.comparisons.unlisted is None,
            "hinge": isinstance(self.loss_term, Hinge),
            "composite": self.is_variant and self._splits(),
        }
        return frozenset(name for name, offered in offers.items() if offered)

    def _splits(self) -> bool:
        """Whether the loss has a fast face, and every other term is a function of A alone."""
        terms = (self.penalty + self.limits).terms
        if self.contrasts is None and self._fast_loss is None:
            return False
        if not any(isinstance(term, Function) for term in terms):
            return True
        unknown = self.composite.unknown
        return not (unknown and unknown.has_hidden_variables)

    @cached_property
    def scorer(self) -> Scorer:
        """The literal scorer, wherever it can take the problem."""
        return literal_scorer(self) if can_read_literally(self) else FastScorer(self)

    @cached_property
    def span(self) -> Span:
        """The views in working coordinates."""
        reduce = all(term.within_span for term in (self.penalty + self.limits).terms)
        return Span(self.views, self.prior, reduce)

    @cached_property
    def _fast_loss(self) -> FastLoss | None:
        if isinstance(self.loss_term, Hinge | SmoothLoss):
            return self.loss_term
        return LossTable.of(Sum.of(self.loss_term), self.model)

    @cached_property
    def objective(self) -> Objective:
        """Eq. 8 in working coordinates. A variant keeps its prior in :attr:`composite`."""
        # Without a fast face for the loss, only the margins and their adjoint are of use.
        term: Any = self.contrasts and SoftmaxTerm(self.span, self.contrasts, self.gamma1)
        term = term or triplet_term(
            self.span, self.comparisons, self.gamma1, self._fast_loss or Hinge(squared=False)
        )
        prior = None if self.is_variant else self._working_prior()
        pair_costs = self.gamma2 * self.pairs.weights
        return Objective(self.span, term, self.pair_items, pair_costs, self.trace_penalty, prior)

    @cached_property
    def composite(self) -> Composite:
        """Any formulation in working coordinates."""
        model = Model(self.span.features, self._working_prior())
        return Composite(self.objective, self.penalty, self.limits, model)

    def _working_prior(self) -> Array | None:
        return None if self.prior is None else self.span.restrict_matrix(self.prior)

    @property
    def n_reduced(self) -> int:
        """The order of A after span reduction: the sum of the views' ranks."""
        return self.span.order

    @cached_property
    def objective_at_zero(self) -> float:
        """The primal value of ``A = 0``."""
        if not self.is_variant:
            return self.objective.constant + self.objective.term.at_zero
        if "composite" in self.capabilities:
            return self.composite.primal(self.objective.zero)
        return np.inf if self.scorer.refusal else self.scorer.at_zero

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments or :attr:`parameters` changed: ``replace(gamma1=0.1)``."""
        problem = super().replace(**changes)
        shape_the_span = {"views", "prior", "regularizer", "constraints"}
        if "span" in vars(self) and not changes.keys() & shape_the_span:
            problem.span = self.span
        return problem

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what holds a conic solver, which cannot be copied."""
        return {k: v for k, v in vars(self).items() if k not in ("scorer", "composite")}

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

    def cut(self, A: Any) -> tuple[float, Array]:
        """The most violated constraint at a PSD matrix (Eq. 17), which needs no list of triplets.

        Returns ``offset`` and ``matrix``. The triplets' loss, with gamma1, is at least
        ``offset - <matrix, A>`` everywhere and equals it here, so ``-matrix`` is a subgradient.
        """
        plane = self.objective.term.plane(Tangent(self._positive(A)))
        return plane.offset, self.span.lift_matrix(plane.matrix)

    def primal(self, A: Any) -> float:
        """The objective of Eq. 8 at any symmetric A. It bounds the optimum only if A is PSD."""
        A = self.check_matrix(A, "A")
        return (
            self._variant_scorer().primal(A).value if self.is_variant else FastScorer(self).value(A)
        )

    def dual(self, u: Any) -> float:
        """``sum_t u_t - 1/2 |(sum_t u_t C_t - B)_+|^2`` (Eq. 11): a lower bound on the optimum.

        It is ``-inf`` unless ``0 <= u_t <= gamma1 w_t``. For ``AllTriplets`` pass a solution's
        ``dual_point``.
        """
        if self.is_variant:
            dual = self._variant_scorer().dual(u)
            return dual.value if dual.infeasibility <= _ROUNDED_MULTIPLIER else -np.inf
        point = self.working_point(u) if isinstance(u, Cuts) else self._check_multipliers(u)
        return self.objective.dual(self.objective.term.plane(point))

    def gap(self, A: Any, u: Any) -> float:
        """The relative gap ``(primal - dual) / primal`` of a PSD matrix and a dual point."""
        return relative_gap(self.primal(A), self.dual(u), self.negligible)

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
        triplets = self._fitting(of_triplets(point))
        if triplets is None or not (self.is_variant and isinstance(point, Split)):
            return Start(factor, triplets)
        shapes = [(self.n_reduced,) * 2] * len(self.composite.proxes)
        terms = point.terms if [Y.shape for Y in point.terms] == shapes else ()
        return Start(factor, Split(triplets, terms))

    def _fitting(self, point: Any) -> Any:
        """The triplets' multipliers in working coordinates, if they are of the right size."""
        if "listed" in self.capabilities:
            fits = isinstance(point, np.ndarray) and len(point) == self.n_triplets
            return self.clip_multipliers(point) if fits else None
        point = self.working_point(point)
        fits = isinstance(point, Cuts) and all(
            len(source.factor) == self.n_reduced
            if isinstance(source, Tangent)
            else len(source) == self.n_triplets and self.contrasts is None
            for source in point.sources
        )
        return point if fits else None

    def working_point(self, point: Any) -> Any:
        """A dual point whose cuts are in working coordinates."""
        span, order = self.span, self.n_features
        return with_factors(point, lambda W: span.restrict(W) if len(W) == order else W)

    def carry_over(self, solution: Solution, previous: Self) -> Solution:
        """Multipliers keep their place within their bounds as gamma1 moves."""
        point = of_triplets(solution.dual_point)
        if point is None or previous.gamma1 in (0, self.gamma1):
            return solution
        point = in_units(point, self.gamma1 / previous.gamma1)
        if isinstance(solution.dual_point, Split):
            point = Split(point, solution.dual_point.terms)
        return replace(solution, dual_point=point)

    def solving(self) -> AbstractContextManager[Any]:
        """Leave the cores to the loops over triplets."""
        return self.span.blas_threads()

    def certify(self, primal_point: Array, dual_point: Any) -> Certificate:
        """Score a factor and a dual point, both in working coordinates."""
        objective, factor = self.objective, orthogonal_factor(primal_point)
        point: Any = objective.term.dual_point(of_triplets(dual_point))
        plane, extras = objective.term.plane(point), {}
        if self.is_variant:
            scored = self.composite.dual(point, plane, dual_point.terms)
            primal, dual, point = self.composite.primal(factor), scored.value, scored.point.triplets
            caveat = CONIC_CAVEAT if self.composite.unknown else None
            extras = {"multipliers": scored.multipliers, "caveat": caveat}
        else:
            primal, dual = objective.primal(factor), objective.dual(plane)
        if LiteralScorer.takes(self):  # which knows nothing of working coordinates
            point = with_factors(point, self.span.lift)
        if self.is_variant and scored.point.terms:
            point = Split(point, scored.point.terms)
        projections = self.span.split(self.span.lift(factor))
        if self.is_variant and dual == -np.inf:
            return Certificate(projections, None, primal, None, None, None)
        size = float(np.linalg.norm(factor.T @ factor))
        gap, radius = (
            relative_gap(primal, dual, self.negligible),
            relative_radius(primal, dual, size, self.curvature),
        )
        return Certificate(projections, point, primal, dual, gap, radius, **extras)  # type: ignore[arg-type]

    def certify_answer(self, A: Any, u: Any) -> Certificate:
        """Score the nearest feasible points to an approximate answer, such as a conic solver's."""
        return self.scorer.certificate(self.scorer.primal(A), self.scorer.dual(u))

    def check_verifiable(self) -> None:
        """A scorer holds some fifteen matrices of order D."""
        if self.n_features > MAX_VERIFIED_ORDER:
            raise TooLargeError(
                f"verifying matrices of order {self.n_features:,} would take about "
                f"{120 * self.n_features**2 / 1e9:,.0f} GB (the limit is order "
                f"{MAX_VERIFIED_ORDER:,}); reduce the features first, for example by PCA"
            )

    @property
    def not_weights(self) -> set[str]:
        """The margin, and the constraints' bounds."""
        return {"margin", *self.limits.parameters}

    @property
    def scalings(self) -> dict[str, tuple[str, ...]]:
        """A regulariser without its half scales both gammas."""
        own = {name: names for name, names in super().scalings.items() if name != "frobenius"}
        return own | {"both gammas": ("gamma1", "gamma2")}

    def lookalikes(self, answer: Array, optimum: Array) -> Iterator[tuple[str, Self]]:
        """Another loss, ignored weights, and triplets that are lost or reversed."""
        return lookalikes(self, answer, optimum)

    def spectrum(self, solution: Solution) -> Array:
        """The eigenvalues of A."""
        return super().spectrum(solution) ** 2

    def _variant_scorer(self) -> Scorer:
        if self.scorer.refusal:
            raise ValueError(self.scorer.refusal)
        return self.scorer

    def _listed(self) -> ListedTerm:
        if "listed" not in self.capabilities:
            raise TypeError(
                "this needs one value per triplet, and AllTriplets lists none; for a small "
                "problem use problem.replace(triplets=problem.triplets.to_triplets())"
            )
        assert isinstance(self.objective.term, ListedTerm)
        return self.objective.term

    def _positive(self, A: Any) -> Array:
        return psd_factor(self.span.restrict_matrix(self.check_matrix(A, "A")))

    def _negative(self, A: Any) -> Array:
        return self._positive(-self.check_matrix(A, "A"))

    def _check_multipliers(self, u: Any) -> Array:
        count = len(self._listed().costs)
        u = check_real(u, "u")
        if u.shape != (count,):
            raise ValueError(
                f"u must have one multiplier per triplet ({count}), got shape {u.shape}"
            )
        return u
