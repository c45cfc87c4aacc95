"""The file format of saved models: a ``.npz`` of plain arrays with one JSON header.

It knows no estimator. The reader is told which classes it may build, and builds no others.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from rpsa_cvx._utils.checks import TooLargeError
from rpsa_cvx._utils.files import replacing
from rpsa_cvx.solving.solution import Iteration, Solution

FORMAT = "rpsa-cvx model"
VERSION = 3
MAX_BYTES = 16_000_000_000

_HEADER = "header"
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, TypeError, ValueError)


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator's settings and fitted attributes, replacing ``path`` only when done."""
    arrays: dict[str, Any] = {}
    fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version("rpsa-cvx"),
        "model": _encode(model, "model", arrays),
        "fitted": {name: _encode(value, name, arrays) for name, value in fitted.items()},
    }
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_model(path: str | os.PathLike[str], classes: Mapping[str, type]) -> Any:
    """Rebuild what :func:`write_model` wrote, from these classes by name."""
    with open(path, "rb") as file:
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(arrays[_HEADER].tobytes()) if size <= MAX_BYTES else None
            known = header and header["format"] == FORMAT and isinstance(header["version"], int)
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a saved rpsa_cvx model, or is truncated") from error
        if size > MAX_BYTES:
            raise TooLargeError(
                f"{path} unpacks to {size / 1e9:.0f} GB (the limit is {MAX_BYTES / 1e9:.0f} GB)"
            )
        if not (header and known):
            raise ValueError(f"{path} is not a saved rpsa_cvx model")
        if header["version"] > VERSION:
            raise ValueError(
                f"{path} has format version {header['version']}, and this rpsa_cvx reads up to "
                f"version {VERSION}; upgrade rpsa_cvx"
            )
        try:
            model = _decode(header["model"], arrays, classes)
            for name, value in header["fitted"].items():
                if not _is_fitted_name(name):
                    raise ValueError(f"{name!r} is not a fitted attribute")
                setattr(model, name, _decode(value, arrays, classes))
        except (*_DAMAGE, AttributeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
    return model


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(value: Any, place: str, arrays: dict[str, Any]) -> Any:
    """Return a value as JSON, moving its arrays into ``arrays`` under the names of their places."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        stored = next((name for name, array in arrays.items() if array is value), place)
        arrays[stored] = value
        return {"array": stored}
    if isinstance(value, Iteration):
        return {"class": "Iteration", "fields": _encode_fields(value._asdict(), place, arrays)}
    if isinstance(value, list | tuple):
        entries = [_encode(entry, f"{place}.{n}", arrays) for n, entry in enumerate(value)]
        return entries if isinstance(value, list) else {"tuple": entries}
    if isinstance(value, Mapping):
        return {"dict": _encode([list(entry) for entry in value.items()], place, arrays)}
    if isinstance(value, Solution):  # the dual point grows with the training set, and describes it
        value = replace(value, dual_point=None)
    if is_dataclass(value) and type(value).__module__.startswith("rpsa_cvx."):
        contents = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return {"class": type(value).__name__, "fields": _encode_fields(contents, place, arrays)}
    raise TypeError(
        f"cannot save {place} = {value!r}: a saved model holds data, never a user's function or "
        "object; use pickle for such a model"
    )


def _encode_fields(contents: dict[str, Any], place: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: _encode(value, f"{place}.{name}", arrays) for name, value in contents.items()}


def _decode(node: Any, arrays: Mapping[str, Any], classes: Mapping[str, type]) -> Any:
    if isinstance(node, list):
        return [_decode(entry, arrays, classes) for entry in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "tuple" in node:
        return tuple(_decode(node["tuple"], arrays, classes))
    if "dict" in node:
        return dict(_decode(node["dict"], arrays, classes))
    if node["class"] not in classes:
        raise ValueError(f"it names the unknown class {node['class']!r}")
    contents = {name: _decode(value, arrays, classes) for name, value in node["fields"].items()}
    return classes[node["class"]](**contents)
