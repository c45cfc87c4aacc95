"""L-BFGS, for the proximal solver's inner problem.

SciPy's costs more per step than the objective does here, and judges steps by the value alone,
which stops changing in float64 long before the gradient is small enough.
"""

from collections.abc import Callable, Iterator

import numpy as np

from rpsa_cvx._utils.checks import Array
from rpsa_cvx._utils.linalg import inner
from rpsa_cvx._utils.threads import compiled

ROUNDING = 1e-12  # a relative rise in the value that is put down to rounding

_MEMORY = 12  # past steps; more save few evaluations, and each costs four passes over the variables
_FLATTER = 0.9  # the share of the slope that a step may leave: the usual Wolfe constant
_MOST_TRIALS = 25
_EXTRAPOLATION = 4
# The next trial's place within the bracket: by the secant, kept off both ends, or else by default.
_NEAREST, _FARTHEST, _DEFAULT_PLACE = 0.1, 0.7, 0.3


def descend(
    function: Callable[[Array], tuple[float, Array]], x: Array, value: float, gradient: Array
) -> Iterator[tuple[Array, float, Array]]:
    """Yield ``(x, value, gradient)`` at the start and after each step, until no step helps."""
    moves, changes = np.zeros((_MEMORY, len(x))), np.zeros((_MEMORY, len(x)))
    curvatures, count, scale = np.zeros(_MEMORY), 0, 1.0
    idle = 0  # steps in a row that were too short for float64 to show any effect
    while idle < _MEMORY:
        yield x, value, gradient
        direction = _two_loops(gradient, moves, changes, curvatures, count, scale)
        found = _line_search(function, x, value, direction, inner(gradient, direction))
        if found is None:
            return
        move, change = found[0] - x, found[2] - gradient
        idle = idle + 1 if found[1] == value and not change.any() else 0
        x, value, gradient = found
        curvature, length = inner(move, change), inner(change, change)
        if curvature > 0 and length > 0:
            slot, count, scale = count % _MEMORY, count + 1, curvature / length
            moves[slot], changes[slot], curvatures[slot] = move, change, curvature


@np.errstate(over="ignore", invalid="ignore")  # a trial that overflows is only too long a step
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
    for _ in range(_MOST_TRIALS):
        point = x + t * direction
        new_value, gradient = function(point)
        new_slope = inner(gradient, direction)
        if new_value <= value + ROUNDING * abs(value) and new_slope <= -_FLATTER * slope:
            best = point, new_value, gradient
            if new_slope >= _FLATTER * slope:
                break
            low, low_slope = t, new_slope
        else:
            high, high_slope = t, new_slope
        if high == np.inf:
            t *= _EXTRAPOLATION
        else:
            secant = low_slope / (low_slope - high_slope) if high_slope > 0 else _DEFAULT_PLACE
            t = low + (high - low) * min(max(secant, _NEAREST), _FARTHEST)
    return best


@compiled
def _two_loops(
    gradient: Array, moves: Array, changes: Array, curvatures: Array, count: int, scale: float
) -> Array:
    """The L-BFGS direction. Step number n is kept in row ``n % _MEMORY``."""
    direction, weights = -gradient, np.zeros(_MEMORY)
    oldest = max(count - _MEMORY, 0)
    for step in range(count - 1, oldest - 1, -1):
        slot = step % _MEMORY
        weights[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add(direction, -weights[slot], changes[slot])
    direction *= scale
    for step in range(oldest, count):
        slot = step % _MEMORY
        _add(
            direction,
            weights[slot] - _dot(changes[slot], direction) / curvatures[slot],
            moves[slot],
        )
    return direction


@compiled
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@compiled
def _add(target: Array, weight: float, source: Array) -> None:
    for n in range(len(target)):
        target[n] += weight * source[n]
