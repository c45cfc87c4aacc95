import os
from collections import defaultdict
from importlib import import_module
from pkgutil import walk_packages

import pytest
from hypothesis import settings

import rpsa_cvx

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The quick tests, `pytest -m "not slow"`, leave out the lessons, whatever needs the papers' data,
# tests that are marked slow, most cases of a test that has many, and those named like this.
SLOW = (
    "tests/experiments/test_protocols.py",
    "tests/cli/test_reproduce.py",
    "tests/test_limits.py",
    "tests/test_model_selection.py::test_a_search_spreads_over_a_dask_cluster",
    "docs/tuning.md",
    "docs/variants.md",
    "docs/verify.md",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    cases = defaultdict(list)
    for item in items:
        needs_data = "real_data" in getattr(item, "fixturenames", ())
        if needs_data or item.get_closest_marker("notebooks") or item.nodeid.startswith(SLOW):
            item.add_marker("slow")
        elif not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    for own in cases.values():  # of n cases, about log2(n) are quick, spread evenly
        count = max(len(own).bit_length() - 1, 1)
        quick = {k * (len(own) - 1) // max(count - 1, 1) for k in range(count)}
        for k in set(range(len(own))) - quick:
            own[k].add_marker("slow")


def pytest_collection_finish(session):
    """Hypothesis draws on the constants of whichever of our modules are loaded, so load them all.

    A property test then gets the same examples whatever ran before it in its process.
    """
    if any(item.get_closest_marker("hypothesis") for item in session.items):
        for module in walk_packages(rpsa_cvx.__path__, "rpsa_cvx."):
            import_module(module.name)


@pytest.fixture(scope="session")
def real_data():
    """Skip unless the papers' data sets are on this machine."""
    if not os.path.isdir(os.environ.get("RPSA_CVX_DATA", "")):
        pytest.skip("RPSA_CVX_DATA does not name a folder with the real data sets")
