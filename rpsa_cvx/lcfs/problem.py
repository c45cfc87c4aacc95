"""The LCFS problem: a formulation with its solvers, its scorer and its fast operators."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.lcfs import literal_variant
from rpsa_cvx.lcfs.formulation import COUPLINGS, LCFSFormulation
from rpsa_cvx.lcfs.literal import LiteralScorer
from rpsa_cvx.lcfs.operators.composite import FaceScorer, faces_of
from rpsa_cvx.lcfs.operators.design import Design, ReducedDesign
from rpsa_cvx.lcfs.operators.shrinkage import clip_rows, couple, row_norms, trace_norm_step
from rpsa_cvx.lcfs.solvers import SOLVERS
from rpsa_cvx.solving.contracts import Bound, Problem, Start
from rpsa_cvx.solving.scorer import Scorer, read_per_view
from rpsa_cvx.solving.solution import Certificate, Solution, relative_gap, relative_radius

# With lambda1 = 0 the dual asks for X' G = 0, which float64 meets only to this share of |x| |Y|.
_ROUNDING = 1e-12
_HARMLESS = 1e-9  # a bound may lose this share of itself without a search for a better one


class LCFSProblem(LCFSFormulation, Problem):
    r"""Learning coupled feature spaces (Wang et al., ICCV 2013).

    .. math::

        \min_U \; \tfrac12 \sum_v \|X_v U_v - Y\|_F^2 + \lambda_1 \sum_v \|U_v\|_{21}
        + \lambda_2 \|[X_a U_a, X_b U_b, \dots]\|_*

    Parameters
    ----------
    views : list of arrays of shape (n, d_v)
        Paired: row i of every view is the same item. Dense or sparse.
    Y : array of shape (n,) or (n, c)
        A matrix, of 0/1 labels or of real values, is used as it is. A vector or single column of
        text, whole numbers or sets holds classes, and becomes a 0/1 matrix with one column per
        class in sorted order. A vector or column with fractions is one real target.
    lambda1 : float
        Selects features. The authors' code calls twice this number lambda1.
    lambda2 : float
        Lowers the rank of the embedding.
    coupling : {"concatenation", "difference"}
        The poster's algorithm minimises the objective above. The objective that it prints has
        the trace norm of ``X_a U_a - X_b U_b`` instead, which needs exactly two views.
    weights : array of shape (n,) or (n, number of views), optional
        A row of weight w counts as w copies of it. A weight of 0 leaves it out, of all views or of
        one.
    loss : a term or a function, optional
        Takes one view's residual ``X_v U_v - Y``, and returns a scalar or a value per entry, to use
        in place of half its squared norm.
    regularizer : a term or a function of the list of U, optional
        Replaces the l21 norms. lambda1 multiplies it.
    constraints : a function of the list of U that returns a list of constraints, optional

    Raises
    ------
    TooLargeError
        If the views and a copy of Y for each, side by side and dense, pass 250 million entries.

    Examples
    --------
    >>> problem = LCFSProblem([np.eye(2), np.ones((2, 1))], ["cat", "dog"], lambda2=0.0)
    >>> problem.Y
    array([[1., 0.],
           [0., 1.]])
    >>> problem.primal([np.eye(2), np.zeros((1, 2))])
    1.1
    """

    solvers = SOLVERS

    @cached_property
    def design(self) -> Design:
        """The data as a linear map, with its factorisations."""
        return Design(self.X, self.T)

    @property
    def capabilities(self) -> frozenset[str]:
        """What its solvers ask about."""
        offers = {
            "cvxpy": self.fit.has_cvxpy and self.penalty.has_cvxpy,
            "l21": not self.is_variant,
            "composite": self.is_variant and (self._has_faces or not self.scorer.refusal),
        }
        return frozenset(name for name, offered in offers.items() if offered)

    @property
    def _has_faces(self) -> bool:
        loss, _, unknown = faces_of(self)
        return bool(loss and not unknown.terms and not self.limits.terms)

    @cached_property
    def scorer(self) -> Scorer:
        """The literal scorer, unless a term has no cvxpy face or the problem is too large."""
        if not self.is_variant:
            return LiteralScorer(self)
        small = literal_variant.count_variables(self) <= literal_variant.MAX_VARIABLES
        if self._has_faces and not (small and self.fit.has_cvxpy and self.penalty.has_cvxpy):
            return FaceScorer(self, self.design)
        literal_variant.check_size(self)
        return literal_variant.VariantScorer(self)

    def replace(self, **changes: Any) -> Self:
        """Change some arguments. With the same data, the two problems share factorisations."""
        settings = {name: getattr(self, name) for name in ("lambda1", "lambda2", "coupling")}
        if not changes.keys() <= settings.keys():
            return super().replace(**changes)
        changed = copy(self)
        changed.design = self.design
        changed._set_penalties(**settings | changes)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the scorer, which belongs to this very problem and may hold a conic solver."""
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    @property
    def objective_at_zero(self) -> float:
        """The objective at ``U = 0``."""
        if not self.is_variant:
            return float(np.vdot(self.T, self.T)) / 2
        scorer = FaceScorer(self, self.design) if self._has_faces else self.scorer
        return np.inf if scorer.refusal else scorer.at_zero

    @property
    def lambda1_max(self) -> float:
        """From this lambda1 on the optimum is ``U = 0``. If ``lambda2 = 0``, only from here."""
        return float(row_norms(self.design.correlate(self.design.T)).max())

    def primal(self, U: Sequence[Any]) -> float:
        """The objective at a list with one d_v x c matrix per view."""
        if self.is_variant:
            return self.scorer.primal(U).value
        return self._primal(self.design, self._stack_primal(U))

    def dual(self, G: Sequence[Any]) -> float:
        """The lower bound proved by one n x c matrix per view, or ``-inf`` if it is infeasible.

        G is feasible if no row of any ``X_v' G_v`` is longer than ``lambda1``. With
        ``T = [Y, Y, ...]`` and the concatenation, the bound is then
        ``1/2 |T|^2 - 1/2 sum_i max(0, sigma_i(G + T) - lambda2)^2``.
        """
        if self.is_variant:
            return self.scorer.dual(G).value
        return self._dual_if_feasible(self._stack_dual(G))

    def gap(self, U: Sequence[Any], G: Sequence[Any]) -> float:
        """``(primal - dual) / primal`` of two points, exactly as they are given."""
        return relative_gap(self.primal(U), self.dual(G), self.negligible)

    def certify_answer(self, U: Sequence[Any], G: Sequence[Any]) -> Certificate:
        """Score an answer in the caller's coordinates, after making G feasible."""
        return self.scorer.certificate(self.scorer.primal(U), self.scorer.dual(G))

    @property
    def scalings(self) -> dict[str, tuple[str, ...]]:
        """A loss without its half scales both lambdas."""
        return super().scalings | {"both lambdas": ("lambda1", "lambda2")}

    def lookalikes(self, answer: Array, optimum: Array) -> Iterator[tuple[str, Self]]:
        """The poster prints one coupling, and its algorithm minimises the other."""
        if len(self.views) == 2:
            (other,) = set(COUPLINGS) - {self.coupling}
            yield f"the coupling were {other!r}", self.replace(coupling=other)
        if self.weights is not None:
            yield "the weights were all 1", self.replace(weights=None)

    def spectrum(self, solution: Solution) -> Array:
        """The singular values that the trace norm sums."""
        return np.linalg.svdvals(couple(self.design.embed(np.vstack(solution.U)), self.coupling))

    # Solvers work on `reduced`, with the views' U stacked and their G side by side.

    @property
    def reduced(self) -> ReducedDesign:
        """The data in at most D rows, which changes no objective value."""
        return self.design.reduced

    def upper_bound(self, U: Array) -> Bound:
        """Score a solver's primal point."""
        return Bound(self._primal(self.reduced, U), U)

    def lower_bound(self, G: Array, correlations: Array | None = None) -> Bound:
        """Make a solver's dual point feasible, and score it.

        Scaling G down is enough near the optimum, but gives zero when ``lambda1`` is zero or tiny
        beside a column. So G is also moved towards ``X' G = correlations``, a feasible guess that
        is by default ``X' G`` clipped, and the better of the two is kept.
        """
        design = self.reduced
        if correlations is None:
            correlations = clip_rows(design.correlate(G), self.lambda1)
        limits = self._correlation_limits(design, _ROUNDING / 2)
        bounds = []
        for point in (G, design.with_correlations(G, correlations)):
            norms = row_norms(design.correlate(point))
            over = norms > limits
            feasible = point * (self.lambda1 / norms[over].max()) if over.any() else point
            bounds.append(Bound(self._dual(design, feasible), feasible))
        return max(bounds, key=lambda bound: bound.value)

    def start_from(self, solution: Solution) -> Start:
        """Start from the solution of a problem with the same features and number of targets."""
        U, G = self._stack_primal(solution.projections, "warm_start"), solution.dual_point
        if type(G) is tuple and np.shape(G[0]) == self.Y.shape:
            return Start(U, self.reduced.lower(np.hstack(G)))
        return Start(U)

    def certify(self, primal_point: Any, dual_point: Any) -> Certificate:
        """Score a solver's two points afresh, on the caller's own rows."""
        if self.is_variant:  # a scorer has made both already
            scorer, primal = primal_point
            return scorer.certificate(primal, dual_point)
        design, G = self.design, self.reduced.lift(dual_point)
        primal, dual = self._primal(design, primal_point), self._dual_if_feasible(G)
        # Large rows of U that cancel leave rounding in Z, which must not pass for a good fit.
        rounding = EPSILON * float(np.linalg.norm(design.scales @ np.abs(primal_point)))
        primal += rounding * (float(np.sqrt(2 * primal)) + rounding / 2 + self.lambda2)
        size = float(np.linalg.norm(self.reduced.embed(primal_point)))
        return Certificate(
            projections=tuple(primal_point[rows].copy() for rows, _ in design.blocks),
            dual_point=tuple(G[:, columns].copy() for _, columns in design.blocks),
            primal=primal,
            dual=dual,
            gap=relative_gap(primal, dual, self.negligible),
            radius=relative_radius(primal, dual, size, self.curvature),
        )

    def _primal(self, design: Design, U: Array) -> float:
        Z = design.embed(U)
        value = (
            np.sum((Z - design.T) ** 2) / 2 + design.constant + self.lambda1 * row_norms(U).sum()
        )
        if self.lambda2:
            Z = Z if design is self.reduced else self.reduced.lower(Z)  # X U is in the span
            value += self.lambda2 * np.linalg.norm(couple(Z, self.coupling), "nuc")
        return float(value)

    def _dual(self, design: Design, G: Array) -> float:
        # This is 1/2 |T|^2 - 1/2 |T + residual|^2, expanded so that no large terms cancel.
        step = partial(trace_norm_step, threshold=self.lambda2, coupling=self.coupling)
        P = G + design.T
        residual = G - (step(P) if design is self.reduced else self.reduced.through_span(step, P))
        value = design.constant - float(np.vdot(residual, design.T + residual / 2))
        # Rounding may hide that G is not quite feasible. Then a multiple of it is, and so is a
        # point beside it, within a distance that the views' weakest direction sets.
        most = row_norms(design.correlate(G)) + EPSILON * np.linalg.norm(G) * design.scales
        excess = max(1 - self.lambda1 / most.max(), 0.0) if G.any() else 0.0
        if excess < _HARMLESS:
            return (1 - excess) * value
        distance = excess * float(np.linalg.norm(most / design.scales)) / self.weakest
        beside = value - distance * (float(np.linalg.norm(G + design.T)) + distance / 2)
        return max((1 - excess) * value, beside)

    def _dual_if_feasible(self, G: Array) -> float:
        design = self.design
        feasible = row_norms(design.correlate(G)) <= self._correlation_limits(design, _ROUNDING)
        return self._dual(design, G) if feasible.all() else -np.inf

    def _correlation_limits(self, design: Design, rounding: float) -> Array:
        return self.lambda1 + rounding * np.linalg.norm(self.T) * design.scales

    def _stack_primal(self, U: Any, name: str = "U") -> Array:
        shapes = [(X.shape[1], self.Y.shape[1]) for X in self.views]
        return np.vstack(read_per_view(U, name, shapes))

    def _stack_dual(self, G: Any) -> Array:
        return np.hstack(read_per_view(G, "G", [self.Y.shape] * len(self.views)))
