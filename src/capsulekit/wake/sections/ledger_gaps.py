"""That the store in use lacks part of the ledger, and the rules of a store that has vanished."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.ledger.gaps import Cause, Gap, explained
from capsulekit.memory.notes import with_reason
from capsulekit.store import journal
from capsulekit.text.lines import bullet
from capsulekit.wake.blocks import Block, Item, Tier
from capsulekit.wake.sections.store_outage import last_known_blocks

_TIERS = {"rule": Tier.RULES, "priority": Tier.PRIORITY}


def alarm(context: Context, found: Sequence[Gap]) -> str:
    """For the first line of wake."""
    for gap in found:
        if gap.stops_actions:
            way_on = "" if gap.cause in (Cause.NO_URL, Cause.REPLACED) else f" until `{context.command('restore')}`"
            return f". {gap.cause.value}, so actions are refused{way_on}."
    return ""


def gap_blocks(context: Context, found: Sequence[Gap]) -> list[Block]:
    if not found:
        return []
    items = [Item(bullet(explained(context, gap)), Tier.DOUBT) for gap in found]
    blocks = [Block(title="Missing from the store", part="actions", tier=Tier.DOUBT, items=items)]
    if found[0].cause is Cause.VANISHED and context.paths.safe:
        now, notes = context.db.now(), journal.standing_notes(context.paths.safe).get(context.agent, [])
        kept = [note for note in notes if note.kind in _TIERS and note.open_until > now]
        blocks += last_known_blocks([Item(bullet(with_reason(note)), _TIERS[note.kind]) for note in kept])
    return blocks
