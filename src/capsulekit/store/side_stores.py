"""SQLite stores other than the one in use. They are only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from capsulekit.config.paths import STATE_FOLDER, STORE_FILE, Paths
from capsulekit.errors import StoreError
from capsulekit.store.database import Database, marks
from capsulekit.system.worktrees import in_linked_worktrees, in_main_worktree

SET_ASIDE = "set-aside"  # in the state folder


def in_worktrees(paths: Paths) -> list[Path]:
    """Release 0.1 gave each worktree a store of its own."""
    if in_main_worktree(paths.project) != paths.main:  # the workspace is only borrowed
        return []
    folders = {folder / STATE_FOLDER for folder in (paths.project, *in_linked_worktrees(paths.project))}
    return sorted(
        folder / STORE_FILE
        for folder in folders
        if (folder / STORE_FILE).is_file() and folder.resolve() != paths.state.resolve()
    )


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


def copy(path: Path, folder: Path) -> None:
    """Makes it the store of a scratch folder, where it can be migrated and changed."""
    with _reading(path) as side, closing(sqlite3.connect(folder / STORE_FILE)) as target:
        if not side.execute("SELECT 1 FROM sqlite_master WHERE name = 'action_events'").fetchall():
            raise sqlite3.DatabaseError("it is no store of capsulekit")
        if (verdict := side.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        side.backup(target)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=3)) as side:
            side.execute("PRAGMA query_only = ON")  # unlike mode=ro, this leaves no log files behind
            yield side
    except sqlite3.Error as error:
        raise StoreError(f"cannot read {path}: {error}. Repair it, or move it away.") from None
