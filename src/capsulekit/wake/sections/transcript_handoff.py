"""The handoff's blocks that were derived from a transcript."""

import re
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import Entry, Group, Summary
from capsulekit.store import digests
from capsulekit.store.sessions import SessionRow
from capsulekit.text.lines import bullet, size
from capsulekit.wake.blocks import Block, Item, Tier

HEADINGS = {
    Group.GOAL: "Goal",
    Group.REQUEST: "Last request",
    Group.SAID: "The agent's last words",
    Group.STANDING: "Where the work stood",
    Group.ASKED: "The user said earlier",
    Group.ACTIONS: "Already done outside",
    Group.CHANGED: "Files changed",
    Group.FOUND: "Findings and decisions",
    Group.SUMMARISED: "From the client's summary at the last compaction",
}
_BYTES_AFTER_A_COMPACTION = 1400  # of entries; with their headings, counts and source, under 2,000


class TranscriptHandoff(NamedTuple):
    blocks: list[Block]
    source: str = ""  # a line on where they come from
    written_at: float | None = None


def transcript_handoff(
    context: Context, given: SessionRow | None, instance: Instance, *, full: bool
) -> TranscriptHandoff:
    stored = digests.latest(context.db, context.agent, 1, given.session) if given else []
    if not (given and stored):
        return TranscriptHandoff([])
    summary = msgspec.json.decode(stored[0].summary, type=Summary)
    if full:
        from capsulekit.sessions.from_transcript import in_full

        summary = in_full(context, given.session)
    has_summary = given.session == instance.session and instance.start in (Start.RESUMED, Start.COMPACTED)
    is_brief = has_summary and instance.start is Start.COMPACTED
    entries = _beside_a_summary(summary) if is_brief else summary.entries
    shown = _that_fit(entries, summary.transcript) if is_brief else entries
    blocks = []
    for group, title in HEADINGS.items():
        items = [
            Item(_line(each, summary.transcript), Tier.HANDOFF, each.rank) for each in shown if each.group is group
        ]
        unlisted = summary.unlisted_in(group) + sum(each.group is group for each in entries) - len(items)
        place = _place(given) if group is Group.GOAL and not is_brief else ""
        is_wanted = any(each.group is group for each in entries) and not (has_summary and group is Group.SUMMARISED)
        if is_wanted or place:
            rest = ("wake", "--session", given.session, "--section", title)
            blocks.append(
                Block(
                    title=title,
                    part="handoff",
                    tier=Tier.HANDOFF,
                    summary=place,
                    items=items,
                    unlisted=unlisted,
                    rest=rest,
                )
            )
    source = f"[L7] cites the transcript: `{context.command('show', f'{summary.transcript}#line_7')}`."
    return TranscriptHandoff(blocks, source, stored[0].written_at)


def _place(given: SessionRow) -> str:
    facts = (
        given.branch and f"On branch {given.branch}.",
        given.continues and f"It continues session {given.continues}.",
    )
    return " ".join(filter(None, facts))


def _beside_a_summary(summary: Summary) -> list[Entry]:
    """What a client's summary is apt to lose."""
    request = summary.in_short or [each for each in summary.entries if each.group is Group.REQUEST]
    return [*request, *(each for each in summary.entries if each.group in (Group.ASKED, Group.ACTIONS))]


def _that_fit(entries: list[Entry], transcript: str) -> list[Entry]:
    room, chosen = _BYTES_AFTER_A_COMPACTION, set()
    for entry in sorted(entries, key=lambda each: each.rank):
        if (cost := size(_line(entry, transcript)) + 1) <= room:
            chosen.add(entry)
            room -= cost
    return [each for each in entries if each in chosen]


def _line(entry: Entry, transcript: str) -> str:
    """`show` takes the start of an id, and its first two parts tell it from any other."""
    cited = ", ".join(ref.replace(f"{transcript}#line_", "L") for ref in entry.refs)
    if "#line_" in cited:
        cited = re.sub(r"\b([0-9a-f]{8}-[0-9a-f]{4})[0-9a-f-]{23}#line_", r"\1#L", cited)
    return bullet(f"{entry.text} [{cited}]")
