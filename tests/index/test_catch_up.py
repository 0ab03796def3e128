import pytest
from helpers import Session, on_both_stores

from capsulekit.index import catch_up

pytestmark = on_both_stores

WAITING = 300


@pytest.fixture
def backlog(site, tmp_path, monkeypatch):
    """A hook has stored many messages, and there is no time to index more than the least."""
    monkeypatch.setattr(catch_up, "INDEXING_SECONDS", 0)
    site.configure(recall={"model": "none"})
    session = Session(tmp_path).user("From now on always use the bronze shackles, see order 4,471.")
    for number in range(1, WAITING):
        session.agent(f"Crate {number} holds kettles.") if number % 2 else session.user("Go on.")
    site.workspace.handoff(session.path)
    return site


def turns(site):
    return site.workspace.context.db.run("SELECT message_id, turn FROM passages WHERE memory_id IS NULL ORDER BY 1")


def test_an_old_message_is_found_by_its_words_and_the_rest_is_counted(backlog):
    recalled = backlog.workspace.recall("which shackle was in 4471 and 9999?")
    assert "bronze shackles" in recalled.hits[0].text
    assert recalled.unmatched == ["9999"]
    assert f"{WAITING - len(turns(backlog))} messages" in recalled.notices[0]


def test_the_newest_come_first_and_nothing_is_distilled(backlog):
    backlog.workspace.recall("otter")
    assert [message_id for message_id, _ in turns(backlog)] == list(range(WAITING - 49, WAITING + 1))
    backlog.workspace.recall("shackles")
    assert backlog.workspace.memories().total == 0
    assert backlog.workspace.consolidate().distilled > 0


def test_what_was_not_looked_through_is_not_said_to_be_nowhere(backlog, monkeypatch):
    monkeypatch.setattr(catch_up, "MOST_SCANNED", 100)
    recalled = backlog.workspace.recall("4471")
    assert recalled.unmatched == []
    assert "not all searched" in recalled.notices[0]


def test_turns_are_the_same_in_whatever_order_messages_are_indexed(backlog):
    for query in ("crate 151", "shackles", "crate 33"):
        backlog.workspace.recall(query)
    backlog.workspace.consolidate()
    assert turns(backlog) == [(number, number) for number in range(1, WAITING + 1)]
