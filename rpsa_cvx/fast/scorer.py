"""The fast scorer: both bounds of any formulation, from a method's core and the terms' functions.

    primal(x) = held(x) + sum_k g_k(z_k)
    dual(Y)   = - sum_k g_k*(Y_k) + min over the cone of (held penalties + plane + <pull, x>)

The plane lies below the data terms, and the pull is the sum of the other penalties' multipliers.
If any term is known only to cvxpy, a conic solver finds the minimum with every penalty inside it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.cones import ACCURACY, CAVEAT
from rpsa_cvx._utils.linalg import best_share
from rpsa_cvx.fast.core import Core, Multipliers, Piece, Plane
from rpsa_cvx.fast.opaque import ConicProx, Opaque, Remainder, best_variables, check_size
from rpsa_cvx.model.answers import Reader
from rpsa_cvx.solving.scorer import Dual, Primal

_INSIDE = 1 - 1e-11  # a multiplier on the edge of its conjugate's domain may round across it


class FastScorer(Reader):
    """It recomputes both bounds, but a fault in an operator would mislead it and a solver alike."""

    independent = False

    def __init__(self, core: Core) -> None:
        super().__init__(core.problem)
        self.core, self.opaque = core, None
        self.limits = [p.summand for p in core.pieces if p.summand.term.is_constraint]
        self.others = [*(piece.summand for piece in core.pieces), *core.opaque]
        if core.opaque:
            check_size(self.problem, core.opaque)
            self.opaque, self.caveat = (
                Opaque(self.problem, core.opaque, core.model, live=True),
                CAVEAT,
            )

    def within_limits(self, working: Array) -> Array:
        """A working point beside this one that meets the ready-made constraints."""
        for limit in self.limits:
            working = limit.term.pull_in(working)  # type: ignore[attr-defined]
        return working

    def upper(self, working: Array, variables: Any = None) -> float:
        """The objective at a point that is :meth:`within_limits`, or infinity if infeasible."""
        core = self.core
        arguments = core.arguments(self.others, working) if self.others else {}
        value = self._others(arguments, variables)
        if self.opaque and any(self.opaque.written.violations().values()):
            x = working @ working.T if self.problem.psd else working
            nudged = core.arguments(core.opaque, core.nearest(self.problem.nudged(x)))
            value = value if self.opaque.written.nearly_meets(nudged) else np.inf
        return value + core.value(working) if value < np.inf else np.inf

    def _others(self, arguments: dict[str, Array], variables: Any) -> float:
        value = sum(piece.value(arguments[piece.summand.name]) for piece in self.core.pieces)
        own = {s.name: arguments[s.name] for s in self.core.opaque}
        return value + (self.opaque.value(own, variables) if self.opaque else 0.0)

    def feasible(self, working: Array, variables: Any, prox: ConicProx | None = None) -> Primal:
        """Score a feasible point beside a working point, with conic solves if it must."""
        core, working = self.core, self.within_limits(working)
        owns = self.opaque and self.opaque.written.variables
        value = np.inf if owns and not variables else self.upper(working, variables)
        if value == np.inf and owns:
            variables = best_variables(core, core.arguments(core.opaque, working))
            value = self.upper(working, variables)
        if value == np.inf and any(s in self.problem.penalties for s in core.opaque):
            prox, arguments = prox or ConicProx(core), core.arguments(core.opaque, working)
            centres = [arguments[name] for name in prox.terms.copies]
            nearest = prox(centres, [np.inf] * len(centres))[-1]
            working, variables = (
                self.within_limits(core.nearest(nearest)),
                prox.terms.written.values(),
            )
            value = self.upper(working, variables)
        return Primal(value, value, *core.leave(working), variables=variables)

    def primal(self, answer: Any) -> Primal:
        problem, core, given = self.problem, self.core, self.read(answer)
        inside, violations, smallest = self.in_cone(given)
        feasible = self.feasible(core.enter(inside), given.variables)
        if not problem.psd:
            arguments = core.arguments(self.others, given.x)
        else:  # the summands that have a value keep the caller's coordinates
            arguments = {s.name: (given.x + given.x.T) / 2 for s in self.others}
        value = core.value_outside(given.x) + self._others(arguments, feasible.variables)
        if self.limits or (self.opaque and self.opaque.written.constraints):
            moved = float(np.linalg.norm(self.read(list(feasible.projections)).x - inside.x))
            violations["constraints"] = moved, f"it is {moved:.1e} from a point that meets them"
        elif not core.opaque:  # working coordinates would lose what lies outside the items' span
            upper = value if inside is given else self.primal(inside).value
            feasible = replace(feasible, upper=upper, projections=self.blocks(inside))
        about: Any = {"violations": violations, "smallest_eigenvalue": smallest}
        return replace(feasible, value=value, point=problem.measured(given.x), **about)

    def dual(self, multipliers: Any) -> Dual:
        read, infeasibility = self.core.read(multipliers)
        if read is None:
            return Dual(-np.inf, None, is_own=False)
        plane = self.core.plane(read)
        if self.opaque:
            dual = self.conic_bound(Remainder(self.core), read, plane)
        else:
            dual = self.bound(read, plane, search=False)
        return replace(self.for_the_caller(dual), infeasibility=infeasibility)

    def for_the_caller(self, dual: Dual) -> Dual:
        """A bound with its multipliers as a solution holds them."""
        return replace(dual, point=self.core.dual_point(dual.point, dual.gradient), gradient=None)

    def bound(self, multipliers: Multipliers, plane: Plane, search: bool = True) -> Dual:
        """By formulas, the best bound at a share of multipliers beside these.

        Without ``search`` they shrink only if they must.
        """
        core, best = self.core, Dual(-np.inf, multipliers, gradient=plane)
        inside = {
            piece.summand.name: _INSIDE * multipliers[piece.summand.name] for piece in self._on_x
        }
        inside |= {s.name: s.term.raised(inside[s.name]) for s in self.limits}  # type: ignore[attr-defined]
        for Ys, own in self._balanced(multipliers | inside, plane):
            pull = self._pull(Ys)

            def at(
                share: float, Ys: Multipliers = Ys, own: Plane = own, pull: Array = pull
            ) -> float:
                prices = sum(
                    piece.conjugate(share * Ys[piece.summand.name]) for piece in core.pieces
                )
                if prices == np.inf or own.offset == -np.inf or (share < 1 and not core.has_floor):
                    return -np.inf
                return core.least(own.times(share), share * pull) - prices

            share, value = 1.0, -np.inf if search else at(1.0)
            if value == -np.inf:
                share, value = best_share(at)
            if value > best.value:
                best = Dual(value, core.shrunk(Ys, share), gradient=own.times(share))
        prices = {s.name: s.term.price(best.point[s.name]) for s in self.limits}  # type: ignore[attr-defined]
        return replace(best, multipliers=prices or None)

    @property
    def _on_x(self) -> list[Piece]:
        return [piece for piece in self.core.pieces if piece.summand in self.problem.penalties]

    def _pull(self, multipliers: Multipliers) -> Array:
        return sum((multipliers[piece.summand.name] for piece in self._on_x), self.core.zeros())

    def _balanced(self, given: Multipliers, plane: Plane) -> Iterator[tuple[Multipliers, Plane]]:
        """The multipliers, and each way to change one of them so that the minimum is finite."""
        core, pull = self.core, self._pull(given)
        yield given, plane
        for excess in core.excesses(plane, pull) if self._on_x else ():
            for name in (piece.summand.name for piece in self._on_x):
                yield given | {name: given[name] - excess}, plane
        if moved := core.cancel(given, pull):
            yield moved, core.plane(moved)

    def conic_bound(
        self,
        remainder: Remainder,
        multipliers: Multipliers,
        plane: Plane,
        accuracy: float = ACCURACY,
        max_time: float | None = None,
    ) -> Dual:
        """The bound that the data terms' multipliers prove, by a conic solver."""
        core, kept = self.core, multipliers
        if remainder.whole:
            kept = {k: 0 * Y if k in remainder.whole else Y for k, Y in multipliers.items()}
        elif not self.problem.penalties:
            kept = core.cancel(multipliers, core.zeros()) or multipliers
        replaced = [
            p for p in core.pieces if p not in self._on_x and p.summand.name not in remainder.whole
        ]
        prices = [
            sum(p.conjugate(s * kept[p.summand.name]) for p in replaced) for s in (_INSIDE, 0)
        ]
        own = plane if kept is multipliers else core.plane(kept)
        own, value = own._replace(offset=own.offset - prices[0]), -np.inf
        if own.offset > -np.inf:
            floor = -prices[1] if core.has_floor else -np.inf
            value = remainder.below(own, kept, floor, accuracy, max_time)
        named = remainder.terms.written.multipliers()
        return Dual(value, multipliers, gradient=plane, multipliers=named, caveat=CAVEAT)
