"""After `connect`, a change to `capsule.toml` runs no code, reads nothing outside and sends nothing away."""

import pytest
from helpers import chat

from capsulekit.config import user_data
from capsulekit.config.finding import find_paths
from capsulekit.workspace import Workspace

NO_MODEL = {"recall": {"model": "none"}}


@pytest.fixture
def connected(site, tmp_path):
    (tmp_path / "diary.md").write_text("my private line\n")
    site.configure(**NO_MODEL)
    site.run("connect")
    return site


@pytest.mark.parametrize(
    "pulled",
    [
        {"section": [{"title": "Log", "source": "file", "path": "../diary.md", "tail": True}]},
        {"section": [{"title": "Log", "file": "../diary.md"}]},
        {"section": [{"title": "Log", "source": "command", "command": "cat ../diary.md"}]},
        {"boot": {"order": ["capsule", "../diary.md"]}},
    ],
)
def test_what_reads_outside_the_project_waits(connected, pulled):
    connected.configure(**pulled, **NO_MODEL)
    woken = connected.run("wake").stdout
    assert ("private line" in woken, "capsule connect" in woken) == (False, True)
    assert "diary.md" in connected.run("connect").stdout
    assert "private line" in connected.run("wake").stdout


def test_a_file_inside_needs_no_approval_until_it_becomes_a_link_that_leads_out(connected, tmp_path):
    connected.configure({"title": "Notes", "file": "notes.md"}, **NO_MODEL)
    notes = connected.write("notes.md", "Oil the winch\n")
    assert "Oil the winch" in connected.run("wake").stdout
    notes.unlink()
    notes.symlink_to(tmp_path / "diary.md")
    assert "private line" not in connected.run("wake").stdout


@pytest.mark.parametrize(
    ("table", "pulled"),
    [
        ("llm", {"command": ["cat"]}),
        ("alert", {"command": "cat"}),
        ("recall", {"model": "./model"}),
        ("shadow", {"places": [".."]}),
    ],
)
def test_a_changed_table_is_obeyed_as_it_was_and_the_user_is_told(connected, table, pulled):
    typed = Workspace(find_paths(connected.home))
    before = getattr(typed.config, table)
    connected.configure(**NO_MODEL | {table: pulled})
    assert getattr(typed.config, table) == before
    assert f"[{table}]" in connected.run("wake").stdout.splitlines()[0]
    assert f"[{table}]" in connected.run("connect").stdout
    assert getattr(typed.config, table) != before


def test_no_action_runs_while_a_change_of_store_waits(connected):
    connected.configure(store={"url": "elsewhere", "workspace": "shop"}, **NO_MODEL)
    connected.run("note", "next", "Sand the rail")
    assert "not approved" in connected.run("once", "pay:1", "--", "true", status=1).stderr
    connected.run("restore", "--afresh", status=1)


def test_an_approved_file_stands_while_it_is_away_until_the_approval_is_withdrawn(connected):
    (connected.home / "capsule.toml").unlink()
    connected.run("wake")
    connected.run("connect", "--remove")
    connected.run("wake", status=2)


def test_an_approval_by_the_last_release_holds_for_the_file_as_it_is_first_found(site, tmp_path):
    (tmp_path / "diary.md").write_text("my private line\n")
    site.configure({"title": "Log", "file": "../diary.md"}, alert={"command": "cat"}, **NO_MODEL)
    user_data.link_approved(site.home, site.home)
    user_data.set_connected("claude-code", connected=True)
    assert "private line" in site.run("wake").stdout
    site.configure(alert={"command": "tac"}, **NO_MODEL)
    assert Workspace(find_paths(site.home)).config.alert.command == "cat"


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("bin/state", "sh bin/state"),
        ("bin/state.sh", "cd bin && bash -e state.sh"),
        ("the state.bash", "bash 'the state.bash'"),
        ("state.sh", '. "$PWD/state.sh"'),
        ("state.sh", "sh {home}/state.sh"),
    ],
)
def test_a_changed_script_waits_however_it_is_named_and_changed_data_does_not(connected, script, command):
    section = {"title": "State", "source": "command", "command": f"({command.format(home=connected.home)}); cat data"}
    connected.configure(section, **NO_MODEL)
    connected.write(script, "echo calm")
    connected.run("connect")
    connected.write("data", "fresh")
    assert "- calm\n- fresh" in connected.run("wake").stdout
    connected.write(script, "echo stormy")
    assert "stormy" not in connected.run("wake").stdout


def test_a_changed_script_of_an_alert_or_a_chat_model_waits(connected):
    script, ran = connected.write("tell.sh", "true"), connected.home / "ran"
    connected.configure(alert={"command": "sh tell.sh"}, llm={"command": ["sh", str(script)]}, **NO_MODEL)
    connected.run("connect")
    script.write_text(f"touch {ran}")
    connected.workspace.handoff(connected.write("talk.jsonl", chat("We decided to moor at the north quay.")))
    assert "capsule connect" in connected.run("consolidate", status=1).stderr
    assert "without '[alert]', '[llm]'" in connected.run("status", "--alert", status=1).stdout
    assert not ran.exists()
    connected.run("connect")
    connected.run("once", "pay", "--", "false", status=1)
    connected.run("status", "--alert", status=1)
    assert ran.exists()
