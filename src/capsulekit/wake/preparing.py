"""Works out what later starts will read, whenever a session has said something: its handoff, and its memories."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, NoTranscript
from capsulekit.readers import places
from capsulekit.sessions import threads
from capsulekit.sessions.instances import ALL_WRITTEN, Instance, Unwritten
from capsulekit.store import messages, sessions, tables
from capsulekit.store.settings import FOLLOWED, REMEMBER_LINES_READ
from capsulekit.system import faults

if TYPE_CHECKING:  # a start loads these only after a crash
    from capsulekit.ingest.files import Ingest
    from capsulekit.memory.remember_lines import Kept

SECONDS_AT_A_START = 1  # of work on one transcript
_MOST_FOLLOWED = 8
_PARTLY_READ = -1  # in place of a version
_WORD = "remember"
_MOST_READ_AGAIN = 500  # messages; moving the mark costs a write


def hand_off(
    context: Context,
    path: Path,
    instance: Instance | None,
    unwritten: Unwritten = ALL_WRITTEN,
    seconds: float = math.inf,
) -> "tuple[str | None, Ingest]":
    """Stores what is new in the transcript and its sub-agents', and makes its handoff. Returns its session too."""
    from capsulekit.ingest.files import Ingest

    ingest = Ingest(context, seconds=seconds)
    try:
        row = ingest.file(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except BadInput as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    if row is None or row.forgotten:
        return None, ingest
    ingest.sub_agents_of(row, path)
    if not ingest.has_stopped:  # else it would give the middle of the work as its end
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


def are_remember_lines_asked_for(context: Context, *, in_a_session: bool = True) -> bool:
    """A loop's replies may go to customers, so there the setting has to say so."""
    setting = context.config.memory.remember_lines
    return in_a_session and not context.is_in_loop() if setting is None else setting


def keep_remember_lines(context: Context, session: str | None = None, unwritten_reply: str = "") -> "list[Kept]":
    """Stores those of the messages that are new, and of a reply that the client has yet to write down."""
    db, agent = context.db, context.agent
    read_to, latest = REMEMBER_LINES_READ.get(db, agent), tables.last_id(db, "messages")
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
            unfinished = [each for each in others if each[1] == _PARTLY_READ and places.exists(Path(each[0]))]
            FOLLOWED.put(db, dict([*unfinished, *others[1 - _MOST_FOLLOWED :], (str(path), saved_version or 0)]), agent)


def save(
    context: Context,
    path: Path,
    instance: Instance | None = None,
    unwritten: Unwritten = ALL_WRITTEN,
    seconds: float = math.inf,
) -> str | None:
    """The same as `hand_off`, for a transcript that is followed. Returns its session."""
    version = places.version(path)
    try:
        session, ingest = hand_off(context, path, instance, unwritten, seconds)
    except BadInput:
        follow(context, path, version)  # it is not worth another try until it grows
        raise
    follow(context, path, _PARTLY_READ if ingest.has_stopped else version)
    if ingest.first_skipped:
        faults.log(context.paths.state, str(ingest.first_skipped))
    return session


def catch_up(context: Context, seconds: float = math.inf) -> list[Path]:
    """Saves the turns that no hook has saved. Returns the transcripts for which `seconds` each were too few."""
    saved = {Path(name): version for name, version in FOLLOWED.get(context.db, context.agent).items()}
    grown = [path for path in saved if places.exists(path) and places.version(path) not in (0, saved[path])]
    for path in sorted(grown, key=lambda path: places.file_of(path).stat().st_mtime):
        try:
            save(context, path, seconds=seconds)
        except NoTranscript:  # so far it holds only bookkeeping
            continue
        except BadInput as error:
            faults.log(context.paths.state, str(error))
    keep_remember_lines(context)
    now_saved = FOLLOWED.get(context.db, context.agent) if grown else {}
    return [path for path in grown if now_saved.get(str(path)) == _PARTLY_READ]
