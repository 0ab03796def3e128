"""Short-term memory that the agent writes on purpose."""

from collections.abc import Sequence
from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, choose
from capsulekit.sessions import threads
from capsulekit.store import journal
from capsulekit.store import notes as table
from capsulekit.store.notes import NoteRow
from capsulekit.system.clock import DAY, NEVER, Duration, iso, seconds
from capsulekit.text.lines import flatten, one_line, size
from capsulekit.text.redact import redact

KINDS = ("doing", "next", "done", "blocked", "decision", "priority", "rule", "mood", "observation")
MAX_BYTES = 4000
OF_A_THREAD = ("doing", "next", "blocked")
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
    def of(cls, row: table.NoteRow) -> "Note":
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
    shows_from: float | None = None,
) -> Note:
    """A note for a later day belongs to no thread, and fades counting from that day."""
    kind = choose("kind of note", kind, KINDS)
    if shows_from and kind in _ONE_AT_A_TIME:
        raise BadInput(f"a `{kind}` note tells of the present, so it takes no day. Write it as a `next` note.")
    if len(text) + len(why or "") > MAX_BYTES or size(redact(text + (why or ""))) > MAX_BYTES:
        raise BadInput(
            f"a note with its reason may have {MAX_BYTES:,} bytes. Put the detail in a file and note its path."
        )
    text, why = redact(text).strip(), redact(why or "").strip() or None
    if not flatten(text):
        raise BadInput(f'the note is empty. Say what to keep: {context.command("note", kind)} "TEXT"')
    lifetime = _FADES_AFTER.get(kind) if ttl is None else seconds(ttl)
    db = context.db
    with journal.writing(context, with_notes=kind in (*journal.STANDING, "done")):
        now = db.now()
        until = max(now, shows_from or 0) + lifetime if lifetime else NEVER
        writer = one_line(session, 200) if session and not shows_from else None
        note = table.NoteRow(0, context.agent, kind, text, why, now, until, writer, shows_from)
        for outdated in _outdated_by(context, note):
            table.close(db, context.agent, outdated.id, now)
        return Note.of(table.add(db, note))


def _outdated_by(context: Context, new: table.NoteRow) -> list[table.NoteRow]:
    """Each new instance is apt to note the same rule or step again, and `done` ends the step that it repeats."""
    if new.kind in _FADES_AFTER and new.kind not in ("done", "mood"):
        return []
    kinds = OF_A_THREAD if new.kind == "done" else (new.kind,)
    rivals = table.all_open(context.db, context.agent, kinds, new.written_at)
    if new.kind not in _ONE_AT_A_TIME:
        rivals = [
            each for each in rivals if _wording(each.text) == _wording(new.text) and _day(each, new) == _day(new, new)
        ]
    if new.kind in OF_A_THREAD:
        thread = threads.thread_of(context, new.session) if new.session else None
        others = threads.of_other_threads(context, rivals, thread, new.session)
        return [each for each in rivals if each.id not in others]
    return rivals


def _day(note: table.NoteRow, new: table.NoteRow) -> float:
    """The same words for another day are another note."""
    return max(note.shows_from or 0, new.written_at)


def _wording(text: str) -> list[str]:
    return text.casefold().rstrip(".!").split()


def open_notes(context: Context, kind: str | None) -> list[Note]:
    kinds, now = [choose("kind of note", kind, KINDS)] if kind else KINDS, context.db.now()
    return [Note.of(row) for row in table.all_open(context.db, context.agent, kinds, now)]


def close(context: Context, ids: Sequence[int]) -> list[Note]:
    closed = []
    with journal.writing(context, with_notes=True):
        for note_id in ids:
            row = table.close(context.db, context.agent, note_id, context.db.now()) if 0 < note_id < 2**63 else None
            if row is None:
                listing = context.command("note", "list")
                raise BadInput(f"{context.agent} has no note {note_id}, so none was closed. `{listing}` shows the ids.")
            closed.append(Note.of(row))
    return closed


def with_reason(note: Note | table.NoteRow) -> str:
    return flatten(note.text) + (f" (why: {flatten(note.why)})" if note.why else "")


_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_ROUTINE_FROM = 3  # two that differ in a number may be two facts


def collapsed(newest_first: Sequence[NoteRow]) -> list[tuple[NoteRow, str, int]]:
    """The newest of each set, with words for the size of the set, and that size."""
    sets: dict[tuple[str, str], list[NoteRow]] = {}
    for note in newest_first:
        sets.setdefault((note.agent, f"{note.text} {note.why}".lower().translate(_WITHOUT_DIGITS)), []).append(note)
    lines = []
    for same in sets.values():
        is_alike = all(note.text.lower() == same[0].text.lower() for note in same)
        if len(same) >= (2 if is_alike else _ROUTINE_FROM):
            lines.append((same[0], f", {len(same)} times{'' if is_alike else ' with other numbers'}", len(same)))
        else:
            lines += [(note, "", 1) for note in same]
    return sorted(lines, key=lambda line: -line[0].id)
