"""Whole tables, row by row, for export and import. A row is a dictionary by column; the names are never a user's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from capsulekit.store.database import Database, marks

PAGE = 200

Columns = dict[str, Any]


def pages(db: Database, table: str, columns: Sequence[str], key: Sequence[str]) -> Iterator[list[Columns]]:
    """In the order of the primary key."""
    select, order = f"SELECT {', '.join(columns)} FROM {table}", f"ORDER BY {', '.join(key)} LIMIT {PAGE}"
    rows = db.run(f"{select} {order}")
    while rows:
        page = [dict(zip(columns, row, strict=True)) for row in rows]
        last = [page[-1][column] for column in key]
        yield page
        rows = db.run(f"{select} WHERE ({', '.join(key)}) > ({marks(key)}) {order}", *last)


def find(db: Database, table: str, column: str, where: Mapping[str, object]) -> Any:
    """The column of the first such row, or None."""
    tests = " AND ".join(f"{name} IS NULL" if value is None else f"{name} = ?" for name, value in where.items())
    values = (value for value in where.values() if value is not None)
    rows = db.run(f"SELECT {column} FROM {table} WHERE {tests}", *values)
    return rows[0][0] if rows else None


def last_id(db: Database, table: str) -> int:
    return int(db.run(f"SELECT coalesce(max(id), 0) FROM {table}")[0][0])


def insert(db: Database, table: str, row: Mapping[str, object]) -> bool:
    """False if it has such a row already."""
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks(row)}) ON CONFLICT DO NOTHING RETURNING 1"
    return bool(db.run(statement, *row.values()))


def update(db: Database, table: str, changes: Mapping[str, object], where: Mapping[str, object]) -> None:
    settings, tests = ", ".join(f"{name} = ?" for name in changes), " AND ".join(f"{name} = ?" for name in where)
    db.run(f"UPDATE {table} SET {settings} WHERE {tests}", *changes.values(), *where.values())


def delete(db: Database, table: str, where: Mapping[str, object]) -> None:
    db.run(f"DELETE FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in where)}", *where.values())
