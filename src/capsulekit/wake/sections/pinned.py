"""The pinned memories, and the lines that teach the agent to write memories."""

from capsulekit.config.context import Context
from capsulekit.errors import StoreError
from capsulekit.memory.remember_lines import are_asked_for
from capsulekit.sessions.instances import Instance
from capsulekit.sources import Scope
from capsulekit.store import memories
from capsulekit.system import faults
from capsulekit.system.clock import iso
from capsulekit.text.lines import bullet, clip, size
from capsulekit.wake.blocks import Block, Item, Tier

PINNED_BYTES = 1500
_LONGEST = 450
_TEACHING = (
    "When a turn teaches something that a later session needs and cannot read from the files, end your reply with a "
    "line `Remember (rule|decision|lesson): TEXT`, one sentence that stands alone. Most turns have none.",
    "A rule is a standing wish or correction from the user, kept close to their words; a decision has its reason; a "
    "lesson is a cause or trap that you found. Never progress, or what you did.",
    "Keep the marker in English. To correct a memory, write `Remember (KIND, replaces ID): TEXT`.",
)


def pinned_blocks(context: Context, *, full: bool) -> list[Block]:
    rows = memories.pinned(context.db, context.agent)
    try:
        rows += memories.pinned(personal.db, personal.agent) if (personal := context.everywhere()) else []
    except StoreError as error:  # this project's own store is sound
        faults.log(context.paths.state, f"the memories for all projects were left out: {error}")
    room, items = PINNED_BYTES, []
    for row in rows:
        essence = row.essence if full else clip(row.essence, _LONGEST)
        line = bullet(f"{essence} [{iso(row.dated)[:10]}, memory {row.capsule_id[:8]}]")
        if full or size(line) < room:
            room -= size(line) + 1
            items.append(Item(line, Tier.PINNED))
    block = Block(
        title="Pinned memories",
        part="capsule",
        role="people",
        tier=Tier.PINNED,
        items=items,
        unlisted=len(rows) - len(items),
        scope=Scope(["memories"], "the pinned ones"),
        rest=("memories", "--pinned"),
    )
    return [block] if rows else []


def teaching_blocks(context: Context, instance: Instance) -> list[Block]:
    is_taught = are_asked_for(context, in_a_client=bool(instance.client))
    return [Block(title="Remembering", part="capsule", tier=Tier.REST, remarks=_TEACHING)] if is_taught else []
