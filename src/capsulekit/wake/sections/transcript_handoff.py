"""The handoff's blocks that were derived from a transcript, with what git says of that work now."""

from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import SHAPE, Group, Summary, cited_lines, stored_summary, that_fit, with_short_ids
from capsulekit.sessions.threads import in_git
from capsulekit.store import digests
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import ago
from capsulekit.wake.blocks import Block, Item, Tier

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
    summary = _summary_of(context, given.session, full=full)
    if given.session == instance.session and instance.start is Start.COMPACTED:
        entries = [*summary.beside_a_summary, *(each for each in summary.lines if each.group is Group.ACTIONS)]
        shown, remarks = that_fit(cited_lines(context, entries, summary.transcript), _BYTES_AFTER_A_COMPACTION), {}
    else:
        entries = shown = cited_lines(context, summary.lines, summary.transcript)
        remarks = {Group.GOAL: _place(given), Group.STATE: in_git(context, given.session, summary).text}
    blocks = []
    for group in Group:
        items = [Item(each.text, Tier.HANDOFF, each.rank) for each in shown if each.group is group]
        total = sum(each.group is group for each in entries)
        if total or remarks.get(group):
            block = Block(
                title=group.value,
                part="handoff",
                tier=Tier.HANDOFF,
                summary=remarks.get(group, ""),
                items=items,
                unlisted=summary.unlisted.get(group, 0) + total - len(items),
                rest=("wake", "--session", given.session, "--section", group.value),
            )
            blocks.append(block)
    source = f"[L7] cites the transcript: `{context.command('show', with_short_ids(f'{summary.transcript}#line_7'))}`."
    return TranscriptHandoff(blocks, source, stored[0].written_at)


def thread_in_brief(context: Context, row: SessionRow) -> Block:
    summary = _summary_of(context, row.session, full=False)
    lines = cited_lines(context, summary.in_brief, summary.transcript)
    return Block(
        title=heading_of(context, row),
        part="handoff",
        tier=Tier.HANDOFF,
        items=[Item(each.text.rpartition(" [")[0], Tier.HANDOFF, each.rank) for each in lines],
        unlisted=len(summary.lines) + sum(summary.unlisted.values()) - len(summary.in_brief),
        rest=("handoff", "--session", with_short_ids(row.session)),
    )


def heading_of(context: Context, row: SessionRow) -> str:
    place = f" on {row.branch}" if row.branch else ""
    return f"Session {with_short_ids(row.session)}{place}, {ago(row.handed_off_at or 0, context.db.now())}"


def _summary_of(context: Context, session: str, *, full: bool) -> Summary:
    summary = stored_summary(context, session)
    if summary.shape == SHAPE and not full:
        return summary
    from capsulekit.sessions.from_transcript import made_again

    return made_again(context, session, in_full=full)


def _place(given: SessionRow) -> str:
    facts = (
        given.branch and f"On branch {given.branch}.",
        given.continues and f"It continues session {given.continues}.",
    )
    return " ".join(filter(None, facts))
