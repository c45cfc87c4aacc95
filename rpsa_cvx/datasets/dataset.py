"""The record that every loader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import IntArray, check_number
from rpsa_cvx.data.views import Matrix, Views, view_position


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Paired views of labelled items.

    Attributes
    ----------
    name : str
    views : dict of float64 arrays of shape (n, d_v), by name
    y : integer array of shape (n,)
        Each item's position in ``class_names``.
    class_names : tuple of str
    credit : str
        Whom to cite.
    train, test : integer arrays, or None
        The rows of the published split, where there is one.
    extras : dict
        What is particular to the set; each loader lists its keys.
    """

    name: str
    views: dict[str, Matrix]
    y: IntArray
    class_names: tuple[str, ...]
    credit: str
    train: IntArray | None = None
    test: IntArray | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    def subset(
        self, rows: Any = slice(None), views: Sequence[int | str] | None = None
    ) -> tuple[Views, IntArray]:
        """Return ``(Views, y)`` of some rows and some views, by default all, ready for ``fit``."""
        if rows is None:
            raise ValueError(f"rows is None: {self.name} may have no published split; use split()")
        names = list(self.views)
        if views is not None:
            given = [views] if isinstance(views, str) else views
            names = [names[view_position(view, len(names), names)] for view in given]
        return Views({name: self.views[name] for name in names})[rows], self.y[rows].flatten()

    def split(self, train_size: float = 0.5, random_state: Any = 0) -> tuple[IntArray, IntArray]:
        """Draw training rows from each class, and return them and the rest, both sorted.

        ``train_size`` is a whole number of items per class, or a fraction of each class.
        """
        check_number(train_size, "train_size", positive=True)
        rng = np.random.default_rng(random_state)
        chosen = np.zeros(len(self), dtype=bool)
        for code, name in enumerate(self.class_names):
            rows = np.flatnonzero(self.y == code)
            count = round(train_size * (1 if isinstance(train_size, Integral) else len(rows)))
            if not 0 < count < len(rows):
                raise ValueError(
                    f"train_size={train_size} asks for {count} of the {len(rows)} items of class "
                    f"{name!r}, but training and testing each need at least one"
                )
            chosen[rng.choice(rows, count, replace=False)] = True
        return np.flatnonzero(chosen), np.flatnonzero(~chosen)

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        widths = ", ".join(f"{name}: {view.shape[1]}" for name, view in self.views.items())
        return f"Dataset({self.name}, {len(self)} items, {len(self.class_names)} classes; {widths})"
