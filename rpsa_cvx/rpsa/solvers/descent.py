"""L-BFGS with a preconditioner, for the proximal solver's inner problem.

SciPy's takes no preconditioner, costs more per step than the objective does here, and judges steps
by the value alone, which stops changing in float64 long before the gradient is small enough.
"""

from collections.abc import Callable, Iterator

import numpy as np

from rpsa_cvx.checks import Array
from rpsa_cvx.linalg import inner
from rpsa_cvx.rpsa.operators.threads import compiled

_MEMORY = 20


def descend(
    function: Callable[[Array], tuple[float, Array]],
    x: Array,
    precondition: Callable[[Array], Array],
) -> Iterator[tuple[Array, float, Array]]:
    """Yield ``(x, value, gradient)`` at the start and after each step, until no step helps."""
    moves, changes = np.zeros((_MEMORY, x.size)), np.zeros((_MEMORY, x.size))
    inverses, count, scale = np.zeros(_MEMORY), 0, 1.0
    value, gradient = function(x)
    while True:
        yield x, value, gradient
        newest_first = np.arange(count - 1, max(count - _MEMORY, 0) - 1, -1) % _MEMORY
        direction = -gradient
        weights = _unwind(direction.ravel(), moves, changes, inverses, newest_first)
        direction = scale * precondition(direction)
        _rewind(direction.ravel(), moves, changes, inverses, newest_first, weights)
        found = _line_search(function, x, value, direction, inner(gradient, direction))
        if found is None:
            return
        move, change = found[0] - x, found[2] - gradient
        x, value, gradient = found
        curvature = inner(move, change)
        if curvature > 1e-300:
            slot, count = count % _MEMORY, count + 1
            moves[slot], changes[slot], inverses[slot] = move.ravel(), change.ravel(), 1 / curvature
            scale = curvature / inner(change, precondition(change))


def _line_search(
    function: Callable[[Array], tuple[float, Array]],
    x: Array,
    value: float,
    direction: Array,
    slope: float,
) -> tuple[Array, float, Array] | None:
    """Find a step that flattens the slope and, up to rounding, does not raise the value."""
    if not slope < 0:
        return None
    t, (low, low_slope), (high, high_slope) = 1.0, (0.0, slope), (np.inf, 0.0)
    best = None
    for _ in range(25):
        point = x + t * direction
        new_value, gradient = function(point)
        new_slope = inner(gradient, direction)
        if new_value <= value + 1e-12 * abs(value) and new_slope <= -0.9 * slope:
            best = point, new_value, gradient
            if new_slope >= 0.9 * slope:
                break
            low, low_slope = t, new_slope
        else:
            high, high_slope = t, new_slope
        if high == np.inf:
            t *= 4
        else:
            secant = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.3
            t = low + (high - low) * min(max(secant, 0.1), 0.7)
    return best


@compiled
def _unwind(q: Array, moves: Array, changes: Array, inverses: Array, order: Array) -> Array:
    weights = np.zeros(len(moves))
    for slot in order:
        weight = inverses[slot] * np.dot(moves[slot], q)
        for n in range(len(q)):
            q[n] -= weight * changes[slot, n]
        weights[slot] = weight
    return weights


@compiled
def _rewind(
    r: Array, moves: Array, changes: Array, inverses: Array, order: Array, weights: Array
) -> None:
    for slot in order[::-1]:
        weight = weights[slot] - inverses[slot] * np.dot(changes[slot], r)
        for n in range(len(r)):
            r[n] += weight * moves[slot, n]
