"""Workbooks and Parquet files, whose cells keep their types and whose nulls keep their places."""

from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx.data.names import item_names
from rpsa_cvx.readers.binary import reading
from rpsa_cvx.readers.cells import spelling
from rpsa_cvx.readers.options import Layout
from rpsa_cvx.readers.table import Table

MAX_WORKBOOK_BYTES = 50_000_000
MAX_CELLS = 50_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def read_workbook(path: Path, sheet: str | None, layout: Layout) -> Table:
    """Read the sheet of that name, or the only one with values."""
    _require(path, "python_calamine", "openpyxl")
    from python_calamine import CalamineWorkbook

    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise TooLargeError(f"{path} is over {MAX_WORKBOOK_BYTES / 1e6:.0f} MB; save it as Parquet")
    with reading(path), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        wanted = [own for own in book.sheet_names if own.casefold() == (sheet or own).casefold()]
        sheets = (book.get_sheet_by_name(own, load_merged_cells=False) for own in wanted)
        filled = [own for own in sheets if own.height]
    if len(filled) != 1:
        fault = f"has no sheet {sheet!r} with values" if sheet else f"needs a sheet, as {path}:NAME"
        fault = fault if filled or sheet else "has no values"
        raise ValueError(f"{path} {fault}; it holds {', '.join(map(repr, book.sheet_names))}")
    with reading(path):
        cells = pd.DataFrame(filled[0].to_python(skip_empty_area=False), dtype=object)
        corners = np.array([filled[0].start, filled[0].end])
        corners = np.vstack([corners, *_formulas_outside(path, filled[0].name, corners)])
    (top, left), (bottom, right) = corners.min(axis=0), corners.max(axis=0)
    cells = cells.reindex(index=range(bottom + 1), columns=range(right + 1))
    cells = cells.mask(cells.eq("")).iloc[max(top, layout.skip_rows) :, left:]
    if cells.empty:
        raise ValueError(f"{path} is empty below row {layout.skip_rows}")
    cells = cells.set_axis(cells.index + 1).set_axis(range(cells.shape[1]), axis=1)
    first = [
        spelling(own).replace(".", layout.decimal) if isinstance(own, float) else spelling(own)
        for own in cells.iloc[0]
    ]
    return Table(path, layout, first, cells.index[0], cells.iloc[1:].infer_objects())


def _formulas_outside(path: Path, sheet: str, corners: Any) -> list[tuple[int, int]]:
    """Where formulas lie that were never computed, which calamine leaves out at a sheet's edge."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        own = book[sheet]
        declared = [[own.min_row, own.min_column], [own.max_row, own.max_column]]
        if declared == (corners + 1).tolist():
            return []
        own.reset_dimensions()
        cells = (cell for row in own.iter_rows() for cell in row)
        return [(cell.row - 1, cell.column - 1) for cell in cells if cell.data_type == "f"]


def read_parquet(path: Path, layout: Layout) -> Table:
    """Read a Parquet file, with the index that pandas stored in it."""
    _require(path, "pyarrow")
    from pyarrow import parquet, table

    with reading(path), parquet.ParquetFile(path, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        count = sum(own.column(c).num_values for own in groups for c in range(own.num_columns))
        if count > MAX_CELLS:
            raise TooLargeError(
                f"{path} has {count:,} cells (the limit is {MAX_CELLS:,}); save it as .npy"
            )
        # A decoded column holds half as much memory again as its values, until it is copied.
        schema = file.schema_arrow
        arrays = [file.read([name])[name].combine_chunks() for name in schema.names]
        frame = table(arrays, schema=schema).to_pandas(split_blocks=True, integer_object_nulls=True)
    index = None if layout.index_column is False else item_names(frame)
    levels = {own: frame.index.get_level_values(own) for own in frame.index.names if own}
    for heading, level in levels.items():
        if str(heading).casefold() == str(layout.index_column).casefold():
            index, layout = level, replace(layout, index_column=True)
    columns = [
        part
        for heading, column in frame.reset_index(drop=True).items()
        if heading not in levels or not np.array_equal(column, levels[heading])
        for part in _spread(str(heading), column)
    ]
    headings, values = [own for own, _ in columns], [own for _, own in columns]
    body = pd.DataFrame(dict(enumerate(values)), pd.RangeIndex(len(frame)), copy=False)
    body.index += 1
    nested = [c for c, own in enumerate(values) if own is None]
    return Table(path, replace(layout, header=True), headings, 0, body, index=index, nested=nested)


def _spread(heading: str, column: pd.Series) -> list[tuple[str, Any]]:
    """An embedding is often one column of lists, which becomes a column for each place in them.

    Records, and lists of different lengths, give ``None``: an error only if they are used.
    """
    cells = column.dropna() if column.dtype == object else column[:0]
    if not len(cells) or not isinstance(cells.iloc[0], np.ndarray | list | dict):
        return [(heading, column)]
    if not isinstance(cells.iloc[0], np.ndarray) or cells.map(len).nunique() > 1:
        return [(heading, None)]
    spread = pd.DataFrame(np.stack(cells.tolist()), cells.index).reindex(column.index)
    return [part for c, own in spread.items() for part in _spread(f"{heading}_{c}", own)]


def _require(path: Path, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ImportError(
            f"reading {path} needs the extra 'tables': pip install '.[tables]' in a clone"
        )
