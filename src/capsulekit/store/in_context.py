"""What each present context has been given, so that nothing reaches it twice."""

from collections.abc import Iterable
from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.system.clock import DAY

# How a memory came to be there.
START, HINT, CUE, HELD, WRITTEN = "start", "hint", "cue", "held", "written"
HELPER = "sub-agent"  # at its start
LOADED = "loaded"  # by the client, from a file such as AGENTS.md
ACCOUNT = "account"  # of a transcript, whose id stands in the place of a memory's
COMPARED = "compared"  # its writer was told of the older one that it is like
NEXT_HELPER = "next"  # a client gives a sub-agent its id only after the call that asks for it
_KEPT = 30 * DAY


class Reader(NamedTuple):
    agent: str
    session: str
    helper: str = ""  # the id of a sub-agent, which has a context of its own


_WHOSE = "agent = ? AND session = ? AND helper = ?"


def of(db: Database, reader: Reader, moment: str | None = None) -> dict[str, float]:
    """By each memory's id, when it was last given."""
    rows = db.run(f"SELECT memory, given_at, moment FROM in_context WHERE {_WHOSE} ORDER BY given_at", *reader)
    return {memory: given_at for memory, given_at, how in rows if moment in (None, how)}


def add(db: Database, reader: Reader, moment: str, capsule_ids: Iterable[str]) -> None:
    """Call it inside `writing`."""
    now, again = db.now(), "ON CONFLICT (agent, session, helper, memory, moment) DO UPDATE SET given_at = ?"
    rows = [(*reader, each, moment, now, now) for each in capsule_ids]
    db.run_many(f"INSERT INTO in_context VALUES (?, ?, ?, ?, ?, ?) {again}", rows)


def empty(db: Database, reader: Reader) -> None:
    """For a new context. Sessions that are long over go too."""
    db.run(f"DELETE FROM in_context WHERE ({_WHOSE}) OR given_at < ?", *reader, db.now() - _KEPT)
