import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Skip unless the papers' data sets are on this machine."""
    if not os.path.isdir(os.environ.get("RPSA_CVX_DATA", "")):
        pytest.skip("RPSA_CVX_DATA does not name a folder with the real data sets")
