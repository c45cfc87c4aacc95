"""Views and labels from files."""

import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from rpsa_cvx.data.labels import encode_labels
from rpsa_cvx.data.named_array import NamedArray
from rpsa_cvx.data.names import index_of, item_names
from rpsa_cvx.data.views import check_view, to_dense
from rpsa_cvx.readers import binary, cells, matlab, text
from rpsa_cvx.readers.options import Layout, option

Source: TypeAlias = str | os.PathLike[str]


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
    for (name, content), view in zip(named, views, strict=True):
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

    ``column`` picks the classes out of a wider text table, by heading or by position from 0,
    where an index column is not counted.
    ``as_text`` keeps a text file's classes as they are spelled, so that 007 does not become 7.
    The other arguments are those of :func:`read_view`.
    """
    options, name = Layout(**layout), str(source)
    content, index, headings = load(source, options, ragged=column is not None), None, None
    if isinstance(content, text.Table):
        has_header = content.layout.header or isinstance(column, str)
        if len(content.cells) == 1 and not has_header:  # one line is a vector, as in MATLAB
            content.cells = content.cells.T
            content.lines *= len(content.cells)
        if column is not None or content.cells.shape[1] == 1:
            labels = content.classes(column, as_text, n_items)
            index, headings = (
                content.item_names(content.index, content.index_heading),
                content.names,
            )
        else:
            matrix = _label_matrix(content)
            labels, index, headings = (
                np.asarray(matrix),
                index_of(matrix),
                getattr(matrix, "columns", None),
            )
    elif column is not None:
        raise ValueError(f"column applies to text tables, and {name} is not one")
    elif isinstance(content, list) and any(np.ndim(part) or np.size(part) != 1 for part in content):
        raise ValueError(f"{name} is a cell of arrays: choose one, as {name}{{1}}")
    else:
        labels = to_dense(content) if sparse.issparse(content) else np.asarray(content)
        labels = labels.ravel() if labels.size in (1, *labels.shape) else options.orient(labels)
    missing = pd.isna(labels) if options.allow_missing else np.zeros(1, dtype=bool)
    encode_labels([labels[~missing] if missing.any() else labels], [name])
    if n_items is not None:
        _check_length(labels, name, content, options, n_items)
    if labels.dtype.kind in "US":
        labels = np.strings.strip(labels.astype(str))  # MATLAB pads the rows of a char matrix
        labels = labels if as_text else _class_names(labels, name)
    elif not missing.any() and (
        labels.dtype.kind != "f" or ((labels % 1 == 0) & (abs(labels) < 2**53)).all()
    ):
        labels = labels.astype(np.int64)
    return NamedArray.of(labels, index, headings)


def are_named(inputs: Sequence[Any]) -> bool:
    """Whether all have names for their rows, and so need not be of one length."""
    return all(item_names(X) is not None for X in inputs)


def split_source(source: Source) -> tuple[Path, str | None, str | None]:
    """Split ``file.mat:X{2}`` into the file, the variable and the member of the cell."""
    pattern = (
        rf"(.*\.(?:mat|npz|npy|{'|'.join(s[1:] for s in cells.WORKBOOKS)})):"
        r"([^\\/{]+)(?:\{(\d+)\})?"
    )
    match = re.fullmatch(pattern, os.fspath(source), re.IGNORECASE)
    file, variable, member = match.groups() if match else (source, None, None)
    return Path(file).expanduser(), variable, member


def load(source: Source, layout: Layout, ragged: bool = False) -> Any:
    """Return a table, a matrix, or a list for a cell."""
    path, variable, member = split_source(source)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file")
    if path.suffix.lower() not in binary.SUFFIXES:
        return text.Table.read(path, variable, layout, ragged)
    if layout.columns is not None or layout.drop:
        raise ValueError(f"columns and drop apply to tables, and {source} is not one")
    content = (matlab if path.suffix.lower() == ".mat" else binary).load(path, variable)
    if member is None:
        return content
    if not isinstance(content, list) or not 1 <= int(member) <= len(content):
        size = f"has members 1 to {len(content)}" if isinstance(content, list) else "is not a cell"
        raise ValueError(f"{source} does not exist: {variable} {size}")
    return content[int(member) - 1]


def as_view(content: Any, name: str, layout: Layout) -> Any:
    """What :func:`load` returned, as a matrix with one item in each row."""
    if isinstance(content, text.Table):
        return content.numbers()
    if isinstance(content, list | dict | str):
        raise TypeError(f"{name} must be a matrix of numbers, not text, a cell or a struct")
    if np.ndim(content) == 1:  # one feature
        return check_view(content.reshape(-1, 1), name)
    matrix = layout.orient(check_view(content, name))
    return matrix.tocsr() if sparse.issparse(matrix) else matrix


def _class_names(labels: Any, name: str) -> Any:
    """Unite the encodings of one accented name, and warn of names that may be one class."""
    labels = np.array([unicodedata.normalize("NFC", label) for label in labels.tolist()])
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels.tolist()):
        gist = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if len(gist) > 1 and spellings.setdefault(gist, label) != label:  # "a" and "A" are letters
            warnings.warn(
                f"{name} has both {spellings[gist]!r} and {label!r}, which count as different "
                "classes; spell them alike if they are one",
                stacklevel=3,
            )
    return labels


def _label_matrix(table: text.Table) -> Any:
    hint = (
        f"; to read one column of classes, give {option('column', 'NAME')}, or "
        f"{option('index_column', True)} if the first column only names the rows"
    )
    try:
        matrix = table.numbers(indices=True)
    except ValueError as error:
        raise ValueError(f"{error}{hint}") from None
    if not np.isin(matrix, (0, 1)).all():
        raise ValueError(f"{table.path} has several columns, but is not a 0/1 matrix{hint}")
    return matrix


def _check_length(array: Any, name: str, content: Any, layout: Layout, expected: int) -> None:
    found, hint = array.shape[0], ""
    if found == expected:
        return
    if array.shape[1:] == (expected,):
        hint = layout.other_orientation()
    elif isinstance(content, text.Table) and found - expected == (-1 if content.names else 1):
        what = "data" if content.names else "a header"
        hint = f"; if its first line is {what}, give {option('header', not content.names)}"
    elif layout.items == "rows" and array.ndim == 1:
        hint = "; check that the features have one item in each row"
    raise ValueError(f"{name} has {found} items where {expected} are expected{hint}")
