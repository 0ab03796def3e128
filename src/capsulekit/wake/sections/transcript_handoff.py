"""The handoff's blocks that were derived from a transcript, with what git says of that work now."""

from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import SHAPE, Changes, Entry, Group, Summary, stored_summary, with_short_ids
from capsulekit.store import digests
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import ago
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.lines import bullet, clip, size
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
        shown, remarks = _that_fit(entries, summary.transcript), {}
    else:
        entries = shown = summary.lines
        remarks = {Group.GOAL: _place(given), Group.STATE: _in_git(context, given, summary.changes)}
    blocks = []
    for group in Group:
        items = [
            Item(_line(each, summary.transcript), Tier.HANDOFF, each.rank) for each in shown if each.group is group
        ]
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
    return Block(
        title=heading_of(context, row),
        part="handoff",
        tier=Tier.HANDOFF,
        items=[Item(bullet(each.text), Tier.HANDOFF, each.rank) for each in summary.in_brief],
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


def _in_git(context: Context, given: SessionRow, changes: Changes | None) -> str:
    """Nothing for work that is not known to be this repository's."""
    here = checkout_of(context.paths.project)
    if not (changes and given.worktree and here):
        return ""
    from capsulekit.system.commits import Git, GitFailed

    there = Path(given.worktree)
    try:
        if checkout_of(there) == there and (files := Git(there).uncommitted(changes.files)):
            return f"Git says now: not committed: {clip(', '.join(files), 200)}."
        commit = Git(here).commit_of(*changes)
    except GitFailed as error:
        return f"What git says now is UNKNOWN: {error}."
    if commit is None:
        return "Git says now: these files have no uncommitted change." if changes.files else ""
    others = clip(", ".join(each for each in commit.branches if each != given.branch), 120)
    if given.branch in commit.branches:
        return f"Git says now: committed as {commit.id} on {given.branch}{others and f', and also in {others}'}."
    return f"Git says now: committed as {commit.id}, which is on {others or 'no branch'} and not on {given.branch}."


def _that_fit(entries: list[Entry], transcript: str) -> list[Entry]:
    room, chosen = _BYTES_AFTER_A_COMPACTION, set()
    for entry in sorted(entries, key=lambda each: each.rank):
        if (cost := size(_line(entry, transcript)) + 1) <= room:
            chosen.add(entry)
            room -= cost
    return [each for each in entries if each in chosen]


def _line(entry: Entry, transcript: str) -> str:
    cited = ", ".join(ref.replace(f"{transcript}#line_", "L") for ref in entry.refs)
    return bullet(f"{entry.text} [{with_short_ids(cited).replace('#line_', '#L')}]")
