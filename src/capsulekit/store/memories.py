"""Memories, their pointers and tags, and the fingerprints of those that were forgotten."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.store.database import Database, Flag, Json, Time, marks
from capsulekit.store.tables import Table
from capsulekit.system.clock import NEVER

if TYPE_CHECKING:
    from capsulekit.store.notes import NoteRow

PERSON, AGENT, DISTILLER = "person", "agent", "distiller"
IMPORTANCE_OF_A_RULE = 0.85


class MemoryRow(NamedTuple):
    """The one record of whatever lasts. Export, import, the journal and erasing all take their fields from here."""

    essence: str
    trajectory: str
    origin: str  # how it came: written, noted, said (in a Remember line), distilled, model or imported
    author: str  # PERSON, AGENT or DISTILLER
    dated: Time
    importance: float = 0.7
    context: Json = "{}"  # without the date
    key: str | None = None
    shared: Flag = 0
    is_rule: Flag = 0
    pinned: Flag = 0
    pinned_by: str | None = None  # PERSON or AGENT
    users_words: str | None = None  # what the user typed that it rests on
    source: str | None = None  # the outside text that it repeats; it is then not volunteered unless a person pins it
    branch: str | None = None
    commit_id: str | None = None
    is_merged: Flag = 0  # the work of its branch has reached the main one
    cue: str | None = None  # that its writer stated: the start of a command, or a path pattern
    family: str | None = None  # the `capsule_id` of the first statement of its matter
    repeats: int = 0  # how often something like it was written
    shows_from: Time | None = None
    expires_at: Time | None = None
    state: str = "current"  # or superseded, or archived
    replaced_by: str | None = None  # the `capsule_id` of the memory that superseded it, unless that was erased
    uses: int = 0
    used_at: Time | None = None
    hinted_at: Time | None = None
    # Given when it is stored.
    capsule_id: str = ""
    agent: str = ""
    written_at: Time = 0
    fingerprint: str = ""
    id: int = 0

    def may_be_volunteered(self, now: float) -> bool:
        waits = self.origin == "noted" or self.is_rule  # any other matter is worth knowing of before its day
        is_timely = ((waits and self.shows_from) or now) <= now <= (self.expires_at or now)
        return self.state == "current" and is_timely and (self.source is None or self.pinned_by == PERSON)


class Pointer(NamedTuple):
    ref: str
    message_id: int | None  # None if it could not be resolved


class Wanted(NamedTuple):
    """Which ones to list."""

    tag: str | None
    trajectory: str | None
    key: str | None
    pinned: bool
    everything: bool  # superseded and archived ones too, as with a `key`
    distilled: bool
    state: str | None
    until: float | None


FROM_A_TRANSCRIPT = ("said", "distilled", "model")  # origins; such a memory goes when its lines go
_MEMORIES = Table("memories", MemoryRow)
_where = _MEMORIES.where
_VISIBLE = "(agent = ? OR shared = 1)"
_OPEN_NOTES = "SELECT memory_id FROM notes WHERE kind = ? AND closed_at IS NULL AND memory_id IS NOT NULL"
# An open note prints as that. A step that was promoted was not written to last.
_IS_NO_NOTE = """NOT EXISTS (SELECT 1 FROM notes WHERE memory_id = memories.id AND (
    (open_until > ? AND (kind = 'rule' OR pinned = 0)) OR (kind IN ('done', 'observation') AND pinned = 0)))"""


def of_a_note(note: "NoteRow", author: str) -> MemoryRow:
    """The memory that a rule or a decision is."""
    is_rule, is_open = note.kind == "rule", note.open_until > 0
    return MemoryRow(
        essence=note.line,
        trajectory="preference" if is_rule else "decision",
        origin="noted",
        author=author,
        dated=note.written_at,
        importance=IMPORTANCE_OF_A_RULE,
        is_rule=int(is_rule),
        pinned=int(is_rule and is_open),
        shows_from=note.shows_from,
        expires_at=note.open_until if is_rule and 0 < note.open_until < NEVER else None,
        state="current" if is_open else "archived",
    )


def add(db: Database, row: MemoryRow) -> MemoryRow:
    return row._replace(id=_MEMORIES.add(db, row))


def update(db: Database, row: MemoryRow) -> MemoryRow:
    db.run(f"UPDATE memories SET {', '.join(f'{name} = ?' for name in row._fields[:-1])} WHERE id = ?", *row)
    return row


def attach(db: Database, memory_id: int, pointers: Iterable[Pointer], tags: Iterable[str]) -> None:
    cite = "INSERT INTO pointers (memory_id, ref, message_id) VALUES (?, ?, ?) ON CONFLICT (memory_id, ref) "
    cite += "DO UPDATE SET message_id = coalesce(pointers.message_id, excluded.message_id)"
    db.run_many(cite, [(memory_id, *pointer) for pointer in pointers])
    db.run_many("INSERT INTO tags VALUES (?, ?) ON CONFLICT DO NOTHING", [(memory_id, tag) for tag in tags])


def pointers_of(db: Database, ids: Collection[int]) -> list[tuple[int, Pointer]]:
    query = f"SELECT memory_id, ref, message_id FROM pointers WHERE memory_id IN ({marks(ids)}) ORDER BY id"
    return [(row[0], Pointer(*row[1:])) for row in db.run(query, *ids)]


def tags_of(db: Database, ids: Collection[int]) -> list[tuple[int, str]]:
    return db.run(f"SELECT memory_id, tag FROM tags WHERE memory_id IN ({marks(ids)}) ORDER BY tag", *ids)


def citing(db: Database, agent: str, message_ids: Collection[int]) -> list[tuple[int, MemoryRow]]:
    cited = f"SELECT memory_id, message_id FROM pointers WHERE message_id IN ({marks(message_ids)})"
    return _cited(db, cited, _VISIBLE, *message_ids, agent)


def replaced_in(db: Database, transcripts: Collection[str]) -> list[tuple[int, str]]:
    """For the replaced memories that cite these transcripts: the message, and the id of what replaced it."""
    cited = "memories CROSS JOIN pointers p CROSS JOIN messages m CROSS JOIN transcripts t"
    joined = "replaced_by IS NOT NULL AND p.memory_id = memories.id AND m.id = p.message_id AND t.id = m.transcript_id"
    query = f"SELECT m.id, replaced_by FROM {cited} WHERE {joined} AND t.name IN ({marks(transcripts)})"
    return db.run(query, *transcripts) if transcripts else []


def with_ids(db: Database, ids: Collection[int]) -> list[MemoryRow]:
    return _where(db, f"id IN ({marks(ids)})", *ids)


def with_capsule_id(db: Database, start: str) -> list[MemoryRow]:
    return _where(db, "capsule_id >= ? AND capsule_id < ? ORDER BY capsule_id LIMIT 2", start, start + "~")


def versions(db: Database, agent: str, capsule_id: str | None) -> list[MemoryRow]:
    """That memory and those that took its place, in order. The last is superseded too if its successor was erased."""
    chain: list[MemoryRow] = []
    while capsule_id and (row := _MEMORIES.first(db, f"capsule_id = ? AND {_VISIBLE}", capsule_id, agent)):
        chain.append(row)
        capsule_id = None if row.replaced_by in {each.capsule_id for each in chain} else row.replaced_by
    return chain


def with_key(db: Database, agent: str, key: str, as_of: float, limit: int) -> list[MemoryRow]:
    """The values that the key has had by then, the latest first."""
    order = "ORDER BY state = 'superseded', id DESC"
    return _where(db, f"key = ? AND {_VISIBLE} AND dated <= ? {order} LIMIT ?", key, agent, as_of, limit)


def with_fingerprint(db: Database, agent: str, fingerprint: str) -> list[MemoryRow]:
    return _where(db, f"fingerprint = ? AND {_VISIBLE} ORDER BY id", fingerprint, agent)


def rivals(db: Database, row: MemoryRow) -> list[MemoryRow]:
    """The other values of its key that it takes the place of, and that nothing else has replaced."""
    mine = "((agent = ? AND shared = 0) OR (shared = 1 AND ? = 1))"
    others = f"key = ? AND id <> ? AND replaced_by IS NULL AND {mine}"
    return _where(db, others, row.key, row.id, row.agent, row.shared)


def has_others(db: Database, agent: str, had: Collection[str], *, distilled_too: bool) -> bool:
    which = "" if distilled_too else "origin <> 'distilled' AND "
    query = f"SELECT capsule_id FROM memories WHERE {which}state = 'current' AND {_VISIBLE} LIMIT ?"
    return any(capsule_id not in had for (capsule_id,) in db.run(query, agent, len(had) + 1))


def has_said_any(db: Database, transcript_id: int) -> bool:
    """Whether one was written in a Remember line of that transcript."""
    cited = "messages m JOIN pointers ON message_id = m.id JOIN memories ON memories.id = memory_id"
    return bool(db.run(f"SELECT 1 FROM {cited} WHERE transcript_id = ? AND origin = 'said' LIMIT 1", transcript_id))


def last_distilled(db: Database, transcript_id: int, before_line: int, limit: int) -> list[tuple[int, MemoryRow]]:
    """The current ones that the default distiller made from one line each, with the id of its message."""
    cited = (
        "SELECT memory_id, message_id, line FROM messages m JOIN pointers ON message_id = m.id "
        "WHERE transcript_id = ? AND line < ? ORDER BY line DESC LIMIT ?"
    )
    once = "(SELECT count(*) FROM pointers p WHERE p.memory_id = memories.id) = 1"
    own = f"origin = 'distilled' AND state = 'current' AND pinned = 0 AND {once}"
    return _cited(db, cited, f"{own} ORDER BY line", transcript_id, before_line, limit)


def pinned(db: Database, agent: str) -> list[MemoryRow]:
    return _where(db, f"pinned = 1 AND state = 'current' AND {_VISIBLE} AND {_IS_NO_NOTE}", agent, db.now())


def latest_written(db: Database, agent: str, limit: int) -> tuple[list[MemoryRow], int]:
    """Those that are not pinned, and how many those are in all."""
    written = f"author <> '{DISTILLER}' AND state = 'current' AND {_VISIBLE}"
    rows = _where(db, f"{written} AND pinned = 0 AND {_IS_NO_NOTE} ORDER BY dated DESC LIMIT ?", agent, db.now(), limit)
    older = f"SELECT count(*) FROM memories WHERE {written} AND dated < ?"
    return rows, len(rows) + (db.run(older, agent, rows[-1].dated)[0][0] if len(rows) == limit else 0)


def current(db: Database, agent: str, column: str, values: Collection[object]) -> list[MemoryRow]:
    """Those that have one of these values, the oldest first."""
    among = f"{column} IN ({marks(values)}) AND state || '' = 'current' AND (agent || '' = ? OR shared = 1)"
    return _where(db, f"{among} ORDER BY dated, id", *values, agent) if values else []


def stating(db: Database, agent: str, statements: Collection[str]) -> list[str]:
    """The ids of the current ones that are one of these, but for letter case, code marks and the full stop."""
    lowered = {each.replace("`", "").rstrip(".").lower() for each in statements}
    same = f"lower(rtrim(replace(essence, '`', ''), '.')) IN ({marks(lowered)})"
    query = f"SELECT capsule_id FROM memories WHERE {same} AND state || '' = 'current' AND {_VISIBLE}"
    return [row[0] for row in db.run(query, *lowered, agent)] if lowered else []


def with_a_day(db: Database, agent: str, after: float, until: float) -> list[MemoryRow]:
    written = f"author <> '{DISTILLER}' AND state = 'current' AND {_VISIBLE} AND origin <> 'noted' AND pinned = 0"
    return _where(db, f"{written} AND shows_from > ? AND shows_from <= ? ORDER BY shows_from, id", agent, after, until)


def keys_in_use(db: Database, agent: str) -> list[str]:
    """The latest first."""
    query = f"SELECT key FROM memories WHERE key IS NOT NULL AND state = 'current' AND {_VISIBLE} ORDER BY id DESC"
    return list(dict.fromkeys(key for (key,) in db.run(query, agent)))


def later_in(db: Database, agent: str, families: Collection[str]) -> list[MemoryRow]:
    """The last few current members of each of these families, without the one that began it."""
    later = f"family IN ({marks(families)}) AND family <> capsule_id AND (agent || '' = ? OR shared = 1)"
    place = "row_number() OVER (PARTITION BY family ORDER BY dated DESC, id DESC) AS place"
    placed = f"SELECT id, {place} FROM memories WHERE {later} AND state = 'current'"
    last = f"SELECT id FROM ({placed}) AS kin WHERE place <= 20"
    return _where(db, f"id IN ({last})", *families, agent) if families else []


def written_since(db: Database, after_id: int, limit: int) -> list[MemoryRow]:
    return _where(db, f"id > ? AND author <> '{DISTILLER}' ORDER BY id LIMIT ?", after_id, limit)


def unmerged_branches(db: Database, limit: int) -> list[str]:
    """The latest on which something was learnt."""
    unmerged = f"author <> '{DISTILLER}' AND state = 'current' AND is_merged = 0 AND branch NOT IN ('main', 'master')"
    query = f"SELECT branch FROM memories WHERE {unmerged} GROUP BY branch ORDER BY max(id) DESC LIMIT ?"
    return [row[0] for row in db.run(query, limit)]


def mark_merged(db: Database, branch: str) -> None:
    db.run("UPDATE memories SET is_merged = 1 WHERE branch = ? AND is_merged = 0", branch)


def listed(db: Database, agent: str, wanted: Wanted, limit: int) -> tuple[list[MemoryRow], int]:
    """The latest, and how many there are in all."""
    state = wanted.state or (None if (wanted.everything or wanted.key) and not wanted.pinned else "current")
    tests = {
        _VISIBLE: agent,
        "state = ?": state,
        "id IN (SELECT memory_id FROM tags WHERE tag = ?)": wanted.tag,
        "lower(trajectory) = ?": wanted.trajectory,
        "key = ?": wanted.key,
        "dated <= ?": wanted.until,
        "id IN (SELECT id FROM memories WHERE pinned = 1) AND pinned = ?": 1 if wanted.pinned else None,
        "(author <> ? OR pinned = 1)": None if wanted.distilled else DISTILLER,
        f"id NOT IN ({_OPEN_NOTES})": "rule" if state and not wanted.pinned else None,  # `note list` has them
    }
    given = {test: value for test, value in tests.items() if value is not None}
    where, values = " AND ".join(given), given.values()
    total = db.run(f"SELECT count(*) FROM memories WHERE {where}", *values)[0][0]
    return _where(db, f"{where} ORDER BY dated DESC, id DESC LIMIT ?", *values, limit), total


def replaced_by(db: Database, capsule_ids: Collection[str]) -> list[MemoryRow]:
    return _where(db, f"replaced_by IN ({marks(capsule_ids)})", *capsule_ids)


def older_one(db: Database, agent: str, before: float, importance: float, turn: int) -> MemoryRow | None:
    """An important memory from before then, a different one for each `turn`."""
    last = db.run("SELECT coalesce(max(id), 0) FROM memories")[0][0]
    where = f"id >= ? AND {_VISIBLE} AND state = 'current' AND dated < ? AND importance >= ? ORDER BY id LIMIT 1"
    somewhere = turn * 7919 % (last + 1)  # a prime, so that the turns spread over the ids
    for start in (somewhere, 0):
        if rows := _where(db, where, start, agent, before, importance):
            return rows[0]
    return None


def mark_used(db: Database, capsule_ids: Collection[str], *, is_hinted: bool = False) -> None:
    changes = "uses = uses + 1, used_at = ?, hinted_at = coalesce(?, hinted_at)"
    update = f"UPDATE memories SET {changes} WHERE capsule_id IN ({marks(capsule_ids)})"
    db.run(update, db.now(), db.now() if is_hinted else None, *capsule_ids)


def archive(db: Database, agent: str, idle_since: float, importance: float) -> int:
    """Those that are idle and of less importance, and those that have expired."""
    idle = "key IS NULL AND pinned = 0 AND importance < ? AND coalesce(used_at, written_at) < ?"
    over = f"agent = ? AND state = 'current' AND (({idle}) OR expires_at < ?)"
    update = f"UPDATE memories SET state = 'archived' WHERE {over} RETURNING id"
    return len(db.run(update, agent, importance, idle_since, db.now()))


def bury(db: Database, agent: str, fingerprint: str) -> None:
    unbury(db, agent, fingerprint)
    db.run("INSERT INTO forgotten VALUES (?, ?, ?)", agent, fingerprint, db.now())


def unbury(db: Database, agent: str, fingerprint: str) -> None:
    db.run("DELETE FROM forgotten WHERE agent = ? AND fingerprint = ?", agent, fingerprint)


def is_buried(db: Database, agent: str, fingerprint: str, since: float = 0) -> bool:
    query = "SELECT 1 FROM forgotten WHERE agent = ? AND fingerprint = ? AND coalesce(at, 0) >= ?"
    return bool(db.run(query, agent, fingerprint, since))


def with_users_words(db: Database, agent: str) -> list[MemoryRow]:
    return _where(db, "agent = ? AND users_words IS NOT NULL", agent)


def _cited(db: Database, pointers: str, condition: str, *values: object) -> list[tuple[int, MemoryRow]]:
    """For each pointer that a query selects, the id of its message, and its memory."""
    query = f"SELECT message_id, {_MEMORIES.columns} FROM ({pointers}) AS cited CROSS JOIN memories"
    return [(row[0], MemoryRow(*row[1:])) for row in db.run(f"{query} WHERE id = memory_id AND {condition}", *values)]
