"""Stores that each release's own code has written, taken from git, open whole on both databases."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import ROOT, chat, on_both_stores, part

import capsulekit

RELEASES = {"0.1": "b75ee10", "0.2": "4e3def5"}
USE = """
import capsulekit
workspace = capsulekit.open()
workspace.note("rule", "Never mail the owner", why="She phones")
workspace.close_notes(workspace.note("rule", "Wear a tie").id)
workspace.note("decision", "Keep the old mast", why="It is sound")
workspace.note("done", "Painted the hull", why="It flaked")
workspace.remember("The bilge pump is very noisy")
workspace.ingest("talk.jsonl")
workspace.consolidate()
workspace.note("decision", "Sail in May")
workspace.once("reply:1", str)
workspace.wake()
"""
KILLED_IN_THE_MIDDLE = """
import capsulekit, os
from capsulekit.store import old_records
old_records.turn_notes_into_memories = lambda db: os.kill(os.getpid(), 9)
capsulekit.open().wake()
"""


@pytest.fixture(scope="module", params=RELEASES.values(), ids=list(RELEASES))
def release(request, tmp_path_factory):
    """Runs a program with that release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", request.param, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    def run(program, home):
        environment = os.environ | {"PYTHONPATH": str(folder / "src")}
        subprocess.run([sys.executable, "-c", program], cwd=home, env=environment, check=True)

    run.name = request.param
    return run


def assert_whole(workspace):
    text = workspace.wake().text
    assert part(text, "Noted rules") == "- Never mail the owner (why: She phones) [note 1]"
    assert [(each.id, each.text) for each in workspace.notes("decision")] == [
        (3, "Keep the old mast"),
        (5, "Sail in May"),
    ]
    assert ("Wear a tie" in text, workspace.once("reply:1", str).ran) == (False, False)
    essences = [each.essence for each in workspace.memories().memories]
    assert (essences.count("Keep the old mast (why: It is sound)"), essences.count("Sail in May")) == (1, 1)
    assert workspace.consolidate().memories == []
    assert "bilge pump" in workspace.recall("why is the water extractor so loud?").hits[0].text
    assert "transom" in workspace.recall("is any boat letting water in?", speaker="user").hits[0].text


@on_both_stores
def test_a_store_opens_whole_after_a_kill_in_its_migration(site, release):
    site.write("talk.jsonl", chat("The dinghy leaks at the transom."))
    release(USE, site.home)
    assert subprocess.run([sys.executable, "-c", KILLED_IN_THE_MIDDLE], cwd=site.home).returncode == -signal.SIGKILL
    assert_whole(site.workspace)


@on_both_stores
def test_an_export_imports_whole_and_only_once(site, release, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "capsule.toml").write_text('[agent]\nname = "support"')
    (old / "talk.jsonl").write_text(chat("The dinghy leaks at the transom."))
    release(USE + "open('all.jsonl', 'w').writelines(workspace.export())", old)
    assert [bool(site.workspace.import_(old / "all.jsonl").new) for _ in range(2)] == [True, False]
    assert_whole(site.workspace)


def test_a_store_that_vanished_before_the_upgrade_is_restored(site, release):
    if release.name == RELEASES["0.1"]:
        pytest.skip("it kept no copies")
    site.write("talk.jsonl", chat("The dinghy leaks at the transom."))
    release(USE + "workspace.note('rule', 'Reef early')", site.home)
    shutil.rmtree(site.home / ".capsule")
    assert "Reef early" in site.wake()
    site.workspace.restore()
    assert [each.text for each in site.workspace.notes("rule")] == ["Never mail the owner", "Reef early"]


def test_the_store_that_a_worktree_had_is_merged_before_any_action(site, release, tmp_path):
    site.git("init", "-q")
    site.git("add", "capsule.toml")
    site.git("commit", "-qm", "Start")
    site.git("worktree", "add", "-q", str(tmp_path / "side"))
    release("import capsulekit; capsulekit.open().once('ship:7', lambda: 'from the side')", tmp_path / "side")
    assert capsulekit.open(site.home).once("ship:7", pytest.fail).result == "from the side"
