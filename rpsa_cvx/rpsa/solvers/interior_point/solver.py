"""A primal-dual interior-point method for the hinge loss, on the dual (Eq. 11).

A barrier ``-mu log det A`` in the primal rounds the corner of ``A = (sum_t u_t C_t - B)_+``: an
eigenvalue x becomes the positive root of ``a (a - x) = mu``. Two more barriers keep ``0 < u < c``.
Each iteration is one Newton step, and mu falls whenever a step goes well. The steps are few
however badly the problem is conditioned, but each factorises a matrix with a row per triplet.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy.linalg

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.model.losses import HINGE
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.problem import FastProblem
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm
from rpsa_cvx.rpsa.solvers.descent import ROUNDING
from rpsa_cvx.rpsa.solvers.interior_point.hessian import add_term, separable_weights
from rpsa_cvx.rpsa.solvers.units import at_unit_weight
from rpsa_cvx.solving.monitor import Bound, Monitor, Start

ROUGH_GAP = 0.25
_MOST_ITEMS = 4_000  # the kernels have a row and a column for each
# Only so many triplets get a row of the Hessian. The others are those nearest to a bound, where
# the barrier's own curvature is nearly all that there is.
_FEWEST_COUPLED, _MOST_COUPLED = 1_000, 3_500
_FELT, _SPARE_ROWS = 0.01, 1.1  # a row matters if its curvature is this share of the barrier's
_FIRST_SHARE, _LEAST_SLACK = 0.3, 0.1  # of the start's gap for the barriers, and of a margin
_GOOD_STEP, _REDUCTION = 0.5, 0.3  # after a step this long, mu falls to this share of itself
_TO_THE_BOUNDARY, _ARMIJO, _MOST_HALVINGS = 0.99, 1e-4, 20
_RIDGE = 1e-12  # as a share of the diagonal, since repeated triplets make H singular
# A's eigenvalues are cut at one of these multiples of sqrt(mu), for at most this share of the gap.
_LEAST_EIGENVALUES, _PRICE_OF_THINNING = (3, 0.3, 0.003), 0.1
_PATIENCE, _PROGRESS = 40, 0.5


@dataclass(frozen=True)
class InteriorPoint:
    """A stage of ``"auto"``, which goes on from the best points that the monitor holds.

    It reads A off the dual, so it stalls on badly scaled features, as Algorithm 1 does.
    """

    name: ClassVar[str] = "interior-point"

    @staticmethod
    def applies_to(problem: FastProblem) -> bool:
        """It needs Eq. 8 as printed: listed triplets, the hinge and the Frobenius norm."""
        printed = {"frobenius", "listed"} <= problem.capabilities and problem.loss_term == HINGE
        return printed and sum(problem.lengths) <= _MOST_ITEMS

    @at_unit_weight
    def run(self, problem: FastProblem, monitor: Monitor, start: Start) -> str | None:
        """Iterate until the monitor says stop."""
        if not monitor.gap <= ROUGH_GAP:
            return "the gap is too wide to show which triplets matter"
        iterate = _Iterate(problem.objective, monitor.primal, monitor.dual)
        while True:
            moved = iterate.step(monitor)
            if monitor.record(self.name, *iterate.bounds(monitor.accuracy)):
                return None
            if not moved or monitor.stalled(_PATIENCE, _PROGRESS):
                return "Newton's steps no longer narrow the gap"


class _Iterate:
    """The multipliers u of the triplets that cost anything, and those of the bounds on u.

    At the optimum ``surplus`` is how far a margin exceeds its target, and ``shortfall`` is the
    hinge.
    """

    def __init__(self, objective: Objective, primal: Bound, dual: Bound) -> None:
        term = objective.term
        assert isinstance(term, ListedTerm)
        self.objective, self.kept = objective, (kept := term.costs > 0)
        self.term = term = replace(
            term, triplets=term.triplets[kept], costs=term.costs[kept], targets=term.targets[kept]
        )
        self.mu = _FIRST_SHARE * abs(primal.value - dual.value) / (term.count or 1)
        self.n_coupled = _MOST_COUPLED
        excess = term.margins(primal.point) - term.targets
        low, high = (
            np.minimum(self.mu / np.maximum(side, _LEAST_SLACK), term.costs / 2)
            for side in (excess, -excess)
        )
        self._move_to(np.clip(dual.point[kept], low, term.costs - high))
        self.surplus, self.shortfall = self.mu / self.u, self.mu / (term.costs - self.u)

    def _move_to(self, u: Array) -> None:
        self.u, self.plane = u, self.term.plane(u)
        self.values, self.vectors = np.linalg.eigh(self.plane.matrix - self.objective.linear)

    @property
    def spectrum(self) -> Array:
        """The eigenvalues of A, increasing. The second form avoids a cancellation."""
        larger = (np.abs(self.values) + np.hypot(self.values, 2 * np.sqrt(self.mu))) / 2
        return np.where(self.values > 0, larger, self.mu / larger)

    def merit(self) -> float:
        """The negative of the smoothed dual, with its barriers."""
        a, u = self.spectrum, self.u
        logs = np.log(a).sum() - np.log(u).sum() - np.log(self.term.costs - u).sum()
        return inner(a, self.values - a / 2) - self.plane.offset + self.mu * float(logs)

    def step(self, monitor: Monitor) -> bool:
        """Take a Newton step, and say whether that was possible."""
        mu, u, room = self.mu, self.u, self.term.costs - self.u
        margins = self.term.margins(self.vectors * np.sqrt(self.spectrum))
        descent = self.term.targets - margins + mu / u - mu / room
        move = self._solve(self.surplus / u + self.shortfall / room, descent, monitor)
        if move is None:
            return False
        before, decrement = self.merit(), inner(descent, move)
        length = min(_reach(u, move), _reach(room, -move))
        for _ in range(_MOST_HALVINGS):
            self._move_to(np.minimum(u + length * move, np.nextafter(self.term.costs, 0)))
            rise = self.merit() - before - ROUNDING * abs(before)
            if rise <= -_ARMIJO * length * decrement or monitor.out_of_time:
                break
            length /= 2
        else:
            return False
        of_surplus = (mu - self.surplus * (u + move)) / u
        of_shortfall = (mu - self.shortfall * (room - move)) / room
        share = min(_reach(self.surplus, of_surplus), _reach(self.shortfall, of_shortfall))
        self.surplus += share * of_surplus
        self.shortfall += share * of_shortfall
        if length > _GOOD_STEP and decrement < mu * len(u):
            self.mu *= _REDUCTION
        return True

    def _solve(self, diagonal: Array, descent: Array, monitor: Monitor) -> Array | None:
        """Newton's direction, for the Hessian plus the barriers' ``diagonal``."""
        coupled = np.argsort(diagonal)[: self.n_coupled]
        Y = self.objective.span.embed(self.vectors)[:, : len(self.values)]
        H = np.zeros((len(coupled), len(coupled)))
        for f, g in separable_weights(self.spectrum / np.sqrt(self.mu)):
            add_term(H, Y, self.term.triplets[coupled], f, g)
            if monitor.out_of_time:
                return None
        if len(diagonal) > _MOST_COUPLED:
            last = np.flatnonzero(H.diagonal() > _FELT * diagonal[coupled]).max(initial=0)
            self.n_coupled = int(np.clip(_SPARE_ROWS * last, _FEWEST_COUPLED, _MOST_COUPLED))
        H[np.diag_indices_from(H)] += diagonal[coupled] + _RIDGE * H.diagonal()
        try:
            factors = scipy.linalg.cho_factor(H.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError:
            return None
        move = descent / diagonal
        move[coupled] = scipy.linalg.cho_solve(factors, descent[coupled], check_finite=False)
        return move

    def bounds(self, accuracy: float) -> tuple[Bound, Bound]:
        """Score A and u. The barrier gives A full rank, so its idle columns are dropped."""
        objective, spectrum = self.objective, self.spectrum
        u = np.zeros(len(self.kept))
        u[self.kept] = self.u
        dual = Bound(objective.dual(self.plane), u)
        factor = self.vectors * np.sqrt(spectrum)
        whole = objective.best_primal(factor, accuracy)
        for least in _LEAST_EIGENVALUES:
            if (columns := spectrum > least * np.sqrt(self.mu)).any():
                thin = objective.best_primal(factor[:, columns], accuracy)
                if thin.value - whole.value <= _PRICE_OF_THINNING * (whole.value - dual.value):
                    return thin, dual
        return whole, dual


def _reach(x: Array, move: Array) -> float:
    """The longest step, up to 1, that leaves x safely positive."""
    return _TO_THE_BOUNDARY / float(np.max(-move / x, initial=_TO_THE_BOUNDARY))
