"""The agent's mood, which is a part of its own so that it can come last."""

from capsulekit.config.context import Context
from capsulekit.store import notes
from capsulekit.wake.blocks import Block, Item, Tier
from capsulekit.wake.sections.handoff import note_line


def mood_blocks(context: Context) -> list[Block]:
    now = context.db.now()
    return [
        Block(title="Mood", part="mood", tier=Tier.REST, items=[Item(note_line(note, now), Tier.REST)])
        for note in notes.newest_open(context.db, context.agent, "mood", now, 1)[0]
    ]
