"""The handoff's blocks: a status line, the agent's notes, then what its transcript adds."""

from collections.abc import Mapping
from functools import partial

from capsulekit.config.context import Context
from capsulekit.sessions import threads
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import (
    CHECKED,
    SHAPE,
    Entry,
    Group,
    Summary,
    cited_lines,
    stored_summary,
    that_fit,
    with_short_ids,
)
from capsulekit.store import digests, loops
from capsulekit.store.agents import AgentRow
from capsulekit.store.loops import failures_in_a_row
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, clip, flatten
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier
from capsulekit.wake.sections.actions import action_blocks
from capsulekit.wake.sections.notes import mood_blocks, note_blocks

_MOST_THREADS, _MOST_IN_BRIEF = 5, 2
_EARLIER_WORK = "This is earlier work. Go on with it only if the user's request concerns it."
_THREADS_RANK = 0.95  # after what the thread's own handoff cannot do without
_BYTES_AFTER_A_COMPACTION = 1400  # of entries; with their headings, counts and source, under 2,000

_block = partial(Block, part="handoff", tier=Tier.HANDOFF)


def record_blocks(
    context: Context, agent_row: AgentRow, services: dict[str, bool | None], instance: Instance, *, full: bool = False
) -> list[Block]:
    """All that the handoff's file holds."""
    handoff = _handoff_blocks(context, agent_row, services, instance, full=full)
    return [*action_blocks(context, full=full), *handoff, *mood_blocks(context)]


def _handoff_blocks(
    context: Context, agent_row: AgentRow, services: Mapping[str, bool | None], instance: Instance, *, full: bool
) -> list[Block]:
    given, failure = threads.given_to(context, instance), _last_failure(context, agent_row)
    noted, foreign, written_at = note_blocks(context, given, instance.session, full=full)
    if threads.may_be_for_something_else(context, instance):
        return [*_in_brief(context, given, failure), *noted, *foreign]
    derived, source = [], ""
    if given and (stored := digests.latest(context.db, context.agent, 1, given.session)):
        summary, written_at = _summary_of(context, given.session, full=full), max(written_at, stored[0].written_at)
        derived, example = _from_the_transcript(context, given, summary, instance), f"{summary.transcript}#line_7"
        source = f"[L7] cites the transcript: `{context.command('show', with_short_ids(example))}`."
    remarks = [failure, _standing(context, given, instance) if written_at else "", source]
    head = _block("Handoff", summary=_status(agent_row, services, written_at, context.db.now()), remarks=remarks)
    others = [] if instance.start is Start.COMPACTED else _other_threads(context, given, full=full)
    return [head, *noted, *derived, *others, *foreign]


def _from_the_transcript(context: Context, given: SessionRow, summary: Summary, instance: Instance) -> list[Block]:
    if given.session == instance.session and instance.start is Start.COMPACTED:
        entries = [*summary.beside_a_summary, *(each for each in summary.lines if each.group is Group.ACTIONS)]
        shown, remarks = that_fit(cited_lines(context, entries, summary.transcript), _BYTES_AFTER_A_COMPACTION), {}
    else:
        entries = shown = cited_lines(context, summary.lines, summary.transcript)
        remarks = {Group.GOAL: _place(given), Group.STATE: threads.in_git(context, given.session, summary).text}
    blocks = []
    for group in Group:
        items = [Item(each.text, Tier.HANDOFF, each.rank) for each in shown if each.group is group]
        total = sum(each.group is group for each in entries)
        if total or remarks.get(group):
            unlisted = summary.unlisted.get(group, 0) + total - len(items)
            rest = "wake", "--session", given.session, "--section", group.value
            blocks.append(
                _block(group.value, summary=remarks.get(group, ""), items=items, unlisted=unlisted, rest=rest)
            )
    return blocks


def _in_brief(context: Context, given: SessionRow | None, failure: str) -> list[Block]:
    """The likeliest threads. The rest of one comes as a hint, once a prompt concerns it."""
    others, total = threads.others(context, given, _MOST_IN_BRIEF - bool(given))
    lines = [Item(_thread_line(context, row, is_quoted=True), Tier.HANDOFF, _THREADS_RANK) for row in others]
    blocks = [_block("Other threads", items=lines, unlisted=total - len(others), rest=["sessions"])] if others else []
    summary, whose = Summary(""), ""
    if given:
        summary = _summary_of(context, given.session, full=False)
        more = len(summary.lines) + sum(summary.unlisted.values()) - len(summary.in_brief)
        rest = f"; {more} more in `{context.command('handoff', '--session', with_short_ids(given.session))}`"
        whose = f"{_heading_of(context, given)}{rest if more else ''}."
    shown = cited_lines(context, summary.in_brief, summary.transcript)
    for group in reversed(Group):
        if items := [Item(_uncited(each), Tier.HANDOFF, each.rank) for each in shown if each.group is group]:
            blocks.insert(0, _block(group.value, items=items))
    head = _block("Handoff", remarks=[failure, _EARLIER_WORK if blocks else "", whose])
    return [head, *blocks] if blocks or failure else []


def _uncited(line: Entry) -> str:
    return line.text.rpartition(" [")[0]


def _other_threads(context: Context, own: SessionRow | None, *, full: bool) -> list[Block]:
    """A line for each, so that an instance knows of them without being told to go on with one."""
    rows, total = threads.others(context, own, UNLIMITED if full else _MOST_THREADS)
    items = [Item(_thread_line(context, row), Tier.HANDOFF, _THREADS_RANK + place) for place, row in enumerate(rows)]
    way = f"`{context.command('handoff', '--session', 'ID')}` gives one."
    block = _block("Other threads", summary=way, items=items, unlisted=total - len(rows), rest=["sessions"])
    return [block] if rows else []


def _thread_line(context: Context, row: SessionRow, *, is_quoted: bool = False) -> str:
    """Its words stand on one line with its branch, so that they are not taken for this one's."""
    summary = stored_summary(context, row.session)
    said = cited_lines(context, [each for each in summary.in_brief if each.group not in CHECKED], summary.transcript)
    words = " ".join(_uncited(each).removeprefix("- ") for each in said) if is_quoted else f'"{summary.topic}"'
    return bullet(_heading_of(context, row) + (f": {words}" if summary.topic or is_quoted else ""))


def _heading_of(context: Context, row: SessionRow) -> str:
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


def _standing(context: Context, given: SessionRow | None, instance: Instance) -> str:
    """Whose work this is, and whether to go on with it."""
    if given and given.session == instance.session:
        return "This is your own session's work." if instance.start else ""
    if instance.start is Start.LOOP or context.is_in_loop():
        return "Go on with this work from where it stops."
    if instance.start or instance.session:
        return _EARLIER_WORK
    return "This is the latest work here. Go on with it, unless you are asked for something else."


def _status(agent_row: AgentRow, services: Mapping[str, bool | None], written_at: float | None, now: float) -> str:
    states = {True: "up", False: "DOWN", None: "unknown"}
    worst_first = sorted(services, key=lambda title: services[title] is True)
    named = ", ".join(f"{clip(title, 30)} {states[services[title]]}" for title in worst_first[:5])
    facts = (
        f"Loop {agent_row.loop}",
        f"heartbeat {ago(agent_row.heartbeat_at, now)}" if agent_row.heartbeat_at else "no heartbeat yet",
        named and f"services: {named}" + (f" and {len(services) - 5} more" if len(services) > 5 else ""),
        f"written {ago(written_at, now)}" if written_at else "nothing handed off yet",
    )
    return " | ".join(filter(None, facts))


def _last_failure(context: Context, agent_row: AgentRow) -> str:
    """What to tell the instance that follows one that failed."""
    if not agent_row.failure or agent_row.loop > agent_row.ended_loop + 1:
        return ""
    failed = failures_in_a_row(loops.latest(context.db, context.agent))
    errors = next((row.errors for row in failed if row.loop == agent_row.ended_loop and row.errors), "")
    return (
        f"The last instance (loop {agent_row.ended_loop}) {agent_row.failure}. Check what it left half done."
        + (f" {len(failed)} loops in a row have failed." if len(failed) > 1 else "")
        + (f' Its output ended: "{flatten(errors)[-300:]}"' if errors else "")
    )
