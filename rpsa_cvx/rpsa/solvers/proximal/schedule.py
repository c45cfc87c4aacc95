"""The settings that the proximal solver adapts from round to round, and its rules for them.

The numbers here affect only its speed, never the validity of a bound. They were chosen on the
problems in ``tests/benchmarks``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx.rpsa.solvers.proximal.subproblem import Effort, Outcome

FIRST_RANK = 8  # the loops over triplets take eight columns for the price of one
# The first sharpness, as a multiple of the typical u / c. Near the optimum margins move little,
# so the envelope can be sharper.
COLD_SHARPNESS, WARM_SHARPNESS = 3, 20

# One part of the gap is minor beside the other below this ratio, and negligible below the next.
_MINOR, _NEGLIGIBLE = 0.1, 0.01

# New columns a round, as a share of the rank: many while the inner solve holds the gap open.
_FAST_GROWTH, _SLOW_GROWTH = 1.5, 0.5
_LARGE_PULL, _HURRIED_GROWTH = 0.1, 3  # in a hurry, grow as if the rank were a third of the order
_HURRIED_GAP = 1e-3  # beyond it the steps need float64, and the full model of the curvature

# The sharpness is multiplied by a factor in this range. More would strand the next inner solve,
# unless the last was easy.
_LEAST_SHARPENING, _MOST_SHARPENING, _MOST_SHARPENING_IF_EASY = 2, 3, 8
_OVERSHOOT = 1.5  # aim past the tolerance, since falling just short costs a whole round
_SHARPEST = 1e9  # beyond it the rounding in a margin decides the multiplier
# Multipliers far below their bounds mean nearly separable data, on which the inner solve is
# touchy, and counts as easy only if its part of the gap is tiny.
_SMALL_PULL, _TINY = 0.01, 1e-3
# While the gap is this large, steps far longer than the multipliers only stiffen the problem.
_EARLY_GAP, _EARLY_STEP = 0.1, 10

# L-BFGS ends when its squared gradient has fallen by the reduction, or after so many steps.
_FIRST_REDUCTION, _LOOSEST_REDUCTION = 1e-3, 1e-2
_LOOSENING, _LEAST_TIGHTENING, _MOST_TIGHTENING = 10, 0.1, 1e-3
_FIRST_STEPS, _MORE_STEPS, _MOST_STEPS = 200, 1.5, 2000

# Margins move less each round, so the next band is a little narrower than the last movement.
_BAND_PER_MOVEMENT, _MOST_NARROWING = 0.7, 30
# A step that ran away overstates the movement, so the band follows it only so far.
_LEAST_WIDENING, _MOST_WIDENING, _NARROWEST_RETRY = 3, 10, 1e-6


class Progress(NamedTuple):
    """What a round achieved. The Lagrangian at the iterate splits the gap into two parts."""

    above: float  # primal - Lagrangian, which falls as the envelope sharpens
    below: float  # Lagrangian - dual, which falls with more rank and a more exact inner solve
    target: float  # what the two may add up to in the end
    best_gap: float
    pull: float  # the typical u / c


@dataclass
class Schedule:
    """How sharp the next envelope is, and how hard to work on it.

    Attributes
    ----------
    sharpness : float
        The length of the proximal step on ``u / c``. The envelope rounds the hinge's corner over a
        width of ``1 / sharpness``.
    band : float
        Only triplets whose margin is within this of the rounded corner are visited.
    axes : array or None
        The scatter's eigenvectors, for as long as rough steps along them will do.
    """

    sharpness: float
    band: float
    growth: float = _SLOW_GROWTH
    steps: int = _FIRST_STEPS
    reduction: float = _FIRST_REDUCTION
    least_rank: int = FIRST_RANK
    axes: Array | None = None

    def hurry(self, axes: Array, pull: float) -> None:
        """On large data a round costs more than spare columns do, so find the rank in few.

        On nearly separable data, where the pull is small, spare columns stall the inner solve.
        """
        if pull >= _LARGE_PULL:
            self.least_rank, self.reduction = len(axes) // _HURRIED_GROWTH, _LOOSEST_REDUCTION
            self.axes = axes

    def relax(self) -> None:
        """The objective has moved, so the exactness that the last one needed would be wasted."""
        self.reduction = _LOOSEST_REDUCTION

    def effort(self, rank: int) -> Effort:
        """The effort for a round that starts at this rank."""
        return Effort(
            int(self.growth * max(self.least_rank, rank)), self.steps, self.reduction, self.axes
        )

    def narrow_band(self, movement: float) -> None:
        """After a step that the triplets outside the band did not spoil."""
        self.band = max(_BAND_PER_MOVEMENT * movement, self.band / _MOST_NARROWING)

    def widen_band(self, movement: float) -> None:
        """After a step that they did."""
        wanted = min(movement, _MOST_WIDENING * self.band)
        self.band = max(_LEAST_WIDENING * self.band, wanted, _NARROWEST_RETRY)

    def adapt(self, progress: Progress, outcome: Outcome) -> None:
        """Work on the larger part of the gap. A sharper envelope makes the inner solve harder."""
        if progress.best_gap < _HURRIED_GAP or outcome.ran_out_of_steps:
            self.axes = None
        if progress.below < progress.above:
            self._sharpen(progress, outcome)
        else:
            self._solve_more_exactly(progress, outcome)

    def _sharpen(self, progress: Progress, outcome: Outcome) -> None:
        above, below, target, _, pull = progress
        self.growth = _SLOW_GROWTH if below > _NEGLIGIBLE * above else 0
        # The envelope's error is about inversely proportional to the sharpness squared.
        wanted = _OVERSHOOT * np.sqrt(max(above, 0) / target) if target > 0 else np.inf
        easy = outcome.finished and below < (_MINOR if pull > _SMALL_PULL else _TINY) * above
        most = _MOST_SHARPENING_IF_EASY if easy else _MOST_SHARPENING
        factor = float(np.clip(wanted, _LEAST_SHARPENING, most))
        self.sharpness = min(self.sharpness * factor, _SHARPEST)
        if below < _NEGLIGIBLE * above:
            self.reduction = min(_LOOSENING * self.reduction, _LOOSEST_REDUCTION)

    def _solve_more_exactly(self, progress: Progress, outcome: Outcome) -> None:
        above, below, _, best_gap, pull = progress
        self.growth, lopsided = _FAST_GROWTH, above < _MINOR * below
        if outcome.finished and not outcome.short_of_rank:
            ratio = above / (below or 1)
            self.reduction *= float(np.clip(ratio, _MOST_TIGHTENING, _LEAST_TIGHTENING))
            self.sharpness *= 1 if lopsided else _LEAST_SHARPENING
        elif not outcome.short_of_rank:
            self.steps = min(int(_MORE_STEPS * self.steps), _MOST_STEPS)
            self.sharpness /= _LEAST_SHARPENING if lopsided else 1
        if best_gap > _EARLY_GAP:
            self.sharpness = min(self.sharpness, _EARLY_STEP * pull)
