"""An LCFS formulation with its fast operators, and the two bounds that its tuned solvers use."""

from functools import cached_property, partial

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON
from rpsa_cvx.lcfs.formulation import LCFSFormulation
from rpsa_cvx.lcfs.operators.core import LCFSCore
from rpsa_cvx.lcfs.operators.design import Design, ReducedDesign
from rpsa_cvx.lcfs.operators.shrinkage import clip_rows, couple, row_norms, trace_norm_step
from rpsa_cvx.solving.contracts import Bound
from rpsa_cvx.solving.scorer import Dual, Primal

# With lambda1 = 0 the dual asks for X' G = 0, which float64 meets only to this share of |x| |Y|.
_ROUNDING = 1e-12
_HARMLESS = 1e-9  # a bound may lose this share of itself without a search for a better one


class FastProblem(LCFSFormulation):
    """The tuned solvers work on :attr:`reduced`, with U stacked and the G side by side."""

    @property
    def capabilities(self) -> frozenset[str]:
        """What its solvers ask about."""
        offers = {
            "cvxpy": (self.losses + self.penalty).has_cvxpy,
            "l21": self.is_l21,
            "splitting": True,
        }
        return frozenset(name for name, offered in offers.items() if offered)

    @cached_property
    def design(self) -> Design:
        """The data as a linear map, with its factorisations."""
        return Design(self.X, self.T)

    @property
    def core(self) -> LCFSCore:
        """What the fast scorer and the splitting work from."""
        return LCFSCore(self, self.design)

    @property
    def row_weight_max(self) -> float:
        """From this weight of the l21 norm on, the optimum is ``U = 0``."""
        return float(row_norms(self.design.correlate(self.design.T)).max())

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
            correlations = clip_rows(design.correlate(G), self.row_weight)
        limits = self._correlation_limits(design, _ROUNDING / 2)
        bounds = []
        for point in (G, design.with_correlations(G, correlations)):
            norms = row_norms(design.correlate(point))
            over = norms > limits
            feasible = point * (self.row_weight / norms[over].max()) if over.any() else point
            bounds.append(Bound(self._dual(design, feasible), feasible))
        return max(bounds, key=lambda bound: bound.value)

    def on_all_rows(self, U: Array) -> Primal:
        """Score a tuned solver's primal point afresh, on the caller's own rows."""
        design, value = self.design, self._primal(self.design, U)
        # Large rows of U that cancel leave rounding in Z, which must not pass for a good fit.
        rounding = EPSILON * float(np.linalg.norm(design.scales @ np.abs(U)))
        upper = value + rounding * (float(np.sqrt(2 * value)) + rounding / 2 + self.lambda2)
        blocks = tuple(U[rows].copy() for rows, _ in design.blocks)
        return Primal(value, upper, blocks, self.reduced.embed(U))

    def dual_on_all_rows(self, reduced: Array) -> Dual:
        """The same for its dual point."""
        G = self.reduced.lift(reduced)
        blocks = tuple(G[:, columns].copy() for _, columns in self.design.blocks)
        return Dual(self._dual_if_feasible(G), blocks)

    def _dual_if_feasible(self, G: Array) -> float:
        design = self.design
        feasible = row_norms(design.correlate(G)) <= self._correlation_limits(design, _ROUNDING)
        return self._dual(design, G) if feasible.all() else -np.inf

    def _primal(self, design: Design, U: Array) -> float:
        Z = design.embed(U)
        value = (
            np.sum((Z - design.T) ** 2) / 2 + design.constant + self.row_weight * row_norms(U).sum()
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
        excess = max(1 - self.row_weight / most.max(), 0.0) if G.any() else 0.0
        if excess < _HARMLESS:
            return (1 - excess) * value
        distance = excess * float(np.linalg.norm(most / design.scales)) / self.weakest
        beside = value - distance * (float(np.linalg.norm(G + design.T)) + distance / 2)
        return max((1 - excess) * value, beside)

    def _correlation_limits(self, design: Design, rounding: float) -> Array:
        return self.row_weight + rounding * np.linalg.norm(self.T) * design.scales
