"""What went wrong in a hook since the last wake."""

from capsulekit.store.context import Context
from capsulekit.system import faults
from capsulekit.text.lines import one_line
from capsulekit.wake.blocks import Block, Tier


def fault_blocks(context: Context) -> list[Block]:
    if not (fault := faults.unsaid(context.paths.state)):
        return []
    said = f"{one_line(fault, 300)} (`{context.command('doctor')}`)"
    return [Block(title="Fault in a hook", part="handoff", tier=Tier.DOUBT, summary=said)]
