"""The SQLite dialect: one file, many processes."""

import atexit
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from capsulekit.errors import BadInput, StoreError
from capsulekit.store.database import NOT_UNICODE, Row
from capsulekit.store.migrations import migrate
from capsulekit.system.files import make_private_folder

_WORDS = (
    "CREATE VIRTUAL TABLE words "
    """USING fts5(terms, content=passages, content_rowid=id, tokenize="ascii tokenchars '_'")""",
    "CREATE TRIGGER words_add AFTER INSERT ON passages BEGIN "
    "INSERT INTO words (rowid, terms) VALUES (new.id, new.terms); END",
    "CREATE TRIGGER words_remove AFTER DELETE ON passages BEGIN "
    "INSERT INTO words (words, rowid, terms) VALUES ('delete', old.id, old.terms); END",
)
_NO_REFUSALS = [f"DROP TRIGGER IF EXISTS refusal_{number}" for number in range(8)]  # release 0.2 made these
# For the journal, the rows that nothing could make again: by table, a condition on the row.
_OF_NO_DISTILLER = "(SELECT author FROM memories WHERE id = {row}.memory_id) IS NOT 'distiller'"
_JOURNALLED = {
    **dict.fromkeys(("agents", "notes", "incidents"), "1"),
    "memories": "{row}.author <> 'distiller' OR {row}.pinned OR {row}.state = 'superseded'",
    "pointers": _OF_NO_DISTILLER,
    "tags": _OF_NO_DISTILLER,
}
_LOG_OF_CHANGES = (
    # Without its type, `row_id` could not be looked up in the index, and each write would read the whole log.
    "CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, table_name, row_id INTEGER, "
    "UNIQUE (table_name, row_id))",
    *(
        f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} WHEN {condition.format(row=row)} BEGIN "
        f"DELETE FROM changes WHERE table_name = '{table}' AND row_id = {row}.rowid; "
        f"INSERT INTO changes (table_name, row_id) VALUES ('{table}', {row}.rowid); END"
        for table, condition in _JOURNALLED.items()
        for event, row in (("insert", "new"), ("update", "new"), ("delete", "old"))
    ),
    "UPDATE notes SET id = id WHERE open_until > CAST(strftime('%s') AS REAL)",
)
_COUNTED = 6000  # occurrences of a term
OLDEST_VERSION = (3, 35)  # for RETURNING
_POLL_SECONDS = 0.002
_MOST_OPEN = 4  # stores in one thread, which may serve thousands of people in turn
_LOG_BYTES = 2**22  # a longer write-ahead log is checkpointed
_MAY_COMMIT = ("COMMIT", "INSERT", "UPDATE", "DELETE")
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another process holds it. Try again, or end that process.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again; nothing stored before is lost.",
    **dict.fromkeys(
        (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
        "Move it aside, with its -wal and -shm files. Then run `capsule restore`, or `capsule import` an export.",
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
    own_steps: Mapping[int, Sequence[str]] = {5: _WORDS, 9: (), 10: (*_NO_REFUSALS, *_LOG_OF_CHANGES)}

    def __init__(self, path: Path, patience: float = 30, on_upgrade: Callable[[], None] = lambda: None) -> None:
        self.path, self._on_upgrade = path, on_upgrade
        self.place = str(self.path)
        self._patience = patience
        self._local = threading.local()

    def run(self, statement: str, *parameters: object) -> list[Row]:
        rows = self._execute(statement, *parameters)
        if statement.startswith(_MAY_COMMIT) and not self.is_in_transaction() and self._log_bytes() > _LOG_BYTES:
            with suppress(StoreError):  # the write is on disk, and the next one tries again
                self._checkpoint()
        return rows

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection().executemany(statement, rows)
        except sqlite3.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.is_in_transaction():
            yield
            return
        self.follow_file()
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
        return {term: self._frequency(term) for term in terms}

    def best_by_words(self, terms: Mapping[str, float], where: str, values: Sequence[object], limit: int) -> list[int]:
        matches = "FROM words CROSS JOIN passages p WHERE words MATCH ? AND p.id = words.rowid"
        query = f"SELECT p.id {matches} AND {where} ORDER BY bm25(words), p.id DESC LIMIT ?"
        return [row[0] for row in self.run(query, " OR ".join(map(_quoted, terms)), *values, limit)]

    def damage(self) -> str | None:
        verdict: str = self.run("PRAGMA quick_check(1)")[0][0]
        return None if verdict == "ok" else verdict

    def scrub(self) -> None:
        self.run("INSERT INTO words (words) VALUES ('optimize')")
        deadline = time.monotonic() + self._patience
        self.run("PRAGMA journal_size_limit = 0")
        try:
            while True:
                self._checkpoint()
                self.run("PRAGMA user_version = 0")  # a write after a full checkpoint starts the log anew, and cuts it
                if self._log_bytes() < 2 * self.run("PRAGMA page_size")[0][0]:
                    return
                if time.monotonic() > deadline:
                    raise StoreError(f"it is erased, but a reader keeps a trace in {self.path}-wal until it closes.")
                time.sleep(_POLL_SECONDS)
        finally:
            self.run(f"PRAGMA journal_size_limit = {_LOG_BYTES}")

    def row(self, table: str, row_id: int) -> dict[str, object] | None:
        names = [column[1] for column in self.run(f"PRAGMA table_info({table})")]
        rows = self.run(f"SELECT * FROM {table} WHERE rowid = ?", row_id)
        return {"rowid": row_id, **dict(zip(names, rows[0], strict=True))} if rows else None

    def size(self) -> int:
        return int(self.run("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def follow_file(self) -> None:
        if self._is_connected() and self._local.inode != self._inode():
            self.close_if_idle()

    def is_in_transaction(self) -> bool:
        return self._is_connected() and bool(self._local.connection.in_transaction)

    def now(self) -> float:
        return time.time()

    def close(self) -> None:
        if self._is_connected():
            self._local.pid = None
            self._local.connection.close()

    def close_if_idle(self) -> None:
        if not self.is_in_transaction():
            self.close()

    def _frequency(self, term: str) -> int:
        """That of a very common term is estimated from how far its first occurrences reach."""
        first = "SELECT rowid AS id FROM words WHERE words MATCH ? ORDER BY rowid LIMIT ?"
        [(found, reach)] = self.run(f"SELECT count(*), max(id) FROM ({first})", _quoted(term), _COUNTED)
        if found < _COUNTED:
            return int(found)
        [(lowest, highest)] = self.run("SELECT (SELECT min(id) FROM passages), (SELECT max(id) FROM passages)")
        return int(found * (highest - lowest + 1) / (reach - lowest + 1))

    def _execute(self, statement: str, *parameters: object) -> list[Row]:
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

    def _checkpoint(self) -> None:
        """SQLite before 3.51.3 can lose a commit that races with a checkpoint, so this one holds the writers' lock."""
        self._execute("BEGIN IMMEDIATE")
        try:
            with closing(sqlite3.connect(self.path, timeout=0)) as other:
                other.execute("PRAGMA checkpoint_fullfsync = ON")
                other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except sqlite3.Error as error:
            raise self._explained(error) from error
        finally:
            self._roll_back()

    def _log_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return Path(f"{self.path}-wal").stat().st_size
        return 0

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
            if sqlite3.sqlite_version_info < OLDEST_VERSION:
                raise StoreError(f"this Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later.")
            make_private_folder(self.path.parent)
            self._local.connection = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            self._local.pid, self._local.inode = os.getpid(), self._inode()
            vars(_THREAD).setdefault("opened", _Opened()).add(self, self._local.connection)
            try:
                self._local.connection.create_function("lower", 1, str.lower)  # its own knows only ASCII
                self.run("PRAGMA journal_mode = WAL")
                self.run("PRAGMA synchronous = FULL")
                self.run("PRAGMA fullfsync = ON")  # macOS otherwise leaves the write in the drive's cache
                self.run("PRAGMA secure_delete = ON")
                self.run("PRAGMA wal_autocheckpoint = 0")  # see `_checkpoint`
                self.run(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
                migrate(self, self._on_upgrade)
            except BaseException:
                self.close()
                raise
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _explained(self, error: sqlite3.Error) -> StoreError:
        remedy = _REMEDIES.get(_code(error), "Check the permissions and free space of its folder.")
        return StoreError(f"cannot use the store {self.path}: {error}. {remedy}")


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _Opened(dict[SQLite, sqlite3.Connection]):
    """The connections of one thread, the oldest first."""

    def add(self, store: SQLite, connection: sqlite3.Connection) -> None:
        self.pop(store, None)
        self[store] = connection
        for oldest in list(self)[:-_MOST_OPEN]:
            if not oldest.is_in_transaction():
                oldest.close()
                del self[oldest]

    def __del__(self) -> None:
        """When the thread ends. A connection refers to itself, and would stay open until a full collection."""
        for connection in self.values():
            with suppress(sqlite3.ProgrammingError):  # another thread's, after a fork
                connection.close()


def _close_all() -> None:
    for store in vars(_THREAD).get("opened", ()):
        store.close_if_idle()


_THREAD = threading.local()
# A child that inherits a connection believes that it holds the parent's locks, and its writes can be lost.
os.register_at_fork(before=_close_all)
atexit.register(_close_all)  # a hook exits without freeing its objects
