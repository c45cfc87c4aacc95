"""Data that needs no download."""

from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_number
from rpsa_cvx.datasets.dataset import Dataset


def load_digits() -> Dataset:
    """Return scikit-learn's 1797 handwritten digits, cut into a left and a right half.

    Each view has 8 x 4 pixels from 0 to 16. ``extras["images"]`` has shape (1797, 8, 8).

    Examples
    --------
    >>> load_digits()
    Dataset(digits, 1797 items, 10 classes; left: 32, right: 32)
    """
    from sklearn import datasets  # slow to import, and needed only here

    digits = datasets.load_digits()
    left, right = (half.reshape(len(half), -1) for half in np.split(digits.images, 2, axis=2))
    return Dataset(
        "digits",
        {"left": left, "right": right},
        digits.target,
        tuple("0123456789"),
        "Alpaydin and Kaynak, 1998 (UCI Optical Recognition of Handwritten Digits)",
        extras={"images": digits.images},
    )


def make_toy(
    n_per_class: int = 20,
    n_classes: int = 3,
    *,
    layout: str = "blobs",
    spread: float = 0.2,
    rotation: float = 140.0,
    stretch: float = 2.5,
    noise: float = 0.08,
    n_nuisance: int = 0,
    random_state: Any = 0,
) -> Dataset:
    """Generate two 2-D views, ``"a"`` and ``"b"``, of points in a hidden plane.

    View a is the plane itself, and view b is the plane stretched and turned. Drawn on the same
    axes their classes do not line up, until a common space is learnt.

    Parameters
    ----------
    n_per_class, n_classes : int
    layout : "blobs" or "rings"
        Blobs round the unit circle, which a linear map aligns. With ``"rings"``, view a wraps
        each class into a ring of its own radius, which takes a kernel.
    spread : float
        The standard deviation of a blob, shared by the two views.
    rotation : float
        The angle by which view b is turned, in degrees.
    stretch : float
        The factor on view b's first axis, before it is turned.
    noise : float
        The standard deviation of the noise that each view gets on its own.
    n_nuisance : int
        Columns of standard normal noise, added to each view after the two that matter.
    random_state : int, Generator or None

    Returns
    -------
    Dataset
        Sorted by class, with the hidden points in ``extras["latent"]``.

    Examples
    --------
    >>> views, y = make_toy(n_nuisance=3).subset()
    >>> views
    Views(60 items; a: 5 columns, b: 5 columns)
    """
    check_choice(layout, "layout", ("blobs", "rings"))
    check_count(n_nuisance, "n_nuisance", minimum=0)
    check_number(spread, "spread")
    check_number(noise, "noise")
    check_number(stretch, "stretch", positive=True)
    check_number(abs(rotation), "rotation")
    y = np.arange(check_count(n_classes, "n_classes", minimum=2))
    y = y.repeat(check_count(n_per_class, "n_per_class"))
    rng = np.random.default_rng(random_state)
    latent = _direction(np.pi / 2 + 2 * np.pi * y / n_classes)
    latent += spread * rng.normal(size=latent.shape)
    axes = _direction(np.radians([rotation, rotation + 90]))
    a, b = latent, latent * [stretch, 1] @ axes
    if layout == "rings":
        a = (y[:, None] + 1) * 2 / n_classes * _direction(rng.uniform(0, 2 * np.pi, len(y)))
    a, b = (view + noise * rng.normal(size=view.shape) for view in (a, b))
    a, b = (np.hstack([view, rng.normal(size=(len(y), n_nuisance))]) for view in (a, b))
    names = tuple(f"class {code}" for code in range(n_classes))
    return Dataset("toy", {"a": a, "b": b}, y, names, "generated", extras={"latent": latent})


def _direction(angles: Any) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])
