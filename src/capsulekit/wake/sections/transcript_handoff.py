"""The handoff's blocks that were derived from a transcript."""

from typing import NamedTuple

import msgspec

from capsulekit.handoff.summary import Entry, Group, Summary
from capsulekit.store import digests
from capsulekit.store.context import Context
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet
from capsulekit.wake.blocks import Block, Item, Tier

HEADINGS = {
    Group.REQUEST: "Last request",
    Group.STANDING: "Where the work stood",
    Group.ASKED: "The user said earlier",
    Group.QUOTED: "Quoted or pasted, not the user's own words",
    Group.FOUND: "Findings and decisions",
    Group.ACTIONS: "Already done outside",
    Group.CHANGED: "Files changed",
    Group.IN_USE: "In use",
}


class TranscriptHandoff(NamedTuple):
    blocks: list[Block]
    source: str = ""  # a line on where they come from
    written_at: float | None = None


def transcript_handoff(context: Context, session: str | None, *, full: bool) -> TranscriptHandoff:
    """The session's own handoff. A session that has none is a new instance, and gets the latest."""
    latest = digests.latest(context.db, context.agent, 2)
    own = digests.latest(context.db, context.agent, 1, session) if session else []
    if not latest:
        return TranscriptHandoff([])
    row = (own or latest)[0]
    summary = msgspec.json.decode(row.summary, type=Summary)
    if full:
        from capsulekit.handoff.from_transcript import in_full

        summary = in_full(context, row.session)
    others = [other for other in latest if other.session != row.session]
    named = ("--session", row.session) if others else ()
    blocks = [
        Block(
            title=title,
            part="handoff",
            tier=Tier.HANDOFF,
            items=[Item(_line(entry, summary.transcript), Tier.HANDOFF, entry.rank) for entry in entries],
            unlisted=summary.unlisted_in(group),
            rest=("wake", *named, "--section", title),
        )
        for group, title in HEADINGS.items()
        if (entries := [entry for entry in summary.entries if entry.group is group])
    ]
    source = f"[L7] cites the transcript: `{context.command('show', f'{summary.transcript}#line_7')}`."
    for other in others[:1]:
        when = ago(other.written_at, context.db.now())
        source += f" Another session, {when}: `{context.command('handoff', '--session', other.session)}`."
    return TranscriptHandoff(blocks, source, row.written_at)


def _line(entry: Entry, transcript: str) -> str:
    cited = (ref.replace(f"{transcript}#line_", "L") for ref in entry.refs)
    return bullet(f"{entry.text} [{', '.join(cited)}]")
