import re
import socket
import subprocess
import sys

import pytest
from helpers import ROOT, on_both_stores, sqlite_only

import capsulekit

pytestmark = on_both_stores


def test_roles_print_in_order_with_the_index_closing_the_state(site):
    roles = ("rules", "state", "people", "procedure", "identity")
    site.configure(*({"title": role, "role": role.title(), "text": "x"} for role in roles), index={"a.md": "about a"})
    text = site.wake()
    assert re.findall(r"(?m)^## (.*)", text) == [*reversed(roles[1:]), "Where to look", "rules", "Handoff"]
    assert "- a.md: about a" in text


def test_only_our_four_fields_are_filled_in(site):
    _, text = site.section(text='{agent} {loop} {host} {now} {other} {"json": 1} {} {agent.name}')
    assert re.fullmatch(
        rf'support 1 {socket.gethostname()} 20\d\d-.* UTC {{other}} {{"json": 1}} {{}} {{agent.name}}', text
    )


@pytest.mark.parametrize("saved", [b"One.\n- two\n  more\n", b"\xef\xbb\xbf# Title\r\n\r\nOne.\r\n\r\n- two\r\n  more"])
def test_a_markdown_file_reads_the_same_however_it_was_saved(site, saved):
    site.write("me.md", saved)
    report, text = site.section(file="me.md")
    assert (text, report.total) == ("One.\n- two\n  more", 2)


def test_a_missing_text_file_is_unknown(site):
    report, text = site.section(file="gone.md")
    assert report.status == "failed"
    assert "UNKNOWN" in text
    assert "gone.md" in text


def test_a_boot_counts_a_loop_and_a_refresh_does_not(site):
    assert [site.workspace.wake(record=record).loop for record in (False, True, True, False)] == [0, 1, 2, 2]
    assert (site.home / ".capsule" / "heartbeat").exists()


def test_the_status_line_gives_the_age_of_the_last_heartbeat_and_of_the_handoff(site, later):
    site.wake()
    later(3600)
    site.workspace.note("doing", "sorting")
    later(7200)
    assert "Loop 2 | heartbeat 3h ago | written 2h ago" in site.wake()


def test_the_boot_order_is_configurable_and_takes_files(site):
    site.write("MEMORY.md", "Kettles are steel.")
    site.configure(boot={"order": ["MEMORY.md", "Handoff", "capsule"]})
    site.workspace.note("mood", "calm")
    text = site.wake()
    assert text.index("Kettles are steel.") < text.index("## Handoff") < text.index("## Where to look")
    assert "calm" not in text


def test_both_files_are_rewritten_and_leave_no_copies(site):
    site.workspace.note("priority", "refunds")
    site.workspace.note("doing", "ticket 9")
    site.wake()
    site.workspace.handoff()
    site.wake()
    assert "refunds" in (site.home / ".capsule.md").read_text()
    assert "ticket 9" in (site.home / ".loop-handoff.md").read_text()
    assert not list(site.home.glob("*.bak"))


@pytest.mark.parametrize("name", [".capsule.md", ".loop-handoff.md"])
@pytest.mark.parametrize("generated_first", [False, True])
def test_text_that_we_did_not_generate_is_kept(site, name, generated_first):
    if generated_first:
        site.wake()
    with (site.home / name).open("a") as file:
        file.write("Written by hand.\n")
    text = site.wake()
    (copy,) = site.home.glob("*.bak")
    assert "Written by hand." in copy.read_text()
    assert copy.name in text


def test_each_agent_has_its_own_sections_notes_count_and_files(site):
    site.configure({"title": "Me", "text": "I bill.", "agents": ["billing"]})
    site.workspace.note("doing", "support work")
    site.wake()
    billing = capsulekit.open(site.home, agent="billing").wake()
    assert (billing.loop, "I bill." in billing.text, "support work" in billing.text) == (1, True, False)
    assert "I bill." in (site.home / ".capsule/agents/billing/.capsule.md").read_text()
    assert "I bill." not in (site.home / ".capsule.md").read_text()


@sqlite_only
def test_with_a_corrupt_store_the_written_sections_and_the_last_handoff_file_survive(site):
    site.configure({"title": "Rules", "role": "rules", "text": "Never guess."})
    site.run("note", "doing", "ticket 9")
    site.run("wake")
    site.write(".capsule/store.db", b"garbage" * 1000)
    woken = site.run("wake").stdout
    assert "Never guess." in woken
    assert "UNKNOWN: notes and actions cannot be read" in woken
    assert "ticket 9" in (site.home / ".loop-handoff.md").read_text()
    assert "Move it aside" in site.run("note", "doing", "x", status=1).stderr


def test_the_workspace_is_found_upward_or_by_name(site, tmp_path, monkeypatch):
    (site.home / "deep").mkdir()
    assert site.run("wake", cwd=site.home / "deep").stdout.startswith("# capsule wake: support")
    assert "capsule init" in site.run("wake", cwd=tmp_path, status=2).stderr
    assert "billing" in site.run("--home", site.home, "wake", "--agent", "billing", cwd=tmp_path).stdout
    monkeypatch.setenv("CAPSULE_HOME", str(site.home))
    monkeypatch.setenv("CAPSULE_AGENT", "biling")
    assert "Did you mean 'billing'" in site.run("wake", cwd=tmp_path, status=2).stderr


def test_json_has_the_contracts_keys(site):
    site.configure({"title": "Me", "text": "a\nb"})
    assert site.json("wake")["sections"][0] == {"title": "Me", "status": "ok", "shown": 2, "total": 2}
    assert "## Handoff" in site.json("handoff")["text"]
    assert "unknown kind" in site.json("note", "wish", "x", status=2)["error"]


@pytest.mark.parametrize("command", [["wake"], ["note", "doing", "x"]])
@sqlite_only
def test_quick_commands_load_nothing_heavy(site, command):
    traced = [sys.executable, "-X", "importtime", "-m", "capsulekit", *command]
    loaded = subprocess.run(traced, cwd=site.home, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\| +(numpy|rich|faiss|onnxruntime|psycopg|mcp|tomlkit|markdown_it|dateutil)\b", loaded)


def test_the_demo_wakes_the_example_agent():
    demo = subprocess.run(
        [sys.executable, ROOT / "examples/support/demo.py"], capture_output=True, text=True, check=True
    )
    for expected in ("id=4472", "Write down the refund policy", "Mail bridge up", "card processor", "Drafting"):
        assert expected in demo.stdout
