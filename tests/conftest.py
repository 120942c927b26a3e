import os

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.tables import SHARED
from tests.support import needs

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data."""
    needs(SHARED.is_dir(), "the outside data is not beside this clone; set RULEWOOD_DATA to its folder")
    return SHARED
