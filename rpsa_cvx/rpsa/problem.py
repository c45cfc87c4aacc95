"""The RPSA problem (Eq. 8): a formulation with its solvers, its scorer and its fast operators."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array, TooLargeError, check_real
from rpsa_cvx._utils.linalg import psd_factor
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.literal.scorer import LiteralScorer
from rpsa_cvx.problem import ConvexProblem
from rpsa_cvx.rpsa.cuts import Cuts, Tangent, in_units
from rpsa_cvx.rpsa.lookalikes import lookalikes
from rpsa_cvx.rpsa.operators import listed
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm
from rpsa_cvx.rpsa.solvers import SOLVERS
from rpsa_cvx.rpsa.solvers.splitting import RPSASplitting
from rpsa_cvx.solving.contracts import Start
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer
from rpsa_cvx.solving.solution import Solution

MAX_VERIFIED_ORDER = 5_000
_QUICK_MODEL = 3_000_000  # coefficients that the judge gives a conic solver, if it has a choice
_MOST_LISTED = 10_000_000


class RPSAProblem(FastProblem, ConvexProblem):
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
        A function takes the margins as a cvxpy expression, and returns one loss for each, or one
        for them all.
    trace_penalty : float
        Adds this multiple of ``tr A``, which lowers the rank.
    prior : symmetric array of shape (D, D), optional
        The first term becomes ``1/2 |A - prior|^2``.
    regularizer : term or function, optional
        A convex function of A, which replaces the first term. See :mod:`rpsa_cvx.variants`.
    constraints : term or function, optional
        A function takes A, and returns a list of cvxpy constraints.
    y : array of shape (N,), optional
        A label for each item, numbered through the views. Only your own terms read it.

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

    solvers, lookalikes = SOLVERS, lookalikes
    spectrum_name = "eigenvalue of A"

    @cached_property
    def scorer(self) -> Scorer:
        """The literal scorer, wherever it can take the problem."""
        if self.can_be_listed and LiteralScorer.takes(self, _QUICK_MODEL):
            return LiteralScorer(self)
        if "splitting" in self.capabilities:
            return FastScorer(self.core)
        self.check_size()
        return LiteralScorer(self)

    @property
    def quick_scorer(self) -> Scorer:
        is_closed = self.is_separable and self.is_frobenius
        return FastScorer(self.core) if is_closed else self.scorer

    @cached_property
    def objective_at_zero(self) -> float:
        """The primal value of ``A = 0``."""
        if "splitting" not in self.capabilities:
            return self.scorer.at_zero if self.can_be_listed else np.inf
        if self.other_penalties():
            return FastScorer(self.core).at_zero
        return super().objective_at_zero

    def splitting(self, monitor: Monitor, start: Start) -> RPSASplitting:
        """The state of one run of ``solver="splitting"``."""
        return RPSASplitting(self.core, monitor, start)

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments or :attr:`parameters` changed: ``replace(gamma1=0.1)``."""
        problem = super().replace(**changes)
        if "span" in vars(self) and not changes.keys() & {"views", "prior", "loss"}:
            within = [all(s.term.within_span for s in own.penalties) for own in (self, problem)]
            vars(problem).update({"span": self.span} if within[0] == within[1] else {})
        return problem

    def margins(self, A: Any) -> Array:
        """``<C_t, A>`` for each listed triplet (Eq. 7), shape (K,), for any symmetric A."""
        term = self._listed()
        return term.margins(self._positive(A)) - term.margins(self._negative(A))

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
        return self.core.value_outside(A) if "tangents" in self.capabilities else super().primal(A)

    def dual(self, u: Any) -> float:
        """``sum_t u_t - 1/2 |(sum_t u_t C_t - B)_+|^2`` (Eq. 11): a lower bound on the optimum.

        It is ``-inf`` unless ``0 <= u_t <= gamma1 w_t``. For ``AllTriplets`` pass a solution's
        ``dual_point``.
        """
        if isinstance(u, Cuts | dict):
            return super().dual(u)
        u = self._check_multipliers(u)
        if {"tangents", "listed"} <= self.capabilities and self.curvature == 1:
            return self.objective.dual(self.objective.term.plane(u))
        return super().dual(u)

    def gap(self, A: Any, u: Any) -> float:
        """The relative gap ``(primal - dual) / primal`` of a PSD matrix and a dual point."""
        return super().gap(A, u)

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
        triplets = self._fitting(self.core.working_point(point))
        if triplets is None or not isinstance(point, dict) or self.is_frobenius:
            return Start(factor, triplets)
        others = {name: Y for name, Y in point.items() if name not in ("loss", "cuts")}
        within = {
            k: self.span.restrict_matrix(Y) for k, Y in others.items() if len(Y) == self.n_features
        }
        return Start(factor, others | within | {"loss": triplets})

    def _fitting(self, point: Any) -> Any:
        """The triplets' multipliers in working coordinates, if they are of the right size."""
        if isinstance(self.objective.term, ListedTerm):
            fits = isinstance(point, np.ndarray) and len(point) == self.n_triplets
            return self.clip_multipliers(point) if fits else None
        fits = isinstance(point, Cuts) and all(
            len(source.factor) == self.n_reduced
            if isinstance(source, Tangent)
            else len(source) == self.n_triplets and "hinge" in self.capabilities
            for source in point.sources
        )
        return point if fits else None

    def carry_over(self, solution: Solution, previous: Self) -> Solution:
        """Multipliers keep their place within their bounds as gamma1 moves."""
        point = solution.dual_point
        if point is None or previous.gamma1 in (0, self.gamma1):
            return solution
        u = in_units(
            point["loss"] if isinstance(point, dict) else point, self.gamma1 / previous.gamma1
        )
        return replace(solution, dual_point=point | {"loss": u} if isinstance(point, dict) else u)

    def solving(self) -> AbstractContextManager[Any]:
        """Leave the cores to the loops over triplets."""
        return self.span.blas_threads()

    def rescore_primal(self, point: Array) -> Primal:
        """Score a factor in working coordinates."""
        return FastScorer(self.core).feasible(point, None)

    def rescore_dual(self, point: Any) -> Dual:
        """Score a dual point in working coordinates."""
        return FastScorer(self.core).dual(point)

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

    def spectrum(self, solution: Solution) -> Array:
        """The eigenvalues of A."""
        return super().spectrum(solution) ** 2

    def _listed(self) -> Any:
        if self.contrasts or (
            self.comparisons.unlisted is not None and self.n_triplets > _MOST_LISTED
        ):
            raise TypeError(
                "this needs one value per triplet, and AllTriplets lists at most "
                f"{_MOST_LISTED:,}, and none for the softmax; use a sample from random_triplets"
            )
        return getattr(self.objective.term, "as_list", self.objective.term)

    def _positive(self, A: Any) -> Array:
        return psd_factor(self.span.restrict_matrix(self.check_matrix(A, "A")))

    def _negative(self, A: Any) -> Array:
        return self._positive(-self.check_matrix(A, "A"))

    def _check_multipliers(self, u: Any) -> Array:
        count = self.n_rows
        u = check_real(u, "u")
        if u.shape != (count,):
            raise ValueError(
                f"u must have one multiplier per triplet ({count}), got shape {u.shape}"
            )
        return u
