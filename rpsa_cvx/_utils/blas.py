"""Control of the threads that NumPy's and SciPy's BLAS libraries start."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import RLock

from threadpoolctl import ThreadpoolController

# The limit is the whole process's. A second thread that set it too would take the first one's
# limit for the original, and put that back for good. So only one thread at a time sets it.
_IN_CHARGE = RLock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Between calls its other threads spin, on the cores that we need."""
    if not _IN_CHARGE.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _IN_CHARGE.release()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
