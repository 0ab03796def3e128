"""The user's index of deeper material, and the commands that an agent needs."""

from capsulekit.config.context import Context
from capsulekit.text.lines import bullet, one_line
from capsulekit.wake.blocks import Block, Item, Tier


def where_to_look(context: Context) -> Block:
    lines = [one_line(f"{path}: {about}", 300) for path, about in context.config.index.items()]
    lines.append(
        f"As you work: `{context.command('note')} doing|next|blocked|decision|done TEXT --why REASON`, `remember` and "
        "`recall` what lasts, `ledger claim KEY` before what must not happen twice"
    )
    if context.program:
        lines.append(f"Run `capsule` as `{context.program}`, or use its MCP tools of the same names")
    return Block(
        title="Where to look", part="capsule", tier=Tier.REST, items=[Item(bullet(x), Tier.REST) for x in lines]
    )
