"""Views and labels from files."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from rpsa_cvx.data.labels import encode_labels
from rpsa_cvx.data.named_array import NamedArray
from rpsa_cvx.data.names import ALL_FEATURES, are_named, check_first_column, index_of
from rpsa_cvx.data.views import check_view, to_dense
from rpsa_cvx.readers import binary, delimited, matlab, typed
from rpsa_cvx.readers.cells import missing, spellings
from rpsa_cvx.readers.options import Layout
from rpsa_cvx.readers.table import Table

Source: TypeAlias = str | os.PathLike[str]

_CLASS = re.compile(r"class(es)?|labels?|category", re.IGNORECASE)


def read_view(source: Source, *, n_items: int | None = None, **layout: Any) -> Any:
    """Read one view's features, with one item in each row.

    Parameters
    ----------
    source : str or path
        A .npy, .npz, .mat, Excel or Parquet file, or text under any other name, which may be
        gzipped. Name a variable as ``"file.mat:X"``, a struct's field as ``"file.mat:data.X"``, a
        member of a cell as ``"file.mat:X{2}"``, counted from 1, and a sheet as
        ``"file.xlsx:Sheet"``.
    n_items : int, optional
        The number of items expected. The error for any other suggests the likely option.
    **layout
        Every reader takes these. ``items="columns"`` if the file holds one item in each column.
        For tables: ``header`` and ``index_column`` (``True`` or ``False``, needed only where the
        file is ambiguous; the latter also a heading), ``columns`` to keep or to ``drop``,
        ``allow_missing``, ``delimiter``, ``decimal``, ``skip_rows`` and ``encoding``.

    Returns
    -------
    A float64 array; a CSR array if the file is sparse; a data frame if it names the features.
    If the file names the items, the result has their names as its ``index``.
    """
    views = read_views(source, n_items=n_items, paired=False, **layout)
    if len(views) > 1:
        raise ValueError(
            f"{source} is a cell of {len(views)} views: choose one, as {source}{{1}}, or use "
            "read_views"
        )
    return views[0]


def read_views(
    sources: Source | Sequence[Source],
    *,
    n_items: int | None = None,
    paired: bool = True,
    **layout: Any,
) -> list[Any]:
    """Read a list of views from a MATLAB cell, or from several sources, any of which may be a cell.

    The views must have the same number of items unless they name them, or ``paired=False``. The
    other arguments are those of :func:`read_view`.
    """
    options = Layout(**layout)
    named = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        content = load(source, options)
        if isinstance(content, list):
            named += [(f"{source}{{{v}}}", part) for v, part in enumerate(content, 1)]
        else:
            named.append((str(source), content))
    views = [as_view(content, name, options) for name, content in named]
    if options.index_column is False:
        views = list(map(_as_all_features, views))
    for (name, content), view in zip(named, views, strict=True):
        check_first_column(view, name, views)
        if n_items is not None:
            _check_length(view, name, content, options, n_items)
        elif paired and view.shape[0] != views[0].shape[0] and not are_named(views):
            hint = options.other_orientation() if view.shape[1] == views[0].shape[1] else ""
            raise ValueError(
                f"{named[0][0]} has {views[0].shape[0]} items, but {name} has {view.shape[0]}{hint}"
            )
    return views


def read_labels(
    source: Source,
    *,
    n_items: int | None = None,
    column: str | int | None = None,
    as_text: bool = False,
    **layout: Any,
) -> Any:
    """Read a vector of classes (numbers or text), or a 0/1 matrix with one row per item.

    ``column`` picks the classes out of a wider table, by heading or by position from 0,
    where an index column is not counted.
    ``as_text`` keeps classes as they are spelled, so that 007 is not 7, and Aa and AA are two.
    The other arguments are those of :func:`read_view`.
    """
    options, name = Layout(**layout), str(source)
    content, index, headings = load(source, options), None, None
    if isinstance(content, Table):
        labels, index, headings = _table_labels(content, column, as_text, n_items)
    elif column is not None:
        raise ValueError(f"column applies to tables, and {name} is not one")
    elif isinstance(content, list) and any(np.ndim(part) or np.size(part) != 1 for part in content):
        raise ValueError(f"{name} is a cell of arrays: choose one, as {name}{{1}}")
    else:
        labels = to_dense(content) if sparse.issparse(content) else np.asarray(content)
        labels = labels.ravel() if labels.size in (1, *labels.shape) else options.orient(labels)
        if labels.dtype.kind in "US":  # MATLAB pads the rows of a char matrix
            labels = np.strings.strip(labels.astype(str))
    absent = pd.isna(labels) & options.allow_missing
    encode_labels([labels[~absent] if absent.any() else labels], [name])
    if n_items is not None:
        _check_length(labels, name, content, options, n_items)
    if labels.dtype.kind in "UO":
        labels[~absent] = labels[~absent] if as_text else _class_names(labels[~absent], name)
    elif labels.dtype.kind != "f" or ((labels % 1 == 0) & (abs(labels) < 2**53)).all():
        labels = labels.astype(np.int64)
    return NamedArray.of(labels, index, headings)


def split_source(source: Source) -> tuple[Path, str | None, str | None]:
    """Split ``file.mat:X{2}`` into the file, the variable and the member of the cell."""
    pattern = (
        rf"(.*\.(?:mat|npz|npy|{'|'.join(s[1:] for s in typed.WORKBOOKS)})):"
        r"([^\\/{]+)(?:\{(\d+)\})?"
    )
    match = re.fullmatch(pattern, os.fspath(source), re.IGNORECASE)
    file, variable, member = match.groups() if match else (source, None, None)
    return Path(file).expanduser(), variable, member


def load(source: Source, layout: Layout) -> Any:
    """Return a table, a matrix, or a list for a cell."""
    path, variable, member = split_source(source)
    suffix = path.suffix.lower()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file")
    if suffix in typed.WORKBOOKS:
        return typed.read_workbook(path, variable, layout)
    if suffix not in binary.SUFFIXES:
        return (typed.read_parquet if suffix in typed.PARQUET else delimited.read)(path, layout)
    if layout.columns is not None or layout.drop:
        raise ValueError(f"columns and drop apply to tables, and {source} is not one")
    content = (matlab if suffix == ".mat" else binary).load(path, variable)
    is_cell = isinstance(content, np.ndarray) and content.dtype == object
    if member is not None:
        if not is_cell or not 1 <= int(member) <= content.size:
            size = f"has members 1 to {content.size}" if is_cell else "is not a cell"
            raise ValueError(f"{source} does not exist: {variable} {size}")
        content = content.ravel(order="F")[int(member) - 1]  # MATLAB counts down the columns
    if not isinstance(content, np.ndarray) or content.dtype != object:
        return content
    if content.size not in content.shape:
        raise ValueError(f"{source} is a cell of shape {content.shape}: choose, as {source}{{1}}")
    return list(content.flat)


def as_view(content: Any, name: str, layout: Layout) -> Any:
    """What :func:`load` returned, as a matrix with one item in each row."""
    if isinstance(content, Table):
        content.choose_columns()
        return content.numbers()
    if isinstance(content, list | dict | str):
        raise TypeError(f"{name} must be a matrix of numbers, not text, a cell or a struct")
    if np.ndim(content) == 1:  # one feature
        return check_view(content.reshape(-1, 1), name)
    matrix = layout.orient(check_view(content, name))
    return matrix.tocsr() if sparse.issparse(matrix) else matrix


def _as_all_features(view: Any) -> Any:
    """Note on a view that its first column is no index, whatever it is later matched with."""
    if isinstance(view, pd.DataFrame):
        view.attrs[ALL_FEATURES] = True
    elif isinstance(view, np.ndarray):
        view = NamedArray.of(view, index_of(view), attrs={ALL_FEATURES: True})
    return view


def _table_labels(table: Table, column: Any, as_text: bool, n_items: int | None) -> tuple[Any, ...]:
    """Return the labels, the rows' names and the columns' headings."""
    if not len(table.body) and not table.header and not isinstance(column, str):
        first, *rest = (table.top[c] for c in table.places)  # a vector, as in MATLAB
        body = pd.DataFrame({0: rest}, [table.top_line] * len(rest), dtype=object)
        table = Table(
            table.path, replace(table.layout, index_column=None), [first], table.top_line, body
        )
    table.choose_columns(column)
    if len(table.places) == 1:
        labels = _classes(table, as_text, n_items)
        return labels, table.names(), [table.top[table.places[0]]] if table.header else None
    hint = "; to read one column of classes, give column='NAME'"
    try:
        matrix = table.numbers(indices=True)
    except ValueError as error:
        raise ValueError(f"{error}{hint}") from None
    if not np.isin(np.nan_to_num(matrix), (0, 1)).all():
        raise table.error(f"has several columns, but is not a 0/1 matrix{hint}")
    return np.asarray(matrix), index_of(matrix), getattr(matrix, "columns", None)


def _classes(table: Table, as_text: bool, n_items: int | None) -> Any:
    """Return the one column of classes, as numbers if all are numbers and otherwise as text."""
    column, heading = table.column(table.places[0]), table.top[table.places[0]]
    texts, absent = spellings(column), missing(column)
    if table.path.suffix.lower() in typed.PARQUET:  # it has nulls, so NA is a name
        absent = texts.eq("").to_numpy()
    numbers = table.parse(column)
    is_word = ~absent & (~np.isfinite(numbers) | texts.str.lower().isin(["true", "false"]))
    if table.header is None and is_word.iloc[0] and texts.eq(heading).sum() == 1:
        is_known = _CLASS.fullmatch(heading) or len(texts) - 1 == n_items
        if not is_known and 2 * is_word.iloc[1:].sum() > (~absent).sum() - 1:
            raise table.maybe_header()
        table.header = True
        return _classes(table, as_text, n_items)
    if absent.all() or (absent.any() and not table.layout.allow_missing):
        raise table.error(
            f"has a missing label on line {texts.index[absent.argmax()]}; to keep the row as "
            "unlabelled, give allow_missing=True"
        )
    # Among numbers, words that never recur are stray lines; recurring ones are classes.
    odd = texts[is_word]
    if as_text or (is_word | absent).all() or not odd.is_unique:
        odd = odd[odd.eq(heading) & bool(table.header)]
    if len(odd):
        raise table.error(
            f"has {odd.iloc[0]!r} on line {odd.index[0]}, which is unlike the other labels; "
            "correct or remove it"
        )
    if as_text or is_word.any():
        return texts.mask(absent).to_numpy(object) if absent.any() else np.array(texts.tolist())
    _check_spelled_alike(str(table.path), texts[~absent], numbers[~absent])  # 1.1 and 1.10
    return numbers


def _class_names(labels: Any, name: str) -> list[str]:
    """Unite the encodings of one accented name, and refuse names that may be one class."""
    labels = [unicodedata.normalize("NFC", label) for label in labels.tolist()]
    names = [own for own in dict.fromkeys(labels) if len(own) > 1]  # a and A are two letters
    gists = (unicodedata.normalize("NFKC", own).casefold().rstrip(".").split() for own in names)
    _check_spelled_alike(name, names, map(tuple, gists))
    return labels


def _check_spelled_alike(name: str, labels: Any, gists: Any) -> None:
    seen: dict[Any, str] = {}
    for label, gist in zip(labels, gists, strict=True):
        if seen.setdefault(gist, label) != label:
            raise ValueError(
                f"{name} has both {seen[gist]!r} and {label!r}: spell them alike if they are "
                "one class, or give as_text=True if they are two"
            )


def _check_length(array: Any, name: str, content: Any, layout: Layout, expected: int) -> None:
    found, hint = array.shape[0], ""
    if found == expected:
        return
    if array.shape[1:] == (expected,):
        hint = layout.other_orientation()
    elif isinstance(content, Table) and found - expected == (-1 if content.header else 1):
        what = "data" if content.header else "a header"
        hint = f"; if its first line is {what}, give header={not content.header}"
    elif layout.items == "rows" and array.ndim == 1:
        hint = "; check that the features have one item in each row"
    raise ValueError(f"{name} has {found} items where {expected} are expected{hint}")
