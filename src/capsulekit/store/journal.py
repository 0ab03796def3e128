"""What a SQLite store holds that nothing could make again, copied to the user's state folder as it changes.

That is the ledger, the notes and the written memories. The journal tells that a store has vanished, and holds what
the last snapshot lacks. A read-only home has none.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from capsulekit.errors import StoreError
from capsulekit.store import actions, tables
from capsulekit.store.actions import ActionRow, Event
from capsulekit.store.database import Database, marks
from capsulekit.store.migrations import born
from capsulekit.store.notes import with_reason
from capsulekit.store.sqlite import SQLite

FILE = "journal.db"
_SCHEMA = (
    "CREATE TABLE about (born, last_event, folder, lost_to)",
    f"CREATE TABLE actions ({', '.join(ActionRow._fields)}, PRIMARY KEY (key))",
    f"CREATE TABLE events (id INTEGER PRIMARY KEY, key, {', '.join(Event._fields)})",
    "CREATE TABLE rows (change INTEGER PRIMARY KEY, table_name, row_id, columns, UNIQUE (table_name, row_id))",
)
_FROM_RELEASE_0_2 = (  # which kept each agent's open notes as one list
    _SCHEMA[-1],
    "INSERT INTO rows SELECT -json_extract(value, '$[0]'), 'notes', json_extract(value, '$[0]'), json_object("
    + ", ".join(
        f"'{name}', json_extract(value, '$[{place}]')"
        for place, name in enumerate(
            ("id", "agent", "kind", "text", "why", "written_at", "open_until", "session", "shows_from")
        )
    )
    + ") FROM notes, json_each(notes.rows)",
    "DROP TABLE notes",
)


class Paths(Protocol):
    @property
    def safe(self) -> Path | None: ...
    @property
    def main(self) -> Path: ...


class _Damaged(StoreError):
    pass


class About(NamedTuple):
    born: float  # when the store that it copies was made
    last_event: int
    folder: bytes  # the project's
    lost_to: float | None  # the same as `born`, once that store was found set back


def keep(db: Database, paths: Paths) -> None:
    """Copies what is new. It never replaces the copy of a store that has vanished."""
    if not isinstance(db, SQLite) or paths.safe is None or db.is_in_transaction():
        return
    with suppress(OSError, StoreError):  # the write itself has succeeded; `doctor` tells of this
        if not ((paths.safe / FILE).exists() or holds_anything(db)):
            return
        with _opened(paths.safe) as journal:
            if (about := _about(journal)) is None:
                for statement in _SCHEMA:
                    journal.execute(statement)
                about = About(born(db), 0, bytes(paths.main), None)
                journal.execute(f"INSERT INTO about VALUES ({marks(about)})", about)
            elif _has_vanished(journal, about, db):
                return
            if about.folder != bytes(paths.main):
                journal.execute("UPDATE about SET folder = ?", [bytes(paths.main)])
            _copy_actions(journal, db, about.last_event)
            _copy_rows(journal, db)


def holds_anything(db: Database) -> bool:
    return any(tables.last_id(db, table) for table in ("notes", "action_events", "transcripts", "memories"))


def is_ahead(paths: Paths, db: Database | None) -> bool:
    """Whether it copies a store of this project that is gone, or has been set back. `db` is the one in its place.

    A loss is recorded in the journal when it is first seen.
    """
    if paths.safe is None or not os.access(paths.safe / FILE, os.R_OK):
        return False
    with suppress(_Damaged), _opened(paths.safe, lock=False) as journal:  # the next write makes a new one
        about = _about(journal)
        return about is not None and _has_vanished(journal, about, db)
    return False


def read_about(safe: Path) -> About | None:
    with _opened(safe, lock=False) as journal:
        return _about(journal)


def replay(safe: Path, db: Database) -> None:
    """Brings a snapshot, or an empty store, up to date. Call it inside `writing`."""
    last_event = tables.last_id(db, "action_events")
    with _opened(safe, lock=False) as journal:
        changed = "SELECT * FROM actions WHERE key IN (SELECT key FROM events WHERE id > ?)"
        for row in map(ActionRow._make, journal.execute(changed, [last_event])):
            actions.put(db, actions.find(db, row.key), row)
        for _, key, *event in journal.execute("SELECT * FROM events WHERE id > ? ORDER BY id", [last_event]):
            actions.add_event(db, key, Event(*event))
        for table, row_id, columns in journal.execute("SELECT table_name, row_id, columns FROM rows ORDER BY change"):
            tables.delete(db, table, {"rowid": row_id})
            if columns:
                tables.insert(db, table, json.loads(columns))
    db.run("DELETE FROM pointers WHERE memory_id NOT IN (SELECT id FROM memories)")
    db.run("UPDATE pointers SET message_id = NULL WHERE message_id NOT IN (SELECT id FROM messages)")


def standing_notes(safe: Path, agent: str, now: float) -> list[tuple[str, str]]:
    """Its open rules and its priority, each as its kind and its text."""
    with _opened(safe, lock=False) as journal:
        kept = journal.execute("SELECT table_name, row_id, columns FROM rows WHERE columns IS NOT NULL").fetchall()
    essences = {row_id: json.loads(columns)["essence"] for table, row_id, columns in kept if table == "memories"}
    notes = (json.loads(columns) for table, _, columns in kept if table == "notes")
    return [
        (note["kind"], essences.get(note.get("memory_id")) or with_reason(note["text"], note["why"]))
        for note in notes
        if note["agent"] == agent and note["kind"] in ("rule", "priority") and note["open_until"] > now
    ]


def discard(paths: Paths) -> None:
    if paths.safe and (paths.safe / FILE).exists():
        (paths.safe / FILE).unlink(missing_ok=True)


@contextmanager
def _opened(safe: Path, *, lock: bool = True) -> Iterator[sqlite3.Connection]:
    if lock:
        safe.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(safe / FILE, timeout=3, isolation_level=None)) as journal:
            journal.execute("PRAGMA synchronous = OFF")  # the store is what survives a power cut
            journal.execute("PRAGMA secure_delete = ON")
            if lock or _is_from_release_0_2(journal):
                journal.execute("BEGIN IMMEDIATE")
                for statement in _FROM_RELEASE_0_2 if _is_from_release_0_2(journal) else ():
                    journal.execute(statement)
            yield journal
            journal.commit()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(OSError):
                (safe / FILE).unlink()
            raise _Damaged(f"{safe / FILE} was damaged, and is removed. Try again.") from None
        raise StoreError(f"cannot use {safe / FILE}: {error}. Try again, or check its permissions.") from None


def _is_from_release_0_2(journal: sqlite3.Connection) -> bool:
    return bool(journal.execute("SELECT 1 FROM sqlite_master WHERE name = 'notes'").fetchall())


def _about(journal: sqlite3.Connection) -> About | None:
    if not journal.execute("SELECT 1 FROM sqlite_master").fetchall():
        return None
    return About(*journal.execute(f"SELECT {', '.join(About._fields)} FROM about").fetchall()[0])


def _copy_actions(journal: sqlite3.Connection, db: Database, last_event: int) -> None:
    while changes := actions.changes_after(db, last_event):
        events = [(event_id, row.key, *event) for event_id, event, row in changes]
        journal.executemany(f"INSERT INTO events VALUES ({marks(events[0])})", events)
        rows = [row for _, _, row in changes]
        journal.executemany(f"INSERT OR REPLACE INTO actions VALUES ({marks(rows[0])})", rows)
        last_event = events[-1][0]
        journal.execute("UPDATE about SET last_event = ?", [last_event])


def _copy_rows(journal: sqlite3.Connection, db: SQLite) -> None:
    """A row that was deleted is kept without its columns, so that it is deleted from a snapshot too."""
    [(copied,)] = journal.execute("SELECT coalesce(max(change), 0) FROM rows")
    if copied > tables.last_id(db, "changes"):  # an older copy has taken the store's place
        journal.execute("DELETE FROM rows")
        copied = 0
    for change, table, row_id in db.run("SELECT id, table_name, row_id FROM changes WHERE id > ?", copied):
        row = db.row(table, row_id)
        journal.execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", (change, table, row_id, row and json.dumps(row)))


def _has_vanished(journal: sqlite3.Connection, about: About, db: Database | None) -> bool:
    if db is None or about.born != (present := born(db)) or about.lost_to == present:
        return True
    is_lost = about.last_event > tables.last_id(db, "action_events")
    if is_lost:  # the signs fade as work goes on, so the verdict is kept
        with suppress(sqlite3.OperationalError):  # not in a sandbox that can only read it
            journal.execute("UPDATE about SET lost_to = ?", [present])
    return is_lost
