"""Views, labels, triplets and pairs from files."""

import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from rpsa_cvx._utils.checks import check_choice, first_place
from rpsa_cvx.data.labels import encode_labels
from rpsa_cvx.data.triplets import Pairs, Triplets
from rpsa_cvx.data.views import check_view, to_dense
from rpsa_cvx.readers import binary, text
from rpsa_cvx.readers.options import Layout, option

Source: TypeAlias = str | os.PathLike[str]

_TRIPLET_HEADINGS = (
    ("i", "j", "k"),
    ("anchor", "near", "far"),
    ("anchor", "nearer", "farther"),
    ("anchor", "positive", "negative"),
)


def read_view(source: Source, *, n_items: int | None = None, **layout: Any) -> Any:
    """Read one view's features, with one item in each row.

    Parameters
    ----------
    source : str or path
        A .csv, .tsv, .txt, .npy, .npz or .mat file. Name one of several variables as
        ``"file.mat:X"``, and a member of a cell as ``"file.mat:X{2}"``, counted from 1.
    n_items : int, optional
        The number of items expected. The error for any other suggests the likely option.
    **layout
        Every reader takes these. ``items="columns"`` if the file holds one item in each column.
        For text: ``header`` and ``index_column`` (``True`` or ``False``; needed only where the
        file is ambiguous), ``delimiter``, ``decimal``, ``skip_rows`` and ``encoding``.

    Returns
    -------
    A float64 array; a CSR array if the file is sparse; a data frame if it names the features.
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

    The views must have the same number of items unless ``paired=False``. The other arguments
    are those of :func:`read_view`.
    """
    options = Layout(**layout)
    named = []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        content = _load(source, options)
        if isinstance(content, list):
            named += [(f"{source}{{{v}}}", part) for v, part in enumerate(content, 1)]
        else:
            named.append((str(source), content))
    views = [_as_view(content, name, options) for name, content in named]
    for (name, content), view in zip(named, views, strict=True):
        if n_items is not None:
            _check_length(view, name, content, options, n_items)
        elif paired and view.shape[0] != views[0].shape[0]:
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

    ``column`` picks the classes out of a wider text table, by heading or by position from 0.
    ``as_text`` keeps a text file's classes as they are spelled, so that 007 does not become 7.
    The other arguments are those of :func:`read_view`.
    """
    options, name = Layout(**layout), str(source)
    content = _load(source, options)
    if isinstance(content, text.Table):
        if len(content.cells) == 1 and not options.header:  # one line is a vector, as in MATLAB
            content.cells = content.cells.T
            content.lines *= len(content.cells)
        if column is not None or content.cells.shape[1] == 1:
            labels = content.classes(column, as_text, n_items)
        else:
            labels = _label_matrix(content)
    elif column is not None:
        raise ValueError(f"column applies to text tables, and {name} is not one")
    elif isinstance(content, list) and any(np.ndim(part) or np.size(part) != 1 for part in content):
        raise ValueError(f"{name} is a cell of arrays: choose one, as {name}{{1}}")
    else:
        labels = to_dense(content) if sparse.issparse(content) else np.asarray(content)
        labels = labels.ravel() if labels.size in (1, *labels.shape) else options.orient(labels)
    encode_labels([labels], [name])
    if n_items is not None:
        _check_length(labels, name, content, options, n_items)
    if labels.dtype.kind in "US":
        labels = np.strings.strip(labels.astype(str))  # MATLAB pads the rows of a char matrix
        return labels if as_text else _class_names(labels, name)
    whole = labels.dtype.kind != "f" or ((labels % 1 == 0) & (np.abs(labels) < 2**53)).all()
    return labels.astype(np.int64) if whole else labels


def read_item_names(source: Source, **layout: Any) -> list[str] | None:
    """Read what a text file of features calls its items, if its index column or header does."""
    options = Layout(**layout)
    may_name = options.index_column or options.items == "columns"
    if not may_name or Path(source).suffix.lower() not in text.SUFFIXES:
        return None
    table = _load(source, options)
    table.numbers()
    return table.index if options.items == "rows" else table.names


def read_triplets(
    source: Source,
    *,
    views: Sequence[int] | None = (0, 1, 1),
    index_base: int | None = None,
    lengths: Sequence[int] | None = None,
    **layout: Any,
) -> Triplets:
    """Read rows (i, j, k), each saying that item i is nearer to j than to k.

    Columns are taken in that order, unless headings such as anchor, near and far give another.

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
    """
    return _read_tuples(Triplets, 3, source, views, index_base, lengths, Layout(**layout))


def read_pairs(
    source: Source,
    *,
    views: Sequence[int] | None = (0, 1),
    index_base: int | None = None,
    lengths: Sequence[int] | None = None,
    **layout: Any,
) -> Pairs:
    """Read rows (i, j) of items that should be close. See :func:`read_triplets`."""
    return _read_tuples(Pairs, 2, source, views, index_base, lengths, Layout(**layout))


def split_source(source: Source) -> tuple[Path, str | None, str | None]:
    """Split ``file.mat:X{2}`` into the file, the variable and the member of the cell."""
    pattern = r"(.*\.(?:mat|npz|npy)):([^\\/{]+)(?:\{(\d+)\})?"
    match = re.fullmatch(pattern, os.fspath(source), re.IGNORECASE)
    file, variable, member = match.groups() if match else (source, None, None)
    return Path(file).expanduser(), variable, member


def _load(source: Source, layout: Layout) -> Any:
    """Return a text table, a matrix, or a list for a cell."""
    path, variable, member = split_source(source)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file")
    check_choice(path.suffix.lower(), f"the extension of {path}", text.SUFFIXES + binary.SUFFIXES)
    if path.suffix.lower() in text.SUFFIXES:
        return text.Table.read(path, layout)
    content = binary.load(path, variable)
    if member is None:
        return content
    if not isinstance(content, list) or not 1 <= int(member) <= len(content):
        size = f"has members 1 to {len(content)}" if isinstance(content, list) else "is not a cell"
        raise ValueError(f"{source} does not exist: {variable} {size}")
    return content[int(member) - 1]


def _as_view(content: Any, name: str, layout: Layout) -> Any:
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
        matrix = np.asarray(table.numbers(indices=True))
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


def _read_tuples(
    kind: Any,
    width: int,
    source: Source,
    views: Sequence[int] | None,
    index_base: int | None,
    lengths: Sequence[int] | None,
    layout: Layout,
) -> Any:
    check_choice(index_base, "index_base", (None, 0, 1))
    name, content = str(source), _load(source, layout)
    is_text = isinstance(content, text.Table)
    table = content.numbers(indices=True) if is_text else _as_view(content, name, layout)
    rows = np.asarray(to_dense(table))
    if rows.shape[1] != width:
        hint = layout.other_orientation() if len(rows) == width else ""
        if is_text and rows.shape[1] == width + 1:
            hint += f"; if the first column numbers the rows, give {option('index_column', True)}"
        raise ValueError(f"{name} must have {width} indices in a row, not {rows.shape[1]}{hint}")

    headings = [heading.lower() for heading in getattr(table, "columns", [])]
    for roles in _TRIPLET_HEADINGS:
        if sorted(headings) == sorted(roles):
            rows = rows[:, [headings.index(role) for role in roles]]

    def refuse(bad: Any, fault: str) -> None:
        if bad.any():
            place = f"{first_place(bad)} (counted from 0)"
            if is_text and layout.items == "rows":
                place = f" on line {content.lines[np.argmax(bad.any(axis=1))]}"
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
