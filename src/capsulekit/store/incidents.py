"""Failures that were traced and fixed, kept as standing checks."""

from typing import NamedTuple

from capsulekit.store.database import Database, marks


class Incident(NamedTuple):
    location: str
    lost: str  # which of its rows: open, closed or any
    place: str
    table: str | None
    fact: str
    cause: str
    saved_at: float


def save(db: Database, agent: str, incident: Incident) -> None:
    updates = "fact = excluded.fact, cause = excluded.cause, saved_at = excluded.saved_at"
    insert = (
        "INSERT INTO incidents (agent, location, lost, place, table_name, fact, cause, saved_at) VALUES (?, "
        f"{marks(incident)})"
    )
    db.run(f"{insert} ON CONFLICT (agent, location, lost) DO UPDATE SET {updates}", agent, *incident)


def of(db: Database, agent: str) -> list[Incident]:
    query = (
        "SELECT location, lost, place, table_name, fact, cause, saved_at FROM incidents WHERE agent = ? ORDER BY "
        "saved_at"
    )
    return [Incident(*row) for row in db.run(query, agent)]
