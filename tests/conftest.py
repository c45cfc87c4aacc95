import os

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever modules are loaded, and has no setting for it.
# The examples would then depend on which tests the same process ran before.
providers._get_local_constants = providers.Constants

# The quick tests, `pytest -m "not slow"`, leave out the lessons, whatever needs the papers' data,
# tests that are marked slow, and those whose names start like this.
SLOW = (
    "tests/experiments/test_protocols.py",
    "tests/cli/test_reproduce.py",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        needs_data = "real_data" in getattr(item, "fixturenames", ())
        if needs_data or item.get_closest_marker("notebooks") or item.nodeid.startswith(SLOW):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def real_data():
    """Skip unless the papers' data sets are on this machine."""
    if not os.path.isdir(os.environ.get("RPSA_CVX_DATA", "")):
        pytest.skip("RPSA_CVX_DATA does not name a folder with the real data sets")
