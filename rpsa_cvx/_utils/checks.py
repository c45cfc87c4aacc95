"""Checks on arguments. Each error names the argument and the offending value."""

import inspect
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]


class TooLargeError(ValueError):
    """A request past a stated size limit, refused before anything is allocated."""


def warn(message: str) -> None:
    """Warn at the line that called into this package, however deep the cause was found."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("rpsa_cvx."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def check_number(value: Any, name: str, *, positive: bool = False) -> float:
    """Return a finite number that is at least zero, or above zero if ``positive``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    if not np.isfinite(number) or number < 0 or (positive and number == 0):
        sign = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be finite and {sign}, got {value}")
    return number


def check_count(value: Any, name: str, *, minimum: int = 1) -> int:
    """Return a whole number that is at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a value that is none of ``choices``."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_real(values: Any, name: str) -> Array:
    """Return finite real values of any shape as float64, copied only if the type differs."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value{first_place(np.ma.getmaskarray(values))}")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    if array.dtype.kind not in "biuf":
        cells = np.asarray(values, dtype=object)
        unreal = ~np.vectorize(lambda cell: isinstance(cell, Real | np.bool_), otypes=[bool])(cells)
        if array.dtype.kind == "c" and array.imag.any():
            unreal = array.imag != 0
        if unreal.any():
            cell = cells[unreal].flat[0]
            raise TypeError(f"{name} must hold real numbers, got {cell!r}{first_place(unreal)}")
    array = array.astype(np.float64, copy=False)
    finite = np.isfinite(array)
    if not finite.all():
        cell = array[~finite].flat[0]
        raise ValueError(f"{name} has {'NaN' if np.isnan(cell) else cell}{first_place(~finite)}")
    return array


def check_per_item(values: Any, name: str, count: int, item: str) -> Array:
    """Return ``count`` non-negative numbers, from one number or from one per ``item``."""
    array = check_real(values, name)
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be one number or one per {item} ({count}), got shape {array.shape}"
        )
    if (array < 0).any():
        raise ValueError(
            f"{name} must be non-negative, got {array[array < 0].flat[0]}{first_place(array < 0)}"
        )
    return np.broadcast_to(array, (count,))


def first_place(mask: NDArray[np.bool_]) -> str:
    """Say where the first true entry is, as the end of a sentence."""
    index = np.unravel_index(np.argmax(mask), mask.shape)
    if mask.ndim == 2:
        return f" at row {index[0]}, column {index[1]}"
    return f" at position {', '.join(map(str, index))}" if index else ""
