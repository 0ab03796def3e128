"""What went wrong in a hook since the last wake."""

from collections import Counter

from capsulekit.config.context import Context
from capsulekit.system import faults
from capsulekit.text.lines import bullet, count, one_line
from capsulekit.wake.blocks import Block, Item, Tier

_MOST_LISTED = 5


def fault_blocks(context: Context) -> list[Block]:
    number, lines = faults.unsaid(context.paths.state)
    if not lines:
        return []
    times = Counter(line.partition(" ")[2] for line in reversed(lines))
    said = [one_line(fault, 300) + (f" ({times[fault]} times)" if times[fault] > 1 else "") for fault in times]
    items = [Item(bullet(text), Tier.REST if age else Tier.DOUBT) for age, text in enumerate(said[:_MOST_LISTED])]
    block = Block(
        title="Fault in a hook",
        part="handoff",
        tier=Tier.DOUBT,
        summary=f"{count(number, 'fault')} since the last wake, the latest first (`{context.command('doctor')}`).",
        items=items,
        unlisted=len(said) - len(items),
        rest=("doctor",),
    )
    return [block]
