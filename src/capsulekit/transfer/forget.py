"""Erasing a memory or a transcript for good."""

from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE
from capsulekit.errors import BadInput
from capsulekit.ingest.read_so_far import ReadSoFar
from capsulekit.memory.records import Memory, complete, with_id
from capsulekit.sessions.from_transcript import refresh
from capsulekit.store import digests, erasure, memories, sessions, transcripts, wakes
from capsulekit.store.memories import MemoryRow
from capsulekit.store.transcripts import TranscriptRow


@dataclass(frozen=True)
class Forgotten:
    memories: list[Memory]  # the one that was named
    transcripts: list[str]
    messages: int
    distilled: int  # memories that went with the transcripts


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
    messages = distilled = 0
    for each in family:
        its_messages, its_memories = erasure.transcript(context.db, each.id)
        messages += its_messages
        distilled += its_memories
        progress = ReadSoFar.decoded(each.progress).without_text().encoded() if each.progress else ""
        transcripts.mark_forgotten(context.db, each.id, progress)
    _hand_off_anew(context, row.session)
    return Forgotten([], [each.name for each in family], messages, distilled)


def _hand_off_anew(context: Context, session: str) -> None:
    """The handoffs of the sessions that continued it have its words too."""
    db, agent = context.db, context.agent
    thread = sessions.of_thread(db, agent, sessions.find(db, agent, session).thread)
    if all(file.forgotten for file in transcripts.of_session(db, agent, session)):
        sessions.remove(db, agent, session)
    heirs = [row for row in thread if row.continues and row.session != session]
    for row in heirs:
        digests.remove(db, agent, row.session)
    for row in heirs:
        if row.handed_off_at:
            refresh(context, row.session)
            sessions.save(db, row)  # it is no more recent than it was
