"""Variables in .mat files, with their true shapes: matrices, text, cells and structs' fields."""

import math
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import io, sparse

from rpsa_cvx.readers.binary import Listing, check_entries, checked, choose, reading

_READABLE = ("double", "single", "logical", "int", "uint", "sparse", "char", "cell", "struct")


def load(path: Path, variable: str | None) -> Any:
    """Return an array, a sparse matrix, or an object array for a cell. ``data.X`` is a field."""
    variable, *fields = (variable or "").split(".")
    with reading(path):
        is_new = h5py.is_hdf5(path)
        listing = _list_new(path) if is_new else _list_old(path)
    variable = choose(path, variable or None, listing)
    (shape, kind), name = listing[variable], f"{path}:{variable}"
    if not kind.startswith(_READABLE):
        raise TypeError(f"{name} is a MATLAB {kind}; save a matrix or a cell as its own variable")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {shape}")
    if is_new:
        with h5py.File(path) as file:
            node = _field(file[variable], fields, name)
            with reading(path):
                check_entries(_declared_entries(node), name)
                return _from_new(node, name)
    # An old file lists a sparse logical matrix as if it were dense.
    check_entries(sum(shape) if kind in ("sparse", "logical") else math.prod(shape), name)
    with reading(path):
        value = _read_old(path, [variable])[variable]
    value = _field(value, fields, name)
    with reading(path):
        return _from_old(value, name)


def _field(value: Any, fields: list[str], name: str) -> Any:
    """Go down into structs, and refuse to end at one."""
    if isinstance(value, h5py.Group):
        names = [] if "MATLAB_sparse" in value.attrs else list(value)
    else:
        names = list(value.dtype.names or ())
    if not fields and not names:
        return value
    if not fields:
        raise TypeError(
            f"{name} is a MATLAB struct; choose one of its fields {names}, as {name}.{names[0]}"
        )
    if fields[0] not in names:
        raise ValueError(
            f"{name} has no field {fields[0]!r}; it holds {', '.join(names) or 'none'}"
        )
    inside = value[fields[0]]
    if isinstance(inside, np.ndarray) and inside.size == 1:  # otherwise a struct array's, as a cell
        inside = inside.flat[0]
    return _field(inside, fields[1:], f"{name}.{fields[0]}")


def _read_old(path: Path, variables: list[str] | None) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # of objects, which all have the name None
        return io.loadmat(path, variable_names=variables, spmatrix=False)


def _list_old(path: Path) -> Listing:
    try:
        found = io.whosmat(path)
    except TypeError:  # it cannot list a string, a table or any other object
        values = _read_old(path, None).items()
        found = [
            (name, v.shape, _kind(v)) for name, v in values if name[0] != "_" and name != "None"
        ]
    return {name: (shape, kind) for name, shape, kind in found if name[:1].isalpha()}


def _kind(value: Any) -> str:
    if sparse.issparse(value) or isinstance(value, io.matlab.MatlabOpaque):
        return "sparse" if sparse.issparse(value) else "object"
    return {"O": "cell", "V": "struct", "U": "char"}.get(value.dtype.kind, "double")


def _from_old(value: Any, name: str) -> Any:
    if value.dtype == object:
        return np.frompyfunc(lambda member: _from_old(member, name), 1, 1)(value)
    return value.item() if value.dtype.kind == "U" and value.size == 1 else checked(value, name)


def _list_new(path: Path) -> Listing:
    listing = {}
    with h5py.File(path) as file:
        for name, node in file.items():
            if name[:1].isalpha():
                shape, kind = getattr(node, "shape", (1, 1))[::-1], _class_of(node)
                if "MATLAB_sparse" in node.attrs:
                    shape, kind = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1), "sparse"
                listing[name] = (0, 0) if node.attrs.get("MATLAB_empty") else shape, kind
    return listing


def _class_of(node: Any) -> str:
    return np.bytes_(node.attrs.get("MATLAB_class", "cell")).decode()


def _declared_entries(node: Any) -> int:
    """Count the entries of a v7.3 variable and of whatever its cells refer to."""
    if isinstance(node, h5py.Group):
        return sum(map(_declared_entries, node.values()))
    if h5py.check_ref_dtype(node.dtype):
        check_entries(node.size, node.name)
        return sum(_declared_entries(node.file[reference]) for reference in node[()].flat)
    return node.size


def _from_new(node: Any, name: str) -> Any:
    """Version 7.3 is HDF5, with every array transposed and text stored as UTF-16."""
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        parts = (np.asarray(node.get(key, ())) for key in ("data", "ir", "jc"))
        values, rows, starts = parts
        return checked(
            sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape), name
        )
    if isinstance(node, h5py.Group) or not _class_of(node).startswith(_READABLE):
        raise TypeError(f"it holds a MATLAB {_class_of(node)} where a matrix is needed")
    values = np.empty((0, 0), node.dtype) if node.attrs.get("MATLAB_empty") else node[()].T
    if h5py.check_ref_dtype(node.dtype):
        return np.frompyfunc(lambda reference: _from_new(node.file[reference], name), 1, 1)(values)
    if _class_of(node) != "char":
        return values
    texts = np.array([row.tobytes().decode(f"utf-{8 * row.itemsize}-le") for row in values] or [""])
    return texts.item() if texts.size == 1 else texts
