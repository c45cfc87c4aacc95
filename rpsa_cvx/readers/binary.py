"""Arrays in .mat, .npy and .npz files. Declared shapes are checked first; nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import pymatreader
from numpy.lib import format as npy
from scipy import sparse
from scipy.io.matlab import MatReadError

from rpsa_cvx._utils.checks import TooLargeError

MAX_ENTRIES = 500_000_000
SUFFIXES = (".mat", ".npy", ".npz")
_MATLAB_CLASSES = ("double", "single", "logical", "int", "uint", "sparse", "char", "cell")
# What SciPy, h5py and zipfile raise on a damaged file.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, OSError, EOFError, RuntimeError, ArithmeticError),
    *(MatReadError, zipfile.BadZipFile, zlib.error),
)

Listing = dict[str, tuple[tuple[int, ...], str]]  # the shape and type of each variable


def load(path: Path, variable: str | None) -> Any:
    """Return an array or a sparse matrix, or a list for a MATLAB cell."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return _load_mat(path, variable)
    if suffix == ".npz":
        return _load_npz(path, variable)
    if variable:
        raise ValueError(f"{path} holds one array, which has no name: leave out ':{variable}'")
    with _reading(path), path.open("rb") as file:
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
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (TooLargeError, PermissionError):
        raise
    except _DAMAGE as error:
        with path.open("rb") as file:
            pointer = file.read(40).startswith(b"version https://git-lfs")
        cause = "it is a Git LFS pointer, not the data" if pointer else error
        raise ValueError(f"cannot read {path} as a {path.suffix} file: {cause}") from error


def _choose(path: Path, variable: str | None, listing: Listing) -> str:
    if variable is None and len(listing) == 1:
        return next(iter(listing))
    if variable is not None and variable in listing:
        return variable
    present = ", ".join(
        f"{name} ({' x '.join(map(str, shape))} {kind})" for name, (shape, kind) in listing.items()
    )
    fault = f"has no variable {variable!r}" if variable else f"needs a variable, as {path}:NAME"
    raise ValueError(f"{path} {fault}; it holds {present or 'none'}")


def _load_mat(path: Path, variable: str | None) -> Any:
    with _reading(path):
        found = pymatreader.whosmat(path)
    listing = {name: (shape, kind) for name, shape, kind in found if name[:1].isalpha()}
    variable = _choose(path, variable, listing)
    (shape, kind), name = listing[variable], f"{path}:{variable}"
    if not kind.startswith(_MATLAB_CLASSES):
        raise TypeError(f"{name} is a MATLAB {kind}; save a matrix or a cell as its own variable")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if kind == "cell" and math.prod(shape) != max(shape):
        raise ValueError(f"{name} is a cell of shape {shape}; it must be one row or one column")
    check_entries(sum(shape) if kind == "sparse" else math.prod(shape), name)
    with _reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                check_entries(_declared_entries(file[variable]), name)
        value = pymatreader.read_mat(path, [variable])[variable]
        if kind == "cell":
            return [_checked(part, name) for part in (value if max(shape) > 1 else [value])]
        if kind == "char" or sparse.issparse(value):
            return _checked(value, name)
        return np.reshape(value, shape)  # pymatreader squeezes


def _declared_entries(node: Any) -> int:
    """Count the entries of a v7.3 variable and of whatever its cells refer to."""
    if isinstance(node, h5py.Group):
        return sum(map(_declared_entries, node.values()))
    if h5py.check_ref_dtype(node.dtype) and node.size <= MAX_ENTRIES:
        return sum(_declared_entries(node.file[reference]) for reference in node[()].flat)
    return node.size


def _checked(value: Any, name: str) -> Any:
    """Check a loaded value's size, and a sparse matrix's indices, which SciPy takes on trust."""
    check_entries(sum(value.shape) if sparse.issparse(value) else getattr(value, "size", 1), name)
    if hasattr(value, "check_format"):
        value.check_format(full_check=True)
    return value


def _load_npz(path: Path, variable: str | None) -> Any:
    headers = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                headers[member.removesuffix(".npy")] = _npy_header(file)
    if variable is None and {"format", "shape", "data"} <= headers.keys():  # from save_npz
        with _reading(path):
            for header in headers.values():
                _check_npy(str(path), *header)
            return _checked(sparse.load_npz(path), str(path))
    listing = {name: (shape, str(dtype)) for name, (shape, dtype) in headers.items()}
    variable = _choose(path, variable, listing)
    with _reading(path), np.load(path, allow_pickle=False) as arrays:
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
