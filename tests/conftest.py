import itertools

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import run_experiment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    """Runs an experiment whose keys are the keyword arguments."""
    numbers = itertools.count()
    return lambda *sets, **experiment: run_experiment(tmp_path, tmp_path / f"run-{next(numbers)}", *sets, **experiment)
