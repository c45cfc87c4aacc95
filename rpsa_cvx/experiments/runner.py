"""Run a protocol by name, on its usual data or on a folder, or again from its record."""

import inspect
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from rpsa_cvx import readers
from rpsa_cvx._utils.checks import check_choice
from rpsa_cvx.data.names import labels_for
from rpsa_cvx.data.views import check_view
from rpsa_cvx.datasets import Dataset
from rpsa_cvx.experiments.protocol import PROTOCOLS, fingerprint
from rpsa_cvx.experiments.result import Result
from rpsa_cvx.readers import binary, typed

Folder = str | os.PathLike[str]

_NOT_VIEWS = ("labels", "train", "strengths")
# A folder may hold a README or a figure too, so here the extension says what is data.
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *binary.SUFFIXES, *typed.WORKBOOKS, *typed.PARQUET)


def reproduce(name: str, data: Dataset | Folder | None = None, **arguments: Any) -> Result:
    """Run a protocol on its usual data set, on another, or on a folder for :func:`read_folder`.

    ``arguments`` go to the protocol's function.
    """
    check_choice(name, "the protocol", sorted(PROTOCOLS))
    return PROTOCOLS[name][0](_load(name, data), **arguments)


def rerun(
    record: Folder, data: Dataset | Folder | None = None, *, n_jobs: int = 1, progress: bool = False
) -> tuple[Result, list[str]]:
    """Repeat the run that wrote a JSON record. Return it, and a line for each score that differs.

    Give ``data`` if the run did not use its protocol's usual data set and its folder has moved,
    or if it had none. Data with another SHA-256 is refused. Timings are not compared.
    """
    try:
        old = json.loads(Path(record).read_text(encoding="utf-8"))
        name, arguments, about = old["protocol"], old["arguments"], old["data"]
        inspect.signature(PROTOCOLS[name][0]).bind(None, **arguments)
        sha256, recorded = about["sha256"], _cells(old["tables"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{record} is not the record of a protocol ({error!r})") from None
    dataset = _load(name, about.get("folder") if data is None else data)
    if fingerprint(dataset) != sha256:
        raise ValueError(f"{record} was made from other data than {dataset.name}; give that data")
    result = reproduce(name, dataset, **arguments | {"n_jobs": n_jobs, "progress": progress})
    if name == "convergence":
        return result, []
    new = _cells(result.to_dict()["tables"])
    # Scores are compared to the four decimals that tables show.
    return result, [
        f"{place}: recorded {recorded.get(place)}, now {new.get(place)}"
        for place in recorded | new
        if not abs(recorded.get(place, np.nan) - new.get(place, np.nan)) < 5e-5
    ]


def read_folder(folder: Folder) -> Dataset:
    """Read paired views from a folder of files in any format that ``readers`` takes.

    ``labels.*`` holds each item's class. ``train.*``, if there is one, holds 1 for a training item
    and 0 for a test item. ``strengths.*`` is for :func:`pubfig`. Every other file is a view,
    named after the file, and the views are in alphabetical order.
    """
    folder, files = Path(folder), dict[str, Path]()
    for path in sorted(folder.iterdir()):
        readable = path.suffix.lower() in _SUFFIXES
        stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
        name = stem.lower() if stem.lower() in _NOT_VIEWS else stem
        if readable and not name.startswith(".") and files.setdefault(name, path) != path:
            raise ValueError(f"{folder} has both {files[name].name} and {path.name}")
    if "labels" not in files:
        raise ValueError(f"{folder} has no file of classes, such as labels.csv or labels.npy")
    labels = readers.read_labels(source := files.pop("labels"))
    if labels.ndim != 1:
        raise ValueError(f"{source} must give one class per item, got shape {labels.shape}")
    classes, y = np.unique(np.asarray(labels), return_inverse=True)
    train = test = None
    if "train" in files:
        flags = readers.read_labels(source := files.pop("train"), n_items=len(y))
        if flags.ndim != 1 or set(flags.tolist()) != {0, 1}:
            raise ValueError(f"{source} must hold 1 for training items and 0 for test items")
        flags = np.asarray(labels_for(labels, flags, "the labels", str(source)))
        train, test = np.flatnonzero(flags == 1), np.flatnonzero(flags == 0)
    views = {}
    for name, path in files.items():
        X = readers.read_view(path, n_items=len(y))
        views[name] = check_view(labels_for(labels, X, "the labels", str(path)), str(path))
    extras: dict[str, Any] = {"folder": str(folder.resolve())}
    if "strengths" in views:
        extras["strengths"] = views.pop("strengths")
    # The name of a folder could be that of a published set, whose figures would then be shown.
    name = f"{folder.resolve().name}/"
    return Dataset(name, views, y, tuple(map(str, classes)), "your own data", train, test, extras)


def _load(name: str, data: Dataset | Folder | None) -> Dataset:
    if data is None:
        return PROTOCOLS[name][1]()
    return data if isinstance(data, Dataset) else read_folder(data)


def _cells(tables: dict[str, Any]) -> dict[str, float]:
    return {
        f"{title} / {row} / {column}": float(value)
        for title, table in tables.items()
        for row, values in table.items()
        for column, value in values.items()
        if value is not None
    }
