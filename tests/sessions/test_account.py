"""The handoff as one account, in which nothing is false."""

import re

import pytest
from helpers import Session, part

from capsulekit.sessions.conclusions import undone_in

STATE, OUTSIDE, ASKED = "Where the work stood", "Already done outside", "The user said earlier"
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
    session.agent("The office has the list, with the winter moorings on a separate page as they wanted.")
    assert re.findall("(?m)^## (.*)", handoff())[1:] == [
        *("Goal", "Last request", "The agent's last words", STATE, ASKED, OUTSIDE),
        *("Files changed", "Findings and decisions"),
    ]


@pytest.mark.parametrize("choice", ["option 2", "2", "go with the second one"])
def test_a_choice_is_given_with_what_it_meant(session, handoff, choice):
    session.user("Where should the berth list live?").agent(OFFER).user(choice)
    assert "That meant: (2) Move it to the harbour database" in part(handoff(), "Last request")
    session.tool("Edit", "ok", file_path="/app/berths.py").agent("It is moved.").user("Now draw the tide chart.")
    assert "harbour database" in part(handoff(), ASKED)
    assert "spreadsheet" not in handoff()


def test_a_proposal_that_was_turned_down_is_gone(session, handoff):
    session.user("The chart is slow.").agent("Caching the tide tables in Redis is best, because every view reads them.")
    session.user("No, leave the storage alone.").agent("All right.").user("Draw the legend.")
    assert "Redis" not in handoff()
    assert "leave the storage alone" in part(handoff(), ASKED)


def test_an_instruction_that_was_taken_back_is_gone(session, handoff):
    session.user("Draw a chart of the bay for the harbour office.").agent("Ready.").user(
        "Always print depths in fathoms."
    ).agent("I will.")
    session.user("Actually, print depths in metres instead.").agent("I will.").user("Draw the legend.")
    assert "fathoms" not in handoff()
    assert "metres" in part(handoff(), ASKED)


def test_a_finished_errand_is_no_instruction(session, handoff):
    session.user("Draw the tide chart.").agent("It is drawn.").user("Can you add a legend below the tide chart?")
    session.tool("Edit", "ok", file_path="/app/chart.py").agent("It is there.").user("Print it.")
    assert not part(handoff(), ASKED)
    assert 'already dealt with: "Can you add a legend' in part(handoff(), "Goal")


def test_a_check_is_told_with_its_result_and_what_followed(session, handoff):
    session.user("Mend it.").tool("Bash", "FAILED test_tide\n1 failed", command="pytest -q | tail -5")
    assert "`pytest -q` failed: FAILED test_tide" in part(handoff(), STATE)
    session.tool("Edit", "ok", file_path="/app/tide.py")
    assert "failed; 1 edit followed, unchecked" in part(handoff(), STATE)
    session.tool("Bash", "3 passed", command="pytest -q")
    assert "`pytest -q` passed" in part(handoff(), STATE)
    assert "test_tide" not in handoff()


def test_the_task_tools_latest_list_stands(session, handoff):
    session.user("Refit the boat.")
    for number, subject in enumerate(("Sand the keel", "Oil the winch"), 1):
        session.tool("TaskCreate", f"Task #{number} created successfully: {subject}", subject=subject)
    session.tool("TaskUpdate", "Updated", taskId="1", status="completed")
    assert re.findall("To do: (.*) \\[", handoff()) == ["Oil the winch"]
    session.tool("TaskList", "#2 [completed] Oil the winch\n#3 [pending] Wash the deck")
    assert re.findall("To do: (.*) \\[", handoff()) == ["Wash the deck"]


def test_a_list_is_whole_or_absent_and_the_ending_arrives(session, handoff):
    steps = "\n".join(f"{n}. Tighten bolt{n} on the port side, then mark it with chalk." for n in range(1, 41))
    session.user("How is the keel fixed?").agent(
        f"It hangs on bolts. In order:\n\n{steps}\n\nDo not launch before that."
    )
    words = part(handoff(), "The agent's last words")
    assert "bolt1" not in words
    assert "It hangs on bolts. […] Do not launch before that." in words


def test_a_pasted_plan_is_one_cited_document(session, handoff):
    body = "Each mooring gets a number that the office can read from the quay. " * 8
    session.user(f"Implement this plan:\n\n# Number the moorings\n\n## Design\n{body}\n\n## Steps\n{body}")
    (line,) = (line for line in part(handoff(), "Goal").splitlines() if line.startswith("- "))
    assert re.fullmatch(r'- The plan "Number the moorings"\..* \[L1\]', line)
    assert "quay" not in part(handoff(), "Last request")


@pytest.mark.parametrize(
    ("command", "is_outward"),
    [
        ("terraform apply -auto-approve", True),
        ("./tools/ring_bell.sh", True),
        ("curl -X POST https://example.com/orders", True),
        ("cd site && npm run deploy", True),
        ("curl https://example.com/orders", False),
        ("kubectl get pods", False),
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


def test_many_calls_of_one_shape_share_a_line_and_keep_their_ids(session, handoff):
    session.user("Answer them all.")
    for number in range(701, 707):
        session.tool("Bash", "{}", command=f"gh api issues/{number}/comments -f body='Mended in the last release'")
    (line,) = part(handoff(), OUTSIDE).splitlines()
    assert re.findall(r"7\d\d", line) == [str(number) for number in range(701, 707)]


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
    window.fire("Stop")
    assert "seaworthy by May" in part(terminal().start(), "From the client's summary at the last compaction")


def test_a_file_that_was_moved_or_removed_is_marked(session, handoff):
    session.user("Tidy up.")
    for name in ("draft.md", "old.py", "kept.py"):
        session.tool("Write", "ok", file_path=f"/app/{name}")
    session.tool("Bash", command="rm -f ./old.py && git mv draft.md kept.py")
    assert re.findall(r"(\S+) \(since", part(handoff(), "Files changed")) == ["old.py", "draft.md"]


def test_a_plan_loses_no_code_that_its_words_need_and_shows_no_scraps(session, handoff):
    plan = (
        "Implement this plan:\n# Meter the pump\n## Steps\nCount every stroke of the pump in the tally table.\n\n"
        f"Replace:\n```\n{'tally(old) ' * 20}\n```\nWith:\n```\n{'tally(new) ' * 20}\n```\n"
        "## Sketch\nstrokes, problem := pump.count(interval, tally, gauge, threshold)\n"
    )
    session.user(plan).agent("Starting.")
    goal = part(handoff(), "Goal")
    assert "Count every stroke" in goal
    assert not re.search("Replace|With|:=", goal)


@pytest.mark.parametrize(
    ("report", "gone"),
    [
        ("Removed the old `retry_loop`.", ["retry_loop"]),
        ("Replaced the timer with `watchdog`.", []),
        ("Renamed it to `load_chart`.", []),
        ("I haven't deleted `old_routes`.", []),
    ],
)
def test_only_what_a_report_took_away_outdates_a_conclusion(report, gone):
    assert undone_in(report) == gone
