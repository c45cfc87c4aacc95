"""The contract of a problem. ``solve`` and ``verify`` rely on nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer, certify
from rpsa_cvx.solving.solution import PreparedViews, Solution


class Bound(NamedTuple):
    """A feasible point, in the problem's working coordinates, and its objective value."""

    value: float
    point: Any


class Start(NamedTuple):
    """Where a solver begins, in the problem's working coordinates. ``None`` means a cold start."""

    primal: Any = None
    dual: Any = None


class Problem(ABC):
    """A convex problem that ``solve``, ``solve_path``, ``verify`` and ``inspection`` can run.

    A subclass gives :attr:`scorer`, :meth:`replace` and the first two
    attributes below. The other members have defaults.

    Attributes
    ----------
    solvers : list
        Its solver objects, oracles first. ``"auto"`` is the one of that name, or else the last
        that applies.
    parameters : dict
        The numbers that a path may change, by name.
    capabilities : set of str
        What the problem offers to solvers, for their ``applies_to``.
    negligible : float
        An objective value that is zero but for rounding. Leave it at 0 unless the objective
        cannot be negative.
    spectrum_name : str
        What :meth:`spectrum` returns, for the axis of a plot.
    """

    solvers: Sequence[Any] = ()
    spectrum_name: str = "singular value"

    @property
    def parameters(self) -> dict[str, float]:
        return {}

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset()

    @property
    def not_weights(self) -> set[str]:
        """The parameters in which the objective is not linear."""
        return set()

    @property
    def scalings(self) -> dict[str, tuple[str, ...]]:
        """The sets of parameters that a mistake could scale together, by a name for each set."""
        return {name: (name,) for name in self.parameters}

    @property
    def negligible(self) -> float:
        return 0.0

    @property
    def is_prepared(self) -> bool:
        """Whether an estimator changed the features before it stated the problem."""
        return isinstance(getattr(self, "views", None), PreparedViews)

    @property
    def curvature(self) -> float:
        """As for a :class:`Scorer`."""
        return self.scorer.curvature

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """What judges answers to it."""

    @property
    def objective_at_zero(self) -> float:
        """The objective where the variable is zero."""
        return self.scorer.at_zero

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """A copy with some of :attr:`parameters` changed."""

    def start_from(self, solution: Solution) -> Start:
        """Turn the solution of a similar problem into a start for this one."""
        return Start(*self.scorer.unpack(solution))

    def carry_over(self, solution: Solution, previous: Self) -> Solution:
        """Adapt the solution of the previous problem on a path, as a warm start for this one."""
        return solution

    def rescore_primal(self, point: Any) -> Primal:
        """Score afresh a primal point that a solver recorded."""
        return self.scorer.primal(point)

    def rescore_dual(self, point: Any) -> Dual:
        """Score afresh a dual point that a solver recorded."""
        return self.scorer.dual(point)

    def as_solution(self, answer: Any, u: Any = None, tol: float = 1e-6) -> Solution:
        """Wrap your own answer, for ``inspection``, the plots and ``warm_start``.

        It is given as for ``verify``, and for RPSA may also be a list with each view's projection,
        or with the one factor W of ``A = W W'``. Without multipliers it has no gap.
        """
        point, multipliers = self.scorer.unpack(answer)
        scored = self.scorer.both(point, multipliers if u is None else u)
        return certify(self, *scored, tol, status="given", solver="answer", history=(), time=0.0)

    def lookalikes(self, answer: Array, optimum: Array) -> Iterator[tuple[str, Self]]:
        """Problems that a mistake could have led to this answer, each with how it differs."""
        return iter(())

    def solving(self) -> AbstractContextManager[Any]:
        """A context that lasts for one solve, such as a limit on threads."""
        return nullcontext()

    def check_verifiable(self) -> None:  # noqa: B027
        """Refuse a size at which scoring an answer would not fit in memory."""

    def sensitivity(self, solution: Solution) -> dict[str, float]:
        """The derivative of the optimal value in each parameter that has one here.

        For a weight it is the weighted term's value at the solution, and for a constraint's bound
        the negative of its multiplier.
        """
        answer, multipliers = self.scorer.unpack(solution)[0], solution.multipliers or {}
        here, slopes = self.scorer.primal(answer).value, {}
        for name, value in self.parameters.items():
            if name in multipliers:
                slopes[name] = -float(multipliers[name])
            elif name not in self.not_weights:
                step = value or 1.0
                there = self.replace(**{name: value + step}).scorer.primal(answer).value
                slopes[name] = (there - here) / step
        return slopes

    def spectrum(self, solution: Solution) -> Array:
        """The values, in decreasing order, whose number is the rank of a solution."""
        return np.linalg.svdvals(np.vstack(solution.projections))


def check_problem(problem: Any) -> Problem:
    """Refuse what is not a :class:`Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(
            "problem must be a Problem, such as an RPSAProblem or LCFSProblem, got "
            f"{type(problem).__name__}"
        )
    return problem
