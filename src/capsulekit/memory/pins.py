"""Pinned memories: those that every wake gives."""

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.records import Memory, complete, named
from capsulekit.memory.versions import current_version
from capsulekit.store import memories


def set_pin(context: Context, memory_id: str, *, pinned: bool) -> Memory:
    with context.db.writing():
        row = named(context, memory_id)
        if row.state == "superseded":
            current = current_version(context, row, None)
            advice = f"Its place has memory {current.capsule_id[:8]}." if current else "Write it anew."
            raise BadInput(f"memory {row.capsule_id[:8]} is superseded, so no wake gives it. {advice}")
        row = row._replace(pinned=int(pinned), state="current" if pinned else row.state)
        return complete(context.db, [memories.update(context.db, row)])[0]
