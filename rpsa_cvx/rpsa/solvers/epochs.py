"""Stochastic epochs, which take the softmax loss of a large set most of the way to its optimum.

An epoch is one pass over the blocks, in batches, with a step after each. It is all in float32,
and nothing here is recorded as a bound.
"""

from collections import deque
from collections.abc import Sequence
from itertools import count, cycle, islice

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.threads import in_parallel, share
from rpsa_cvx.fast.core import Plane
from rpsa_cvx.rpsa.operators.objective import Objective
from rpsa_cvx.rpsa.operators.softmax import SoftmaxTerm
from rpsa_cvx.rpsa.solvers.proximal.preconditioner import (
    Curvature,
    eigh,
    new_columns,
    precision_for,
)
from rpsa_cvx.solving.monitor import Monitor

# More batches make the steps too noisy, and each costs some products of order R.
_BATCHES, _MOMENTUM = 14, 0.5
_CURVATURE_A_STEP = 0.7  # so that the first steps together go equally far, however many they are
_CURVATURE = 0.3  # of the multipliers' total size: the variance of a distance under the softmax
NEW_COLUMN_SIZE = 0.1
_ITEMS_FOR_A_TABLE = 20  # a dimension, so that the batches' planes take no more than the features
# An epoch moves as far as so many Newton steps. A batch's change counts for this share of its
# weight, where 1 is SAGA and about 0 is SAG: the first is noisier, and the second lags.
_EPOCH_LENGTH, _FRESH_SHARE = 2.8, 0.45
_EPOCHS_WITH_NEW_COLUMNS = 2
_AVERAGED = 18  # iterates: the table's lag makes them swing, with about this period
_GAP_PER_RISE = 0.25  # the gap is usually within this share of the dual's last rise
_SHRINKING = 0.5  # unless the rises shrink so, L-BFGS is better
_RUNAWAY = 2  # times the objective at A = 0. The first steps may overshoot by less, and recover.


def stochastic_start(objective: Objective, monitor: Monitor, goal: float) -> tuple[Array, bool]:
    """A factor, which is zero if the steps do not help, and whether its gap seems within goal."""
    batches, span = objective.term.batches(_BATCHES), objective.span
    tabled = len(batches) == _BATCHES and span.n_items >= _ITEMS_FOR_A_TABLE * span.order
    first = list(islice(cycle(batches[::-1]), _BATCHES // 2 if tabled else _BATCHES))
    factor, plane = _projected_steps(objective, first, monitor)
    if not tabled or not factor.any():
        return factor, False
    return _tabled_epochs(objective, batches, factor, plane, monitor, goal)


def widened(
    objective: Objective, factor: Array, plane: Plane, dtype: type
) -> tuple[Array, Array, Array]:
    """The factor with the columns that a plane asks for, and the basis and units of its steps."""
    pull, slack = _CURVATURE * plane.mass, factor @ factor.T + objective.linear - plane.matrix
    curvature = Curvature(factor, pull * objective.term.mean_scatter(), pull / 2, slack, dtype)
    columns = new_columns(slack, curvature.whitened, len(factor) - factor.shape[1])
    factor = curvature.without_negligible_columns(np.hstack([factor, NEW_COLUMN_SIZE * columns]))
    return factor, curvature.basis, curvature.units(factor)


def _projected_steps(
    objective: Objective, batches: Sequence[SoftmaxTerm], monitor: Monitor
) -> tuple[Array, Plane]:
    """Gradient steps with momentum, from A = 0, and the mean of their later planes.

    On the scatter's axes, entry (i, j) of A is given the curvature ``(h_i h_j)^2``. In a metric of
    that form, the nearest PSD matrix is still one decomposition away.
    """
    spreads, axes = np.linalg.eigh(objective.term.mean_scatter())
    dtype = precision_for(objective.span)
    factor, velocity, later = objective.zero, 0.0, Plane(0.0, np.zeros_like(axes))
    for step, batch in enumerate(batches):
        A = factor @ factor.T
        loss, plane = batch.evaluate(factor, np.float32)
        later = plane if step <= len(batches) // 2 else _mean([later, plane], [2 / 3, 1 / 3])
        h = (1 + _CURVATURE_A_STEP * len(batches) * plane.mass * spreads**2) ** 0.25
        scaled, descent = (axes * h).T @ factor, plane.matrix - objective.linear - A
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * (axes / h).T @ descent @ (axes / h)
        values, vectors = eigh((scaled @ scaled.T + velocity).astype(dtype))
        factor = (axes / h) @ (vectors[:, values > 0] * np.sqrt(values[values > 0]))
        if monitor.out_of_time:
            return factor, later
    helped = loss + objective.frobenius_and_linear(A) < objective.term.at_zero
    return factor if helped else objective.zero, later


def _tabled_epochs(
    objective: Objective,
    batches: Sequence[SoftmaxTerm],
    factor: Array,
    plane: Plane,
    monitor: Monitor,
    goal: float,
) -> tuple[Array, bool]:
    """Steps along the mean of each batch's last plane, which has little noise near the optimum.

    That mean is also a dual point, so its value tells the progress at no cost. An epoch's answer
    is the mean of the latest iterates.
    """
    shares = [batch.count / objective.term.count for batch in batches]
    table, best, dual, rise = [plane] * len(batches), factor, -np.inf, np.inf
    dtype, ceiling = precision_for(objective.span), _RUNAWAY * objective.term.at_zero
    for epoch in count():
        if epoch < _EPOCHS_WITH_NEW_COLUMNS:
            factor, basis, units = widened(objective, factor, plane, dtype)
            rates = (_EPOCH_LENGTH / _BATCHES * units**2).astype(dtype)
            factor, latest = factor.astype(dtype), deque[Array](maxlen=_AVERAGED)
        pull = (plane.matrix - objective.linear).astype(dtype)
        for b, batch in enumerate(batches):
            A, (loss, fresh) = factor @ factor.T, batch.evaluate(factor, np.float32)
            if not loss + objective.frobenius_and_linear(A) < ceiling or monitor.out_of_time:
                return best, False
            change, table[b] = (fresh.matrix - table[b].matrix).astype(dtype), fresh
            slack = A - pull - _FRESH_SHARE * change
            factor = _stepped(factor, slack, 2 * A - pull, basis, rates)
            latest.append(factor)
            pull += shares[b] * change
        plane, last_dual, last_rise = _mean(table, shares), dual, rise
        dual = objective.dual(plane)
        rise = dual - last_dual
        if not rise > 0:
            break
        best = np.mean(latest, axis=0, dtype=np.float64) if epoch else best
        if _GAP_PER_RISE * rise <= goal * dual or rise > _SHRINKING * last_rise:
            break
    return best, 0 < _GAP_PER_RISE * rise <= goal * dual


def _stepped(factor: Array, slack: Array, shared: Array, basis: Array, rates: Array) -> Array:
    """The factor after a step against the gradient ``2 slack W``. Each column moves by itself."""

    def task(part: int, n_parts: int) -> Array:
        mine = share(factor.shape[1], part, n_parts)
        gradient = 2 * (slack @ factor[:, mine])
        step = basis @ (rates[:, mine] * (basis.T @ gradient))
        return factor[:, mine] - _damped(step, gradient, factor[:, mine], shared)

    return np.hstack(in_parallel(task, work=len(factor) * factor.size / 10))


def _damped(step: Array, gradient: Array, factor: Array, shared: Array) -> Array:
    """Shorten each column's step to half of what its curvature ``2 (|w|^2 I + shared)`` allows.

    The preconditioner's basis is not orthogonal, and where its axes crowd together it finds too
    little curvature. A step along them would overshoot further each time.
    """
    curvature = 2 * np.sum(step * (np.sum(factor**2, axis=0) * step + shared @ step), axis=0)
    allowed = np.sum(gradient * step, axis=0) / 2
    return step * np.divide(allowed, curvature, np.ones_like(allowed), where=curvature > allowed)


def _mean(planes: Sequence[Plane], shares: Sequence[float]) -> Plane:
    weighted = (plane.times(own) for plane, own in zip(planes, shares, strict=True))
    offsets, matrices, masses = zip(*weighted, strict=True)
    return Plane(sum(offsets), sum(matrices[1:], matrices[0]), sum(masses))
