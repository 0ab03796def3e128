"""The handoff quotes what was said, and checks what was done."""

import re

import pytest
from helpers import Session, part

STATE, OUTSIDE, EARLIER = "Where the work stood", "Already done outside", "Earlier in the conversation"
OFFER = (
    "There are two ways to hold the berth list.\n\n"
    "1. Keep it in a spreadsheet that the office shares.\n"
    "2. Move it to the harbour database, with a nightly copy.\n\nWhich would you like?"
)


@pytest.fixture
def session(tmp_path):
    return Session(tmp_path)


@pytest.fixture
def handoff(site, session):
    return lambda: site.workspace.handoff(session.path).text


def test_the_parts_come_in_the_order_of_an_account(session, handoff):
    session.user("Move the berth list.").agent("The export stalls because the office locks the sheet every morning.")
    session.user("Never write to the old sheet.").agent("Understood.").user("Now send the list to the office.")
    session.tool("Edit", "ok", file_path="/app/send.py").tool("mcp__post__dispatch", "ok", to="office")
    session.tool("Bash", "3 passed", command="pytest").agent("The office has the list.")
    assert re.findall("(?m)^## (.*)", handoff())[1:] == [
        *("Goal", EARLIER, "Last request", "The agent's last words", STATE, OUTSIDE, "Files changed")
    ]


@pytest.mark.parametrize("choice", ["option 2", "2", "go with the second one", "die zweite, bitte"])
def test_a_choice_follows_what_was_offered_however_much_work_came_of_it(session, handoff, choice):
    session.user("Where should the berth list live?").agent(OFFER).user(choice)
    for number in range(30):
        session.tool("Edit", "ok", file_path=f"/app/berth{number}.py")
    text = handoff()
    assert text.index("2. Move it to the harbour database") < text.index(f'User: "{choice}"')


def test_a_later_word_follows_the_one_that_it_overrules(session, handoff):
    said = ["Gib Tiefen immer in Faden an.", "Mache ich.", "Nein, doch lieber in Metern.", "Gut, in Metern."]
    session.user("Zeichne eine Karte der Bucht.").agent("Fertig.")
    session.user(said[0]).agent(said[1]).user(said[2]).agent(said[3]).user("Zeichne jetzt die Legende.")
    quoted = re.findall(r'- (\w+): "(.*)"', part(handoff(), EARLIER))
    assert quoted[1:] == list(zip(["User", "Agent"] * 2, said, strict=True))


def test_only_the_last_message_of_a_finished_turn_is_quoted(session, handoff):
    session.user("The chart is slow to draw.").agent("The cache is never filled.").tool("Edit", "ok", file_path="/a.py")
    session.agent("The cache is filled now.").user("Draw the legend in blue.")
    text = handoff()
    assert "never filled" not in text
    assert "filled now" in part(text, EARLIER)


def test_a_review_that_edits_have_outdated_is_counted_and_not_quoted(site, session, handoff):
    session.user("Review the tide module.").agent("The spring tide is off by an hour.")
    session.user("Mend the tide module as you see fit, and keep the public names as they are.")
    for number in range(8):
        session.tool("Edit", "ok", file_path=f"/app/tide{number}.py")
    session.agent("It is mended.").user("Print the chart for the office, in colour, on the large paper.")
    assert "off by an hour" not in handoff()
    assert "(1 more" in part(handoff(), EARLIER)
    assert '"The spring tide is off by an hour." (8 edits followed)' in site.workspace.look(EARLIER).text


def test_a_turn_that_was_cut_off_says_what_was_under_way(session, handoff):
    session.user("Find the leak in the hull.").agent("The bilge is dry, so it is higher up.")
    session.tool("Read", "text", file_path="/app/deck.md").agent("Now the hatch.")
    session.tool("Bash", None, command="grep -r hatch logs")
    text = handoff()
    assert "no final answer yet" in part(text, "Last request")
    assert re.search("bilge is dry(?s:.*)Now the hatch", part(text, "The agent's last words"))
    assert "No result on record, so check before repeating: grep -r hatch logs" in part(text, STATE)


def test_a_check_is_told_with_its_result_and_what_followed(session, handoff):
    session.user("Mend it.").tool("Bash", "FAILED test_tide\n1 failed", error=True, command="pytest -q")
    assert '`pytest -q` failed; its output ended "FAILED test_tide / 1 failed"' in part(handoff(), STATE)
    session.tool("Edit", "ok", file_path="/app/tide.py")
    assert "failed (1 edit followed)" in part(handoff(), STATE)
    session.tool("Bash", "3 passed", command="cd app && TZ=UTC pytest -q")
    assert "`TZ=UTC pytest -q` passed" in part(handoff(), STATE)
    assert "test_tide" not in handoff()


@pytest.mark.parametrize("shape", ["{} | tail -5", "{} || true", "{}; echo over", "{} &"])
def test_a_status_that_is_another_steps_proves_nothing(session, handoff, shape):
    session.user("Go.").tool("Bash", "2 Fehler", command=shape.format("pytest"))
    session.tool("Bash", "", command=shape.format("npm publish"))
    assert 'Last check: `pytest` ran; its output ended "2 Fehler"' in part(handoff(), STATE)
    assert "npm publish (outcome not on record)" in part(handoff(), OUTSIDE)


def test_a_commit_in_another_folder_is_told_as_such(session, handoff):
    session.user("Try it out.", cwd="/app").tool("Bash", "[main 1a2b3c4] Own", command="cd /app/src && git commit -a")
    session.tool("Bash", "[main 5d6e7f8] Trial", command="cd /tmp/trial && git commit -a")
    assert re.findall("commit (.*):", part(handoff(), OUTSIDE)) == ["1a2b3c4", "5d6e7f8 in /tmp/trial"]


def test_the_task_tools_latest_list_stands(session, handoff):
    session.user("Refit the boat.")
    for number, subject in enumerate(("Sand the keel", "Oil the winch"), 1):
        session.tool("TaskCreate", f"Task #{number} created successfully: {subject}", subject=subject)
    session.tool("TaskUpdate", "Updated", taskId="1", status="completed")
    assert re.findall("To do: (.*) \\[", handoff()) == ["Oil the winch"]
    session.tool("TaskList", "#2 [completed] Oil the winch\n#3 [pending] Wash the deck")
    assert re.findall("To do: (.*) \\[", handoff()) == ["Wash the deck"]


def test_a_long_message_keeps_its_opening_and_ending_and_is_cut_between_sentences(session, handoff):
    steps = "\n".join(f"{n}. Tighten bolt{n} on the port side, then mark it with chalk." for n in range(1, 90))
    session.user("How is the keel fixed?").agent(f"It hangs on bolts.\n\n{steps}\n\nDo not launch before that.")
    words = part(handoff(), "The agent's last words")
    assert re.search(r'"It hangs on bolts\. 1\. Tighten.*chalk\. \[…\] \d+\. Tighten.*before that\."', words)


def test_a_plan_is_given_as_approved_only_if_it_was(session, handoff):
    session.user("Number the moorings for the office.").tool("ExitPlanMode", "no", error=True, plan="Paint the buoys.")
    assert 'plan, not approved: "Paint the buoys."' in handoff()
    session.user("Paint will not last there.").tool("ExitPlanMode", "approved", plan="Bolt plates to the quay.")
    assert 'approved: "Bolt plates to the quay."' in part(handoff(), "Goal")
    assert "buoys" not in handoff()


@pytest.mark.parametrize(
    ("command", "is_outward"),
    [
        ("terraform apply -auto-approve", True),
        ("./tools/ring_bell.sh", True),
        ("curl -X POST https://example.com/orders", True),
        ("cd site && npm run deploy", True),
        ("curl https://example.com/orders", False),
        ("kubectl get pods", False),
        ("npx stylelint site/", False),
        ("cargo publish --dry-run", False),
        ("grep -r 'git push' . | sort > found", False),
    ],
)
def test_a_command_is_outward_unless_it_is_known_to_stay_here(session, handoff, command, is_outward):
    session.user("Go.").tool("Bash", "ok", command=command)
    assert bool(part(handoff(), OUTSIDE)) is is_outward


@pytest.mark.parametrize(
    ("tool", "is_outward"), [("water_plants", True), ("get_and_delete", True), ("listOrders", False)]
)
def test_so_is_a_tool(session, handoff, tool, is_outward):
    session.user("Go.").tool(f"mcp__house__{tool}", "ok", room="hall")
    assert (tool in part(handoff(), OUTSIDE)) is is_outward


def test_after_a_compaction_only_what_summaries_lose_is_added(site, terminal):
    window = terminal()
    window.turn("Refit the boat, and never start the engine ashore.", "I will begin with the keel.")
    for number in range(40):
        window.session.tool("Bash", f"[main abc{number:04}] Part {number}", command="git commit -am x")
        window.turn(f"Please fit part{number} next.", f"The part{number} rattled because its seat was worn. " * 9)
    window.fire("PreCompact", trigger="manual", custom_instructions="keep the torque figures")
    window.session.user("1. Primary Request and Intent:\n   Make the yawl seaworthy by May.", isCompactSummary=True)
    added = window.start("compact").partition("## Handoff")[2].partition("\n## Where to look")[0]
    assert len(added.encode()) <= 2000
    wanted = ("part39", "never start the engine", "torque figures", "abc0000", "abc0039")
    assert [text for text in wanted if text not in added] == []
    assert not re.search("rattled|seaworthy", added)


def test_a_file_that_was_moved_or_removed_is_marked(session, handoff):
    session.user("Tidy up.")
    for name in ("draft.md", "old.py", "kept.py"):
        session.tool("Write", "ok", file_path=f"/app/{name}")
    session.tool("Bash", command="rm -f ./old.py && git mv draft.md kept.py")
    assert re.findall(r"(\S+) \(since", part(handoff(), "Files changed")) == ["old.py", "draft.md"]


@pytest.mark.parametrize(("then", "is_open"), [("ruff check .", True), ("uv run pytest -x", False), ("edit", False)])
def test_a_failed_check_is_not_hidden_by_another_that_passes(session, handoff, then, is_open):
    session.user("Go.").tool("Bash", "1 failed", error=True, command="pytest tests")
    if then == "edit":
        session.tool("Edit", "ok", file_path="/app/a.py")
    session.tool("Bash", "", command="mypy" if then == "edit" else then).agent("Done.")
    assert ("Earlier check: `pytest tests` failed" in part(handoff(), STATE)) == is_open
