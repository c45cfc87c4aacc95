"""Triplets and pairs from files, as row numbers or as the items' names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import check_choice, first_place
from rpsa_cvx.data.names import find, item_names, n_rows
from rpsa_cvx.data.tables import from_table, item_columns, role_columns
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import to_dense, unpack_views
from rpsa_cvx.readers import text
from rpsa_cvx.readers.options import Layout, option
from rpsa_cvx.readers.read import Source, as_view, load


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
    return _read_tuples(
        Triplets,
        source,
        Layout(**layout),
        views,
        index_base,
        lengths,
        weight,
        names_from,
        unmatched,
    )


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
    return _read_tuples(
        Pairs, source, Layout(**layout), views, index_base, lengths, weight, names_from, unmatched
    )


def _read_tuples(
    kind: Any,
    source: Source,
    layout: Layout,
    views: Sequence[int] | None,
    index_base: int | None,
    lengths: Sequence[int] | None,
    weight: str | int | None,
    names_from: Any,
    unmatched: str,
) -> Any:
    check_choice(index_base, "index_base", (None, 0, 1))
    name, chosen = str(source), layout.columns
    content, weights = load(source, replace(layout, columns=None), ragged=True), None
    if not isinstance(content, text.Table):
        if weight is not None or chosen is not None:
            raise ValueError(f"columns and weight apply to tables, and {name} is not one")
        rows = np.asarray(to_dense(as_view(content, name, layout)))
        return _by_row(kind, rows, name, None, layout, views, index_base, lengths)

    if layout.items == "rows":
        weights = _take_columns(content, kind._width, chosen, weight)
    if names_from is not None:
        lengths = lengths or [n_rows(X) for X in unpack_views(names_from)[0]]
        if index_base is None and (cells := _as_names(content, names_from, views)) is not None:
            cells = cells.assign(weight=1.0 if weights is None else weights)
            return from_table(
                kind, cells, names_from, range(kind._width), "weight", views, "name", unmatched
            )
    rows = np.asarray(content.numbers(indices=True))
    if layout.items == "columns" and (order := role_columns(content.index or (), kind._width)):
        rows = rows[:, order]
    tuples = _by_row(kind, rows, name, content, layout, views, index_base, lengths)
    return tuples if weights is None else kind(tuples.rows, tuples.views, weights)


def _take_columns(table: text.Table, width: int, chosen: Any, weight: Any) -> Any:
    """Leave only the items' columns, in the order of their roles, and return any weights."""
    places = None if chosen is None else [table.position(column) for column in chosen]
    headings = table.cells[0].tolist()
    if weight is None and "weight" in map(str.lower, headings):
        weight = "weight"
    weights, rest = None, list(range(len(headings)))
    if weight is not None:
        rest.remove(place := table.position(weight))
    if places is None and role_columns([headings[c] for c in rest], width):
        table.layout = replace(table.layout, header=table.layout.header is not False)
    has_header = table.layout.header or (
        table.layout.header is None and table.has_words(0) and not table.has_words(-1)
    )
    if weight is not None:
        alone = replace(table.layout, header=bool(has_header), index_column=False)
        weights = np.asarray(
            replace(table, cells=table.cells[:, [place]], layout=alone).numbers()
        ).ravel()
    if (
        places is None
        and has_header
        and (order := item_columns([headings[c] for c in rest], width))
    ):
        places = [rest[c] for c in order]
    if places is not None and table.layout.index_column is None:
        table.layout = replace(table.layout, index_column=False)
    table.cells = table.cells[:, places or rest]
    return weights


def _as_names(table: text.Table, names_from: Any, views: Any) -> pd.DataFrame | None:
    """The cells as names, unless they are row numbers: numbers that include 0, or name no item."""
    arrays = unpack_views(names_from)[0]
    known = [index.unique() for X in arrays if (index := item_names(X)) is not None]
    cells = pd.DataFrame(table.cells.astype(object))

    def are_known(values: Any) -> Any:
        return np.any([find(pd.Index(values), index) >= 0 for index in known], axis=0)

    header = table.layout.header
    if header is None:
        header = table.has_words(0) and not np.any(are_known(cells.iloc[0]))
    values = pd.unique(cells.iloc[int(header) :].to_numpy().ravel())
    numbers = pd.to_numeric(values, errors="coerce")
    if np.isfinite(numbers).all() and (0 in numbers or not np.all(are_known(values))):
        return None
    return cells.iloc[int(header) :]


def _by_row(
    kind: Any,
    rows: Any,
    name: str,
    table: text.Table | None,
    layout: Layout,
    views: Sequence[int] | None,
    index_base: int | None,
    lengths: Sequence[int] | None,
) -> Any:
    width = kind._width
    if rows.shape[1] != width:
        hint = (
            layout.other_orientation() if len(rows) == width and not (table and table.names) else ""
        )
        if table and rows.shape[1] == width + 1:
            hint += f"; if the first column numbers the rows, give {option('index_column', True)}"
        if table and rows.shape[1] > width:
            hint += f"; to choose {width} of its columns, give {option('columns', 'A,B,...')}"
        raise ValueError(f"{name} must have {width} indices in a row, not {rows.shape[1]}{hint}")

    def refuse(bad: Any, fault: str) -> None:
        if bad.any():
            place = f"{first_place(bad)} (counted from 0)"
            if table and layout.items == "rows":
                place = f" on line {table.lines[np.argmax(bad.any(axis=1))]}"
            raise ValueError(f"{name} has index {rows[bad][0]:.15g}{place}{fault}")

    refuse((rows < 0) | (rows % 1 != 0), "; indices are whole numbers, not below 0")
    if index_base is None and rows.min() > 0:
        raise ValueError(
            f"{name} has no index 0, so it may count from 0 or from 1: give "
            f"{option('index_base', 1)} for MATLAB or R, or {option('index_base', 0)}"
        )
    base = index_base or 0
    refuse(rows < base, f", so it does not count from 1: give {option('index_base', 0)}")
    if lengths is None:
        if views is None:
            raise ValueError("views=None numbers the items through the views, so it needs lengths")
        return kind(rows - base, views)
    if views is not None:
        kind(np.zeros((1, width)), views).indices(lengths)  # do these views exist?
    sizes = np.full(width, sum(lengths)) if views is None else np.take(lengths, views)
    hint = ""
    if not base and rows.min() > 0 and (rows <= sizes).all():
        hint = f"; if it counts from 1, give {option('index_base', 1)}"
    refuse(
        rows - base >= sizes, f", but its columns have {sizes.tolist()} items to pick from{hint}"
    )
    return kind.coerce(rows - base, lengths) if views is None else kind(rows - base, views)
