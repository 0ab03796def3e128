"""What becomes of memories over time: notes are promoted, idle memories archived, old text pruned, and some erased."""

from dataclasses import dataclass

import msgspec

from capsulekit.archive.ingest import ReadSoFar
from capsulekit.clock import seconds
from capsulekit.context import CAPSULE_FILE, Context
from capsulekit.errors import BadInput
from capsulekit.memory.cues import trajectory_of
from capsulekit.memory.records import Memory, complete, with_id
from capsulekit.memory.writing import LONGEST_ESSENCE, Draft, store
from capsulekit.store import erasure, memories, notes, settings, transcripts, wakes
from capsulekit.store.memories import MemoryRow
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.text import clip

IMPORTANT = 0.6


@dataclass(frozen=True)
class Forgotten:
    memories: list[Memory]  # the one that was named
    transcripts: list[str]
    messages: int
    distilled: int  # memories that went with the transcripts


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


def forget(context: Context, target: str) -> Forgotten:
    db = context.db
    with db.writing():
        transcript = transcripts.named(db, target)
        wakes.clear(db)  # any of them may quote it
        if transcript and transcript.agent == context.agent:
            forgotten = _forget_transcript(context, transcript)
        elif memory := with_id(context, target):
            forgotten = _forget_memory(context, memory)
        else:
            raise BadInput(
                f"{target[:100]!r} names no memory or transcript of {context.agent}, so nothing was erased. "
                "Give a memory's id, or the part of a pointer before the #."
            )
    if any(memory.shared for memory in forgotten.memories):
        for agent in set(context.config.agent.names) - {context.agent}:
            context._replace(agent=agent).generated(CAPSULE_FILE).unlink(missing_ok=True)  # made anew at its next wake
    return forgotten


def _forget_memory(context: Context, row: MemoryRow) -> Forgotten:
    shown = complete(context.db, [row])
    erasure.memories(context.db, [row.id])
    memories.bury(context.db, row.agent, row.fingerprint)
    if row.origin.startswith("note "):
        erasure.note(context.db, int(row.origin.removeprefix("note ")))
    return Forgotten(shown, [], 0, 0)


def _forget_transcript(context: Context, row: TranscriptRow) -> Forgotten:
    """A session goes with its sub-agents and rewind files, and a file with its other versions."""
    session = transcripts.of_session(context.db, row.agent, row.session) if row.name == row.session else []
    versions = [each for each in transcripts.with_stem(context.db, row.agent, row.stem) if each.path == row.path]
    family = sorted({*session, *versions})
    counts = [erasure.transcript(context.db, each.id) for each in family]
    for each in family:
        reading = msgspec.json.decode(each.progress, type=ReadSoFar) if each.progress else None
        bare = msgspec.json.encode(ReadSoFar(reading.bookmark, type(reading.reader)())).decode() if reading else ""
        transcripts.mark_forgotten(context.db, each.id, bare)
    return Forgotten([], [each.name for each in family], *map(sum, zip(*counts, strict=True)))
