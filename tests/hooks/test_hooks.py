import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from helpers import RECORDED, Session, Site, jsonl, on_both_stores, sqlite_only

from capsulekit.hooks import entry
from capsulekit.wake import deliver

pytestmark = on_both_stores

GUARDS = [
    {"tool": "mcp__mail__send", "key": "reply:{in_reply_to}"},
    {"tool": "shell", "match": r"refund\.py (?P<order>\d+)", "key": "refund:{order}"},
]


def fire(site, event, client="claude-code", **fields):
    payload = {"hook_event_name": event, "session_id": "s", "cwd": str(site.home), **fields}
    return json.loads(site.run("hook", client, input=json.dumps(payload, default=str)).stdout)


def started(site, **fields):
    return fire(site, "SessionStart", source="startup", **fields)["hookSpecificOutput"]["additionalContext"]


def denial(site, call_id="1", tool="mcp__mail__send", given=None, **fields):
    given = {"in_reply_to": 4471} if given is None else given
    reply = fire(site, "PreToolUse", tool_name=tool, tool_input=given, tool_use_id=call_id, **fields)
    return reply and reply["hookSpecificOutput"]["permissionDecisionReason"]


def state(site, key="reply:4471"):
    return site.workspace.action(key).state


@pytest.fixture
def guarded(site):
    site.configure({"title": "Rules", "role": "rules", "text": "Be kind."}, guard=GUARDS)
    return site


@pytest.mark.parametrize("trouble", ["none", "config", "corrupt", "locked"])
@sqlite_only
def test_every_recorded_payload_and_garbage_get_valid_output(guarded, monkeypatch, capsysbinary, trouble):
    site = guarded
    started(site)
    site.workspace.close()
    monkeypatch.setattr(entry, "PATIENCE_SECONDS", 0.01)
    if trouble in ("config", "corrupt"):
        site.write("capsule.toml" if trouble == "config" else ".capsule/store.db", "[broken" * 999)
    with closing(sqlite3.connect(site.home / ".capsule/store.db")) as holder:
        if trouble == "locked":
            holder.execute("BEGIN IMMEDIATE")
        for file in RECORDED.rglob("hook_payloads.jsonl"):
            client = file.parts[-3].removesuffix("-cli")
            for payload in [*file.read_bytes().splitlines(), b"", b"\xff\0", b"[]", b'{"hook_event_name": 7}']:
                with site.write("payload", payload).open() as stdin:
                    monkeypatch.setattr(sys, "stdin", stdin)
                    entry.run(client, str(site.home))
                output = capsysbinary.readouterr().out
                if not (client == "claude-code" and b'"PreCompact"' in payload):
                    assert json.loads(output).keys() <= {"hookSpecificOutput"}
                if b'"SessionStart"' in payload and client != "gemini":
                    assert b"Be kind." in output


@pytest.mark.parametrize(
    "arguments", [("hook",), ("hook", "vim"), ("hook", "codex", "--oops"), ("--home", "nowhere", "hook", "gemini")]
)
@sqlite_only
def test_bad_usage_exits_0_too(site, arguments):
    assert site.run(*arguments, input="{}").stdout == "{}\n"


def test_a_fault_is_said_once_at_the_next_wake(site):
    fire(site, "Stop", transcript_path="/nowhere.jsonl")
    assert "nowhere.jsonl does not exist" in started(site)
    assert "nowhere" not in started(site)
    assert "nowhere.jsonl" in site.run("doctor", status=1).stdout


def test_the_text_fits_the_client_whatever_the_budget(site):
    site.configure({"title": "Long", "text": ("語" * 100 + "\n") * 90}, budget={"bytes": 50_000})
    assert 9000 < len(started(site).encode()) <= 10_000


def test_a_turn_is_saved_and_a_crashed_one_is_picked_up(site, tmp_path):
    session = Session(tmp_path)
    started(site, transcript_path=session.path)
    fire(
        site, "Stop", transcript_path=session.user("Paint the hull.").path, last_assistant_message="The hull is primed."
    )
    assert "The hull is primed." in (site.home / ".loop-handoff.md").read_text()
    session.agent("The hull is primed.").user("Now mend the sail.")
    assert "Now mend the sail." in site.wake()


@sqlite_only
def test_a_tool_hook_loads_no_framework(guarded):
    denial(guarded, "0", given={"in_reply_to": 1})
    payload = json.dumps(
        {"hook_event_name": "PreToolUse", "tool_name": "mcp__mail__send", "tool_input": {"in_reply_to": 2}}
    )
    command = [sys.executable, "-X", "importtime", "-m", "capsulekit", "hook", "codex"]
    imports = subprocess.run(command, input=payload, cwd=guarded.home, capture_output=True, text=True).stderr
    assert state(guarded, "reply:2") == "running"
    assert not any(name in imports for name in ("click", "msgspec", "numpy"))


@sqlite_only
def test_a_hook_closes_the_store_before_it_exits(site):
    payload = json.dumps({"hook_event_name": "SessionStart", "session_id": "s"})
    command = [sys.executable, "-m", "capsulekit", "hook", "codex"]
    assert "# capsule wake" in subprocess.check_output(command, input=payload, cwd=site.home, text=True)
    assert [file.name for file in site.home.glob(".capsule/store.db*")] == ["store.db"]


def test_success_is_done_and_failure_is_in_doubt(guarded):
    call = {"tool_name": "mcp__mail__send", "tool_input": {"in_reply_to": 4471}, "tool_use_id": "1"}
    assert not denial(guarded)
    assert "is running" in denial(guarded, "2")
    fire(guarded, "PostToolUseFailure", **call, error="timed out")
    assert "ask the user to release" in denial(guarded, "3")
    assert "ledger release" not in denial(guarded, "3")
    fire(guarded, "PostToolUse", **call, tool_response="queued as 77")
    assert "queued as 77" in denial(guarded, "4")


def test_a_call_without_its_fields_is_denied_and_a_shell_command_claims_all_or_none(guarded):
    assert "gives no 'in_reply_to'" in denial(guarded, given={"body": "Hi"})
    guarded.workspace.done("refund:2")
    assert "refund:2" in denial(guarded, tool="Bash", given={"command": "./refund.py 1 && ./refund.py 2"})
    assert "twice" in denial(guarded, tool="Bash", given={"command": "./refund.py 1; ./refund.py 1"})
    assert not denial(guarded, tool="Bash", given={"command": "capsule once refund:1 -- ./refund.py 1"})
    assert guarded.workspace.action("refund:1") is None


def test_a_recorded_refusal_releases_and_silence_is_doubt(guarded, tmp_path):
    session = Session(tmp_path).user("Go")
    assert not denial(guarded, "first", transcript_path=session.path)
    session.add(
        "user",
        [{"type": "tool_result", "tool_use_id": "first", "content": "No", "is_error": True}],
        toolDenialKind="user",
    )
    assert not denial(guarded, "second", transcript_path=session.path)
    fire(guarded, "Stop", transcript_path=session.path)
    assert state(guarded) == "in_doubt"


@pytest.mark.parametrize(("code", "ending"), [(0, "done"), (3, "in_doubt")])
def test_codex_gives_the_exit_code_only_in_its_transcript(guarded, code, ending):
    meta = {"type": "session_meta", "payload": {"id": "s"}}
    call = {
        "tool_name": "Bash",
        "tool_input": {"command": "refund.py 5"},
        "tool_use_id": "exec-1",
        "transcript_path": guarded.write("r.jsonl", jsonl(meta)),
    }
    fire(guarded, "PreToolUse", "codex", **call)
    fire(guarded, "PostToolUse", "codex", **call, tool_response="output")
    assert state(guarded, "refund:5") == "running"
    item = {"type": "CommandExecution", "id": "exec-1", "command": ["sh"], "status": "completed", "exit_code": code}
    guarded.write("r.jsonl", jsonl(meta, {"type": "event_msg", "payload": {"type": "item_completed", "item": item}}))
    fire(guarded, "Stop", "codex", transcript_path=call["transcript_path"])
    assert state(guarded, "refund:5") == ending


def test_on_gemini_our_own_denial_of_a_repeat_releases_nothing(guarded):
    header = {"sessionId": "s", "projectHash": "0"}
    call = {
        "tool_name": "mcp_mail_send",
        "tool_input": {"in_reply_to": 4471},
        "transcript_path": guarded.write("g.jsonl", jsonl(header)),
    }
    assert fire(guarded, "BeforeTool", "gemini", **call) == {}
    reason = fire(guarded, "BeforeTool", "gemini", **call)["reason"]
    blocked = [{"functionResponse": {"response": {"error": f"Tool execution blocked: {reason}"}}}]
    calls = [{"id": "2", "name": "mcp_mail_send", "args": call["tool_input"], "status": "error", "result": blocked}]
    guarded.write("g.jsonl", jsonl(header, {"id": "m", "type": "gemini", "toolCalls": calls}))
    fire(guarded, "AfterAgent", "gemini", transcript_path=call["transcript_path"])
    assert state(guarded) == "in_doubt"


def test_an_instances_own_claim_passes_once_and_an_earlier_instances_does_not(guarded):
    guarded.workspace.claim("reply:1")
    started(guarded)
    guarded.workspace.claim("reply:4471")
    assert not denial(guarded)
    assert denial(guarded, "2")
    assert denial(guarded, "3", given={"in_reply_to": 1})


@sqlite_only
def test_the_last_valid_guards_apply_and_an_unreachable_ledger_denies(guarded):
    guarded.workspace.done("reply:4471")
    guarded.run("connect", "claude-code")
    guarded.workspace.close()
    guarded.write("capsule.toml", "[broken")
    assert "already done" in denial(guarded)
    guarded.write(".capsule/store.db", "junk" * 999)
    assert "ledger cannot say" in denial(guarded, given={"in_reply_to": 1})
    assert not denial(guarded, tool="Bash", given={"command": "ls"})


def test_hooks_run_only_approved_code(site):
    site.write("probe.sh", "echo first")
    site.configure({"title": "Probe", "source": "command", "command": "sh probe.sh"})
    assert "UNKNOWN" in started(site)
    assert "sh probe.sh" in site.run("connect", "codex").stdout
    assert "- first" in started(site)
    site.write("probe.sh", "touch ran")
    assert "UNKNOWN" in started(site)
    assert not (site.home / "ran").exists()
    assert "not approved" in site.run("doctor", status=1).stdout


def test_a_guard_added_after_connect_is_not_silently_idle(site):
    site.run("connect", "claude-code")
    site.configure(guard=GUARDS)
    assert "is not in force" in started(site)
    assert "not registered" in site.run("doctor", status=1).stdout


@sqlite_only
def test_a_hook_goes_by_the_folder_of_its_session(site, tmp_path):
    other = Site(tmp_path / "other")
    other.configure({"title": "Who", "text": "You sail the other boat."})
    (other.home / "deep").mkdir()
    assert "the other boat" in started(site, cwd=other.home / "deep")
    assert fire(site, "SessionStart", cwd=tmp_path) == {}


@sqlite_only
def test_a_guard_opens_the_store_that_commands_open(guarded, postgres):
    guarded.configure(guard=GUARDS, store={"workspace": os.urandom(8).hex()})
    guarded.run("ledger", "done", "reply:4471", env=os.environ | {"CAPSULE_STORE_URL": postgres})
    assert "no URL is given" in denial(guarded)


def test_a_call_that_failed_stays_in_doubt_whatever_its_transcript_says(guarded, tmp_path):
    session = Session(tmp_path).user("Go")
    call = {"tool_name": "mcp__mail__send", "tool_input": {"in_reply_to": 4471}, "tool_use_id": "first"}
    assert not denial(guarded, "first", transcript_path=session.path)
    fire(guarded, "PostToolUseFailure", **call, error="interrupted")
    refusal = {"type": "tool_result", "tool_use_id": "first", "content": "No", "is_error": True}
    session.add("user", [refusal], toolDenialKind="user")
    assert "nobody knows" in denial(guarded, "second", transcript_path=session.path)


def test_a_refusal_that_is_recorded_after_the_turn_still_releases(guarded, tmp_path):
    session = Session(tmp_path).user("Go")
    assert not denial(guarded, "first", transcript_path=session.path)
    fire(guarded, "Stop", transcript_path=session.path)
    assert state(guarded) == "in_doubt"
    refusal = {"type": "tool_result", "tool_use_id": "first", "content": "No", "is_error": True}
    session.add("user", [refusal], toolDenialKind="user")
    assert not denial(guarded, "second", transcript_path=session.path)


@pytest.mark.parametrize(
    "told",
    [
        "Command is running in background. PID: 41. Initial output:\n",
        "Command moved to background (PID: 41). Output hidden. Press Ctrl+B to view.",
        "Output: (empty)\nBackground PIDs: 42\nProcess Group PGID: 41",
    ],
)
def test_a_command_that_gemini_sends_to_the_background_is_not_done(guarded, told):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "./refund.py 88"}}
    fire(guarded, "BeforeTool", "gemini", **call)
    fire(guarded, "AfterTool", "gemini", **call, tool_response={"llmContent": told})
    assert state(guarded, "refund:88") in ("running", "in_doubt")
    assert fire(guarded, "BeforeTool", "gemini", **call)["decision"] == "deny"


def test_a_start_leaves_a_long_transcript_for_later_and_says_so(site, terminal, monkeypatch):
    crashed = terminal()
    crashed.turn("Paint the shed", "The shed is painted.")
    for number in range(30):
        crashed.session.user(f"Mend fence {number}")
        crashed.session.agent(f"Fence {number} is mended.")
    with monkeypatch.context() as patch:
        patch.setattr(deliver, "SECONDS_AT_A_START", 0)
        texts = [terminal().start() for _ in range(10)]  # more than are followed
    assert all(f"handoff --transcript {crashed.session.path}" in text and "Mend fence" not in text for text in texts)
    text = terminal().start()
    assert ("Not read yet" in text, "Mend fence 29" in text) == (False, True)
    assert site.said("user") == ["Paint the shed", *(f"Mend fence {number}" for number in range(30))]
