"""From a pointer, as a user writes it, to the stored message that it means."""

import re

from capsulekit.errors import BadInput
from capsulekit.store import messages, transcripts
from capsulekit.store.database import Database
from capsulekit.store.messages import MessageRow
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.system.dates import moment_of
from capsulekit.text.lines import one_line

_START_OF_AN_ID = r"[0-9a-f]{8}(?:-[0-9a-f-]*)?"
_FORMS = "Give a session's id, NAME#line_N, NAME@TIME, or at least 8 digits of the SHA-256 of a message's text."


def resolve(db: Database, pointer: str) -> MessageRow:
    pointer = one_line(pointer, 1000).strip("[]`")
    if named := re.fullmatch(r"(?i)(.+)#(?:line_?|L)?(\d{1,15})", pointer):
        return _at_line(db, transcript_named(db, named[1]), int(named[2]))
    if transcripts.named(db, pointer) or (
        re.fullmatch(_START_OF_AN_ID, pointer) and transcripts.starting_with(db, pointer)
    ):
        return _at_line(db, transcript_named(db, pointer), None)
    if timed := re.fullmatch(r"(.+)[@#](.+)", pointer):
        found = messages.nearest_in_time(db, transcript_named(db, timed[1]).id, moment_of(timed[2]))
        if found is None:
            raise BadInput(f"the messages of {timed[1]} have no times. Name a line, as in {timed[1]}#line_1.")
        return found
    if hashed := re.fullmatch(r"(?:sha256:)?([0-9a-f]{8,64})", pointer.lower()):
        rows = messages.with_digest(db, hashed[1][:16])
        if len({row.text for row in rows}) > 1:
            raise BadInput(f"several messages have a hash that starts with {hashed[1]}. Give more of it.")
        if rows:
            return rows[0]
    raise BadInput(f"{pointer[:100]!r} points to nothing that is stored. {_FORMS}")


def transcript_named(db: Database, name: str) -> TranscriptRow:
    """By its name, or by the start of an id where that is clear."""
    found = transcripts.named(db, name)
    if found is None:
        similar = transcripts.starting_with(db, name) if re.match("[0-9a-f]{8}", name) else []
        shortest = min(similar, key=lambda row: len(row.name), default=None)
        if shortest is None or not all(row.name.startswith(shortest.name) for row in similar):
            hint = f"Several start so: {', '.join(row.name for row in similar[:5])}." if similar else ""
            raise BadInput(f"no transcript is named {name[:100]!r}. {hint or 'Store it with `capsule ingest PATH`.'}")
        found = shortest
    if found.forgotten:
        raise BadInput(f"the transcript {found.name} was erased with `capsule forget`.")
    return found


def _at_line(db: Database, transcript: TranscriptRow, line: int | None) -> MessageRow:
    near = messages.around(db, transcript.id, line or 0, 1)
    for row in near:
        if line in (None, row.line):
            return row
    nearest = f" The nearest: {', '.join(row.ref for row in near)}." if near else ""
    raise BadInput(f"no message is stored for line {line} of {transcript.name}.{nearest}")
