"""The automatic handoff: bring a session's digest up to date with its stored messages, and keep what it says."""

from collections.abc import Iterator, Mapping

import msgspec

from capsulekit.config.context import Context
from capsulekit.sessions import threads
from capsulekit.sessions.digest import Digest
from capsulekit.sessions.entries import summary_of
from capsulekit.sessions.instances import ALL_WRITTEN, Unwritten
from capsulekit.sessions.summary import SHAPE, Summary
from capsulekit.store import digests, messages, sessions, transcripts
from capsulekit.store.messages import MessageRow
from capsulekit.store.sessions import SessionRow
from capsulekit.store.transcripts import TranscriptRow

_PAGE = 2000


def refresh(context: Context, session: str, unwritten: Unwritten = ALL_WRITTEN) -> None:
    db, agent = context.db, context.agent
    stored, files = digests.state(db, agent, session), transcripts.of_session(db, agent, session)
    row, has_handoff = sessions.find(db, agent, session), threads.has_handoff(context, session)
    digest = (has_handoff and _decoded(stored)) or _inherited(context, row)
    before = dict(digest.read_to)
    _fold(context, row, digest)
    if digest.read_to == before and unwritten == ALL_WRITTEN:
        return
    if not (has_handoff or row.continues) and (earlier := _continued(context, row, digest)):
        row = row._replace(continues=earlier.session, thread=earlier.thread)
        digest = _fold(context, row, _inherited(context, row))
    main = _main(files)
    last_line = f"{main}#line_{digest.read_to.get(main, (1,))[0]}"
    if unwritten.compact:
        digest.hear_compact(unwritten.compact, last_line)
    summary = summary_of(digest.with_reply(unwritten.reply, last_line), main)
    summary.in_git = threads.in_git(context, session, summary)
    state, said = msgspec.json.encode(digest).decode(), msgspec.json.encode(summary).decode()
    with db.writing():
        if digests.state(db, agent, session) == stored:  # else another process has saved a later one
            digests.save(db, agent, session, state, said if summary.lines else "")
            _mark_handed_off(context, row, digest)


def made_again(context: Context, session: str, *, in_full: bool) -> Summary:
    """From the stored messages. `in_full` drops nothing of this session."""
    row = sessions.find(context.db, context.agent, session)
    digest = _fold(context, row, _inherited(context, row), is_bounded=not in_full)
    return summary_of(digest, _main(transcripts.of_session(context.db, context.agent, session)), in_full=in_full)


def unread(
    context: Context, files: list[TranscriptRow], read_to: Mapping[str, tuple[int, int]]
) -> Iterator[tuple[MessageRow, bool]]:
    """Each message, with whether it is in a sub-agent's transcript."""
    for file in sorted(files, key=lambda file: (not file.is_helper, bool(file.first_position))):
        place = read_to.get(file.name, (0, 0))
        while page := messages.after(context.db, file.id, *place, _PAGE):
            yield from ((row.to_volunteer(), bool(file.is_helper)) for row in page)
            place = page[-1].line, page[-1].id


def _fold(context: Context, session: SessionRow, digest: Digest, *, is_bounded: bool = True) -> Digest:
    files = transcripts.of_session(context.db, context.agent, session.session)
    digest.work.folder = session.worktree or session.folder or ""
    for row, by_helper in unread(context, files, digest.read_to):
        digest.take(row, by_helper=by_helper)
        if is_bounded:
            digest.trim()
    return digest


def _continued(context: Context, row: SessionRow, own: Digest) -> SessionRow | None:
    """The session whose work this new one goes on with. A loop's instance always does."""
    earlier = sessions.find(context.db, context.agent, row.given) if row.given else threads.latest_here(context, row)
    if earlier is None or row.in_loop:
        return earlier
    if row.is_scripted and own.left_nothing:
        return None
    return earlier if own.goes_on_with(_up_to(context, earlier.session)) else None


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
        digest = _fold(context, sessions.find(db, agent, name), digest.handed_on())
    return digest


def _mark_handed_off(context: Context, decided: SessionRow, digest: Digest) -> None:
    db, agent = context.db, context.agent
    row = sessions.find(db, agent, decided.session)
    if decided.continues and not row.continues:
        sessions.save(db, sessions.find(db, agent, decided.continues)._replace(handed_off_at=None))
    is_unattended = bool(row.is_scripted and digest.left_nothing) or (digest.is_timed and not digest.requests)
    is_one_off = is_unattended and not (row.in_loop or decided.continues)
    row = row._replace(continues=decided.continues, thread=decided.thread)
    sessions.save(db, row._replace(is_slight=int(is_one_off), handed_off_at=db.now()))


def _main(files: list[TranscriptRow]) -> str:
    ranked = sorted(files, key=lambda file: (not file.is_helper, bool(file.first_position), file.id))
    return ranked[-1].name if ranked else ""


def _decoded(stored: str | None) -> Digest | None:
    """None for another release's shape too. The messages are the truth, so it is made again."""
    try:
        digest = msgspec.json.decode(stored or "{}", type=Digest)
    except msgspec.DecodeError:
        return None
    return digest if digest.shape == SHAPE else None
