"""Where the first round begins: at an earlier solution, at a sample's, or near zero."""

from dataclasses import replace

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx.rpsa.cuts import Tangent
from rpsa_cvx.rpsa.operators.barrier import BarrierObjective
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.triplet_terms import ListedTerm, SweptTerm
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import (
    LARGE_ORDER,
    eigh,
    new_columns,
    precision_for,
    whitening,
)
from rpsa_cvx.rpsa.solvers.proximal.rounds import Rounds, typical_pull
from rpsa_cvx.rpsa.solvers.proximal.schedule import COLD_SHARPNESS, FIRST_RANK, WARM_SHARPNESS
from rpsa_cvx.solving.monitor import Monitor, Start

_BARRIER_SHARPNESS = 1.0  # a start of full rank is far from the optimum
_WARM_BAND, _BAND_AFTER_A_SAMPLE = 0.1, 0.4  # the nearer the optimum, the less the margins move

# A sample is an eighth of a pass, but large enough to have about the same optimum.
_SAMPLING_RATIO, _SMALLEST_SAMPLE, _SAMPLE_OF_ALL = 8, 50_000, 500_000
_LEAST_SAVING = 3  # a sample of over a third costs more than it saves
_WIDE = 4  # items a dimension, and triplets or distances an entry of A
_TALL = 10  # entries of the features for each triplet or distance
_TALL_BAND = 10.0  # nearly every triplet at first; unlike an infinite band, it narrows
_SAMPLE_GAP, _SAMPLE_ROUNDS = 0.03, 10  # a smaller gap would only fit the sample's noise

_FIRST_ACCURACY = 1e-4  # of the first multiple's objective, as a share of the loss at zero
_NUDGE = 1e-3  # W = 0 is a stationary point, so a start must lie a little beside it
_LEAST_PULL = 1e-8  # keeps the first sharpness above zero


def warm_start(objective: Objective, monitor: Monitor, start: Start) -> Rounds:
    """Start from a factor, and from its multipliers if there are any."""
    pull = typical_pull(objective, start.dual) or _pull_at(objective, start.primal)
    return Rounds(objective, monitor, start.primal, WARM_SHARPNESS * pull, _WARM_BAND, start.dual)


def cold_start(objective: Objective, monitor: Monitor) -> Rounds:
    """Start from a rough solution of a sample, or else from the steepest directions at A = 0."""
    return _from_a_sample(objective, monitor) or _from_zero(objective, monitor)


def sampled(objective: Objective) -> Objective | None:
    """The objective on a sample of its triplets, if a start from there would save time."""
    term, size = objective.term, max(_SMALLEST_SAMPLE, _pass_length(objective) // _SAMPLING_RATIO)
    if not isinstance(term, ListedTerm):  # a sample of these takes memory that they did not
        size = min(size, _SAMPLE_OF_ALL)
    worth_it = term.count > _LEAST_SAVING * size and not (
        _is_wide(objective) or _is_tall(objective)
    )
    sample = term.sample(size) if worth_it else None
    return None if sample is None else replace(objective, term=sample)


def _from_a_sample(objective: Objective, monitor: Monitor) -> Rounds | None:
    if (sample := sampled(objective)) is None:
        return None
    rounds = cold_start(sample, monitor)
    for _ in range(_SAMPLE_ROUNDS):
        rounds.advance()
        if rounds.best_gap < _SAMPLE_GAP or monitor.out_of_time:
            break
    return after_a_sample(objective, rounds)


def after_a_sample(objective: Objective, rounds: Rounds) -> Rounds | None:
    """Go on from some rounds on a sample, unless they ended at zero."""
    if not rounds.factor.any():
        return None
    # The sample's plane will do for a first step, but not for a bound.
    plane = rounds.plane if objective.term.is_costly else None
    sharpness = rounds.schedule.sharpness
    return Rounds(
        objective, rounds.monitor, rounds.factor, sharpness, _BAND_AFTER_A_SAMPLE, plane=plane
    )


def _is_wide(objective: Objective) -> bool:
    """Whether decompositions of order R outweigh the passes over the items and the triplets."""
    order, n_items = objective.span.order, objective.span.n_items
    return order >= LARGE_ORDER and max(_pass_length(objective) / order, n_items) <= _WIDE * order


def _is_tall(objective: Objective) -> bool:
    """Whether embedding the items outweighs both, so that a sample of triplets saves nothing."""
    span = objective.span
    many = span.order >= LARGE_ORDER and span.n_items > _WIDE * span.order
    return many and sum(X.size for X in span.features) >= _TALL * _pass_length(objective)


def _pass_length(objective: Objective) -> int:
    term = objective.term
    return term.triplets.n_distances if isinstance(term, SweptTerm) else term.count


def _from_zero(objective: Objective, monitor: Monitor) -> Rounds:
    if isinstance(objective, BarrierObjective):
        factor = objective.best_primal(objective.minimiser(objective.linear), 0.0).point
        return Rounds(objective, monitor, factor, _BARRIER_SHARPNESS)
    plane = objective.term.plane(Tangent(objective.zero))
    total = plane.offset or 1.0
    spreads, basis = eigh(objective.term.mean_scatter().astype(precision_for(objective.span)))
    most = 1 if monitor.out_of_time else FIRST_RANK
    whitened = whitening(basis, 2 * total * np.abs(spreads), total)
    factor = new_columns(objective.linear - plane.matrix, whitened, most)
    factor = factor.astype(np.float64)
    if factor.size == 0:  # nothing descends from zero, so zero is the optimum
        return Rounds(objective, monitor, objective.zero, 1.0, point=Tangent(objective.zero))
    best = objective.best_primal(factor, _FIRST_ACCURACY * total).point
    factor = best if best.any() else _NUDGE * factor
    pull = _pull_at(objective, factor)
    band = _TALL_BAND if _is_tall(objective) else np.inf
    rounds = Rounds(objective, monitor, factor, COLD_SHARPNESS * pull, band)
    if _is_wide(objective) or _is_tall(objective):
        rounds.schedule.hurry(basis, pull)
    return rounds


def _pull_at(objective: Objective, factor: Array) -> float:
    """A guess at the size of ``u_t / c_t``, from a primal point.

    At the optimum ``sum_t u_t m_t = |A|^2 + <B, A>``. Where that is far below the sum of the
    costs the data may be nearly separable, with small multipliers that need small steps.
    """
    gram = factor.T @ factor
    pulled = inner(gram, gram) + objective.pair_term(factor)
    share = pulled / (objective.term.at_zero + abs(objective.constant) or 1)
    return float(np.clip(np.sqrt(share), _LEAST_PULL, 1))
