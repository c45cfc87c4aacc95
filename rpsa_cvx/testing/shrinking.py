"""Greedy shrinking: take any step that makes a draft simpler and leaves the solver wrong."""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any

import numpy as np

from rpsa_cvx.testing.drafts import Draft

_SIMPLE = (0, 1, -1, 2, -2, 3, -3, 0.5, 0.1)
_WEIGHTS = (1, 2, 0, 3, 0.5, 5, 10, 0.1)
# The numbers that may change, and the values to try for them, the simplest first.
_NUMBERS = {
    **dict.fromkeys(("weights", "pair_weights", "margin", "gamma1", "gamma2"), _WEIGHTS),
    **dict.fromkeys(("lambda1", "lambda2", "Y"), _SIMPLE),
}
_TABLES = {"comparisons": ("weights", "margin"), "pairs": ("pair_weights",)}


def shrink(draft: Draft, still_fails: Callable[[Draft], bool]) -> None:
    """Offer ever simpler drafts to ``still_fails``, until it takes none."""
    steps = _fewer_statements, _fewer_views, _fewer_columns, _fewer_items, _simpler_numbers
    before = None
    while draft is not before:
        before = draft
        for step in steps:
            while simpler := next(filter(still_fails, step(draft)), None):
                draft = simpler


def _cuts(count: int) -> Iterator[Any]:
    """Masks that leave out everything, then each half, each quarter, and so on."""
    size = 2 * count
    while size > 1:
        size = (size + 1) // 2
        for first in range(0, count, size):
            yield np.arange(count) // size != first // size


def _fewer_statements(draft: Draft) -> Iterator[Draft]:
    for name, columns in _TABLES.items():
        for kept in _cuts(len(draft.get(name, ()))):
            smaller = draft | {key: draft[key][kept] for key in (name, *columns)}
            yield _keeping(smaller, views=np.isin(range(len(draft["views"])), _touched(smaller)))


def _fewer_views(draft: Draft) -> Iterator[Draft]:
    views = draft["views"]
    for kept in _cuts(len(views)):
        yield _keeping(draft, views=kept)
    if draft.get("coupling") == "difference":  # which holds on to both views
        yield draft | {"coupling": "concatenation"}
    if "comparisons" in draft and "prior" not in draft:  # the items stay, in a neighbour's view
        for v in range(len(views) - 1):
            if views[v].shape[1] == views[v + 1].shape[1]:
                yield draft | {"views": [*views[:v], np.vstack(views[v : v + 2]), *views[v + 2 :]]}


def _fewer_columns(draft: Draft) -> Iterator[Draft]:
    owners = _owners(draft, axis=1)
    for v, X in enumerate(draft["views"]):
        for kept in filter(np.any, _cuts(X.shape[1])):
            columns = owners != v
            columns[owners == v] = kept
            yield _keeping(draft, columns=columns)
    if np.ndim(draft.get("Y", 0)) == 2:
        yield from (draft | {"Y": draft["Y"][:, kept]} for kept in _cuts(draft["Y"].shape[1]))


def _fewer_items(draft: Draft) -> Iterator[Draft]:
    owners = _owners(draft, axis=0)
    if "Y" in draft:
        for kept in _cuts(len(draft["Y"])):
            rows = {name: draft[name][kept] for name in ("Y", "weights") if name in draft}
            yield draft | rows | {"views": [X[kept] for X in draft["views"]]}
        return
    unused = np.setdiff1d(np.arange(len(owners)), _used(draft))
    spare = np.arange(len(owners)) if "labels" in draft else unused
    for kept in _cuts(len(spare)):
        yield _keeping(draft, items=~np.isin(np.arange(len(owners)), spare[~kept]))
    if "labels" in draft:
        return
    statements = [set(row) for name in _TABLES for row in draft[name]]
    for item, other in permutations(
        _used(draft), 2
    ):  # one stands in for another that it never meets
        if owners[item] == owners[other] and not any({item, other} <= s for s in statements):
            tables = {name: np.where(draft[name] == item, other, draft[name]) for name in _TABLES}
            yield _keeping(draft | tables, items=np.arange(len(owners)) != item)


def _simpler_numbers(draft: Draft) -> Iterator[Draft]:
    views = draft["views"]
    if draft.get("sparse"):
        yield draft | {"sparse": False}
    for v, X in enumerate(views):
        for simpler in _simpler(X, _SIMPLE):
            yield draft | {"views": [*views[:v], simpler, *views[v + 1 :]]}
    for name, values in _NUMBERS.items():
        if name in draft and not (name == "Y" and draft["Y"].ndim == 1):
            yield from (draft | {name: simpler[()]} for simpler in _simpler(draft[name], values))
    if "prior" in draft:
        for upper in _simpler(np.triu(draft["prior"]), _SIMPLE):
            yield draft | {"prior": np.triu(upper) + np.triu(upper, 1).T}


def _simpler(given: Any, values: tuple[float, ...]) -> Iterator[Any]:
    """Each step rounds the array, or moves entries forward in ``values``, so the steps must end."""
    array = np.array(given, dtype=float)
    is_simple = np.isin(array, values)
    rounded = (np.where(is_simple, array, array.round(digits)) for digits in range(4))
    yield from (a for a in (np.full_like(array, values[0]), *rounded) if (a != array).any())
    for place, entry in np.ndenumerate(array):
        for value in values[: values.index(entry) if is_simple[place] else None]:
            changed = array.copy()
            changed[place] = value
            yield changed


def _keeping(draft: Draft, views: Any = None, items: Any = None, columns: Any = None) -> Draft:
    """The draft with only these views, items or columns, and the statements that then remain."""
    rows_of, columns_of = _owners(draft, axis=0), _owners(draft, axis=1)
    views = np.ones(len(draft["views"]), bool) if views is None else views
    items = views[rows_of] if items is None else items
    columns = views[columns_of] if columns is None else columns
    kept: Draft = {name: draft[name][items] for name in ("y", "labels") if name in draft}
    kept["views"] = [
        draft["views"][v][items[rows_of == v]][:, columns[columns_of == v]]
        for v in np.flatnonzero(views)
    ]
    if "prior" in draft:
        kept["prior"] = draft["prior"][columns][:, columns]
    if np.ndim(draft.get("weights", 0)) == 2:
        kept["weights"] = draft["weights"][:, views]
    for name in _TABLES.keys() & draft.keys():
        whole = items[draft[name]].all(axis=1)
        kept |= {key: draft[key][whole] for key in _TABLES[name]}
        kept[name] = (np.cumsum(items) - 1)[draft[name][whole]]
    return draft | kept


def _owners(draft: Draft, axis: int) -> Any:
    """The view of each item, or of each column."""
    return np.repeat(np.arange(len(draft["views"])), [X.shape[axis] for X in draft["views"]])


def _used(draft: Draft) -> Any:
    return np.unique(np.concatenate([draft[name].ravel() for name in _TABLES if name in draft]))


def _touched(draft: Draft) -> Any:
    return _owners(draft, axis=0)[... if "labels" in draft else _used(draft)]
