"""Output files: written whole, and safe to open in a spreadsheet."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rpsa_cvx._utils.files import replacing

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TRUTH = re.compile(rf"true|false|{_MONTH}\W*\d.*", re.IGNORECASE | re.DOTALL)
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")  # longer ones are shown with an exponent


def write_csv(path: str | None, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a table to a file, or without one to standard output."""
    if path is None:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        _write_rows(sys.stdout, header, rows)
        return
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")  # Excel needs the mark
        _write_rows(text, header, rows)
        text.detach()


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, or read as a number or date."""
    is_word = text[:1].isalpha() and not _DATE_OR_TRUTH.fullmatch(text)
    return text if is_word or not text or _PLAIN_INTEGER.fullmatch(text) else f"'{text}"


def _write_rows(file: Any, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    # Quoted, so that a semicolon or a tab within a name starts no cell of its own.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
