"""Why a fact did not survive: where it lived, which encoder should have carried it, and what became of it there."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput
from capsulekit.shadow import incidents
from capsulekit.shadow.coverage import DELIBERATE_PARTS, readers
from capsulekit.shadow.fact_search import Fact, Sighting, sightings
from capsulekit.shadow.survey import NotSurveyed, Places
from capsulekit.shadow.user_stores import mentions
from capsulekit.store import digests, transcripts, wakes
from capsulekit.system.clock import NEVER, stamp
from capsulekit.system.dates import moment_of
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

Cause = Literal[
    "never_read", "filtered_out", "cut_by_budget", "source_failed", "stale", "not_recorded", "delivered", "unclear"
]


@dataclass(frozen=True)
class Found:
    location: str
    text: str


@dataclass(frozen=True)
class Trace:
    cause: Cause
    found: list[Found]
    encoder: str | None  # automated or deliberate
    fix: str
    why: str
    wake: str  # which wake was judged
    position: str | None  # for a fact that was delivered, its place in the boot order
    not_surveyed: list[NotSurveyed]
    fixed: bool = False
    fixable: bool = False  # `fix` is a section that tracing with `fix` would add


class Woken(NamedTuple):
    name: str
    at: float
    deliveries: list[Delivery]


def trace(context: Context, text: str, at: str | None, *, fix: bool) -> Trace:
    fact, woken, places = Fact(text), _woken(context, at), Places(context)
    seen = sightings(context, places, fact)
    found = [Found(each.location, one_line(each.text, 200)) for each in seen[:10]]
    best = seen[0] if seen else None
    verdict = partial(Trace, found=found, wake=woken.name, position=None, not_surveyed=places.not_surveyed)
    if arrival := _arrival(context, fact, best, woken):
        titles = [each.title for each in woken.deliveries if each.has_space]
        position = (
            f"section {titles.index(arrival.title) + 1} of {len(titles)}, {arrival.title!r}, in the {arrival.part} part"
        )
        advice = "If it was overlooked, move its part earlier in [boot] order, or put the action behind `capsule once`."
        return verdict(
            "delivered", encoder=_encoder(arrival.part), fix=advice, why=f"It was in {position}.", position=position
        )
    if best is None:
        once, note = context.command("once"), context.command("note", "done")
        advice = f'Record such a fact as it happens: `{once} KEY -- COMMAND` or `{note} "TEXT"`.'
        return verdict(
            "not_recorded",
            encoder="deliberate",
            fix=advice,
            why="No place that was searched has those words; if it is stored, try its id.",
        )
    if best.store and fact.is_vague_for(best):
        why = "It cannot be told: the places below share some of its words, and may have nothing to do with it."
        return verdict("unclear", encoder=None, fix="Trace it again with an id, a name or its exact words.", why=why)
    cause, why, advice = (_of_a_store if best.store else _of_our_records)(context, fact, best, woken)
    section = incidents.section_for(context, best) if best.store and not advice else None
    return verdict(
        cause,
        encoder="automated" if best.store or best.kind == "memory" else "deliberate",
        fix=redact(section_toml(**section)) if section else advice,
        why=why,
        fixable=section is not None,
        fixed=fix and incidents.close(context, best, section, fact.text, cause),
    )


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
        raise BadInput(
            f"no wake is on record at or before {at[:40]}; the last {wakes.KEPT} are kept. Give a later time or loop."
        )
    return Woken("the next one, since none is on record", time.time(), rehearse(context))


def _encoder(part: str) -> str:
    return "deliberate" if part in DELIBERATE_PARTS else "automated"


def _is_about(line: str, fact: Fact, sighting: Sighting | None) -> bool:
    if fact.fit(line) and (fact.identifiers or sighting is None or sighting.row is None):
        return True
    store, row = (sighting.store, sighting.row) if sighting else (None, None)
    return store is not None and row is not None and mentions(line.lower(), store.marks_of(row))


def _arrival(context: Context, fact: Fact, best: Sighting | None, woken: Woken) -> Delivery | None:
    """A line that only names the ticket is not the fact.

    From the fact's own store it is, if it still reads the same.
    """
    own = (
        readers(context.paths.project, best.store.place, best.store.table, woken.deliveries)
        if best and best.store
        else []
    )
    for delivery in woken.deliveries:
        for line in delivery.shown if not delivery.failure else ():
            if delivery in own:
                if _is_about(line, fact, best) and _is_unchanged(context, delivery, line):
                    return delivery
            elif fact.fit(line, delivery.title) and (
                fact.share(f"{line} {delivery.title}") > 0.5 or (delivery.part == "actions" and fact.identifiers)
            ):
                return delivery
    return None


def _now_in_full(context: Context, delivery: Delivery) -> Delivery | None:
    """The same section today, with no limit. None if it has been changed or removed since."""
    for today in rehearse(context, only=delivery.title):
        if (today.title, today.identity) == (delivery.title, delivery.identity) and not today.failure:
            return today
    return None


def _is_unchanged(context: Context, delivery: Delivery, line: str) -> bool:
    today = _now_in_full(context, delivery) if delivery.source in ("sql", "records") else None
    return today is None or any(each.startswith(line.removesuffix("…")) for each in today.shown)


def _of_a_store(context: Context, fact: Fact, best: Sighting, woken: Woken) -> tuple[Cause, str, str]:
    """The cause, in words too, and the advice; none if a new section is the cure."""
    assert best.store
    own = readers(context.paths.project, best.store.place, best.store.table, woken.deliveries)
    if not own:
        return "never_read", f"No section read {best.location}.", ""
    working = [each for each in own if not each.failure]
    for delivery in working:
        title, today = repr(delivery.title), _now_in_full(context, delivery)
        lines = today.shown[::-1] if today and delivery.source == "file" else today.shown if today else []
        place = next((number for number, line in enumerate(lines) if _is_about(line, fact, best)), None)
        later = (
            "Wake again before acting, or read the section with "
            f"`{context.command('wake', '--section', delivery.title)}`."
        )
        if any(_is_about(line, fact, best) for line in delivery.shown):
            return "stale", f"{title} showed it as it was then; it changed after that wake.", later
        was_counted = place is not None and len(delivery.shown) <= place < delivery.total
        if any(_is_about(line, fact, best) for line in delivery.cut) or (was_counted and delivery.source != "file"):
            counted = f"left it among the {delivery.total - len(delivery.shown):,} only counted"
            if delivery.over_budget and (place is None or place < len(delivery.shown) + delivery.over_budget):
                return (
                    "cut_by_budget",
                    f"{title} read it. The budget {counted}.",
                    "Shorten other sections, or raise [budget].",
                )
            return "cut_by_budget", f"{title} read it. Its limit {counted}.", ""
        if place is not None and not (delivery.source == "file" and place >= (delivery.limit or 0)):
            doubt = ", unless it was among those only counted" if delivery.total > len(delivery.shown) else ""
            return "stale", f"{title} would show it now, so it came after that wake{doubt}.", later
    if len(working) < len(own):
        failed = next(each for each in own if each.failure)
        return (
            "source_failed",
            f"{failed.title!r} reads it, but failed: {failed.failure}.",
            f"Repair that source; `{context.command('check')}` tells whether it works now.",
        )
    return "filtered_out", f"{own[0].title!r} reads {best.location}, but only {one_line(own[0].window, 200)}.", ""


def _of_our_records(context: Context, fact: Fact, best: Sighting, woken: Woken) -> tuple[Cause, str, str]:
    lasting = f'Note it as `{context.command("note", "rule")} "TEXT"` if every instance must know it.'
    if best.kind == "memory":
        return (
            "never_read",
            "It is a memory, and wake does not search those.",
            section_toml(title="Worth remembering", source="memories"),
        )
    if best.kind == "transcript":
        session = transcripts.named(context.db, best.session or "")
        if not session or not digests.latest(context.db, context.agent, 1, session.session):
            return (
                "never_read",
                "It is only in a transcript that no handoff was made from.",
                f"Run `{context.command('connect')} CLIENT`, or `{context.command('handoff', '--transcript')} FILE`.",
            )
    if best.at > woken.at:
        return "stale", "It was recorded after that wake.", "Wake again before acting."
    ours = [
        each
        for each in woken.deliveries
        if each.part in DELIBERATE_PARTS or any(read.startswith("notes:") for read in each.reads)
    ]
    if any(each.failure for each in ours):
        return "source_failed", "The store could not be read in that wake.", f"Run `{context.command('doctor')}`."
    in_full: Sequence[Delivery] = [
        each
        for each in rehearse(context, only="")
        if each.title in {other.title for other in ours if other.total > len(other.shown)}
    ]
    uncut = [*(line for each in ours for line in each.cut), *(line for each in in_full for line in each.shown)]
    if any(map(fact.fit, uncut)):
        return "cut_by_budget", "It was among the lines that wake only counted.", lasting
    return (
        "filtered_out",
        "The note had faded or been replaced." if best.kind == "note" else "The handoff does not carry such lines.",
        lasting,
    )
