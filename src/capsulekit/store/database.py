"""What a dialect provides. Statements use `?` for parameters and only SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]


def marks(values: Sized) -> str:
    """A parameter mark for each value."""
    return ", ".join("?" * len(values))


class Database(Protocol):
    column_types: Mapping[str, str]

    def run(self, statement: str, *parameters: object) -> list[Row]:
        """Runs one statement and returns its rows. Outside `writing`, a change is on disk when this returns."""

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs one statement for each row. Call it inside `writing`."""

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer overlaps. A nested one joins the outer."""

    def has_table(self, name: str) -> bool: ...

    def now(self) -> float:
        """The clock that all users of this store share."""

    def close(self) -> None: ...
