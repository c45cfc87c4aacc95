"""How a file is laid out."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rpsa_cvx._utils.checks import check_choice, check_count


@dataclass(frozen=True)
class Layout:
    """The options that every reader takes; see :func:`read_view`."""

    items: str = "rows"
    header: bool | None = None
    index_column: bool | str | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    encoding: str = "utf-8-sig"
    columns: Sequence[str | int] | None = None
    drop: Sequence[str | int] = ()
    allow_missing: bool = False

    def __post_init__(self) -> None:
        check_choice(self.items, "items", ("rows", "columns"))
        check_choice(self.header, "header", (None, True, False))
        if not isinstance(self.index_column, str):
            check_choice(self.index_column, "index_column, unless a heading,", (None, True, False))
        for name in ("columns", "drop"):
            if isinstance(value := getattr(self, name), str | int):
                object.__setattr__(self, name, [value])
        check_choice(self.delimiter, "delimiter", (None, ",", ";", "\t", " ", "|"))
        check_choice(self.decimal, "decimal", (".", ","))
        check_count(self.skip_rows, "skip_rows", minimum=0)
        try:
            codecs.lookup(self.encoding)
        except LookupError as error:
            raise ValueError(f"encoding {self.encoding!r} is unknown") from error

    def orient(self, matrix: Any) -> Any:
        """Return the matrix with one item in each row."""
        return matrix if self.items == "rows" else matrix.T

    def other_orientation(self) -> str:
        """Suggest the other choice of ``items``, as the end of a message."""
        other = "columns" if self.items == "rows" else "rows"
        return f"; if the items are its {other}, give items={other!r}"
