"""LCFS's step in the splitting: U fits all the copies by ridge regression."""

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.fast.core import Multipliers, Plane
from rpsa_cvx.fast.scorer import FastScorer
from rpsa_cvx.fast.splitting import State
from rpsa_cvx.lcfs.operators.core import LCFSCore
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

_STEP_RANGE = 1e4  # how far a step size may move from its first value


class LCFSSplitting(State):
    """Each loss has a copy of a view's residual, the trace norm one of Z, and the rest one of U."""

    core: LCFSCore
    sweeps = memory = 10
    patience = 200, 0.9

    def __init__(self, core: LCFSCore, monitor: Monitor, start: Start) -> None:
        design = self.design = core.design
        self.U = np.zeros(design.shape_of_U) if start.primal is None else start.primal
        super().__init__(FastScorer(core), monitor, self.U, Start())
        self.svds = [np.linalg.svd(to_dense(X), full_matrices=False)[1:] for X in design.views]
        self.of_U = [copy for copy in self.copies if copy.summand.name not in core.columns]
        for copy in self.copies:
            copy.rho = 0.1 if copy.summand is core.coupling else 1.0
        for copy in self.of_U:
            copy.rho = float(np.mean(design.scales**2)) / 10
        self.first_steps = [copy.rho for copy in self.copies]

    def fit(self) -> list[Array]:
        design, columns = self.design, self.core.columns
        targets, on_Z = np.zeros_like(design.T), np.zeros(design.T.shape[1])
        for copy in self.copies:
            if (name := copy.summand.name) in columns:
                targets[:, columns[name]] += (
                    copy.rho * (copy.value + copy.summand.map.target) - copy.Y
                )
                on_Z[columns[name]] += copy.rho
        wanted = design.correlate(targets) + sum(c.rho * c.value - c.Y for c in self.of_U)
        on_U, blocks = sum(copy.rho for copy in self.of_U), []
        for (values, right), (rows, own) in zip(self.svds, design.blocks, strict=True):
            curvatures, inside = on_Z[own.start] * values[:, None] ** 2 + on_U, right @ wanted[rows]
            real = curvatures > 1e-24 * curvatures[0]
            U = right.T @ np.divide(inside, curvatures, out=np.zeros_like(inside), where=real)
            blocks.append(U + (wanted[rows] - right.T @ inside) / on_U if on_U else U)
        self.U = np.vstack(blocks)
        return list(self.core.arguments([copy.summand for copy in self.copies], self.U).values())

    def balance(self, arguments: list[Array], before: list[Array], count: int) -> None:
        """Give each step size the units of its multiplier over those of its copy."""
        if count.bit_count() > 1:  # ever more rarely, since it costs Anderson's memory
            return
        for copy, z, first in zip(self.copies, arguments, self.first_steps, strict=True):
            if (size := np.linalg.norm(z + copy.summand.map.target)) and copy.Y.any():
                rho = np.sqrt(copy.rho * np.linalg.norm(copy.Y) / size)
                copy.rho = float(np.clip(rho, first / _STEP_RANGE, first * _STEP_RANGE))

    def best_point(self) -> Bound:
        """The copies of U have exact zeros."""
        points = [copy.value for copy in reversed(self.of_U)] or [self.U]
        return min(map(self.scored, points), key=lambda bound: bound.value)

    def data_multipliers(self, multipliers: Multipliers) -> tuple[Multipliers, Plane]:
        if coupling := self.core.coupling:
            multipliers[coupling.name] = self.core.clipped(multipliers[coupling.name])
        return multipliers, self.core.plane(multipliers)
