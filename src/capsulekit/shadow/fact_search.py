"""Where a fact lives: in the user's databases and files, or in our notes, ledger, memories and transcripts."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, SourceError
from capsulekit.index.by_words import index_backlog
from capsulekit.shadow import databases, state_files
from capsulekit.shadow.survey import Places, queues_in
from capsulekit.shadow.user_stores import Store
from capsulekit.sources import tables
from capsulekit.sources.obligations import Row
from capsulekit.sources.sql import describe_row, quoted
from capsulekit.store import actions, messages, notes, passages
from capsulekit.text.lines import flatten
from capsulekit.text.prose import content_words
from capsulekit.text.redact import redact
from capsulekit.text.terms import identifiers_in, terms_in

_SECONDS = 10
_ENOUGH_WORDS = 0.6
_TAIL_BYTES = 2**22
_OF_THE_TELLING = frozenset(terms_in("already still"))


class Fact:
    """A text holds the fact if it has all of its identifiers; for a fact with none, most of its words."""

    def __init__(self, text: str) -> None:
        if len(text) > 1000 or not terms_in(text):
            raise BadInput('say what was lost in up to 1,000 characters, such as "ticket 4471 was already answered".')
        self.text = flatten(redact(text))
        named = [name.lower() for name in identifiers_in(self.text, with_parts=False).values()]
        self.identifiers = named or re.findall(r"(?<=[a-z#] )\d+\b|(?<=#)\d+", self.text.lower())[:1]
        self.words = set(terms_in(self.text)) - _OF_THE_TELLING - set(terms_in(" ".join(self.identifiers)))

    def is_vague_for(self, best: "Sighting") -> bool:
        """With no id or name, a few common words are found in much that has nothing to do with it."""
        names = re.findall(r"\b[A-Z]\w+", self.text)
        has_a_name = any(re.search(rf"[^.!?\s] ?\b{re.escape(name)}\b", f"{self.text}. {best.text}") for name in names)
        return not (self.identifiers or has_a_name) and (len(self.words) < 3 or best.fit < 0.75)

    def needles(self) -> list[str]:
        """Strings of which a text that holds the fact has at least one."""
        return self.identifiers[:1] or [word[:6] for word in sorted(content_words(self.text), key=len)[-4:]]

    def share(self, text: str) -> float:
        return len(self.words.intersection(terms_in(text))) / len(self.words) if self.words else 1

    def is_named_in(self, text: str) -> bool:
        lowered = text.lower()
        return all(
            re.search(rf"(?<![a-z\d])(?<!\d[.:]){re.escape(each)}(?![a-z\d])", lowered) for each in self.identifiers
        )

    def fit(self, text: str, around: str = "") -> float:
        """Zero if the text does not hold it. `around` is what its place is called."""
        if not self.is_named_in(text):
            return 0
        share = self.share(f"{text} {around}")
        if self.identifiers:
            return 0.3 + share if share or len(self.identifiers[0]) > 2 else 0
        return share if share >= _ENOUGH_WORDS and self.share(text) >= _ENOUGH_WORDS / 2 else 0


class Sighting(NamedTuple):
    location: str
    kind: str  # store, note, action, memory or transcript
    text: str
    fit: float
    at: float
    store: Store | None = None
    row: Row | None = None
    session: str | None = None


def sightings(context: Context, places: Places, fact: Fact) -> list[Sighting]:
    """The best in each place, the best place first."""
    deadline = time.monotonic() + _SECONDS
    found = [
        *_in_our_records(context, fact),
        *_in_databases(places, fact, deadline),
        *_in_files(places, fact, deadline),
    ]
    best = {
        each.location: each
        for each in sorted((each for each in found if each.fit), key=lambda each: (each.fit, each.at))
    }
    now = time.time()
    return sorted(best.values(), key=lambda each: -each.fit - (0.2 + each.store.risk(now) if each.store else 0))


def _in_databases(places: Places, fact: Fact, deadline: float) -> Iterator[Sighting]:
    for place, path in places.databases.items():
        try:
            with databases.opened(place, path, seconds=3) as database:
                for name, sql in database.table_names():
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    try:
                        yield from _in_table(database, database.describe(name, sql), fact)
                    except (SourceError, TimeoutError) as error:
                        places.skip(database.location(name), error)
        except (SourceError, OSError) as error:
            places.skip(redact(place), error)


def _in_table(database: databases.UserDatabase, table: databases.TableInfo, fact: Fact) -> Iterator[Sighting]:
    whole = " || ' ' || ".join(f"coalesce(CAST({quoted(column)} AS TEXT), '')" for column in table.columns)
    find = "instr" if database.path else "strpos"
    needles = [f" {fact.identifiers[0]} "] if fact.identifiers and len(fact.identifiers[0]) < 3 else fact.needles()
    hits = " + ".join(
        f"CAST({find}(lower(' ' || {whole} || ' '), {databases.literal(needle)}) > 0 AS INTEGER)" for needle in needles
    )
    rows = database.select(table, f"WHERE {hits} >= {(len(needles) + 1) // 2} ORDER BY {table.order} DESC LIMIT 300")
    if rows:
        yield from _in_rows(databases.surveyed(database, table, time.time()), rows, fact)


def _in_rows(store: Store, rows: list[Row], fact: Fact) -> Iterator[Sighting]:
    for row in rows:
        text = describe_row(store.columns, row)
        is_its_key = bool(fact.identifiers) and any(str(value).lower() in fact.identifiers for value in row[:2])
        if fit := fact.fit(text, f"{store.table or store.place}"):
            if is_its_key:
                fit += 0.2
            yield Sighting(store.location, "store", text, fit, store.changed_at, store, row)


def _in_files(places: Places, fact: Fact, deadline: float) -> Iterator[Sighting]:
    stores = queues_in(places)
    queue_of = {str(folder): store for store in stores for folder in state_files.folders_of(store, places.home)}
    files = {*places.files, *(file for folder in queue_of for file in places.folders.get(Path(folder), ()))}
    for number, file in enumerate(sorted(files, key=lambda file: -file.changed_at)):
        if time.monotonic() > deadline:
            places.skip(f"{len(files) - number:,} older files", TimeoutError())
            return
        try:
            yield from _in_file(places, Path(file.path), queue_of.get(str(Path(file.path).parent)), fact)
        except (SourceError, OSError) as error:
            places.skip(places.name(file.path), error)


def _in_file(places: Places, path: Path, queue: Store | None, fact: Fact) -> Iterator[Sighting]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        content = file.read(_TAIL_BYTES).decode(errors="replace")
    lowered, needles = f"{path.name}\n{content}".lower(), fact.needles()
    if not any(needle in lowered for needle in needles):
        return
    if queue:
        row = (path.name, "open" if path.parent == queue.path else "done")
        yield Sighting(
            queue.location,
            "store",
            places.name(path),
            fact.fit(lowered[:5000], str(path.parent.name)),
            path.stat().st_mtime,
            queue,
            row,
        )
        return
    store = state_files.file_store(places.name(path), path)
    rows = tables.table_in(path).rows if store.kind == "records" else []
    in_rows = list(
        _in_rows(store, [row for row in rows if any(needle in str(row).lower() for needle in needles)][-300:], fact)
    )
    lines = [line for line in content.splitlines() if any(needle in line.lower() for needle in needles)][-300:]
    yield from in_rows or (
        Sighting(store.location, "store", line, fact.fit(line[:2000]), store.changed_at, store) for line in lines
    )


def _in_our_records(context: Context, fact: Fact) -> Iterator[Sighting]:
    db = context.db
    for needle in fact.needles():
        for note in notes.containing(db, context.agent, needle):
            text = f"{note.text} {note.why or ''}"
            yield Sighting(f"note {note.id} ({note.kind})", "note", text, fact.fit(text, note.kind), note.written_at)
        for action in actions.containing(db, needle):
            fit = fact.fit(f"{action.key} {action.detail}", action.state)
            yield Sighting(f"ledger:{action.key}", "action", action.key, fit and fit + 0.3, action.changed_at)
    index_backlog(context)
    only = passages.Filter(context.agent)
    terms = dict.fromkeys([*identifiers_in(fact.text, with_parts=False)] or terms_in(fact.text), 1.0)
    rows = passages.with_ids(db, db.best_by_words(terms, *only.sql(), 20), only)
    texts = passages.texts(db, (row.id for row in rows))
    lines = {line.id: line for line in messages.with_ids(db, [row.message_id for row in rows if row.message_id])}
    for row in rows:
        line, text = lines.get(row.message_id or 0), texts[row.id]
        if line:
            yield Sighting(line.ref, "transcript", text, 0.9 * fact.fit(text), row.at, session=line.transcript)
        else:
            yield Sighting("memories", "memory", text, 0.9 * fact.fit(text), row.at)
