"""The upgrade from the first release, whose code is taken from git, while one of its processes is at work."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import CAPSULE, ROOT, chat, on_both_stores

pytestmark = on_both_stores

OLD_PROCESS = """
import capsulekit, os
workspace = capsulekit.open(os.getcwd())
workspace.note("rule", "Never mail the owner")
workspace.remember("The bilge pump is very noisy")
workspace.ingest("talk.jsonl")
workspace.once("reply:1", lambda: input("acting\\n"))
for step in (
    lambda: workspace.note("next", "Lost?"),
    lambda: workspace.remember("Lost?"),
    lambda: workspace.once("reply:2", str),
    lambda: workspace.recall("pump"),
):
    try:
        step()
    except capsulekit.StoreError as error:
        print(error)
"""
KILLED_IN_THE_MIDDLE = """
import capsulekit, os
from capsulekit.store import migrations

class Fatal(str):
    def format_map(self, _):
        os.kill(os.getpid(), 9)

migrations.MIGRATIONS[9] = Fatal()
capsulekit.open().wake()
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    archive = subprocess.run(["git", "archive", "b75ee10", "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return str(folder / "src")


def started(site, first_release, *command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=site.home, env=os.environ | {"PYTHONPATH": first_release}, text=True, **pipes)


def test_an_old_process_finishes_its_action_and_is_then_refused(site, first_release):
    site.write("talk.jsonl", chat("The dinghy leaks at the transom."))
    with started(site, first_release, sys.executable, "-c", OLD_PROCESS) as old:
        assert old.stdout.readline() == "acting\n", old.stderr.read()
        assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_MIDDLE], cwd=site.home).returncode == -signal.SIGKILL
        site.workspace.remember("The mast is new")
        site.workspace.consolidate()
        refusals, errors = old.communicate("sent\n")
    assert (refusals.count("upgrade and restart this process"), errors) == (4, "")
    assert [(each.key, each.state) for each in site.workspace.actions().actions] == [("reply:1", "done")]
    assert "Never mail the owner" in site.wake()
    assert "bilge pump" in site.workspace.recall("why is the water extractor so loud?").hits[0].text
    assert "transom" in site.workspace.recall("does the small boat take on water?").hits[0].text


def test_an_old_runner_ends_its_loop_and_starts_no_other(site, first_release):
    script = "echo $CAPSULE_LOOP; until [ -e upgraded ]; do sleep 0.05; done"
    with started(site, first_release, *CAPSULE, "run", "--loops", "2", "--", "sh", "-c", script) as old:
        assert old.stdout.readline() == "1\n"
        site.workspace.note("next", "Go on")
        site.write("upgraded", "")
        loops, log = old.communicate()
    assert (loops, "loop 1 ended well" in log) == ("", True)
    assert "upgrade and restart this process" in log.partition("no instance was started")[2]
    assert site.workspace.status().agents[0].state == "stopped"
