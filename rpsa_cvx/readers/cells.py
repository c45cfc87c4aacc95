"""What a table's cells hold: numbers, names, headings or nothing."""

import re
from typing import Any

import numpy as np
import pandas as pd

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?")
_QUANTITY = re.compile(r"\W*\d[\d.,'\s]*([eE][-+]?\d+)?(\W*|\s[^\W\d]+|[kcm]?[gmls])")


def numbers(cells: Any, decimal: str = ".") -> Any:
    """Convert to float64, with NaN for whatever is not a number."""
    cells = cells if isinstance(cells, pd.Series) else pd.Series(cells, dtype=object)
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(cells)  # the code of a null is -1
    return np.array([*(_number(own, decimal) for own in distinct), np.nan])[codes]


def _number(cell: Any, decimal: str = ".") -> float:
    if isinstance(cell, str):
        cell = cell.replace("\N{MINUS SIGN}", "-").replace("_", "?")  # Python reads 1_2 as 12
        if decimal == ",":  # a point would separate thousands
            cell = cell.replace(".", "?").replace(",", ".")
        cell = {"true": 1, "false": 0}.get(cell.lower(), cell)
    try:
        return float(cell)
    except (ValueError, TypeError):
        return np.nan


def spelling(cell: Any) -> str:
    """A cell as a name: with no space around it, and 7 for the number 7.0."""
    if isinstance(cell, str):
        return cell.replace("\xa0", " ").strip()
    if pd.isna(cell) is True:
        return ""
    is_whole = isinstance(cell, bool | np.bool_ | float) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell)


def spellings(cells: pd.Series) -> pd.Series:
    """The :func:`spelling` of each cell, with one encoding for each accented letter."""
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(spelling)
    cells = cells.fillna("").str.strip()
    if cells.str.contains("[^ -~]").any():  # plain ASCII needs no such slow care
        cells = cells.str.replace("\xa0", " ").str.normalize("NFC")
    return cells


def missing(cells: pd.Series) -> Any:
    """Which cells are null, or hold a mark such as NA."""
    if cells.dtype.kind != "O":
        return cells.isna().to_numpy()
    return spellings(cells).str.lower().isin(_MISSING).to_numpy()


def is_word(text: str) -> bool:
    """Whether text is no number, does not start like one, and marks no missing value."""
    is_number = not np.isnan(_number(text)) or re.match(r"[-+\N{MINUS SIGN}]?[.,]?\d", text)
    return not is_number and text.lower() not in _MISSING


def is_name(cell: Any) -> bool:
    """Whether a cell is neither missing nor a quantity, as 1,5 and 12% and 3 kg are."""
    text = spelling(cell)
    return not _QUANTITY.fullmatch(text) and text.lower() not in _MISSING


def is_header(row: list[str]) -> bool:
    """Whether a row has words, and beside them only headings such as 2-Aminobutyrate."""
    others = [own for own in row if not is_word(own)]
    lettered = (re.search(r"[^\W\d_]{2}|\d[A-DF-Z]", own) and is_name(own) for own in others)
    return len(others) < len(row) and all(lettered)


def counts_up(values: Any) -> bool:
    """Whether the numbers are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) > 0 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def as_index(names: Any, heading: str = "") -> pd.Index:
    """Names as an index. Whole numbers with no heading may be just pandas' or R's numbering."""
    if heading.lower() not in ("", "unnamed: 0"):
        return pd.Index(names).rename(heading)
    are_numbers = all(re.fullmatch(r"0|[1-9]\d{0,17}", name) for name in names)
    return pd.Index(list(map(int, names)) if are_numbers else list(names))


def remedy(text: str) -> str:
    """Advice, as the end of a message, if text is numbers in a form that was not read."""
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text):
        thousands = "; if it separates thousands, remove it" * (text[-4:-3] == ",")
        return f"; if the comma is a decimal mark, give decimal=','{thousands}"
    if re.fullmatch(r"[-+]?\d{1,3}([,.' ]\d{3})+([,.]\d+)?", text):
        return "; save the numbers without separators of thousands"
    if re.search(r"([,;|] *|\d +)[-+.]?\d[^:]*$", text):
        return "; if these are several values, name their delimiter"
    return ""


def excerpt(cells: Any, count: int = 4) -> str:
    """The first few cells, for a message."""
    shown = ", ".join(repr(spelling(cell)[:30]) for cell in list(cells)[:count])
    return shown + ", ..." * (len(cells) > count)
