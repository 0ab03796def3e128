"""What the handoff has derived from each session: the running state, and the summary made from it."""

from typing import NamedTuple

from capsulekit.store.database import Database


class DigestRow(NamedTuple):
    session: str
    written_at: float
    summary: str  # empty while the session has nothing to say


def latest(db: Database, agent: str, limit: int, session: str | None = None) -> list[DigestRow]:
    query = "SELECT session, written_at, summary FROM digests WHERE agent = ? AND summary <> ''"
    if session is None:
        return [DigestRow(*row) for row in db.run(f"{query} ORDER BY written_at DESC LIMIT ?", agent, limit)]
    return [DigestRow(*row) for row in db.run(f"{query} AND session = ?", agent, session)]


def state(db: Database, agent: str, session: str) -> str | None:
    rows = db.run("SELECT state FROM digests WHERE agent = ? AND session = ?", agent, session)
    return rows[0][0] if rows else None


def save(db: Database, agent: str, session: str, new_state: str, summary: str) -> None:
    db.run(
        "INSERT INTO digests (agent, session, written_at, summary, state) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (agent, session) DO UPDATE "
        "SET written_at = excluded.written_at, summary = excluded.summary, state = excluded.state",
        *(agent, session, db.now(), summary, new_state),
    )


def start_over(db: Database, agent: str, session: str) -> None:
    db.run("UPDATE digests SET state = NULL WHERE agent = ? AND session = ?", agent, session)


def start_all_over(db: Database) -> None:
    db.run("UPDATE digests SET state = NULL")


def remove(db: Database, agent: str, session: str) -> None:
    db.run("DELETE FROM digests WHERE agent = ? AND session = ?", agent, session)
