"""What a dialect provides. Statements use `?` for parameters and only SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Protocol

Row = tuple[Any, ...]


def marks(values: Sized) -> str:
    """A parameter mark for each value. For none, a list that nothing is in."""
    return ", ".join("?" * len(values)) or "NULL"


class Database(Protocol):
    column_types: Mapping[str, str]
    own_steps: Mapping[int, Sequence[str]]  # statements that follow a migration, by its number

    def run(self, statement: str, *parameters: object) -> list[Row]:
        """Runs one statement and returns its rows. Outside `writing`, a change is on disk when this returns."""

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs one statement for each row. Call it inside `writing`."""

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer overlaps. A nested one joins the outer."""

    def has_table(self, name: str) -> bool: ...

    def frequency(self, term: str) -> int:
        """How many passages have the term."""

    def best_by_words(self, terms: Mapping[str, float], where: str, values: Sequence[object], limit: int) -> list[int]:
        """The ids of the passages `p` that meet the condition and best match the terms, which come with weights."""

    def damage(self) -> str | None:
        """What the database's own check finds."""

    def scrub(self) -> None:
        """Leaves no trace of deleted rows in the store's own files, as far as the database allows."""

    def now(self) -> float:
        """The clock that all users of this store share."""

    def close(self) -> None: ...
