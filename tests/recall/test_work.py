"""Recall of commands, errors, notes, actions and whole days."""

import pytest
from helpers import Session, chat, on_both_stores

import capsulekit
from capsulekit.recall.search import together

pytestmark = on_both_stores


def hits(site, query, **options):
    return site.workspace.recall(query, **options).hits


@pytest.fixture
def worked(site, tmp_path):
    session = Session(tmp_path).user("Why does the nightly export stall?", gitBranch="exports")
    session.tool("Bash", "export.py\nnightly.py\nstall_report.txt", command="ls jobs")
    session.tool("Read", "1→# the nightly export must never stall", file_path="jobs/export.py")
    session.tool("Bash", "Exit code 1\nOperationalError: too many clients already", error=True, command="make export")
    session.tool("Edit", "ok", file_path="jobs/export.py")
    session.tool("Bash", "[exports 1a2b3c4] Close cursors", command="git commit -m 'Close cursors after each batch'")
    filler = "\n\n".join(
        f"Section {n} of the manual now lists its colours and fonts in one table. " * 6 for n in (1, 2)
    )
    session.agent(f"The export stalled because every batch leaked a connection until the pool was empty.\n\n{filler}")
    site.workspace.ingest(session.path)
    return session


def test_errors_and_commit_messages_are_found_by_their_words(site, worked):
    assert "too many clients" in hits(site, "what error did we get about clients?")[0].text
    assert "after each batch" in hits(site, "which commit closed the cursors?")[0].text


def test_a_why_question_leads_to_the_paragraph_that_answers_and_to_no_listing(site, worked):
    found = [hit.text for hit in hits(site, "why was the export stalling?")]
    assert "leaked a connection" in found[0]
    assert not any("stall_report" in text or "must never" in text for text in found)


@pytest.mark.parametrize(
    "question", ["what did we do on 2026-03-02?", "what happened on exports?", "what changed in jobs/export.py?"]
)
def test_a_question_about_a_day_a_branch_or_a_file_gets_requests_and_outcomes(site, worked, question):
    [hit] = hits(site, question)
    assert hit.text.startswith("Why does the nightly export stall? → ")
    assert "leaked a connection" in hit.text


def test_a_key_that_the_question_names_comes_first_and_notes_are_found_at_once(site):
    site.workspace.remember("Replies to tickets should be short")
    site.workspace.done("reply:9035", "apology sent")
    site.workspace.note("decision", "Ship the kettles by rail", why="lorries dent them")
    found = site.workspace.recall("did I reply to 9035?")
    assert (found.unmatched, found.hits[0].text) == ([], "reply:9035 is done (support): apology sent")
    assert "by rail" in hits(site, "how do we ship kettles?")[0].text


def test_an_exact_phrase_wins(site):
    site.workspace.remember("The green light and the door alarm of the cellar are tested weekly, door by door")
    site.workspace.remember("Sam painted the green cellar door while waiting for the plumber to phone back on Friday")
    assert hits(site, '"green cellar door"')[0].text.startswith("Sam")


def test_a_restatement_leads_and_the_scores_still_fall(site):
    said = {
        "2026-01-05": "I keep my bicycle in the garden shed.",
        "2026-04-09": "I keep my bicycle in the garden greenhouse.",
        "2026-05-02": "My bicycle has a flat tyre.",
    }
    site.workspace.ingest(*(site.write(f"{day}.jsonl", chat(text, day=day)) for day, text in said.items()))
    site.workspace.note("observation", "The bicycle needs oil")
    found = hits(site, "Where do I keep my bicycle?")
    assert [hit.time[:10] for hit in found[:2]] == ["2026-04-09", "2026-01-05"]
    assert [hit.score for hit in found] == sorted((hit.score for hit in found), reverse=True)


def test_a_written_memory_leads_the_talk_that_it_sums_up(site, worked):
    site.workspace.remember("The nightly export stalls when batches leak connections")
    assert hits(site, "why does the nightly export stall?")[0].text.endswith("when batches leak connections")


def test_an_identifier_in_another_workspace_leads_a_better_worded_hit_here(site, tmp_path):
    site.workspace.remember("The ticket was answered with a refund")
    question = "was ticket 4473 answered with a refund?"
    with capsulekit.init(tmp_path / "other") as other:
        other.remember("Closed 4473")
        both = together(site.workspace.recall(question), {"other": other.recall(question)}, 10)
    assert [hit.project for hit in both.hits] == ["other", None]
    assert both.unmatched == []


@pytest.mark.parametrize("query", ["walrus", "'", "?!"])
def test_nothing_pads_the_list(site, worked, query):
    assert hits(site, query) == []
