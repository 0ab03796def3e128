import pytest
from helpers import ROOT, Session, chat

LOG = ROOT / "examples/ships_log/stormy_night.md"
ENTRY = (
    "2026-05-04 06:10 Near Tromsø at 69°38'N 18°57'E during the spring survey. Air -12 °C, wind 35 km/h. "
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
    finding = (
        "The root cause is that the nightly job passes `order_id` but not the currency, so `render_invoice` falls back "
        "to its default and prints every total in euros."
    )
    assert distilled(site, "Why?", finding) == [finding]
    assert distilled(site, "Why?", finding, "Sum up.", finding.replace("prints every total", "shows totals")) == [
        finding
    ]


def test_a_dense_entry_gives_a_few_whole_memories_with_its_place_and_event(site):
    site.workspace.ingest(site.write("field.log", ENTRY))
    found = {memory.trajectory: memory for memory in site.workspace.memories().memories}
    assert {memory.transcript_ref for memory in found.values()} == {"field#line_1"}
    assert all(reading in found["technical record"].essence for reading in ("-12 °C", "35 km/h", "41 cm", "18 cm"))
    assert found["safety concern"].essence == "I am worried that the ice bridge will not bear the sledge."
    assert found["personal insight"].context == {
        "date": "2026-05-04T06:10:00Z",
        "location": "Tromsø, 69°38'N 18°57'E",
        "event": "spring survey",
    }


def test_the_ships_log_gives_several_memories_that_lead_back_to_their_line(site):
    site.run("ingest", LOG)
    memories = site.workspace.memories().memories
    dense = [memory for memory in memories if memory.transcript_ref == "stormy_night#line_5"]
    assert {memory.trajectory for memory in dense} == {"technical record", "safety concern", "personal insight"}
    assert set("567") <= {memory.transcript_ref[-1] for memory in memories} <= set("14567")
    hit = site.workspace.recall("was anyone in danger?").hits[0]
    assert ("overboard" in hit.text, len(hit.other_memories)) == (True, 2)
    assert "48 knots" in site.cited(hit.memory.capsule_id).text


def test_a_trajectory_of_ones_own_has_words_or_example_sentences(site):
    weather = ["The storm grew and the pressure dropped.", "A gale is blowing from the west."]
    site.configure(
        memory={"trajectories": {"general": [], "rigging": ["jackline"], "weather": weather, "decision": []}}
    )
    site.workspace.ingest(LOG)
    found = {memory.trajectory: memory.essence for memory in site.workspace.memories().memories}
    assert set(found) == {"general", "rigging", "weather", "decision"}
    assert "barometer" in site.workspace.memories(trajectory="weather").memories[0].essence


@pytest.mark.parametrize("in_one_go", [True, False])
@pytest.mark.parametrize(
    ("later", "is_overruled"),
    [
        ("Actually, we will keep the orders in Postgres instead.", True),
        ("We are going with Postgres for the orders, not MySQL.", True),
        ("Scratch that.", True),
        ("Actually, we will also keep the invoices in MySQL.", False),
        ("Actually, my daughter is called Noor.", False),
        ("Don't delete orders in MySQL without a backup.", False),
    ],
)
def test_a_statement_that_was_later_overruled_is_not_kept(site, in_one_go, later, is_overruled):
    first = "We decided to keep the orders in MySQL."
    assert in_one_go or distilled(site, first, "Noted.") == [f"User: {first}"]
    kept = distilled(site, first, "Noted.", later, "Noted.")
    assert (f"User: {first}" not in kept) is is_overruled
    assert (f"User: {later}" in kept) or "Postgres" not in later
