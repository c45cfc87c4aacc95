"""Any table as rows of text cells: delimited text, word vectors, Excel and Parquet."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.data.names import item_names
from rpsa_cvx.readers.binary import reading
from rpsa_cvx.readers.options import Layout, option

MAX_TEXT_BYTES = 500_000_000
MAX_CELLS = 50_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


class Rows(NamedTuple):
    """Each row's line number and cells, and the layout with whatever the format itself settles."""

    lines: list[int]
    cells: list[list[str]]
    layout: Layout


def read_rows(path: Path, sheet: str | None, layout: Layout) -> Rows:
    """Split a file into cells. Empty cells at the end of a row are kept, and blank rows too."""
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path, sheet, layout)
    if path.suffix.lower() in PARQUET:
        return _parquet(path, layout)
    zipped = path.suffix.lower() == ".gz"
    with gzip.open(path) if zipped else path.open("rb") as file:
        with reading(path):
            size = file.seek(0, io.SEEK_END)
        if size > MAX_TEXT_BYTES:
            raise TooLargeError(
                f"{path} has {size / 1e9:,.1f} GB of text and would take several times that to "
                f"read (the limit is {MAX_TEXT_BYTES / 1e9} GB); save it as .npy or .mat"
            )
        file.seek(0)
        try:
            with io.TextIOWrapper(file, layout.encoding, newline="") as text:
                return _delimited(
                    text, path, (path.with_suffix("") if zipped else path).suffix.lower(), layout
                )
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {layout.encoding.removesuffix('-sig')} text; save it as UTF-8, or "
                f"name its encoding, such as {option('encoding', 'cp1252')} or 'utf-16'"
            ) from error
        except LookupError as error:
            raise ValueError(f"encoding {layout.encoding!r} is unknown") from error


def _delimited(file: TextIO, path: Path, suffix: str, layout: Layout) -> Rows:
    sample = [
        line for line in islice(file, layout.skip_rows, layout.skip_rows + 20) if line.strip()
    ]
    if any("\0" in line for line in sample):
        raise UnicodeError
    file.seek(0)
    skipped, counted = layout.skip_rows, _declares_vectors(sample)
    if counted or suffix == ".vec":
        skipped += counted
        layout = replace(layout, header=False, index_column=True, delimiter=" ")
    delimiter = layout.delimiter or _delimiter(sample, suffix, layout.decimal)
    # In word vectors a quotation mark is a word, or part of one.
    are_words = delimiter == " " and layout.index_column
    are_words = are_words and (counted or not any(re.match(r'"[^"]*"\s', line) for line in sample))
    reader = csv.reader(
        islice(file, skipped, None),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if are_words else csv.QUOTE_MINIMAL,
    )
    rows = Rows([], [], layout)
    try:
        for raw in reader:
            rows.lines.append(skipped + reader.line_num)
            rows.cells.append(raw if are_words else _tidy(raw))
    except csv.Error as error:
        line = skipped + reader.line_num
        raise ValueError(f"{path} has a misplaced quote by line {line}: {error}") from error
    return rows


def _declares_vectors(sample: list[str]) -> bool:
    """Whether the first line is word2vec's: the number of words, and the length of a vector."""
    declared = len(sample) > 1 and re.fullmatch(r"\d+ (\d+)\s*", sample[0])
    if not declared:
        return False
    rows = [line.rstrip().split(" ") for line in sample[1:]]
    has_words = len(rows[0]) > 2 or not re.match(r"[-+.]?\d", rows[0][0])
    return has_words and all(len(row) == int(declared[1]) + 1 for row in rows)


def _delimiter(sample: list[str], suffix: str, decimal: str) -> str:
    """The first usual delimiter that most lines hold outside quotes."""
    usual = "\t" if suffix == ".tsv" else "\t;" + "," * (decimal == ".") + " " * (suffix != ".csv")
    bare = [re.sub(r'"[^"]*"', "", line.strip()) for line in sample]
    common = (mark for mark in usual if 2 * sum(mark in line for line in bare) > len(bare))
    return next(common, "," if suffix == ".csv" and decimal == "." else "\t")


def _workbook(path: Path, sheet: str | None, layout: Layout) -> Rows:
    _require("python_calamine", path)
    with reading(path), pd.ExcelFile(path, engine="calamine") as book:
        names = book.sheet_names
        if path.stat().st_size > MAX_TEXT_BYTES // 10:  # it is zipped text
            raise TooLargeError(f"{path} is over {MAX_TEXT_BYTES / 1e7:.0f} MB; save it as Parquet")
        wanted = [name for name in names if sheet is None or name.casefold() == sheet.casefold()]
        sheets = [
            pd.read_excel(book, own, header=None, dtype=object, na_filter=False) for own in wanted
        ]
    filled = [frame for frame in sheets if frame.size]
    if len(filled) != 1:
        fault = f"has no sheet {sheet!r} with values" if sheet else f"needs a sheet, as {path}:NAME"
        raise ValueError(f"{path} {fault}; it holds {', '.join(map(repr, names))}")
    frame = filled[0].loc[:, (filled[0] != "").any().cummax()].iloc[layout.skip_rows :]
    return _as_rows(
        frame.itertuples(index=False), layout.skip_rows + 1, replace(layout, decimal=".")
    )


def _parquet(path: Path, layout: Layout) -> Rows:
    _require("pyarrow", path)
    from pyarrow import parquet

    with reading(path):
        declared = parquet.read_metadata(path)
        groups = map(declared.row_group, range(declared.num_row_groups))
        count = sum(own.column(c).num_values for own in groups for c in range(own.num_columns))
        if count > MAX_CELLS:
            raise TooLargeError(
                f"{path} has {count:,} cells (the limit is {MAX_CELLS:,}); save it as .npy"
            )
        frame = pd.read_parquet(path)
    if item_names(frame) is not None and layout.index_column is not False:
        frame = frame.reset_index(names=frame.index.name or "")
        layout = replace(layout, index_column=layout.index_column or True)
    # An embedding is often one column of lists.
    parts = [
        pd.DataFrame(column.tolist(), frame.index).add_prefix(f"{heading}_")
        if len(column) and isinstance(column.iloc[0], np.ndarray)
        else column
        for heading, column in frame.items()
    ]
    frame = pd.concat(parts, axis=1).astype(object)
    rows = [frame.columns, *frame.where(frame.notna(), "").itertuples(index=False)]
    return _as_rows(rows, 0, replace(layout, header=True, decimal="."))


def _as_rows(values: Iterable[Iterable[Any]], first_line: int, layout: Layout) -> Rows:
    cells = [
        _tidy(str(int(cell) if isinstance(cell, bool) else cell) for cell in row) for row in values
    ]
    return Rows(list(range(first_line, first_line + len(cells))), cells, layout)


def _tidy(cells: Iterable[str]) -> list[str]:
    return [cell.replace("\xa0", " ").strip() for cell in cells]


def _require(module: str, path: Path) -> None:
    if find_spec(module) is None:
        raise ImportError(
            f"reading {path} needs the extra 'tables': pip install 'rpsa-cvx[tables]'"
        )


def rectangle(path: Path, rows: Rows, ragged: bool) -> tuple[list[int], Any]:
    """The line numbers and cells of the rows that have values.

    With ``ragged``, a row may end in empty cells, as it does where an unused column has gaps.
    """
    numbered = list(_filled(path, rows))
    if not numbered:
        raise ValueError(f"{path} is empty")
    lines, cells, widths = map(list, zip(*numbered, strict=True))
    if ragged:
        widest = max(map(len, cells))
        cells = [
            row + [""] * (min(raw, widest) - len(row))
            for row, raw in zip(cells, widths, strict=True)
        ]
    if rows.layout.index_column is True and len(cells) > 1 and len(cells[0]) == len(cells[1]) - 1:
        cells[0] = ["", *cells[0]]  # R gives the index column no heading
    _check_rectangular(path, lines, cells)
    return lines, np.array(cells, dtype=np.dtypes.StringDType())


def _filled(path: Path, rows: Rows) -> Iterator[tuple[int, list[str], int]]:
    """Leave out blank margins. A gap that may be an item is an error, unless every line has one."""
    filled = np.flatnonzero([any(cells) for cells in rows.cells])
    double_spaced = len(filled) > 2 and np.ptp(np.diff(filled)) == 0
    gap, width = None, 0
    for line, raw in zip(rows.lines, rows.cells, strict=True):
        cells = list(raw)
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            if (width == 1 or (width and len(raw) > 1)) and not double_spaced:
                gap = gap or line
            continue
        if gap and len(cells) == width:  # unequal lines get their own message later
            raise ValueError(
                f"line {gap} of {path} has no values: fill it in, or delete it if it is no "
                f"item; to pass over a title, give {option('skip_rows', line - 1)}"
            )
        gap, width = None, len(cells)
        yield line, cells, len(raw)


def _check_rectangular(path: Path, lines: list[int], rows: list[Any]) -> None:
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    for line, row in zip(lines, rows, strict=True):
        if len(row) == width:
            continue
        hint = "; look for a missing value or a stray delimiter"
        if line == lines[0] and len(row) > width:
            hint = "; look for a column with a heading and no values"
        elif line == lines[0]:
            above = next(n for n, cells in zip(lines, rows, strict=True) if len(cells) == width) - 1
            hint = f"; to pass over a title, give {option('skip_rows', above)}"
            if len(row) == width - 1:
                hint += f"; if the first column names the rows, {option('index_column', True)}"
        raise ValueError(
            f"line {line} of {path} ({excerpt(row)}) has {len(row)} values where other lines "
            f"have {width}{hint}"
        )


def excerpt(cells: Any) -> str:
    """The first few cells, for a message."""
    return ", ".join(repr(str(cell)[:30]) for cell in cells[:4]) + ", ..." * (len(cells) > 4)
