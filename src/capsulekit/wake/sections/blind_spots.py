"""Two or three lines from the last audit, on what no encoder watches."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.sources import Scope
from capsulekit.store.settings import BLIND_SPOTS, BlindSpots, Unwatched
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, one_line
from capsulekit.wake.blocks import Block, Item, Tier

TITLE = "Not watched"
_SHOWN = 2


def save(context: Context, unwatched: list[Unwatched]) -> None:
    BLIND_SPOTS.put(context.db, BlindSpots(context.db.now(), unwatched), context.agent)


def blind_spot_blocks(context: Context, others: Sequence[Block], *, full: bool) -> list[Block]:
    """Without what a section has come to read, or the user to accept, since the audit."""
    if not (spots := BLIND_SPOTS.get(context.db, context.agent)):
        return []
    accepted = context.config.shadow.accepted
    left = [
        each
        for each in spots.unwatched
        if each.location not in accepted and not any(_reads(block, each) for block in others)
    ]
    lines = [Item(bullet(one_line(f"{each.location}: {each.state}", 200)), Tier.REST) for each in left]
    listed = lines if full else lines[:_SHOWN]
    age = ago(spots.audited_at, context.db.now())
    summary = f"Nothing here reports on these, so look before acting on them (audit {age})."
    block = Block(TITLE, "capsule", Tier.REST, listed, summary, unlisted=len(lines) - len(listed))
    block.scope, block.rest = Scope(["audit"], "the riskiest blind spots"), ("shadow",)
    return [block] if left else []


def _reads(block: Block, unwatched: Unwatched) -> bool:
    touches_it = any(each.startswith(f"{unwatched.table}.") for each in block.touched)
    has_table = touches_it or not (unwatched.table and block.touched)
    return not block.failure and block.scope is not None and unwatched.place in block.scope.reads and has_table
