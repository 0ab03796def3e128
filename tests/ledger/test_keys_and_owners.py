import os
import signal
import sys

import psutil
import pytest
from helpers import is_running, pids_in, wait_for

import capsulekit
from capsulekit.ledger.keys import masked_key
from capsulekit.system import owners

ASCII_ONLY = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_a_key_is_the_same_in_any_locale(site):
    site.run("once", "reply:Zoë", "--", "true", env=os.environ | ASCII_ONLY)
    assert not site.workspace.once("reply:Zoë", pytest.fail).ran
    site.workspace.done("reply:東京")
    site.run("ledger", "claim", "reply:東京", env=os.environ | ASCII_ONLY, status=1)


@pytest.mark.parametrize(
    ("key", "as_it_was_masked"),
    [("set:max_token=4096", "set:max_token=4096"), ("reply:Zoë", "reply:Zo\udcc3\udcab")],
)
def test_a_key_that_an_earlier_release_masked_still_counts(site, key, as_it_was_masked):
    site.workspace.done(masked_key(as_it_was_masked))
    assert not site.workspace.once(key, pytest.fail).ran


@pytest.fixture
def orphan(site):
    """An action whose `once` is killed, and whose command lives on without the lock."""
    script = "import os, time; os.closerange(3, 99); print(os.getpid(), file=open('pid', 'w')); time.sleep(60)"
    with site.start("once", "pour", "--", sys.executable, "-c", script) as owner:
        (pid,) = wait_for(lambda: pids_in(site.home / "pid"))
        owner.kill()
    yield
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_running(pid))


@pytest.mark.parametrize("hidden_by", ["namespace", "system"])
def test_an_owner_that_cannot_be_seen_is_not_dead(site, orphan, monkeypatch, later, hidden_by):
    if hidden_by == "namespace":
        monkeypatch.setattr(owners, "this_host", lambda: "same-machine/other-table")
        monkeypatch.setattr(psutil, "process_iter", lambda _: [])
    else:
        monkeypatch.setattr(psutil.Process, "environ", lambda self: (_ for _ in ()).throw(psutil.AccessDenied()))
    with pytest.raises(capsulekit.ActionRunning):
        site.workspace.once("pour", pytest.fail, retry=True)
    later(2 * 3600)
    assert site.workspace.action("pour").state == "in_doubt"


def test_an_owner_from_before_a_restart_is_dead(site, orphan, monkeypatch):
    monkeypatch.setattr(owners, "this_host", lambda: "same-machine/new-boot")
    monkeypatch.setattr(psutil, "process_iter", lambda _: [])
    monkeypatch.setattr(psutil, "boot_time", lambda: site.workspace.context.db.now() + 1)
    assert site.workspace.action("pour").state == "in_doubt"
