"""A few whole copies of a SQLite store in the user's state folder: the latest of each of the last days."""

import os
import time
from contextlib import suppress
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.errors import StoreError
from capsulekit.store import journal, tables
from capsulekit.store.migrations import born
from capsulekit.store.sqlite import SQLite
from capsulekit.system.clock import DAY, HOUR, iso

KEPT = 3
QUICK_BYTES = 2**25  # the most that a wake or a hook takes the time to copy
_FREE_BYTES = 2**20  # a store this small is copied every time
_BYTES_A_SECOND = 100_000  # a larger one so rarely that the disk is written no faster than this
_MOST_BYTES = 2**30  # of the older copies together
_ORPHANED_AFTER = 30 * DAY


def take_if_due(context: Context, *, in_a_hurry: bool) -> None:
    db, safe = context.db, context.paths.safe
    if not isinstance(db, SQLite) or safe is None:
        return
    with suppress(OSError, StoreError):  # the work that was asked for is done; `doctor` tells of this
        if not any(tables.last_id(db, table) for table in ("notes", "action_events", "messages", "memories")):
            return
        journal.keep(context, with_notes=True, even_if_empty=True)
        size, own = db.size(), of_store(safe, born(db))
        is_fresh = own and size > _FREE_BYTES and 0 <= time.time() - own[0].stat().st_mtime < size / _BYTES_A_SECOND
        if is_fresh or (in_a_hurry and size > QUICK_BYTES) or journal.is_ahead(context.paths, db):
            return
        _take(db, safe)


def renew(context: Context) -> None:
    """After text was erased, no copy may keep it. The copies of a vanished store stay until it is restored."""
    paths = context.paths
    local = context.db if isinstance(context.db, SQLite) else None
    if paths.safe is None or not paths.safe.is_dir() or journal.is_ahead(paths, local):
        return
    for copy in paths.safe.iterdir():
        copy.unlink(missing_ok=True)
    take_if_due(context, in_a_hurry=False)


def of_store(safe: Path, store_born: float) -> list[Path]:
    """The latest first."""
    return sorted(safe.glob(f"snapshot-*-{_mark(store_born)}.db"), reverse=True)


def _take(db: SQLite, safe: Path) -> None:
    target = safe / f"snapshot-{iso(time.time())[:10]}-{_mark(born(db))}.db"
    is_first_today, draft = not target.exists(), safe / f"draft-{os.urandom(4).hex()}"
    try:
        db.copy_to(draft)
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
