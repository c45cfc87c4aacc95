"""Anderson acceleration of a fixed-point iteration, with a safeguard."""

import numpy as np

from rpsa_cvx._utils.checks import Array


class Anderson:
    """Mixes the last few steps of ``x <- x + step(x)`` so that their mixed step is shortest.

    ADMM's own steps never lengthen. A mixed point whose step does is dropped for the plain one.
    """

    def __init__(self, size: int, memory: int) -> None:
        self._step_changes, self._image_changes = np.empty((2, memory, size))
        self._gram = np.empty((memory, memory))
        self._count = 0
        self._last: tuple[Array, Array] | None = None

    def advance(self, point: Array, step: Array) -> Array:
        """Return the next point to try, given the last one and its step."""
        image, memory, last = point + step, len(self._gram), self._last
        if self._count and last is not None and step @ step > last[1] @ last[1]:
            self._count, self._last = 0, None
            return last[0]
        self._last = image, step
        if last is None or not memory:
            return image
        slot, used = self._count % memory, min(self._count + 1, memory)
        self._count += 1
        self._image_changes[slot], self._step_changes[slot] = image - last[0], step - last[1]
        changes = self._step_changes[:used]
        self._gram[slot, :used] = self._gram[:used, slot] = changes @ changes[slot]
        gram = self._gram[:used, :used]
        ridge = 1e-10 * (np.trace(gram) + step @ step) + np.finfo(float).tiny
        mix = np.linalg.solve(gram + ridge * np.eye(used), changes @ step)
        return image - mix @ self._image_changes[:used]
