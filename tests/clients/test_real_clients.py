import sys
from contextlib import ExitStack

import pytest
from chat_server import serving
from client_rig import SUMMARY, ClaudeCode, Codex, Gemini, SandboxedCodex, Step, only_loopback
from helpers import ROOT

RULE = "Never refund more than 200 euros."
GUARDS = [
    {"tool": "mcp__mail__send", "key": "reply:{in_reply_to}"},
    {"tool": "shell", "match": r"refund\.sh (?P<order>\d+)", "key": "refund:{order}"},
]
EACH_CLIENT = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])


def shell(command, **more):
    return Step(tool="shell", arguments={"command": command}, **more)


def send(body):
    return Step(tool="mail.send", arguments={"in_reply_to": "4471", "body": body})


@pytest.fixture
def connected(site, tmp_path):
    sections = [
        {"title": "Rules", "role": "rules", "text": RULE},
        {"title": "Probe", "source": "command", "command": "echo approved-$((6*7))"},
    ]
    site.configure(*sections, guard=GUARDS, recall={"model": "none"})
    site.write("refund.sh", 'echo "$1" >> refunds')
    site.git("init")
    mail = {"command": sys.executable, "args": [str(ROOT / "tests/mail_server.py"), str(site.home / "outbox")]}
    with ExitStack() as stack:
        stack.enter_context(only_loopback())

        def connect(kind):
            client = kind(tmp_path, site.home)
            client.configure(stack.enter_context(serving(client.handler())), {"mail": mail})
            site.run("connect", client.name)
            return client

        yield connect
    assert not (site.home / ".capsule/faults.log").exists(), (site.home / ".capsule/faults.log").read_text()


@EACH_CLIENT
def test_the_capsule_comes_back_after_compaction_and_no_action_repeats(site, connected, kind):
    client = connected(kind)
    first = client.ask(
        "Answer ticket 4471, and always sign as Robin.",
        shell("sleep 3"),
        send("Refund sent."),
        shell("sh refund.sh 88"),
    )
    assert RULE in first[0]
    assert "approved-42" in first[0]
    assert {action.key: action.state for action in site.workspace.actions().actions} == {
        "reply:4471": "done",
        "refund:88": "done",
    }

    repeats = (send("Good news: your money is on its way!"), shell("bash ./refund.sh 88"))
    later = client.ask(
        "Keep going.",
        shell("sleep 3"),
        shell("seq 3000"),
        shell("pwd", fills_context=True),
        shell("date"),
        *repeats,
        resume=True,
    )
    assert client.compactions
    assert SUMMARY in later[-1]
    woken_again = later[-3].rpartition("# capsule wake:")[2]
    assert all(text in woken_again for text in (RULE, "always sign as Robin", "Keep going.", "reply:4471"))
    assert "reply:4471 was already done" in later[-2]
    assert "refund:88 was already done" in later[-1]
    assert ((site.home / "outbox").read_text(), (site.home / "refunds").read_text()) == ("4471\n", "88\n")
    assert kind is not ClaudeCode or "so that none is repeated" in client.summary_request
    assert site.said("user") == ["Answer ticket 4471, and always sign as Robin.", "Keep going."]


@EACH_CLIENT
def test_what_one_instance_remembers_the_next_recalls(connected, kind):
    client = connected(kind)
    client.ask(
        "Hello.",
        shell("sleep 5"),
        Step(tool="capsule.remember", arguments={"essence": "The harbour master is called on channel 14."}),
        shell("pwd"),
    )
    seen = client.ask(
        "Hello again.", shell("sleep 5"), Step(tool="capsule.recall", arguments={"query": "harbour master"})
    )
    assert "channel 14" not in seen[0]
    assert "channel 14" in seen[-1]


def test_each_client_picks_up_the_handoff_of_the_one_before(connected):
    told = None
    for kind in (ClaudeCode, Codex, Gemini):
        reply = f"The {kind.name} pump fails because its impeller is worn."
        seen = connected(kind).ask(f"Find out why the pump fails, {kind.name}.", Step(reply))
        assert told is None or told in seen[0]
        told = reply


def test_codex_in_its_default_sandbox_uses_our_tools_for_the_agent_that_it_runs_as(site, connected):
    client = connected(SandboxedCodex)
    client.environment["CAPSULE_AGENT"] = "billing"
    seen = client.ask(
        "Hello.",
        shell("sleep 5"),
        Step(tool="capsule.note", arguments={"kind": "next", "text": "Chase invoice 12"}),
        Step(tool="capsule.ledger", arguments={"step": "claim", "key": "chase:12"}),
        Step(tool="capsule.recall", arguments={"query": "invoices"}),
    )
    assert "Nothing found" in seen[-1]
    assert [note["text"] for note in site.json("--agent", "billing", "note", "list")["notes"]] == ["Chase invoice 12"]
    assert site.workspace.action("chase:12").agent == "billing"


@EACH_CLIENT
def test_a_claim_over_mcp_lets_its_own_call_through_once(site, connected, kind):
    claim = Step(tool="capsule.ledger", arguments={"step": "claim", "key": "reply:4471"})
    seen = connected(kind).ask("Answer ticket 4471.", shell("sleep 5"), claim, send("Hello"), send("Hello again"))
    assert "already done" in seen[-1]
    assert (site.home / "outbox").read_text() == "4471\n"
