"""The base of every problem that is made of terms."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from rpsa_cvx.latex import to_latex
from rpsa_cvx.literal.scorer import LiteralScorer
from rpsa_cvx.model.formulation import Formulation
from rpsa_cvx.solving.contracts import Problem
from rpsa_cvx.solving.scorer import Scorer
from rpsa_cvx.solving.solution import relative_gap
from rpsa_cvx.solving.solvers import Oracle

_ROUNDED_MULTIPLIER = 1e-12


class ConvexProblem(Formulation, Problem):
    """Minimise a sum of :class:`Summand` over one matrix, which may have to be PSD.

    A new method is a subclass that sets the attributes below. It then has an oracle, a dual and
    the judge. It may list solvers of its own after the oracle in ``solvers``.

    Attributes
    ----------
    shape : (int, int)
        That of the variable.
    model : Model
        What the terms may see. The widths of its views add up to the variable's rows.
    data_terms, penalties : list of Summand
        Those on any linear map, and those on the variable itself.
    psd : bool
        Whether the variable must be positive semi-definite. By default it is free.
    """

    solvers: Sequence[Any] = (Oracle("cvxpy", "rpsa_cvx.conic:AnyOracle"),)

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(["cvxpy"] * all(s.term.has_cvxpy for s in self.summands))

    @cached_property
    def scorer(self) -> Scorer:
        return LiteralScorer(self)

    @property
    def quick_scorer(self) -> Scorer:
        """The scorer that a user's own loop should not have to wait for."""
        return self.scorer

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what belongs to this very problem, and may hold cvxpy's objects."""
        stale = ("scorer", "sizes", "objective", "loss_function")
        return {name: value for name, value in vars(self).items() if name not in stale}

    def _repr_latex_(self) -> str:
        return str(to_latex(self))

    def primal(self, answer: Any) -> float:
        """The objective at a point. It bounds the optimum only if the point is feasible."""
        return self.quick_scorer.primal(answer).value

    def dual(self, multipliers: Any) -> float:
        """The lower bound that a dual point proves, or ``-inf`` if it is infeasible."""
        dual = self.quick_scorer.dual(multipliers)
        return dual.value if dual.infeasibility <= _ROUNDED_MULTIPLIER else -np.inf

    def gap(self, answer: Any, multipliers: Any) -> float:
        """``(primal - dual) / primal`` of two points, exactly as they are given."""
        return relative_gap(self.primal(answer), self.dual(multipliers), self.negligible)
