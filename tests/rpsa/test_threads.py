"""Solves that overlap on threads leave the process as they found it."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from types import SimpleNamespace

import pytest

from rpsa_cvx import solve, testing
from rpsa_cvx._utils import blas


@pytest.mark.slow
def test_ctrl_c_still_interrupts_after_cutting_planes_on_threads():
    problem = testing.rpsa_grid()["three views"]
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: solve(problem, "cutting-plane").converged, range(8)))
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, inherited)


def test_overlapping_limits_give_blas_its_threads_back(monkeypatch):
    library = SimpleNamespace(threads=8)

    @contextmanager
    def limit(limits):  # as in threadpoolctl 3.5, where any thread may set the process's limit
        original, library.threads = library.threads, limits
        yield
        library.threads = original

    monkeypatch.setattr(blas, "_libraries", lambda: SimpleNamespace(limit=limit))
    entered, first_left = Event(), Event()

    def second():
        with blas.single_threaded_blas():
            entered.set()
            assert first_left.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with blas.single_threaded_blas():
            other = pool.submit(second)
            assert entered.wait(60) and library.threads == 1
        first_left.set()
        other.result()
    assert library.threads == 8
