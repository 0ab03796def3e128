"""The audit: survey the state, lay out a wake without giving it, and hold one against the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.config.snippets import section_toml, table_toml
from capsulekit.errors import BadInput
from capsulekit.shadow import in_transcripts, loose_ends, scripts
from capsulekit.shadow.compactions import audit_transcript
from capsulekit.shadow.coverage import View, automated, deliberate, encoder_of, sections_reading, shown_text
from capsulekit.shadow.drill import drilled
from capsulekit.shadow.results import WORTH_SAYING, Opinion, Shadow, ShadowItem
from capsulekit.shadow.survey import Places, survey
from capsulekit.shadow.user_stores import Store
from capsulekit.sources.sql import is_postgres
from capsulekit.store.settings import Unwatched
from capsulekit.system.files import user_path
from capsulekit.text.likeness import ALIKE, likeness
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse
from capsulekit.wake.sections import blind_spots
from capsulekit.wake.sections.live_source import identity_of

_MOST_ITEMS = 200
_COPIED = 0.5
_KEPT_IN_A_FIX = ("agents", "role", "weight", "timeout")
# The share of the risk that each sight of the handoff leaves. It moves on, so it never closes a gap.
_BY_THE_HANDOFF = {
    "seen": (0.6, " The handoff has it for now."),
    "partial": (0.95, " The handoff only touches on it."),
    "blind": (1, ""),
}
_LOOSE_ENDS = {"transcripts": in_transcripts.items, "notes": loose_ends.in_notes, "git": loose_ends.in_git}


def shadow(context: Context, places: list[str], script: str | None, transcript: Path | None, is_drill: bool) -> Shadow:
    if sum(map(bool, (script, transcript, is_drill))) > 1:
        raise BadInput("give only one of --script, --transcript and --drill.")
    named = [place if is_postgres(place) else str(user_path(place).absolute()) for place in places]
    if missing := [place for place in named if not is_postgres(place) and not Path(place).exists()]:
        raise BadInput(f"{missing[0]} does not exist, so nothing was surveyed. Check the path.")
    if transcript:
        return audit_transcript(context, transcript)
    if script:
        return _audit_script(context, script, named)
    return _drill(context, named) if is_drill else audit(context, named)


def audit(context: Context, named: Sequence[str] = (), *, record: bool = True) -> Shadow:
    """With `record`, the next wakes name the riskiest blind spots."""
    audited = _Audit(context, Places(context, named), rehearse(context))
    stores = survey(audited.places)
    found = audited.report([*audited.of_stores(stores, automated), *audited.loose_ends()])
    if record:
        unwatched = {item.location for item in found.items if item.automated == "blind" and item.risk >= WORTH_SAYING}
        riskiest = sorted((store for store in stores if store.location in unwatched), key=Store.risk, reverse=True)
        spots = [
            Unwatched(each.location, redact(each.place), each.table, each.backlog() or each.state())
            for each in riskiest[:20]
        ]
        blind_spots.save(context, spots)
    return found


def _drill(context: Context, named: Sequence[str]) -> Shadow:
    audited = _Audit(context, Places(context, named), rehearse(context))
    return audited.report(list(audited.of_stores(survey(audited.places), partial(drilled, context))))


def _audit_script(context: Context, command: str, named: Sequence[str]) -> Shadow:
    observed = scripts.Observed(command)
    places = Places(context, [*named, *observed.databases])
    stores = [store for store in survey(places) if str(store.path) not in observed.outputs]
    audited = _Audit(context, places, observed.as_deliveries(places))
    found = audited.report([*audited.of_stores(stores, scripts.view), *audited.loose_ends()])
    return replace(found, boot_order=[], warnings=observed.warnings)


class _Audit(NamedTuple):
    context: Context
    places: Places
    deliveries: list[Delivery]

    def of_stores(self, stores: list[Store], judge: Callable[[Store, list[Delivery]], View]) -> Iterator[ShadowItem]:
        """`judge` is given each with the sections that read it."""
        said = shown_text(self.deliveries, "deliberate")
        for store in stores:
            with self.places.skipping(store.location):
                yield _item(
                    self.context, store, judge(store, sections_reading(self.context, store, self.deliveries)), said
                )

    def loose_ends(self) -> Iterator[ShadowItem]:
        for name, items in _LOOSE_ENDS.items():
            with self.places.skipping(name):
                yield from items(self.context, self.deliveries)

    def report(self, items: list[ShadowItem]) -> Shadow:
        ranked = sorted(map(self._as_configured, items), key=lambda item: (-item.risk, item.location))
        opinions, order = list(_opinions(self.deliveries)), list(self.context.config.boot.order)
        overlap = _overlap(self.deliveries)
        found = Shadow(ranked[:_MOST_ITEMS], len(ranked), self.places.not_surveyed, opinions, order, overlap)
        if overlap and overlap >= _COPIED:
            advice = "Note what no source can see: reasons, doubts, the next step."
            found.warnings.append(f"The handoff merely copies the capsule: {overlap:.0%} of it is there too. {advice}")
        return found

    def _as_configured(self, item: ShadowItem) -> ShadowItem:
        config = self.context.config
        if item.location in config.shadow.accepted:
            return replace(item, risk=0, accepted=config.shadow.accepted[item.location], fix="")
        is_shared = config.agent.others and item.fix.startswith("[[section]]")
        whose = table_toml("", agents=[self.context.agent]).lstrip() if is_shared else ""
        return replace(item, risk=round(item.risk, 3), fix=item.fix + whose)


def _item(context: Context, store: Store, view: View, said: str) -> ShadowItem:
    sight = deliberate(store, said)
    share, remark = _BY_THE_HANDOFF[sight]
    why, fix = f"{store.state().capitalize()}. {view.remark}.", ""
    if view.sight != "seen":
        mistake = "deal with one twice, or leave one waiting" if store.open_count else "act on an old idea of it"
        why, fix = f"{why}{remark} The next instance may {mistake}.", redact(_fix(context, store, view.section))
    return ShadowItem(store.location, view.sight, sight, one_line(why, 600), fix, store.risk() * view.exposure * share)


def _fix(context: Context, store: Store, present: Delivery | None) -> str:
    """A section that reads only this store is replaced, and keeps its audience. Ours counts what it cannot show."""
    own = (each for each in context.config.sections_of(context.agent) if each.source)
    if not present or not (old := next((each for each in own if identity_of(each) == present.identity), None)):
        return section_toml(**store.section)
    name = f"the section {present.title!r}"
    if present.failure and present.runs_code:
        return f"Repair the source of {name}; `{context.command('check')}` says whether it works."
    if not present.has_space or (present.over_budget and not present.shown):
        return f'Make room for {name}: raise [budget], and have "capsule" in [boot] order.'
    if present.runs_code or len({each.rpartition(".")[0] for each in present.touched}) > 1:
        return section_toml(**store.section)
    usual = Section(title=old.title, source=old.source)
    kept = {key: getattr(old, key) for key in _KEPT_IN_A_FIX if getattr(old, key) != getattr(usual, key)}
    return f"# In place of {name}:\n{section_toml(**store.section | {'title': old.title} | kept)}"


def _opinions(deliveries: Sequence[Delivery]) -> Iterator[Opinion]:
    for each in deliveries:
        encoder = encoder_of(each)
        if each.source or each.reads or each.over_budget or (encoder == "deliberate" and each.total):
            reads = [*each.reads, *each.touched] or (["notes and the transcript"] if encoder == "deliberate" else [])
            window, shown = one_line(each.window, 300), len(each.shown)
            yield Opinion(encoder, each.title, reads, window, shown, each.over_limit, each.over_budget, each.failure)


def _overlap(deliveries: Sequence[Delivery]) -> float | None:
    """The share of the handoff, without its citations, that is in lines like the capsule's text."""
    capsule = [each for each in deliveries if encoder_of(each) == "automated"]
    known = " ".join(text for each in capsule for text in (each.title, each.summary, *each.shown))
    lines = [line.rpartition(" [")[0] or line for each in deliveries if each.part == "handoff" for line in each.shown]
    copied = sum(len(line) for line in lines if likeness(line, known) >= ALIKE)
    return round(copied / total, 2) if (total := sum(map(len, lines))) else None
