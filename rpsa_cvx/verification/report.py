"""What ``verify`` returns, as objects, as a table and as plain data."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from html import escape
from math import isfinite
from textwrap import fill
from typing import Any

import pandas as pd

_ROWS = (
    "objective",
    "gap",
    "distance",
    "radius",
    "smallest_eigenvalue",
    "primal_infeasibility",
    "dual_infeasibility",
    "stationarity",
    "slackness",
    "spectral_slackness",
    "time",
)
_FORMATS = {"objective": ".8g", "time": ".3f"}


@dataclass(frozen=True)
class Verdict:
    """The findings on one answer. A figure that does not apply is ``None``.

    Attributes
    ----------
    failures : dict
        Each condition that broke, with a sentence on how.
    skipped : str or None
        Why the solver refused the problem's size.
    objective, gap : float
        The gap is against the answer's own multipliers if it has feasible ones, which
        ``own_multipliers`` says, and otherwise against the reference's.
    distance : float
        Of A, or of LCFS's embedding Z, from the reference's, over the norm of the latter.
    radius : float
        The bound that the gap proves on the relative distance to the optimum itself.
    primal_infeasibility, dual_infeasibility, stationarity, slackness, spectral_slackness : float
        The relative KKT residuals.
    time : float
        Seconds, if ``verify`` ran the solver.
    error : Exception or None
        What the solver raised.
    diagnosis : tuple of str
        For a wrong answer, its likely cause and where its gap lies. It is worked out when first
        asked for, by solving some nearby problems.
    """

    name: str
    failures: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None
    objective: float | None = None
    gap: float | None = None
    distance: float | None = None
    radius: float | None = None
    smallest_eigenvalue: float | None = None
    primal_infeasibility: float | None = None
    dual_infeasibility: float | None = None
    stationarity: float | None = None
    slackness: float | None = None
    spectral_slackness: float | None = None
    own_multipliers: bool = False
    time: float | None = None
    error: Exception | None = None
    _case: Any = field(default=None, repr=False, compare=False)

    @cached_property
    def diagnosis(self) -> tuple[str, ...]:
        return self._case.diagnose() if self._case else ()

    @property
    def ok(self) -> bool:
        """Whether the answer was judged, and broke no condition."""
        return self.status == "ok"

    @property
    def status(self) -> str:
        """``"ok"``, ``"failed"`` or ``"skipped"``."""
        return "failed" if self.failures else "ok" if self.skipped is None else "skipped"


@dataclass(frozen=True, repr=False)
class Report:
    """The verdicts on one or more answers to a problem. Its truth value is ``ok``.

    Attributes
    ----------
    verdicts : dict of Verdict by name
    reference : str
        The solver whose answer the distances are measured from.
    reference_gap : float
    notes : tuple of str
        Whatever limits the report, such as a reference that is not the oracle's.
    """

    problem: str
    tol: float
    max_distance: float
    reference: str
    reference_gap: float
    notes: tuple[str, ...]
    verdicts: dict[str, Verdict]

    @property
    def ok(self) -> bool:
        """Whether an answer passed and none failed."""
        statuses = {verdict.status for verdict in self.verdicts.values()}
        return "ok" in statuses and "failed" not in statuses

    @property
    def failed(self) -> list[str]:
        """The conditions that any answer broke."""
        return list(dict.fromkeys(c for v in self.verdicts.values() for c in v.failures))

    def to_frame(self) -> pd.DataFrame:
        """The figures, with one row per answer."""
        rows = {name: [getattr(v, row) for row in _ROWS] for name, v in self.verdicts.items()}
        frame = pd.DataFrame.from_dict(rows, orient="index", columns=_ROWS, dtype=float)
        frame.insert(0, "status", [verdict.status for verdict in self.verdicts.values()])
        return frame

    def to_dict(self) -> dict[str, Any]:
        """Plain data for strict JSON, in which a figure that is not finite is ``None``."""
        verdicts = {
            name: {
                "status": verdict.status,
                **_plain(verdict, without=("name", "error", "_case")),
                "diagnosis": list(verdict.diagnosis),
            }
            for name, verdict in self.verdicts.items()
        }
        return {"ok": self.ok, **_plain(self), "notes": list(self.notes), "verdicts": verdicts}

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        remarks = [fill(remark, 100, subsequent_indent="    ") for remark in self._remarks()]
        return "\n".join([*self._heading(), "", self._table().to_string(), "", *remarks])

    def _repr_html_(self) -> str:
        above, below = (
            "".join(f"<p>{escape(line)}</p>" for line in lines)
            for lines in (self._heading(), self._remarks())
        )
        table = self._table().to_html(escape=True, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'

    def _heading(self) -> list[str]:
        return [self.problem, f"Reference: {self.reference}, at a gap of {self.reference_gap:.1e}"]

    def _table(self) -> pd.DataFrame:
        figures = self.to_frame()
        rows = {"status": list(figures.pop("status"))}
        for name, values in figures.dropna(axis=1, how="all").items():
            label = "time (s)" if name == "time" else name.replace("_", " ")
            style = _FORMATS.get(name, ".1e")
            rows[label] = ["-" if pd.isna(value) else format(value, style) for value in values]
        return pd.DataFrame.from_dict(rows, orient="index", columns=figures.index)

    def _remarks(self) -> list[str]:
        remarks = list(self.notes)
        for name, verdict in self.verdicts.items():
            remarks += [f"{name} fails {what}: {how}." for what, how in verdict.failures.items()]
            if verdict.diagnosis:
                remarks.append(f"Diagnosis of {name}: {' '.join(verdict.diagnosis)}")
            if verdict.skipped is not None:
                remarks.append(f"{name} was skipped: {verdict.skipped}.")
        limits = f"tol={self.tol:.3g} and max_distance={self.max_distance:.3g}"
        return [*remarks, f"{'OK' if self.ok else 'NOT OK'} at {limits}."]


def diagnosed_by(report: Report, larger: Report) -> Report:
    """A report on one answer, whose cause is sought in the same solver's larger failure.

    On a problem of one or two numbers, nearly any mistake could explain any answer.
    """
    (verdict,), (other,) = report.verdicts.values(), larger.verdicts.values()
    if verdict is other or verdict._case is None or other._case is None or other._case.is_optimal:
        return report
    case = replace(verdict._case, larger=other._case)
    return replace(report, verdicts={verdict.name: replace(verdict, _case=case)})


def _plain(record: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
    values = {f.name: getattr(record, f.name) for f in fields(record) if f.name not in without}
    return {
        name: None if isinstance(value, float) and not isfinite(value) else value
        for name, value in values.items()
    }
