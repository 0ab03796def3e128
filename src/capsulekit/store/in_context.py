"""What each session's present context has been given, so that nothing reaches it twice."""

from collections.abc import Iterable

from capsulekit.store.database import Database
from capsulekit.system.clock import DAY

_KEPT = 30 * DAY


def of(db: Database, agent: str, session: str) -> set[str]:
    return {row[0] for row in db.run("SELECT memory FROM in_context WHERE agent = ? AND session = ?", agent, session)}


def add(db: Database, agent: str, session: str, capsule_ids: Iterable[str]) -> None:
    """Call it inside `writing`."""
    now = db.now()
    rows = [(agent, session, each, now) for each in capsule_ids]
    db.run_many("INSERT INTO in_context VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def empty(db: Database, agent: str, session: str) -> None:
    """For a new context. Sessions that are long over go too."""
    db.run("DELETE FROM in_context WHERE agent = ? AND (session = ? OR given_at < ?)", agent, session, db.now() - _KEPT)
