"""The transcripts of an agent's latest sessions, so that a wake picks up what a crash left unsaved."""

import json
from pathlib import Path

from capsulekit.errors import BadInput, NoTranscript
from capsulekit.handoff.askers import ALL_WRITTEN, Asker, Unwritten
from capsulekit.readers import places
from capsulekit.store import settings
from capsulekit.store.context import Context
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


def save(context: Context, path: Path, asker: Asker | None = None, unwritten: Unwritten = ALL_WRITTEN) -> str | None:
    """Stores the transcript's new lines, and brings its handoff up to date. Returns its session."""
    from capsulekit.handoff.from_transcript import hand_off

    size = places.version(path)
    try:
        session, ingest = hand_off(context, path, asker, unwritten)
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
