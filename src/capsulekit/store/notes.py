"""Notes. One is open until its `open_until`; closing sets that to zero, so no change of the clock reopens it."""

from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.store.database import Database, holding, marks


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


_COLUMNS = ", ".join(NoteRow._fields)
_IS_DUE = "coalesce(shows_from, 0) <= ?"
_OPEN = f"agent = ? AND kind = ? AND open_until > ? AND {_IS_DUE}"


def add(db: Database, row: NoteRow) -> NoteRow:
    insert = f"INSERT INTO notes ({', '.join(row._fields[1:])}) VALUES ({marks(row[1:])})"
    return NoteRow(*db.run(f"{insert} RETURNING {_COLUMNS}", *row[1:])[0])


def close(db: Database, agent: str, note_id: int, now: float) -> NoteRow | None:
    update = "UPDATE notes SET open_until = 0, closed_at = coalesce(closed_at, ?) WHERE agent = ? AND id = ?"
    rows = db.run(f"{update} RETURNING {_COLUMNS}", now, agent, note_id)
    return NoteRow(*rows[0]) if rows else None


def newest_open(db: Database, agent: str, kind: str, now: float, limit: int) -> tuple[list[NoteRow], int]:
    """The newest open notes of a kind whose day has come, and how many those are in all."""
    # The newest are no older than the oldest of any as many, and that spares sorting all the rest.
    as_many = f"SELECT id FROM notes WHERE {_OPEN} ORDER BY open_until DESC, id DESC LIMIT ?"
    floor = f"SELECT min(id) FROM ({as_many}) AS as_many"
    newest = f"SELECT id FROM notes WHERE {_OPEN} AND id + 0 >= ({floor}) ORDER BY id DESC LIMIT ?"
    own = (agent, kind, now, now)
    rows = db.run(f"SELECT {_COLUMNS} FROM notes WHERE id IN ({newest}) ORDER BY id DESC", *own, *own, limit, limit)
    total = len(rows) if len(rows) < limit else db.run(f"SELECT count(*) FROM notes WHERE {_OPEN}", *own)[0][0]
    return [NoteRow(*row) for row in rows], total


def all_open(db: Database, agent: str, kinds: Sequence[str], now: float) -> list[NoteRow]:
    query = f"SELECT {_COLUMNS} FROM notes WHERE agent = ? AND kind IN ({marks(kinds)}) AND open_until > ?"
    return sorted(NoteRow(*row) for row in db.run(query, agent, *kinds, now))


def observed_by_others(db: Database, agent: str, now: float, limit: int) -> list[NoteRow]:
    """Of the open ones, those with most time left; newest first. Where they are many, each agent has its last few."""
    where = f"kind = 'observation' AND open_until > ? AND {_IS_DUE} AND agent <> ?"
    rows = db.run(
        f"SELECT {_COLUMNS} FROM notes WHERE {where} ORDER BY open_until DESC LIMIT ?", now, now, agent, limit
    )
    if len(rows) == limit:
        placed = f"SELECT id, row_number() OVER (PARTITION BY agent ORDER BY id DESC) AS place FROM notes WHERE {where}"
        last_few = f"SELECT id FROM ({placed}) AS placed WHERE place <= 5 ORDER BY place, id DESC LIMIT 100"
        rows += db.run(f"SELECT {_COLUMNS} FROM notes WHERE id IN ({last_few})", now, now, agent)
    return [NoteRow(*row) for row in sorted(set(rows), reverse=True)]


def unclosed_after(db: Database, agent: str, kinds: Sequence[str], note_id: int) -> list[NoteRow]:
    """The next notes that nobody closed, faded or not."""
    where = f"id > ? AND agent || '' = ? AND kind IN ({marks(kinds)}) AND closed_at IS NULL"
    return [
        NoteRow(*row)
        for row in db.run(f"SELECT {_COLUMNS} FROM notes WHERE {where} ORDER BY id LIMIT 200", note_id, agent, *kinds)
    ]


def containing(db: Database, agent: str, needle: str) -> list[NoteRow]:
    """Open or not, the latest first. Other agents' observations count too."""
    text = "lower(text || ' ' || coalesce(why, ''))"
    where = f"(agent = ? OR kind = 'observation') AND replace({text}, ?, '') <> {text}"
    return [
        NoteRow(*row)
        for row in db.run(f"SELECT {_COLUMNS} FROM notes WHERE {where} ORDER BY id DESC LIMIT 100", agent, needle)
    ]


def latest_holding(db: Database, agent: str, needles: Sequence[str]) -> list[NoteRow]:
    """For each of these lower-case texts the latest that hold it, open or not, among the last 20,000."""
    recent = "id > (SELECT max(id) FROM notes) - 20000 AND (agent || '' = ? OR kind = 'observation')"
    where = f"{recent} AND lower(text || ' ' || coalesce(why, '')) LIKE ? ESCAPE '!' ORDER BY id DESC LIMIT 25"
    rows = (
        row for each in needles for row in db.run(f"SELECT {_COLUMNS} FROM notes WHERE {where}", agent, holding(each))
    )
    return [NoteRow(*row) for row in dict.fromkeys(rows)]


def has_news(db: Database, agent: str, since: float, now: float) -> bool:
    """Whether another agent has observed something since then, or a note for a later day has fallen due."""
    observed = f"written_at >= ? AND kind = 'observation' AND agent <> ? AND {_IS_DUE}"
    due = "open_until > ? AND shows_from > ? AND shows_from <= ?"
    return bool(
        db.run(f"SELECT 1 FROM notes WHERE {observed} LIMIT 1", since, agent, now)
        or db.run(f"SELECT 1 FROM notes WHERE agent = ? AND {due} LIMIT 1", agent, since, since, now)
        or db.run(f"SELECT 1 FROM notes WHERE kind = 'observation' AND {due} LIMIT 1", since, since, now)
    )
