"""Plots of solutions and of scores. Each draws on ``ax``, or on a new figure, and returns the axes.

Colours are those of Okabe and Ito, which colour-blind readers can tell apart, and series also
differ in marker or hatching. Names of methods, views, classes and features are drawn as typed.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from rpsa_cvx import inspection
from rpsa_cvx._utils.checks import Array, check_choice, check_count, check_real
from rpsa_cvx.data.labels import labels_per_view
from rpsa_cvx.data.views import check_views, unpack_views, view_position
from rpsa_cvx.solving.solution import Solution, leading_columns

__all__ = [
    "common_space",
    "comparison",
    "convergence",
    "gap",
    "map_per_class",
    "path",
    "performance_profile",
    "pose_matrix",
    "precision_recall",
    "precision_scope",
    "race",
    "score_path",
    "selected_features",
    "spectrum",
]

_COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
_MORE_COLORS = ("#999999", "#882255", "#332288", "#999933")  # from Paul Tol's muted scheme
_MARKERS = "o^sDvP*X<"  # nine, so that a colour meets the same marker only after 36 series
_HATCHES = ("", "//", "..", "xx", "\\\\")
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_NAMED = 24  # more names than this make a legend or an axis unreadable

Solutions = Solution | Mapping[str, Solution]
Curves = Mapping[str, tuple[Any, Any]]


def convergence(solutions: Solutions, *, x: str = "iteration", ax: Axes | None = None) -> Axes:
    """The best upper and lower bound after each iteration. The optimum lies between them.

    Parameters
    ----------
    solutions : Solution, or a dict of them by name
    x : "iteration" or "time"
    """
    histories = _histories(solutions, x)
    ax = _axes(ax, "seconds" if x == "time" else x, "objective")
    handles, names = [], []
    for (name, (steps, primal, dual, _)), style in zip(histories.items(), _styles(), strict=False):
        handles += ax.plot(steps, primal, markevery=_sparse(steps), **style)
        handles += ax.plot(steps, dual, "--", markevery=_sparse(steps), mfc="white", **style)
        ax.fill_between(steps, dual, primal, color=style["color"], alpha=0.08, linewidth=0)
        names += [f"{name}: primal", f"{name}: dual"]
    if x == "iteration":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(ax, handles, names)
    return ax


def gap(solutions: Solutions, *, x: str = "iteration", ax: Axes | None = None) -> Axes:
    """The relative duality gap on a log scale. The arguments are those of :func:`convergence`."""
    curves = {
        name: (steps, np.maximum(gaps, np.finfo(float).eps))
        for name, (steps, _, _, gaps) in _histories(solutions, x).items()
    }
    ax = _lines(curves, ax, "seconds" if x == "time" else x, "relative duality gap")
    ax.set_yscale("log")
    if x == "iteration":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def spectrum(problem: Any, solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The eigenvalues of A, or for LCFS the singular values that its trace norm sums."""
    values = inspection.spectrum(problem, solution)["value"]
    ax = _axes(ax, "component", problem.spectrum_name)
    ax.bar(values.index, values, color=_COLORS[0])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def common_space(
    embeddings: Any,
    y: Any,
    *,
    view_names: Sequence[str] | None = None,
    class_names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The first two components of every item, with a marker per view and a colour per class.

    Parameters
    ----------
    embeddings : list or dict of arrays of shape (n_v, r), as ``transform`` returns them
    y : one class per item, or a list with the classes of each view
    view_names : list of str, optional
    class_names : list or dict, optional
        The name of class ``c`` is ``class_names[c]``.
    """
    points = [leading_columns(Z, 2) for Z in check_views(embeddings)]
    labels = labels_per_view(y, [len(Z) for Z in points])
    if labels[0].multiple:
        raise ValueError("y must give one class per item to colour it by, but it has label sets")
    default = unpack_views(embeddings)[1] or [f"view {v}" for v in range(len(points))]
    views = _names(default if view_names is None else view_names, "view_names", len(points))
    classes = labels[0].classes.tolist()
    try:
        classes = classes if class_names is None else [class_names[c] for c in classes]
    except (LookupError, TypeError):
        raise ValueError(f"class_names must have an entry for each of {classes}") from None
    colors = np.resize(_COLORS + _MORE_COLORS, len(classes))
    ax = _axes(ax, "component 1", "component 2")
    handles: list[Any] = []
    for Z, own, marker in zip(points, labels, cycle(_MARKERS)):
        size, (x, y) = float(np.clip(6000 / len(Z), 8, 30)), Z.T
        ax.scatter(x, y, size, colors[own.codes], marker=marker, alpha=0.8, ec="0.2", lw=0.3)
        handles.append(Line2D([], [], color="0.3", marker=marker, mfc="white", linestyle=""))
    if len(classes) <= _MAX_NAMED:
        handles, views = handles + [Patch(color=color) for color in colors], views + classes
    ax.set_aspect("equal", adjustable="datalim")  # distances are what was learnt
    _legend(ax, handles, views)
    return ax


def precision_recall(curves: Curves, *, ax: Axes | None = None) -> Axes:
    """A dict from each method's name to what ``metrics.precision_recall_curve`` returns."""
    return _lines(curves, ax, "recall", "precision")


def precision_scope(curves: Curves, *, ax: Axes | None = None) -> Axes:
    """A dict from each method's name to what ``metrics.precision_scope_curve`` returns."""
    return _lines(curves, ax, "scope (items retrieved)", "precision")


def map_per_class(scores: Mapping[str, Mapping[Any, float]], *, ax: Axes | None = None) -> Axes:
    """A dict from each method's name to what ``mean_average_precision_per_class`` returns."""
    if not all(isinstance(own, Mapping) for own in _by_name(scores, "scores").values()):
        raise TypeError("scores must hold a dict of classes for each method: {'RPSA': scores}")
    classes = list(dict.fromkeys(c for own in scores.values() for c in own))
    ax, width = _axes(ax, "class of the query", "mAP"), 0.8 / len(scores)
    handles = []
    for m, (own, style, hatch) in enumerate(zip(scores.values(), _styles(), cycle(_HATCHES))):
        places = np.arange(len(classes)) - 0.4 + (m + 0.5) * width
        heights = [own.get(c, np.nan) for c in classes]
        handles.append(ax.bar(places, heights, width, fc=style["color"], hatch=hatch, ec="white"))
    _name_columns(ax, classes)
    _legend(ax, handles, list(scores))
    return ax


def path(
    parameter: str,
    values: Any,
    solutions: Sequence[Solution],
    *,
    view: int | None = None,
    feature_names: Sequence[str] | None = None,
    n_lines: int = 7,
    ax: Axes | None = None,
) -> Axes:
    """How the solutions from ``solve_path(problem, parameter, values)`` change along the path.

    Parameters
    ----------
    view : int, optional
        Draw the weight of each feature of this view: the length of its row of the projection.
        By default draw the eigenvalues of A, which for LCFS is ``U U'``.
    feature_names : list of str, optional
    n_lines : int
        This many of the largest are coloured and named, and the rest are grey.
    """
    if len(values) != len(solutions) or not len(values):
        raise ValueError(f"there are {len(values)} values for {len(solutions)} solutions")
    if view is None:
        rows = [np.linalg.svdvals(np.vstack(s.projections)) ** 2 for s in solutions]
        table = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
        names, ylabel = [f"component {k + 1}" for k in range(table.shape[1])], "eigenvalue"
    else:
        table, ylabel = np.array([_weights(s, view) for s in solutions]), "weight of the feature"
        default = [f"feature {k}" for k in range(table.shape[1])]
        given = default if feature_names is None else feature_names
        names = _names(given, "feature_names", len(default))
    order = np.argsort(-table.max(axis=0), kind="stable")
    named, rest = np.split(order, [check_count(n_lines, "n_lines")])
    ax = _axes(ax, parameter, ylabel)
    ax.plot(values, table[:, rest], color="0.8", linewidth=0.7)
    styled = zip(named, _styles(), strict=False)
    handles = [ax.plot(values, table[:, k], **style)[0] for k, style in styled]
    _legend(ax, handles, [names[k] for k in named])
    return _log_x(ax, values)


def score_path(
    parameter: str,
    values: Any,
    scores: Mapping[str, Any],
    *,
    measure: str = "score",
    ax: Axes | None = None,
) -> Axes:
    """Any ``measure`` against a parameter: ``scores`` has, by name, one number per value."""
    curves = {name: (values, own) for name, own in _by_name(scores, "scores").items()}
    return _log_x(_lines(curves, ax, parameter, measure), values)


def selected_features(
    solution: Solution,
    view: int,
    *,
    feature_names: Sequence[str] | None = None,
    threshold: float = 1e-4,
    ax: Axes | None = None,
) -> Axes:
    """The length of each feature's row of a view's projection. A cross marks an unused feature.

    ``threshold`` is as for ``LCFS.selected_features``. Of many names, only the heaviest are shown.
    """
    weights = _weights(solution, view)
    used, places = weights > threshold * weights.max(), np.arange(len(weights))
    names = None if feature_names is None else _names(feature_names, "feature_names", len(weights))
    ax = _axes(ax, "feature", "weight of the feature")
    bars = ax.bar(places[used], weights[used], color=_COLORS[0])
    (crosses,) = ax.plot(places[~used], weights[~used], "x", ms=4, color=_COLORS[1], clip_on=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if names and len(names) <= _MAX_NAMED:
        _name_columns(ax, names)
    elif names:
        heaviest = set(np.argsort(-weights)[:5])
        shown = [names[k] if k in heaviest else "" for k in places[used]]
        ax.bar_label(bars, shown, padding=2, rotation=90, size="small", **_PLAIN)
        ax.margins(y=0.25)
    key = [f"used ({used.sum()})", f"unused ({(~used).sum()})"]
    _legend(ax, [Patch(color=_COLORS[0]), crosses], key)
    return ax


def comparison(table: Any, *, ax: Axes | None = None) -> Axes:
    """The table of ``compare_methods``: each method's score, with its deviation over the folds.

    If the table has a reference, draw each method's difference from it, with the 95% interval.
    """
    table = pd.DataFrame(table) if isinstance(table, dict) else table
    if not {"score", "std"} <= set(getattr(table, "columns", ())):
        raise TypeError("table must be the data frame that compare_methods returns")
    measure, places = table.attrs.get("measure", "score"), np.arange(len(table))
    if "difference" in table:
        reference = table.attrs.get("reference", "the reference")
        ax = _axes(ax, f"{measure}, less that of {reference}", "method")
        ax.axvline(0, color="0.6", linewidth=1)
        ax.hlines(places, table["low"], table["high"], color=_COLORS[0])
        ax.plot(table["difference"], places, "o", color=_COLORS[0])
    else:
        ax = _axes(ax, measure, "method")
        colors = [_COLORS[name not in ("RPSA", "LCFS")] for name in table.index]
        ax.barh(places, table["score"], xerr=table["std"], color=colors, ecolor="0.2", capsize=2)
    ax.set_yticks(places, [str(name) for name in table.index], **_PLAIN)
    ax.set_ylim(len(table) - 0.5, -0.5)
    return ax


def race(table: Any, problem: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each solver's gap against time, on one problem of ``race``'s table: by default the first."""
    problems = _raced(table)["problem"].unique().tolist()
    problem = problems[0] if problem is None else problem
    check_choice(problem, "problem", problems)
    rows = table[table["problem"] == problem].itertuples()
    ax = _lines({row.solver: tuple(row.history.T) for row in rows}, ax, "seconds", "gap")
    ax.set(xscale="log", yscale="log")
    return ax


def performance_profile(table: Any, *, ax: Axes | None = None) -> Axes:
    """The share of a race's problems that each solver solved within a multiple of the best time."""
    seconds = _raced(table).groupby("problem")["seconds"]
    ratios = table["seconds"] / seconds.transform("min")
    steps = np.unique([1.0, *ratios.dropna(), 2 * np.nan_to_num(ratios.max(), nan=1.0)])
    curves = {
        solver: (steps, (own.to_numpy()[:, None] <= steps).mean(axis=0))
        for solver, own in ratios.groupby(table["solver"], sort=False)
    }
    ax = _lines(curves, ax, "time over the fastest solver's", "share of the problems solved")
    for line in ax.lines:
        line.set_drawstyle("steps-post")
    ax.set(xscale="log", ylim=(-0.03, 1.03))
    return ax


def _raced(table: Any) -> Any:
    if not {"problem", "solver", "seconds", "history"} <= set(getattr(table, "columns", ())):
        raise TypeError("table must be the data frame that race returns")
    return table


def pose_matrix(rates: Any, poses: Sequence[str], *, ax: Axes | None = None) -> Axes:
    """Recognition rates with a row per gallery pose and a column per probe pose (Table 5).

    NaN, as on the diagonal, leaves a cell blank.
    """
    rates = np.asarray(rates, dtype=np.float64)
    if rates.shape != (len(poses), len(poses)):
        raise ValueError(f"rates must be square with one row per pose {poses}, got {rates.shape}")
    ax = _axes(ax, "probe pose", "gallery pose")
    image = ax.imshow(rates, cmap="cividis", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="recognition rate")
    _name_columns(ax, poses)
    ax.set_yticks(range(len(poses)), [str(pose) for pose in poses], **_PLAIN)
    cell: dict[str, Any] = {"ha": "center", "va": "center", "size": min(10, 80 / len(poses))}
    for row, column in np.argwhere(np.isfinite(rates)):
        rate = rates[row, column]
        ax.text(column, row, f"{rate:.2f}", color="black" if rate > 0.5 else "white", **cell)
    return ax


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(6.8, 4), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    ax.set_xlabel(xlabel, **_PLAIN)
    ax.set_ylabel(ylabel, **_PLAIN)
    return ax


def _styles() -> Iterable[dict[str, Any]]:
    for color, marker in zip(cycle(_COLORS[:-1] + _MORE_COLORS), cycle(_MARKERS)):  # no yellow line
        yield {"color": color, "marker": marker, "markersize": 4.5, "linewidth": 1.4}


def _sparse(x: Any) -> int:
    """The step between markers that puts about a dozen on a line."""
    return max(1, len(x) // 12)


def _lines(curves: Curves, ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    for name, curve in _by_name(curves, "curves").items():
        if len(curve) != 2 or np.ndim(curve[0]) != 1 or np.shape(curve[0]) != np.shape(curve[1]):
            raise ValueError(f"the curve {name!r} must have as many y values as x values")
    ax = _axes(ax, xlabel, ylabel)
    styled = zip(curves.values(), _styles(), strict=False)
    handles = [ax.plot(x, y, markevery=_sparse(x), **style)[0] for (x, y), style in styled]
    _legend(ax, handles, list(curves))
    return ax


def _legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    """Beside the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    columns = 1 + (len(names) - 1) // 16
    # Names are set afterwards, since matplotlib may drop one that begins with an underscore.
    legend = ax.legend(handles, ["name"] * len(names), fontsize="small", ncols=columns, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), **_PLAIN)


def _name_columns(ax: Axes, names: Sequence[Any]) -> None:
    texts = [str(name) for name in names]
    crowded = len(texts) * max(map(len, texts)) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(texts)), texts, **_PLAIN, **(slant if crowded else {}))


def _log_x(ax: Axes, values: Any) -> Axes:
    """Use a log scale for values that span decades; with a zero among them, it is linear there."""
    values = check_real(values, "values")
    positive = values[values > 0]
    if len(positive) and positive.max() >= 30 * positive.min():
        if len(positive) == len(values):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())
    return ax


def _histories(solutions: Solutions, x: str) -> dict[str, Array]:
    """For each solution, the rows x, primal, dual and gap, with NaN where there is no bound."""
    check_choice(x, "x", ("iteration", "time"))
    named = {solutions.solver: solutions} if isinstance(solutions, Solution) else solutions
    tables = {}
    for name, solution in _by_name(named, "solutions").items():
        rows = [(getattr(step, x), step.primal, step.dual, step.gap) for step in solution.history]
        table = np.array(rows, dtype=np.float64).reshape(-1, 4).T
        tables[name] = np.where(np.isfinite(table), table, np.nan)
    return tables


def _weights(solution: Solution, view: int) -> Array:
    if not isinstance(solution, Solution):
        raise TypeError(
            f"expected a Solution, as in model.solution_, got {type(solution).__name__}"
        )
    projection = solution.projections[view_position(view, len(solution.projections), None)]
    return np.linalg.norm(projection, axis=1)


def _names(names: Iterable[Any], argument: str, count: int) -> list[str]:
    texts = [str(name) for name in names]
    if len(texts) != count:
        raise ValueError(f"{argument} must have {count} names, got {len(texts)}")
    return texts


def _by_name(series: Any, argument: str) -> Mapping[str, Any]:
    if not isinstance(series, Mapping):
        raise TypeError(f"{argument} must be a dict by name, got {type(series).__name__}")
    if not series:
        raise ValueError(f"{argument} is empty")
    return series
