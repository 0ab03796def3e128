"""A line for each other recent thread, so that an instance knows of them without being told to go on with one."""

import msgspec

from capsulekit.config.context import Context
from capsulekit.sessions import threads
from capsulekit.sessions.summary import Summary
from capsulekit.store import digests
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier

_MOST = 5
_RANK = 0.95  # after what the thread's own handoff cannot do without


def other_thread_blocks(context: Context, own: SessionRow | None, *, full: bool) -> list[Block]:
    rows, total = threads.others(context, own, UNLIMITED if full else _MOST)
    items = [Item(_line(context, row), Tier.HANDOFF, _RANK + place) for place, row in enumerate(rows)]
    block = Block(
        title="Other threads",
        part="handoff",
        tier=Tier.HANDOFF,
        items=items,
        unlisted=total - len(rows),
        rest=("sessions",),
    )
    return [block] if rows else []


def _line(context: Context, row: SessionRow) -> str:
    stored = digests.latest(context.db, context.agent, 1, row.session)
    topic = "".join(msgspec.json.decode(each.summary, type=Summary).topic for each in stored)
    facts = (
        row.branch and f"Branch {row.branch}",
        topic and f'"{topic}"',
        ago(row.handed_off_at or 0, context.db.now()),
    )
    return bullet(f"{', '.join(filter(None, facts))}: `{context.command('handoff', '--session', row.session)}`")
