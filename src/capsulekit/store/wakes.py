"""A bounded history of what contexts were given: each wake, and each hint, cue and held call after it."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.in_context import START
from capsulekit.store.tables import Table

KEPT, KEPT_OF_LATER_MOMENTS = 200, 1000  # for each agent and moment


class WakeRow(NamedTuple):
    loop: int
    woken_at: float
    text: str
    deliveries: str = "[]"  # JSON
    session: str | None = None
    moment: str = START
    why: str = ""
    memories: str = ""  # their ids, separated by spaces


_WAKES = Table("wakes", WakeRow)


def add(db: Database, agent: str, row: WakeRow) -> None:
    _WAKES.add(db, row, agent=agent)
    alike, kept = "agent = ? AND moment = ?", KEPT if row.moment == START else KEPT_OF_LATER_MOMENTS
    last_dropped = f"SELECT id FROM wakes WHERE {alike} ORDER BY id DESC LIMIT 1 OFFSET ?"
    db.run(f"DELETE FROM wakes WHERE {alike} AND id <= ({last_dropped})", agent, row.moment, agent, row.moment, kept)


def latest(db: Database, agent: str, limit: int, until: float = 1e12, loop: int = 2**62) -> list[WakeRow]:
    condition = "agent = ? AND moment = ? AND woken_at <= ? AND loop <= ? ORDER BY id DESC LIMIT ?"
    return _WAKES.where(db, condition, agent, START, until, loop, limit)


def of_session(db: Database, agent: str, session: str) -> list[WakeRow]:
    return _WAKES.where(db, "session = ? AND agent || '' = ? ORDER BY id", session, agent)


def last_time(db: Database, agent: str, moment: str | None = START, memory: str = "") -> float:
    """With no `moment`, of any. With the id of a `memory`, of those that gave it."""
    such = "agent = ? AND moment = coalesce(?, moment) AND memories LIKE ? ORDER BY id DESC LIMIT 1"
    rows = db.run(f"SELECT woken_at FROM wakes WHERE {such}", agent, moment, f"%{memory}%")
    return float(rows[0][0]) if rows else 0


def clear(db: Database) -> None:
    db.run("DELETE FROM wakes")
