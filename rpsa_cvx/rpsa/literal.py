"""The literal scorer of RPSA: Eq. 5 to 12 in plain NumPy, with no compiled loop and no reduction.

    primal(A) = 1/2 |A - A0|^2 + <B, A> + sum_t c_t loss(<C_t, A> - b_t + 1)
    dual(u)   = sum_t gain_t(u_t) - 1/2 |M_+|^2 + 1/2 |A0|^2,     M = sum_t u_t C_t - B + A0

For feasible points, ``primal - dual`` is the sum of three non-negative parts: the stationarity
``1/2 |A - M_+|^2``, the slackness of the losses, and the spectral slackness ``<M_+ - M, A>``.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import EPSILON, share
from rpsa_cvx.data.views import to_dense
from rpsa_cvx.rpsa.cuts import Cuts, Tangent, of_triplets
from rpsa_cvx.rpsa.formulation import RPSAFormulation
from rpsa_cvx.rpsa.literal_losses import literal_loss
from rpsa_cvx.rpsa.literal_solver import solve_plainly
from rpsa_cvx.solving.scorer import TIGHTEST_GAP, Dual, Primal, Scorer, holders, read_answer
from rpsa_cvx.solving.solution import Solution, relative_gap

MAX_WORK = 5e9  # comparisons times D^2: one pass then takes about a second
MAX_TO_SOLVE, MAX_ORDER_TO_SOLVE = 2e8, 300
_MAX_ENTRIES = 5e7  # of the items' matrix, and of a listing
_BLOCK_ENTRIES = 1_000_000
_FLAT = 1e-6  # the gap of zero, below which the objective says little about A
_CANCELLED = 1e-8  # the share of a sum's terms that inexact multipliers may leave of it


class Factor(NamedTuple):
    """An answer ``A = W W'``, which is positive semi-definite however it rounds."""

    W: Array


class RPSAScorer(Scorer):
    """How any scorer of RPSA reads an answer, and finds the feasible point beside it."""

    problem: RPSAFormulation
    conditions = {  # noqa: RUF012
        "stationarity": "A is not (sum_t u_t C_t - B)_+",
        "slackness": "the multipliers are not the loss's slopes at the margins",
        "spectral slackness": "A has weight where sum_t u_t C_t - B is negative",
    }

    def __init__(self, problem: RPSAFormulation) -> None:
        super().__init__(problem)
        self.curvature, self.order = problem.curvature, problem.n_features

    def unpack(self, answer: Any) -> tuple[Any, Any]:
        if isinstance(answer, Solution):
            return Factor(np.vstack(answer.projections)), answer.dual_point
        if isinstance(answer, list) and answer and all(np.ndim(part) == 2 for part in answer):
            return Factor(np.vstack(answer)), None
        has_factor = isinstance(answer, tuple) and isinstance(answer[0], Factor)
        return answer if has_factor else super().unpack(answer)

    def projections(self, answer: Any) -> tuple[Array, ...]:
        return self._split(self._read(answer)[1])

    def variable(self, primal: Primal) -> Array:
        return primal.point

    @property
    def zero(self) -> Factor:
        return Factor(np.zeros((self.order, 1)))

    def _read(self, answer: Any) -> tuple[Array, Array, float]:
        """A as it was given, a factor of its positive part (Eq. 1), and its least eigenvalue."""
        if isinstance(answer, Factor):
            W = read_answer(answer.W, "A's factor", (self.order, answer.W.shape[1]))
            full = W.shape[1] >= self.order
            return W @ W.T, W, float(np.linalg.svdvals(W)[-1] ** 2) if full else 0.0
        A = read_answer(answer, "A", (self.order, self.order))
        values, vectors = np.linalg.eigh((A + A.T) / 2)
        rank = max(int(np.count_nonzero(values > 0)), 1)
        W = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :rank]
        largest = W[np.abs(W).argmax(axis=0), np.arange(rank)]
        return A, W * np.sign(largest), float(values[0])

    def _split(self, W: Array) -> tuple[Array, ...]:
        return tuple(np.split(W, np.cumsum([X.shape[1] for X in self.problem.views])[:-1]))

    def _violations(self, A: Array, smallest: float) -> dict[str, tuple[float, str]]:
        skew = float(np.linalg.norm(A - A.T)) / 2
        return {
            "symmetry": (skew, f"(A - A') / 2 has a norm of {skew:.1e}"),
            "positive semi-definiteness": (
                max(-smallest, 0.0),
                f"A has the eigenvalue {smallest:.1e}",
            ),
        }

    def refine(self, primal: Primal, dual: Dual) -> tuple[Primal, bool]:
        gap_of_zero = relative_gap(self.at_zero, dual.value)
        if dual.implied is None or gap_of_zero > _FLAT:
            return primal, gap_of_zero <= TIGHTEST_GAP
        # The objective hardly sees A here, but the multipliers still determine it (Eq. 12).
        implied = self.primal(dual.implied)
        primal = implied if implied.value <= primal.value * (1 + 8 * EPSILON) else primal
        p = self.problem
        uncancelled = p.gamma1 * np.mean(p.weights) * p.n_triplets
        uncancelled *= max((X * X).sum() / X.shape[0] for X in p.views)
        uncancelled += 0.0 if p.prior is None else np.linalg.norm(p.prior)
        cancelled = np.linalg.norm(dual.implied) <= _CANCELLED * uncancelled
        return primal, bool(gap_of_zero <= TIGHTEST_GAP and cancelled)

    def split_gap(self, primal: Primal, dual: Dual) -> dict[str, float]:
        if dual.implied is None or dual.gradient is None:
            return {}
        stationarity = float(np.sum((primal.point - dual.implied) ** 2)) / 2
        spectral = float(np.vdot(dual.implied - dual.gradient, primal.point))
        slackness = primal.value - dual.value - stationarity - spectral
        return dict(zip(self.conditions, (stationarity, slackness, spectral), strict=True))


class LiteralScorer(RPSAScorer):
    """Scores answers to Eq. 8, one difference of two items at a time.

    Attributes
    ----------
    x : array of shape (N, D)
        Row i is the paper's ``S x_i``: the item's features in its view's columns, and zeros.
    costs, targets : arrays of shape (K,)
    B : array of shape (D, D)
        ``gamma2`` times the sum of C over the pairs, plus the trace penalty times I.
    """

    def __init__(self, problem: RPSAFormulation) -> None:
        super().__init__(problem)
        self.rows, loss = problem.listed()
        self.costs, self.targets = problem.gamma1 * self.rows.weights, self.rows.targets
        self.x = block_diag(*map(to_dense, problem.views))
        self.prior = np.zeros((self.order,) * 2) if problem.prior is None else problem.prior
        self.loss: Any = literal_loss(loss)
        pair_costs = problem.gamma2 * problem.pairs.weights
        self._apart = np.sqrt(pair_costs)[:, None] * self._difference(problem.pair_items)
        self.B = self._apart.T @ self._apart + problem.trace_penalty * np.eye(self.order)

    @staticmethod
    def takes(problem: RPSAFormulation) -> bool:
        """Whether the problem is small enough to be read literally."""
        K, D = problem.n_rows, problem.n_features
        entries = max((sum(problem.lengths) + len(problem.pairs) + D) * D, 10 * K)
        return K * D * D <= MAX_WORK and entries <= _MAX_ENTRIES

    def _difference(self, couples: Any) -> Array:
        return self.x[couples[:, 0]] - self.x[couples[:, 1]]

    def differences(self) -> Iterator[tuple[slice, Array, Array]]:
        """For blocks of comparisons, the differences that should be short and long (Eq. 5)."""
        step = max(1, _BLOCK_ENTRIES // self.order)
        for first in range(0, len(self.costs), step):
            block = slice(first, first + step)
            near, far = self.rows.near[block], self.rows.far[block]
            yield block, self._difference(near), self._difference(far)

    def margins(self, A: Array) -> Array:
        """``<C_t, A> = far' A far - near' A near`` (Eq. 7), for a symmetric A."""
        parts = [np.sum((far - near) @ A * (far + near), 1) for _, near, far in self.differences()]
        return np.concatenate(parts)

    def adjoint(self, u: Array) -> tuple[Array, float]:
        """``sum_t u_t C_t``, and the error to expect in its eigenvalues."""
        total, size = np.zeros_like(self.B), 0.0
        for block, near, far in self.differences():
            total += (far - near).T * u[block] @ (far + near)
            lengths = np.linalg.norm(far - near, axis=1) * np.linalg.norm(far + near, axis=1)
            size += float(np.abs(u[block]) @ lengths)
        return (total + total.T) / 2, 2 * EPSILON * size

    def primal(self, answer: Any) -> Primal:
        A, W, smallest = self._read(answer)
        upper, rounding = self._at_factor(W)
        value = upper - rounding
        if not isinstance(answer, Factor):
            symmetric = (A + A.T) / 2
            value = (
                self._regularizer(A) + np.vdot(self.B, A) + self._losses(self.margins(symmetric))
            )
        violations = self._violations(A, smallest)
        return Primal(float(value), upper, self._split(W), A, violations, smallest, rounding)

    def _regularizer(self, A: Array) -> float:
        return float(np.sum((A - self.prior) ** 2)) / 2

    def _losses(self, margins: Array) -> float:
        return float(self.costs @ self.loss.value(margins - self.targets + 1))

    def _at_factor(self, W: Array) -> tuple[float, float]:
        """The objective at ``W W'`` if the margins have rounded the worse way, and that excess."""
        margins, errors = np.empty((2, len(self.costs)))
        for block, near, far in self.differences():
            short, long = np.linalg.norm(near @ W, axis=1), np.linalg.norm(far @ W, axis=1)
            margins[block] = long**2 - short**2
            reach = np.linalg.norm((np.abs(near) + np.abs(far)) @ np.abs(W), axis=1)
            errors[block] = 4 * EPSILON * reach * (short + long)
        rest = self._regularizer(W @ W.T) + np.sum((self._apart @ W) ** 2)
        rest += self.problem.trace_penalty * np.sum(W**2)
        losses = self._losses(margins)
        worst = max(losses, self._losses(margins - errors), self._losses(margins + errors))
        return float(rest + worst), worst - losses

    def dual(self, multipliers: Any) -> Dual:
        u, point, infeasibility = self._feasible(multipliers)
        pulls, error = self.adjoint(u)
        M = pulls - self.B + self.prior
        values, vectors = np.linalg.eigh(M)
        error += 2 * EPSILON * float(np.linalg.norm(self.B) + np.linalg.norm(self.prior))
        if not pulls.any() and not self.prior.any():  # -B has no positive eigenvalue
            values, error = np.minimum(values, 0), 0.0
        positive, raised = np.maximum(values, 0), np.maximum(values + error, 0)
        value = self._gain(u) - raised @ raised / 2 + np.sum(self.prior**2) / 2  # Eq. 11
        implied = vectors * positive @ vectors.T  # Eq. 12
        rounding = (raised @ raised - positive @ positive) / 2 + 8 * EPSILON * np.sum(self.prior**2)
        return Dual(float(value), point, infeasibility, implied, M, rounding=float(rounding))

    def _gain(self, u: Array) -> float:
        """The least of ``sum_t c_t loss(m_t - b_t + 1) + u_t m_t`` over all margins m."""
        slopes = np.divide(u, self.costs, out=np.zeros_like(u), where=self.costs > 0)
        return float(self.loss.gain(slopes, u, self.costs, self.targets))

    def _feasible(self, multipliers: Any) -> tuple[Array, Any, float]:
        """The nearest feasible u, the same as a solution holds it, and how far it had to move."""
        given, infeasibility = of_triplets(multipliers), 0.0
        if isinstance(given, Cuts):
            infeasibility = max(0.0, -given.weights.min(), given.weights.sum() - 1)
            cuts = zip(given.weights, given.sources, strict=True)
            given = sum(weight * self._slopes(source) for weight, source in cuts)
        given = read_answer(given, "u", self.costs.shape)
        u = given if self.loss is None else self.loss.clip(given, self.costs)
        size = max(self.costs.max(), np.abs(given).max())
        infeasibility = max(infeasibility, share(np.abs(u - given).max(), size))
        point = u if self.problem.comparisons.unlisted is None else Cuts(np.ones(1), (u,))
        return u, point, float(infeasibility)

    def _slopes(self, source: Tangent | Array) -> Array:
        """The multipliers that a cut stands for (Eq. 17)."""
        if not isinstance(source, Tangent):
            return source
        W = read_answer(source.factor, "a cut's factor", (self.order, source.factor.shape[1]))
        m = self.margins(W @ W.T) - self.targets + 1
        u = self.costs * self.loss.slope(m, source.width)
        if source.listed is not None:
            u[: len(source.listed)] = source.listed
        return u

    def locate(self, primal: Primal, dual: Dual) -> list[str]:
        parts = self.split_gap(primal, dual)
        gap, sentences = sum(map(abs, parts.values())), []
        if (
            self.loss is not None
            and not self.problem.contrasts
            and parts.get("slackness", 0) > gap / 4
        ):
            u = self._feasible(dual.point)[0]
            m = self.margins((primal.point + primal.point.T) / 2) - self.targets + 1
            slopes = np.divide(u, self.costs, out=np.zeros_like(u), where=self.costs > 0)
            shares = self.costs * (self.loss.value(m) + slopes * m - self.loss.least(slopes))
            sentences += [holders("triplet", shares / gap, range(len(u)))]
        if dual.implied is not None and parts["stationarity"] > gap / 4:
            error, views = (primal.point - dual.implied) ** 2 / 2, range(len(self.problem.views))
            blocks = list(combinations_with_replacement(views, 2))
            shares = np.array(
                [self.problem.model.block(error, *b).sum() * len({*b}) for b in blocks]
            )
            sentences += [holders("block", shares / gap, blocks)] * (len(blocks) > 1)
        return sentences

    @cached_property
    def can_solve(self) -> bool:  # type: ignore[override]
        small = len(self.costs) * self.order**2 <= MAX_TO_SOLVE and self.order <= MAX_ORDER_TO_SOLVE
        return small and hasattr(self.loss, "smoothed")

    def iterates(self, start: Primal | None, multipliers: Dual | None, clock: Any) -> Iterator[Any]:
        W = None if start is None else np.vstack(start.projections)
        u = None if multipliers is None else self._feasible(multipliers.point)[0]
        for factor, slopes in solve_plainly(self, W, u, clock):
            yield Factor(factor), slopes
