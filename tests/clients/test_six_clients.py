"""All six real clients, connected for the user, with capsulekit from pipx. `make test-clients` runs these."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from chat_server import serving
from client_rig import (
    SUMMARY,
    ClaudeCode,
    Codex,
    Gemini,
    Step,
    check_that_a_sub_agent_gets_the_pins,
    check_that_memories_arrive_in_time,
    only_loopback,
)
from helpers import ROOT
from plugin_client_rig import OldPi, OpenClaw, OpenCode, Pi

pytestmark = pytest.mark.slow
KINDS = [ClaudeCode, Codex, Gemini, OpenCode, Pi, OpenClaw]
LESSON = "The payment tests hang unless the clock is frozen."
NONE_STANDS = "[budget]\nmemories = 0\n"
GUARDS = """
[[guard]]
tool = "mcp__mail__send"
key = "reply:{in_reply_to}"

[[guard]]
tool = "shell"
match = 'echo (?P<order>\\d+) >> .*refunds'
key = "refund:{order}"

[[guard]]
tool = "message"
match = '"action": "send"'
key = "message:{target?}:{message}"
"""


def shell(command, **more):
    return Step(tool="shell", arguments={"command": command}, **more)


class User:
    def __init__(self, folder, stack):
        self.project, self.outbox, self.stack = folder / "shop", folder / "outbox", stack
        subprocess.run(["git", "init", "-q", self.project], check=True)

    def capsule(self, *arguments):
        return subprocess.check_output([ROOT / ".tools/pipx/bin/capsule", *arguments], cwd=self.project, text=True)

    def client(self, kind):
        mail = {"command": sys.executable, "args": [str(ROOT / "tests/mail_server.py"), str(self.outbox)]}
        client = kind(self.project)
        client.configure(self.stack.enter_context(serving(client.handler())), {"mail": mail})
        return client

    def connected(self, kind):
        client = self.client(kind)
        self.capsule("connect", client.name, "--user")
        return client

    def guard(self, more=""):
        [project] = json.loads(self.capsule("projects", "--json"))["projects"]
        with Path(project["home"], "capsule.toml").open("a") as config:
            config.write(GUARDS + more)
        self.capsule("connect")


@pytest.fixture
def user(tmp_path):
    with ExitStack() as stack:
        stack.enter_context(only_loopback())
        yield User(tmp_path, stack)
    assert [log.read_text() for log in Path.home().glob(".local/share/capsulekit/projects/*/.capsule/faults.log")] == []


@pytest.mark.parametrize("kind", KINDS)
def test_wake_compaction_hint_and_denied_repeat(user, kind):
    client = user.connected(kind)
    user.guard(NONE_STANDS)
    actions = (
        Step(tool="mail.send", arguments={"in_reply_to": "4471", "body": "Refund sent."}),
        shell(f"echo 88 >> {user.outbox.with_name('refunds')}"),
    )
    note = Step(tool="capsule.note", arguments={"kind": "next", "text": "Wrap the kettle"})
    first = client.ask("Answer ticket 4471.", shell("sleep 5"), *actions, note, Step(f"Done.\n\nRemember: {LESSON}"))
    assert first[0].count("# capsule wake: main") == 1
    assert "Noted as note" in first[-1]
    filling = (shell("sleep 3"), shell("seq 3000"), shell("pwd", fills_context=True))
    client.ask("Keep going.", *filling, Step("Paused.", fills_context=kind is OpenClaw), resume=True)
    later = client.ask("ok, go on", shell("sleep 3"), *actions, resume=True)
    assert client.compactions
    assert SUMMARY in later[0]
    woken_again = later[0].rpartition("# capsule wake:")[2]
    assert all(text in woken_again for text in ("Keep going.", "reply:4471", "Wrap the kettle"))
    assert "reply:4471 was already done" in later[-2]
    assert "refund:88 was already done" in later[-1]
    assert (user.outbox.read_text(), user.outbox.with_name("refunds").read_text()) == ("4471\n", "88\n")
    assert LESSON in client.ask("Why does the test suite for payments never finish?")[0].partition("# capsule hint:")[2]
    assert [name for name in os.listdir(user.project) if name != ".git"] == []  # noqa: PTH208
    said = user.capsule("connect", client.name, "--user")
    assert f"Found 2 earlier sessions of {user.project}, with 2 stored already.\n" in said
    assert json.loads(user.capsule("ingest", "--earlier", "--json"))["transcripts"] == 0


@pytest.mark.parametrize("kind", [OpenCode, Pi, OpenClaw])
def test_memories_arrive_with_their_file_and_their_error_and_a_rule_holds_one_commit(user, kind):
    client = user.connected(kind)
    user.guard(NONE_STANDS)
    check_that_memories_arrive_in_time(client, user.capsule)


def test_a_sub_agent_of_opencode_starts_with_the_pins_and_has_cues_of_its_own(user):
    check_that_a_sub_agent_gets_the_pins(user.connected(OpenCode), user.capsule)


@pytest.mark.parametrize("kind", [OpenCode, Pi, OpenClaw])
def test_a_shared_memory_is_said_once(user, kind):
    client = user.connected(kind)
    user.capsule("share", json.loads(user.capsule("remember", LESSON, "--json"))["capsule_id"])
    assert client.ask("ok")[0].count(LESSON) == 1


def test_work_is_handed_on_through_all_six(user):
    goal, told = "Find out why the bilge pump fails, and mend it.", []
    for kind in KINDS:
        reply = f"In {kind.name} I found that the pump stalls because its impeller is worn down to the hub."
        seen = user.connected(kind).ask("continue" if told else goal, shell(f"echo x > {kind.name}.txt"), Step(reply))
        assert all(text in seen[0] for text in told)
        told = [goal, reply]


@pytest.mark.parametrize("kind", KINDS)
def test_connected_both_ways_it_is_woken_once(user, kind):
    client = user.connected(kind)
    user.capsule("connect", client.name)
    assert client.ask("Hello there.")[0].count("# capsule wake: main, loop 1") == 1
    assert "loop 1," in user.capsule("wake", "--no-record")


@pytest.mark.parametrize("kind", KINDS[:5])
def test_without_capsulekit_the_committed_settings_do_nothing(user, kind):
    client = user.client(kind)
    user.capsule("connect", client.name)
    Path("~/.local/share/capsulekit/capsule").expanduser().unlink()
    assert "capsule wake" not in client.ask("Hello there.", shell("echo x > made.txt"))[-1]
    assert (user.project / "made.txt").exists()


def test_openclaw_sends_no_message_twice(user):
    client = user.connected(OpenClaw)
    user.guard()
    user.capsule("ledger", "claim", "message:42:Your parcel has left.")
    user.capsule("ledger", "done", "message:42:Your parcel has left.")
    again = Step(tool="message", arguments={"action": "send", "target": "42", "message": "Your parcel has left."})
    assert "was already done" in client.ask("Tell the customer.", again)[-1]


def test_opencode_sends_one_system_message(user):
    [request] = user.connected(OpenCode).ask("Good morning.")
    system = [each["content"] for each in json.loads(request)["messages"] if each["role"] == "system"]
    assert ["# capsule wake: " in text for text in system] == [True]


def test_a_pi_from_before_mcp_still_starts_and_is_woken(user):
    assert "# capsule wake: " in user.connected(OldPi).ask("Good morning.")[0]


@pytest.mark.parametrize("direct_chats", ["per-channel-peer", "main"])
def test_in_openclaws_gateway_an_owner_a_guest_and_a_group_each_hear_only_their_own(user, direct_chats):
    """With "main", its default, OpenClaw itself shows all direct chats one history, so only our text is checked."""
    client = user.connected(OpenClaw)
    user.guard()
    chats = {"clinic": (42, 42), "parrot": (7, 7), "picnic": (7, -100)}
    refund = shell(f"echo 88 >> {user.outbox.with_name('refunds')}")
    recall = Step(tool="capsule.recall", arguments={"query": "clinic parrot picnic", "limit": 20})

    def last_result(request):
        return [each for each in json.loads(request)["messages"] if each["role"] == "tool"][-1]["content"]

    def named_in(text):
        return [word for word in chats if f"{word} on Friday" in text]

    with client.gateway(owner=42, session={"dmScope": direct_chats}) as say:
        for word, chat in chats.items():
            rule = f"Always mention the {word} on Friday."
            pin = Step(tool="capsule.remember", arguments={"essence": f"Pay the {word} on Friday.", "pin": True})
            seen = say(*chat, rule, pin, refund, Step(f"I will.\nRemember (rule): {rule}"))
            assert ("Remembered and pinned" in last_result(seen[1])) == (word == "clinic"), last_result(seen[1])
        for word, chat in chats.items():
            seen = say(*chat, "What about Friday?", recall, Step("Here it is."))
            assert named_in(json.loads(seen[0])["messages"][0]["content"].partition("# capsule wake:")[2]) == [word]
            assert named_in(last_result(seen[-1])) == [word]
            assert direct_chats == "main" or named_in(seen[-1]) == [word]
    assert user.outbox.with_name("refunds").read_text() == "88\n"
    assert named_in(user.capsule("export")) == ["clinic"]
