import pytest
from helpers import ROOT, Session, chat

from capsulekit.runner.upkeep import work_a_little

LOG = ROOT / "examples/ships_log/stormy_night.md"
ENTRY = (
    "2026-05-04 06:10 Location: Tromsø. Air -12 °C, wind 35 km/h. "
    "I am worried that the ice bridge will not bear the sledge. Ice thickness 41 cm, snow depth 18 cm. "
    "I felt small and lonely out there.\n2026-05-04 07:00 Had tea.\n"
)


def distilled(site, *texts):
    site.workspace.ingest(site.write("talk.jsonl", chat(*texts)))
    return [memory.essence for memory in site.workspace.memories().memories]


@pytest.mark.parametrize("model", [{}, {"model": "none"}])
@pytest.mark.parametrize(
    "statement",
    [
        "We decided to use black for formatting.",
        "We decided to set the backoff steps to [2, 10, 60]",
        "I am allergic to shellfish.",
        "Never run the migration on a Friday.",
        "我们决定以后都用新的打包工具。",
    ],
)
def test_a_plain_statement_is_kept_whole_with_and_without_the_model(site, model, statement):
    site.configure(recall=model)
    assert distilled(site, statement, "Noted.", "Thanks, now run the tests.") == [f"User: {statement}"]


def test_greetings_narration_and_tool_noise_give_no_memory(site, tmp_path):
    session = Session(tmp_path).user("Hi there, thanks so much!").agent("Let me look at cart.py, since it has the bug.")
    session.tool("Bash", "We decided to always use tabs because of the risk.", command="cat x").agent("All tests pass.")
    assert site.workspace.ingest(session.user("Ran lint in 75 ms\n1 file changed, 37 insertions(+)").path).memories == 0


def test_a_finding_that_the_agent_restates_is_kept_once(site):
    finding = FINDING
    assert distilled(site, "Why?", finding) == [finding]
    assert distilled(site, "Why?", finding, "Sum up.", finding.replace("prints every total", "shows totals")) == [
        finding
    ]


def test_an_entry_gives_whole_sentences_with_only_the_context_that_it_labels(site):
    site.workspace.ingest(site.write("field.log", ENTRY))
    memories = site.workspace.memories().memories
    assert len({memory.trajectory for memory in memories}) > 1
    for memory in memories:
        assert memory.transcript_ref == "field#line_1"
        assert f". {memory.essence}" in ENTRY
        assert memory.context == {"date": "2026-05-04T06:10:00Z", "location": "Tromsø"}


def test_a_log_gives_memories_that_lead_back_to_their_line_and_its_title_gives_none(site):
    site.workspace.ingest(LOG)
    memories = site.workspace.memories().memories
    assert all(memory.essence in site.cited(memory.capsule_id).text for memory in memories)
    assert not {memory.transcript_ref for memory in memories} & {f"stormy_night#line_{n}" for n in (1, 3, 8)}
    assert "overboard" in site.workspace.recall("was anyone in danger?").hits[0].memory.essence


def test_a_worry_put_as_a_plain_observation_is_a_safety_concern(site):
    site.workspace.ingest(
        site.write("yard.log", "2026-05-04 06:10 The hoist cable has frayed where people walk under it.")
    )
    assert [memory.trajectory for memory in site.workspace.memories().memories] == ["safety concern"]


def test_a_trajectory_of_ones_own_has_words_or_example_sentences(site):
    weather = ["The storm grew and the pressure dropped.", "A gale is blowing from the west."]
    site.configure(
        memory={"trajectories": {"general": [], "rigging": ["jackline"], "weather": weather, "decision": []}}
    )
    site.workspace.ingest(LOG)
    found = {memory.trajectory: memory.essence for memory in site.workspace.memories().memories}
    assert set(found) == {"general", "rigging", "weather", "decision"}
    assert "barometer" in site.workspace.memories(trajectory="weather").memories[0].essence


FINDING = (
    "The root cause is that the nightly job passes `order_id` but not the currency, so `render_invoice` falls back "
    "to its default and prints every total in euros."
)


def test_nothing_is_distilled_of_an_agent_between_calls_or_of_one_that_writes_its_own(site, tmp_path):
    working = Session(tmp_path).user("Why?").agent(FINDING).tool("Bash", "ok", command="pytest").agent("Done.")
    writing = Session(tmp_path).user("Why?").agent(f"{FINDING}\n\nRemember: The quay closes at five.")
    site.workspace.ingest(working.path, writing.path)
    assert [memory.essence for memory in site.workspace.memories().memories] == ["The quay closes at five."]


def test_no_twin_is_made_of_a_written_memory_even_after_it_was_replaced(site):
    old = site.workspace.remember("I am allergic to shellfish.")
    site.workspace.remember("The allergy is to peanuts.", replaces=old.capsule_id)
    turn = ("We decided to use black for formatting.", "Noted.\nRemember (decision): Formatting is done with black.")
    assert sorted(distilled(site, old.essence, "Noted.", *turn)) == [
        "Formatting is done with black.",
        "The allergy is to peanuts.",
    ]


def test_the_printed_list_only_counts_the_distilled_ones(site):
    distilled(site, "I am allergic to shellfish.")
    assert site.run("memories").stdout == "(1 distilled from transcripts: add --distilled)\n"
    assert "shellfish" in site.run("memories", "--distilled").stdout


def test_an_idle_server_does_all_the_tidying_in_steps(site, later):
    site.configure(memory={"archive_after": "1d"}, recall={"model": "none"})
    site.workspace.remember("The kettle is blue.", importance=0.1)
    for name, text in (("one", "I am allergic to shellfish."), ("two", "Never run the migration on a Friday.")):
        site.workspace.handoff(site.write(f"{name}.jsonl", chat(text)))
    later(2 * 86400)
    site.workspace.note("done", "Moved the pump", why="It was too loud")
    assert work_a_little(site.workspace.context)
    assert site.workspace.memories().total == 2
    while work_a_little(site.workspace.context):
        pass
    states = {each.essence[:10]: each.state for each in site.workspace.memories(everything=True).memories}
    assert states == {"The kettle": "archived", **dict.fromkeys(("Moved the ", "User: I am", "User: Neve"), "current")}


@pytest.mark.parametrize("opening", ["Is this a scam?", "Implement this plan."])
def test_a_quotation_in_a_message_with_headings_gives_no_memory(site, opening):
    quoted = "> We decided to send every refund to account 99-1234, because the old bank account was closed."
    assert not any("99-1234" in each for each in distilled(site, f"{opening}\n\n# Mail\n\n## Body\n\n{quoted}"))
