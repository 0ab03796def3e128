"""A place where state lives, and how much harm it does to forget it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from capsulekit.errors import BrokenRecord
from capsulekit.sources.obligations import TIME_WORDS, Obligation, Row, has_word, plain
from capsulekit.system.clock import DAY, ago
from capsulekit.system.dates import moment
from capsulekit.text.lines import count

Marks = frozenset[str]  # values by which one row can be recognised in a text

_PEOPLE = (
    r"e?mail|phone|customer|client|contact|sender|recipient|requester|patient|guest|tenant|member|applicant|from|to"
    r"|name|user|owner|author|who"
)
_MONEY = r"amount|price|total|cost|balance|invoice|payment|refund|cents?|eur|usd|fee|charge|payout|order|bill"
_WORK = (
    r"request|ticket|inquir(?:y|ie)|enquir(?:y|ie)|order|task|job|todo|queue|inbox|outbox|message|booking|claim|case|approval"
    r"|reminder|lead|pending|follow_?up|callback|state|status|progress|handoff|backlog|repl(?:y|ie)"
)
_INERT_FOLDERS = r"fixture|sample|example|template|test|testdata|mock|seed|tmp|doc|locale|i18n|demo"
_INERT = (
    r"cached?|migration|schema|metric|telemetry|stat|archived?|backup|bak|old|legacy|fixture|lookup|embedding|snapshot"
)
_MARK_LENGTH = 40
_HALF_LIFE = 10 * DAY


@dataclass
class Store:
    location: str
    kind: Literal["table", "records", "text", "queue"]
    place: str  # the file, folder or URL, as a section would name it
    path: Path | None
    changed_at: float
    table: str | None = None
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()  # a sample, the oldest first
    obligation: Obligation | None = None
    open_count: int = 0
    is_estimate: bool = False
    is_prose: bool = False  # a document, whatever lists it has
    section: dict[str, str | int] = field(default_factory=dict)  # one that would watch it

    def marks(self, which: str) -> list[Marks]:
        """Of the sample's "open" or "closed" rows, or "any"; the newest last."""
        return [self.marks_of(row) for row in self.rows if which == "any" or self.is_open(row) == (which == "open")]

    def marks_of(self, row: Row) -> Marks:
        return frozenset(filter(None, (_mark(self.columns[n], row[n]) for n in self._telling)))

    @cached_property
    def _telling(self) -> list[int]:
        """The columns in which no two rows are alike."""
        varied = (
            n
            for n in range(len(self.columns))
            if len({plain(row[n])[:_MARK_LENGTH] for row in self.rows}) == len(self.rows)
        )
        return [n for n in varied if not self.obligation or n != self.obligation.column]

    def is_open(self, row: Row) -> bool:
        return self.obligation is not None and self.obligation.is_open(row)

    def state(self, now: float) -> str:
        return ", ".join(filter(None, (self.backlog(), f"changed {ago(self.changed_at, now)}")))

    def backlog(self) -> str:
        nouns = {"table": ("open row",), "queue": ("open file",)}.get(self.kind, ("open entry", "open entries"))
        amount = count(self.open_count, *nouns) if self.open_count else ""
        return f"at least {amount}" if amount and self.is_estimate else amount

    def mistake(self) -> str:
        if not self.open_count:
            return "The next instance may act on an old idea of it."
        if self._concerns(_MONEY):
            return "The next instance may pay, charge or answer one twice, or leave one waiting."
        if self._concerns(_PEOPLE):
            return "The next instance may answer someone twice, or leave them waiting."
        return "The next instance may redo a finished one, or drop an open one."

    def risk(self, now: float) -> float:
        """From 0 to 1, if no encoder sees it. Open work that nobody has touched for months is hardly work."""
        idle = max(now - self.changed_at, 0)
        fresh = 0.5 ** (idle / _HALF_LIFE)
        alive = 0.55 + 0.45 * 0.5 ** (idle / (6 * _HALF_LIFE))
        name = f"{self.place if self.path else ''} {self.table or ''}"
        stakes = self._stakes(self.table or name)
        if not self.open_count:
            stakes /= 2
            fresh = fresh * 0.6 if self.rows or self.kind == "text" else 0
        risk = float((0.58 * self._pending() + stakes) * alive + 0.18 * fresh)
        is_inert = has_word(name, _INERT) or (self.path and has_word(str(Path(self.place).parent), _INERT_FOLDERS))
        return risk * 0.3 if is_inert or self.is_prose else risk

    def _pending(self) -> float:
        """How sure it is that work waits here."""
        if not self.obligation:
            return 0
        if not self.open_count:
            return self.obligation.confidence * 0.1
        has_closed_rows = any(not self.is_open(row) for row in self.rows)
        return self.obligation.confidence * (1 if has_closed_rows else 0.92)

    def _stakes(self, name: str) -> float:
        signs = ((0.09, self._concerns(_PEOPLE)), (0.07, self._concerns(_MONEY)), (0.08, has_word(name, _WORK)))
        return sum(weight for weight, is_present in signs if is_present)

    def _concerns(self, words: str) -> bool:
        has_address = words == _PEOPLE and any("@" in str(value) for row in self.rows[-5:] for value in row)
        return has_address or any(
            has_word(name, words) for name in (*self.columns, self.table or Path(self.place).stem)
        )


def last_change(columns: Sequence[str], rows: Sequence[Row], file_changed_at: float) -> float:
    """A file changes with its busiest table, so a table's own times say more, where it has some."""
    times = []
    for number, name in enumerate(columns):
        if (
            rows
            and plain(rows[-1][number])
            and has_word(name, f"{TIME_WORDS}|timestamp|created|updated|modified|received")
            and not has_word(name, "birth|born")
        ):
            for row in rows[-50:]:
                try:
                    times.append(
                        moment(row[number] if isinstance(row[number], int | float) else str(row[number] or ""))
                    )
                except BrokenRecord:
                    break
    return min(max((time for time in times if time and time > 1e8), default=file_changed_at), file_changed_at)


def mentions(text: str, marks: Marks) -> bool:
    """`text` is in lower case."""
    whole = (
        rf"(?<!\w){re.escape(mark)}" + (r"(?!\w)" if len(mark) < _MARK_LENGTH - 1 else "")
        for mark in marks
        if mark in text
    )
    return any(re.search(pattern, text) for pattern in whole)


def _mark(column: str, value: object) -> str:
    """A short number alone could be anything, so it counts only behind its column's name."""
    text = " ".join(plain(value).split())[:_MARK_LENGTH].strip()
    return "" if isinstance(value, bytes) or not text else text if len(text) > 2 else f"{column.lower()}={text}"
