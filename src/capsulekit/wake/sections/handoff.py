"""The handoff's blocks: a status line, the agent's notes, then what its transcript adds."""

from collections.abc import Mapping

from capsulekit.handoff.heartbeat import last_failure
from capsulekit.handoff.notes import with_reason
from capsulekit.store import digests, notes
from capsulekit.store.agents import AgentRow
from capsulekit.store.context import Context
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, clip
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier
from capsulekit.wake.sections.transcript_handoff import transcript_handoff

_TITLES = {
    "doing": "Doing",
    "next": "Next",
    "blocked": "Blocked",
    "decision": "Decisions",
    "done": "Done",
    "observation": "Observed",
}
_STAY_UNTIL_CLOSED = ("next", "blocked")
_MOST_OF_A_KIND = 100
_NOTES_FIRST = -1e9


def handoff_blocks(
    context: Context, agent_row: AgentRow, services: Mapping[str, bool | None], session: str | None, *, full: bool
) -> list[Block]:
    now = context.db.now()
    blocks, times = [], []
    for kind, title in _TITLES.items():
        rows, total = notes.newest_open(context.db, context.agent, kind, now, UNLIMITED if full else _MOST_OF_A_KIND)
        # Ranked by age within a kind, so that every kind shows its newest note before any shows its second.
        items = [Item(note_line(note, now), Tier.HANDOFF, _NOTES_FIRST + age) for age, note in enumerate(rows)]
        if rows:
            times.append(rows[0].written_at)
            items = items[::-1] if kind in _STAY_UNTIL_CLOSED else items
            blocks.append(
                Block(title=title, part="handoff", tier=Tier.HANDOFF, items=items, unlisted=total - len(rows))
            )
    automatic = transcript_handoff(context, session, full=full)
    written_at = max([*times, automatic.written_at or 0])
    head = Block(
        title="Handoff",
        part="handoff",
        tier=Tier.HANDOFF,
        summary=_status(agent_row, services, written_at, now),
        remarks=[last_failure(agent_row) or "", automatic.source],
    )
    return [head, *blocks, *automatic.blocks]


def last_written(context: Context) -> float | None:
    """When the handoff last gained something that it still says."""
    now = context.db.now()
    newest = (note for kind in _TITLES for note in notes.newest_open(context.db, context.agent, kind, now, 1)[0])
    derived_at = (row.written_at for row in digests.latest(context.db, context.agent, 1))
    return max(filter(None, (*(note.written_at for note in newest), *derived_at)), default=None)


def note_line(note: notes.NoteRow, now: float) -> str:
    handle = f"note {note.id}, " if note.kind in _STAY_UNTIL_CLOSED else ""
    return bullet(f"{with_reason(note)} [{handle}{ago(note.written_at, now)}]")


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
