"""A table's header, index and values. What reads in two ways is refused, with the remedy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx.data.columns import columns_headed, is_identifier
from rpsa_cvx.data.named_array import NamedArray
from rpsa_cvx.readers import cells
from rpsa_cvx.readers.cells import counts_up, excerpt, is_word, spelling
from rpsa_cvx.readers.options import Layout

INDEX_HEADINGS = ("", "unnamed: 0", "id", "index", "name")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average)\W*", re.IGNORECASE)


@dataclass
class Table:
    """A file's first row as text, which may be a header, and the typed columns below it.

    ``body`` has line numbers as its index. ``places`` lists the columns that are data, and
    ``respell`` reads one column of a text file again, as it is spelled.
    """

    path: Path
    layout: Layout
    top: list[str]
    top_line: int
    body: pd.DataFrame
    respell: Callable[[int], pd.Series] | None = None
    index: pd.Index | None = None  # Parquet stores one
    nested: Sequence[int] = ()  # its columns that make no table

    def __post_init__(self) -> None:
        self.places, self.header = list(range(len(self.top))), self.layout.header
        self.index_place: int | None = None
        if isinstance(self.layout.index_column, str):
            self._take_index(self.position(self.layout.index_column))
        elif self.layout.index_column and self.index is None:
            self._take_index(0)

    def position(self, column: str | int) -> int:
        """Where a column is. To name one by its heading is to say that there is a header."""
        places = [c for c in range(len(self.top)) if c != self.index_place]
        if not isinstance(column, str):
            if 0 <= column < len(places):
                return places[column]
            counting = "from 0" + ", after the index column" * (self.index_place is not None)
            raise self.error(f"has {len(places)} columns, so none is {column} (counted {counting})")
        fits = [places[c] for c in columns_headed([self.top[c] for c in places], column)]
        if len(fits) != 1:
            raise self.error(f"needs one column named {column!r}, but has {excerpt(self.top, 20)}")
        self.header = True
        return fits[0]

    def choose_columns(self, column: str | int | None = None) -> None:
        """Keep that one column, or those that the layout asks for, and look for an index."""
        chosen = self.layout.columns if column is None else [column]
        kept = self.places if chosen is None else [self.position(own) for own in chosen]
        dropped = [self.position(own) for own in self.layout.drop]
        rest = [c for c in self.places if c not in dropped]
        self.places = [c for c in kept if c not in dropped]
        if not self.places:
            raise self.error("has no column left to read")
        # A stored index of bare numbers is only what sorting or splitting a frame leaves.
        is_named = self.index is not None and (self.index.name or self.index.dtype.kind != "i")
        if is_named or self.index_place is not None or self.layout.index_column is False:
            return
        for c in rest if len(rest) > 1 else ():
            is_likely = c == rest[0] or (is_identifier(self.top[c]) and self.body[c].is_unique)
            if is_likely and (chosen is None or c not in kept) and self._names_rows(c):
                return self._take_index(c)

    def _names_rows(self, place: int) -> bool:
        """Whether a column can only be the index. If it may be either, that is an error."""
        corner, column = self.top[place], self.body[place].dropna()
        first = self.parse([] if self.header or is_word(corner) or not corner else [corner])
        sample = column.iloc[:: 1 + len(column) // 500]
        n_names = sum(map(cells.is_name, sample[np.isnan(self.parse(sample))]))
        is_text = 2 * n_names > len(sample) and not np.isfinite(first).any()
        numbers = self.parse([] if is_text else column)
        is_headed = len(column) and self._heads_index(place)
        is_whole, is_used = not (numbers % 1 > 0).any(), place in self.places
        repeats = column[column.duplicated() | column.eq(corner)]
        if not len(repeats) and (is_text or (is_headed and (is_whole or not is_used))):
            return True
        counts = len(first) + len(column) > 2 and counts_up(np.r_[first, numbers])
        is_headed = is_headed and (is_whole or corner.lower() in INDEX_HEADINGS)
        if is_used and (is_text or is_headed or counts):
            but = f", but repeats {excerpt(repeats.iloc[:1])}" if len(repeats) else ""
            raise self.error(
                f"has a first column ({excerpt([corner, *column.iloc[:4]])}) that may be an index "
                f"of row names or numbers{but}: give index_column=True if it is, or "
                "index_column=False if it is data"
            )
        return False

    def _heads_index(self, place: int) -> bool:
        corner, others = self.top[place], self.top[place + 1 :]
        if not corner:  # in a row of numbers it is a missing value
            return bool(self.header or any(map(is_word, others)) or counts_up(self.parse(others)))
        is_heading = corner.lower() in INDEX_HEADINGS or is_identifier(corner)
        return is_heading and self.header is not False

    def _take_index(self, place: int) -> None:
        self.index_place, self.places = place, [c for c in self.places if c != place]
        if not self.places:
            raise self.error("has only an index column: give index_column=False")
        if self.header is None and self._heads_index(place):
            self.header = True
        if self.body[place].hasnans:  # with no name either, an empty row is no item
            self.body = self.body.dropna(how="all")

    def column(self, place: int, spelled: bool = True) -> pd.Series:
        """A column's cells by line, less any heading: as a text file spells them, or else typed."""
        if self.header and not len(self.body):
            raise self.error(f"has a header ({excerpt(self.top)}) and no data")
        if place in self.nested:
            raise self.error(
                f"has records or lists of different lengths in its column {self.top[place]!r}; to "
                f"leave it out, give drop={self.top[place]!r}"
            )
        column = self.body[place]
        if spelled and self.respell and not pd.api.types.is_string_dtype(column.dropna()):
            column = self.respell(place)[column.index]
        if self.header:
            return column
        return pd.concat([pd.Series(self.top[place], [self.top_line]), column.astype(object)])

    def names(self) -> pd.Index | None:
        """What the file calls its rows."""
        if self.index_place is None:
            return self.index
        names = self.column(self.index_place)
        if self.layout.delimiter != " ":  # among word vectors, a no-break space is a word
            names = cells.spellings(names)
        if (names == "").any():
            raise self.error(f"has no name for the item on line {(names == '').idxmax()}")
        return cells.as_index(names, self.top[self.index_place] * bool(self.header))

    def parse(self, column: Any) -> Any:
        """Convert to float64, with NaN for whatever is not a number."""
        return cells.numbers(column, self.layout.decimal)

    def numbers(self, *, indices: bool = False) -> Any:
        """Return a float64 array, or a data frame if the file names the features.

        With ``indices``, a first row 1, 2, 3 is ordinary data.
        """
        top = [self.top[c] for c in self.places]
        if self.header is None:
            self.header, first = cells.is_header(top), self.parse(top)
            counts = counts_up(first) and not (indices and first[0] == 1)
            # Beside names that were not announced, whole numbers that rise may be wavelengths.
            rises = (np.diff(first) > 0).all() and (first == first.round()).all()
            is_guess = self.index_place is not None and self.layout.index_column is None
            is_unlike = any(self.body[c].dtype.kind == "f" for c in self.places)
            if len(top) > 1 and (counts or (rises and is_guess and is_unlike)):
                raise self.maybe_header()
        names = self.names()
        values = np.empty((len(self.body) + 1, len(top)), order="F" if self.header else "C")
        values[0] = self.parse(top)
        for own, place in zip(values.T, self.places, strict=True):
            own[1:] = self.parse(self.column(place, False) if self.header else self.body[place])
        values = values[int(self.header) :]
        if not np.isfinite(values).all():
            self._check_gaps(values)
        headings = [own.removeprefix("# ") for own in top] if self.header else None  # from savetxt
        values = self.layout.orient(values)
        if self.layout.items == "columns":
            names, headings = headings and cells.as_index(headings), names
        last = str(names[-1]) if names is not None and len(names) > 1 else ""
        is_summary = _SUMMARY.fullmatch(last)
        if is_summary and (self.header or np.allclose(values[-1], values[:-1].sum(axis=0), 0.01)):
            raise self.error(
                f"ends with {last!r}, which seems to sum up the items: delete it or, "
                "if it is an item, move it up"
            )
        if headings is None:
            return NamedArray.of(values, names)
        return pd.DataFrame(values, names, list(map(str, headings)), copy=False)

    def _check_gaps(self, values: Any) -> None:
        bad = ~np.isfinite(values)
        if self.layout.allow_missing:  # an item that lacks this view
            missing = np.array([cells.missing(self.column(c, False)) for c in self.places]).T
            bad &= ~missing.all(axis=int(self.layout.items == "rows"), keepdims=True)
        if not bad.any():
            return
        row, c = np.unravel_index(bad.argmax(), bad.shape)
        column, heading = self.column(self.places[c]), self.top[self.places[c]]
        cell = spelling(column.iloc[row])
        hint = cells.remedy(cell)
        if row == 0 and not self.header and any(map(is_word, self.top)):
            hint = hint or "; if that line is a header, give header=True"
        elif self.header and heading and bad[:, c].all():
            hint = hint or f"; if that column is no feature, give drop={heading!r}"
        place = f"line {column.index[row]}, column {self.places[c] + 1}"
        raise self.error(
            f"has {repr(cell[:60]) if cell else 'an empty cell'} on {place}"
            f"{f' ({heading!r})' * bool(self.header)}, where a finite number is needed{hint}"
        )

    def maybe_header(self) -> ValueError:
        """The error for a first line that could be either a header or data."""
        return self.error(
            f"begins with a line ({excerpt(self.top)}) that may be a header: give header=True if "
            "it is, or header=False if it is data"
        )

    def error(self, fault: str) -> ValueError:
        """An error that names the file, and first of all a line that looks like a title."""
        counts, filled = self.body[:20].count(axis=1), [own for own in self.top if own]
        full = counts.index[counts >= max(counts.max() - 1, len(filled) + 1)]
        if len(full) and filled and len(filled) < max(2, counts.max() - 1) and is_word(filled[0]):
            fault = (
                f"begins with a short line ({excerpt(filled)}); to pass over a title, give "
                f"skip_rows={int(full[0]) - 1}. As it is, it {fault}"
            )
        return ValueError(f"{self.path} {fault}")
