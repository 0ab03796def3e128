import os
import time

import pytest
from helpers import Site
from hypothesis import HealthCheck, settings

pytest_plugins = ["servers"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def sealed(tmp_path_factory, monkeypatch):
    """No test sees the user's own workspace or settings."""
    for name in [name for name in os.environ if name.startswith(("CAPSULE_", "GIT_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path / "home")
    yield made
    made.workspace.close()


@pytest.fixture
def later(monkeypatch):
    """Moves this process's clock forward."""

    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move
