"""The ledger and the standing notes of a SQLite store, copied to the user's state folder as they change.

It tells that a store has vanished, and holds what the last snapshot lacks. A read-only home has none.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import Paths
from capsulekit.errors import StoreError
from capsulekit.store import actions, notes, tables
from capsulekit.store.actions import ActionRow, Event
from capsulekit.store.database import Database, marks
from capsulekit.store.migrations import born
from capsulekit.store.notes import NoteRow
from capsulekit.store.sqlite import SQLite

FILE = "journal.db"
STANDING = ("rule", "priority", "doing", "next", "blocked")  # the kinds of note that do not fade
_SCHEMA = (
    "CREATE TABLE about (born, last_event, folder, inode, lost_to)",
    f"CREATE TABLE actions ({', '.join(ActionRow._fields)}, PRIMARY KEY (key))",
    f"CREATE TABLE events (id INTEGER PRIMARY KEY, key, {', '.join(Event._fields)})",
    "CREATE TABLE notes (agent PRIMARY KEY, rows)",
)


class _Damaged(StoreError):
    pass


class About(NamedTuple):
    born: float  # this and the next: of the store that it copies
    last_event: int
    folder: bytes  # this and the next: of the project
    inode: str
    lost_to: float | None  # when the store was born that was found in its place


@contextmanager
def writing(context: Context, *, with_notes: bool = False) -> Iterator[None]:
    """A transaction that changes the ledger or the notes."""
    with context.db.writing():
        yield
    keep(context, with_notes=with_notes)


def keep(context: Context, *, with_notes: bool = False, even_if_empty: bool = False) -> None:
    """Copies what is new. It never replaces the copy of a store that has vanished."""
    db, paths = context.db, context.paths
    if not isinstance(db, SQLite) or paths.safe is None or db.is_in_transaction():
        return
    with suppress(OSError, StoreError):  # the write itself has succeeded; `doctor` tells of this
        standing = notes.all_open(db, context.agent, STANDING, db.now()) if with_notes else None
        if not ((paths.safe / FILE).exists() or even_if_empty or standing or tables.last_id(db, "action_events")):
            return
        with _opened(paths.safe) as journal:
            about = _about(journal)
            if about and _has_vanished(journal, about, paths, db):
                return
            if about is None or about.born != born(db):
                about = _started(journal, paths, db)
            _copy_actions(journal, db, about.last_event)
            if with_notes:  # read again under the journal's lock, so that an older reading never replaces a newer
                rows = json.dumps(notes.all_open(db, context.agent, STANDING, db.now()))
                journal.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (context.agent, rows))


def is_ahead(paths: Paths, db: Database | None) -> bool:
    """Whether it copies a store of this project that is gone, or has been set back. `db` is the one in its place.

    A loss is recorded in the journal when it is first seen.
    """
    if paths.safe is None or not os.access(paths.safe / FILE, os.R_OK):
        return False
    with suppress(_Damaged), _opened(paths.safe, lock=False) as journal:  # the next write makes a new one
        about = _about(journal)
        return about is not None and _has_vanished(journal, about, paths, db)
    return False


def read_about(safe: Path) -> About | None:
    with _opened(safe, lock=False) as journal:
        return _about(journal)


def standing_notes(safe: Path) -> dict[str, list[NoteRow]]:
    """By agent."""
    with _opened(safe, lock=False) as journal:
        kept = journal.execute("SELECT agent, rows FROM notes").fetchall()
    return {agent: [NoteRow(*row) for row in json.loads(rows)] for agent, rows in kept}


def replay_actions(safe: Path, db: Database) -> None:
    """Brings a snapshot's ledger up to date. Call it inside `writing`."""
    last_event = tables.last_id(db, "action_events")
    with _opened(safe, lock=False) as journal:
        changed = "SELECT * FROM actions WHERE key IN (SELECT key FROM events WHERE id > ?)"
        for row in map(ActionRow._make, journal.execute(changed, [last_event])):
            actions.put(db, actions.find(db, row.key), row)
        for _, key, *event in journal.execute("SELECT * FROM events WHERE id > ? ORDER BY id", [last_event]):
            actions.add_event(db, key, Event(*event))


def replay_notes(safe: Path, db: Database) -> None:
    """The same for its standing notes."""
    for agent, standing in standing_notes(safe).items():
        for note in notes.all_open(db, agent, STANDING, 0):
            if note not in standing:
                notes.close(db, agent, note.id, db.now())
        for note in standing:
            tables.insert(db, "notes", note._asdict())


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
            if lock:
                journal.execute("BEGIN IMMEDIATE")
            yield journal
            journal.commit()
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(OSError):
                (safe / FILE).unlink()
            raise _Damaged(f"{safe / FILE} was damaged, and is removed. Try again.") from None
        raise StoreError(f"cannot use {safe / FILE}: {error}. Try again, or check its permissions.") from None


def _about(journal: sqlite3.Connection) -> About | None:
    if not journal.execute("SELECT 1 FROM sqlite_master").fetchall():
        return None
    return About(*journal.execute("SELECT * FROM about").fetchall()[0])


def _started(journal: sqlite3.Connection, paths: Paths, db: Database) -> About:
    journal.execute("PRAGMA secure_delete = ON")
    for table in ("about", "actions", "events", "notes"):
        journal.execute(f"DROP TABLE IF EXISTS {table}")
    for statement in _SCHEMA:
        journal.execute(statement)
    new = About(born(db), 0, bytes(paths.main), str(paths.main.stat().st_ino), None)
    journal.execute(f"INSERT INTO about VALUES ({marks(new)})", new)
    return new


def _copy_actions(journal: sqlite3.Connection, db: Database, last_event: int) -> None:
    while changes := actions.changes_after(db, last_event):
        events = [(event_id, row.key, *event) for event_id, event, row in changes]
        journal.executemany(f"INSERT INTO events VALUES ({marks(events[0])})", events)
        rows = [row for _, _, row in changes]
        journal.executemany(f"INSERT OR REPLACE INTO actions VALUES ({marks(rows[0])})", rows)
        last_event = events[-1][0]
        journal.execute("UPDATE about SET last_event = ?", [last_event])


def _has_vanished(journal: sqlite3.Connection, about: About, paths: Paths, db: Database | None) -> bool:
    if db is None:
        return not _is_another_project(about, paths, None)
    present = born(db)
    if about.lost_to == present:
        return True
    if about.born == present:
        is_lost = about.last_event > tables.last_id(db, "action_events")
    else:
        is_lost = not _is_another_project(about, paths, present)
    if is_lost:  # the signs fade as work goes on, so the verdict is kept
        with suppress(sqlite3.OperationalError):  # not in a sandbox that can only read it
            journal.execute("UPDATE about SET lost_to = ?", [present])
    return is_lost


def _is_another_project(about: About, paths: Paths, store_born: float | None) -> bool:
    """One that was moved here with its store, or made anew: then none of its files is older than the journal."""
    assert paths.safe
    written = (paths.safe / FILE).stat().st_mtime
    is_same_folder = str(paths.main.stat().st_ino) == about.inode
    if store_born and store_born < written and not is_same_folder:
        return True
    for entry in (*paths.main.iterdir(), *paths.project.iterdir(), *paths.main.glob(".git/*")):
        with suppress(FileNotFoundError):
            status = entry.lstat()  # a copy can set the mtime back, and `chmod -R` moves the ctime on
            if status.st_ctime < written or (is_same_folder and status.st_mtime < written):
                return False
    return True
