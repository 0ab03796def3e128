"""The automatic handoff: bring a session's digest up to date with its stored messages, and keep what it says."""

from collections.abc import Iterator

import msgspec

from capsulekit.config.context import Context
from capsulekit.sessions import threads
from capsulekit.sessions.continuing import concerns, is_one_line
from capsulekit.sessions.digest import SHAPE, Digest
from capsulekit.sessions.entries import summary_of
from capsulekit.sessions.instances import ALL_WRITTEN, Unwritten
from capsulekit.sessions.summary import Group, Summary
from capsulekit.store import digests, messages, sessions, transcripts
from capsulekit.store.messages import MessageRow
from capsulekit.store.sessions import SessionRow
from capsulekit.store.transcripts import TranscriptRow

_PAGE = 2000


def refresh(context: Context, session: str, unwritten: Unwritten = ALL_WRITTEN) -> None:
    db, agent = context.db, context.agent
    stored, files = digests.state(db, agent, session), transcripts.of_session(db, agent, session)
    row, digest = sessions.find(db, agent, session), _decoded(stored)
    has_handoff = threads.has_handoff(context, session)
    if not (has_handoff or row.continues) and (earlier := _continued(context, row, files)):
        row = row._replace(continues=earlier.session, thread=earlier.thread)
    if digest is None or not has_handoff:
        digest = _inherited(context, row)
    before = dict(digest.read_to)
    _fold(context, files, digest)
    if digest.read_to == before and unwritten == ALL_WRITTEN:
        return
    main = _main(files)
    last_line = f"{main}#line_{digest.read_to.get(main, (1,))[0]}"
    if unwritten.compact:
        digest.hear_compact(unwritten.compact, last_line)
    summary = summary_of(digest.with_reply(unwritten.reply, last_line), main)
    state, said = msgspec.json.encode(digest).decode(), msgspec.json.encode(summary).decode()
    with db.writing():
        if digests.state(db, agent, session) == stored:  # else another process has saved a later one
            digests.save(db, agent, session, state, said if summary.entries else "")
            _mark_handed_off(context, row, is_one_line=is_one_line(digest))


def in_full(context: Context, session: str) -> Summary:
    """The same with nothing of this session dropped, from the stored messages."""
    files = transcripts.of_session(context.db, context.agent, session)
    digest = _inherited(context, sessions.find(context.db, context.agent, session))
    for row, by_helper in unread(context, files, digest):
        digest.take(row, by_helper=by_helper)
    return summary_of(digest, _main(files), in_full=True)


def unread(context: Context, files: list[TranscriptRow], digest: Digest) -> Iterator[tuple[MessageRow, bool]]:
    for file in sorted(files, key=lambda file: (not file.is_helper, bool(file.first_position))):
        read_to = digest.read_to.get(file.name, (0, 0))
        while page := messages.after(context.db, file.id, *read_to, _PAGE):
            yield from ((row, bool(file.is_helper)) for row in page)
            read_to = page[-1].line, page[-1].id


def _fold(context: Context, files: list[TranscriptRow], digest: Digest) -> None:
    for row, by_helper in unread(context, files, digest):
        digest.take(row, by_helper=by_helper)
        digest.trim()


def _continued(context: Context, row: SessionRow, files: list[TranscriptRow]) -> SessionRow | None:
    """The session whose work this new one goes on with. A loop's instance always does."""
    db = context.db
    earlier = sessions.find(db, context.agent, row.given) if row.given else threads.latest_here(context, row)
    if earlier is None or row.in_loop:
        return earlier
    first = [each for file in files if not file.is_helper for each in messages.first_requests(db, file.id, 1)]
    return earlier if first and concerns(first[0].text, _up_to(context, earlier.session)) else None


def _inherited(context: Context, row: SessionRow) -> Digest:
    return _up_to(context, row.continues).handed_on() if row.continues else Digest(SHAPE)


def _up_to(context: Context, session: str) -> Digest:
    """The thread's digest at the end of that session. What is not stored is made again, from the earliest on."""
    db, agent = context.db, context.agent
    missing: dict[str, None] = {}
    name: str | None = session
    digest = None
    while name and name not in missing and not (digest := _decoded(digests.state(db, agent, name))):
        missing[name] = None
        name = sessions.find(db, agent, name).continues
    digest = digest or Digest(SHAPE)
    for name in reversed(missing):
        digest = digest.handed_on()
        _fold(context, transcripts.of_session(db, agent, name), digest)
    return digest


def _mark_handed_off(context: Context, decided: SessionRow, *, is_one_line: bool) -> None:
    db, agent = context.db, context.agent
    row = sessions.find(db, agent, decided.session)
    if decided.continues and not row.continues:
        sessions.save(db, sessions.find(db, agent, decided.continues)._replace(handed_off_at=None))
    is_slight = bool(row.is_scripted and is_one_line and not (row.in_loop or decided.continues))
    row = row._replace(continues=decided.continues, thread=decided.thread)
    sessions.save(db, row._replace(is_slight=int(is_slight), handed_off_at=db.now()))


def _main(files: list[TranscriptRow]) -> str:
    return max(files, key=lambda file: (not file.is_helper, bool(file.first_position), file.id)).name


def _decoded(stored: str | None) -> Digest | None:
    """None for another release's shape too. The messages are the truth, so it is made again."""
    try:
        digest = msgspec.json.decode(stored or "{}", type=Digest)
    except msgspec.DecodeError:
        return None
    return digest if digest.shape == SHAPE else None


def done_outside(context: Context, session: str) -> list[str]:
    """What the session's handoff lists as done outside the working folder."""
    rows = digests.latest(context.db, context.agent, 1, session)
    entries = msgspec.json.decode(rows[0].summary, type=Summary).entries if rows else []
    return [entry.text for entry in entries if entry.group is Group.ACTIONS]
