"""The literal scorer of LCFS: the poster's objective and its dual in plain NumPy.

    primal(U) = 1/2 |Z - T|^2 + lambda1 |U|_21 + lambda2 |Z|_*,      Z = [X_a U_a, X_b U_b, ...]
    dual(G)   = 1/2 |T|^2 - 1/2 |G + T - S|^2,   if no row of any X_v' G_v is longer than lambda1

S is ``G + T`` with its singular values clipped at lambda2. The gap is the sum of three non-negative
parts: ``1/2 |Z - (G + T - S)|^2``, ``lambda1 |U|_21 + <G, Z>`` and ``lambda2 |Z|_* - <S, Z>``.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.linalg import norm

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON, NEGLIGIBLE_SINGULAR_VALUE, share
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.lcfs.formulation import LCFSFormulation, Multipliers
from rpsa_cvx.solving.scorer import Dual, Primal, Scorer, holders, read_answer, read_per_view
from rpsa_cvx.solving.solution import Solution

_MAX_TO_SOLVE = 5_000_000  # entries of the views
_NEARLY_FEASIBLE = 1 - 1e-9  # scaling by this much costs nothing that matters
_ROUNDING = 5e-13  # the infeasibility that float64 leaves; the bound allows for it
_ROUNDS, _STEPS = 400, 50


class LiteralScorer(Scorer):
    """Scores answers on the caller's own rows, with no factorisation of the views."""

    problem: LCFSFormulation
    conditions = {  # noqa: RUF012
        "stationarity": "Z is not G + T after the trace norm's shrinkage",
        "slackness": "a row of U that is not zero does not oppose its row of X' G",
        "spectral slackness": "Z has weight in directions that the trace norm removes",
    }

    def __init__(self, problem: LCFSFormulation) -> None:
        super().__init__(problem)
        self.X, self.T, self.curvature = problem.X, problem.T, problem.curvature
        lengths = np.sqrt(np.concatenate([(X * X).sum(axis=0) for X in self.X]))
        self.lengths = np.where(lengths > 0, lengths, 1.0)

    @property
    def zero(self) -> list[Array]:
        return [np.zeros((X.shape[1], self.problem.Y.shape[1])) for X in self.X]

    def unpack(self, answer: Any) -> tuple[Any, Any]:
        if isinstance(answer, Solution):
            return answer.U, answer.dual_point
        if isinstance(answer, tuple) and len(answer) == 2:  # two matrices are U, and not (U, G)
            first = answer[0]
            if isinstance(first, list | tuple) and first and np.ndim(first[0]) == 2:
                return answer
        return answer, None

    def projections(self, answer: Any) -> tuple[Array, ...]:
        return tuple(U.copy() for U in read_per_view(answer, "U", [U.shape for U in self.zero]))

    def embed(self, U: Any) -> Array:
        """Z, from the list of U."""
        return np.hstack([X @ Uv for X, Uv in zip(self.X, U, strict=True)])

    def correlate(self, G: Array) -> Array:
        """Every ``X_v' G_v``, stacked."""
        return np.vstack([X.T @ Gv for X, Gv in zip(self.X, self.views_of(G), strict=True)])

    def views_of(self, Z: Array) -> list[Array]:
        """Each view's columns of a matrix that is shaped like Z."""
        return np.hsplit(Z, len(self.X))

    def trace_norm(self, Z: Array) -> float:
        """The coupling term, with its weight."""
        if self.problem.coupling == "difference":
            Z = np.subtract(*self.views_of(Z))
        return self.problem.lambda2 * float(norm(Z, "nuc")) if self.problem.lambda2 else 0.0

    def clipped(self, S: Array) -> Array:
        """The nearest multiplier that the coupling term can have."""
        difference = self.problem.coupling == "difference"
        left, values, right = np.linalg.svd(
            np.subtract(*self.views_of(S)) / 2 if difference else S, full_matrices=False
        )
        S = left * np.minimum(values, self.problem.lambda2) @ right
        return np.hstack([S, -S]) if difference else S

    def primal(self, answer: Any) -> Primal:
        U = self.projections(answer)
        Z = self.embed(U)
        value = self._loss(Z - self.T) + self._penalty(np.vstack(U)) + self.trace_norm(Z)
        # Large rows of U that cancel leave an error in Z, which must not pass for a good fit.
        error = EPSILON * float(norm(self.lengths @ np.abs(np.vstack(U))))
        slope = float(np.sqrt(2 * abs(value))) + error / 2 + self.problem.lambda2
        rounding = error * slope if error else 0.0
        return Primal(value, value + rounding, U, Z, rounding=rounding)

    def _loss(self, residual: Array) -> float:
        return float(np.sum(residual**2)) / 2

    def _penalty(self, U: Array) -> float:
        return self.problem.lambda1 * float(norm(U, axis=1).sum())

    def _read_G(self, multipliers: Any) -> Array:
        return np.hstack(read_per_view(multipliers, "G", [self.problem.Y.shape] * len(self.X)))

    def read_multipliers(self, multipliers: Any) -> Multipliers:
        """A bare G is split as least squares would split it, or else goes to the loss."""
        if isinstance(multipliers, Multipliers):
            fit, trace_norm = (read_answer(G, "G", self.T.shape) for G in multipliers[:2])
            return Multipliers(fit, trace_norm, multipliers.terms)
        G = self._read_G(multipliers)
        S = 0 * G if self.problem.fit.terms else self.clipped(G + self.T)
        return Multipliers(G - S, S)

    def dual(self, multipliers: Any) -> Dual:
        given = self._read_G(multipliers)
        candidates = [given]
        if self._share_allowed(given)[0] < _NEARLY_FEASIBLE:
            candidates += [self._moved(given)]
        candidates = [
            G if self._infeasibility(G) <= _ROUNDING else G * self._share_allowed(G)[0]
            for G in candidates
        ]
        value, G = max(((self._bound(G), G) for G in candidates), key=lambda scored: scored[0])
        implied = G + self.T - self.clipped(G + self.T)
        return Dual(value, tuple(self.views_of(G)), self._infeasibility(given), implied, G)

    def _infeasibility(self, G: Array) -> float:
        excess = np.maximum(norm(self.correlate(G), axis=1) - self.problem.lambda1, 0)
        return share((excess / self.lengths).max(), float(norm(self.problem.Y)))

    def _share_allowed(self, G: Array) -> tuple[float, Array]:
        """How much of G is surely feasible, and the most that each row of ``X' G`` can be."""
        rows = norm(self.correlate(G), axis=1) + EPSILON * self.lengths * norm(G)
        return min(1.0, self.problem.lambda1 / (rows.max() or 1.0)) if G.any() else 1.0, rows

    def _moved(self, G: Array) -> Array:
        """G, moved by least squares so that its correlations are within lambda1."""
        correlations = self.correlate(G)
        rows = np.maximum(norm(correlations, axis=1), 1e-300)
        excess = (
            correlations
            * (np.maximum(rows - self.problem.lambda1, 0) / rows / self.lengths)[:, None]
        )
        parts = zip(self.X, *map(self.problem.per_view, (self.lengths, excess)), strict=True)
        moves = [
            np.linalg.lstsq((to_dense(X) / lengths).T, own, rcond=NEGLIGIBLE_SINGULAR_VALUE)[0]
            for X, lengths, own in parts
        ]
        return G - np.hstack(moves)

    def _bound(self, G: Array) -> float:
        """The dual at a point that is exactly feasible: a multiple of G, or one close beside it."""
        residual = G - self.clipped(G + self.T)
        value = -float(np.vdot(residual, self.T + residual / 2))
        allowed, rows = self._share_allowed(G)
        if allowed >= _NEARLY_FEASIBLE:
            return allowed * value
        apart = (1 - allowed) * float(norm(rows / self.lengths)) / self.problem.weakest
        return max(allowed * value, value - apart * (float(norm(G + self.T)) + apart / 2))

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        assert dual.implied is not None and dual.gradient is not None
        stationarity = float(np.sum((primal.point - dual.implied) ** 2)) / 2
        slackness = self._penalty(np.vstack(primal.projections)) + float(
            np.vdot(dual.gradient, primal.point)
        )
        spectral = primal.value - dual.value - stationarity - slackness
        return dict(zip(self.conditions, (stationarity, slackness, spectral), strict=True))

    def locate(self, primal: Primal, dual: Dual) -> list[str]:
        parts = self.split_gap(primal, dual)
        if dual.implied is None or dual.gradient is None:
            return []
        gap, U, sentences = sum(map(abs, parts.values())), self.variable(primal), []
        if parts["slackness"] > gap / 4:
            shares = self.problem.lambda1 * norm(U, axis=1)
            shares += np.sum(self.correlate(dual.gradient) * U, axis=1)
            names = [f"{j} of view {v}" for v, X in enumerate(self.X) for j in range(X.shape[1])]
            sentences.append(holders("feature", shares / gap, names))
        if parts["stationarity"] > gap / 4:
            errors = self.views_of((primal.point - dual.implied) ** 2 / 2)
            sentences.append(holders("view", np.sum(errors, axis=(1, 2)) / gap, range(len(errors))))
        return sentences

    @cached_property
    def can_solve(self) -> bool:  # type: ignore[override]
        return len(self.T) * len(self.lengths) <= _MAX_TO_SOLVE

    def iterates(
        self, start: Primal | None, multipliers: Dual | None, clock: Callable[[], bool]
    ) -> Iterator[Any]:
        """ADMM as in a textbook, on unit columns, with the copies ``W = U`` and ``Z = X U``."""
        per_view, lengths = self.problem.per_view, self.lengths[:, None]
        svds = [
            np.linalg.svd(to_dense(X) / own, full_matrices=False)[1:]
            for X, own in zip(self.X, per_view(self.lengths), strict=True)
        ]
        W = lengths * np.vstack(self.zero if start is None else start.projections)
        Z = self.embed(per_view(W / lengths))
        G = Z - self.T if multipliers is None else np.hstack(multipliers.point)
        M, rho = -self.correlate(G) / lengths, 1.0
        for _ in range(_ROUNDS):
            for _ in range(_STEPS):
                wanted = per_view(self.correlate(Z - G) / lengths + rho * W - M)
                U = np.vstack([
                    (b - right.T @ ((s**2 / (s**2 + rho))[:, None] * (right @ b))) / rho
                    for (s, right), b in zip(svds, wanted, strict=True)
                ])  # fmt: skip
                XU, V = self.embed(per_view(U / lengths)), U + M / rho
                rows = np.maximum(norm(V, axis=1, keepdims=True), 1e-300)
                W = V * np.maximum(1 - self.problem.lambda1 / lengths / rho / rows, 0)
                Z = (self.T + XU + G - self.clipped(self.T + XU + G)) / 2
                M, G = M + rho * (U - W), G + XU - Z
                if clock():
                    break
            rho = float(np.clip(np.sqrt(rho * norm(M) / (norm(W) or 1.0)), 1e-6, 1e3))
            yield per_view(W / lengths), self.views_of(G)
