"""Triplets and pairs from tables, whose columns have headings and whose cells may be names."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import IntArray, check_choice
from rpsa_cvx.data.columns import columns_headed
from rpsa_cvx.data.comparisons import in_order_of
from rpsa_cvx.data.named_array import as_pandas
from rpsa_cvx.data.names import UNMATCHED, check_unique, find, item_names, n_rows
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import unpack_views, view_label, view_position

_ROLES = (
    {"anchor", "query", "head", "reference", "ref", "target", "probe"},
    {"nearer", "near", "closer", "close", "positive", "pos", "winner", "similar", "same", "chosen"},
    {
        "farther",
        "far",
        "further",
        "negative",
        "neg",
        "loser",
        "dissimilar",
        "different",
        "rejected",
    },
)
_LETTERS = (("i", "j", "k"), ("a", "p", "n"), ("q", "p", "n"), ("a", "b", "c"))
_WEIGHTS = ("weight", "weights")


def role_columns(headings: Sequence[Any], width: int = 3) -> list[int] | None:
    """The positions of the anchor, the nearer and the farther item, if the headings tell.

    A heading may have further words, as in ``anchor_id``. Of three columns, two that are known
    settle the third. The two items of a pair have no roles.
    """
    if width != len(_ROLES):
        return None
    lower = [str(heading).strip().lower() for heading in headings]
    for letters in _LETTERS:
        if all(lower.count(letter) == 1 for letter in letters):
            return [lower.index(letter) for letter in letters]
    spaced = (re.sub("(?<=[a-z])(?=[A-Z])", " ", str(heading)) for heading in headings)
    words = [set(re.findall("[a-z]+", heading.lower())) for heading in spaced]
    fits = [[c for c, own in enumerate(words) if own & role] for role in _ROLES]
    if len(headings) == width and sorted(map(len, fits)) == [0, 1, 1]:
        rest = [c for c in range(width) if [c] not in fits]
        fits = [fit or rest for fit in fits]
    columns = [c for fit in fits for c in fit]
    return columns if all(len(fit) == 1 for fit in fits) and len(set(columns)) == width else None


def item_columns(headings: list[Any], width: int, error: Any) -> list[int] | None:
    """:func:`role_columns`, but three headings that neither tell nor count raise ``error``."""
    order = role_columns(headings, width)
    only_count = "".join(str(own).lstrip("VX") for own in headings) in ("012", "123")  # R has V1
    are_words = any(isinstance(own, str) for own in headings) and not only_count
    if order is None and are_words and width == len(_ROLES) == len(headings):
        raise error(
            "has headings that do not say which item is which; head them anchor, nearer and "
            f"farther, or name those three in that order, as in columns={headings}"
        )
    return order


def triplets_from_table(
    table: Any,
    views: Any,
    *,
    columns: Sequence[Any] | None = None,
    weight: Any = None,
    between: Sequence[int | str] | None = None,
    by: str = "auto",
    unmatched: str = "error",
) -> Triplets:
    """Make triplets from a table with one comparison a row.

    Parameters
    ----------
    table : data frame or array
    views : list or dict of arrays of shape (n_v, d_v), or Views
        The views that the table refers to, as they will be given to ``fit``.
    columns : three headings, optional
        Those of the anchor, the nearer and the farther item. By default they are recognised by
        headings such as ``anchor, positive, negative`` or ``head, winner, loser``.
    weight : heading, optional
        The column of weights, such as votes. By default it is one headed ``weight``, if any.
    between : three views, by position or name, optional
        The views of the three items. By default a name is looked up in the one view that has it,
        or if two views have it they are (0, 1, 1); row numbers then count through the views.
    by : {"auto", "name", "row"}
        Whether the cells are identifiers or row numbers. For ``"auto"``, text is an identifier,
        and numbers are whichever they fit as. If they fit as both, they are refused.
    unmatched : {"error", "drop", "keep"}
        Unless it is ``"error"``, a row that names an unknown item is left out.

    Examples
    --------
    >>> shoes = pd.DataFrame({"heel": [1.0, 2.0, 9.0]}, index=["flat", "loafer", "pump"])
    >>> table = pd.DataFrame([{"head": "flat", "loser": "pump", "winner": "loafer", "votes": 3}])
    >>> triplets = triplets_from_table(table, [shoes], weight="votes")
    >>> triplets.rows.tolist(), triplets.weights.tolist()
    ([[0, 1, 2]], [3.0])
    """
    return from_table(Triplets, table, views, columns, weight, between, by, unmatched)


def pairs_from_table(
    table: Any,
    views: Any,
    *,
    columns: Sequence[Any] | None = None,
    weight: Any = None,
    between: Sequence[int | str] | None = None,
    by: str = "auto",
    unmatched: str = "error",
) -> Pairs:
    """Make pairs from a table of two columns, as :func:`triplets_from_table` makes triplets.

    A name that is in two views is by default taken from view 0 in the first column, and from
    view 1 in the second.
    """
    return from_table(Pairs, table, views, columns, weight, between, by, unmatched)


def resolve_table(kind: Any, given: Any, views: Any, unmatched: str = "error") -> Any:
    """Turn a table with headings or names into ``kind``, and count all rows within the views."""
    is_text = isinstance(given, np.ndarray) and given.dtype.kind in "OU" and given.ndim == 2
    if isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple):
        is_text = any(isinstance(cell, str) for cell in given[0])
    is_named = is_text and any(item_names(X) is not None for X in unpack_views(views)[0])
    if is_named or isinstance(as_pandas(given), pd.DataFrame):
        return from_table(kind, given, views, None, None, None, "auto", unmatched)
    return in_order_of(views, given, unmatched)


def from_table(
    kind: Any,
    table: Any,
    views: Any,
    columns: Any,
    weight: Any,
    between: Any,
    by: str,
    unmatched: str,
) -> Any:
    """Make triplets or pairs; see :func:`triplets_from_table`."""
    check_choice(by, "by", ("auto", "name", "row"))
    check_choice(unmatched, "unmatched", UNMATCHED)
    width, noun = kind._width, f"{kind._noun}s"
    cells, weights = _split(pd.DataFrame(as_pandas(table)), columns, weight, width, noun)
    arrays, names = unpack_views(views)
    if between is not None:
        if np.shape(between) != (width,):
            raise ValueError(f"between must be {width} views, got {between!r}")
        between = [view_position(view, len(arrays), names) for view in between]
    if by == "name" or (by == "auto" and _holds_names(cells, arrays, between, noun)):
        rows, places = _look_up(cells, arrays, names, between, noun, unmatched)
        known = (rows >= 0).all(axis=1)
        return kind(rows[known], places[known], None if weights is None else weights[known])
    if between is not None:
        return kind(cells.to_numpy(), between, weights)
    numbered = kind.coerce(cells.to_numpy(), [n_rows(X) for X in arrays])
    return kind(numbered.rows, numbered.views, weights)


def _split(
    table: pd.DataFrame, columns: Any, weight: Any, width: int, noun: str
) -> tuple[pd.DataFrame, Any]:
    """The columns of the items, in the order of their roles, and the weights."""
    if weight is None:
        weight = next((h for h in table.columns if str(h).lower() in _WEIGHTS), None)
    weights = None
    if weight is not None:
        place = _position(table, weight, noun)
        weights = table.iloc[:, place].to_numpy()
    if columns is not None:
        if isinstance(columns, str) or len(columns) != width:
            raise ValueError(f"columns must be {width} headings, got {columns!r}")
        return table.iloc[:, [_position(table, heading, noun) for heading in columns]], weights
    if weight is not None:
        table = table.iloc[:, np.delete(np.arange(table.shape[1]), place)]
    headings = table.columns.tolist()
    order = item_columns(headings, width, lambda fault: ValueError(f"the table {fault}"))
    if order is None and len(headings) != width:
        raise ValueError(
            f"the {noun} have the columns {headings}; say which {width} hold the items with "
            f"{noun}_from_table(table, views, columns=..., weight=...)"
        )
    return table if order is None else table.iloc[:, order], weights


def _position(table: pd.DataFrame, heading: Any, noun: str) -> int:
    headings = table.columns.tolist()
    fits = columns_headed(headings, heading)
    if len(fits) != 1:
        raise ValueError(
            f"the {noun} need one column {heading!r}, but their columns are {headings}"
        )
    return fits[0]


def _holds_names(cells: pd.DataFrame, arrays: list[Any], between: Any, noun: str) -> bool:
    cells = cells.infer_objects()
    if any(dtype.kind not in "biuf" for dtype in cells.dtypes):
        return True
    indexes = [item_names(X) for X in arrays]
    # An integer index without a name is what splitting a frame leaves, and identifies nothing.
    indexes = [
        i if i is not None and (i.name or i.dtype.kind not in "iu") else None for i in indexes
    ]
    fit_as_names, fit_as_rows, agree = True, True, True
    for c in range(cells.shape[1]):
        values = pd.Index(cells.iloc[:, c].unique())
        own = range(len(arrays)) if between is None else [between[c]]
        places = [find(values, i.unique()) for v in own if (i := indexes[v]) is not None]
        fit_as_names &= bool(places) and bool((np.max(places, axis=0) >= 0).all())
        fit_as_rows &= bool((values < sum(n_rows(arrays[v]) for v in own)).all())
        agree &= len(places) == 1 and np.array_equal(places[0], values)
    if fit_as_names and fit_as_rows and not agree:
        raise ValueError(
            f"the numbers in the {noun} could be row numbers or identifiers; say "
            f"which with {noun}_from_table(table, views, by='name') or by='row'"
        )
    return fit_as_names and not fit_as_rows


def _look_up(
    cells: pd.DataFrame, arrays: list[Any], names: Any, between: Any, noun: str, unmatched: str
) -> tuple[IntArray, IntArray]:
    """The row and the view of each cell, with the row -1 for an unknown name."""
    indexes = {v: index for v, X in enumerate(arrays) if (index := item_names(X)) is not None}
    for v in between or ([] if indexes else [0]):
        if v not in indexes:
            raise ValueError(
                f"the {noun} name their items, but the rows of {view_label(v, names)} have no "
                "names; give it as a data frame with the identifiers as its index"
            )
    candidates = list(indexes) if between is None else sorted(set(between))
    for v in candidates:
        check_unique(indexes[v], view_label(v, names))
    columns = [pd.Index(cells.iloc[:, c]) for c in range(cells.shape[1])]
    found = np.stack([[find(column, indexes[v]) for column in columns] for v in candidates]).T
    if between is None and ((found >= 0).sum(axis=2) > 1).any():
        if len(arrays) != 2:
            raise ValueError(
                f"several views have the items that the {noun} name; say which are meant with "
                f"{noun}_from_table(table, views, between=...)"
            )
        between = [0, 1, 1][: len(columns)]
    choice = found.argmax(axis=2)
    if between is not None:
        choice[:] = [candidates.index(v) for v in between]
    rows = np.take_along_axis(found, choice[..., None], axis=2)[..., 0]
    if unmatched == "error" and (rows < 0).any():
        row, c = np.argwhere(rows < 0)[0]
        owner = "no view has" if between is None else f"{view_label(between[c], names)} lacks"
        raise ValueError(
            f"row {row} of the {noun} names the item {columns[c].tolist()[row]!r}, which {owner}; "
            f"unmatched='drop' leaves such {noun} out"
        )
    return rows, np.array(candidates)[choice]
