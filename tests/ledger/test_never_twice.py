"""Roundabout ways in which an action could run again."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import Site

import capsulekit

FORKING = """
import os, capsulekit
parent = capsulekit.open()
parent.note("done", "x")
reading, writing = os.pipe()
if os.fork() == 0:
    child = capsulekit.open()
    child.note("done", "y")
    os.write(writing, b".")
    __import__("time").sleep(0.5)
    child.once("k", str)
    os._exit(0)
os.read(reading, 1)
parent.close()
os.wait()
"""


def fail():
    raise ValueError


def test_a_forked_child_loses_no_write(site):
    subprocess.run([sys.executable, "-c", FORKING], cwd=site.home, check=True)
    assert site.workspace.action("k").state == "done"


def test_an_open_workspace_follows_a_store_that_was_moved_aside(site):
    site.workspace.notes()  # it is open, and holds nothing that would be missed
    (site.home / ".capsule").rename(site.home / "aside")
    site.workspace.once("k", str)
    assert "already done" in site.run("once", "k", "--", "true").stdout


@pytest.mark.parametrize(
    "words", [("--", "touch", "ran"), ("k", "touch", "--retry", "ran"), ("k", "j", "--", "touch", "ran")]
)
def test_once_needs_one_key_before_the_dashes(site, words):
    assert "KEY -- COMMAND" in site.run("once", *words, status=2).stderr
    assert not site.workspace.actions().total


def test_an_exit_status_is_no_answer_from_a_check(site):
    with pytest.raises(ValueError):
        site.workspace.once("k", fail)
    with pytest.raises(capsulekit.BadInput, match="returned a int"):
        site.workspace.once("k", str, check=lambda: 0)


def test_an_inner_step_that_never_started_does_not_release_the_outer(site):
    def refuse():
        raise capsulekit.NotStarted("no connection")

    with pytest.raises(capsulekit.NotStarted):
        site.workspace.once("outer", lambda: site.workspace.once("inner", refuse))
    assert [site.workspace.action(key).state for key in ("outer", "inner")] == ["in_doubt", "released"]


def test_a_missing_url_does_not_open_an_empty_ledger(tmp_path, postgres):
    site = Site(tmp_path, postgres)
    site.configure(store={"workspace": "shop"})
    assert "is on PostgreSQL" in site.run("once", "k", "--", "true", status=2).stderr


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [("capsule once refund:2 -- refund 2 || refund 2", True), ("capsule ledger claim refund:2 && refund 2", False)],
)
def test_a_guard_spares_only_what_runs_under_its_own_claim(site, command, is_denied):
    site.configure(guard=[{"tool": "shell", "match": r"refund (?P<n>\d+)", "key": "refund:{n}"}])
    site.workspace.done("refund:2")
    call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
    assert ("deny" in site.run("hook", "codex", input=json.dumps(call)).stdout) == is_denied


def test_a_vanished_store_is_noticed_after_all_permissions_were_changed(site):
    site.run("once", "pay:1", "--", "true")
    shutil.rmtree(site.home / ".capsule")
    subprocess.run(["chmod", "-R", "u+w", site.home], check=True)
    assert "capsule restore" in site.run("once", "pay:1", "--", "true", status=1).stderr


def test_an_older_export_does_not_displace_the_copies_of_a_vanished_store(site):
    site.write("old.jsonl", site.run("export").stdout)
    site.run("note", "rule", "Never sail at night")
    shutil.rmtree(site.home / ".capsule")
    site.run("import", "old.jsonl", "--no-embed")
    assert "Never sail at night" in site.run("wake").stdout
