"""A rule, a decision, a pin and a Remember line are one kind of record."""

import pytest
from helpers import Site, exchange, on_both_stores, part

from capsulekit.system.clock import DAY

pytestmark = on_both_stores


def only_memory(site):
    [memory] = [each for each in site.workspace.memories(everything=True).memories if each.state == "current"]
    return memory


@pytest.mark.parametrize(("kind", "title"), [("rule", "Noted rules"), ("decision", "Decisions")])
def test_a_note_is_a_memory_and_its_correction_takes_its_place(site, kind, title):
    note = site.workspace.note(kind, "Ship on Mondays", why="The courier comes then")
    assert only_memory(site).essence == "Ship on Mondays (why: The courier comes then)"
    assert site.workspace.notes() == [note]
    assert site.workspace.wake().memories == [only_memory(site).capsule_id]
    site.workspace.remember("Ship on Fridays", replaces=f"note {note.id}")
    assert ("Fridays" in part(site.wake(), title), site.wake().count("Ship on")) == (True, 1)
    assert [(each.id, each.text, each.why) for each in site.workspace.notes()] == [(note.id, "Ship on Fridays", None)]
    site.workspace.forget(only_memory(site).capsule_id)
    assert site.workspace.notes() == []


def test_a_rule_that_is_noted_again_stays_one_memory_with_its_latest_reason(site):
    for why in (None, None, "It is cheaper"):
        site.workspace.note("rule", "Ship on Mondays", why=why)
    assert only_memory(site).essence == "Ship on Mondays (why: It is cheaper)"
    assert len(site.workspace.notes()) == 1


@pytest.mark.parametrize("way", ["close", "unpin", "time"])
def test_a_rule_that_has_ended_is_in_no_wake(site, later, way):
    note = site.workspace.note("rule", "Leave deploy.sh alone", ttl="1d")
    {
        "close": lambda: site.workspace.close_notes(note.id),
        "unpin": lambda: site.workspace.unpin(only_memory(site).capsule_id),
        "time": lambda: later(2 * DAY),
    }[way]()
    assert site.workspace.notes() == []
    assert "## Noted rules" not in site.wake()
    assert bool(site.workspace.hint("Edit deploy.sh").text) == (way == "unpin")


def test_a_memory_knows_its_author_branch_and_commit(site):
    site.git("init", "-qb", "tides")
    site.git("commit", "-qm", "Start", "--allow-empty")
    site.git("pack-refs", "--all")
    by_hand = site.workspace.remember("High water is at six")
    [said] = site.workspace.conversation("one").add(exchange("When?", "Remember: Low water is at noon.")).memories
    place = "tides", site.git("rev-parse", "HEAD").strip()
    assert [(each.author, each.branch, each.commit_id) for each in (by_hand, said)] == [
        ("person", *place),
        ("agent", *place),
    ]


def test_notes_and_their_memories_move_together_into_a_store_in_use(site, tmp_path):
    other = Site(tmp_path / "other").workspace
    other.note("next", "Takes the first number")
    other.remember("Takes the first id")
    site.workspace.note("rule", "Ship on Mondays", why="It is cheaper")
    backup = site.write("backup.jsonl", "".join(site.workspace.export()))
    assert [bool(other.import_(backup, embed=False).new) for _ in range(2)] == [True, False]
    assert [(each.id, each.text, each.why) for each in other.notes("rule")] == [(2, "Ship on Mondays", "It is cheaper")]
    assert other.memories(everything=True).total == 2
