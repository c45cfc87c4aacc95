"""How a file is laid out, and how to name those options in a message."""

from dataclasses import dataclass
from typing import Any

from rpsa_cvx._utils.checks import check_choice, check_count


@dataclass(frozen=True)
class Layout:
    """The options that every reader takes; see :func:`read_view`."""

    items: str = "rows"
    header: bool | None = None
    index_column: bool | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        check_choice(self.items, "items", ("rows", "columns"))
        check_choice(self.header, "header", (None, True, False))
        check_choice(self.index_column, "index_column", (None, True, False))
        check_choice(self.delimiter, "delimiter", (None, ",", ";", "\t", " ", "|"))
        check_choice(self.decimal, "decimal", (".", ","))
        check_count(self.skip_rows, "skip_rows", minimum=0)

    def orient(self, matrix: Any) -> Any:
        """Return the matrix with one item in each row."""
        return matrix if self.items == "rows" else matrix.T

    def other_orientation(self) -> str:
        """Suggest the other choice of ``items``, as the end of a message."""
        other = "columns" if self.items == "rows" else "rows"
        return f"; if the items are its {other}, give {option('items', other)}"


def option(name: str, value: Any) -> str:
    """Spell an option for Python and for the command line."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag} {value})"


def either(name: str) -> str:
    """Ask for a yes-or-no option, as the end of a message."""
    return f"give {option(name, True)} if it is, or {option(name, False)} if it is data"
