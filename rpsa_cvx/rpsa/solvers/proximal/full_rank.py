"""One round's inner problem under a LogDet barrier, over a square factor.

Around the last factor W0 the variable is ``W = W0 (I + E)``. In E the barrier has the same
curvature in every direction, however unequal the eigenvalues of A have become.
"""

from collections.abc import Callable

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner, symmetric
from rpsa_cvx.rpsa.operators.barrier import BarrierObjective
from rpsa_cvx.rpsa.operators.triplet_terms import Plane
from rpsa_cvx.rpsa.solvers.descent import descend
from rpsa_cvx.rpsa.solvers.proximal.envelopes import Envelope
from rpsa_cvx.rpsa.solvers.proximal.subproblem import Effort, Outcome

_STEPS_IN_ONE_BASIS = 40  # by then W has moved far enough to be worth taking as W0


class FullRankSubproblem:
    """``q/2 |W W'|^2 - b log det W W' + <B - A0, W W'> + envelope(X W)``."""

    def __init__(self, objective: BarrierObjective, envelope: Envelope) -> None:
        self.objective, self.envelope = objective, envelope
        self.linear = objective.linear - envelope.folded

    def __call__(self, W: Array) -> tuple[float, Array]:
        objective, span = self.objective, self.objective.span
        value, gradient = self.envelope(span.embed(W))
        product = self.linear @ W
        value += objective.curved(W) + inner(W, product)
        curved = objective.quadratic * W @ (W.T @ W) - objective.barrier * np.linalg.inv(W).T
        return value, span.pull_back(gradient)[:, : len(W)] + 2 * (curved + product)

    def minimize(
        self, factor: Array, plane: Plane, effort: Effort, out_of_time: Callable[[], bool]
    ) -> Outcome:
        """Run L-BFGS, and renew its coordinates from time to time."""
        ceiling = value = self(factor)[0]
        scatter, total = self.envelope.curvature()
        goal, finished = None, False
        for _ in range(max(effort.steps // _STEPS_IN_ONE_BASIS, 1)):
            spreads, rotation = np.linalg.eigh(factor.T @ scatter @ factor)
            start = factor @ rotation
            lengths = np.sum(start**2, axis=0)
            model = self.objective.barrier + np.abs(np.outer(spreads, spreads)) / (total or 1.0)
            units = 0.5 / np.sqrt(model + self.objective.quadratic * np.outer(lengths, lengths))

            def in_units(
                y: Array, start: Array = start, units: Array = units
            ) -> tuple[float, Array]:
                value, gradient = self(start + start @ (units * y.reshape(units.shape)))
                return value, (units * symmetric(start.T @ gradient)).ravel()

            origin = np.zeros(units.size)
            for step, state in enumerate(descend(in_units, origin, *in_units(origin))):
                y, value, gradient = state
                goal = effort.reduction * inner(gradient, gradient) if goal is None else goal
                finished = inner(gradient, gradient) <= goal
                if finished or step >= _STEPS_IN_ONE_BASIS or out_of_time():
                    break
            factor = start + start @ (units * y.reshape(units.shape))
            if finished or step < _STEPS_IN_ONE_BASIS:
                break
        return Outcome(factor, ceiling - value, finished, short_of_rank=False)
