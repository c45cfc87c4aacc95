"""Tables of cells. What could be read in two ways is refused, with the option that settles it."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx.data.columns import is_identifier
from rpsa_cvx.data.named_array import NamedArray
from rpsa_cvx.readers.cells import excerpt, read_rows, rectangle
from rpsa_cvx.readers.options import Layout, either, option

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

    index_heading: str | None = None

    @classmethod
    def read(cls, path: Path, sheet: str | None, layout: Layout, ragged: bool = False) -> "Table":
        """Split a file into cells, take off the index column, and keep the chosen columns."""
        rows = read_rows(path, sheet, layout)
        layout = rows.layout
        chooses = layout.columns is not None or bool(layout.drop)
        lines, cells = rectangle(path, rows, ragged or chooses or layout.allow_missing)
        table = cls(path, layout, cells, lines)
        if layout.index_column:
            if cells.shape[1] < 2:
                raise ValueError(
                    f"{path} has only one column, so it cannot have an index column: give "
                    f"{option('index_column', False)}"
                )
            place = 0 if layout.index_column is True else table.position(layout.index_column)
            table.index, table.cells = cells[:, place].tolist(), np.delete(cells, place, axis=1)
        if chooses:
            table._choose_columns()
        return table

    def position(self, column: str | int) -> int:
        """Where a column is. To name one by its heading is to say that there is a header."""
        headings = self.cells[0].tolist()
        if not isinstance(column, str):
            if not 0 <= column < len(headings):
                counting = " (positions count from 0, after the index column)" * bool(self.index)
                raise ValueError(
                    f"{self.path} has {len(headings)} columns, so none is {column}{counting}"
                )
            return column
        fits = [c for c, own in enumerate(headings) if own == column]
        fits = fits or [
            c for c, own in enumerate(headings) if own.casefold() == column.strip().casefold()
        ]
        if len(fits) != 1:
            shown = headings if len(headings) <= 20 else excerpt(headings)
            raise ValueError(
                f"{self.path} needs one column named {column!r}, but has {shown}"
                f"{self._title_above(column)}"
            )
        self.layout = replace(self.layout, header=True)
        return fits[0]

    def _title_above(self, heading: str) -> str:
        """Advice, if the heading stands a few lines down."""
        below = np.flatnonzero((np.strings.lower(self.cells[1:20]) == heading.lower()).any(axis=1))
        if not len(below):
            return ""
        return f"; to pass over a title, give {option('skip_rows', self.lines[below[0] + 1] - 1)}"

    def _choose_columns(self) -> None:
        chosen = self.layout.columns
        kept = range(self.cells.shape[1]) if chosen is None else [self.position(c) for c in chosen]
        dropped = {self.position(column) for column in self.layout.drop}
        if not (kept := [c for c in kept if c not in dropped]):
            raise ValueError(f"no column of {self.path} is left to read")
        self.cells = self.cells[:, kept]
        if chosen is not None and self.layout.index_column is None:  # these are meant as data
            self.layout = replace(self.layout, index_column=False)

    def has_words(self, row: int) -> bool:
        """Whether a row holds no number at all."""
        return bool(np.isnan(self._parse(self.cells[row])).all())

    def item_names(self, texts: list[str] | None, heading: str | None = None) -> pd.Index | None:
        """Names as an index. Whole numbers with no heading may be just pandas' or R's numbering."""
        if texts is None:
            return None
        heading = None if (heading or "").lower() in ("", "unnamed: 0") else heading
        if heading is None and all(map(_is_plain_integer, texts)):
            return pd.Index(list(map(int, texts)))
        return pd.Index(texts, name=heading)

    def numbers(self, *, indices: bool = False) -> Any:
        """Return a float64 array, or a data frame if the file names the features.

        With ``indices``, a first row 1, 2, 3 or a first column that counts up is ordinary data.
        """
        if self.layout.index_column is None and len(self.cells) > 1 and self.cells.shape[1] > 1:
            self._refuse_index_column(indices)
        self._take_header(self._has_header(indices))
        values = self._parse(self.cells)
        bad = ~np.isfinite(values)
        if self.layout.allow_missing and bad.any():  # an item that lacks this view
            missing = np.isin(np.strings.lower(self.cells), list(_MISSING))
            bad &= ~missing.all(axis=int(self.layout.items == "rows"), keepdims=True)
        if bad.any():
            raise self._bad_number(*np.argwhere(bad)[0])
        if self.layout.index_column is None and not indices:
            self._refuse_identifiers(values)
        names, index = self.names, self.item_names(self.index, self.index_heading)
        if self.layout.items == "columns":
            names, index = self.index, self.item_names(self.names)
        values = self.layout.orient(values)
        return NamedArray.of(values, index) if names is None else pd.DataFrame(values, index, names)

    def classes(self, column: str | int | None, as_text: bool, n_items: int | None) -> Any:
        """Return one column of classes, as numbers if all are numbers and otherwise as text."""
        place = self.position(column or 0)
        if place and self.layout.index_column is None and self._first_column_names_rows():
            self.index = self.cells[:, 0].tolist()
            self.layout = replace(self.layout, header=True)
        self.cells, header = self.cells[:, [place]], self.layout.header
        self._take_header(self._classes_have_header(n_items) if header is None else header)
        missing = np.isin(np.strings.lower(self.cells[:, 0]), list(_MISSING))
        if self.layout.allow_missing and 0 < missing.sum() < len(missing):
            lines = np.array(self.lines)[~missing].tolist()
            known = replace(self, cells=self.cells[~missing], lines=lines)._read_classes(as_text)
            labels = np.full(
                len(missing), np.nan, dtype=object if known.dtype.kind == "U" else float
            )
            labels[~missing] = known
            return labels
        return self._read_classes(as_text)

    def _first_column_names_rows(self) -> bool:
        heading, *cells = self.cells[:, 0].tolist()
        has_header = self.layout.header or (self.layout.header is None and is_identifier(heading))
        names_rows = is_identifier(heading) or heading.lower() in _INDEX_NAMES
        names_rows = names_rows or np.isnan(self._parse(self.cells[1:, 0])).all()
        return bool(has_header and names_rows and len(set(cells)) == len(cells))

    def _read_classes(self, as_text: bool) -> Any:
        cells, numbers = self.cells[:, 0].tolist(), self._parse(self.cells[:, 0])
        counts, numeric = Counter(cells), np.isfinite(numbers)
        # Among numbers, words that never recur are stray lines; recurring ones are classes.
        stray = numeric.any() and all(counts[cell] == 1 for cell in self.cells[~numeric, 0])
        for line, cell, is_number in zip(self.lines, cells, numeric, strict=True):
            if cell.lower() in _MISSING:
                raise ValueError(
                    f"{self.path} has a missing label ({cell!r}) on line {line}; to keep the row "
                    f"as unlabelled, give {option('allow_missing', True)}"
                )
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
        others = [cell for cell, word in zip(first, words, strict=True) if not word]
        if any(words) and all(
            re.search(r"[^\W\d_]{2}|\d[A-DF-Z]", cell) and cell.lower() not in _MISSING
            for cell in others
        ):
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
            f"line {self.lines[0]} of {self.path} ({excerpt(self.cells[0])}) may be a header: "
            f"{either('header')}; lines of title need {option('skip_rows', 1)} or more"
        )

    def _take_header(self, header: bool) -> None:
        if not header:
            return
        if len(self.cells) == 1:
            raise ValueError(f"{self.path} has a header ({excerpt(self.cells[0])}) and no data")
        self.names = [name.removeprefix("# ") for name in self.cells[0].tolist()]  # from savetxt
        self.cells, self.lines = self.cells[1:], self.lines[1:]
        if self.index:
            self.index_heading, *self.index = self.index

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
                f"the first column of {self.path} ({excerpt(column)}) may be an index of row "
                f"names or numbers: {either('index_column')}"
            )

    def _refuse_identifiers(self, values: Any) -> None:
        for heading, column in zip(self.names or (), values.T, strict=False):
            distinct = len(np.unique(column)) == len(column) and not (column % 1).any()
            if is_identifier(heading) and distinct and values.shape[1] > 1:
                first = heading == (self.names or [""])[0]
                index = option("index_column", True) if first else option("drop", heading)
                raise ValueError(
                    f"the column {heading!r} of {self.path} may be an identifier: give {index} if "
                    f"it is, or {option('index_column', False)} if it is a feature"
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
        elif self.names and np.isnan(self._parse(self.cells[:, column])).all():
            hint = f"; if that column is no feature, give {option('drop', self.names[column])}"
        name = f" ({self.names[column]!r})" if self.names else ""
        return ValueError(
            f"{self.path} has {repr(cell[:60]) if cell else 'an empty cell'} on line "
            f"{self.lines[row]}, column {column + 1 + (self.index is not None)}{name}, where a "
            f"finite number is needed{hint}"
        )


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _counts_up(numbers: Any, starts: tuple[int, ...]) -> bool:
    return numbers[0] in starts and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))


def _is_plain_integer(text: str) -> bool:
    return re.fullmatch(r"0|[1-9]\d{0,17}", text) is not None
