"""The boot capsule's blocks: hand-written sections, live sources, notes and the index, in the order of their roles."""

from collections.abc import Mapping

import msgspec

from capsulekit.config.schema import ROLES, Section
from capsulekit.handoff.askers import ANYONE, Asker
from capsulekit.sources import Source
from capsulekit.store import readings
from capsulekit.store.context import Context
from capsulekit.text.lines import one_line
from capsulekit.wake.blocks import Block, OwnSource, Tier, unknown_block
from capsulekit.wake.section_sources import source_of
from capsulekit.wake.sections.blind_spots import blind_spot_blocks
from capsulekit.wake.sections.hand_written import section_block
from capsulekit.wake.sections.live_source import Probe, identity_of
from capsulekit.wake.sections.pinned import pinned_blocks, teaching_blocks
from capsulekit.wake.sections.standing_notes import DEFAULT_SECTIONS, NotesSource
from capsulekit.wake.sections.where_to_look import where_to_look


class Capsule:
    """Starts reading on creation, so that the sources run while the rest of wake is put together."""

    def __init__(
        self, context: Context, *, full: bool = False, only: str | None = None, is_audit: bool = False
    ) -> None:
        self._context, self._full, self._is_audit = context, full, is_audit
        sections = context.config.sections_of(context.agent)
        sources = [source_of(section) if section.source is not None else None for section in sections]
        self._noted_kinds = {kind for source in sources if isinstance(source, NotesSource) for kind in source.kinds}
        self._feeds = [
            (section, self._started(section, source))
            for section, source in zip(sections, sources, strict=True)
            if only is None or one_line(section.title, 200).casefold() == only.casefold()
        ]

    def blocks(self, values: Mapping[str, str], now: float, asker: Asker, *, with_store: bool) -> list[Block]:
        context = self._context
        last_good = readings.last_good(context.db, context.agent) if with_store else {}
        blocks = []
        for section, feed in self._feeds:
            if isinstance(feed, Probe):
                blocks.append(feed.block(last_good, now))
            elif feed is None:
                blocks.append(
                    section_block(
                        context, msgspec.structs.replace(section, limit=None) if self._full else section, values
                    )
                )
            elif with_store:
                blocks.append(feed.block(context, section, asker, full=self._full))
            else:
                blocks.append(unknown_block(section.title, "capsule", Tier.REST, "the store cannot be read"))
        unplaced = self._unplaced_notes() if with_store else []
        priority = [block for block in unplaced if block.tier == Tier.PRIORITY]
        spots = blind_spot_blocks(context, blocks, full=self._full) if with_store else []
        pinned = pinned_blocks(context, full=self._full) if with_store else []
        blocks = [
            *priority,
            *blocks,
            *pinned,
            *(block for block in unplaced if block not in priority),
            *spots,
            where_to_look(context),
            *(teaching_blocks(context, asker) if with_store else ()),
        ]
        return sorted(blocks, key=lambda block: ROLES.index(block.role))

    def keep_readings(self) -> None:
        """Stores each good value, for the day when its source fails."""
        context = self._context
        probes = {identity_of(section): feed for section, feed in self._feeds if isinstance(feed, Probe)}
        fresh = {key: msgspec.json.encode(probe.reading).decode() for key, probe in probes.items() if probe.reading}
        if fresh:
            readings.save(
                context.db, context.agent, fresh, readings.last_good(context.db, context.agent).keys() - probes
            )

    def _started(self, section: Section, source: Source | OwnSource | None) -> Probe | OwnSource | None:
        if source is None or isinstance(source, OwnSource):
            return source
        return Probe(self._context, section, source, full=self._full, is_audit=self._is_audit)

    def _unplaced_notes(self) -> list[Block]:
        blocks = (
            NotesSource((kind,)).block(self._context, section, ANYONE, full=self._full)
            for kind, section in DEFAULT_SECTIONS.items()
            if kind not in self._noted_kinds
        )
        return [block for block in blocks if block.items]
