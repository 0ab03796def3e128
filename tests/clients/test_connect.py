import json
import os
import subprocess

import pytest
import tomlkit

from capsulekit.clients.catalog import client_named
from capsulekit.clients.connect import diagnose_hooks


@pytest.mark.parametrize("client", [*map(client_named, ["claude-code", "codex", "gemini"])], ids=lambda each: each.name)
def test_connect_keeps_other_settings_is_idempotent_and_can_be_undone(site, client):
    site.configure(guard=[{"tool": "mcp__mail__send", "key": "reply:{to}"}])
    other = {"hooks": [{"type": "command", "command": "other"}]}
    last_event = list(client.moments)[-1]
    mine = {"mcp_servers" if client.name == "codex" else "mcpServers": {"mine": {"command": "x"}}}
    site.write(
        client.project_files[1], "# Mine.\n" + tomlkit.dumps(mine) if client.name == "codex" else json.dumps(mine)
    )
    site.write(
        client.project_files[0],
        "\ufeff"
        + json.dumps({"theme": "dark", "hooks": {last_event: [other]}} | (mine if client.name == "gemini" else {})),
    )

    def settings():
        files = (site.home / name for name in client.project_files)
        return [file.read_text().strip() if file.suffix == ".toml" else json.loads(file.read_bytes()) for file in files]

    before = settings()
    assert "Would change" in site.run("connect", client.name, "--dry-run").stdout
    assert settings() == before
    site.run("connect", client.name)
    assert settings()[0]["hooks"][last_event][0] == other
    assert "capsule" in str(settings()[1])
    assert site.json("connect", client.name)["changed"] == []
    assert "registered" in site.run("doctor").stdout
    site.run("connect", client.name, "--remove")
    assert settings() == before


def test_connect_does_not_pass_over_an_event_whose_hooks_are_no_list(site):
    file = site.write(".github/hooks/capsule.json", typed := '{"hooks": {"Stop": {"command": "true"}}}')
    assert "hooks.Stop in copilot's settings is no list" in site.run("connect", "copilot", status=2).stderr
    assert file.read_text() == typed


def test_a_settings_file_of_white_space_is_empty(site):
    file = site.write(".github/mcp.json", "\ufeff\t\r\n")
    site.run("connect", "copilot")
    assert list(json.loads(file.read_text())["mcpServers"]) == ["capsule"]


def test_connect_refuses_what_it_cannot_parse_and_otherwise_starts_a_workspace(site, tmp_path):
    project = tmp_path / "it's new"
    (project / ".claude").mkdir(parents=True)
    (project / ".mcp.json").write_text("{ // a comment")
    assert ".mcp.json" in site.run("connect", "claude-code", cwd=project, status=2).stderr
    assert sorted(path.name for path in project.rglob("*")) == [".claude", ".mcp.json"]
    (project / ".mcp.json").unlink()
    site.run("connect", "claude-code", cwd=project)
    hooks = json.loads((project / ".claude/settings.json").read_text())["hooks"]
    command = hooks["SessionStart"][0]["hooks"][0]["command"]
    assert hooks["PreToolUse"][0]["matcher"] == "^(Bash|Monitor|Edit|MultiEdit|Write|NotebookEdit|Agent|Task)$"
    assert "capsule wake" in subprocess.check_output(
        command, cwd=project, shell=True, input='{"hook_event_name": "SessionStart"}', text=True
    )
    assert subprocess.check_output(f"/uninstalled{command}", shell=True, stderr=subprocess.STDOUT) == b"{}\n"


def test_a_hook_that_names_the_program_itself_is_sound_and_is_replaced_not_doubled(site):
    plain = {"type": "command", "command": f"/opt/bin/capsule hook claude-code --home {site.home}"}
    settings = site.write(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [plain]}]}}))
    assert "ok      hooks of claude-code" in site.run("doctor").stdout
    site.run("connect", "claude-code")
    [group] = json.loads(settings.read_text())["hooks"]["Stop"]
    [handler] = group["hooks"]
    assert "--scope project" in handler["command"]


@pytest.mark.parametrize(("release", "problems"), [("0.74.2", ["0.74.2 is too old for our hooks"]), ("0.100.0", [])])
def test_doctor_notices_a_client_that_is_too_old(site, monkeypatch, release, problems):
    program = site.write("bin/pi", f"#!/bin/sh\necho {release} >&2\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    site.run("connect", "pi")
    assert [each.state for each in diagnose_hooks(site.workspace) if not each.ok] == problems


def test_hooks_of_an_earlier_release_work_and_the_user_is_told_of_newer_ones(site):
    def start():
        payload = {"hook_event_name": "SessionStart", "cwd": str(site.home), "session_id": "s"}
        return site.run("hook", "claude-code", input=json.dumps(payload)).stdout + site.run("doctor").stdout

    site.configure(recall={"model": "none"})
    handler = {"type": "command", "command": "capsule hook claude-code"}
    site.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [{"hooks": [handler]}]}}))
    assert all(
        text in start() for text in ("# capsule wake", "claude-code` adds newer hooks", "newer ones are missing")
    )
    site.run("connect", "claude-code")
    assert "newer" not in start()


def test_no_cue_is_spent_on_a_plugin_that_would_not_pass_it_on(site):
    site.workspace.remember("Rates in tariff.py are whole pence.")
    call = {"hook_event_name": "PostToolUse", "cwd": str(site.home), "session_id": "s", "tool_name": "read"}
    call |= {"tool_input": {"path": "tariff.py"}, "tool_response": {}}
    given = [site.run("hook", "pi", input=json.dumps(call | more)).stdout for more in ({}, {"takes_text": True})]
    assert ["pence" in each for each in given] == [False, True]


def test_a_rule_holds_a_patch_that_copilot_gives_as_bare_text(site):
    site.workspace.remember("Never edit an applied migration.", pin=True, when="db/*.sql")
    call = {"hook_event_name": "PreToolUse", "cwd": str(site.home), "session_id": "s", "tool_name": "Edit"}
    call["tool_input"] = "*** Begin Patch\n*** Update File: db/001.sql\n+x\n*** End Patch\n"
    assert "applied migration" in site.run("hook", "copilot", input=json.dumps(call)).stdout
