"""Works out what later starts will read, whenever a session has said something: its handoff, and its memories."""

from pathlib import Path
from typing import TYPE_CHECKING

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, NoTranscript
from capsulekit.readers import places
from capsulekit.sessions import threads
from capsulekit.sessions.instances import ALL_WRITTEN, Instance, Unwritten
from capsulekit.store import messages, sessions
from capsulekit.store.settings import FOLLOWED, REMEMBER_LINES_READ
from capsulekit.system import faults

if TYPE_CHECKING:  # a start loads these only after a crash
    from capsulekit.ingest.files import Ingest
    from capsulekit.memory.remember_lines import Kept

_MOST_FOLLOWED = 8
_WORD = "remember"
_MOST_READ_AGAIN = 500  # messages; moving the mark costs a write


def hand_off(
    context: Context, path: Path, instance: Instance | None, unwritten: Unwritten = ALL_WRITTEN
) -> "tuple[str | None, Ingest]":
    """Stores what is new in the transcript and its sub-agents', and makes its handoff. Returns its session too."""
    from capsulekit.ingest.files import Ingest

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
    renew_handoff(context, row.session, instance, unwritten)
    return row.session, ingest


def renew_handoff(
    context: Context, session: str, instance: Instance | None, unwritten: Unwritten = ALL_WRITTEN
) -> None:
    """With an `instance`, the session is known to work here and now."""
    from capsulekit.sessions.from_transcript import refresh

    if instance:
        with context.db.writing():
            sessions.save(
                context.db, threads.seen(context, sessions.find(context.db, context.agent, session), instance)
            )
    refresh(context, session, unwritten)


def keep_remember_lines(context: Context, session: str | None = None, unwritten_reply: str = "") -> "list[Kept]":
    """Stores those of the messages that are new, and of a reply that the client has yet to write down."""
    db, agent = context.db, context.agent
    read_to, latest = REMEMBER_LINES_READ.get(db, agent), messages.latest_id(db)
    is_on = context.config.memory.remember_lines is not False
    rows = messages.said_by_agent_with(db, agent, _WORD, read_to, latest) if is_on else []
    reply = unwritten_reply if is_on and session and _WORD in unwritten_reply.lower() else ""
    if not (rows or reply) and latest - read_to <= _MOST_READ_AGAIN and (is_on or latest == read_to):
        return []
    from capsulekit.memory.remember_lines import keep, keep_from_message

    with context.writing():
        kept = [each for row in rows for each in keep_from_message(context, row)]
        REMEMBER_LINES_READ.put(db, latest, agent)
        return [*kept, *(keep(context, session, reply) if session and reply else ())]


def follow(context: Context, path: Path, saved_version: int | None = None) -> None:
    """From now on, `catch_up` picks up what a crash has left unsaved in this transcript."""
    db, agent = context.db, context.agent
    known = FOLLOWED.get(db, agent)
    if str(path) not in known or saved_version not in (None, known[str(path)]):
        with db.writing():
            others = [(name, version) for name, version in FOLLOWED.get(db, agent).items() if name != str(path)]
            FOLLOWED.put(db, dict([*others, (str(path), saved_version or 0)][-_MOST_FOLLOWED:]), agent)


def save(
    context: Context, path: Path, instance: Instance | None = None, unwritten: Unwritten = ALL_WRITTEN
) -> str | None:
    """The same as `hand_off`, for a transcript that is followed. Returns its session."""
    version = places.version(path)
    try:
        session, ingest = hand_off(context, path, instance, unwritten)
    except BadInput:
        follow(context, path, version)  # it is not worth another try until it grows
        raise
    follow(context, path, version)
    if ingest.first_skipped:
        faults.log(context.paths.state, str(ingest.first_skipped))
    return session


def catch_up(context: Context) -> None:
    """Saves the turns that no hook has saved."""
    saved = {Path(name): version for name, version in FOLLOWED.get(context.db, context.agent).items()}
    grown = [path for path in saved if places.exists(path) and places.version(path) not in (0, saved[path])]
    for path in sorted(grown, key=lambda path: places.file_of(path).stat().st_mtime):
        try:
            save(context, path)
        except NoTranscript:  # so far it holds only bookkeeping
            continue
        except BadInput as error:
            faults.log(context.paths.state, str(error))
    keep_remember_lines(context)
