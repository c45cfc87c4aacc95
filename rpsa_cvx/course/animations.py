"""Two animations for the lectures: the cutting plane at work, and a common space forming."""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from rpsa_cvx import CuttingPlane, RPSAProblem, datasets, neighbor_pairs, random_triplets
from rpsa_cvx.course.drawing import BLUE, ORANGE, draw_views, facing, panels

_PAUSE_SECONDS = 2


def write_animations(folder: Path) -> None:
    """Write ``cutting-plane.gif`` and ``common-space.gif``."""
    folder.mkdir(parents=True)
    with plt.rc_context():
        _cutting_plane(folder / "cutting-plane.gif")
        _common_space(folder / "common-space.gif")


def _cutting_plane(path: Path) -> None:
    """Algorithm 2 as printed, on a problem whose A is one number."""
    views, y = datasets.make_toy().subset()
    problem = RPSAProblem([views.arrays[0][:, 1:]], random_triplets([y], 200), gamma1=0.03)
    steps = list(CuttingPlane(inner="alternating").steps(problem, tol=1e-3))
    cut_at = [1.0] + [step.A.item() for step in steps]
    grid = np.linspace(0, 1.25, 126)
    objective = [problem.primal([[a]]) for a in grid]
    ax = panels(size=(6.4, 3.6))

    def draw(n: int) -> None:
        step = steps[n]
        ax.clear()
        ax.plot(grid, objective, color="black", linewidth=2.5, label="the objective $P$")
        ax.plot(grid, [step.lower_model([[a]]) for a in grid], color=BLUE, label="the lower model")
        touch = problem.primal([[cut_at[n]]])
        ax.plot(cut_at[n], touch, "o", color=ORANGE, label="the new cut touches")
        ax.plot(step.A, step.lower_model(step.A), "v", color=BLUE, label="the model's minimum")
        ax.set(title=f"After cut {n + 1}, the gap is {step.gap:.2%}", xlabel="$A$")
        ax.set_ylim(0.9 * min(objective), 0.8 * max(objective))
        ax.legend(loc="upper right")

    _save(ax.figure, draw, len(steps), 1, path)


def _common_space(path: Path) -> None:
    """Subgradient steps on the maps W of Eq. 8, from maps that change nothing."""
    views, y = datasets.make_toy().subset()
    pairs = neighbor_pairs(views, y, (1, 0, 0))
    problem = RPSAProblem(views, random_triplets([y, y], 200), pairs, gamma1=0.1, gamma2=0.5)
    maps, B = [np.vstack([np.eye(2), np.eye(2)]) / 2], problem.pair_matrix()
    for k in range(60):
        A = maps[-1] @ maps[-1].T
        slope = (A + B - problem.cut(A)[1]) @ maps[-1]
        maps.append(maps[-1] - 0.06 * (1 - k / 60) * slope / np.linalg.norm(slope))
    values = [problem.primal(W @ W.T) for W in maps]
    space, curve = panels(2, size=(3.4, 3.6))
    (line,) = curve.semilogy(values, color=BLUE)
    curve.set_xlabel("step")

    def draw(n: int) -> None:
        embedded = [X @ W for X, W in zip(views.arrays, np.split(maps[n], 2), strict=True)]
        space.clear()
        turned = facing(embedded, views.arrays[0])
        draw_views(space, turned, y, "A line joins an item's two views", links=True, limit=1.6)
        line.set_data(range(n + 1), values[: n + 1])
        curve.set_title(f"The objective is {values[n]:.1f}")

    _save(space.figure, draw, len(maps), 8, path)


def _save(figure: Figure, draw: Callable[[int], None], count: int, rate: int, path: Path) -> None:
    """Play ``rate`` frames a second, and rest on the first and the last."""
    draw(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying out each frame is slow, and makes the axes jitter
    frames = np.pad(np.arange(count), rate * _PAUSE_SECONDS, mode="edge")
    FuncAnimation(figure, draw, frames).save(path, writer="pillow", fps=rate)
    plt.close(figure)
