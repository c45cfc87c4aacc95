"""LCFS's fast maps, for any formulation. Every summand is a piece of its own, or is opaque.

The variable is free, so the minimum in the dual is finite only if ``X' (G + S) + pull = 0``.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON, inner, share
from rpsa_cvx.fast.core import Core, Multipliers, Plane
from rpsa_cvx.lcfs.formulation import LCFSFormulation
from rpsa_cvx.lcfs.operators.design import Design
from rpsa_cvx.lcfs.operators.shrinkage import couple, row_norms, trace_norm_step
from rpsa_cvx.model.base import Numeric
from rpsa_cvx.model.formulation import Point, Summand

_LEFT_OVER = 5e-13  # of a row's own numbers, which is all that float64 leaves of a zero
_CHEAP = 500_000  # coefficients of a loss that a conic solver is given whole


class LCFSCore(Core):
    """The trace norm is a function of all of Z here, whatever the coupling."""

    problem: LCFSFormulation

    def __init__(self, problem: LCFSFormulation, design: Design) -> None:
        self.design, self.coupling = design, problem.coupling_term
        self.columns = {
            s.name: design.blocks[v][1] for v, own in enumerate(problem.fits) for s in own
        }
        self.columns |= {self.coupling.name: slice(None)} if self.coupling else {}
        super().__init__(problem, problem.model, problem.summands)

    def numeric(self, summand: Summand) -> Numeric:
        if summand is not self.coupling:
            return super().numeric(summand)
        step = partial(trace_norm_step, coupling=self.problem.coupling)
        return Numeric(
            value=lambda Z: float(np.linalg.norm(couple(Z, self.problem.coupling), "nuc")),
            prox=lambda Z, size: Z - step(Z, size),
            conjugate=lambda S: 0.0,  # each multiplier is clipped as it is read
        )

    def enter(self, point: Point) -> Array:
        return point.x

    def leave(self, working: Array) -> tuple[tuple[Array, ...], Array]:
        return tuple(working[rows].copy() for rows, _ in self.design.blocks), self.design.embed(
            working
        )

    def nearest(self, x: Array) -> Array:
        return x

    def arguments(self, summands: Sequence[Summand], working: Array) -> dict[str, Array]:
        Z, columns = self.design.embed(working), self.columns
        return {
            s.name: Z[:, columns[s.name]] - s.map.target if s.name in columns else working
            for s in summands
        }

    def value(self, working: Array) -> float:
        """Large rows of U that cancel leave rounding in Z, which must not pass for a good fit."""
        rounding = EPSILON * float(np.linalg.norm(self.design.scales @ np.abs(working)))
        return rounding * float(np.linalg.norm(self.design.T))

    def read(self, point: Any) -> tuple[Multipliers | None, float]:
        given, moved = self.problem.read_multipliers(point), 0.0
        if self.coupling:
            S = np.hstack(self.coupling.map.per_view(given[self.coupling.name]))  # type: ignore[attr-defined]
            given[self.coupling.name] = self.clipped(S)
            moved = share(np.linalg.norm(S - given[self.coupling.name]), float(np.linalg.norm(S)))
        zeros = {s.name: np.zeros(s.map.shape) for s in self.problem.summands}
        return zeros | given, moved

    def clipped(self, S: Array) -> Array:
        """The nearest multiplier that the trace norm can have."""
        return trace_norm_step(S, self.problem.lambda2, self.problem.coupling)

    def _sum(self, multipliers: Multipliers) -> Array:
        """G + S, with the views side by side."""
        total = np.zeros_like(self.design.T)
        for name in self.columns.keys() & multipliers.keys():
            total[:, self.columns[name]] += multipliers[name]
        return total

    def plane(self, multipliers: Multipliers) -> Plane:
        G, fits = self._sum(multipliers), [s for own in self.problem.fits for s in own]
        offset = -sum(
            inner(multipliers[s.name], s.map.target) for s in fits if s.name in multipliers
        )
        return Plane(offset, -self.design.correlate(G), float(np.linalg.norm(G)))

    def least(self, plane: Plane, pull: Array) -> float:
        left, sizes = row_norms(pull - plane.matrix), self.design.scales * plane.mass
        if (
            left
            > _LEFT_OVER
            * (sizes + row_norms(pull) + self.design.scales * np.linalg.norm(self.design.T))
        ).any():
            return -np.inf
        return plane.offset - self.problem.reach(left + EPSILON * sizes)

    def excesses(self, plane: Plane, pull: Array) -> list[Array]:
        return [pull - plane.matrix]

    def cancel(self, multipliers: Multipliers, pull: Array) -> Multipliers | None:
        G = self._sum(multipliers)
        move, firsts = (
            self.design.with_correlations(G, -pull) - G,
            [own[0].name for own in self.problem.fits],
        )
        return multipliers | {
            name: multipliers[name] + move[:, self.columns[name]] for name in firsts
        }

    def shrunk(self, multipliers: Multipliers, share: float) -> Multipliers:
        return {name: share * Y for name, Y in multipliers.items()}

    def dual_point(self, multipliers: Multipliers, plane: Plane | None = None) -> Any:
        given = dict(multipliers)
        if self.coupling:
            given[self.coupling.name] = given[self.coupling.name][:, : self.coupling.map.shape[1]]
        return self.problem.dual_point(given)

    def written(self, x: Any) -> tuple[Any, dict[str, Any]]:
        """Planes alone seldom hold U up, unless the loss has a conjugate and U a penalty."""
        problem, design = self.problem, self.design
        is_held_up = problem.lambda1 and all(s in problem.penalties for s in self.opaque)
        if is_held_up or problem.T.size * len(design.scales) > _CHEAP * len(design.views):
            return 0.0, {}
        views = zip(problem.fits, design.views, design.blocks, strict=True)
        residuals = {s.name: X @ x[r] - design.T[:, c] for own, X, (r, c) in views for s in own}
        return 0.0, residuals if problem.losses.has_cvxpy else {}
