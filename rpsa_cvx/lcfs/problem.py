"""The LCFS problem: a formulation with its solvers, its scorer and its fast operators."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.lcfs.formulation import COUPLINGS
from rpsa_cvx.lcfs.operators.problem import FastProblem
from rpsa_cvx.lcfs.operators.shrinkage import couple
from rpsa_cvx.lcfs.solvers import SOLVERS
from rpsa_cvx.lcfs.solvers.splitting import LCFSSplitting
from rpsa_cvx.literal.scorer import LiteralScorer
from rpsa_cvx.model.regularizers import L21_ROWS
from rpsa_cvx.problem import ConvexProblem
from rpsa_cvx.solving.contracts import Start
from rpsa_cvx.solving.monitor import Monitor
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer, read_per_view
from rpsa_cvx.solving.solution import Solution

_QUICK_MODEL = 5_000_000  # coefficients that the judge gives a conic solver


class LCFSProblem(FastProblem, ConvexProblem):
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
        class in sorted order; the label -1 means none, as in the estimators.
        A vector or column with fractions is one real target.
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
    def scorer(self) -> Scorer:
        """The literal scorer, wherever it can take the problem."""
        return (
            LiteralScorer(self)
            if LiteralScorer.takes(self, _QUICK_MODEL)
            else FastScorer(self.core)
        )

    def splitting(self, monitor: Monitor, start: Start) -> LCFSSplitting:
        """The state of one run of ``solver="splitting"``."""
        return LCFSSplitting(self.core, monitor, start)

    def replace(self, **changes: Any) -> Self:
        """Change some arguments. With the same data, the two problems share factorisations."""
        settings = {name: getattr(self, name) for name in ("lambda1", "lambda2", "coupling")}
        if not changes.keys() <= settings.keys():
            return super().replace(**changes)
        changed = copy(self)
        changed.design = self.design
        changed._set_penalties(**settings | changes)
        changed._state()
        return changed

    @property
    def objective_at_zero(self) -> float:
        """The objective at ``U = 0``."""
        return float(np.vdot(self.T, self.T)) / 2 if self.is_l21 else FastScorer(self.core).at_zero

    @property
    def lambda1_max(self) -> float:
        """From this lambda1 on the optimum is ``U = 0``. If ``lambda2 = 0``, only from here."""
        return self.row_weight_max / (self.penalty.weight_of(L21_ROWS) or 1.0)

    def primal(self, U: Sequence[Any]) -> float:
        """The objective at a list with one d_v x c matrix per view."""
        if self.is_l21:
            return self._primal(self.design, self._stacked(U, "U"))
        return super().primal(U)

    def dual(self, G: Sequence[Any]) -> float:
        """The lower bound proved by one n x c matrix per view, or ``-inf`` if it is infeasible.

        G is feasible if no row of any ``X_v' G_v`` is longer than ``lambda1``. With
        ``T = [Y, Y, ...]`` and the concatenation, the bound is then
        ``1/2 |T|^2 - 1/2 sum_i max(0, sigma_i(G + T) - lambda2)^2``.
        """
        if self.is_l21 and not isinstance(G, dict):
            G = read_per_view(G, "G", [self.Y.shape] * len(self.views))
            return self._dual_if_feasible(np.hstack(G))
        return super().dual(G)

    def gap(self, U: Sequence[Any], G: Sequence[Any]) -> float:
        """``(primal - dual) / primal`` of two points, exactly as they are given."""
        return super().gap(U, G)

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

    def start_from(self, solution: Solution) -> Start:
        """Start from the solution of a problem with the same features and number of targets."""
        U, G = self._stacked(solution.projections, "warm_start"), solution.dual_point
        if self.is_l21 and type(G) is tuple and np.shape(G[0]) == self.Y.shape:
            return Start(U, self.reduced.lower(np.hstack(G)))
        return Start(U)

    def _stacked(self, U: Any, name: str) -> Array:
        return np.vstack(read_per_view(U, name, [(X.shape[1], self.shape[1]) for X in self.views]))

    def rescore_primal(self, point: Array) -> Primal:
        """Score the stacked U."""
        return (
            self.on_all_rows(point) if self.is_l21 else FastScorer(self.core).feasible(point, None)
        )

    def rescore_dual(self, point: Any) -> Dual:
        """Score the splitting's multipliers, or a tuned solver's G."""
        if not isinstance(point, dict):
            return self.dual_on_all_rows(point)
        scorer = FastScorer(self.core)
        return scorer.for_the_caller(scorer.bound(point, scorer.core.plane(point), search=False))
