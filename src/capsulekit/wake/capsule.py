"""The boot capsule's blocks: hand-written sections, live sources, notes and the index, in the order of their roles."""

from collections.abc import Mapping

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.parsing import convert, place_of
from capsulekit.config.paths import CONFIG_FILE
from capsulekit.config.schema import ROLES, SECTION_KEYS, Section
from capsulekit.errors import BadInput, choose
from capsulekit.sessions.instances import ANY_INSTANCE, Instance
from capsulekit.sources import SOURCES, Source, traits_of
from capsulekit.store import readings
from capsulekit.system import class_at
from capsulekit.text.lines import clip, one_line
from capsulekit.wake.blocks import Block, Tier, listing, unknown_block
from capsulekit.wake.sections.blind_spots import blind_spot_blocks
from capsulekit.wake.sections.hand_written import section_block
from capsulekit.wake.sections.live_source import Probe, identity_of
from capsulekit.wake.sections.memories import MemoriesSource, memory_blocks, outdated_blocks, stated_in, teaching_blocks
from capsulekit.wake.sections.notes import DEFAULT_SECTIONS, NotesSource

OwnSource = MemoriesSource | NotesSource  # reads our own store, so it needs no thread or time-out
OWN_SOURCES = {
    "memories": "capsulekit.wake.sections.memories:MemoriesSource",
    "notes": "capsulekit.wake.sections.notes:NotesSource",
}
_WEIGHT_OF_OPEN_WORK = 3


class Capsule:
    """Starts reading on creation, so that the sources run while the rest of wake is put together."""

    def __init__(
        self, context: Context, *, full: bool = False, only: str | None = None, is_audit: bool = False
    ) -> None:
        self._context, self._full, self._is_audit = context, full, is_audit
        sections = context.config.sections_of(context.agent)
        sources = [source_of(section) if section.source is not None else None for section in sections]
        self._noted_kinds = {kind for source in sources if isinstance(source, NotesSource) for kind in source.kinds}
        self.loaded: list[str] = []  # the ids of the memories that the client's own files state
        self._feeds = [
            (section, self._started(section, source))
            for section, source in zip(sections, sources, strict=True)
            if only is None or one_line(section.title, 200).casefold() == only.casefold()
        ]

    def blocks(self, values: Mapping[str, str], now: float, instance: Instance, *, with_store: bool) -> list[Block]:
        context = self._context
        last_good = readings.last_good(context.db, context.agent) if with_store else {}
        failing = readings.failing(context.db, context.agent) if with_store and self._is_audit else {}
        blocks = []
        for section, feed in self._feeds:
            if isinstance(feed, Probe):
                block = feed.block(last_good, now, failing)
            elif feed is None:
                whole = msgspec.structs.replace(section, limit=None) if self._full else section
                block = section_block(context, whole, values)
                block.identity = identity_of(section) if section.text else ""
            elif with_store:
                block = feed.block(context, section, instance, full=self._full)
            else:
                block = unknown_block(section.title, "capsule", Tier.REST, "the store cannot be read")
            block.weight = section.weight * (_WEIGHT_OF_OPEN_WORK if block.waiting else 1)
            if section.only_if_wrong and not (self._full or _is_wrong(block)):
                block.silence()
            blocks.append(block)
        blocks += [] if self._full else _healthy_services_in_one_line(blocks)
        unplaced = self._unplaced_notes() if with_store else []
        priority = [block for block in unplaced if block.tier == Tier.PRIORITY]
        spots = blind_spot_blocks(context, blocks, full=self._full) if with_store else []
        self.loaded = stated_in(context, instance.instructions) if with_store else []
        given = {*self.loaded, *(item.memory for block in blocks for item in block.items)}
        remembered = memory_blocks(context, given, full=self._full) if with_store else []
        remembered += outdated_blocks(context, instance.instructions) if with_store else []
        blocks = [
            *priority,
            *blocks,
            *remembered,
            *(block for block in unplaced if block not in priority),
            *spots,
            *(() if instance.is_with_a_person(context.paths) else _where_to_look(context, instance)),
            *(teaching_blocks(context, instance) if with_store else ()),
        ]
        return sorted(blocks, key=lambda block: ROLES.index(block.role))

    def wait(self) -> None:
        """Until every source has answered, or is out of time."""
        for _, feed in self._feeds:
            if isinstance(feed, Probe):
                feed.wait()

    def keep_readings(self) -> None:
        """Stores each good value, for the day when its source fails."""
        context = self._context
        self.count_failures()
        probes = {identity_of(section): feed for section, feed in self._feeds if isinstance(feed, Probe)}
        fresh = {key: msgspec.json.encode(probe.reading).decode() for key, probe in probes.items() if probe.reading}
        if fresh:
            readings.save(context.db, context.agent, fresh, probes)

    def count_failures(self) -> None:
        probes = [feed for _, feed in self._feeds if isinstance(feed, Probe) and not feed.reading]
        failures = {identity_of(probe.section): (one_line(probe.section.title, 200), probe.cause) for probe in probes}
        readings.count_failures(self._context.db, self._context.agent, failures)

    def _started(self, section: Section, source: Source | OwnSource | None) -> Probe | OwnSource | None:
        if source is None or isinstance(source, OwnSource):
            return source
        return Probe(self._context, section, source, full=self._full, is_audit=self._is_audit)

    def _unplaced_notes(self) -> list[Block]:
        blocks = (
            NotesSource((kind,)).block(self._context, section, ANY_INSTANCE, full=self._full)
            for kind, section in DEFAULT_SECTIONS.items()
            if kind not in self._noted_kinds
        )
        return [block for block in blocks if block.items]


def _is_wrong(block: Block) -> bool:
    """A service is wrong when it is down. Any other section lists what is wrong, and so is when it has anything."""
    if block.failure or block.up is not None:
        return not block.up or bool(block.failure)
    return bool(block.total if block.waiting is None else block.waiting)


def _healthy_services_in_one_line(blocks: list[Block]) -> list[Block]:
    up = (block for block in blocks if block.up and not (block.failure or block.is_silent))
    healthy = [block for block in up if traits_of(block.source).is_service or not block.items]
    if len(healthy) < 2:
        return []
    for block in healthy:
        block.silence()
    names = clip(", ".join(block.title for block in healthy), 600)
    return [Block(f"{len(healthy)} services are up: {names}", "capsule", Tier.REST)]


def _where_to_look(context: Context, instance: Instance) -> list[Block]:
    lines = [one_line(f"{path}: {about}", 300) for path, about in context.config.index.items()]
    lines.append(
        f"`{context.command('recall')} QUERY` searches earlier sessions. Also `note doing|next|blocked|done TEXT`, "
        "`remember TEXT`, and `ledger claim KEY` before what must not happen twice"
    )
    if instance.program:
        lines.append(f"Run `capsule` as `{instance.program}`, or use its MCP tools of the same names")
    return listing("Where to look", "capsule", Tier.REST, lines)


def source_of(section: Section) -> Source | OwnSource:
    where, places = place_of(section.title), SOURCES | OWN_SOURCES
    try:
        name = choose("source", section.source or "", sorted(places))
    except BadInput as error:
        raise BadInput(f"{CONFIG_FILE}, {where}: {error}") from None
    source: Source | OwnSource = convert(section.options, class_at(places[name]), where, SECTION_KEYS)
    return source
