"""Arrays in .npy and .npz files. Declared shapes are checked first; nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from rpsa_cvx._utils.checks import TooLargeError

MAX_ENTRIES = 500_000_000
SUFFIXES = (".mat", ".npy", ".npz")

Listing = dict[str, tuple[tuple[int, ...], str]]  # the shape and type of each variable


def load(path: Path, variable: str | None) -> Any:
    """Return an array or a sparse matrix from one of NumPy's files."""
    if path.suffix.lower() == ".npz":
        return _load_npz(path, variable)
    if variable:
        raise ValueError(f"{path} holds one array, which has no name: leave out ':{variable}'")
    with reading(path), path.open("rb") as file:
        _check_npy(str(path), *_npy_header(file))
        return np.load(path, allow_pickle=False)


def check_entries(count: int, name: str) -> None:
    """Refuse more than ``MAX_ENTRIES`` values."""
    if count > MAX_ENTRIES:
        raise TooLargeError(
            f"{name} has {count:,} entries, about {8 * count / 1e9:,.1f} GB in memory (the limit "
            f"is {MAX_ENTRIES:,}); store it as a sparse matrix, or use fewer rows or columns"
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a library raises on a damaged file into one error that names the file."""
    try:
        yield
    except (TooLargeError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each library has its own kinds
        with path.open("rb") as file:
            pointer = file.read(40).startswith(b"version https://git-lfs")
        cause = "it is a Git LFS pointer, not the data" if pointer else error
        raise ValueError(f"cannot read {path} as a {path.suffix} file: {cause}") from error


def choose(path: Path, variable: str | None, listing: Listing) -> str:
    """The variable that was asked for, or the only one."""
    if variable is None and len(listing) == 1:
        return next(iter(listing))
    if variable is not None and variable in listing:
        return variable
    present = ", ".join(
        f"{name} ({' x '.join(map(str, shape))} {kind})" for name, (shape, kind) in listing.items()
    )
    fault = f"has no variable {variable!r}" if variable else f"needs a variable, as {path}:NAME"
    raise ValueError(f"{path} {fault}; it holds {present or 'none'}")


def checked(value: Any, name: str) -> Any:
    """Check a loaded value's size, and a sparse matrix's indices, which SciPy takes on trust."""
    check_entries(sum(value.shape) if sparse.issparse(value) else getattr(value, "size", 1), name)
    if hasattr(value, "check_format"):
        value.check_format(full_check=True)
    return value


def _load_npz(path: Path, variable: str | None) -> Any:
    headers = {}
    with reading(path), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                headers[member.removesuffix(".npy")] = _npy_header(file)
    if variable is None and {"format", "shape", "data"} <= headers.keys():  # from save_npz
        with reading(path):
            for header in headers.values():
                _check_npy(str(path), *header)
            return checked(sparse.load_npz(path), str(path))
    listing = {name: (shape, str(dtype)) for name, (shape, dtype) in headers.items()}
    variable = choose(path, variable, listing)
    with reading(path), np.load(path, allow_pickle=False) as arrays:
        _check_npy(f"{path}:{variable}", *headers[variable])
        return arrays[variable]


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype


def _check_npy(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save numbers or text")
    check_entries(math.prod(shape) * max(1, dtype.itemsize // 8), name)
