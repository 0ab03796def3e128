"""Deleting across tables. Call these inside `writing`."""

from collections.abc import Sequence

from capsulekit.store import passages
from capsulekit.store.database import Database, batches, marks
from capsulekit.store.memories import FROM_A_TRANSCRIPT

PRUNED = "[removed after the retention period]"
ERASED = "erased"  # the role of a message that was forgotten
_KEPT_AROUND_A_POINTER = 2


def memories(db: Database, ids: Sequence[int], *, revive: bool = False) -> None:
    """What one of them replaced is linked to its successor. Lacking one, `revive` makes it current again."""
    for memory_id in ids:
        for own, successor in db.run("SELECT capsule_id, replaced_by FROM memories WHERE id = ?", memory_id):
            if revive and not successor:  # a note that it took over goes back too
                earlier = "coalesce((SELECT max(id) FROM memories WHERE replaced_by = ?), memory_id)"
                db.run(f"UPDATE notes SET memory_id = {earlier} WHERE memory_id = ?", own, memory_id)
            state = "current" if revive and not successor else "superseded"
            db.run("UPDATE memories SET replaced_by = ?, state = ? WHERE replaced_by = ?", successor, state, own)
    for some in batches(ids):
        passages.remove(db, f"memory_id IN ({marks(some)})", *some)
        for table in ("notes", "pointers", "tags", "cues", "code_changes"):
            db.run(f"DELETE FROM {table} WHERE memory_id IN ({marks(some)})", *some)
        db.run(f"DELETE FROM memories WHERE id IN ({marks(some)})", *some)


def derived_from(db: Database, message_ids: Sequence[int], *, revive: bool = False) -> int:
    """Takes the messages out of the index, with the memories that were distilled from them alone. Counts those."""
    orphans: list[int] = []
    for some in batches(message_ids):
        among = f"message_id IN ({marks(some)})"
        db.run(f"DELETE FROM backlog WHERE {among}", *some)
        passages.remove(db, f"{among} AND memory_id IS NULL", *some)
        distilled = f"(SELECT origin FROM memories WHERE id = memory_id) IN {FROM_A_TRANSCRIPT}"
        unlinked = db.run(f"DELETE FROM pointers WHERE {among} AND {distilled} RETURNING memory_id", *some)
        orphans += [each for (each,) in set(unlinked) if not db.run("SELECT 1 FROM pointers WHERE memory_id = ?", each)]
        db.run(f"UPDATE passages SET message_id = NULL, transcript_id = NULL, turn = NULL WHERE {among}", *some)
    memories(db, orphans, revive=revive)
    return len(orphans)


def transcript(db: Database, transcript_id: int) -> None:
    """Deletes the rows of its blanked messages. Its own row stays, to know the file again."""
    own = "SELECT id FROM messages WHERE transcript_id = ?"
    db.run(f"DELETE FROM messages WHERE transcript_id = ? OR same_as IN ({own})", transcript_id, transcript_id)


def messages(db: Database, ids: Sequence[int]) -> int:
    """Blanks them and their copies, which keeps the numbering. Counts the memories that go with them."""
    erased = derived_from(db, ids)
    for some in batches(ids):
        among = f"IN ({marks(some)})"
        originals = f"messages m JOIN transcripts t ON t.id = transcript_id WHERE m.id {among} AND same_as IS NULL"
        found = db.run(f"SELECT t.agent, line, at, uid, digest FROM {originals}", *some)
        bury = "INSERT INTO forgotten (agent, fingerprint) VALUES (?, ?) ON CONFLICT DO NOTHING"
        db.run_many(bury, [(agent, mark_of(*message)) for agent, *message in found])
        db.run(f"DELETE FROM pointers WHERE message_id {among}", *some)
        blank = f"role = '{ERASED}', rewound = 1, text = '', quotable = NULL, speaker = NULL, kind = NULL"
        db.run(f"UPDATE messages SET {blank} WHERE id {among} OR same_as {among}", *some, *some)
    return erased


def sessions_with(db: Database, message_ids: Sequence[int]) -> set[tuple[str, str]]:
    """Each agent and session that has one of these messages, or a copy of it."""
    holders = "SELECT t.agent, t.session FROM messages m JOIN transcripts t ON t.id = transcript_id"
    found: set[tuple[str, str]] = set()
    for some in batches(message_ids):
        found.update(db.run(f"{holders} WHERE m.id IN ({marks(some)}) OR same_as IN ({marks(some)})", *some, *some))
    return found


def mark_of(line: int, at: float | None, uid: str | None, digest: str | None) -> str:
    """What a message has in common with its copy in a later file. Nothing in it can be read as its text."""
    if uid:
        return f"message {uid} {digest}"
    return f"message {f'line {line}' if at is None else f'at {at:.3f}'} {digest}"


def erased_among(db: Database, agent: str, message_marks: Sequence[str]) -> set[str]:
    query = f"SELECT fingerprint FROM forgotten WHERE agent = ? AND fingerprint IN ({marks(message_marks)})"
    return {row[0] for row in db.run(query, agent, *message_marks)}


def has_erased_messages(db: Database, agent: str) -> bool:
    query = "SELECT 1 FROM forgotten WHERE agent = ? AND fingerprint > 'message ' AND fingerprint < 'message!' LIMIT 1"
    return bool(db.run(query, agent))


def ends_in_an_erased_turn(db: Database, transcript_id: int) -> bool:
    last = "SELECT role FROM messages WHERE transcript_id = ? ORDER BY line DESC, id DESC LIMIT 1"
    return db.run(last, transcript_id) == [(ERASED,)]


def old_text(db: Database, agent: str, before: float, limit: int) -> int:
    """Blanks up to `limit` old messages that no memory cites or stands beside. Their rows keep the numbering."""
    near = (
        "SELECT 1 FROM messages c JOIN pointers ON pointers.message_id IN (c.id, c.same_as) WHERE c.transcript_id = "
        f"m.transcript_id AND c.line BETWEEN m.line - {_KEPT_AROUND_A_POINTER} AND m.line + {_KEPT_AROUND_A_POINTER}"
    )
    old = "t.agent = ? AND m.dated < ? AND m.same_as IS NULL AND m.text <> ?"
    undistilled = "SELECT 1 FROM backlog WHERE message_id = m.id"
    query = (
        f"SELECT m.id FROM messages m JOIN transcripts t ON t.id = m.transcript_id WHERE {old} AND NOT EXISTS "
        f"({near}) AND NOT EXISTS ({undistilled}) LIMIT ?"
    )
    ids = [row[0] for row in db.run(query, agent, before, PRUNED, limit)]
    derived_from(db, ids)
    db.run_many("UPDATE messages SET text = ?, quotable = NULL WHERE id = ?", [(PRUNED, each) for each in ids])
    db.run("DELETE FROM digests WHERE agent = ? AND written_at < ?", agent, before)
    return len(ids)
