import json
import os
import re
import signal
import subprocess
import sys
import uuid

import psycopg
import pytest
from helpers import Session, Site, wait_for

from capsulekit.hooks.guards import joined_lines
from capsulekit.hooks.shell_script import Protection, Script

GUARDS = [
    {"tool": "mcp__mail__send", "key": "reply:{to}"},
    {"tool": "shell", "match": r"pay\.sh (?P<bill>\d+)", "key": "pay:{bill}"},
]


class Terminal:
    """Plays one session of Claude Code."""

    def __init__(self, site):
        self.site, self.id = site, str(uuid.uuid4())
        self.transcript = site.write(f"{self.id}.jsonl", "")
        self.fire("SessionStart")

    def fire(self, event, **fields):
        payload = {"hook_event_name": event, "session_id": self.id, "transcript_path": str(self.transcript), **fields}
        return self.site.run("hook", "claude-code", input=json.dumps(payload)).stdout

    def shell(self, command):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": str(uuid.uuid4())}
        if "deny" in self.fire("PreToolUse", **call):
            return False
        environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}  # noqa: PTH120
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.site.home, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            self.fire("PostToolUseFailure", error=done.stderr, **call)
        else:
            self.fire("PostToolUse", tool_response={"stdout": done.stdout}, **call)
        return True


@pytest.fixture
def paid(site):
    site.configure(guard=GUARDS)
    site.write("pay.sh", "echo $1 >> paid")
    return site.write("paid", "").read_text


@pytest.mark.parametrize(
    ("command", "protection"),
    [
        ("capsule once pay:5 -- sh pay.sh 5", "CLAIMED"),
        ("cd x && /opt/bin/capsule --agent a once --lease 5m 'pay:5' -- sh -c 'a; b | c && pay.sh 5' 2>&1", "CLAIMED"),
        ("capsule once pay:5 \\\n  --check 'grep -q 5 a; b' \\\n  -- pay.sh \\\n 5", "CLAIMED"),
        ('bash -lc "capsule once \\"pay:5\\" -- sh -c \\"cd . && pay.sh 5\\""', "CLAIMED"),
        ("capsule once pay:5 -- sh <<'END'\ncd .\npay.sh 5\nEND", "CLAIMED"),
        ("capsule ledger claim pay:5 &&\n cd . && pay.sh 5 && capsule ledger done pay:5", "CLAIMED"),
        ("capsule once pay:5 -- true; pay.sh 5", "UNSURE"),
        ("capsule once pay:5 -- true\npay.sh 5", "UNSURE"),
        ('capsule once pay:5 -- echo "$(pay.sh 5)"', "UNSURE"),
        ("capsule once pay:5 -- echo $(pay.sh 5)", "UNSURE"),
        ("capsule ledger claim pay:5; pay.sh 5", "UNSURE"),
        ("capsule ledger claim pay:5 | tail -1 && pay.sh 5", "UNSURE"),
        ("true || capsule ledger claim pay:5 && pay.sh 5", "UNSURE"),
        ("capsule once pay:55 -- pay.sh 5", "NONE"),
        ("# capsule once pay:5 --\npay.sh 5", "NONE"),
        ("capsule ledger done pay:5 --result 'ran pay.sh 5'", "NO_ACTION"),
    ],
)
def test_what_a_command_protects_itself(command, protection):
    text = joined_lines(command)
    assert Script(text).protection("pay:5", text.index("pay.sh 5")) is Protection[protection]


@pytest.mark.parametrize("action", ["sh pay.sh 5", "sh ./pay'.'sh 5"])
def test_a_claim_that_may_have_been_used_passes_no_guard(site, paid, action):
    terminal = Terminal(site)
    assert terminal.shell(f"capsule ledger claim pay:5 && {action}")
    assert not terminal.shell("sh pay.sh 5")
    assert paid() == "5\n"


@pytest.mark.parametrize("ending", ["", " > /dev/null", " && echo granted"])
def test_a_claim_passes_only_its_own_session_and_only_once(site, paid, ending):
    mine, other = Terminal(site), Terminal(site)
    mine.shell(f"capsule ledger claim pay:5{ending}")
    other.shell("capsule ledger claim pay:5 || true")
    Terminal(site)
    assert [each.shell("sh pay.sh 5") for each in (other, mine, mine)] == [False, True, False]
    assert paid() == "5\n"


def test_a_claim_that_no_hook_saw_is_known_by_the_transcript(site, paid):
    mine, other = Terminal(site), Terminal(site)
    result = {"type": "progress", "text": f"Claimed (claim {site.workspace.claim('pay:5').token})"}
    mine.transcript.write_text(json.dumps(result) + "\n")
    assert [each.shell("sh pay.sh 5") for each in (other, mine)] == [False, True]


def test_a_claim_from_before_a_compaction_passes_no_guard(site, paid):
    terminal = Terminal(site)
    terminal.shell("capsule ledger claim pay:5")
    terminal.fire("SessionStart", source="compact")
    assert not terminal.shell("sh pay.sh 5")


def test_a_claim_dated_in_the_future_passes_no_guard(site, paid, later):
    later(300)
    site.workspace.claim("reply:1")
    payload = {"hook_event_name": "PreToolUse", "tool_name": "mcp__mail__send", "tool_input": {"to": 1}}
    assert "deny" in site.run("hook", "claude-code", input=json.dumps(payload)).stdout


def test_a_once_that_would_act_twice_is_denied(site, paid):
    assert not Terminal(site).shell("capsule once pay:5 -- sh -c 'sh pay.sh 5; sh pay.sh 5'")


@pytest.mark.parametrize(
    ("server", "tool", "name"),
    [
        ("mcp_post", "send", "mcp_post_send"),
        ("post office", "envoyé", "mcp_post_office_envoy_"),
        ("a" * 40, "b" * 40, f"mcp_{'a' * 26}...{'b' * 30}"),
    ],
)
def test_a_guard_fires_for_each_of_geminis_spellings(site, server, tool, name):
    site.configure(guard=[{"tool": f"mcp__{server}__{tool}", "key": "reply:{to}"}])
    site.run("connect", "gemini")
    assert re.search(
        json.loads((site.home / ".gemini/settings.json").read_text())["hooks"]["BeforeTool"][0]["matcher"], name
    )
    site.workspace.done("reply:1")
    for context, is_denied in (({"server_name": server}, True), ({"server_name": "another"}, False)):
        call = {"tool_name": name, "tool_input": {"to": 1}, "mcp_context": context | {"tool_name": tool}}
        reply = site.run("hook", "gemini", input=json.dumps({"hook_event_name": "BeforeTool", **call})).stdout
        assert ("deny" in reply) == is_denied


def test_a_guard_denies_when_the_server_freezes(tmp_path, own_postgres):
    site = Site(tmp_path / "kiln", own_postgres.url)
    site.configure(guard=GUARDS)
    site.wake()
    payload = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "mcp__mail__send", "tool_input": {"to": 1}})
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
    with psycopg.connect(own_postgres.url, autocommit=True) as watcher, site.workspace.context.db.writing():
        hook = site.start("hook", "claude-code", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        hook.stdin.write(payload)
        hook.stdin.close()
        (backend,) = wait_for(lambda: watcher.execute(waiting).fetchone())
        os.kill(backend, signal.SIGSTOP)
        try:
            with hook:
                assert (
                    "gave no answer" in json.loads(hook.stdout.read())["hookSpecificOutput"]["permissionDecisionReason"]
                )
        finally:
            os.kill(backend, signal.SIGCONT)


def test_all_faults_since_the_last_wake_are_counted(site):
    for name in ("a", "b", "b"):
        site.run("hook", "codex", input=json.dumps({"hook_event_name": "Stop", "transcript_path": f"/no/{name}"}))
    woken = site.wake()
    assert "3 faults since the last wake" in woken
    assert "/no/b does not exist (2 times)" in woken
    assert "/no/a" in woken


@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("sh pay.sh 5 2>&1 | tail -3", "in_doubt"),
        ("sh pay.sh 5; echo $?", "in_doubt"),
        ("sh pay.sh 5 > log &", "in_doubt"),
        ("sh pay.sh 5 || true", "in_doubt"),
        ("set -e; sh pay.sh 5 | tail -3", "in_doubt"),
        ("set -e; sh pay.sh 5 && echo paid; echo over", "in_doubt"),
        ("set -euo pipefail\nsh pay.sh 5 | tail -3\necho over", "done"),
        ("sh pay.sh 5 || exit 1", "done"),
        ("cd .; echo yes | sh pay.sh 5 && echo paid\n", "done"),
    ],
)
def test_a_command_is_done_only_by_its_own_exit_status(site, paid, command, state):
    assert [Terminal(site).shell(command) for _ in range(2)] == [True, False]
    assert site.workspace.action("pay:5").state == state
    assert '"pay:5"' in "".join(site.workspace.export())


def test_a_forgotten_session_takes_its_calls_output_and_leaves_their_keys(site, paid):
    site.write("pay.sh", "echo to the clinic")
    terminal = Terminal(site)
    terminal.shell("sh pay.sh 5")
    Session(site.home, terminal.id).user("Pay it.").agent("Paid.")
    terminal.fire("Stop")
    assert "clinic" in site.wake()
    site.workspace.forget(terminal.id)
    assert (b"clinic" in site.stored_bytes(), site.workspace.action("pay:5").state) == (False, "done")
