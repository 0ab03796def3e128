"""Notes. One is open until its `open_until`; closing sets that to zero, so no change of the clock reopens it.

A rule or a decision is a memory. Its row here holds no text: it gives the memory a number and a place in wake.
"""

from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.store.database import Database, holding, marks
from capsulekit.text.lines import flatten

LASTING = ("rule", "decision")
OF_A_THREAD = ("doing", "next", "blocked")


class NoteRow(NamedTuple):
    id: int
    agent: str
    kind: str
    text: str
    why: str | None
    written_at: float
    open_until: float
    session: str | None = None  # that wrote it, if that could be told
    shows_from: float | None = None
    memory_id: int | None = None  # the memory that it is, or was promoted to
    capsule_id: str | None = None  # of that memory

    @property
    def line(self) -> str:
        return flatten(with_reason(self.text, self.why))


_STORED = NoteRow._fields[:-1]
_ITS_MEMORY = "FROM memories WHERE memories.id = notes.memory_id"
_TEXT = f"coalesce(nullif(text, ''), (SELECT essence {_ITS_MEMORY}), '')"
_COLUMNS = ", ".join([*(_TEXT if name == "text" else name for name in _STORED), f"(SELECT capsule_id {_ITS_MEMORY})"])
_IS_DUE = "coalesce(shows_from, 0) <= ?"
_OPEN = f"agent = ? AND kind = ? AND open_until > ? AND {_IS_DUE}"


def with_reason(text: str, why: str | None) -> str:
    """As a note is printed, and as its memory is worded."""
    return text + (f" (why: {why})" if why else "")


def add(db: Database, row: NoteRow) -> NoteRow:
    values = row._replace(text="" if row.kind in LASTING else row.text)[1:-1]
    insert = f"INSERT INTO notes ({', '.join(_STORED[1:])}) VALUES ({marks(values)}) RETURNING id"
    return row._replace(id=db.run(insert, *values)[0][0])


def with_ids(db: Database, ids: Sequence[int]) -> list[NoteRow]:
    return _where(db, f"id IN ({marks(ids)})", *ids)


def of_memory(db: Database, memory_id: int) -> list[NoteRow]:
    return _where(db, "memory_id = ? ORDER BY id", memory_id)


def open_by_memory(db: Database) -> dict[int, int]:
    return dict(db.run("SELECT memory_id, id FROM notes WHERE memory_id IS NOT NULL AND open_until > ?", db.now()))


def close(db: Database, note_id: int) -> None:
    db.run("UPDATE notes SET open_until = 0, closed_at = coalesce(closed_at, ?) WHERE id = ?", db.now(), note_id)


def link(db: Database, note: NoteRow, memory_id: int) -> None:
    text = "" if note.kind in LASTING else note.text
    db.run("UPDATE notes SET memory_id = ?, text = ?, why = ? WHERE id = ?", memory_id, text, note.why, note.id)


def newest_open(db: Database, agent: str, kind: str, now: float, limit: int) -> tuple[list[NoteRow], int]:
    """The newest open notes of a kind whose day has come, and how many those are in all."""
    own = (agent, kind, now, now)
    # The index gives any `limit` of them at once. The newest have no lower ids than these, so the rest need no sorting.
    some = f"SELECT id FROM notes WHERE {_OPEN} ORDER BY open_until DESC, id DESC LIMIT ?"
    lowest = f"SELECT min(id) FROM ({some}) AS any_few"
    newest = f"SELECT id FROM notes WHERE {_OPEN} AND id + 0 >= ({lowest}) ORDER BY id DESC LIMIT ?"
    rows = _where(db, f"id IN ({newest}) ORDER BY id DESC", *own, *own, limit, limit)
    return rows, len(rows) if len(rows) < limit else db.run(f"SELECT count(*) FROM notes WHERE {_OPEN}", *own)[0][0]


def all_open(db: Database, agent: str, kinds: Sequence[str], now: float) -> list[NoteRow]:
    return sorted(_where(db, f"agent = ? AND kind IN ({marks(kinds)}) AND open_until > ?", agent, *kinds, now))


def observed_by_others(db: Database, agent: str, now: float, limit: int) -> list[NoteRow]:
    """Of the open ones, those with most time left; newest first. Where they are many, each agent has its last few."""
    where = f"kind = 'observation' AND open_until > ? AND {_IS_DUE} AND agent <> ?"
    rows = _where(db, f"{where} ORDER BY open_until DESC LIMIT ?", now, now, agent, limit)
    if len(rows) == limit:
        placed = f"SELECT id, row_number() OVER (PARTITION BY agent ORDER BY id DESC) AS place FROM notes WHERE {where}"
        last_few = f"SELECT id FROM ({placed}) AS placed WHERE place <= 5 ORDER BY place, id DESC LIMIT 100"
        rows += _where(db, f"id IN ({last_few})", now, now, agent)
    return sorted(set(rows), reverse=True)


def unclosed_after(db: Database, agent: str, kinds: Sequence[str], note_id: int) -> list[NoteRow]:
    """The next notes that nobody closed, faded or not."""
    where = f"id > ? AND agent || '' = ? AND kind IN ({marks(kinds)}) AND closed_at IS NULL"
    return _where(db, f"{where} ORDER BY id LIMIT 200", note_id, agent, *kinds)


def lasting_with_text(db: Database) -> list[NoteRow]:
    """Rules and decisions as earlier releases stored them. The open ones come first."""
    return _where(db, f"kind IN {LASTING} AND text <> '' ORDER BY open_until DESC, id DESC")


def containing(db: Database, agent: str, needle: str) -> list[NoteRow]:
    """Open or not, the latest first. Other agents' observations count too."""
    holds = f"lower({_TEXT} || ' ' || coalesce(why, '')) LIKE ? ESCAPE '!'"
    where = f"(agent = ? OR kind = 'observation') AND {holds} ORDER BY id DESC LIMIT 100"
    return _where(db, where, agent, holding(needle))


def latest_holding(db: Database, agent: str, needles: Sequence[str]) -> list[NoteRow]:
    """For each of these lower-case texts the latest that hold it and are no memory, among the last 20,000."""
    recent = "id > (SELECT max(id) FROM notes) - 20000 AND (agent || '' = ? OR kind = 'observation') AND text <> ''"
    where = f"{recent} AND lower(text || ' ' || coalesce(why, '')) LIKE ? ESCAPE '!' ORDER BY id DESC LIMIT 25"
    return list(dict.fromkeys(row for each in needles for row in _where(db, where, agent, holding(each))))


def has_news(db: Database, agent: str, since: float, now: float) -> bool:
    """Whether another agent has observed something since then, or a note for a later day has fallen due."""
    observed = f"written_at >= ? AND kind = 'observation' AND agent <> ? AND {_IS_DUE}"
    due = "open_until > ? AND shows_from > ? AND shows_from <= ?"
    return bool(
        db.run(f"SELECT 1 FROM notes WHERE {observed} LIMIT 1", since, agent, now)
        or db.run(f"SELECT 1 FROM notes WHERE agent = ? AND {due} LIMIT 1", agent, since, since, now)
        or db.run(f"SELECT 1 FROM notes WHERE kind = 'observation' AND {due} LIMIT 1", since, since, now)
    )


def _where(db: Database, condition: str, *values: object) -> list[NoteRow]:
    rows = (NoteRow(*row) for row in db.run(f"SELECT {_COLUMNS} FROM notes WHERE {condition}", *values))
    return [row._replace(text=row.text.removesuffix(with_reason("", row.why))) for row in rows]
