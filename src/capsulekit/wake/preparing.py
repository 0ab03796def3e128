"""The transcripts of an agent's latest sessions, so that a wake picks up what a crash left unsaved."""

import json
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, NoTranscript
from capsulekit.ingest.files import Ingest
from capsulekit.readers import places
from capsulekit.sessions import threads
from capsulekit.sessions.from_transcript import refresh
from capsulekit.sessions.instances import ALL_WRITTEN, Instance, Unwritten
from capsulekit.store import sessions, settings
from capsulekit.system import faults

_FOLLOWED = 8


def follow(context: Context, path: Path, saved_bytes: int | None = None) -> None:
    known = _followed(context)
    if str(path) in known and saved_bytes in (None, known[str(path)]):
        return
    with context.db.writing():
        known = _followed(context)
        known.pop(str(path), None)
        latest = [*known.items(), (str(path), saved_bytes or 0)][-_FOLLOWED:]
        settings.put(context.db, f"transcripts followed by {context.agent}", json.dumps(dict(latest)))


def save(
    context: Context, path: Path, instance: Instance | None = None, unwritten: Unwritten = ALL_WRITTEN
) -> str | None:
    """Stores the transcript's new lines, and brings its handoff up to date. Returns its session."""

    size = places.version(path)
    try:
        session, ingest = hand_off(context, path, instance, unwritten)
    except BadInput:
        follow(context, path, size)  # it is not worth another try until it grows
        raise
    follow(context, path, size)
    if ingest.first_skipped:
        faults.log(context.paths.state, str(ingest.first_skipped))
    return session


def catch_up(context: Context) -> None:
    paths = {Path(name): size for name, size in _followed(context).items()}
    grown = [path for path, size in paths.items() if places.exists(path) and places.version(path) not in (0, size)]
    for path in sorted(grown, key=lambda path: places.file_of(path).stat().st_mtime):
        try:
            save(context, path)
        except NoTranscript:  # so far it holds only bookkeeping
            continue
        except BadInput as error:
            faults.log(context.paths.state, str(error))


def _followed(context: Context) -> dict[str, int]:
    known: dict[str, int] = json.loads(settings.get(context.db, f"transcripts followed by {context.agent}") or "{}")
    return known


def hand_off(
    context: Context, path: Path, instance: Instance | None, unwritten: Unwritten = ALL_WRITTEN
) -> tuple[str | None, Ingest]:
    """Stores what is new in the transcript and its sub-agents', and digests it. Returns its session too.

    With an `instance`, that session is known to work here and now.
    """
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
    if instance:
        with context.db.writing():
            known = sessions.find(context.db, context.agent, row.session)
            sessions.save(context.db, threads.seen(context, known, instance))
    refresh(context, row.session, unwritten)
    return row.session, ingest
