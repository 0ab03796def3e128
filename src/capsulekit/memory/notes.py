"""Notes: what the agent writes down on purpose. Most fade. A rule or a decision is a memory with a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, choose
from capsulekit.store import memories, sessions
from capsulekit.store import notes as table
from capsulekit.store.memories import AGENT, PERSON, MemoryRow
from capsulekit.store.notes import OF_A_THREAD, NoteRow
from capsulekit.system.clock import DAY, NEVER, Duration, iso, seconds
from capsulekit.system.dates import first_day
from capsulekit.text.lines import flatten, one_line, size
from capsulekit.text.markers import without_closed_private
from capsulekit.text.redact import redact

KINDS = ("doing", "next", "done", "blocked", "decision", "priority", "rule", "mood", "observation")
MAX_BYTES = 4000
_ONE_AT_A_TIME = ("doing", "priority", "mood")
_FADES_AFTER = {"done": 3 * DAY, "decision": 14 * DAY, "observation": DAY, "mood": DAY}


@dataclass(frozen=True)
class Note:
    id: int
    agent: str
    kind: str
    text: str
    why: str | None
    time: str
    fades: str | None
    session: str | None = None
    on: str | None = None  # when it first shows

    @classmethod
    def of(cls, row: NoteRow) -> "Note":
        fades = iso(row.open_until) if 0 < row.open_until < NEVER else None
        on = iso(row.shows_from) if row.shows_from else None
        return cls(row.id, row.agent, row.kind, row.text, row.why, iso(row.written_at), fades, row.session, on)


def write(
    context: Context,
    kind: str,
    text: str,
    why: str | None,
    ttl: Duration | None,
    session: str | None,
    on: str | date | None,
) -> Note:
    """A note for a later day belongs to no thread, and fades counting from that day."""
    kind, shows_from = choose("kind of note", kind, KINDS), first_day(on, context.db.now()) if on else None
    if shows_from and kind in _ONE_AT_A_TIME:
        raise BadInput(f"a `{kind}` note tells of the present, so it takes no day. Write it as a `next` note.")
    if len(text) + len(why or "") > MAX_BYTES or size(redact(text + (why or ""))) > MAX_BYTES:
        raise BadInput(
            f"a note with its reason may have {MAX_BYTES:,} bytes. Put the detail in a file and note its path."
        )
    text, why = redact(without_closed_private(text)).strip(), redact(without_closed_private(why or "")).strip() or None
    if not flatten(text):
        raise BadInput(f'the note is empty. Say what to keep: {context.command("note", kind)} "TEXT"')
    lifetime = _FADES_AFTER.get(kind) if ttl is None else seconds(ttl)
    db = context.db
    with context.writing():
        now = db.now()
        until = max(now, shows_from or 0) + lifetime if lifetime else NEVER
        writer = one_line(session, 200) if session and not shows_from else None
        note = NoteRow(0, context.agent, kind, text, why, now, until, writer, shows_from)
        outdated = _outdated_by(context, note)
        for each in outdated:
            table.close(db, each.id)
        if kind in table.LASTING:
            note = note._replace(text=flatten(text), why=why and flatten(why))
            author = AGENT if session or context.is_in_loop() else PERSON
            note = note._replace(memory_id=_as_a_memory(context, note, author, outdated).id)
        return Note.of(table.add(db, note))


def _as_a_memory(context: Context, note: NoteRow, author: str, outdated: list[NoteRow]) -> MemoryRow:
    from capsulekit.memory import writing  # slow to load, and most notes are no memories
    from capsulekit.memory.trajectories import trajectory_named, trajectory_of

    draft, configured = memories.of_a_note(note, author), context.config.memory.trajectories
    trajectory = trajectory_named(draft.trajectory, configured) or trajectory_of(note.text, configured)[0]
    draft = writing.made_here(context, draft._replace(trajectory=trajectory))
    earlier = memories.with_ids(context.db, [each.memory_id or 0 for each in outdated if each.why != note.why])
    return writing.write(context, draft, (), [note.kind], earlier)[0]


def _outdated_by(context: Context, new: NoteRow) -> list[NoteRow]:
    """Each new instance is apt to note the same rule or step again, and `done` ends the step that it repeats."""
    from capsulekit.text.likeness import is_same

    db, kinds = context.db, OF_A_THREAD if new.kind == "done" else (new.kind,)
    rivals = [] if new.kind == "observation" else table.all_open(db, context.agent, kinds, new.written_at)
    if new.kind not in _ONE_AT_A_TIME:
        rivals = [each for each in rivals if _day(each, new) == _day(new, new) and is_same(each.text, new.text)]
    if new.kind in OF_A_THREAD:
        thread = sessions.find(db, context.agent, new.session).thread if new.session else None
        others = sessions.of_other_threads(db, context.agent, rivals, thread, new.session)
        return [each for each in rivals if each.id not in others]
    return rivals


def _day(note: NoteRow, new: NoteRow) -> float:
    """The same words for another day are another note."""
    return max(note.shows_from or 0, new.written_at)


def open_notes(context: Context, kind: str | None) -> list[Note]:
    kinds, now = [choose("kind of note", kind, KINDS)] if kind else KINDS, context.db.now()
    return [Note.of(row) for row in table.all_open(context.db, context.agent, kinds, now)]


def close(context: Context, ids: Sequence[int]) -> list[Note]:
    """A rule or a decision that is closed no longer holds, so its memory is archived."""
    db, closed = context.db, []
    with context.writing():
        for note_id in ids:
            found = table.with_ids(db, [note_id] if 0 < note_id < 2**63 else [])
            if not found or (note := found[0]).agent != context.agent:
                listing = context.command("note", "list")
                raise BadInput(f"{context.agent} has no note {note_id}, so none was closed. `{listing}` shows the ids.")
            table.close(db, note_id)
            is_lasting = note.kind in table.LASTING and note.open_until
            for memory in memories.with_ids(db, [note.memory_id or 0] if is_lasting else []):
                memories.update(db, memory._replace(state="archived", pinned=0, pinned_by=None))
            closed.append(Note.of(note._replace(open_until=0)))
    return closed


def with_reason(note: Note) -> str:
    return flatten(table.with_reason(note.text, note.why))
