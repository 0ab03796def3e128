"""What the handoff has derived from each session: the running state, and the summary made from it."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table


class DigestRow(NamedTuple):
    session: str
    written_at: float
    summary: str  # empty while the session has nothing to say


_DIGESTS = Table("digests", DigestRow, "agent, session")


def latest(db: Database, agent: str, limit: int, session: str | None = None) -> list[DigestRow]:
    if session is None:
        return _DIGESTS.where(db, "agent = ? AND summary <> '' ORDER BY written_at DESC LIMIT ?", agent, limit)
    return _DIGESTS.where(db, "agent = ? AND summary <> '' AND session = ?", agent, session)


def state(db: Database, agent: str, session: str) -> str | None:
    rows = db.run("SELECT state FROM digests WHERE agent = ? AND session = ?", agent, session)
    return rows[0][0] if rows else None


def save(db: Database, agent: str, session: str, new_state: str, summary: str) -> None:
    _DIGESTS.save(db, DigestRow(session, db.now(), summary), agent=agent, state=new_state)


def start_over(db: Database, agent: str, session: str) -> None:
    db.run("UPDATE digests SET state = NULL WHERE agent = ? AND session = ?", agent, session)


def start_all_over(db: Database) -> None:
    db.run("UPDATE digests SET state = NULL")


def remove(db: Database, agent: str, session: str) -> None:
    db.run("DELETE FROM digests WHERE agent = ? AND session = ?", agent, session)
