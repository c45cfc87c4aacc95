"""How a file is laid out, and how to name those options in a message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rpsa_cvx._utils.checks import check_choice, check_count

_FLAG_PREFIX: ContextVar[str | None] = ContextVar("prefix", default=None)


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

    def orient(self, matrix: Any) -> Any:
        """Return the matrix with one item in each row."""
        return matrix if self.items == "rows" else matrix.T

    def other_orientation(self) -> str:
        """Suggest the other choice of ``items``, as the end of a message."""
        other = "columns" if self.items == "rows" else "rows"
        return f"; if the items are its {other}, give {option('items', other)}"


def option(name: str, value: Any) -> str:
    """Spell an option for Python and for the command line, or within :func:`as_flags` as a flag."""
    flag = name.replace("_", "-")
    flag = f"--{'' if value else 'no-'}{flag}" if isinstance(value, bool) else f"--{flag} {value}"
    prefix = _FLAG_PREFIX.get()
    return f"{name}={value!r} ({flag})" if prefix is None else f"{prefix} {flag}"


@contextmanager
def as_flags(prefix: str) -> Iterator[None]:
    """Have the readers give their advice as words to add to a command, after this prefix."""
    token = _FLAG_PREFIX.set(prefix)
    try:
        yield
    finally:
        _FLAG_PREFIX.reset(token)


def either(name: str) -> str:
    """Ask for a yes-or-no option, as the end of a message."""
    return f"give {option(name, True)} if it is, or {option(name, False)} if it is data"
