"""Any loss, regulariser and constraints for LCFS, by ADMM with a copy for each term.

The loss and the trace norm each get a copy of ``X U``, and every other term a copy of U. Each copy
moves by its own term's prox, and U then fits them all by ridge regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.lazy import cp
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.formulation import Multipliers
from rpsa_cvx.lcfs.literal_variant import write_loss
from rpsa_cvx.lcfs.operators.composite import FaceScorer, faces_of
from rpsa_cvx.lcfs.operators.shrinkage import trace_norm_step
from rpsa_cvx.lcfs.solvers.anderson import Anderson
from rpsa_cvx.solving.monitor import Bound, Monitor, Start
from rpsa_cvx.terms.conic_face import ConicProx
from rpsa_cvx.terms.written import Written

if TYPE_CHECKING:
    from rpsa_cvx.lcfs.problem import LCFSProblem

Prox = Callable[[Array, float], Array]
_SWEEPS, _MEMORY = 10, 10  # between two evaluations of the gap, and for Anderson acceleration
_CONIC_SHARE = 1e-3  # of the gap, as the accuracy of a conic prox
_STEP_RANGE = 1e4  # how far a step size may move from its first value
_PATIENCE, _PROGRESS = 200, 0.9


@dataclass(frozen=True)
class TermSplitting:
    """``solver="splitting"`` for LCFS."""

    name: ClassVar[str] = "splitting"

    @staticmethod
    def applies_to(problem: "LCFSProblem") -> bool:
        """It needs terms that are functions of U, or of the residuals, alone."""
        return "composite" in problem.capabilities

    def run(self, problem: "LCFSProblem", monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        state = _State(problem, start)
        scorer = FaceScorer(problem, problem.design) if not state.conic else problem.scorer
        while True:
            for prox in state.conic:
                prox.accuracy = _CONIC_SHARE * monitor.gap
            for _ in range(_SWEEPS):
                state.sweep()
                if monitor.out_of_time:
                    break
            answers = [scorer.primal(problem.per_view(U)) for U in state.answers()]
            primal, dual = (
                min(answers, key=lambda found: found.upper),
                scorer.dual(state.multipliers()),
            )
            if monitor.record(
                self.name, Bound(primal.upper, (scorer, primal)), Bound(dual.value, dual)
            ):
                return None
            if monitor.stalled(_PATIENCE, _PROGRESS):
                return "more iterations no longer narrow the gap"
            # ADMM converges if its steps change ever more rarely.
            if len(monitor.history).bit_count() == 1:
                state.balance()


@dataclass
class _Copy:
    """Of U, or of ``X U`` if ``embedded``. Its multiplier is Y, and its step size rho."""

    prox: Prox
    embedded: bool
    value: Array
    Y: Array
    rho: float


class _State:
    """ADMM in its Douglas-Rachford form, on ``sqrt(rho) value + Y / sqrt(rho)`` for each copy."""

    def __init__(self, problem: "LCFSProblem", start: Start) -> None:
        self.problem, self.design, self.conic = problem, problem.design, list[ConicProx]()
        self.svds = [np.linalg.svd(to_dense(X), full_matrices=False)[1:] for X in problem.X]
        self.U = np.zeros(self.design.shape_of_U) if start.primal is None else start.primal
        Z, typical = self.design.embed(self.U), float(np.mean(self.design.scales**2)) / 10
        self.loss = _Copy(self._loss_prox(), True, Z, 0 * Z, 1.0)
        self.trace_norm = _Copy(self._shrink, True, Z, 0 * Z, 0.1)
        self.terms = [_Copy(prox, False, self.U, 0 * self.U, typical) for prox in self._proxes()]
        self.copies = [self.loss, *[self.trace_norm] * bool(problem.lambda2), *self.terms]
        self.first_steps = [copy.rho for copy in self.copies]
        self._restart()

    def _loss_prox(self) -> Prox:
        problem, face = self.problem, faces_of(self.problem)[0]
        if face is None:
            R = cp.Variable(problem.Y.shape)
            self.conic.append(ConicProx(R, write_loss(problem, [R])))
        prox, V = face.prox if face else self.conic[-1], len(problem.X)
        return lambda Z, step: (
            problem.T + np.hstack([prox(R, step) for R in np.hsplit(Z - problem.T, V)])
        )

    def _proxes(self) -> list[Prox]:
        problem, (_, faces, unknown) = self.problem, faces_of(self.problem)
        if not (unknown.terms or problem.limits.terms):
            return [face.prox for face in faces]
        U = cp.Variable(self.design.shape_of_U)
        terms = Written(U, unknown, problem.limits, problem.model, problem.per_view(U))
        self.conic.append(ConicProx(U, terms.penalty, terms.constraints))
        return [*(face.prox for face in faces), self.conic[-1]]

    def _shrink(self, Z: Array, step: float) -> Array:
        return Z - trace_norm_step(Z, step * self.problem.lambda2, self.problem.coupling)

    def _restart(self) -> None:
        parts = [c.rho**0.5 * c.value + c.Y / c.rho**0.5 for c in self.copies]
        self.point = np.concatenate(parts, axis=None)
        self.anderson = Anderson(self.point.size, _MEMORY)

    def sweep(self) -> None:
        """Move every copy, and then U."""
        edges = np.cumsum([copy.value.size for copy in self.copies])[:-1]
        for copy, part in zip(self.copies, np.split(self.point, edges), strict=True):
            V = part.reshape(copy.value.shape) / copy.rho**0.5
            copy.value = copy.prox(V, 1 / copy.rho)
            copy.Y = copy.rho * (V - copy.value)
        self.U = self._ridge()
        Z = self.design.embed(self.U)
        steps = [c.rho**0.5 * ((Z if c.embedded else self.U) - c.value) for c in self.copies]
        self.point = self.anderson.advance(self.point, np.concatenate(steps, axis=None))

    def _ridge(self) -> Array:
        embedded = [copy for copy in self.copies if copy.embedded]
        on_Z, on_U = sum(c.rho for c in embedded), sum(c.rho for c in self.terms)
        wanted: Any = self.design.correlate(sum(c.rho * c.value - c.Y for c in embedded))  # type: ignore[arg-type]
        wanted += sum(copy.rho * copy.value - copy.Y for copy in self.terms)
        blocks = []
        for (values, right), b in zip(self.svds, self.problem.per_view(wanted), strict=True):
            curvatures, inside = on_Z * values[:, None] ** 2 + on_U, right @ b
            real = curvatures > 1e-24 * curvatures[0]
            U = right.T @ np.divide(inside, curvatures, out=np.zeros_like(inside), where=real)
            blocks.append(U + (b - right.T @ inside) / on_U if on_U else U)
        return np.vstack(blocks)

    def balance(self) -> None:
        """Give each step size the units of its multiplier over those of its copy."""
        for copy, first in zip(self.copies, self.first_steps, strict=True):
            size = np.linalg.norm(self.design.embed(self.U) if copy.embedded else self.U)
            if size and copy.Y.any():
                rho = np.sqrt(copy.rho * np.linalg.norm(copy.Y) / size)
                copy.rho = float(np.clip(rho, first / _STEP_RANGE, first * _STEP_RANGE))
        self._restart()

    def answers(self) -> list[Array]:
        """The copies of U, which have exact zeros. Only the last one meets the constraints."""
        values = [copy.value for copy in self.terms] or [self.U]
        return values[-1:] if self.problem.limits.terms else values

    def multipliers(self) -> Multipliers:
        """The copies' multipliers, as a dual point."""
        return Multipliers(self.loss.Y, self.trace_norm.Y, tuple(copy.Y for copy in self.terms))
