import os
import shutil
import subprocess

import pytest
import soak
from helpers import Site, chat


@pytest.fixture
def small_disk(tmp_path):
    """A workspace with some history, on a file system of its own."""
    disk = tmp_path / "disk"
    disk.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    try:
        site = Site(disk / "home")
        site.configure({"title": "Rules", "role": "rules", "text": "Never guess."}, recall={"model": "none"})
        site.run("note", "doing", "Ticket 9")
        site.run("once", "reply:9", "--", "true")
        site.run("wake")
        yield site
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_a_disk_that_takes_no_writes(small_disk, tmp_path, trouble):
    site, disk, before = small_disk, small_disk.home.parent, small_disk.run("export").stdout
    if trouble == "full":
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
    else:
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    (tmp_path / "talk.jsonl").write_text(chat("Hello"))
    for command in (
        ("note", "next", "x"),
        ("remember", "x"),
        ("ingest", tmp_path / "talk.jsonl"),
        ("once", "k", "--", "touch", tmp_path / "ran"),
    ):
        assert "space" in site.run(*command, status=1).stderr
    woken = site.run("wake")
    assert "Never guess." in woken.stdout
    assert "Ticket 9" in woken.stdout
    assert "not counted" in woken.stderr
    assert "Never guess." in site.run("hook", "codex", input='{"hook_event_name": "SessionStart"}').stdout
    subprocess.run(["mount", "-o", "remount,rw,size=9m", disk], check=True)
    assert site.run("export").stdout == before
    assert not (tmp_path / "ran").exists()


def test_a_disk_that_fills_during_an_ingest_loses_nothing(small_disk, tmp_path):
    lines = [f"Line {number} " + "of a long talk " * 100 for number in range(2000)]
    (tmp_path / "talk.jsonl").write_text(chat(*lines))
    assert "Free some disk space" in small_disk.run("ingest", tmp_path / "talk.jsonl", status=1).stderr
    subprocess.run(["mount", "-o", "remount,size=99m", small_disk.home.parent], check=True)
    small_disk.run("ingest", tmp_path / "talk.jsonl")
    assert [text.strip() for text in small_disk.said()] == [line.strip() for line in lines]


def test_a_corrupt_store_is_named_and_an_export_is_the_way_back(site):
    site.run("once", "reply:9", "--", "true")
    backup = site.write("backup.jsonl", site.run("export").stdout)
    store = site.home / ".capsule/store.db"
    store.write_bytes(store.read_bytes()[:8192].ljust(store.stat().st_size, b"\xff"))
    assert "capsule import" in site.run("once", "reply:9", "--", "true", status=1).stderr
    assert "PROBLEM store" in site.run("doctor", status=1).stdout
    shutil.move(store, site.home / "aside.db")
    site.run("import", backup, "--no-embed")
    assert "already done" in site.run("once", "reply:9", "--", "true").stdout


@pytest.mark.parametrize("jump", [400 * 86400, -400 * 86400])
def test_a_clock_that_jumps_repeats_nothing_and_drops_no_rule(site, later, jump):
    workspace = site.workspace
    for kind in ("rule", "decision", "doing"):
        workspace.note(kind, f"An early {kind}")
    workspace.once("reply:9", str)
    later(jump)
    workspace.note("doing", "A late step")
    assert "An early rule" in site.wake()
    assert not workspace.once("reply:9", str).ran
    later(-jump)
    assert [note.text for note in workspace.notes()] == ["An early rule", "An early decision", "A late step"]


@pytest.mark.long
def test_a_short_soak(tmp_path):
    soaked = soak.soak(tmp_path, loops=250)
    assert (soaked.repeats, soaked.wakes_missing_a_rule, soaked.wakes_kept) == (0, 0, 200)
    assert soaked.largest_wake <= 9500


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_scrubbing_a_server_leaves_out_no_table(site):
    context = site.workspace.context
    context.scrub()
    vacuumed = dict(
        context.db.run("SELECT relname, vacuum_count FROM pg_stat_user_tables WHERE schemaname = ?", context.db.schema)
    )
    assert {"transcripts", "sessions"} <= vacuumed.keys()
    assert all(vacuumed.values())
