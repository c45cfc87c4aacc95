"""Compiling the loops, and running them on several cores.

The loops release the GIL and run on plain threads. numba's own thread pools abort the process
after a fork, or when two threads enter them at once, as they do inside a parallel search.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numba

from rpsa_cvx._utils.cores import allowed_threads

T = TypeVar("T")

_MAX_THREADS = 8  # each holds its own copy of the gradient
_WORK_PER_THREAD = 300_000  # multiply-adds; less is done sooner than a thread wakes


def compiled(function: Callable[..., T]) -> Callable[..., T]:
    """Compile on first use, and keep the result on disk if any cache folder is writable."""
    options: Any = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def in_parallel(task: Callable[[int, int], T], work: float) -> list[T]:
    """Return ``[task(part, n_parts) for part in range(n_parts)]``, computed side by side."""
    n_parts = max(1, min(_n_threads(), int(work / _WORK_PER_THREAD)))
    others = [_pool(os.getpid()).submit(task, part, n_parts) for part in range(1, n_parts)]
    return [task(0, n_parts), *(future.result() for future in others)]


def share(count: int, part: int, n_parts: int) -> slice:
    """One of ``n_parts`` equal runs of ``range(count)``."""
    return slice(count * part // n_parts, count * (part + 1) // n_parts)


def _n_threads() -> int:
    return allowed_threads(min(_MAX_THREADS, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(_MAX_THREADS - 1)
