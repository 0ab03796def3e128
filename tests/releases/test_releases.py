"""What was written against a release, or stored by it, keeps working."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import Session, Site
from keep import transcripts
from surface import surface

import capsulekit
from capsulekit.clients import launcher
from capsulekit.config import user_data

pytestmark = pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("*.*.*")), ids=lambda path: path.name)


REWRITTEN = {"memory": {"origin"}, "setting": {"name"}}


def assert_whole(workspace, kept):
    """A later release may add fields and records, and lose none."""
    now = [json.loads(line) for line in workspace.export()]
    for record in list(map(json.loads, (kept / "export.jsonl").read_text().splitlines()))[1:-1]:
        kept_as_it_was = {name: record[name] for name in record.keys() - REWRITTEN.get(record["type"], set())}
        assert any(other.items() >= kept_as_it_was.items() for other in now), record
    text = workspace.wake().text
    for part in ("Clear the refund queue", "Never mail the owner", "refund:88", "jackline"):
        assert part in text
    assert not workspace.once("reply:4471", str).ran
    assert "1144" in workspace.recall("which port has the mail bridge?").hits[0].text
    memory = next(each for each in workspace.memories().memories if each.essence == "Replace the port jackline")
    assert any("chafed through" in line.text for line in workspace.show(memory.capsule_id, around=0).lines)


def opened_on(store, home):
    (home / ".capsule").mkdir(parents=True)
    shutil.copy(store, home / ".capsule/store.db")
    (home / "capsule.toml").touch()
    return capsulekit.open(home)


def test_the_surface_only_grows(kept):
    released = set((kept / "surface.txt").read_text().splitlines())
    missing = released - set(surface())
    assert [line for line in missing if not line.endswith(".context.location")] == []  # it depends on what is found


def test_every_setting_is_still_accepted(tmp_path, kept):
    shutil.copy(kept / "every_key.toml", tmp_path / "capsule.toml")
    titles = {section["title"] for section in tomllib.loads((kept / "every_key.toml").read_text())["section"]}
    assert {section.title for section in capsulekit.open(tmp_path).look().sections} >= titles


def test_the_store_opens_whole(tmp_path, kept):
    workspace = opened_on(kept / "store.db", tmp_path)
    shutil.copy(kept / "capsule.toml", tmp_path)
    assert_whole(workspace, kept)


def test_the_export_imports_whole(tmp_path, postgres, kept):
    workspace = Site(tmp_path, postgres).workspace
    workspace.import_(kept / "export.jsonl")
    assert_whole(workspace, kept)


def test_transcripts_go_on_growing_where_they_stopped(tmp_path, kept):
    def lines_stored(workspace):
        records = list(map(json.loads, workspace.export()))
        names = {record["id"]: record["name"] for record in records if record.get("type") == "transcript"}
        messages = (record for record in records if record.get("type") == "message")
        return sorted((names[each["transcript_id"]], each["line"], each["text"]) for each in messages)

    old, new = opened_on(kept / "part_read.db", tmp_path / "old"), capsulekit.init(tmp_path / "new")
    before = lines_stored(old)
    assert "jackline chafed" in old.handoff(session="stormy_night").text
    (tmp_path / "logs").mkdir()
    for path in transcripts(tmp_path / "logs"):
        headings = [re.findall("(?m)^## (?!Other).*", workspace.handoff(path).text) for workspace in (old, new)]
        assert headings[0] == headings[1]
    assert lines_stored(old) == lines_stored(new)
    assert len(lines_stored(old)) > len(before)


@pytest.mark.parametrize(
    ("client", "file", "start", "before", "tool"),
    [
        ("claude-code", ".claude/settings.json", "SessionStart", "PreToolUse", "mcp__mail__send"),
        ("codex", ".codex/hooks.json", "SessionStart", "PreToolUse", "mcp__mail__send"),
        ("gemini", ".gemini/settings.json", "BeforeAgent", "BeforeTool", "mcp_mail_send"),
    ],
)
def test_the_hook_commands_that_connect_wrote_still_work(tmp_path, kept, client, file, start, before, tool):
    if not (kept / "connected").exists():
        pytest.skip("after this release, `connect` has to be run again")
    home, program = tmp_path / "project", Path(sys.executable).with_name("capsule")
    shutil.copytree(kept / "connected", home)
    launcher.install()
    user_data.link_approved(home, home)
    hooks = json.loads((home / file).read_text())["hooks"]
    transcript = Session(tmp_path).user("Mend the sail.").path

    def fire(event, **fields):
        payload = {"hook_event_name": event, "session_id": "s", "transcript_path": str(transcript), **fields}
        payload["cwd"] = str(home)
        command = hooks[event][0]["hooks"][0]["command"]
        return subprocess.check_output(command, shell=True, input=json.dumps(payload), text=True, cwd=tmp_path)

    workspace = capsulekit.open(home)
    workspace.done("reply:4471")
    assert "# capsule wake" in json.loads(fire(start))["hookSpecificOutput"]["additionalContext"]
    assert "already done" in fire(before, tool_name=tool, tool_input={"in_reply_to": 4471})
    for event in hooks:
        fire(event, tool_name="other", tool_input={})
    assert "Mend the sail." in (home / ".loop-handoff.md").read_text()
    doctor = subprocess.run([program, "doctor", "--json"], cwd=home, capture_output=True, check=False)
    assert json.loads(doctor.stdout)["findings"] == []
    assert f"hooks of {client}" in doctor.stdout.decode()
