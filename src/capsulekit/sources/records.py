"""The open entries of a data file and the latest closed ones, or chosen fields of a status object."""

from collections.abc import Sequence
from typing import Any

from msgspec import field

from capsulekit.errors import SourceError
from capsulekit.sources import LATEST_CLOSED, LocalState, Reading, Request, Scope, queue_reading
from capsulekit.sources.obligations import Row, plain, words_of
from capsulekit.sources.sql import describe_row
from capsulekit.sources.tables import Table, document_in, flat, table_of_document

Value = str | int | float | bool
_MISSING = object()


class RecordsSource(LocalState):
    path: str
    closed: int = LATEST_CLOSED
    where: dict[str, Value | list[Value]] = field(default_factory=dict)
    fields: tuple[str, ...] = ()

    @property
    def scope(self) -> Scope:
        narrowed = f", where {self.where}" if self.where else ""
        return Scope([self.path], f"its open entries and the last {self.closed} closed ones{narrowed}", limit=12)

    def __call__(self, request: Request) -> Reading:
        document = document_in(request.path(self.path))
        if isinstance(document, dict) and any(_at(document, name) is not _MISSING for name in self.fields):
            return self._of_an_object(document)
        table = table_of_document(document)
        obligation, rows = table.obligation(), self._filtered(table)
        named = [self._column(table, name) for name in self.fields if rows]
        shown = named or range(len(table.columns))

        def lines(some: Sequence[Row], label: str = "") -> list[str]:
            return [label + describe_row([table.columns[n] for n in shown], [row[n] for n in shown]) for row in some]

        left_out = f" Not shown: its other lists ({', '.join(table.left_out[:5])})." if table.left_out else ""
        if obligation is None:
            nothing = "None: no entry matches." if table.rows else "None: the file holds no entries."
            return Reading(lines(rows[-request.limit :]), left_out if rows else nothing, len(rows), newest_last=True)
        waiting = [row for row in rows if obligation.is_open(row)]
        closed = [row for row in reversed(rows) if not obligation.is_open(row)]
        return queue_reading(
            request.limit,
            lines(closed[: max(self.closed, 0)], "closed: "),
            lines(waiting[: request.limit], "open: "),
            len(waiting),
            f"{len(waiting)} open, {len(closed)} closed.{left_out}",
        )

    def _of_an_object(self, document: dict[str, Any]) -> Reading:
        if not all(_is_among(_at(document, name), wanted) for name, wanted in self.where.items()):
            return Reading(summary="None: it does not match.")
        values = ["(missing)" if (each := _at(document, name)) is _MISSING else flat(each) for name in self.fields]
        return Reading([describe_row(self.fields, values)])

    def _filtered(self, table: Table) -> list[Row]:
        tests = [(self._column(table, name), wanted) for name, wanted in self.where.items() if table.rows]
        return [row for row in table.rows if all(_is_among(row[column], wanted) for column, wanted in tests)]

    def _column(self, table: Table, name: str) -> int:
        names = [words_of(column) for column in table.columns]
        if words_of(name) not in names:
            raise SourceError(f"{self.path} has no field {name!r}, only {', '.join(table.columns[:20])}")
        return names.index(words_of(name))


def _is_among(value: object, wanted: Value | list[Value]) -> bool:
    return plain(value) in map(plain, wanted if isinstance(wanted, list) else [wanted])


def _at(document: Any, dotted: str) -> Any:
    for name in dotted.split("."):
        keys = {words_of(str(key)): key for key in document} if isinstance(document, dict) else {}
        document = document[keys[words_of(name)]] if words_of(name) in keys else _MISSING
    return document
