"""Any LCFS formulation, read through its terms' fast faces.

    primal(U)     = f(X U - T) + lambda2 |X U|_* + sum_k g_k(U)
    dual(G, S, Y) = -f*(G) - <G, T> - sum_k g_k*(Y_k),     if X' (G + S) + sum_k Y_k = 0

where S has no singular value above lambda2. A solver meets that equation only nearly, so each part
in turn is made to take up what is left, and the best bound is kept.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON, best_share, inner
from rpsa_cvx.lcfs.formulation import LCFSFormulation, Multipliers
from rpsa_cvx.lcfs.literal import LiteralScorer
from rpsa_cvx.lcfs.operators.design import Design
from rpsa_cvx.lcfs.operators.shrinkage import trace_norm_step
from rpsa_cvx.solving.scorer import Dual, Primal
from rpsa_cvx.terms.base import Sum
from rpsa_cvx.terms.faces import ProxFace
from rpsa_cvx.terms.regularizers import FROBENIUS

_INSIDE = 1 - 1e-11  # a multiplier on the edge of its conjugate's domain may round across it


def faces_of(problem: LCFSFormulation) -> tuple[ProxFace | None, list[ProxFace], Sum]:
    """The loss's fast face if it has one, the regulariser's faces, and its terms that have none."""
    model, proxes, unknown = problem.model, [], Sum.of(None)
    for _, weight, term in (problem.lambda1 * problem.penalty).named():
        face = term.prox_face(model)
        if weight and face:
            proxes.append(face.times(weight))
        elif weight:
            unknown += Sum((weight,), (term,))
    fit = problem.fit if problem.fit.terms else Sum.of(FROBENIUS)
    loss = fit.terms[0].prox_face(model) if len(fit.terms) == 1 and fit.weights[0] else None
    return loss and loss.times(fit.weights[0]), proxes, unknown


class FaceScorer(LiteralScorer):
    """Scores a problem with no constraint, all of whose terms have a prox and a conjugate."""

    independent, can_solve = False, False
    conditions = {}  # noqa: RUF012

    def __init__(self, problem: LCFSFormulation, design: Design) -> None:
        super().__init__(problem)
        loss, self.proxes, _ = faces_of(problem)
        assert loss is not None
        self.loss, self.design = loss, design

    def _per_view(self, function: Callable[[Array], float], Z: Array) -> float:
        return sum(function(block) for block in self.views_of(Z))

    def _loss(self, residual: Array) -> float:
        return self._per_view(self.loss.value, residual)

    def _penalty(self, U: Array) -> float:
        return sum(prox.value(U) for prox in self.proxes)

    def dual(self, multipliers: Any) -> Dual:
        given = self.read_multipliers(multipliers)
        S = trace_norm_step(given.trace_norm, self.problem.lambda2, self.problem.coupling)
        zeros = (np.zeros(self.design.shape_of_U),) * len(self.proxes)
        point = Multipliers(given.fit, S, given.terms or zeros)
        found = [self._best_multiple(G, S, Ys) for G, Ys in self._balanced(point)]
        return max(found, key=lambda dual: dual.value, default=Dual(-np.inf, point))

    def _balanced(self, point: Multipliers) -> Iterator[tuple[Array, list[Array]]]:
        design, (G, S, Ys) = self.design, point
        left = design.correlate(G + S) + sum(Ys)
        for k in range(len(Ys)):
            yield G, [Y - left if j == k else Y for j, Y in enumerate(Ys)]
        moved = design.with_correlations(G + S, -sum(Ys, np.zeros_like(left)))
        missed = (design.correlate(moved) + sum(Ys)) / design.scales[:, None]
        if np.linalg.norm(missed) <= 100 * EPSILON * len(left) ** 0.5 * np.linalg.norm(self.T):
            yield moved - S, list(Ys)

    def _best_multiple(self, G: Array, S: Array, Ys: list[Array]) -> Dual:
        def at(share: float) -> float:
            share *= _INSIDE
            conjugates = [
                prox.conjugate(share * Y) for prox, Y in zip(self.proxes, Ys, strict=True)
            ]
            if np.inf in conjugates:
                return -np.inf
            return (
                -self._per_view(self.loss.conjugate, share * G)
                - share * inner(G, self.T)
                - sum(conjugates)
            )

        share, value = best_share(at)
        return Dual(value, Multipliers(share * G, share * S, tuple(share * Y for Y in Ys)))

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        return {}
