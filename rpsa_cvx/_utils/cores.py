"""How many threads the package's own loops may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from threadpoolctl import ThreadpoolController

from rpsa_cvx._utils.blas import single_threaded_blas

_held_to_one = ContextVar("held_to_one", default=False)


def allowed_threads(most: int) -> int:
    """The threads that a loop may start, out of ``most``."""
    if _held_to_one.get():
        return 1
    # joblib and Dask set OMP_NUM_THREADS in their workers to prevent oversubscription.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(allowed), most) if allowed.isdigit() else most


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold the triplet loops and BLAS to one thread, so that sums are taken in one order."""
    token = _held_to_one.set(True)
    try:
        with (
            single_threaded_blas(),
            ThreadpoolController().select(user_api="openmp").limit(limits=1),
        ):
            yield
    finally:
        _held_to_one.reset(token)
