"""The handoff's blocks: a status line, the agent's notes, then what its transcript adds."""

from collections.abc import Mapping, Sequence

from capsulekit.config.context import Context
from capsulekit.sessions import threads
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import stored_summary
from capsulekit.store import digests, loops, notes, sessions
from capsulekit.store.agents import AgentRow
from capsulekit.store.loops import failures_in_a_row
from capsulekit.store.notes import OF_A_THREAD, NoteRow
from capsulekit.store.sessions import SessionRow
from capsulekit.system import clock
from capsulekit.system.clock import DAY, ago
from capsulekit.text.lines import bullet, clip, flatten
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier
from capsulekit.wake.sections.transcript_handoff import heading_of, thread_in_brief, transcript_handoff

_TITLES = {
    "doing": "Doing",
    "next": "Next",
    "blocked": "Blocked",
    "decision": "Decisions",
    "done": "Done",
    "observation": "Observed",
}
_STAY_UNTIL_CLOSED = ("next", "blocked")
_MOST_OF_A_KIND, _MOST_OF_OTHERS = 100, 6
_MAY_BE_ROUTINE, _MOST_COLLAPSED = ("done", "observation"), 3000
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_ROUTINE_FROM = 3  # notes; two that differ in a number may be two facts
_NOTES_FIRST = -1e9
_MOST_THREADS, _MOST_IN_BRIEF = 5, 2
_EARLIER_WORK = "This is earlier work. Go on with it only if the user's request concerns it."
_THREADS_RANK = 0.95  # after what the thread's own handoff cannot do without


def handoff_blocks(
    context: Context, agent_row: AgentRow, services: Mapping[str, bool | None], instance: Instance, *, full: bool
) -> list[Block]:
    now, given = context.db.now(), threads.given_to(context, instance)
    noted, foreign, noted_at = _note_blocks(context, given, instance, UNLIMITED if full else _MOST_OF_A_KIND)
    if threads.may_be_for_something_else(context, instance):
        return [*_in_brief(context, given, last_failure(context, agent_row) or ""), *noted, *foreign]
    automatic = transcript_handoff(context, given, instance, full=full)
    written_at = max(noted_at, automatic.written_at or 0)
    head = Block(
        title="Handoff",
        part="handoff",
        tier=Tier.HANDOFF,
        summary=_status(agent_row, services, written_at, now),
        remarks=[
            last_failure(context, agent_row) or "",
            _standing(context, given, instance) if written_at else "",
            automatic.source,
        ],
    )
    others = [] if instance.start is Start.COMPACTED else _other_threads(context, given, full=full)
    return [head, *noted, *automatic.blocks, *others, *foreign]


def _note_blocks(
    context: Context, given: SessionRow | None, instance: Instance, most: int
) -> tuple[list[Block], list[Block], float]:
    """The thread's own, those of other threads, and when the latest of its own was written."""
    now, written_at = context.db.now(), 0.0
    blocks: list[Block] = []
    foreign: list[Item] = []
    for kind, title in _TITLES.items():
        rows, total = notes.newest_open(context.db, context.agent, kind, now, most)
        times: dict[int, str] = {}
        if kind in _MAY_BE_ROUTINE and most < UNLIMITED:
            rows, total, times = _without_routine(context, kind, rows, total)
        writers = (
            sessions.of_other_threads(context.db, context.agent, rows, given and given.thread, instance.session)
            if kind in OF_A_THREAD
            else {}
        )
        foreign += [_foreign_item(note, writers[note.id], now) for note in rows if note.id in writers]
        own = [note for note in rows if note.id not in writers][: 1 if kind == "doing" else None]
        # Ranked by age within a kind, so that every kind shows its newest note before any shows its second.
        items = [
            Item(note_line(note, now, times.get(note.id, "")), Tier.HANDOFF, _NOTES_FIRST + age, note.capsule_id)
            for age, note in enumerate(own)
        ]
        if own or total > len(rows):
            written_at = max([written_at, *(note.written_at for note in own)])
            items = items[::-1] if kind in _STAY_UNTIL_CLOSED else items
            blocks.append(
                Block(title=title, part="handoff", tier=Tier.HANDOFF, items=items, unlisted=total - len(rows))
            )
    latest = sorted(foreign, key=lambda item: item.rank)[: UNLIMITED if most == UNLIMITED else _MOST_OF_OTHERS]
    rest = Block(
        title="Notes of other threads",
        part="handoff",
        tier=Tier.HANDOFF,
        items=latest,
        unlisted=len(foreign) - len(latest),
        rest=("note", "list"),
    )
    return blocks, [rest] if foreign else [], written_at


def _without_routine(
    context: Context, kind: str, rows: list[NoteRow], total: int
) -> tuple[list[NoteRow], int, dict[int, str]]:
    """A note for each line, how many lines there would be, and the words that count each line's notes."""
    lines = collapsed(rows)
    if len(lines) < len(rows) < total:
        lines = collapsed(notes.newest_open(context.db, context.agent, kind, context.db.now(), _MOST_COLLAPSED)[0])
    lines = lines[:_MOST_OF_A_KIND]
    total -= sum(size - 1 for _, _, size in lines)
    return [note for note, _, _ in lines], total, {note.id: times for note, times, _ in lines}


def collapsed(newest_first: Sequence[NoteRow]) -> list[tuple[NoteRow, str, int]]:
    """Notes that are the same but for their numbers: the newest of each set, words for its size, and that size."""
    sets: dict[tuple[str, str], list[NoteRow]] = {}
    for note in newest_first:
        sets.setdefault((note.agent, f"{note.text} {note.why}".lower().translate(_WITHOUT_DIGITS)), []).append(note)
    lines = []
    for same in sets.values():
        is_alike = all(note.text.lower() == same[0].text.lower() for note in same)
        if len(same) >= (2 if is_alike else _ROUTINE_FROM):
            lines.append((same[0], f", {len(same)} times{'' if is_alike else ' with other numbers'}", len(same)))
        else:
            lines += [(note, "", 1) for note in same]
    return sorted(lines, key=lambda line: -line[0].id)


def _foreign_item(note: NoteRow, writer: SessionRow, now: float) -> Item:
    place = f", on branch {writer.branch}" if writer.branch else ""
    line = bullet(f"{note.kind}{place}: {note.line} [note {note.id}, {ago(note.written_at, now)}]")
    return Item(line, Tier.HANDOFF, 1 + (now - note.written_at) / DAY)


def _in_brief(context: Context, given: SessionRow | None, failure: str) -> list[Block]:
    """The likeliest threads. The rest of one comes as a hint, once a prompt concerns it."""
    others, total = threads.others(context, given, _MOST_IN_BRIEF - bool(given))
    blocks = [thread_in_brief(context, row) for row in filter(None, (given, *others))]
    head = Block(
        title="Handoff",
        part="handoff",
        tier=Tier.HANDOFF,
        remarks=[failure, _EARLIER_WORK if blocks else ""],
        unlisted=total - len(others),
        rest=["sessions"],
    )
    return [head, *blocks] if blocks or failure else []


def _other_threads(context: Context, own: SessionRow | None, *, full: bool) -> list[Block]:
    """A line for each, so that an instance knows of them without being told to go on with one."""
    rows, total = threads.others(context, own, UNLIMITED if full else _MOST_THREADS)
    items = [Item(_thread_line(context, row), Tier.HANDOFF, _THREADS_RANK + place) for place, row in enumerate(rows)]
    block = Block(
        title="Other threads",
        part="handoff",
        tier=Tier.HANDOFF,
        summary=f"`{context.command('handoff', '--session', 'ID')}` gives one.",
        items=items,
        unlisted=total - len(rows),
        rest=["sessions"],
    )
    return [block] if rows else []


def _thread_line(context: Context, row: SessionRow) -> str:
    topic = stored_summary(context, row.session).topic
    return bullet(heading_of(context, row) + (topic and f': "{topic}"'))


def _standing(context: Context, given: SessionRow | None, instance: Instance) -> str:
    """Whose work this is, and whether to go on with it."""
    if given and given.session == instance.session:
        return "This is your own session's work." if instance.start else ""
    if instance.start is Start.LOOP or context.is_in_loop():
        return "Go on with this work from where it stops."
    if instance.start or instance.session:
        return _EARLIER_WORK
    return "This is the latest work here. Go on with it, unless you are asked for something else."


def last_written(context: Context) -> float | None:
    """When the handoff last gained something that it still says."""
    now = context.db.now()
    newest = (note for kind in _TITLES for note in notes.newest_open(context.db, context.agent, kind, now, 1)[0])
    derived_at = (row.written_at for row in digests.latest(context.db, context.agent, 1))
    return max(filter(None, (*(note.written_at for note in newest), *derived_at)), default=None)


def note_line(note: NoteRow, now: float, times: str = "") -> str:
    handle = f"note {note.id}, " if note.kind in _STAY_UNTIL_CLOSED else ""
    day = f", for {clock.day(note.shows_from)}" if note.shows_from else ""
    return bullet(f"{note.line} [{handle}{ago(note.written_at, now)}{day}{times}]")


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


def last_failure(context: Context, agent_row: AgentRow) -> str | None:
    """What to tell the instance that follows one that failed."""
    if not agent_row.failure or agent_row.loop > agent_row.ended_loop + 1:
        return None
    failed = failures_in_a_row(loops.latest(context.db, context.agent))
    errors = next((row.errors for row in failed if row.loop == agent_row.ended_loop and row.errors), "")
    return (
        f"The last instance (loop {agent_row.ended_loop}) {agent_row.failure}. Check what it left half done."
        + (f" {len(failed)} loops in a row have failed." if len(failed) > 1 else "")
        + (f' Its output ended: "{flatten(errors)[-300:]}"' if errors else "")
    )
