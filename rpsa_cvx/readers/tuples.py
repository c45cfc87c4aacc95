"""Triplets and pairs from files, as row numbers or as the items' names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import check_choice, first_place
from rpsa_cvx.data.names import find, item_names, n_rows
from rpsa_cvx.data.tables import from_table, item_columns, role_columns
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import to_dense, unpack_views
from rpsa_cvx.readers.cells import is_word, spellings
from rpsa_cvx.readers.options import Layout
from rpsa_cvx.readers.read import Source, as_view, load
from rpsa_cvx.readers.table import INDEX_HEADINGS, Table


def read_triplets(
    source: Source,
    *,
    views: Sequence[int] | None = (0, 1, 1),
    index_base: int | None = None,
    lengths: Sequence[int] | None = None,
    weight: str | int | None = None,
    names_from: Any = None,
    unmatched: str = "error",
    **layout: Any,
) -> Triplets:
    """Read rows (i, j, k), each saying that item i is nearer to j than to k.

    Columns are taken in that order, unless headings such as anchor, near and far give another,
    or ``columns`` names the three.

    Parameters
    ----------
    source, **layout
        As for :func:`read_view`.
    views : three integers, or None
        The views of i, j and k. With ``None`` the file numbers the items through the views, which
        needs ``lengths``.
    index_base : 0 or 1
        The number of the first item: 1 in MATLAB and R. Needed unless the file holds a 0.
    lengths : list of int, optional
        The number of items in each view, to check the indices against.
    weight : heading or position, optional
        The column of weights, such as votes. By default it is the one headed ``weight``, if any.
    names_from : list of views, optional
        Views whose rows have names, so that the file may name its items. Whole numbers count as
        names if all are names, none is 0, and no ``index_base`` is given.
    unmatched : {"error", "drop", "keep"}
        Unless it is ``"error"``, a row that names an unknown item is left out.
    """
    given = views, index_base, lengths, weight, names_from, unmatched
    return _read(Triplets, source, Layout(**layout), *given)


def read_pairs(
    source: Source,
    *,
    views: Sequence[int] | None = (0, 1),
    index_base: int | None = None,
    lengths: Sequence[int] | None = None,
    weight: str | int | None = None,
    names_from: Any = None,
    unmatched: str = "error",
    **layout: Any,
) -> Pairs:
    """Read rows (i, j) of items that should be close. See :func:`read_triplets`."""
    given = views, index_base, lengths, weight, names_from, unmatched
    return _read(Pairs, source, Layout(**layout), *given)


def _read(
    kind: Any,
    source: Source,
    options: Layout,
    views: Sequence[int] | None,
    index_base: int | None,
    lengths: Sequence[int] | None,
    weight: str | int | None,
    names_from: Any,
    unmatched: str,
) -> Any:
    check_choice(index_base, "index_base", (None, 0, 1))
    width = kind._width
    arrays = [] if names_from is None else unpack_views(names_from)[0]
    known = [index.unique() for X in arrays if (index := item_names(X)) is not None]
    table, weights, lines = load(source, options), None, None
    if not isinstance(table, Table):
        if weight is not None:
            raise ValueError(f"weight applies to tables, and {source} is not one")
        rows = np.asarray(to_dense(as_view(table, str(source), options)))
    elif options.items == "columns":
        matrix = table.numbers(indices=True)
        order = isinstance(matrix, pd.DataFrame) and role_columns(list(matrix), width)
        rows = np.asarray(matrix)[:, order or slice(None)]
    else:
        weights = _take_columns(table, width, weight, known)
        may_name = index_base is None and len(table.places) == width
        if may_name and (names := _as_names(table, known)) is not None:
            names["weight"] = 1.0 if weights is None else weights
            return from_table(kind, names, names_from, None, "weight", views, "name", unmatched)
        rows, lines = np.asarray(table.numbers(indices=True)), table.body.index
        lines = lines if table.header else [table.top_line, *lines]
    if rows.shape[1] != width:
        hint = options.other_orientation() if len(rows) == width else ""
        if lines is not None and rows.shape[1] > width:
            hint += "; if the first column numbers the rows, give index_column=True"
            hint += f"; to choose {width} of its columns, give columns={list('ABC')[:width]!r}"
        raise ValueError(f"{source} must have {width} indices in a row, not {rows.shape[1]}{hint}")
    lengths = lengths or [n_rows(X) for X in arrays]
    tuples = _by_row(kind, rows, str(source), lines, views, index_base, lengths)
    return tuples if weights is None else kind(tuples.rows, tuples.views, weights)


def _take_columns(table: Table, width: int, weight: Any, known: list[pd.Index]) -> Any:
    """Leave only the items' columns, in the order of their roles, and return any weights."""
    layout, top = table.layout, table.top
    if weight is None and "weight" in map(str.lower, top):
        weight = "weight"
    weighing = [] if weight is None else [table.position(weight)]
    rest = [c for c in table.places if c not in [*weighing, *map(table.position, layout.drop)]]
    if layout.columns is not None:
        rest = [table.position(column) for column in layout.columns]
    elif len(rest) > width and top[rest[0]].lower() in INDEX_HEADINGS:  # it numbers the rows
        rest, table.header = rest[1:], table.header is not False
    headings = [top[c] for c in rest]
    are_words = all(map(is_word, headings)) and not np.any(_are_among(headings, known))
    if table.header is None and (are_words or role_columns(headings, width)):
        table.header = True
    by_heading = layout.columns is None and table.header
    order = item_columns(headings, width, table.error) if by_heading else None
    table.places = weighing
    weights = np.asarray(table.numbers()).ravel() if weighing else None
    table.places = [rest[c] for c in order] if order else rest
    return weights


def _as_names(table: Table, known: list[pd.Index]) -> pd.DataFrame | None:
    """The cells as names, unless they are row numbers: numbers that include 0, or name no item."""
    values = np.array([table.parse(table.column(c, spelled=False)) for c in table.places])
    are_numbers = np.isfinite(values).all()
    if not known or (are_numbers and 0 in values):
        return None
    names = pd.DataFrame(np.array([spellings(table.column(c)) for c in table.places]).T)
    return None if are_numbers and not _are_among(names.stack().unique(), known).all() else names


def _are_among(names: Any, known: list[pd.Index]) -> Any:
    return np.any([find(pd.Index(names), index) >= 0 for index in known], axis=0)


def _by_row(
    kind: Any, rows: Any, name: str, lines: Any, views: Any, base: int | None, lengths: Any
) -> Any:
    def refuse(bad: Any, fault: str) -> None:
        if bad.any():
            place = f"{first_place(bad)} (counted from 0)"
            if lines is not None:
                place = f" on line {lines[bad.any(axis=1).argmax()]}"
            raise ValueError(f"{name} has index {rows[bad][0]:.15g}{place}{fault}")

    refuse((rows < 0) | (rows % 1 != 0), "; indices are whole numbers, not below 0")
    if base is None and rows.min() > 0:
        raise ValueError(
            f"{name} has no index 0, so it may count from 0 or from 1: give "
            "index_base=1 for MATLAB or R, or index_base=0"
        )
    base = base or 0
    refuse(rows < base, ", so it does not count from 1: give index_base=0")
    if not len(lengths):
        if views is None:
            raise ValueError("views=None numbers the items through the views, so it needs lengths")
        return kind(rows - base, views)
    if views is not None:
        kind(0 * rows[:1], views).indices(lengths)  # do these views exist?
    sizes = np.full(kind._width, sum(lengths)) if views is None else np.take(lengths, views)
    fault = f", but its columns have {sizes.tolist()} items to pick from"
    if not base and rows.min() > 0 and (rows <= sizes).all():
        fault += "; if it counts from 1, give index_base=1"
    refuse(rows - base >= sizes, fault)
    return kind.coerce(rows - base, lengths) if views is None else kind(rows - base, views)
