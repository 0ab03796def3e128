"""A place where state lives, and how much harm it does to forget it. Files and queue folders as such places."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from capsulekit.errors import BrokenRecord, SourceError
from capsulekit.sources import tables
from capsulekit.sources.folder import files_by_age
from capsulekit.sources.obligations import CLOSED_WORDS, TIME_WORDS, Obligation, Row, has_word, plain
from capsulekit.system.clock import DAY, ago
from capsulekit.system.dates import moment
from capsulekit.text.lines import count
from capsulekit.text.redact import redact

Marks = frozenset[str]  # values by which one row can be recognised in a text
SectionKeys = dict[str, str | int]

OLDEST, NEWEST = 100, 300  # the rows of a sample
WORK = (
    r"state|status|to_?do|task|queue|pending|inbox|outbox|handoff|backlog|follow_?up|progress|request|ticket|order"
    r"|job|booking|claim|approval|reminder"
)
QUEUE = (
    r"(?:in|out)_?box|queued?|pending|spool|to_?do|to_\w+|incoming|outgoing|un\w+ed|unsent|waiting|awaiting|new"
    r"|drafts?|retry|backlog"
)
AFTER_A_QUEUE = rf"{CLOSED_WORDS}|archived?|cur"
_PEOPLE = (
    r"e?mail|phone|customer|client|contact|sender|recipient|requester|patient|guest|tenant|member|applicant|from|to"
    r"|name|user|owner|author|who"
)
_MONEY = r"amount|price|total|cost|balance|invoice|payment|refund|cents?|eur|usd|fee|charge|payout|order|bill"
_INERT_FOLDERS = r"fixture|sample|example|template|test|testdata|mock|seed|tmp|doc|locale|i18n|demo"
_INERT = (
    r"cached?|migration|schema|metric|telemetry|stat|archived?|backup|bak|old|legacy|fixture|lookup|embedding|snapshot"
)
_OPEN_WORK, _EACH_STAKE, _RECENT_CHANGE = 0.58, 0.08, 0.18  # what each adds to a risk; there are three stakes
_MARK_LENGTH = 40
_HALF_LIFE = 10 * DAY


class Store(NamedTuple):
    kind: Literal["table", "records", "text", "queue"]
    place: str  # the file, folder or URL, as a section would name it
    path: Path | None
    changed_at: float
    section: SectionKeys  # one that would watch it
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()  # a sample, the oldest first
    obligation: Obligation | None = None
    open_count: int = 0
    table: str | None = None
    is_estimate: bool = False
    is_prose: bool = False  # a document, whatever lists it has

    @property
    def location(self) -> str:
        return redact(self.place if self.table is None else f"{self.place}:{self.table}")

    def is_open(self, row: Row) -> bool:
        return self.obligation is not None and self.obligation.is_open(row)

    def rows_that_are(self, which: str) -> list[Row]:
        """Of the sample: "open", "closed" or "any"."""
        return [row for row in self.rows if which == "any" or self.is_open(row) == (which == "open")]

    def marks(self, rows: Sequence[Row]) -> list[Marks]:
        """Each row's values in the columns where no two rows are alike."""
        telling = [
            n
            for n in range(len(self.columns))
            if len({plain(row[n])[:_MARK_LENGTH] for row in self.rows}) == len(self.rows)
            if not self.obligation or n != self.obligation.column
        ]
        return [frozenset(filter(None, (_mark(self.columns[n], row[n]) for n in telling))) for row in rows]

    def named_in(self, text: str, rows: Sequence[Row]) -> int:
        return sum(mentions(text, marks) for marks in self.marks(rows))

    def state(self) -> str:
        return ", ".join(filter(None, (self.backlog(), f"changed {ago(self.changed_at, time.time())}")))

    def backlog(self) -> str:
        nouns = {"table": ("open row",), "queue": ("open file",)}.get(self.kind, ("open entry", "open entries"))
        return f"{'at least ' * self.is_estimate}{count(self.open_count, *nouns)}" if self.open_count else ""

    def risk(self) -> float:
        """From 0 to 1, if no encoder sees it. Open work that nobody has touched for months is hardly work."""
        half_lives = max(time.time() - self.changed_at, 0) / _HALF_LIFE
        fresh, alive = 2**-half_lives, (1 + 2 ** (-half_lives / 6)) / 2
        name = f"{self.place if self.path else ''} {self.table or ''}"
        names = " ".join((*self.columns, self.table or Path(self.place).stem))
        has_people = has_word(names, _PEOPLE) or "@" in str(self.rows[-5:])
        stakes = _EACH_STAKE * (has_people + has_word(names, _MONEY) + has_word(self.table or name, WORK))
        work = _OPEN_WORK * self.obligation.confidence if self.obligation else 0
        if not self.open_count:  # what was dealt with may still be done again
            work, stakes, fresh = work / 10, stakes / 2, fresh * 0.6 if self.rows or self.kind == "text" else 0
        risk = (work + stakes) * alive + _RECENT_CHANGE * fresh
        is_inert = has_word(name, _INERT) or (self.path and has_word(str(Path(self.place).parent), _INERT_FOLDERS))
        return float(risk * 0.3 if is_inert or self.is_prose else risk)


def file_store(place: str, path: Path) -> Store:
    changed_at, is_log = path.stat().st_mtime, path.suffix.lower() not in tables.SUFFIXES
    is_prose = path.suffix.lower() in (".md", ".markdown", ".txt")
    table = tables.Table([], []) if is_log else tables.table_in(path)
    obligation = table.obligation()
    section: SectionKeys = {"title": title_for(path.name, obligation), "source": "records", "path": place}
    if is_log or (is_prose and not obligation):
        return Store("text", place, path, changed_at, section | {"source": "file"})
    rows = table.rows[:OLDEST] + table.rows[OLDEST:][-NEWEST:]
    store = Store(
        "records", place, path, last_change(table.columns, rows, changed_at), section, table.columns, rows, obligation
    )
    is_prose = is_prose and not _is_a_list(path, len(table.rows))
    return store._replace(open_count=sum(map(store.is_open, table.rows)), is_prose=is_prose)


def queue_store(place: str, folder: Path) -> Store:
    """Every file in it waits; those in a folder such as "done" beside or inside it are closed."""
    near = sorted(each for parent in (folder, folder.parent) for each in parent.iterdir() if each.is_dir())
    done = next((each for each in near if re.fullmatch(AFTER_A_QUEUE, each.name.lower())), None)
    waiting, left = files_by_age(folder), files_by_age(done)[-OLDEST:] if done else []
    if not waiting and not left:
        raise SourceError("it holds only hidden files")
    rows = [(name, "done") for _, name in left] + [(name, "open") for _, name in waiting[:NEWEST]]
    section: SectionKeys = {"title": f"Waiting in {place}"[:200], "source": "folder", "path": place}
    if done:
        section["done"] = str((Path(place) if done.parent == folder else Path(place).parent) / done.name)
    obligation = Obligation(1, frozenset({"open"}), False, 0.95 if done or has_word(folder.name, QUEUE) else 0.6)
    changed_at, _ = max(waiting + left)
    return Store("queue", place, folder, changed_at, section, ("file", "status"), rows, obligation, len(waiting))


def title_for(name: str, obligation: Obligation | None) -> str:
    return (f"{name}: open and latest closed" if obligation else f"Latest in {name}")[:200]


def last_change(columns: Sequence[str], rows: Sequence[Row], file_changed_at: float) -> float:
    """A file changes with its busiest table, so a table's own times say more, where it has some."""
    times = []
    for number, name in enumerate(columns):
        is_dated = has_word(name, f"{TIME_WORDS}|timestamp|created|updated|modified|received")
        if is_dated and not has_word(name, "birth|born") and rows and plain(rows[-1][number]):
            with suppress(BrokenRecord):  # it is no time after all
                for value in (row[number] for row in rows[-50:]):
                    times.append(moment(value if isinstance(value, int | float) else str(value or "")) or 0)
    return min(max((each for each in times if each > 1e8), default=file_changed_at), file_changed_at)


def mentions(text: str, marks: Marks) -> bool:
    """`text` is in lower case. A mark that was cut may end within a word."""
    endings = {mark: r"(?!\w)" if len(mark) < _MARK_LENGTH - 1 else "" for mark in marks if mark in text}
    return any(re.search(rf"(?<!\w){re.escape(mark)}{ending}", text) for mark, ending in endings.items())


def _mark(column: str, value: object) -> str:
    """A short number alone could be anything, so it counts only behind its column's name."""
    text = " ".join(plain(value).split())[:_MARK_LENGTH].strip()
    return "" if isinstance(value, bytes) or not text else text if len(text) > 2 else f"{column.lower()}={text}"


def _is_a_list(path: Path, entries: int) -> bool:
    """A plan, a guide or an essay may have tick boxes too, among much else."""
    lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip() and line[0] != "#"]
    return has_word(path.stem, WORK) or entries >= 0.6 * len(lines)
