"""Stores the messages that a program holds in memory, as a transcript that has no file."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, BrokenRecord
from capsulekit.ingest.writer import Tally, Writer, prepared
from capsulekit.readers import MISSHAPEN, Message, Origin
from capsulekit.readers.plain_json import PlainJsonReader
from capsulekit.store import messages, transcripts
from capsulekit.text.remember_line import without_remember_lines

MOST_MESSAGES = 100_000


def add(context: Context, session: str, given: Iterable[Mapping[str, object]]) -> tuple[str | None, str]:
    """Those at the start that repeat the end of the session are not stored again.

    Returns the pointer of the last one, and the agent's reply as it was given.
    """
    db, read = context.db, _lines(given)
    replies = [each.text for each in read[-1] if each.role == "assistant"] if read else []
    lines = [[each for each in map(prepared, line) if isinstance(each, Message)] for line in read]
    with db.writing():
        own = next((row for row in transcripts.of_session(db, context.agent, session) if not row.path), None)
        if own and own.forgotten:
            raise BadInput(f"the conversation {session!r} was erased with `forget`. Go on under another id.")
        stored, uids = messages.last_uids(db, own.id, len(lines)) if own else {}, list(map(_uid, lines))
        last, known = max(stored, default=0), _overlap(list(stored.values()), uids)
        if new := list(enumerate(zip(lines[known:], uids[known:], strict=True), last + 1)):
            writer = Writer(context, Tally(context), Origin(session, session), None, own)
            own, now = own or writer.open(""), db.now()
            writer.write([each._replace(line=n, uid=uid, at=each.at or now) for n, (line, uid) in new for each in line])
    return f"{own.name}#line_{last + len(new)}" if own else None, "".join(replies)


def _lines(given: Iterable[Mapping[str, object]]) -> list[list[Message]]:
    """For each message that says something: its text, and its tool calls or results."""
    reader, lines = PlainJsonReader(), []
    for number, record in enumerate(given, 1):
        if number > MOST_MESSAGES:
            raise BadInput(f"one call may add {MOST_MESSAGES:,} messages, so none was added. Add them in parts.")
        try:
            entries = list(reader.read(number, dict(record)))
        except (BrokenRecord, *MISSHAPEN) as error:
            cause = error if isinstance(error, BrokenRecord) else "give a list of dicts with 'role' and 'content'"
            raise BadInput(f"nothing was added, since message {number} cannot be read: {cause}.") from None
        lines.append([each for each in entries if isinstance(each, Message) and (each.text or each.call_id)])
    return [line for line in lines if line]


def _overlap(stored: Sequence[str], given: Sequence[str]) -> int:
    starts = (
        start
        for start in range(len(stored))
        if stored[start] == given[0] and stored[start:] == given[: len(stored) - start]
    )
    return len(stored) - next(starts, len(stored))


def _uid(line: Sequence[Message]) -> str:
    """It outlasts `forget`. A program's history may hold the replies as the user saw them, without Remember lines."""
    said = [(each.role, without_remember_lines(each.text)) for each in line]
    return sha256(ascii(said).encode()).hexdigest()[:16]
