"""The user's databases, read-only and against the clock: their tables, and a query that would watch one."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.errors import SourceError
from capsulekit.shadow.user_stores import Store, last_change
from capsulekit.sources import LATEST_CLOSED
from capsulekit.sources.obligations import TIME_WORDS, Obligation, Row, has_word, obligation_in, plain
from capsulekit.sources.sql import is_postgres, open_postgres, open_sqlite, quoted
from capsulekit.text.redact import redact

SECONDS_FOR_A_QUERY = 0.4
_OLDEST, _NEWEST = 100, 300
_MOST_COLUMNS = 60
_COLUMNS_SHOWN = 5
_SECRET = r"password|passwd|secret|token|hash|salt|api_key|iban|card|ssn"
_POSTGRES_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' "
    "AND table_schema NOT IN ('pg_catalog', 'information_schema') AND table_schema !~ '^capsule_' ORDER BY 1, 2"
)
_POSTGRES_COLUMNS = (
    "SELECT attname, coalesce(attnum = ANY (indkey), false) FROM pg_attribute LEFT JOIN pg_index ON indrelid = "
    "attrelid "
    "AND indisprimary WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)


class TableInfo(NamedTuple):
    name: str
    sql: str  # quoted
    columns: list[str]
    order: str  # an expression that grows with each new row


class UserDatabase(NamedTuple):
    place: str
    path: Path | None  # None for PostgreSQL
    run: Callable[..., list[Any]]  # raises `TimeoutError` or `SourceError`

    def location(self, table: str) -> str:
        return redact(f"{self.place}:{table}")

    def table_names(self) -> list[tuple[str, str]]:
        """Each one's name, and the same quoted."""
        if self.path is None:
            tables = self.run(_POSTGRES_TABLES)
            return [
                (name, quoted(name)) if schema == "public" else (f"{schema}.{name}", f"{quoted(schema)}.{quoted(name)}")
                for schema, name in tables
            ]
        tables = self.run("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        virtual = tuple(name for name, sql in tables if sql.upper().startswith("CREATE VIRTUAL"))
        inner = tuple(
            f"{name}_{part}"
            for name in virtual
            for part in ("data", "idx", "content", "docsize", "config", "seg", "stat", "node", "rowid", "parent")
        )
        return [(name, quoted(name)) for name, _ in tables if name not in virtual and not name.startswith(inner)]

    def describe(self, name: str, sql: str) -> TableInfo:
        if self.path is None:
            columns, has_rowid = self.run(_POSTGRES_COLUMNS, sql), False
        else:
            columns = self.run("SELECT name, pk FROM pragma_table_info(?)", name)
            has_rowid = not self.run("SELECT 1 FROM sqlite_master WHERE name = ? AND sql LIKE '%WITHOUT%ROWID%'", name)
        key = next((column for column, is_key in columns if is_key), None)
        order = "rowid" if has_rowid else quoted(key) if key else "ctid"
        return TableInfo(name, sql, [column for column, _ in columns][:_MOST_COLUMNS], order)

    def select(self, table: TableInfo, rest: str, *values: object) -> list[Row]:
        """Long values are cut in the database, so that a table of pictures costs no memory."""
        cut = (
            "left({0}::text, 200)"
            if self.path is None
            else "CASE typeof({0}) WHEN 'text' THEN substr({0}, 1, 200) WHEN 'blob' THEN x'00' ELSE {0} END"
        )
        listed = ", ".join(cut.format(quoted(column)) for column in table.columns)
        query = f"SELECT {listed} FROM {table.sql}"
        return self.run(f"{query.replace('%', '%%') if values and self.path is None else query} {rest}", *values)


@contextmanager
def opened(place: str, path: Path | None, seconds: float = SECONDS_FOR_A_QUERY) -> Iterator[UserDatabase]:
    """Each query has `seconds`, and one that fails leaves the connection usable."""
    if is_postgres(place):
        with open_postgres(place, max(seconds, 2)) as server:
            import psycopg

            def run_remote(query: str, *values: object) -> list[Any]:
                try:
                    with server.transaction():
                        return server.execute(query.encode(), values or None).fetchall()
                except psycopg.errors.QueryCanceled:
                    raise TimeoutError from None
                except psycopg.Error as error:
                    raise SourceError(str(error).partition("\n")[0]) from None

            yield UserDatabase(place, None, run_remote)
        return
    assert path
    with open_sqlite(path, 0.6, traceless=True) as file:

        def run(query: str, *values: object) -> list[Any]:
            deadline = time.monotonic() + seconds
            file.set_progress_handler(lambda: time.monotonic() > deadline, 2000)
            try:
                return file.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise TimeoutError() if time.monotonic() > deadline else SourceError(str(error)) from None

        yield UserDatabase(place, path, run)


def surveyed(database: UserDatabase, table: TableInfo, now: float) -> Store:
    newest = database.select(table, f"ORDER BY {table.order} DESC LIMIT {_OLDEST + _NEWEST + 1}")[::-1]
    is_sample = len(newest) > _OLDEST + _NEWEST
    rows = (
        database.select(table, f"ORDER BY {table.order} LIMIT {_OLDEST}") + newest[-_NEWEST:] if is_sample else newest
    )
    files = [each for each in (database.path, Path(f"{database.path}-wal")) if database.path and each and each.exists()]
    changed_at = last_change(table.columns, rows, max((file.stat().st_mtime for file in files), default=now))
    obligation = obligation_in(table.columns, rows)
    store = Store(
        location=database.location(table.name),
        kind="table",
        place=database.place,
        path=database.path,
        changed_at=changed_at,
        table=table.name,
        columns=table.columns,
        rows=rows,
        obligation=obligation,
    )
    store.open_count = sum(map(store.is_open, rows))
    if obligation and is_sample:
        try:
            counted = f"SELECT 1 FROM {table.sql} WHERE {_is_open(store, obligation)} LIMIT 10000"
            store.open_count = database.run(f"SELECT count(*) FROM ({counted}) AS open_rows")[0][0]
            store.is_estimate = store.open_count == 10000
        except TimeoutError:
            store.is_estimate = True
    store.section = watching(store, table)
    return store


def watching(store: Store, table: TableInfo, pinned: str | None = None) -> dict[str, str | int]:
    """Shows the latest closed rows too: "already answered" is the fact that gets lost.

    `pinned` is a condition on one more.
    """
    shown = ", ".join(map(quoted, _telling_columns(store)))
    parts = [("latest", "", f"{table.order} DESC LIMIT 5")]
    if store.obligation:
        is_open = _is_open(store, store.obligation)
        parts = [
            ("closed", f" WHERE NOT ({is_open})", f"{_closing_order(store, table)} DESC LIMIT {LATEST_CLOSED + 2}"),
            ("open", f" WHERE {is_open}", table.order),
        ]
    if pinned:
        parts.insert(0, ("traced", f" WHERE {pinned}", f"{table.order} DESC LIMIT 1"))
    selects = [
        f"SELECT '{label}' AS \"row\", {shown} FROM {table.sql}\n {where} ORDER BY {order}"
        for label, where, order in parts
    ]
    query = "\nUNION ALL\n".join(f"SELECT * FROM ({select}) AS part{n}" for n, select in enumerate(selects))
    title = f"{table.name}: open and latest closed" if store.obligation else f"Latest in {table.name}"
    limit = min(max(store.open_count + 10, 15), 40)
    return {"title": title[:200], "source": "sql", "database": store.place, "query": query, "limit": limit}


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _is_open(store: Store, obligation: Obligation) -> str:
    """A condition that is never NULL, in the simplest form that the column's values allow."""
    column, values = quoted(store.columns[obligation.column]), sorted(obligation.values)
    seen = {row[obligation.column] for row in store.rows} - {None}
    if values == [""] and "" not in map(plain, seen):
        return f"{column} IS NULL"
    numbers = [value for value in values if value.isdecimal()]
    if numbers and seen and all(isinstance(value, int) for value in seen):
        return f"coalesce({column}, 0) {'NOT IN' if obligation.inverted else 'IN'} ({', '.join(numbers)})"
    text = f"lower(trim(coalesce(CAST({column} AS TEXT), '')))"
    return f"{text} {'NOT IN' if obligation.inverted else 'IN'} ({', '.join(map(literal, values))})"


def _closing_order(store: Store, table: TableInfo) -> str:
    closed = [row for row in store.rows if not store.is_open(row)]
    for number, name in enumerate(table.columns):
        is_about_closing = has_word(
            name, r"updated|modified|(?!creat|receiv|open|request|submitt|plac|start)[a-z]+ed|sent|paid|done"
        )
        if is_about_closing and has_word(name, TIME_WORDS) and all(plain(row[number]) for row in closed):
            return f"{quoted(name)} DESC, {table.order}"
    return table.order


def _telling_columns(store: Store) -> Sequence[str]:
    """The first, which is usually the key; the status; and those that differ most from row to row, short ones first."""

    def worth(number: int) -> float:
        values = [row[number] for row in store.rows]
        if number == 0 or (store.obligation and number == store.obligation.column):
            return 9
        is_bulky = any(isinstance(value, bytes) or len(plain(value)) >= 200 for value in values)
        is_time = has_word(store.columns[number], TIME_WORDS)
        variety = len(set(map(plain, values))) / (len(values) or 1)
        return variety - (0.8 if is_bulky else 0) - (0.7 if is_time else 0)

    allowed = [number for number, name in enumerate(store.columns) if not has_word(name, _SECRET)] or [0]
    return [store.columns[number] for number in sorted(sorted(allowed, key=lambda n: -worth(n))[:_COLUMNS_SHOWN])]
