"""What time does to memory: notes are promoted, idle memories are archived, and old text is pruned."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.memory.records import Memory, complete
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.memory.writing import write
from capsulekit.store import erasure, memories, notes
from capsulekit.store.memories import AGENT, MemoryRow
from capsulekit.store.settings import NOTES_PROMOTED
from capsulekit.system.clock import seconds

IMPORTANT = 0.6
_HITS_USED = 3


def promote_notes(context: Context) -> list[Memory]:
    """Steps and observations that give a reason or read as important. One that faded unseen is promoted too."""
    db, agent, promoted = context.db, context.agent, []
    while True:
        with context.writing():
            rows = notes.unclosed_after(db, agent, ("done", "observation"), NOTES_PROMOTED.get(db, agent))
            for note in rows:
                trajectory, importance = trajectory_of(note.line, context.config.memory.trajectories)
                if note.why or importance >= IMPORTANT:
                    draft = MemoryRow(note.line, trajectory, "noted", AGENT, note.written_at, max(importance, 0.5))
                    promoted.append(write(context, draft, (), [note.kind])[0])
                    notes.link(db, note, promoted[-1].id)
            if not rows:
                return complete(db, promoted)
            NOTES_PROMOTED.put(db, rows[-1].id, agent)


def count_as_used(context: Context, recalled: Sequence[Memory | None]) -> None:
    """The memories of the first few hits. Use keeps a memory out of the archive."""
    if used := {memory.capsule_id for memory in recalled[:_HITS_USED] if memory}:
        memories.mark_used(context.db, used)


def archive_idle(context: Context) -> int:
    idle_since = context.db.now() - seconds(context.config.memory.archive_after)
    return memories.archive(context.db, context.agent, idle_since, IMPORTANT)


def prune(context: Context) -> int:
    retention, pruned = context.config.memory.retention, 0
    while retention:
        with context.db.writing():
            some = erasure.old_text(context.db, context.agent, context.db.now() - seconds(retention), 2000)
        if not some:
            break
        pruned += some
    return pruned
