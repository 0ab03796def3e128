"""Where a fact lives: in the user's databases and files, or in our notes, ledger, memories and transcripts."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.index.by_words import index_backlog
from capsulekit.shadow.survey import Places
from capsulekit.shadow.user_stores import NEWEST, Store, file_store
from capsulekit.sources.file import tail_of
from capsulekit.sources.obligations import Row
from capsulekit.sources.sql import describe_row
from capsulekit.sources.tables import table_in
from capsulekit.store import actions, messages, notes, passages
from capsulekit.text.likeness import ALIKE, likeness
from capsulekit.text.lines import flatten
from capsulekit.text.prose import content_words
from capsulekit.text.redact import redact
from capsulekit.text.terms import identifiers_in, terms_in

_SECONDS = 10
_TAIL_BYTES = 2**22


class Fact:
    """A text holds the fact if it has all of its identifiers; for a fact with none, most of its words."""

    def __init__(self, text: str) -> None:
        if len(text) > 1000 or not terms_in(text):
            raise BadInput('say what was lost in up to 1,000 characters, such as "ticket 4471 was already answered".')
        self.text = flatten(redact(text))
        named = [name.lower() for name in identifiers_in(self.text, with_parts=False).values()]
        self.identifiers = named or re.findall(r"(?<=[a-z#] )\d+\b|(?<=#)\d+", self.text.lower())[:1]
        left_out = "|".join(map(re.escape, (*self.identifiers, "already", "still")))  # those two are of the telling
        self._statement = re.sub(rf"(?i)(?<!\w)(?:{left_out})(?!\w)", "", self.text)
        self._terms = len(set(terms_in(self._statement)))
        # A text that holds the fact has at least one of these.
        self.needles = self.identifiers[:1] or [word[:6] for word in sorted(content_words(self.text), key=len)[-4:]]

    def is_vague_for(self, best: "Sighting") -> bool:
        """With no id or name, a few common words are found in much that has nothing to do with it."""
        names = re.findall(r"\b[A-Z]\w+", self.text)
        has_a_name = any(re.search(rf"[^.!?\s] ?\b{re.escape(name)}\b", f"{self.text}. {best.text}") for name in names)
        return not (self.identifiers or has_a_name) and (self._terms < 3 or best.fit < 0.75)

    def share(self, text: str) -> float:
        return likeness(self._statement, text) if self._terms else 1

    def may_be_in(self, text: str) -> bool:
        return any(map(text.lower().__contains__, self.needles))

    def fit(self, text: str, around: str = "") -> float:
        """Zero if the text does not hold it. `around` is what its place is called."""
        whole = (rf"(?<![a-z\d])(?<!\d[.:]){re.escape(each)}(?![a-z\d])" for each in self.identifiers)
        if not all(re.search(pattern, text.lower()) for pattern in whole):
            return 0
        share = self.share(f"{text} {around}")
        if self.identifiers:
            return 0.3 + share if share or len(self.identifiers[0]) > 2 else 0
        return share if share >= ALIKE and self.share(text) >= ALIKE / 2 else 0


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
    found = [*_in_our_records(context, fact), *_in_tables(places, fact, deadline), *_in_files(places, fact, deadline)]
    best = {each.location: each for each in sorted(found, key=lambda each: (each.fit, each.at)) if each.fit}
    return sorted(best.values(), key=lambda each: -each.fit - (0.2 + each.store.risk() if each.store else 0))


def _in_tables(places: Places, fact: Fact, deadline: float) -> Iterator[Sighting]:
    is_short = fact.identifiers and len(fact.identifiers[0]) < 3
    for table in places.tables(deadline, seconds_for_a_query=3):
        with places.skipping(table.location):
            if rows := table.rows_with([f" {fact.identifiers[0]} "] if is_short else fact.needles):
                yield from _in_rows(table.store(), rows, fact)


def _in_rows(store: Store, rows: list[Row], fact: Fact) -> Iterator[Sighting]:
    for row in rows:
        text = describe_row(store.columns, row)
        is_its_key = any(str(value).lower() in fact.identifiers for value in row[:2])
        if fit := fact.fit(text, store.table or store.place):
            yield Sighting(store.location, "store", text, fit + 0.2 * is_its_key, store.changed_at, store, row)


def _in_files(places: Places, fact: Fact, deadline: float) -> Iterator[Sighting]:
    files = {*places.files, *(file for folder in places.queue_of for file in places.folders.get(folder, ()))}
    for file in places.in_time(sorted(files, key=lambda file: -file.changed_at), deadline, "these are the oldest"):
        name, path = places.name(file.path), Path(file.path)
        with places.skipping(name):
            content, _ = tail_of(path, _TAIL_BYTES)
            if not fact.may_be_in(named := f"{path.name}\n{content}"):
                continue
            if queue := places.queue_of.get(file.folder):
                row = (path.name, "open" if path.parent == queue.path else "done")
                fit = fact.fit(named[:5000], path.parent.name)
                yield Sighting(queue.location, "store", name, fit, file.changed_at, queue, row)
            else:
                yield from _in_file(file_store(name, path), path, content, fact)


def _in_file(store: Store, path: Path, content: str, fact: Fact) -> list[Sighting]:
    rows = [row for row in table_in(path).rows if fact.may_be_in(str(row))] if store.kind == "records" else []
    return list(_in_rows(store, rows[-NEWEST:], fact)) or [
        Sighting(store.location, "store", line, fact.fit(line[:2000]), store.changed_at, store)
        for line in list(filter(fact.may_be_in, content.splitlines()))[-NEWEST:]
    ]


def _in_our_records(context: Context, fact: Fact) -> Iterator[Sighting]:
    db = context.db
    for needle in fact.needles:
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
        location, kind = (line.ref, "transcript") if line else ("memories", "memory")
        yield Sighting(location, kind, text, 0.9 * fact.fit(text), row.at, session=line.transcript if line else None)
