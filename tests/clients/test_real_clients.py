import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from chat_server import serving
from client_rig import (
    SUMMARY,
    ClaudeCode,
    Codex,
    Copilot,
    Gemini,
    SandboxedCodex,
    Step,
    check_that_a_sub_agent_gets_the_pins,
    check_that_memories_arrive_in_time,
    only_loopback,
)
from helpers import ROOT, chat

pytestmark = pytest.mark.long
RULE = "Never refund more than 200 euros."
GUARDS = [
    {"tool": "mcp__mail__send", "key": "reply:{in_reply_to}"},
    {"tool": "shell", "match": r"refund\.sh (?P<order>\d+)", "key": "refund:{order}"},
]
EACH_CLIENT = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini, Copilot])
EACH_AT_LENGTH = pytest.mark.parametrize(
    "kind", [ClaudeCode, Codex, *(pytest.param(kind, marks=pytest.mark.slow) for kind in (Gemini, Copilot))]
)


def shell(command, **more):
    return Step(tool="shell", arguments={"command": command}, **more)


def send(body):
    return Step(tool="mail.send", arguments={"in_reply_to": "4471", "body": body})


@pytest.fixture
def connected(site):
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
            client = kind(site.home)
            client.configure(stack.enter_context(serving(client.handler())), {"mail": mail})
            site.run("connect", client.name)
            return client

        yield connect
    assert not (site.home / ".capsule/faults.log").exists(), (site.home / ".capsule/faults.log").read_text()


@EACH_AT_LENGTH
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
        shell("sleep 1"),  # Copilot compacts in the background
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
@pytest.mark.slow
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
    assert seen[-1].count("channel 14") > seen[0].count("channel 14")


@pytest.mark.slow
def test_a_task_is_begun_in_one_client_continued_in_the_next_and_finished_in_the_third(site, connected):
    goal, told = "Find out why the bilge pump fails, and mend it.", []
    for kind, prompt in ((ClaudeCode, goal), (Codex, "continue"), (Gemini, "Finish it.")):
        note = Step(tool="capsule.note", arguments={"kind": "next", "text": f"Step of {kind.name}"})
        reply = f"In {kind.name} I found that the pump stalls because its impeller is worn down to the hub."
        seen = connected(kind).ask(prompt, shell(f"sleep 5; echo x > {kind.name}.txt"), note, Step(reply))
        assert all(text in seen[0] for text in told)
        assert "other threads" not in seen[0].lower()
        told = [goal, reply, f"{kind.name}.txt", f"Step of {kind.name}"]
    last, middle, first = site.workspace.sessions().sessions
    assert (last.continues, middle.continues) == (middle.session, first.session)
    assert [each.client for each in (first, middle, last)] == ["claude-code", "codex", "gemini"]
    assert [note.session for note in site.workspace.notes()] == [first.session, middle.session, last.session]


def last_request(seen):
    """Of the thread that a new session is told of first."""
    return seen[0].rpartition("## Handoff")[2].partition("## Other threads")[0]


def test_after_clear_a_terminal_gets_its_own_work_and_a_worktree_its_own(site, connected, tmp_path):
    client = connected(ClaudeCode)
    site.git("add", ".")
    site.git("commit", "-m", "Connect")
    site.git("worktree", "add", "-b", "rigging", str(tmp_path / "linked"))
    with client.kept_open() as first, client.kept_open() as second:
        first("Paint the hull.", shell("echo x > hull.txt"))
        second("Mend the sail.", shell("echo x > sail.txt"))
        first("/clear")
        assert "Paint the hull." in last_request(first("Where were we?"))
    client.project = tmp_path / "linked"
    seen = client.ask("Splice the halyard.", shell("echo x > halyard.txt"))
    assert "on rigging" not in seen[0]
    client.project = site.home
    assert "halyard" not in last_request(client.ask("Hello."))
    client.project = tmp_path / "linked"
    assert "Splice the halyard." in last_request(client.ask("Hello."))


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
    assert "next note 1" in seen[-1]
    assert [note["text"] for note in site.json("--agent", "billing", "note", "list")["notes"]] == ["Chase invoice 12"]
    assert site.workspace.action("chase:12").agent == "billing"


@EACH_CLIENT
def test_a_claim_over_mcp_lets_its_own_call_through_once(site, connected, kind):
    claim = Step(tool="capsule.ledger", arguments={"step": "claim", "key": "reply:4471"})
    seen = connected(kind).ask("Answer ticket 4471.", shell("sleep 5"), claim, send("Hello"), send("Hello again"))
    assert "already done" in seen[-1]
    assert (site.home / "outbox").read_text() == "4471\n"


@EACH_CLIENT
@pytest.mark.slow
def test_a_correction_lasts_and_a_lesson_comes_with_the_prompt_that_needs_it(site, connected, kind):
    client = connected(kind)
    site.configure(budget={"memories": 200})
    site.workspace.consolidate()  # finds the model, which the client's empty environment would not
    rule, lesson = "Use pnpm here, never npm.", "The payment tests hang unless the clock is frozen."
    first = client.ask("no, we use pnpm, never npm", Step(f"Done.\n\nRemember (rule): {rule}\nRemember: {lesson}"))
    assert "Most turns have none" in first[0]
    client.ask("Paint the header green.", shell("echo x > header.css"))
    assert lesson not in client.ask("ok, go on")[0]
    [fourth] = client.ask("Why does the test suite for payments never finish?")
    assert rule in fourth.partition("## Pinned memories")[2].partition("##")[0]
    assert lesson in fourth.partition("# capsule hint:")[2]
    assert all(memory.transcript_ref for memory in site.workspace.memories().memories)
    assert not any(lesson in text for text in site.said("user"))


@EACH_AT_LENGTH
def test_memories_arrive_with_their_file_and_their_error_and_a_rule_holds_one_commit(site, connected, kind):
    site.configure(budget={"memories": 0}, recall={"model": "none"})
    check_that_memories_arrive_in_time(connected(kind), site.run)


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Copilot])
def test_a_sub_agent_starts_with_the_pins_and_has_cues_of_its_own(site, connected, kind):
    check_that_a_sub_agent_gets_the_pins(connected(kind), site.run)


def test_a_rule_that_is_reversed_in_other_words_three_sessions_later_gives_way(connected):
    client, old = connected(ClaudeCode), "Always squash the commits of a branch before merging."
    client.ask(old, Step(f"I will.\nRemember (rule): {old}"))
    for colour in ("red", "green"):
        [seen] = client.ask(f"Paint the header {colour}.")
    shown_id = re.search(r"before merging\. \[.*?\b([0-9a-f]{8})\]", seen)[1]
    new = "Keep the full history when a branch lands."
    client.ask(f"I changed my mind. {new}", Step(f"I will.\nRemember (rule, replaces {shown_id}): {new}"))
    [seen] = client.ask("Merge the commits of this branch.")
    assert new in seen.partition("## Pinned memories")[2].partition("##")[0]
    assert all(new in line for line in seen.split("\\n") if "Always squash" in line)


@EACH_CLIENT
def test_what_the_client_loads_itself_is_said_once(site, connected, kind):
    auto_memory = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(site.home)) / "memory/MEMORY.md"
    files = {
        "CLAUDE.md": "- Prices are whole pence.\n\nSee @docs/one.md",
        "GEMINI.md": "Quays are numbered from zero.\n\n@./docs/two.md",
        "docs/one.md": "Tides come from the almanac.",
        "docs/two.md": "The crane lifts nine tons.",
        auto_memory: "- Pilots board at the buoy.",
    }
    facts = [site.write(name, text).read_text().splitlines()[0].removeprefix("- ") for name, text in files.items()]
    facts.append("Ferries have the right of way.")
    site.workspace.share([site.workspace.remember(fact).capsule_id for fact in facts][-1])
    [seen] = connected(kind).ask("ok")
    assert [seen.count(fact) for fact in facts] == [1] * 6


@pytest.mark.parametrize("has_its_own", [True, False])
def test_copilot_is_woken_once_in_a_repository_with_hooks_for_claude_code(site, connected, has_its_own):
    client = connected(Copilot)
    site.run("connect", "claude-code")
    if not has_its_own:
        site.run("connect", "copilot", "--remove")
    seen = client.ask("Refund order 88.", shell("sh refund.sh 88"), shell("sh refund.sh 88"))
    assert (seen[0].count(RULE), "refund:88 was already done" in seen[-1]) == (1, True)
    assert [each.client for each in site.workspace.sessions().sessions] == ["copilot"]


def test_copilots_transcript_tells_how_a_command_in_the_background_ended(site, connected):
    started = Step(tool="shell", arguments={"command": "sleep 1; sh refund.sh 88", "mode": "async"})
    connected(Copilot).ask("Refund order 88.", started, shell("sleep 3"), shell("sh refund.sh 89; exit 3"))
    states = {action.key: action.state for action in site.workspace.actions().actions}
    assert states == {"refund:88": "done", "refund:89": "in_doubt"}


@EACH_CLIENT
def test_under_run_the_model_is_woken_once(site, connected, kind):
    client = connected(kind)
    site.run("run", "--loops", 1, "--", client.path, *client.arguments("Go on.", False), env=client.place()["env"])
    assert client.seen[0].count(RULE) == 1


def test_claude_code_distils_with_no_tools_and_leaves_no_session(site, connected):
    client = connected(ClaudeCode)
    site.configure(llm={"command": [str(client.path), "-p"]}, recall={"model": "none"})
    site.run("connect", env=client.place()["env"])
    proposed = {"line": 1, "quote": "loud above 2,000 rpm", "essence": "The pump is loud when fast."}
    client.aside = Step(json.dumps({"memories": [proposed]}))
    site.run("ingest", site.write("talk.jsonl", chat("The pump is loud above 2,000 rpm.")), env=client.place()["env"])
    assert [memory.essence for memory in site.workspace.memories().memories] == [proposed["essence"]]
    assert client.seen == []  # no request offered a tool
    assert list(client.home.glob(".claude/projects/**/*.jsonl")) == []
    assert site.workspace.sessions().total == 1
