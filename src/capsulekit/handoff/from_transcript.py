"""The automatic handoff: bring a session's digest up to date with its stored messages, and keep what it says."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from capsulekit.errors import BadInput
from capsulekit.handoff.digest import Digest
from capsulekit.handoff.entries import summary_of
from capsulekit.handoff.summary import Group, Summary
from capsulekit.ingest.files import Ingest
from capsulekit.store import digests, messages, transcripts
from capsulekit.store.context import Context
from capsulekit.store.messages import MessageRow
from capsulekit.store.transcripts import TranscriptRow

_PAGE = 2000


def hand_off(context: Context, path: Path, last_words: str = "") -> tuple[str | None, Ingest]:
    """Stores what is new in the transcript and its sub-agents', and digests it. Returns its session too."""
    ingest = Ingest(context)
    try:
        row = ingest.file(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except BadInput as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    if row is None or row.forgotten:
        return None, ingest
    ingest.sub_agents_of(row, path)
    refresh(context, row.session, last_words)
    return row.session, ingest


def refresh(context: Context, session: str, last_words: str) -> None:
    """`last_words` is a reply that the client may not have written to the transcript yet."""
    db = context.db
    stored = digests.state(db, context.agent, session)
    digest = _decoded(stored)
    files = transcripts.of_session(db, context.agent, session)
    before = dict(digest.read_to)
    for row, by_helper in unread(context, files, digest):
        digest.take(row, by_helper=by_helper)
        digest.trim()
    if digest.read_to != before or last_words:
        summary = summary_of(digest.with_last_words(last_words, _main(files)), _main(files), most_remarks=70)
        with db.writing():
            if digests.state(db, context.agent, session) == stored:  # else another process has saved a later one
                state, said = msgspec.json.encode(digest).decode(), msgspec.json.encode(summary).decode()
                digests.save(db, context.agent, session, state, said if summary.entries else "")


def in_full(context: Context, session: str) -> Summary:
    """The same with nothing dropped, from the stored messages."""
    digest, files = Digest(), transcripts.of_session(context.db, context.agent, session)
    for row, by_helper in unread(context, files, digest):
        digest.take(row, by_helper=by_helper)
    return summary_of(digest, _main(files), most_remarks=None)


def unread(context: Context, files: list[TranscriptRow], digest: Digest) -> Iterator[tuple[MessageRow, bool]]:
    for file in sorted(files, key=lambda file: (not file.is_helper, bool(file.first_position))):
        while page := messages.after(context.db, file.id, *digest.read_to.get(file.name, (0, 0)), _PAGE):
            yield from ((row, bool(file.is_helper)) for row in page)


def _main(files: list[TranscriptRow]) -> str:
    return max(files, key=lambda file: (not file.is_helper, bool(file.first_position), file.id)).name


def _decoded(stored: str | None) -> Digest:
    try:
        return msgspec.json.decode(stored or "{}", type=Digest)
    except msgspec.DecodeError:  # another release's shape; the messages are the truth, so it is made again
        return Digest()


def done_outside(context: Context, session: str) -> list[str]:
    """What the session's handoff lists as done outside the working folder."""
    rows = digests.latest(context.db, context.agent, 1, session)
    entries = msgspec.json.decode(rows[0].summary, type=Summary).entries if rows else []
    return [entry.text for entry in entries if entry.group is Group.ACTIONS]
