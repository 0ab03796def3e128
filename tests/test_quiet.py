"""Nothing leaves the machine, and no odd surrounding ends in a traceback."""

import os
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from helpers import CAPSULE

from capsulekit.runner.doctor import network_file_system


def test_loading_the_model_leaves_no_trace_of_telemetry(site, tmp_path):
    from huggingface_hub.constants import HF_HOME

    site.workspace.remember("The kiln is fired on Tuesdays")
    site.workspace.consolidate()
    home = tmp_path / "user"
    home.mkdir()
    environment = {
        "HOME": str(home),
        "TMPDIR": str(home),
        "HF_HOME": HF_HOME,
        "HF_HUB_OFFLINE": "1",
    }  # CI would mute it
    assert '"by_meaning": true' in site.run("recall", "pottery", "--json", env=environment).stdout
    assert not [path for path in home.rglob("*") if path.is_file() and "capsulekit" not in path.parts]


def test_the_hub_is_loaded_with_its_telemetry_off(site):
    script = (
        "import capsulekit.index.model_files as files; files._in_hub_cache('no/such'); "
        "import huggingface_hub.constants as hub; print(hub.HF_HUB_DISABLE_TELEMETRY)"
    )
    assert subprocess.check_output([CAPSULE[0], "-c", script], env={"HOME": str(site.home)}, text=True) == "True\n"


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", ["wake", "wake --json", "export", "hook codex", "once a -- echo hello"])
def test_a_closed_stream_is_like_an_unread_one(site, command, closed):
    line = f"{' '.join(CAPSULE)} {command} {closed}"
    done = subprocess.run(line, shell=True, cwd=site.home, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_doctor_names_the_sqlite_version_and_knows_a_network_folder(site, monkeypatch):
    assert "3.35 is needed" in site.run("doctor").stdout
    mounts = [
        SimpleNamespace(mountpoint=str(place), fstype=kind) for place, kind in (("/", "ext4"), (site.home, "nfs4"))
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    assert [network_file_system(folder) for folder in (site.home / ".capsule", site.home.parent)] == ["nfs4", None]


def test_the_log_is_checkpointed_by_us_and_stays_short(site):
    db = site.workspace.context.db
    for number in range(600):
        site.workspace.note("done", f"{number} " + "long " * 700)
    assert db.run("PRAGMA wal_autocheckpoint") == [(0,)]
    assert os.path.getsize(f"{db.path}-wal") < 5 * 2**20  # noqa: PTH202
