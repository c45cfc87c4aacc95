"""Columns by heading: the features of a view, and the classes of one-hot labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import warn
from rpsa_cvx.data.named_array import as_pandas
from rpsa_cvx.data.names import find

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[dD]|Unnamed: 0")
_ITEM_WORDS = {"sample", "subject", "patient", "participant", "specimen", "barcode", "identifier"}


def is_identifier(heading: Any) -> bool:
    """Whether a heading, such as ``sample_id`` or ``Patient``, says that its column names items."""
    if not isinstance(heading, str):
        return False
    return heading.lower() in _ITEM_WORDS or _IDENTIFIER.fullmatch(heading) is not None


def column_names(X: Any) -> tuple[str, ...] | None:
    """The headings of a table, as text."""
    columns = getattr(X, "columns", None)
    return None if columns is None else tuple(map(str, columns))


def columns_headed(headings: Sequence[Any], wanted: Any) -> list[int]:
    """The positions of a heading: as it is spelled or, failing that, in any letter case."""
    exact = [c for c, own in enumerate(headings) if own == wanted]
    wanted = str(wanted).strip().casefold()
    return exact or [c for c, own in enumerate(headings) if str(own).casefold() == wanted]


def learnt_columns(X: Any, learnt: Sequence[str] | None, name: str) -> Any:
    """Pick from a table the columns that a model was fitted on, in the order that it knows."""
    columns = column_names(X)
    if not (columns and learnt) or columns == tuple(learnt) or np.ndim(X) != 2:
        return X
    if isinstance(X.columns, pd.RangeIndex) and len(columns) != len(learnt):
        return X  # pandas' own numbers name nothing, so this is a view of the wrong width
    given = pd.Index(columns)
    if missing := [column for column in learnt if column not in given]:
        raise ValueError(
            f"{name} has no column {missing[0]!r}, which was learnt; its columns begin with "
            f"{columns[0]!r}"
        )
    wanted = np.flatnonzero(given.isin(learnt))
    if len(set(learnt)) < len(learnt) or len(wanted) > len(learnt):
        raise ValueError(
            f"{name} cannot be matched by heading, since a heading is repeated; give its columns "
            "in the order that was learnt"
        )
    table = as_pandas(X)
    table = table if hasattr(table, "iloc") else pd.DataFrame(np.asarray(table))
    return table.iloc[:, wanted[given[wanted].get_indexer(learnt)]]


def without_labels(X: Any, y: Any, name: str) -> Any:
    """Drop the columns of a table that repeat its index or the labels ``y`` of its rows."""
    table = as_pandas(X)
    if not isinstance(table, pd.DataFrame):
        return X
    known = {heading: table.index.get_level_values(level) for level, heading in _levels(table)}
    known |= _headed_columns(y)
    dropped = [
        c
        for c, (heading, column) in enumerate(table.items())
        if heading in known and _same_values(column, known[heading])
    ]
    if not dropped or len(dropped) == table.shape[1]:  # a view of the labels alone is meant
        return X
    warn(
        f"column {table.columns[dropped[0]]!r} of {name} holds the labels or the identifiers, "
        "so it is not used as a feature"
    )
    return table.iloc[:, np.delete(np.arange(table.shape[1]), dropped)]


def _levels(table: pd.DataFrame) -> list[tuple[int, str]]:
    return [(n, heading) for n, heading in enumerate(table.index.names) if isinstance(heading, str)]


def _headed_columns(y: Any) -> dict[Any, Any]:
    if isinstance(y, pd.Series):
        y = y.to_frame()
    headings = getattr(y, "columns", None)
    if headings is None:
        return {}
    values = np.asarray(y).reshape(len(y), -1).T
    return {h: column for h, column in zip(headings, values, strict=False) if isinstance(h, str)}


def _same_values(column: pd.Series, values: Any) -> bool:
    """Whether a column holds these values, in any order, since labels may be shuffled."""
    own, other = column.value_counts(), pd.Series(values).value_counts()
    if len(column) == len(values):
        return own.to_dict() == other.to_dict()
    return own.index.isin(other.index).all() or other.index.isin(own.index).all()  # items differ


def check_no_identifier(X: Any, name: str) -> None:
    """Refuse a column of distinct whole numbers whose heading says that it names the items."""
    table = as_pandas(X)
    if not isinstance(table, pd.DataFrame):
        return
    for heading, column in table.loc[:, list(map(is_identifier, table.columns))].items():
        if column.dtype.kind in "iuf" and column.is_unique and not (column % 1).any():
            raise ValueError(
                f"column {heading!r} of {name} looks like an identifier: match rows by it with "
                f"set_index({heading!r}), drop it or, if it is a feature, rename it"
            )


def same_label_columns(given: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """Give tables of one-hot labels the same columns. A class that one lacks is all zeros."""
    tables = {n: as_pandas(y) for n, y in enumerate(given) if _has_class_names(y)}
    if not tables:
        return list(given)
    (first, reference), *others = tables.items()
    classes = reference.columns
    for n, table in others:
        if table.columns.equals(reference.columns):
            continue
        if not (table.columns.is_unique and classes.is_unique):
            raise ValueError(f"{names[first]} and {names[n]} cannot be matched: a heading repeats")
        if not (known := find(table.columns, classes) >= 0).any():
            raise ValueError(
                f"{names[first]} and {names[n]} share no heading (they begin with {classes[0]!r} "
                f"and {table.columns[0]!r}); to match their classes by position, pass arrays"
            )
        classes = classes.append(table.columns[~known])
    result = list(given)
    for n in tables:
        if not tables[n].columns.equals(classes):
            result[n] = np.zeros((len(tables[n]), len(classes)))
            result[n][:, find(tables[n].columns, classes)] = tables[n].to_numpy(dtype=float)
    return result


def _has_class_names(y: Any) -> bool:
    columns = getattr(y, "columns", None)
    if not isinstance(columns, pd.Index) or y.ndim != 2 or len(columns) < 2:
        return False
    return not isinstance(columns, pd.RangeIndex)
