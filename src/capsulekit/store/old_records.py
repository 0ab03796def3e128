"""Records as releases 0.1 and 0.2 wrote them, in today's form. It runs once: in a migration, or in an import."""

import json
import uuid

from capsulekit.store import memories, notes, passages, sessions, settings, tables
from capsulekit.store.database import Database
from capsulekit.store.memories import AGENT, DISTILLER, PERSON, MemoryRow
from capsulekit.store.notes import NoteRow
from capsulekit.text.likeness import fingerprint, is_same
from capsulekit.text.lines import flatten

_AUTHORS = {"said": AGENT, "noted": AGENT, "distilled": DISTILLER, "model": DISTILLER}
_SETTINGS = {  # each was followed by an agent's name
    "edge for ": settings.BLIND_SPOTS.name,
    "sources failing for ": settings.FAILING_SOURCES.name,
    "transcripts followed by ": settings.FOLLOWED.name,
    "notes promoted for ": settings.NOTES_PROMOTED.name,
    "Remember lines read for ": settings.REMEMBER_LINES_READ.name,
}


def upgrade_all(db: Database) -> None:
    for name, value in db.run("SELECT name, value FROM old_settings"):
        if name in ("model", "embedded by"):
            settings.EMBEDDING_MODEL.put(db, value)
        else:
            tables.insert(db, "settings", setting(name) | {"value": value})
    db.run("DROP TABLE old_settings")
    if last := db.run("SELECT max(id) FROM passages")[0][0]:
        settings.OLD_PASSAGES.put(db, last)
    for page in tables.pages(db, "memories", MemoryRow._fields, ("id",)):
        for old in page:
            row, note_id = memory(MemoryRow(**old))
            memories.update(db, row)
            tables.update(db, "notes", {"memory_id": row.id}, {"id": note_id or 0})
    turn_notes_into_memories(db)
    sessions.add_missing(db)


def setting(name: str) -> dict[str, str]:
    start = next((start for start in _SETTINGS if name.startswith(start)), "")
    return {"name": _SETTINGS.get(start, name), "agent": name.removeprefix(start) if start else ""}


def memory(old: MemoryRow) -> tuple[MemoryRow, int | None]:
    """With the number of the note that it was promoted from."""
    origin, _, note = old.origin.replace("note ", "noted ").partition(" ")
    is_rule = origin == "said" and old.importance == memories.IMPORTANCE_OF_A_RULE
    new = old._replace(
        origin=origin,
        author=_AUTHORS.get(origin, PERSON),
        is_rule=int(is_rule),
        pinned_by=(AGENT if is_rule else PERSON) if old.pinned else None,
    )
    return new, int(note) if note else None


def turn_notes_into_memories(db: Database) -> None:
    for note in notes.lasting_with_text(db):
        new = _as_a_memory(note)
        promoted = memories.with_ids(db, [note.memory_id] if note.memory_id else [])
        twins = [
            each
            for each in memories.with_fingerprint(db, note.agent, new.fingerprint)
            if is_same(each.essence, new.essence)
        ]
        known = next((each for each in (*promoted, *twins) if each in promoted or each.state != "superseded"), None)
        if known is None:
            known = memories.add(db, new)
            passages.add(db, [passages.memory_passage(db, known, ())])
        elif known.state == "superseded":
            notes.close(db, note.id)
        elif new.state == "current":
            as_a_rule = {"is_rule": 1, "pinned": 1, "pinned_by": known.pinned_by or new.author} if new.is_rule else {}
            changes = {"essence": new.essence, "fingerprint": new.fingerprint, "state": "current", **as_a_rule}
            tables.update(db, "memories", changes, {"id": known.id})
        notes.link(db, note._replace(why=flatten(note.why or "") or None), known.id)


def _as_a_memory(note: NoteRow) -> MemoryRow:
    """Its id comes from the note, so that the same note gives the same memory in every copy of a store."""
    row = memories.of_a_note(note, AGENT if note.session else PERSON)
    return row._replace(
        pinned_by=row.author if row.pinned else None,
        capsule_id=str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([note.agent, note.written_at, row.essence]))),
        agent=note.agent,
        written_at=note.written_at,
        fingerprint=fingerprint(row.essence),
    )
