"""A read-only query on the user's own SQLite or PostgreSQL database."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsulekit.errors import SourceError
from capsulekit.sources import LocalState, Reading, Request, Scope
from capsulekit.sources.obligations import Row, obligation_in
from capsulekit.system.files import read_only_uri

if TYPE_CHECKING:
    import psycopg

MAX_ROWS_COUNTED = 100_000
_MOST_LABELLED = 10
# A query holds a lock on each table that it read, through views too, until its transaction ends.
_TABLES_LOCKED = (
    "SELECT DISTINCT CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname FROM pg_locks "
    "JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p') AND nspname <> 'pg_catalog'"
)
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# json_each and full-text tables declare themselves through these.
_DECLARING = ((sqlite3.SQLITE_UPDATE, "sqlite_master"), (sqlite3.SQLITE_PRAGMA, "data_version"))


def is_postgres(database: str) -> bool:
    return database.lower().startswith(("postgresql://", "postgres://"))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def open_sqlite(path: Path, timeout: float, *, traceless: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection that cannot write, creates nothing, and raises `TimeoutError` when its time is up."""
    if not path.is_file():
        raise SourceError(f"the database {path} does not exist; correct 'database' in capsule.toml")
    deadline = time.monotonic() + timeout
    try:
        with closing(sqlite3.connect(read_only_uri(path, traceless=traceless), uri=True, timeout=timeout / 2)) as db:
            db.text_factory = lambda raw: raw.decode(errors="replace")
            db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            yield db
    except sqlite3.Error as error:
        if time.monotonic() > deadline:
            raise TimeoutError from error
        refused = getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY)
        raise SourceError("the query must only read; use one SELECT" if refused else str(error)) from error


@contextmanager
def open_postgres(url: str, timeout: float) -> "Iterator[psycopg.Connection[Any]]":
    """A connection whose transactions cannot write."""
    try:
        import psycopg
    except ImportError:
        raise SourceError("PostgreSQL needs the extra: install capsulekit[postgres]") from None
    try:
        with closing(psycopg.connect(url, connect_timeout=math.ceil(timeout))) as db:
            db.read_only = True
            db.execute("SELECT set_config('statement_timeout', %s, false)", [str(math.ceil(timeout * 1000))])
            yield db
    except psycopg.errors.QueryCanceled as error:
        raise TimeoutError from error
    except psycopg.Error as error:
        raise SourceError(str(error).partition("\n")[0]) from error


class SqlSource(LocalState):
    database: str
    query: str

    @property
    def scope(self) -> Scope:
        return Scope([self.database], f"the rows of: {self.query}", code=self.query)

    def __call__(self, request: Request) -> Reading:
        return self._postgres(request) if is_postgres(self.database) else self._sqlite(request)

    def _sqlite(self, request: Request) -> Reading:
        touched: list[str] = []

        # A read-only connection could still create files through ATTACH or VACUUM INTO.
        def authorize(action: int, table: str | None, column: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ:
                touched.append(f"{table}.{column}")
            return sqlite3.SQLITE_OK if action in _READING or (action, table) in _DECLARING else sqlite3.SQLITE_DENY

        with open_sqlite(request.path(self.database), request.timeout, traceless=request.is_audit) as db:
            db.set_authorizer(authorize)
            cursor = db.execute(self.query)
            if cursor.description is None:
                raise SourceError("the query is empty; use one SELECT")
            return _reading([column[0] for column in cursor.description], cursor, request.limit, touched)

    def _postgres(self, request: Request) -> Reading:
        # A server-side cursor takes exactly one SELECT, and sends no more rows than we fetch.
        with open_postgres(self.database, request.timeout) as db, db.cursor("capsule") as cursor:
            cursor.itersize = 5000
            cursor.execute(self.query.encode())
            reading = _reading([column.name for column in cursor.description or ()], cursor, request.limit, [])
            return replace(reading, touched=[f"{name}.*" for (name,) in db.execute(_TABLES_LOCKED)])


def describe_row(columns: Sequence[str], row: Sequence[object]) -> str:
    """A row with each value behind its column's name, which also lets redaction know a password column."""
    values = (
        f"<{len(value)} bytes>" if isinstance(value, bytes) else "NULL" if value is None else value for value in row
    )
    return ", ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))


def _reading(columns: list[str], cursor: Iterable[Sequence[object]], limit: int, touched: list[str]) -> Reading:
    rows = islice(cursor, limit + MAX_ROWS_COUNTED + 1)
    is_labelled = columns[0] == "row"  # by a query that `shadow` wrote, which has its closed rows first
    first = list(islice(rows, limit + _MOST_LABELLED * is_labelled))
    is_open = _test_for_open(columns, first)
    total, waiting = len(first), sum(map(is_open, first)) if is_open else 0
    for row in rows:
        total, waiting = total + 1, waiting + bool(is_open and is_open(row))
    places = sorted(range(len(first)), key=lambda n: is_labelled and first[n][0] == "closed")[:limit]
    shown = [first[n] for n in sorted(places)]
    return Reading(
        [describe_row(columns, row) for row in shown],
        summary="" if shown else "None: the query ran and found no rows.",
        total=min(total, limit + MAX_ROWS_COUNTED),
        exact=total <= limit + MAX_ROWS_COUNTED,
        touched=sorted(set(touched)),
        closed=[n for n, row in enumerate(shown) if is_open and not is_open(row)],
        waiting=waiting if is_open else None,
    )


def _test_for_open(columns: list[str], rows: list[Row]) -> Callable[[Row], bool] | None:
    if columns[0] == "row" and all(row[0] in ("open", "closed", "traced") for row in rows):
        return lambda row: row[0] == "open"
    if len(rows) < 2 or len(columns) < 2:
        return None
    found = obligation_in(columns, rows[:400])
    return found.is_open if found and found.confidence >= 0.9 else None
