"""What all tables share: their rows as records, as dictionaries for export and import, and running totals.

The names of tables and columns are never a user's.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from capsulekit.store.database import Database, marks

PAGE = 200

Columns = dict[str, Any]
Record = TypeVar("Record", bound=NamedTuple)


class Table(Generic[Record]):
    """Its columns are the record's fields, and any that `more` gives. The store numbers the rows in `id`."""

    def __init__(self, name: str, record: type[Record], key: str = "id") -> None:
        self._name, self._record, self._key = name, record, key
        self.columns = ", ".join(record._fields)

    def where(self, db: Database, condition: str, *values: object) -> list[Record]:
        rows = db.run(f"SELECT {self.columns} FROM {self._name} WHERE {condition}", *values)
        return list(map(self._record._make, rows))

    def first(self, db: Database, condition: str, *values: object) -> Record | None:
        return next(iter(self.where(db, condition, *values)), None)

    def add(self, db: Database, record: Record, **more: object) -> int:
        """Returns its id."""
        row = {name: value for name, value in (record._asdict() | more).items() if name != "id"}
        return int(db.run(f"{_insert(self._name, row)} RETURNING id", *row.values())[0][0])

    def save(self, db: Database, record: Record, **more: object) -> None:
        """In place of the row with the same key, if there is one."""
        row = record._asdict() | more
        changes = ", ".join(f"{name} = excluded.{name}" for name in row if name not in self._key.split(", "))
        db.run(f"{_insert(self._name, row)} ON CONFLICT ({self._key}) DO UPDATE SET {changes}", *row.values())


def add_to_total(db: Database, name: str, amount: int) -> None:
    """With running totals, nothing on the wake path has to count a large table."""
    adding = "ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value"
    db.run(f"INSERT INTO counters VALUES (?, ?) {adding}", name, amount)


def total(db: Database, name: str) -> int:
    return int(find(db, "counters", "value", {"name": name}) or 0)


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
    return bool(db.run(f"{_insert(table, row)} ON CONFLICT DO NOTHING RETURNING 1", *row.values()))


def update(db: Database, table: str, changes: Mapping[str, object], where: Mapping[str, object]) -> None:
    settings, tests = ", ".join(f"{name} = ?" for name in changes), " AND ".join(f"{name} = ?" for name in where)
    db.run(f"UPDATE {table} SET {settings} WHERE {tests}", *changes.values(), *where.values())


def delete(db: Database, table: str, where: Mapping[str, object]) -> None:
    db.run(f"DELETE FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in where)}", *where.values())


def _insert(table: str, row: Mapping[str, object]) -> str:
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks(row)})"
