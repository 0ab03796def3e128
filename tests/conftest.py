import itertools
import os
import time
from pathlib import Path

import pytest
from helpers import Site
from hypothesis import HealthCheck, settings
from terminal import Terminal

from capsulekit.store.postgres import Postgres

pytest_plugins = ["servers"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
_OF_THE_USER = ("CAPSULE_", "GIT_", "XDG_", "CLAUDE", "CODEX_", "GEMINI_", "OPENCODE_", "OPENCLAW_", "PI_")
_MODELS = os.environ.get("HF_HOME") or str(
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "huggingface"
)


@pytest.fixture(autouse=True)
def sealed(tmp_path_factory, monkeypatch):
    """No test sees the user's own workspace or settings."""
    for name in [name for name in os.environ if name.startswith(_OF_THE_USER)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("HF_HOME", _MODELS)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker
    if "site" in metafunc.fixturenames and marked("on_both_stores") and not marked("sqlite_only"):
        is_of_the_store = metafunc.definition.path.parent.name in ("store", "ledger", "transfer", "releases")
        on_the_server = pytest.param("postgres", marks=() if is_of_the_store else pytest.mark.long)
        metafunc.parametrize("site", ["sqlite", on_the_server], indirect=True)


@pytest.fixture
def site(tmp_path, request):
    is_remote = getattr(request, "param", "sqlite") == "postgres"
    made = Site(tmp_path / "home", request.getfixturevalue("postgres") if is_remote else None)
    yield made
    made.workspace.close()


@pytest.fixture
def later(monkeypatch):
    """Moves this process's clock forward, and the server's as this process reads it."""

    def move(seconds):
        now, server_now = time.time, Postgres.now
        monkeypatch.setattr(Postgres, "now", lambda db: server_now(db) + seconds)
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


@pytest.fixture
def terminal(site, tmp_path, monkeypatch, capsysbinary):
    """Opens terminals in which Claude Code would run, in the workspace or another folder."""
    pids = itertools.count(2**22)  # above any real one
    return lambda folder=None: Terminal(folder or site.home, tmp_path, next(pids), monkeypatch, capsysbinary)


@pytest.fixture(autouse=True)
def zone():
    """Sets the user's time zone, which is UTC until then."""

    def move_to(name):
        os.environ["TZ"] = name
        time.tzset()

    move_to("UTC")
    yield move_to
    move_to("UTC")
