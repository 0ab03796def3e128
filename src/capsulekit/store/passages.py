"""What recall searches: a memory, or a stretch of a message. All of it can be made again from those two."""

import json
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from capsulekit.store.database import Database, marks
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.tables import Table, add_to_total, total
from capsulekit.text.languages import other_forms
from capsulekit.text.terms import identifiers_in, terms_in

NOT_EMBEDDED, EMBEDDED, WORDS_ONLY = range(3)
UNTELLING = ("event", "fact")  # trajectories that are too common to search by
_IS_TALK = (
    "p.memory_id IS NULL AND p.role IN ('user', 'assistant') "
    "AND (SELECT is_helper FROM transcripts WHERE id = p.transcript_id) = ?"
)


class Trait(IntEnum):
    """Bits of a passage's `traits`. Earlier releases set 1, 4 and 8 too."""

    ENDS_ASKING = 2
    FAILED = 16


class PassageRow(NamedTuple):
    id: int
    agent: str | None  # None if all agents may find it
    message_id: int | None  # for a memory, the message of its first pointer
    memory_id: int | None
    transcript_id: int | None
    turn: int | None  # the number of its message among those spoken in the transcript
    role: str
    speaker: str | None  # in lower case
    at: float
    start: int
    length: int
    traits: int
    embedded: int
    terms: str


class Filter(NamedTuple):
    agent: str  # who asks
    author: str | None = None
    tag: str | None = None
    trajectory: str | None = None
    speaker: str | None = None
    since: float | None = None
    until: float | None = None
    memories_only: bool = False
    current_only: bool = False  # of memories
    traits: int | None = None  # exactly these
    steps: bool | None = None  # only tool calls and their results, or none of them
    is_talk: bool = False  # only what the user and the agent said to each other

    def sql(self) -> tuple[str, list[object]]:
        """A condition on the passages `p`, and its values."""
        by_author = "coalesce(p.agent, (SELECT agent FROM memories WHERE id = p.memory_id)) = ?"
        tests = {
            "(p.agent = ? OR p.agent IS NULL)": self.agent,
            by_author: self.author,
            "p.memory_id IN (SELECT memory_id FROM tags WHERE tag = ?)": self.tag,
            "p.memory_id IN (SELECT id FROM memories WHERE lower(trajectory) = ?)": self.trajectory,
            "? IN (p.speaker, p.role)": self.speaker,
            "p.traits = ?": self.traits,
            "p.at >= ?": self.since,
            "p.at <= ?": self.until,
            "p.memory_id > ?": 0 if self.memories_only else None,
            f"p.embedded {'=' if self.steps else '<>'} ?": None if self.steps is None else WORDS_ONLY,
            "(SELECT state FROM memories WHERE id = p.memory_id) = ?": "current" if self.current_only else None,
            _IS_TALK: 0 if self.is_talk else None,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join(given), list(given.values())


_PASSAGES = Table("passages p", PassageRow)


def add(db: Database, rows: Sequence[PassageRow]) -> None:
    columns = PassageRow._fields[1:]
    db.run_many(f"INSERT INTO passages ({', '.join(columns)}) VALUES ({marks(columns)})", (row[1:] for row in rows))
    _count(db, [row.embedded for row in rows], 1)


def count(db: Database) -> int:
    """Of those that hold prose."""
    return total(db, "passages")


def count_steps(db: Database) -> int:
    return total(db, "steps")


def of_messages(db: Database, ids: Collection[int], only: Filter) -> list[PassageRow]:
    condition, values = only.sql()
    return _PASSAGES.where(db, f"message_id IN ({marks(ids)}) AND {condition}", *ids, *values) if ids else []


def turns(db: Database, transcript_id: int, first_line: int, last_line: int, roles: Sequence[str]) -> dict[int, int]:
    """The turn of each message with one of these roles, counted on from the last one before that has a number."""
    numbered = (
        "SELECT p.turn, m.line, m.id FROM messages m CROSS JOIN passages p WHERE m.transcript_id = ? AND m.line < ? "
        "AND p.message_id = m.id AND p.turn + 0 IS NOT NULL ORDER BY m.line DESC, m.id DESC LIMIT 1"
    )
    turn, line, message_id = (db.run(numbered, transcript_id, first_line) or [(0, 0, 0)])[0]
    later = (
        "SELECT id FROM messages WHERE transcript_id = ? AND line BETWEEN ? AND ? AND (line > ? OR id > ?) "
        f"AND same_as IS NULL AND rewound = 0 AND role IN ({marks(roles)}) ORDER BY line, id"
    )
    rows = db.run(later, transcript_id, line, last_line, line, message_id, *roles)
    return {row[0]: number for number, row in enumerate(rows, turn + 1)}


def last_turn(db: Database, transcript_id: int) -> int:
    return int(db.run("SELECT max(turn) FROM passages WHERE transcript_id = ?", transcript_id)[0][0] or 1)


def prose_between(db: Database, first_id: int, last_id: int) -> list[PassageRow]:
    return _PASSAGES.where(db, f"id BETWEEN ? AND ? AND embedded <> {WORDS_ONLY} ORDER BY id", first_id, last_id)


def first_of(db: Database, message_id: int) -> PassageRow | None:
    return _PASSAGES.first(db, "message_id = ? AND memory_id IS NULL ORDER BY id LIMIT 1", message_id)


def with_ids(db: Database, ids: Collection[int], only: Filter) -> list[PassageRow]:
    condition, values = only.sql()
    return _PASSAGES.where(db, f"id IN ({marks(ids)}) AND {condition}", *ids, *values)


def most_like(db: Database, text: str, only: Filter, limit: int) -> list[PassageRow]:
    """By its first words, each with the same weight; the best first."""
    terms = dict.fromkeys(terms_in(text)[:40], 1.0)
    best = db.best_by_words(terms, *only.sql(), limit) if terms else []
    return sorted(with_ids(db, best, only), key=lambda row: best.index(row.id))


def at_turns(db: Database, turns: Collection[tuple[int, int]], only: Filter, limit: int) -> list[PassageRow]:
    """Each turn is a transcript's id and a number."""
    condition, values = only.sql()
    wanted = f"WITH wanted (t, n) AS (VALUES {', '.join(['(?, ?)'] * len(turns))})"
    at_those = f"FROM wanted CROSS JOIN passages p WHERE transcript_id = t AND turn = n AND {condition}"
    query = f"{wanted} SELECT {_PASSAGES.columns} {at_those} LIMIT ?"
    rows = db.run(query, *(n for turn in turns for n in turn), *values, limit) if turns else []
    return [PassageRow(*row) for row in rows]


def latest(db: Database, only: Filter, limit: int) -> list[int]:
    condition, values = only.sql()
    query = f"SELECT id FROM passages p WHERE {condition} AND embedded <> {WORDS_ONLY} ORDER BY at DESC LIMIT ?"
    return [row[0] for row in db.run(query, *values, limit)]


def ids_within(db: Database, only: Filter, among: Collection[int] | None = None) -> list[int]:
    condition, values = only.sql()
    if among is not None:
        condition, values = f"id IN ({marks(among)}) AND {condition}", [*among, *values]
    return [row[0] for row in db.run(f"SELECT id FROM passages p WHERE {condition}", *values)]


def texts(db: Database, ids: Iterable[int]) -> dict[int, str]:
    ids = list(ids)
    query = (
        "SELECT p.id, coalesce(memories.essence, substr(m.text, p.start + 1, p.length)) FROM passages p "
        "LEFT JOIN memories ON memories.id = p.memory_id LEFT JOIN messages m ON m.id = p.message_id "
        f"WHERE p.id IN ({marks(ids)})"
    )
    return dict(db.run(query, *ids))


def not_embedded(db: Database, limit: int, *, memories_only: bool = False) -> list[PassageRow]:
    """Memories before messages, and the newest first."""
    order = "ORDER BY (memory_id IS NOT NULL) DESC, at DESC, id DESC"
    rows = _PASSAGES.where(db, f"embedded = {NOT_EMBEDDED} {order} LIMIT ?", limit)
    return [row for row in rows if row.memory_id or not memories_only]


def count_not_embedded(db: Database) -> int:
    return int(db.run(f"SELECT count(*) FROM passages WHERE embedded = {NOT_EMBEDDED}")[0][0])


def remove(db: Database, condition: str, *values: object) -> None:
    db.run(f"DELETE FROM vectors WHERE passage_id IN (SELECT id FROM passages WHERE {condition})", *values)
    removed = db.run(f"DELETE FROM passages WHERE {condition} RETURNING embedded", *values)
    _count(db, [row[0] for row in removed], -1)


def _count(db: Database, kinds: list[int], sign: int) -> None:
    steps = kinds.count(WORDS_ONLY)
    for name, number in (("steps", steps), ("passages", len(kinds) - steps)):
        if number:
            add_to_total(db, name, sign * number)


def memory_passage(db: Database, row: MemoryRow, pointers: Sequence[Pointer]) -> PassageRow:
    message_id = pointers[0].message_id if pointers else None
    line = first_of(db, message_id) if message_id else None
    facts = () if row.origin == "distilled" else json.loads(row.context).values()
    trajectory = "" if row.trajectory in UNTELLING else row.trajectory
    about = " ".join((row.essence, *facts, row.key or "", trajectory))
    return PassageRow(
        id=0,
        agent=None if row.shared else row.agent,
        message_id=message_id,
        memory_id=row.id,
        transcript_id=line.transcript_id if line else None,
        turn=line.turn if line else None,
        role=line.role if line else "memory",
        speaker=line.speaker if line else None,
        at=row.dated,
        start=0,
        length=len(row.essence),
        traits=traits_of(row.essence),
        embedded=NOT_EMBEDDED,
        terms=terms_of(about),
    )


def terms_of(text: str) -> str:
    return " ".join((*terms_in(text), *identifiers_in(text, with_parts=True), *other_forms(text)))


def traits_of(text: str) -> int:
    return int(Trait.ENDS_ASKING) if text.rstrip().endswith(("?", "？")) else 0
