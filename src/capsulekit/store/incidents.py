"""Failures that were traced and fixed, kept as standing checks."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table


class Incident(NamedTuple):
    location: str
    lost: str  # which of its rows: open, closed or any
    place: str
    table_name: str | None
    fact: str
    cause: str
    saved_at: float


_INCIDENTS = Table("incidents", Incident, "agent, location, lost")


def save(db: Database, agent: str, incident: Incident) -> None:
    _INCIDENTS.save(db, incident, agent=agent)


def of(db: Database, agent: str) -> list[Incident]:
    return _INCIDENTS.where(db, "agent = ? ORDER BY saved_at", agent)
