"""What a protocol returns: tables, figures, and a record of how they were made."""

import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from rpsa_cvx._utils.records import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = dict[str, dict[str, float]]


class Panel(NamedTuple):
    """One call of a function of :mod:`rpsa_cvx.plots`, and the title above it."""

    plot: str
    title: str
    arguments: dict[str, Any]


@dataclass(eq=False, repr=False)
class Result:
    """One run of a protocol. Printing it shows the tables.

    Attributes
    ----------
    protocol : str
    arguments : dict
        The seed and the protocol's other arguments.
    data : dict
        Its name, credit, shapes and SHA-256.
    versions : dict
    conventions : dict
        How the scores are defined.
    tables : dict
        ``tables[title][row][column]``; ``pandas.DataFrame(table).T`` is a data frame.
    notes : list of str
    splits : list of dict
        The training and test rows, and the validation folds within the training rows.
    choices : list of dict
        For each method and split, the candidates' validation scores and the one chosen.
    fits : list of dict
        Every fit that was tested: its settings, its scores, its bounds and its gap.
    panels : dict
        What each figure draws.
    """

    protocol: str
    arguments: dict[str, Any]
    data: dict[str, Any]
    versions: dict[str, str]
    conventions: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    splits: list[dict[str, Any]] = field(default_factory=list)
    choices: list[dict[str, Any]] = field(default_factory=list)
    fits: list[dict[str, Any]] = field(default_factory=list)
    panels: dict[str, list[Panel]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The record, in JSON's types."""
        record = {part.name: getattr(self, part.name) for part in fields(self)}
        record["panels"] = {
            name: [_with_histories(panel) for panel in panels]
            for name, panels in self.panels.items()
        }
        return plain(record)

    def figures(self) -> dict[str, "Figure"]:
        """Draw the figures, by name."""
        from matplotlib.figure import Figure  # here, so that workers need not load matplotlib

        from rpsa_cvx import plots

        figures = {}
        for name, panels in self.panels.items():
            figure = Figure(figsize=(2 + 5 * len(panels), 3.8), layout="constrained")
            for place, (plot, title, arguments) in enumerate(panels, 1):
                ax = getattr(plots, plot)(**arguments, ax=figure.add_subplot(1, len(panels), place))
                ax.set_title(title, parse_math=False, fontsize="medium")
            figures[name] = figure
        return figures

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write ``PROTOCOL.txt``, ``PROTOCOL.json`` and ``PROTOCOL-FIGURE.png``; list them."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [Path(folder, f"{self.protocol}.{suffix}") for suffix in ("txt", "json")]
        paths[0].write_text(f"{self}\n", encoding="utf-8")
        paths[1].write_text(json.dumps(self.to_dict()) + "\n", encoding="utf-8")
        for name, figure in self.figures().items():
            paths.append(Path(folder, f"{self.protocol}-{name}.png"))
            figure.savefig(paths[-1], dpi=80)
        return paths

    def __str__(self) -> str:
        parts = [f"{self.protocol} on {self.data['name']} ({self.data['credit']})"]
        for title, table in self.tables.items():
            frame = pd.DataFrame(list(table.values()), index=list(table))
            parts.append(f"{title}\n{frame.to_string(float_format='{:.4f}'.format, na_rep='-')}")
        return "\n\n".join([*parts, "\n".join(self.notes + self._certificates())])

    def __repr__(self) -> str:
        return f"Result({self.protocol} on {self.data['name']}: {'; '.join(self.tables)})"

    def _certificates(self) -> list[str]:
        solves = [fit for fit in self.fits if "gap" in fit]
        if not solves:
            return []
        return [
            f"{sum(fit['converged'] for fit in solves)} of {len(solves)} solves reached their "
            f"tolerance. The largest gap is {max(fit['gap'] for fit in solves):.1e}."
        ]


def _with_histories(panel: Panel) -> Panel:
    """A panel that draws solutions is recorded by their histories."""
    if "solutions" not in panel.arguments:
        return panel
    histories = {name: s.history for name, s in panel.arguments["solutions"].items()}
    return panel._replace(arguments=panel.arguments | {"solutions": histories})
