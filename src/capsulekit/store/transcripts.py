"""Transcripts: where each came from, and how far it has been read."""

from typing import NamedTuple

from capsulekit.store.database import Database, marks


class TranscriptRow(NamedTuple):
    id: int
    name: str
    agent: str
    stem: str  # the name before any suffix that made it unique
    session: str
    is_helper: int
    first_position: int
    title: str | None
    path: str
    dated: float  # the file's own time, when it was first read
    progress: str  # JSON: the bookmark and the reader's state
    forgotten: int = 0


_COLUMNS = ", ".join(TranscriptRow._fields)


def add(db: Database, row: TranscriptRow) -> TranscriptRow:
    """Stores it under its stem, or with the first suffix that is free. With no session, it is its own."""
    taken = count_with_stem(db, row.stem)
    while named(db, name := f"{row.stem}~{taken + 1}" if taken else row.stem):
        taken += 1
    insert = f"INSERT INTO transcripts ({', '.join(row._fields[1:])}) VALUES ({marks(row[1:])})"
    row = row._replace(name=name, session=row.session or name)
    return row._replace(id=db.run(f"{insert} RETURNING id", *row[1:])[0][0])


def named(db: Database, name: str) -> TranscriptRow | None:
    return next(iter(_where(db, "name = ?", name)), None)


def with_stem(db: Database, agent: str, stem: str, after: int = 0) -> list[TranscriptRow]:
    return _where(db, "stem = ? AND agent = ? AND id > ?", stem, agent, after)


def count_with_stem(db: Database, stem: str) -> int:
    return int(db.run("SELECT count(*) FROM transcripts WHERE stem = ?", stem)[0][0])


def at_path_or_forgotten(db: Database, agent: str, stem: str, path: str) -> list[TranscriptRow]:
    return _where(db, "stem = ? AND agent = ? AND (path = ? OR forgotten = 1)", stem, agent, path)


def of_session(db: Database, agent: str, session: str) -> list[TranscriptRow]:
    return _where(db, "session = ? AND agent = ?", session, agent)


def starting_with(db: Database, start: str) -> list[TranscriptRow]:
    return _where(db, "substr(name, 1, ?) = ?", len(start), start)


def paths(db: Database) -> set[str]:
    return {path for (path,) in db.run("SELECT path FROM transcripts")}


def advance(db: Database, row: TranscriptRow, path: str, progress: str) -> TranscriptRow | None:
    """Records further reading. None if another process got there first."""
    update = (
        "UPDATE transcripts SET path = ?, progress = ? WHERE id = ? AND progress = ? AND forgotten = 0 RETURNING id"
    )
    return row._replace(path=path, progress=progress) if db.run(update, path, progress, row.id, row.progress) else None


def set_title(db: Database, transcript_id: int, title: str) -> None:
    db.run("UPDATE transcripts SET title = ? WHERE id = ?", title, transcript_id)


def mark_forgotten(db: Database, transcript_id: int, progress: str) -> None:
    db.run("UPDATE transcripts SET forgotten = 1, title = NULL, progress = ? WHERE id = ?", progress, transcript_id)


def _where(db: Database, condition: str, *values: object) -> list[TranscriptRow]:
    rows = db.run(f"SELECT {_COLUMNS} FROM transcripts WHERE {condition} ORDER BY id", *values)
    return [TranscriptRow(*row) for row in rows]
