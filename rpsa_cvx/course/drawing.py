"""The look that the lessons share: colour is the class, and shape is the view."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

BLUE, ORANGE, GREEN, PINK, GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777"
COLOURS = np.array([BLUE, ORANGE, GREEN, PINK, "#e69f00", "#56b4e9"])

_STYLE: Any = {
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 90,
    "legend.frameon": False,
}


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 3.0), **options: Any
) -> Any:
    """A grid of axes, each of ``size`` inches. It also sets matplotlib to the course's style."""
    plt.rcParams.update(_STYLE)
    return plt.subplots(rows, columns, figsize=(columns * size[0], rows * size[1]), **options)[1]


def draw_views(
    ax: Axes, views: Any, y: Any, title: str = "", *, links: bool = False, limit: float = 0.0
) -> None:
    """Draw the first two columns of two views on one pair of axes, to scale.

    ``links`` joins the two views of each item, and ``limit`` fixes how far the axes reach.
    """
    a, b = (view[:, :2] for view in views)
    if links:
        lines = list(np.stack([a, b], axis=1))
        ax.add_collection(LineCollection(lines, colors=COLOURS[y], linewidths=0.6, alpha=0.35))
    ax.scatter(a[:, 0], a[:, 1], s=18, c=COLOURS[y], linewidths=0)
    ax.scatter(b[:, 0], b[:, 1], s=24, c="none", edgecolors=COLOURS[y], linewidths=0.9, marker="^")
    reach = limit or 1.1 * max(np.abs(a).max(), np.abs(b).max())
    ax.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="#cccccc")


def draw_matrix(ax: Axes, matrix: Any, title: str = "", limit: float = 0.0) -> None:
    """Draw a matrix with positive entries red, negative ones blue and zeros white."""
    reach = limit or np.abs(matrix).max()
    ax.imshow(matrix, cmap="bwr", vmin=-reach, vmax=reach)
    ax.set(title=title, xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color="#cccccc")


def facing(spaces: Any, reference: Any) -> list[Any]:
    """Turn a common space so that its first view lies like ``reference``. No distance changes."""
    left, _, right = np.linalg.svd(spaces[0].T @ reference)
    return [Z @ left @ right for Z in spaces]
