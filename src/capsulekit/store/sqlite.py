"""The SQLite dialect: one file, many processes."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from capsulekit.errors import BadInput, StoreError
from capsulekit.store import sqlite_words
from capsulekit.store.database import NOT_UNICODE, Row
from capsulekit.store.migrations import migrate
from capsulekit.system.files import make_private_folder

_POLL_SECONDS = 0.002
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another process holds it. Try again, or end that process.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again; nothing stored before is lost.",
    **dict.fromkeys(
        (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
        "Move it aside, with its -wal and -shm files, and `capsule import` your last export.",
    ),
}


class SQLite:
    """Connects on first use, once for each thread and process."""

    column_types: Mapping[str, str] = {
        "id": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "number": "INTEGER",
        "bytes": "BLOB",
        "ordered_text": "TEXT",
    }
    own_steps: Mapping[int, Sequence[str]] = {4: sqlite_words.SCHEMA}

    def __init__(self, state: Path, patience: float = 30) -> None:
        self.path = state / "store.db"
        self.place = str(self.path)
        self._patience = patience
        self._local = threading.local()
        _STORES.add(self)

    def run(self, statement: str, *parameters: object) -> list[Row]:
        # SQLite's own wait backs off to 100 ms and skips some locks; short polls let a hook in between a bulk writer's.
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._connection().execute(statement, parameters).fetchall()
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explained(error) from error
            except UnicodeEncodeError:
                raise BadInput(NOT_UNICODE) from None
            time.sleep(_POLL_SECONDS)

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection().executemany(statement, rows)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self._is_connected() and self._local.connection.in_transaction:
            yield
            return
        if self._is_connected() and self._local.inode != self._inode():  # it was moved aside, or restored
            self.close()
        try:
            self.run("BEGIN IMMEDIATE")
            yield
            self.run("COMMIT")
        finally:
            self._roll_back()

    @contextmanager
    def reading(self) -> Iterator[None]:
        self.run("BEGIN")
        try:
            yield
        finally:
            self._roll_back()

    def continue_ids(self, table: str) -> None:
        """AUTOINCREMENT sees to it."""

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def frequencies(self, terms: Sequence[str]) -> dict[str, int]:
        return {term: sqlite_words.frequency(self, term) for term in terms}

    def best_by_words(self, terms: Mapping[str, float], where: str, values: Sequence[object], limit: int) -> list[int]:
        return sqlite_words.best(self, terms, where, values, limit)

    def damage(self) -> str | None:
        verdict: str = self.run("PRAGMA quick_check(1)")[0][0]
        return None if verdict == "ok" else verdict

    def scrub(self) -> None:
        self.run("INSERT INTO words (words) VALUES ('optimize')")
        deadline = time.monotonic() + self._patience
        while self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise StoreError(f"it is erased, but a reader keeps a trace of it in {self.path}-wal until it closes.")
            time.sleep(_POLL_SECONDS)

    def now(self) -> float:
        return time.time()

    def close(self) -> None:
        if self._is_connected():
            self._local.pid = None
            self._local.connection.close()

    def close_if_idle(self) -> None:
        if self._is_connected() and not self._local.connection.in_transaction:
            self.close()

    def _roll_back(self) -> None:
        if self._is_connected():
            with suppress(sqlite3.Error):  # the error that brought us here says more than a failed rollback
                self._local.connection.rollback()

    def _is_connected(self) -> bool:
        return getattr(self._local, "pid", None) == os.getpid()

    def _inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None

    def _connection(self) -> sqlite3.Connection:
        if not self._is_connected():
            make_private_folder(self.path.parent)
            self._local.connection = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            self._local.pid, self._local.inode = os.getpid(), self._inode()
            try:
                self._local.connection.create_function("lower", 1, str.lower)  # its own knows only ASCII
                self.run("PRAGMA journal_mode = WAL")
                self.run("PRAGMA synchronous = FULL")
                self.run("PRAGMA fullfsync = ON")  # macOS otherwise leaves the write in the drive's cache
                self.run("PRAGMA secure_delete = ON")
                migrate(self)
            except BaseException:
                self.close()
                raise
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _explained(self, error: sqlite3.Error) -> StoreError:
        remedy = _REMEDIES.get(_code(error), "Check the permissions and free space of its folder.")
        return StoreError(f"cannot use the store {self.path}: {error}. {remedy}")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _before_fork() -> None:
    """A child that inherits a connection believes that it holds the parent's locks, and its writes can be lost."""
    for store in list(_STORES):
        store.close_if_idle()


_STORES: WeakSet[SQLite] = WeakSet()
os.register_at_fork(before=_before_fork)
