"""What time does to memory: notes are promoted, idle memories are archived, and old text is pruned."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.memory.records import Memory, complete
from capsulekit.memory.storing import LONGEST_ESSENCE, Draft, store
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.store import erasure, memories, notes, settings
from capsulekit.system.clock import seconds
from capsulekit.text.lines import clip

IMPORTANT = 0.6
_HITS_USED = 3


def promote_notes(context: Context) -> list[Memory]:
    """Decisions, and other notes that give a reason or read as important. One that faded unseen is promoted too."""
    db, mark, promoted = context.db, f"notes promoted for {context.agent}", []
    while True:
        with db.writing():
            rows = notes.unclosed_after(
                db, context.agent, ("decision", "done", "observation"), int(settings.get(db, mark) or 0)
            )
            for note in rows:
                essence = clip(note.text + (f" (why: {note.why})" if note.why else ""), LONGEST_ESSENCE)
                trajectory, importance = trajectory_of(f"{note.kind}: {essence}", context.config.memory.trajectories)
                if note.why or importance >= IMPORTANT:
                    draft = Draft(
                        essence, trajectory, note.written_at, max(importance, 0.5), f"note {note.id}", tags=[note.kind]
                    )
                    promoted.append(store(context, draft)[0])
            if not rows:
                return complete(db, promoted)
            settings.put(db, mark, str(rows[-1].id))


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
