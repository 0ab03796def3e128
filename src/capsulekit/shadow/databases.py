"""The user's databases, read-only and against the clock: their tables, and a query that would watch one."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.errors import SourceError
from capsulekit.shadow.user_stores import NEWEST, OLDEST, SectionKeys, Store, last_change, title_for
from capsulekit.sources import LATEST_CLOSED
from capsulekit.sources.obligations import TIME_WORDS, Obligation, Row, has_word, obligation_in, plain
from capsulekit.sources.sql import is_postgres, open_postgres, open_sqlite, quoted
from capsulekit.text.redact import redact

MOST_COUNTED = 10_000
_MOST_COLUMNS = 60
_COLUMNS_SHOWN = 5
_SECRET = r"password|passwd|secret|token|hash|salt|api_key|iban|card|ssn"
_POSTGRES_TABLES = """
    SELECT concat_ws('.', nullif(table_schema, 'public'), table_name), format('%I.%I', table_schema, table_name)
    FROM information_schema.tables
    WHERE table_type = 'BASE TABLE' AND table_schema !~ '^(pg_catalog$|information_schema$|capsule_)' ORDER BY 1
"""
_POSTGRES_COLUMNS = """
    SELECT attname, coalesce(attnum = ANY (indkey), false)
    FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_OF_A_VIRTUAL_TABLE = ("data", "idx", "content", "docsize", "config", "seg", "stat", "node", "rowid", "parent")


class UserDatabase(NamedTuple):
    place: str
    path: Path | None  # None for PostgreSQL
    run: Callable[..., list[Any]]  # raises `TimeoutError` or `SourceError`

    def table_names(self) -> dict[str, str]:
        """Each with the same as SQL writes it."""
        if self.path is None:
            return dict(self.run(_POSTGRES_TABLES))
        tables = self.run("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        virtual = tuple(name for name, sql in tables if sql.upper().startswith("CREATE VIRTUAL"))
        inner = tuple(f"{name}_{part}" for name in virtual for part in _OF_A_VIRTUAL_TABLE)
        return {name: quoted(name) for name, _ in tables if name not in virtual and not name.startswith(inner)}


@contextmanager
def opened(place: str, path: Path | None, seconds: float) -> Iterator[UserDatabase]:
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


class UserTable:
    def __init__(self, database: UserDatabase, name: str, sql: str) -> None:
        self._database, self._name, self._sql = database, name, sql
        self.location = redact(f"{database.place}:{name}")
        if database.path is None:
            columns, has_rowid = database.run(_POSTGRES_COLUMNS, sql), False
        else:
            columns = database.run("SELECT name, pk FROM pragma_table_info(?)", name)
            without_rowid = "SELECT 1 FROM sqlite_master WHERE name = ? AND sql LIKE '%WITHOUT%ROWID%'"
            has_rowid = not database.run(without_rowid, name)
        keys = (quoted(column) for column, is_key in columns if is_key)
        self._order = "rowid" if has_rowid else next(keys, "ctid")  # it grows with each new row
        self._columns = [column for column, _ in columns][:_MOST_COLUMNS]

    def store(self) -> Store:
        place, path, run = self._database
        rows = self._select(f"ORDER BY {self._order} DESC LIMIT {OLDEST + NEWEST + 1}")[::-1]
        if is_sample := len(rows) > OLDEST + NEWEST:
            rows = self._select(f"ORDER BY {self._order} LIMIT {OLDEST}") + rows[-NEWEST:]
        files = filter(Path.exists, (path, Path(f"{path}-wal"))) if path else ()
        written_at = max((file.stat().st_mtime for file in files), default=time.time())
        changed_at, obligation = last_change(self._columns, rows, written_at), obligation_in(self._columns, rows)
        store = Store("table", place, path, changed_at, {}, self._columns, rows, obligation, table=self._name)
        waiting, is_estimate = sum(map(store.is_open, rows)), False
        if obligation and is_sample:
            try:
                counted = f"SELECT 1 FROM {self._sql} WHERE {_is_open(store, obligation)} LIMIT {MOST_COUNTED}"
                waiting = run(f"SELECT count(*) FROM ({counted}) AS open_rows")[0][0]
                is_estimate = waiting == MOST_COUNTED
            except TimeoutError:
                is_estimate = True
        store = store._replace(open_count=waiting, is_estimate=is_estimate)
        return store._replace(section=self._watching(store))

    def rows_with(self, needles: Sequence[str]) -> list[Row]:
        """The latest that have half of them. A space stands around each value."""
        whole = " || ' ' || ".join(f"coalesce(CAST({quoted(column)} AS TEXT), '')" for column in self._columns)
        find = "instr" if self._database.path else "strpos"
        hits = [f"CAST({find}(lower(' ' || {whole} || ' '), {_literal(each)}) > 0 AS INTEGER)" for each in needles]
        return self._select(f"WHERE 2 * ({' + '.join(hits)}) >= {len(hits)} ORDER BY {self._order} DESC LIMIT {NEWEST}")

    def section_showing(self, store: Store, row: Row) -> SectionKeys:
        shown = self._database.run(f"SELECT * FROM ({store.section['query']}) AS shown LIMIT {store.section['limit']}")
        if any(str(each[1]) == str(row[0]) for each in shown):
            return store.section
        return self._watching(store, f"CAST({quoted(self._columns[0])} AS TEXT) = {_literal(row[0])}")

    def _select(self, rest: str) -> list[Row]:
        """Long values are cut in the database, so that a table of pictures costs no memory."""
        in_sqlite = "CASE typeof({0}) WHEN 'text' THEN substr({0}, 1, 200) WHEN 'blob' THEN x'00' ELSE {0} END"
        cut = in_sqlite if self._database.path else "left({0}::text, 200)"
        listed = ", ".join(cut.format(quoted(column)) for column in self._columns)
        return self._database.run(f"SELECT {listed} FROM {self._sql} {rest}")

    def _watching(self, store: Store, traced: str | None = None) -> SectionKeys:
        """With the latest closed rows, since "already answered" is what gets lost. `traced` selects one more row."""
        shown, order = ", ".join(map(quoted, _telling_columns(store))), self._order
        parts = [("traced", f" WHERE {traced}", f"{order} DESC LIMIT 1")] if traced else []
        if store.obligation:
            is_open, closing = _is_open(store, store.obligation), f"{_closing_order(store)}{order}"
            parts.append(("closed", f" WHERE NOT ({is_open})", f"{closing} DESC LIMIT {LATEST_CLOSED + 2}"))
            parts.append(("open", f" WHERE {is_open}", order))
        else:
            parts.append(("latest", "", f"{order} DESC LIMIT 5"))
        query = "\nUNION ALL\n".join(
            f"SELECT * FROM (SELECT '{label}' AS \"row\", {shown} FROM {self._sql}\n {where} ORDER BY {by}) AS part{n}"
            for n, (label, where, by) in enumerate(parts)
        )
        title, limit = title_for(self._name, store.obligation), min(max(store.open_count + 10, 15), 40)
        return {"title": title, "source": "sql", "database": store.place, "query": query, "limit": limit}


def _literal(value: object) -> str:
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
    return f"{text} {'NOT IN' if obligation.inverted else 'IN'} ({', '.join(map(_literal, values))})"


def _closing_order(store: Store) -> str:
    """The start of an ORDER BY, if a column tells when each row was closed."""
    closing = r"updated|modified|(?!creat|receiv|open|request|submitt|plac|start)[a-z]+ed|sent|paid|done"
    closed = store.rows_that_are("closed")
    for number, name in enumerate(store.columns):
        if has_word(name, closing) and has_word(name, TIME_WORDS) and all(plain(row[number]) for row in closed):
            return f"{quoted(name)} DESC, "
    return ""


def _telling_columns(store: Store) -> Sequence[str]:
    """The first, which is usually the key; the status; and those that differ most from row to row, short ones first."""

    def worth(number: int) -> tuple[bool, bool, int]:
        values = [row[number] for row in store.rows]
        is_needed = number in (0, store.obligation and store.obligation.column)
        is_bulky = any(isinstance(value, bytes) or len(plain(value)) >= 200 for value in values)
        return is_needed, not (is_bulky or has_word(store.columns[number], TIME_WORDS)), len(set(map(plain, values)))

    allowed = [number for number, name in enumerate(store.columns) if not has_word(name, _SECRET)] or [0]
    return [store.columns[number] for number in sorted(sorted(allowed, key=worth, reverse=True)[:_COLUMNS_SHOWN])]
