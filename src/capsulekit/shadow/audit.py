"""The audit: survey the state, lay out a wake without giving it, and hold one against the other."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from capsulekit.config.context import Context
from capsulekit.config.snippets import section_toml, table_toml
from capsulekit.errors import SourceError
from capsulekit.shadow import in_git, in_notes, in_transcripts
from capsulekit.shadow.coverage import DELIBERATE_PARTS, View, automated, deliberate, shown_text
from capsulekit.shadow.results import Opinion, Shadow, ShadowItem
from capsulekit.shadow.survey import Places, survey
from capsulekit.shadow.user_stores import Store
from capsulekit.text.lines import one_line
from capsulekit.text.prose import content_words
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse
from capsulekit.wake.sections import blind_spots

WORTH_SAYING = 0.25
_MOST_ITEMS = 200
_LEFT_BY_THE_HANDOFF = {"seen": 0.6, "partial": 0.95, "blind": 1}  # the handoff moves on, so it never closes a gap
_COPIED = 0.5


def audit(context: Context, named: Sequence[str] = (), *, record: bool = True) -> Shadow:
    """With `record`, the next wakes name the riskiest blind spots."""
    now, deliveries, places = time.time(), rehearse(context), Places(context, named)
    stores = survey(places, now)
    items = [item_of(store, automated(context.paths.project, store, deliveries), deliveries, now) for store in stores]
    shadow = assembled(context, [*items, *other_items(context, deliveries, places)], places, deliveries)
    if record:
        _save_blind_spots(context, shadow, stores, now)
    return shadow


def _save_blind_spots(context: Context, shadow: Shadow, stores: Sequence[Store], now: float) -> None:
    unwatched = {item.location for item in shadow.items if item.automated == "blind" and item.risk >= WORTH_SAYING}
    riskiest = sorted((store for store in stores if store.location in unwatched), key=lambda store: -store.risk(now))
    blind_spots.save(
        context,
        [
            blind_spots.Unwatched(each.location, redact(each.place), each.table, each.backlog() or each.state(now))
            for each in riskiest[:20]
        ],
    )


def item_of(store: Store, view: View, deliveries: Sequence[Delivery], now: float) -> ShadowItem:
    sight = deliberate(store, deliveries)
    state = store.state(now)
    why = f"{state[0].upper()}{state[1:]}. {view.remark}."
    if view.sight != "seen":
        why += {"blind": "", "partial": " The handoff only touches on it.", "seen": " The handoff has it for now."}[
            sight
        ]
        why += f" {store.mistake()}"
    fix = redact(_fix(store, view.section)) if view.sight != "seen" else ""
    return ShadowItem(
        store.location,
        view.sight,
        sight,
        one_line(why, 600),
        fix,
        store.risk(now) * view.exposure * _LEFT_BY_THE_HANDOFF[sight],
    )


def _fix(store: Store, present: Delivery | None) -> str:
    """A section that reads it already is mended, and gets no twin."""
    if present is None or present.source is None:
        return section_toml(**store.section)
    name = f"the section {present.title!r}"
    if present.failure:
        return f"Repair the source of {name}; `capsule check` says whether it works."
    if present.over_budget:
        return f"Give {name} `weight = 5`, or shorten other sections."
    if present.over_limit and present.source != "file":
        return f"Give {name} `limit = {min(present.total + 5, 60)}`."
    return f"# In place of {name}:\n{section_toml(**store.section | {'title': present.title})}"


def other_items(context: Context, deliveries: Sequence[Delivery], places: Places) -> Iterator[ShadowItem]:
    for name, items in {"transcripts": in_transcripts.items, "notes": in_notes.items, "git": in_git.items}.items():
        try:
            yield from items(context, deliveries)
        except (SourceError, OSError) as error:
            places.skip(name, error)


def assembled(context: Context, items: Iterable[ShadowItem], places: Places, deliveries: Sequence[Delivery]) -> Shadow:
    accepted = context.config.shadow.accepted
    judged = [
        replace(each, risk=0, accepted=accepted[each.location], fix="")
        if each.location in accepted
        else replace(each, risk=round(each.risk, 3), fix=_for_this_agent(context, each.fix))
        for each in items
    ]
    ranked = sorted(judged, key=lambda item: (-item.risk, item.location))
    overlap, order = _overlap(deliveries), list(context.config.boot.order)
    warnings = (
        [
            f"The handoff merely copies the capsule: {overlap:.0%} of it is said there too. Note what no source can "
            "see: reasons, doubts, the next step."
        ]
        if overlap and overlap >= _COPIED
        else []
    )
    return Shadow(
        ranked[:_MOST_ITEMS], len(ranked), places.not_surveyed, opinions_of(deliveries), order, overlap, warnings
    )


def _for_this_agent(context: Context, fix: str) -> str:
    is_shared = context.config.agent.others and fix.startswith("[[section]]")
    return fix + table_toml("", agents=[context.agent]).lstrip() if is_shared else fix


def opinions_of(deliveries: Sequence[Delivery]) -> list[Opinion]:
    return [
        Opinion(
            encoder="deliberate" if each.part in DELIBERATE_PARTS else "automated",
            title=each.title,
            reads=[*each.reads, *each.touched]
            or (["notes and the transcript"] if each.part in DELIBERATE_PARTS else []),
            window=one_line(each.window, 300),
            shown=len(each.shown),
            over_limit=each.over_limit,
            over_budget=each.over_budget,
            failure=each.failure,
        )
        for each in deliveries
        if each.source or each.reads or each.over_budget or (each.part in DELIBERATE_PARTS and each.total)
    ]


def _overlap(deliveries: Sequence[Delivery]) -> float | None:
    """By words: a line of the handoff is a copy if the capsule has nearly all of its words."""
    capsule = [each for each in deliveries if each.part not in DELIBERATE_PARTS]
    known = set(content_words(shown_text(capsule) + " ".join(f" {each.title} {each.summary}" for each in capsule)))
    lines = [
        set(content_words(line.rpartition(" [")[0] or line))
        for each in deliveries
        if each.part == "handoff"
        for line in each.shown
    ]
    copied = sum(len(words) for words in lines if len(words & known) >= 0.7 * len(words))
    return round(copied / total, 2) if (total := sum(map(len, lines))) else None
