"""Transcripts: where each came from, and how far it has been read."""

from typing import NamedTuple

from capsulekit.store.database import Database, Flag
from capsulekit.store.tables import Table


class TranscriptRow(NamedTuple):
    id: int
    name: str
    agent: str
    stem: str  # the name before any suffix that made it unique
    session: str
    is_helper: Flag
    first_position: int
    title: str | None
    path: str
    dated: float  # the file's own time, when it was first read
    progress: str  # JSON: the bookmark and the reader's state
    forgotten: Flag = 0


_TRANSCRIPTS = Table("transcripts", TranscriptRow)


def add(db: Database, row: TranscriptRow) -> TranscriptRow:
    """Stores it under its stem, or with the first suffix that is free. With no session, it is its own."""
    taken = count_with_stem(db, row.stem)
    while named(db, name := f"{row.stem}~{taken + 1}" if taken else row.stem):
        taken += 1
    row = row._replace(name=name, session=row.session or name)
    return row._replace(id=_TRANSCRIPTS.add(db, row))


def named(db: Database, name: str) -> TranscriptRow | None:
    return _TRANSCRIPTS.first(db, "name = ?", name)


def with_stem(db: Database, agent: str, stem: str, after: int = 0) -> list[TranscriptRow]:
    return _TRANSCRIPTS.where(db, "stem = ? AND agent = ? AND id > ? ORDER BY id", stem, agent, after)


def count_with_stem(db: Database, stem: str) -> int:
    return int(db.run("SELECT count(*) FROM transcripts WHERE stem = ?", stem)[0][0])


def at_path_or_forgotten(db: Database, agent: str, stem: str, path: str) -> list[TranscriptRow]:
    return _TRANSCRIPTS.where(
        db, "stem = ? AND agent = ? AND (path = ? OR forgotten = 1) ORDER BY id", stem, agent, path
    )


def of_session(db: Database, agent: str, session: str) -> list[TranscriptRow]:
    return _TRANSCRIPTS.where(db, "session = ? AND agent = ? ORDER BY id", session, agent)


def starting_with(db: Database, start: str) -> list[TranscriptRow]:
    return _TRANSCRIPTS.where(db, "substr(name, 1, ?) = ? ORDER BY id", len(start), start)


def paths(db: Database) -> set[str]:
    return {path for (path,) in db.run("SELECT path FROM transcripts")}


def advance(db: Database, row: TranscriptRow, path: str, progress: str) -> TranscriptRow | None:
    """Records further reading. None if another process got there first."""
    unchanged = "id = ? AND progress = ? AND forgotten = 0"
    update = f"UPDATE transcripts SET path = ?, progress = ? WHERE {unchanged} RETURNING id"
    return row._replace(path=path, progress=progress) if db.run(update, path, progress, row.id, row.progress) else None


def set_title(db: Database, transcript_id: int, title: str) -> None:
    """An empty one says that it was erased, and stays, since a client repeats its titles."""
    db.run("UPDATE transcripts SET title = ? WHERE id = ? AND (title IS NULL OR title <> '')", title, transcript_id)


def mark_forgotten(db: Database, transcript_id: int, progress: str) -> None:
    db.run("UPDATE transcripts SET forgotten = 1, title = NULL, progress = ? WHERE id = ?", progress, transcript_id)
