"""Reading the files that a command names, each with its own layout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

import click
import numpy as np
import pandas as pd

import rpsa_cvx
from rpsa_cvx import readers
from rpsa_cvx._utils.files import check_writable
from rpsa_cvx.cli import advice, console
from rpsa_cvx.data import views as data_views
from rpsa_cvx.data.names import are_named, check_first_column, index_of
from rpsa_cvx.readers.read import split_source

_DIALECT = {"delimiter", "decimal", "encoding"}
_TABLE = {*_DIALECT, "items", "header", "index_column", "skip_rows", "allow_missing", "by_position"}
# Which options without --for reach each kind of file. No count would show that a list of
# triplets had lost a line to a header or title that only the features have.
_SHARED = {
    "features": {*_TABLE, "columns", "drop"},
    "labels": {*_TABLE, "column", "as_text"},
    "indices": {*_DIALECT, "items", "index_column", "index_base", "weight"},
    "answer": _DIALECT,
    "weights": _TABLE,
}
_ONLY = {"column": "labels", "as_text": "labels", "index_base": "indices", "weight": "indices"}
_TUPLES = {"triplets": (readers.read_triplets, (0, 1, 1)), "pairs": (readers.read_pairs, (0, 1))}
_FILE_OPTIONS = (
    *("views", "labels", "triplets", "pairs", "sample_weight", "problem_path", "answer"),
    *("multipliers", "queries", "gallery", "query_labels", "gallery_labels"),
)


@dataclass
class Inputs:
    """A command's input files. Errors give advice that can be added to the command as it is.

    ``shared`` holds the readers' keyword arguments for every file, and ``own`` those for each named
    one. The fields after ``sources`` are the options that state the data.
    """

    shared: dict[str, Any]
    own: dict[str, dict[str, Any]]
    sources: list[str]
    views: Sequence[str] = ()
    labels: Sequence[str] = ()
    triplets: str | None = None
    triplet_views: str | None = None
    pairs: str | None = None
    pair_views: str | None = None
    sample_weight: str | None = None
    unmatched: str | None = None
    unlabeled: Any = None

    @classmethod
    def pop_from(cls, arguments: dict[str, Any], shared: Any, own: Any) -> Self:
        """Take the options that state the data out of a command's arguments."""
        given = [value for name in _FILE_OPTIONS if (value := arguments.get(name))]
        sources = [s for value in given for s in ([value] if isinstance(value, str) else value)]
        for target in own:
            if not any(_names(target, source) for source in sources):
                raise ValueError(f"--for {target} names none of {', '.join(sources)}")
        names = [field.name for field in fields(cls) if field.name in arguments]
        return cls(shared, own, sources, **{name: arguments.pop(name) for name in names})

    @property
    def states_data(self) -> bool:
        """Whether any option that states the data was given."""
        return any(getattr(self, field.name) for field in fields(self)[3:])

    def training_data(self) -> dict[str, Any]:
        """The arguments of an estimator's ``fit`` and ``make_problem``."""
        if self.triplets and (self.labels or self.sample_weight):
            raise ValueError(
                "give either --labels or --triplets; --weight gives triplets their weights"
            )
        if (self.pairs or self.triplet_views) and not self.triplets:
            raise ValueError("--pairs and --triplet-views go with --triplets")
        if self.pair_views and not self.pairs:
            raise ValueError("--pair-views goes with --pairs")
        views, y = self.labelled_views()
        if len(views) == 1 and not (self.labels or self.triplets):
            raise ValueError("one view has no pairs to learn from: give --labels or --triplets")
        if self.sample_weight:
            return {"views": views, "y": y, "sample_weight": self._weights(self.sample_weight)}
        if not self.triplets:
            return {"views": views, "y": y}
        return {"views": views} | {kind: self.tuples(kind, views) for kind in _TUPLES}

    def check_output(self, path: str | None, suffixes: Sequence[str], *others: str) -> None:
        """Refuse a path that cannot be written, has another format's name, or is an input."""
        if path is None:
            return
        files = [split_source(source)[0] for source in (*self.sources, *others)]
        if Path(path).exists() and any(file.exists() and file.samefile(path) for file in files):
            raise ValueError(f"{path} is also an input; choose another output")
        if Path(path).suffix.lower() not in suffixes:
            raise ValueError(f"the output must end in {' or '.join(suffixes)}, got {path!r}")
        check_writable(path)

    def model(self, path: str, **settings: Any) -> Any:
        """Load a model, with any settings that were given in place of its own."""
        model = rpsa_cvx.load_model(path)
        settings |= {"unmatched": self.unmatched, "unlabeled": self.unlabeled}
        for name, value in settings.items():
            setattr(model, name, getattr(model, name) if value is None else value)
        self.unmatched, self.unlabeled = model.unmatched, model.unlabeled
        return model

    def labelled_views(self, as_text: bool = False) -> tuple[list[Any], Any]:
        """Return the views, and ``y``: none, one set of labels, or a list with one per view."""
        labels = self.labels
        features = [(source, X) for source in self.views for X in self._views(source)]
        if len(labels) not in (0, 1, len(features)):
            raise ValueError(
                f"give --labels once, or once for each of the {len(features)} views, not "
                f"{len(labels)} times"
            )
        groups = [features] if len(labels) == 1 else [[view] for view in features]
        y = [self._labels(s, group, as_text) for s, group in zip(labels, groups, strict=False)]
        for source, X in features:
            with _advising(source):
                check_first_column(X, source, [*y, *(own for _, own in features)])
            console.progress(f"{source}: {X.shape[0]:,} items, {X.shape[1]:,} features")
        return [X for _, X in features], y[0] if len(y) == 1 else y or None

    def matrices(self, sources: Sequence[str]) -> list[Any]:
        """Read the dense matrices of an answer."""
        read = (self.read(readers.read_views, source, "answer", paired=False) for source in sources)
        return [np.asarray(data_views.to_dense(matrix)) for own in read for matrix in own]

    def _weights(self, source: str) -> Any:
        table = self.read(readers.read_view, source, "weights")
        if table.shape[1] != 1:
            raise ValueError(
                f"{source} must have one column of weights; choose it with --for {source} "
                "--columns NAME"
            )
        return getattr(table, "iloc", table)[:, 0]

    def tuples(self, kind: str, views: list[Any]) -> Any:
        """Read any ``"triplets"`` or ``"pairs"``, checked against the views of their items."""
        (reader, usual), option = _TUPLES[kind], f"{kind[:-1]}_views"
        if (source := getattr(self, kind)) is None:
            return None
        roles = _roles(getattr(self, option), "--" + option.replace("_", "-"), usual, len(views))
        read = partial(self.read, reader, source, "indices", views=roles)
        lengths, widths = zip(*(X.shape for X in views), strict=True)
        try:
            tuples = read(lengths=lengths, names_from=views, unmatched=self.unmatched or "error")
        except ValueError as error:
            try:
                read(lengths=widths)
            except ValueError:
                raise error from None
            raise ValueError(f"{error}; the views' columns would fit: check --items") from None
        console.progress(f"{source}: {len(tuples):,} {kind}")
        return tuples

    def read(self, reader: Callable[..., Any], source: str, kind: str, **arguments: Any) -> Any:
        """Call a reader with the layout of this file."""
        layout = self._layout(source, kind)
        if kind == "features":
            layout["drop"] = [*layout.get("drop", ()), *self._label_columns(source)]
        by_position = layout.pop("by_position", False)
        with _advising(source):
            content = reader(source, **layout | arguments)
        return _without_names(content) if by_position else content

    def _layout(self, source: str, kind: str) -> dict[str, Any]:
        shared = self.shared
        if self.unmatched not in (None, "error") or self.unlabeled is not None:
            shared = shared | {"allow_missing": True}  # the model expects gaps
        layout = {key: value for key, value in shared.items() if key in _SHARED[kind]}
        for target, own in self.own.items():
            if _names(target, source):
                layout |= {key: value for key, value in own.items() if _ONLY.get(key, kind) == kind}
        return layout

    def _label_columns(self, source: str) -> list[Any]:
        """The column of a table of features that is being read as its labels."""
        columns = [
            self._layout(s, "labels").get("column") for s in self.labels if _names(s, source)
        ]
        return [column for column in columns if column is not None][:1]

    def _views(self, source: str, n_items: int | None = None) -> list[Any]:
        return self.read(readers.read_views, source, "features", n_items=n_items, paired=False)

    def _labels(self, source: str, views: list[Any], as_text: bool) -> Any:
        """Read these views' labels. If counts differ, the likeliest culprit gets the error."""
        spelled = {"as_text": True} if as_text else {}
        read = partial(self.read, readers.read_labels, source, "labels", **spelled)
        shapes = [X.shape for _, X in views]
        try:
            y = read(n_items=min(shapes)[0])
        except ValueError:
            y = read()
        if are_named([y, *(X for _, X in views)]):  # then matching says which item is missing
            return y
        shapes.append(y.shape)

        def support(n: int) -> tuple[int, ...]:  # a line too many is likelier than one too few
            return sum(n in shape for shape in shapes), sum(n == shape[0] for shape in shapes), -n

        n_items = max({n for shape in shapes for n in shape}, key=support)
        for name, X in views:
            if X.shape[0] != n_items:
                self._views(name, n_items)
        return y if len(y) == n_items else read(n_items=n_items)


def item_names(X: Any) -> list[Any]:
    """What a view calls its items; failing that, their rows counted from 0."""
    index = index_of(X)
    return list(range(X.shape[0])) if index is None else index.tolist()


def view_position(model: Any, view: str) -> int:
    """The position of a model's view, from its number or its name."""
    given = int(view) if view.isdecimal() else view
    return data_views.view_position(given, len(model.projections_), model.view_names_)


@contextmanager
def _advising(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (advice.reworded(str(error), click.get_current_context().command, source),)
        raise


def _without_names(content: Any) -> Any:
    if isinstance(content, list):
        return list(map(_without_names, content))
    if isinstance(content, pd.DataFrame):
        return content.reset_index(drop=True)
    return content if index_of(content) is None else np.asarray(content)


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
