"""What a dialect provides. Statements use `?` for parameters and only SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Annotated, Any, Protocol, runtime_checkable

Row = tuple[Any, ...]
# Columns whose values an export writes in a form of their own.
Flag = Annotated[int, "0 or 1"]
Json = Annotated[str, "a JSON object"]
Time = Annotated[float, "seconds since 1970"]
NOT_UNICODE = "an argument holds bytes that are not UTF-8. Type it again."


def marks(values: Sized) -> str:
    """A parameter mark for each value. For none, a list that nothing is in."""
    return ", ".join("?" * len(values)) or "NULL"


def batches(ids: Sequence[int]) -> list[Sequence[int]]:
    """Few enough for one statement."""
    return [ids[start : start + 500] for start in range(0, len(ids), 500)]


def holding(needle: str) -> str:
    """A pattern for `LIKE ? ESCAPE '!'`."""
    return "%" + needle.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


class Database(Protocol):
    place: str  # for messages; it holds no password
    column_types: Mapping[str, str]
    own_steps: Mapping[int, Sequence[str]]  # statements that follow a migration, by its number

    def run(self, statement: str, *parameters: object) -> list[Row]:
        """Runs one statement and returns its rows. Outside `writing`, a change is on disk when this returns."""

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs one statement for each row. Call it inside `writing`."""

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer overlaps. A nested one joins the outer."""

    def reading(self) -> AbstractContextManager[None]:
        """A view of one moment, which holds up no writer."""

    def has_table(self, name: str) -> bool: ...

    def continue_ids(self, table: str) -> None:
        """After rows were inserted with ids of their own: new ones get higher ids."""

    def frequencies(self, terms: Sequence[str]) -> dict[str, int]:
        """How many passages have each term."""

    def best_by_words(self, terms: Mapping[str, float], where: str, values: Sequence[object], limit: int) -> list[int]:
        """The ids of the passages `p` that meet the condition and best match the terms, which come with weights."""

    def damage(self) -> str | None:
        """What the database's own check finds."""

    def scrub(self) -> None:
        """Leaves no trace of deleted rows in the store's own files, as far as the database allows."""

    def follow_file(self) -> None:
        """Lets go of a file that was deleted or moved aside."""

    def now(self) -> float:
        """The clock that all users of this store share."""

    def close(self) -> None: ...


@runtime_checkable
class SharedByPeople(Protocol):
    """A dialect that keeps all people in one place, and shows one of them."""

    def erase_person(self) -> None: ...


@runtime_checkable
class VectorIndex(Protocol):
    """A dialect that searches vectors itself."""

    def near(self, signs: str, where: str, values: Sequence[object], limit: int) -> list[tuple[int, bytes]]:
        """Passages that meet the condition, with their vectors. `signs` has a 1 for each positive part of a vector."""
