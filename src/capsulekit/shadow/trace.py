"""Why a fact did not survive: where it lived, which encoder should have carried it, and what became of it there."""

import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput
from capsulekit.index.by_words import index_backlog
from capsulekit.shadow import incidents
from capsulekit.shadow.coverage import encoder_of, sections_reading
from capsulekit.shadow.results import Cause, Found, Trace
from capsulekit.shadow.survey import Places
from capsulekit.shadow.user_stores import NEWEST, Store, file_store, mentions
from capsulekit.sources.file import tail_of
from capsulekit.sources.obligations import Row
from capsulekit.sources.sql import describe_row
from capsulekit.sources.tables import table_in
from capsulekit.store import actions, digests, messages, notes, passages, transcripts, wakes
from capsulekit.system.clock import NEVER, stamp
from capsulekit.system.dates import moment_of
from capsulekit.text.likeness import ALIKE, likeness
from capsulekit.text.lines import flatten, one_line
from capsulekit.text.prose import content_words
from capsulekit.text.redact import redact
from capsulekit.text.terms import identifiers_in, terms_in
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

_SECONDS = 10
_TAIL_BYTES = 2**22
Verdict = tuple[Cause, str, str]  # the cause, the same in words, and the advice; none if a new section is the cure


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


class Woken(NamedTuple):
    name: str
    at: float
    deliveries: list[Delivery]


def trace(context: Context, text: str, at: str | None, *, fix: bool) -> Trace:
    fact, woken, places = Fact(text), _woken(context, at), Places(context)
    seen = sightings(context, places, fact)
    found = [Found(each.location, one_line(each.text, 200)) for each in seen[:10]]
    best = seen[0] if seen else None
    inquiry = _Inquiry(context, fact, best, woken)
    traced = partial(Trace, found=found, wake=woken.name, position=None, not_surveyed=places.not_surveyed)
    if arrival := inquiry.arrival():
        titles = [each.title for each in woken.deliveries if each.has_space]
        number = titles.index(arrival.title) + 1
        place = f"section {number} of {len(titles)}, {arrival.title!r}, in the {arrival.part} part"
        advice = "If it was overlooked, move its part earlier in [boot] order, or put the action behind `capsule once`."
        return traced("delivered", encoder=encoder_of(arrival), fix=advice, why=f"It was in {place}.", position=place)
    if best is None:
        once, note = context.command("once"), context.command("note", "done")
        advice = f'Record such a fact as it happens: `{once} KEY -- COMMAND` or `{note} "TEXT"`.'
        why = "No place that was searched has those words; if it is stored, try its id."
        return traced("not_recorded", encoder="deliberate", fix=advice, why=why)
    if best.store is None:
        cause, why, advice = inquiry.of_our_records(best)
        return traced(cause, encoder="automated" if best.kind == "memory" else "deliberate", fix=advice, why=why)
    if fact.is_vague_for(best):
        why = "It cannot be told: the places below share some of its words, and may have nothing to do with it."
        return traced("unclear", encoder=None, fix="Trace it again with an id, a name or its exact words.", why=why)
    cause, why, advice = inquiry.of_a_store(best.location)
    section = None if advice else incidents.section_for(best.store, best.row)
    is_fixed = fix and section is not None and incidents.add_section(context, section)
    if fix:
        incidents.save(context, best.store, best.row, fact.text, cause)
    advice = redact(section_toml(**section)) if section else advice
    return traced(cause, encoder="automated", fix=advice, why=why, fixed=is_fixed, fixable=section is not None)


def _woken(context: Context, at: str | None) -> Woken:
    """The wake at that time or loop; else the last one; else, if there never was one, the next."""
    if at is not None and at.isdecimal() and len(at) < 9:
        rows = wakes.latest(context.db, context.agent, 1, loop=int(at))
    else:
        rows = wakes.latest(context.db, context.agent, 1, until=NEVER if at is None else moment_of(at) + 1)
    if rows:
        deliveries = msgspec.json.decode(rows[0].deliveries, type=list[Delivery])
        return Woken(f"loop {rows[0].loop}, {stamp(rows[0].woken_at)}", rows[0].woken_at, deliveries)
    if at is not None:
        advice = f"the last {wakes.KEPT} are kept. Give a later time or loop."
        raise BadInput(f"no wake is on record at or before {at[:40]}; {advice}")
    return Woken("the next one, since none is on record", time.time(), rehearse(context))


class _Inquiry:
    """Holds a fact, and the best place that has it, against one wake."""

    def __init__(self, context: Context, fact: Fact, best: Sighting | None, woken: Woken) -> None:
        self._context, self._fact, self._woken = context, fact, woken
        store, row = (best.store, best.row) if best else (None, None)
        self._own = sections_reading(context, store, woken.deliveries) if store else []
        self._marks = store.marks([row])[0] if store and row else None

    def arrival(self) -> Delivery | None:
        return next((each for each in self._woken.deliveries if not each.failure and self._is_in(each)), None)

    def of_a_store(self, location: str) -> Verdict:
        if not self._own:
            return "never_read", f"No section read {location}.", ""
        for delivery in self._own:
            if not delivery.failure and (verdict := self._of_a_section(delivery)):
                return verdict
        if failed := next((each for each in self._own if each.failure), None):
            advice = f"Repair that source; `{self._context.command('check')}` tells whether it works now."
            return "source_failed", f"{failed.title!r} reads it, but failed: {failed.failure}.", advice
        first = self._own[0]
        return "filtered_out", f"{first.title!r} reads {location}, but only {one_line(first.window, 200)}.", ""

    def of_our_records(self, best: Sighting) -> Verdict:
        context, command = self._context, self._context.command
        if best.kind == "memory":
            section = section_toml(title="Worth remembering", source="memories")
            return "never_read", "It is a memory, and wake does not search those.", section
        if best.kind == "transcript":
            session = transcripts.named(context.db, best.session or "")
            if not session or not digests.latest(context.db, context.agent, 1, session.session):
                advice = f"Run `{command('connect')} CLIENT`, or `{command('handoff', '--transcript')} FILE`."
                return "never_read", "It is only in a transcript that no handoff was made from.", advice
        if best.at > self._woken.at:
            return "stale", "It was recorded after that wake.", "Wake again before acting."
        ours = [
            each
            for each in self._woken.deliveries
            if encoder_of(each) == "deliberate" or any(read.startswith("notes:") for read in each.reads)
        ]
        if any(each.failure for each in ours):
            return "source_failed", "The store could not be read in that wake.", f"Run `{command('doctor')}`."
        shortened = {each.title for each in ours if each.total > len(each.shown)}
        in_full = [line for each in rehearse(context, only="") if each.title in shortened for line in each.shown]
        advice = f'Note it as `{command("note", "rule")} "TEXT"` if every instance must know it.'
        if any(map(self._fact.fit, [*(line for each in ours for line in each.cut), *in_full])):
            return "cut_by_budget", "It was among the lines that wake only counted.", advice
        why = "The note had faded or been replaced." if best.kind == "note" else "The handoff carries no such lines."
        return "filtered_out", why, advice

    def _of_a_section(self, delivery: Delivery) -> Verdict | None:
        title, shown, is_a_tail = repr(delivery.title), len(delivery.shown), delivery.source == "file"
        look = self._context.command("wake", "--section", delivery.title)
        later = f"Wake again before acting, or read the section with `{look}`."
        if any(map(self._is_about, delivery.shown)):
            return "stale", f"{title} showed it as it was then; it changed after that wake.", later
        lines = (self._lines_today(delivery) or [])[:: -1 if is_a_tail else 1]
        place = next((number for number, line in enumerate(lines) if self._is_about(line)), None)
        was_counted = place is not None and shown <= place < delivery.total and not is_a_tail
        if was_counted or any(map(self._is_about, delivery.cut)):
            counted = f"left it among the {delivery.total - shown:,} only counted"
            if delivery.over_budget and (place is None or place < shown + delivery.over_budget):
                advice = "Shorten other sections, or raise [budget]."
                return "cut_by_budget", f"{title} read it. The budget {counted}.", advice
            return "cut_by_budget", f"{title} read it. Its limit {counted}.", ""
        if place is None or (is_a_tail and place >= (delivery.limit or 0)):
            return None
        doubt = ", unless it was among those only counted" if delivery.total > shown else ""
        return "stale", f"{title} would show it now, so it came after that wake{doubt}.", later

    def _is_in(self, delivery: Delivery) -> bool:
        """A line that only names the ticket is not the fact, unless it is from its store and still reads the same."""
        fact, title = self._fact, delivery.title
        if delivery not in self._own:
            is_a_key = delivery.part == "actions" and fact.identifiers
            holding = (line for line in delivery.shown if fact.fit(line, title))
            return any(is_a_key or fact.share(f"{line} {title}") > 0.5 for line in holding)
        about = tuple(line.removesuffix("…") for line in delivery.shown if self._is_about(line))
        today = self._lines_today(delivery) if about and delivery.source in ("sql", "records") else None
        return bool(about) if today is None else any(line.startswith(about) for line in today)

    def _is_about(self, line: str) -> bool:
        if self._marks is None:
            return bool(self._fact.fit(line))
        return bool(self._fact.identifiers and self._fact.fit(line)) or mentions(line.lower(), self._marks)

    def _lines_today(self, delivery: Delivery) -> list[str] | None:
        """Of the same section, with no limit. None if it has been changed or removed since."""
        for today in rehearse(self._context, only=delivery.title):
            if (today.title, today.identity) == (delivery.title, delivery.identity) and not today.failure:
                return today.shown
        return None
