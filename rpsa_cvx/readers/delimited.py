"""Delimited text and word vectors. The first lines give the dialect, and pandas parses the rest."""

import csv
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.readers.binary import reading
from rpsa_cvx.readers.cells import is_word, spelling
from rpsa_cvx.readers.options import Layout
from rpsa_cvx.readers.table import Table

MAX_BYTES = 500_000_000
_SAMPLE_LINES = 50
_CHUNK_CELLS = 500_000  # pandas holds a chunk's text at several times the size of its numbers
# Before 3.1, pandas gets the last digit of a number wrong unless it is asked not to.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read(path: Path, layout: Layout) -> Table:
    """Read a text file, which may be gzipped."""
    with _opened(path, layout) as file:
        sample = list(islice(file, _SAMPLE_LINES))
    lines = [line for line in sample if line.strip()] or [""]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    n_words = _declared_words(lines, suffix)
    if n_words is not None or suffix == ".vec":
        skipped = layout.skip_rows + (n_words is not None)
        layout = replace(layout, header=False, index_column=True, delimiter=" ", skip_rows=skipped)
    layout = replace(layout, delimiter=layout.delimiter or _delimiter(lines, suffix, layout))
    # Among word vectors, a quotation mark is a word or part of one.
    is_paired = all(line.count('"') % 2 == 0 for line in lines) and '"' in "".join(lines)
    quoted = layout.delimiter != " " or (n_words is None and is_paired)
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    table = _table(path, layout, delimiter=layout.delimiter, quoting=quoting, skipinitialspace=True)
    if n_words is not None and len(table.body) + 1 < n_words:
        raise ValueError(
            f"{path} is cut short: its first line declares {n_words:,} words, and it has "
            f"{len(table.body) + 1:,}; if you shortened it, correct that count"
        )
    return table


@contextmanager
def _opened(path: Path, layout: Layout) -> Iterator[Any]:
    """The file's text, after the lines to skip."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        with reading(path):
            size = file.seek(0, io.SEEK_END)
        if size > MAX_BYTES:
            raise TooLargeError(
                f"{path} has {size / 1e9:,.1f} GB of text (the limit is {MAX_BYTES / 1e9} GB); "
                "save it as .npy or .mat"
            )
        file.seek(0)
        try:
            with io.TextIOWrapper(file, layout.encoding) as text:
                list(islice(text, layout.skip_rows))
                yield text
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {layout.encoding.removesuffix('-sig')} text; save it as UTF-8, or "
                "name its encoding, such as encoding='cp1252' or 'utf-16'"
            ) from error


def _declared_words(lines: list[str], suffix: str) -> int | None:
    """The number of words, if the first line is word2vec's: that, and the length of a vector."""
    declared = re.fullmatch(r"(\d+) (\d+)\s*", lines[0])
    first = "".join(lines[1:2]).rstrip().split(" ")
    fits = declared and len(first) == int(declared[2]) + 1 and (len(first) > 2 or is_word(first[0]))
    return int(declared[1]) if declared and (fits or suffix == ".vec") else None


def _delimiter(lines: list[str], suffix: str, layout: Layout) -> str:
    """The first usual delimiter that most lines hold outside quotes."""
    comma = "," * (layout.decimal == ".")
    usual = {".tsv": "\t", ".csv": f"\t;{comma}"}.get(suffix, f"\t;{comma} ")
    bare = [re.sub(r'"[^"]*"', "", line.strip(" \n")) for line in lines]
    common = (mark for mark in usual if 2 * sum(mark in line for line in bare) > len(bare))
    return next(common, "," if suffix == ".csv" and comma else "\t")


def _table(path: Path, layout: Layout, **dialect: Any) -> Table:
    def records(strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank lines. This is slow, so it is kept for odd files."""
        with _opened(path, layout) as file:
            line = layout.skip_rows
            try:
                for row in csv.reader(file, strict=strict, **dialect):
                    line += 1
                    yield from [(line, row)] if row else ()
            except csv.Error as error:
                fault = f"has a misplaced quote on line {line + 1} ({error})"
                raise ValueError(f"{path} {fault}") from error

    def parse(text_column: int) -> pd.DataFrame:
        with _opened(path, layout) as file:
            list(islice(csv.reader(file, **dialect), line - layout.skip_rows))
            chunks = pd.read_csv(
                file,
                names=range(widest + 1),  # the spare one shows a row that is too long
                dtype={text_column: object},
                na_values=[""],
                keep_default_na=False,
                skip_blank_lines=False,
                decimal=layout.decimal,
                chunksize=max(100, _CHUNK_CELLS // widest),
                low_memory=False,
                **dialect,
                **_EXACT,
            )
            parts = [{c: own.to_numpy() for c, own in chunk.items()} for chunk in chunks]
        # Joined column by column, the values are never held twice.
        columns = {c: np.concatenate([part.pop(c) for part in parts]) for c in range(widest + 1)}
        return pd.DataFrame(columns, line + 1 + np.arange(len(columns[0])), copy=False)

    filled = list(islice((own for own in records() if "".join(own[1]).strip()), _SAMPLE_LINES))
    if not filled:
        raise ValueError(f"{path} is empty")
    is_data = len(filled[0][1]) == 1 or not any(map(is_word, filled[0][1]))
    line, row = next(records()) if layout.allow_missing and is_data else filled[0]
    top = list(map(spelling, row))
    widest = max(len(top), *(len(row) for _, row in filled))
    text_column = 0 if filled[-1][1][0].isdigit() else -1  # digits may be a name, such as 007
    try:
        body = parse(text_column)
    except pd.errors.ParserError:  # a quote is left open, or a later row is wider still
        widest = max(len(row) for _, row in records(strict=True))
        body = parse(text_column)
    # A stray quote swallows lines, which pandas does not report.
    texts = (own.to_numpy() for _, own in body.items() if own.dtype.kind == "O")
    if any("\n" in "".join(map(str, own)) for own in texts):
        list(records(strict=True))
    present = body.notna()
    width = 1 + max([0, *np.flatnonzero(present.any()), *(c for c, own in enumerate(top) if own)])
    lines = np.r_[line, body.index[present.any(axis=1)]]
    if len(lines) <= len(body):  # an empty row is a missing item, and a blank line is nothing
        kept = [own for own, row in records() if len(row) > 1 or width == 1]
        steps = np.diff(lines)
        if width == 1 and not (len(steps) > 1 and steps.min() == steps.max() > 1):
            kept += range(line, lines[-1])  # unless double-spaced, a single column has no others
        last = None if layout.allow_missing else lines[-1]
        body = body[body.index.isin([*kept, *lines])].loc[:last]
    if len(top) < width and present[width - 1].mean() <= 0.5 and len(top) > 1:
        raise ValueError(
            f"line {present[width - 1].idxmax()} of {path} has {width} values, and line {line} has "
            f"{len(top)}; look for a stray delimiter"
        )
    if len(top) == width - 1 and len(filled[-1][1]) >= width:
        is_header = layout.index_column is True or all(map(is_word, top))
        top = [""] * is_header + top  # R gives the index column no heading
    top = (top + [""] * width)[:width]
    return Table(path, layout, top, line, body, lambda c: parse(c)[c])
