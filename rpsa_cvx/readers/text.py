"""Tables in CSV and TSV files. What could be read in two ways is refused, with the option."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.readers.options import Layout, either, option

MAX_TEXT_BYTES = 500_000_000
SUFFIXES = (".csv", ".tsv", ".txt")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
_INDEX_NAMES = {"", "unnamed: 0", "id", "index"}


@dataclass
class Table:
    """The cells of a text file as strings, less its header and index column once they are known."""

    path: Path
    layout: Layout
    cells: Any  # a 2-D array of NumPy strings
    lines: list[int]
    names: list[str] | None = None
    index: list[str] | None = None

    @classmethod
    def read(cls, path: Path, layout: Layout) -> "Table":
        """Split a file into cells, and take off the index column if the layout names one."""
        size = path.stat().st_size
        if size > MAX_TEXT_BYTES:
            raise TooLargeError(
                f"{path} has {size / 1e9:,.1f} GB of text and would take several times that to "
                f"read (the limit is {MAX_TEXT_BYTES / 1e9} GB); save it as .npy or .mat"
            )
        try:
            with path.open(encoding=layout.encoding, newline="") as file:
                numbered = list(_rows(file, path, layout))
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {layout.encoding.removesuffix('-sig')} text; save it as UTF-8, or "
                f"name its encoding, such as {option('encoding', 'cp1252')} or 'utf-16'"
            ) from error
        except LookupError as error:
            raise ValueError(f"encoding {layout.encoding!r} is unknown") from error
        if not numbered:
            raise ValueError(f"{path} is empty")
        lines, rows = map(list, zip(*numbered, strict=True))
        if layout.index_column and len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:
            rows[0] = np.insert(rows[0], 0, "")  # R gives the index column no heading
        _check_rectangular(path, lines, rows)
        table = cls(path, layout, np.stack(rows), lines)
        if layout.index_column:
            if table.cells.shape[1] < 2:
                raise ValueError(
                    f"{path} has only one column, so it cannot have an index column: give "
                    f"{option('index_column', False)}"
                )
            table.index, table.cells = table.cells[:, 0].tolist(), table.cells[:, 1:]
        return table

    def numbers(self, *, indices: bool = False) -> Any:
        """Return a float64 array, or a data frame if the file names the features.

        With ``indices``, a first row 1, 2, 3 or a first column that counts up is ordinary data.
        """
        if self.layout.index_column is None and len(self.cells) > 1 and self.cells.shape[1] > 1:
            self._refuse_index_column(indices)
        self._take_header(self._has_header(indices))
        values = self._parse(self.cells)
        if not np.isfinite(values).all():
            raise self._bad_number(*np.argwhere(~np.isfinite(values))[0])
        names = self.names if self.layout.items == "rows" else self.index
        values = self.layout.orient(values)
        return values if names is None else pd.DataFrame(values, columns=names)

    def classes(self, column: str | int | None, as_text: bool, n_items: int | None) -> Any:
        """Return one column of classes, as numbers if all are numbers and otherwise as text."""
        header = self.layout.header
        if isinstance(column, str):
            names, header = self.cells[0].tolist(), True
            if names.count(column) != 1:
                raise ValueError(f"{self.path} needs one column named {column!r}, but has {names}")
            column = names.index(column)
        if not 0 <= (column or 0) < self.cells.shape[1]:
            raise ValueError(f"{self.path} has {self.cells.shape[1]} columns, so none is {column}")
        self.cells = self.cells[:, [column or 0]]
        self._take_header(self._classes_have_header(n_items) if header is None else header)
        cells, numbers = self.cells[:, 0].tolist(), self._parse(self.cells[:, 0])
        counts, numeric = Counter(cells), np.isfinite(numbers)
        # Among numbers, words that never recur are stray lines; recurring ones are classes.
        stray = numeric.any() and all(counts[cell] == 1 for cell in self.cells[~numeric, 0])
        for line, cell, is_number in zip(self.lines, cells, numeric, strict=True):
            if cell.lower() in _MISSING:
                raise ValueError(f"{self.path} has a missing label ({cell!r}) on line {line}")
            if not is_number and ((stray and not as_text) or [cell] == self.names):
                raise ValueError(
                    f"{self.path} has {cell!r} on line {line}, which is unlike the other labels; "
                    "correct or remove it"
                )
        if as_text or not numeric.all():
            return np.array(cells)
        if len(np.unique(numbers)) < len(counts):  # 1.1 and 1.10, or identifiers past 2^53
            spellings: dict[float, str] = {}
            for line, cell, number in zip(self.lines, cells, numbers, strict=True):
                if spellings.setdefault(number, cell) != cell:
                    raise ValueError(
                        f"{self.path} has label {cell!r} on line {line} and {spellings[number]!r} "
                        "earlier: spell them alike, or with letters if they are different classes"
                    )
        return numbers

    def _parse(self, cells: Any) -> Any:
        """Convert to float64, with NaN for whatever is not a number."""
        if self.layout.decimal == ",":  # a point would be a thousands separator: no number
            cells = np.strings.replace(np.strings.replace(cells, ".", "?"), ",", ".")
        cells = np.strings.replace(cells, "\N{MINUS SIGN}", "-")
        cells = np.where(np.strings.find(cells, "_") < 0, cells, "?")  # Python reads 1_2 as 12
        try:
            return cells.astype(np.float64)
        except ValueError:
            return np.vectorize(_number, otypes=[float])(cells.astype(object))

    def _has_header(self, indices: bool) -> bool:
        if self.layout.header is not None:
            return self.layout.header
        first, numbers = self.cells[0].tolist(), self._parse(self.cells[0])
        words = [
            np.isnan(number) and cell.lower() not in _MISSING and not re.match(r"[-+.]?\d", cell)
            for cell, number in zip(first, numbers, strict=True)
        ]
        if all(words):
            return True
        if any(words) and not self.index:
            fault = self._bad_number(0, words.index(True))
            raise ValueError(f"{fault}; if that line is a header, give {option('header', True)}")
        counting = len(first) > 1 and _counts_up(numbers, (0,) if indices else (0, 1))
        if any(words) or counting or (self.index and self.index[0].lower() in _INDEX_NAMES):
            raise self._maybe_header()
        return False

    def _classes_have_header(self, n_items: int | None) -> bool:
        cells = self.cells[:, 0]
        numeric = np.isfinite(self._parse(cells))
        if self.index and self.index[0].lower() in _INDEX_NAMES and numeric[0]:
            raise self._maybe_header()
        if numeric[0] or cells[0].lower() in _MISSING or cells[0] in cells[1:]:
            return False
        is_text = numeric[1:].sum() <= len(cells) // 2 and not numeric[1:].all()
        if is_text and len(cells) - 1 != n_items:
            raise self._maybe_header()
        return True

    def _maybe_header(self) -> ValueError:
        return ValueError(
            f"line {self.lines[0]} of {self.path} ({_excerpt(self.cells[0])}) may be a header: "
            f"{either('header')}; lines of title need {option('skip_rows', 1)} or more"
        )

    def _take_header(self, header: bool) -> None:
        if not header:
            return
        if len(self.cells) == 1:
            raise ValueError(f"{self.path} has a header ({_excerpt(self.cells[0])}) and no data")
        self.names = [name.removeprefix("# ") for name in self.cells[0].tolist()]  # from savetxt
        self.cells, self.lines = self.cells[1:], self.lines[1:]
        self.index = self.index and self.index[1:]

    def _refuse_index_column(self, indices: bool) -> None:
        column = self.cells[:, 0]
        numbers = self._parse(column)
        start = 1 if self.layout.header or np.isnan(numbers[0]) else 0
        counting = len(numbers) - start > 2 and _counts_up(numbers[start:], (0, 1))
        text = np.isnan(numbers[1:]).all() and np.isfinite(self._parse(self.cells[1:, 1])).all()
        # An empty corner in a row of numbers is a missing value, not the heading of an index.
        named = column[0].lower() in _INDEX_NAMES and np.isnan(self._parse(self.cells[0, 1:])).any()
        if named or text or (counting and (not indices or not column[0])):
            raise ValueError(
                f"the first column of {self.path} ({_excerpt(column)}) may be an index of row "
                f"names or numbers: {either('index_column')}"
            )

    def _bad_number(self, row: int, column: int) -> ValueError:
        cell, hint = self.cells[row, column], ""
        if self.layout.decimal == "." and re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell):
            hint = f"; if the comma is a decimal mark, give {option('decimal', ',')}"
            hint += "; if it separates thousands, remove it" * (cell[-4:-3] == ",")
        elif re.fullmatch(r"[-+]?\d{1,3}([,.' ]\d{3})+([,.]\d+)?", cell):
            hint = "; save the numbers without separators of thousands"
        elif self.cells.shape[1] == 1 and re.search(r"\d[,;| ]+[-+.]?\d", cell):
            hint = "; if these are several values, name their delimiter (--delimiter)"
        elif row == 0 and self.layout.header is False:
            hint = f"; if that line is a header, give {option('header', True)}"
        name = f" ({self.names[column]!r})" if self.names else ""
        return ValueError(
            f"{self.path} has {repr(cell[:60]) if cell else 'an empty cell'} on line "
            f"{self.lines[row]}, column {column + 1 + (self.index is not None)}{name}, where a "
            f"finite number is needed{hint}"
        )


def _rows(file: TextIO, path: Path, layout: Layout) -> Iterator[tuple[int, Any]]:
    """Yield line numbers and cells, without blank margins. A gap that may be an item stays."""
    sample = [
        line for line in islice(file, layout.skip_rows, layout.skip_rows + 20) if line.strip()
    ]
    if any("\0" in line for line in sample):
        raise UnicodeError
    delimiter = layout.delimiter or _delimiter(sample, path, layout.decimal)
    file.seek(0)
    lines = islice(file, layout.skip_rows, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    gap, width = None, 0
    try:
        for raw in reader:
            line, cells = (
                layout.skip_rows + reader.line_num,
                [cell.replace("\xa0", " ").strip() for cell in raw],
            )
            while cells and not cells[-1]:
                cells.pop()
            if not cells:
                if width == 1 or (width and len(raw) > 1):
                    gap = gap or line
                continue
            if gap and len(cells) == width:  # unequal lines get their own message later
                raise ValueError(
                    f"line {gap} of {path} has no values: fill it in, or delete it if it is no "
                    f"item; to pass over a title, give {option('skip_rows', line - 1)}"
                )
            gap, width = None, len(cells)
            yield line, np.array(cells, dtype=np.dtypes.StringDType())
    except csv.Error as error:
        line = layout.skip_rows + reader.line_num
        raise ValueError(f"{path} has a misplaced quote by line {line}: {error}") from error


def _delimiter(sample: list[str], path: Path, decimal: str) -> str:
    """The first usual delimiter that most lines hold outside quotes."""
    suffix = path.suffix.lower()
    usual = "\t" if suffix == ".tsv" else "\t;" + "," * (decimal == ".") + " " * (suffix == ".txt")
    bare = [re.sub(r'"[^"]*"', "", line.strip()) for line in sample]
    common = (mark for mark in usual if 2 * sum(mark in line for line in bare) > len(bare))
    return next(common, "," if suffix == ".csv" and decimal == "." else "\t")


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
            f"line {line} of {path} ({_excerpt(row)}) has {len(row)} values where other lines "
            f"have {width}{hint}"
        )


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _counts_up(numbers: Any, starts: tuple[int, ...]) -> bool:
    return numbers[0] in starts and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))


def _excerpt(cells: Any) -> str:
    return ", ".join(repr(cell[:30]) for cell in cells[:4].tolist()) + ", ..." * (len(cells) > 4)
