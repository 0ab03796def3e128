"""Whole copies of a SQLite store: a few in the user's state folder, the latest of each of the last days.

Such a file, like any store other than the one in use, is only ever read.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from capsulekit.errors import StoreError
from capsulekit.store import journal
from capsulekit.store.database import Database, marks
from capsulekit.store.journal import Paths
from capsulekit.store.migrations import born
from capsulekit.store.sqlite import SQLite
from capsulekit.system.clock import DAY, HOUR, iso

KEPT = 3
QUICK_BYTES = 2**25  # the most that a hook takes the time to copy
_FREE_BYTES = 2**20  # a store this small is copied every time
_BYTES_A_SECOND = 100_000  # a larger one so rarely that the disk is written no faster than this
_MOST_BYTES = 2**30  # of the older copies together
_ORPHANED_AFTER = 30 * DAY


def take_if_due(db: Database, paths: Paths, *, in_a_hurry: bool) -> None:
    if not isinstance(db, SQLite) or paths.safe is None:
        return
    with suppress(OSError, StoreError):  # the work that was asked for is done; `doctor` tells of this
        if not journal.holds_anything(db):
            return
        journal.keep(db, paths)
        size, own = db.size(), of_store(paths.safe, born(db))
        is_fresh = own and size > _FREE_BYTES and 0 <= time.time() - own[0].stat().st_mtime < size / _BYTES_A_SECOND
        is_fresh = is_fresh or (own and _last_change(db) < own[0].stat().st_mtime)
        if not (is_fresh or (in_a_hurry and size > QUICK_BYTES) or journal.is_ahead(paths, db)):
            _take(db, paths.safe)


def renew(db: Database, paths: Paths) -> None:
    """After text was erased, no copy may keep it. The copies of a vanished store stay until it is restored."""
    if paths.safe is None or not paths.safe.is_dir() or journal.is_ahead(paths, db if isinstance(db, SQLite) else None):
        return
    for copy in paths.safe.iterdir():
        copy.unlink(missing_ok=True)
    take_if_due(db, paths, in_a_hurry=False)


def of_store(safe: Path, store_born: float) -> list[Path]:
    """The latest first."""
    return sorted(safe.glob(f"snapshot-*-{_mark(store_born)}.db"), reverse=True)


def _last_change(db: SQLite) -> float:
    return max(file.stat().st_mtime for file in (db.path, Path(f"{db.path}-wal")) if file.exists())


def _take(db: SQLite, safe: Path) -> None:
    target = safe / f"snapshot-{iso(time.time())[:10]}-{_mark(born(db))}.db"
    is_first_today, draft = not target.exists(), safe / f"draft-{os.urandom(4).hex()}"
    try:
        copy(db.path, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if is_first_today:
        _rotate(safe, target)
        _remove_orphans(safe.parent)


def _rotate(safe: Path, latest: Path) -> None:
    older, size = sorted(set(safe.glob("snapshot-*.db")) - {latest}, key=os.path.getmtime, reverse=True), 0
    for place, copy in enumerate(older, 2):
        size += copy.stat().st_size
        if place > KEPT or size > _MOST_BYTES:
            copy.unlink(missing_ok=True)
    for draft in safe.glob("draft-*"):  # of a process that was killed
        if time.time() - draft.stat().st_mtime > HOUR:
            draft.unlink(missing_ok=True)


def _remove_orphans(copies: Path) -> None:
    """Those of projects that have been gone for a month."""
    for file in copies.glob(f"*/{journal.FILE}"):
        if time.time() - file.stat().st_mtime > _ORPHANED_AFTER:
            about = journal.read_about(file.parent)
            if about and not Path(os.fsdecode(about.folder)).exists():
                for copy in file.parent.iterdir():
                    copy.unlink()
                file.parent.rmdir()


def _mark(store_born: float) -> str:
    return f"{int(store_born * 1e6):x}"


def knows_more(path: Path, db: Database) -> bool:
    """Whether it has an action or a rule that `db` has never heard of."""
    with _reading(path) as side:
        if not side.execute("SELECT 1 FROM sqlite_master WHERE name = 'actions'").fetchall():
            return False
        unreleased = side.execute("SELECT key FROM actions WHERE state <> 'released'")
        while keys := [key for (key,) in unreleased.fetchmany(500)]:
            if db.run(f"SELECT count(*) FROM actions WHERE key IN ({marks(keys)})", *keys)[0][0] < len(keys):
                return True
        rules = side.execute("SELECT written_at FROM notes WHERE kind = 'rule' AND open_until > ?", [db.now()])
        return any(not db.run("SELECT 1 FROM notes WHERE written_at = ?", *rule) for rule in rules)


def last_acted(path: Path, key: str) -> float | None:
    """When that store, or that journal, last recorded that the action has or may have happened."""
    with _reading(path) as side:
        if not side.execute("SELECT 1 FROM sqlite_master WHERE name = 'actions'").fetchall():
            return None
        rows = side.execute("SELECT changed_at FROM actions WHERE key = ? AND state <> 'released'", [key]).fetchall()
        return float(rows[0][0]) if rows else None


def copy(path: Path, target: Path, *, checked: bool = False) -> None:
    """As of one moment, without holding up a writer."""
    with _reading(path) as side, closing(sqlite3.connect(target)) as written:
        if not side.execute("SELECT 1 FROM sqlite_master WHERE name = 'action_events'").fetchall():
            raise sqlite3.DatabaseError("it is no store of capsulekit")
        if checked and (verdict := side.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        written.execute("PRAGMA synchronous = OFF")
        side.backup(written)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=3)) as side:
            side.execute("PRAGMA query_only = ON")  # unlike mode=ro, this leaves no log files behind
            yield side
    except sqlite3.Error as error:
        raise StoreError(f"cannot read {path}: {error}. Repair it, or move it away.") from None
