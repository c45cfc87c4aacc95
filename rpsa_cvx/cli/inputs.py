"""Reading the files that a command names, each with its own layout."""

import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rpsa_cvx import readers
from rpsa_cvx.cli import console
from rpsa_cvx.cli.file_options import Layouts
from rpsa_cvx.readers.read import read_item_names, split_source

# How the readers spell an option, as in "header=True (--header)".
_ADVICE = re.compile(r"\b\w+=\S+ \((--[\w-]+(?: [^\s()]+)?)\)")
_DIALECT = {"delimiter", "decimal", "encoding"}
_TABLE = {*_DIALECT, "items", "header", "index_column", "skip_rows"}
# Which options without --for reach each kind of file. No count would show that a list of
# triplets had lost a line to a header or title that only the features have.
_SHARED = {
    "features": _TABLE,
    "labels": {*_TABLE, "column"},
    "indices": {*_DIALECT, "items", "index_column", "index_base"},
    "answer": _DIALECT,
}
_ONLY = {"column": "labels", "index_base": "indices"}


class Inputs:
    """A command's input files. Errors give advice that can be added to the command as it is."""

    def __init__(self, layouts: Layouts, *sources: str | None) -> None:
        self.layouts = layouts
        self.sources = [source for source in sources if source is not None]
        for target in layouts.own:
            if not any(_names(target, source) for source in self.sources):
                raise ValueError(f"--for {target} names none of {', '.join(self.sources)}")

    @property
    def paths(self) -> list[Path]:
        """The files, without the names of variables."""
        return [split_source(source)[0] for source in self.sources]

    def labelled_views(
        self, views: Sequence[str], labels: Sequence[str] = (), as_text: bool = False
    ) -> tuple[list[Any], Any]:
        """Return the views, and ``y``: none, one set of labels, or a list with one per view."""
        features = [(source, X) for source in views for X in self._views(source)]
        if len(labels) not in (0, 1, len(features)):
            raise ValueError(
                f"give --labels once, or once for each of the {len(features)} views, not "
                f"{len(labels)} times"
            )
        groups = [features] if len(labels) == 1 else [[view] for view in features]
        y = [self._labels(s, group, as_text) for s, group in zip(labels, groups, strict=False)]
        for source, X in features:
            console.progress(f"{source}: {X.shape[0]:,} items, {X.shape[1]:,} features")
        return [X for _, X in features], y[0] if len(y) == 1 else y or None

    def item_names(self, source: str | None, count: int) -> Sequence[Any]:
        """What a file of features calls its items; failing that, their rows counted from 0."""
        return (source and self.read(read_item_names, source, "features")) or range(count)

    def triplets(self, source: str, positions: str | None, views: list[Any]) -> Any:
        """Read triplets, checked against the views that ``--triplet-views`` names."""
        roles = _roles(positions, "--triplet-views", (0, 1, 1), len(views))
        return self._indices(readers.read_triplets, source, roles, views, "triplets")

    def pairs(self, source: str, positions: str | None, views: list[Any]) -> Any:
        """Read pairs, checked against the views that ``--pair-views`` names."""
        roles = _roles(positions, "--pair-views", (0, 1), len(views))
        return self._indices(readers.read_pairs, source, roles, views, "pairs")

    def read(self, reader: Callable[..., Any], source: str, kind: str, **arguments: Any) -> Any:
        """Call a reader with the layout of this file."""
        layout = {key: value for key, value in self.layouts.shared.items() if key in _SHARED[kind]}
        for target, own in self.layouts.own.items():
            if _names(target, source):
                layout |= {key: value for key, value in own.items() if _ONLY.get(key, kind) == kind}
        try:
            return reader(source, **layout, **arguments)
        except ValueError as error:
            scope = f"--for {shlex.quote(source)}"
            error.args = (_ADVICE.sub(lambda advice: f"{scope} {advice[1]}", str(error)),)
            raise

    def _views(self, source: str, n_items: int | None = None) -> list[Any]:
        return self.read(readers.read_views, source, "features", n_items=n_items, paired=False)

    def _labels(self, source: str, views: list[Any], as_text: bool) -> Any:
        """Read these views' labels. If counts differ, the likeliest culprit gets the error."""
        read = partial(self.read, readers.read_labels, source, "labels", as_text=as_text)
        shapes = [X.shape for _, X in views]
        try:
            y = read(n_items=min(shapes)[0])
        except ValueError:
            y = read()
        shapes.append(y.shape)

        def support(n: int) -> tuple[int, ...]:  # a line too many is likelier than one too few
            return sum(n in shape for shape in shapes), sum(n == shape[0] for shape in shapes), -n

        n_items = max({n for shape in shapes for n in shape}, key=support)
        for name, X in views:
            if X.shape[0] != n_items:
                self._views(name, n_items)
        return y if len(y) == n_items else read(n_items=n_items)

    def _indices(self, reader: Any, source: str, roles: Any, views: list[Any], noun: str) -> Any:
        lengths, widths = zip(*(X.shape for X in views), strict=True)
        try:
            tuples = self.read(reader, source, "indices", views=roles, lengths=lengths)
        except ValueError as error:
            try:
                self.read(reader, source, "indices", views=roles, lengths=widths)
            except ValueError:
                raise error from None
            raise ValueError(f"{error}; the views' columns would fit: check --items") from None
        console.progress(f"{source}: {len(tuples):,} {noun}")
        return tuples


def view_position(model: Any, view: str) -> int:
    """The position of a model's view, from its number or its name."""
    from rpsa_cvx.data import views

    given = int(view) if view.isdecimal() else view
    return views.view_position(given, len(model.projections_), model.view_names_)


def check_view_count(model: Any, views: list[Any], advice: str = "") -> None:
    """Refuse more or fewer views than the model has."""
    if len(views) != len(model.projections_):
        raise ValueError(
            f"the model has {len(model.projections_)} view(s), but --view gives "
            f"{len(views)}{advice}"
        )


def _names(target: str, source: str) -> bool:
    """Whether ``--for target`` means this source: the same, or the file that holds its variable."""
    (path, *variable), (other, *other_variable) = split_source(target), split_source(source)
    return path.resolve() == other.resolve() and variable in (other_variable, [None, None])


def _roles(text: str | None, flag: str, usual: tuple[int, ...], n_views: int) -> Any:
    if text is None:
        return usual if n_views > 1 else (0,) * len(usual)
    if text == "through":
        return None
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != len(usual) or not all(p.isdecimal() and int(p) < n_views for p in parts):
        raise ValueError(
            f"{flag} must be 'through' or {len(usual)} views from 0 to {n_views - 1} with commas "
            f"between them, got {text!r}"
        )
    return tuple(map(int, parts))
