import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from harness.events import inject
from harness.servers import serve

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(scope="session")
def injection():
    return inject()


@pytest.fixture(scope="session")
def event(injection):
    return injection.event


@pytest.fixture(scope="session")
def service():
    with serve("--workers", 2) as running:
        yield running


@pytest.fixture(scope="session")
def triggers():
    """Files written by real pipelines. They belong to other projects, and sit beside the checkout if at all."""
    directory = Path(__file__).parents[2] / "shared" / "triggers"
    if not directory.is_dir():
        pytest.skip("no real triggers beside the checkout")
    return directory
