"""The open entries of a data file, and the latest closed ones."""

from typing import ClassVar

from msgspec import Struct

from capsulekit.sources import READS_STATE, Reading, Request, Scope, Traits
from capsulekit.sources.sql import describe_row
from capsulekit.sources.tables import table_in

LATEST_CLOSED = 3


class RecordsSource(Struct):
    traits: ClassVar[Traits] = READS_STATE

    path: str
    closed: int = LATEST_CLOSED

    @property
    def scope(self) -> Scope:
        return Scope([self.path], f"its open entries and the last {self.closed} closed ones", limit=12)

    def __call__(self, request: Request) -> Reading:
        table = table_in(request.path(self.path))
        obligation = table.obligation()
        left_out = f" Not shown: its other lists ({', '.join(table.left_out[:5])})." if table.left_out else ""
        if obligation is None:
            lines = [describe_row(table.columns, row) for row in table.rows[-request.limit :]]
            summary = left_out if lines else "None: the file holds no entries."
            return Reading(lines, summary, len(table.rows), newest_last=True)
        waiting = [row for row in table.rows if obligation.is_open(row)]
        closed = [row for row in reversed(table.rows) if not obligation.is_open(row)]
        latest = closed[: max(self.closed, 0)]
        lines = within(
            request.limit,
            [f"closed: {describe_row(table.columns, row)}" for row in latest],
            [f"open: {describe_row(table.columns, row)}" for row in waiting[: request.limit]],
        )
        return Reading(lines, f"{len(waiting)} open, {len(closed)} closed.{left_out}", len(latest) + len(waiting))


def within(limit: int, closed: list[str], waiting: list[str]) -> list[str]:
    """The closed ones come first, but take at most half of a limit that the open ones need."""
    return [*closed[: max(limit // 2, limit - len(waiting))], *waiting][:limit]
