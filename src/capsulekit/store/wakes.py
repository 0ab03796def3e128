"""A bounded history of what each wake delivered."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table

KEPT = 200  # for each agent


class WakeRow(NamedTuple):
    loop: int
    woken_at: float
    text: str
    deliveries: str  # JSON


_WAKES = Table("wakes", WakeRow)


def add(db: Database, agent: str, row: WakeRow) -> None:
    _WAKES.add(db, row, agent=agent)
    last_dropped = "SELECT id FROM wakes WHERE agent = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    db.run(f"DELETE FROM wakes WHERE agent = ? AND id <= ({last_dropped})", agent, agent, KEPT)


def latest(db: Database, agent: str, limit: int, until: float = 1e12, loop: int = 2**62) -> list[WakeRow]:
    condition = "agent = ? AND woken_at <= ? AND loop <= ? ORDER BY id DESC LIMIT ?"
    return _WAKES.where(db, condition, agent, until, loop, limit)


def last_time(db: Database, agent: str) -> float:
    rows = db.run("SELECT woken_at FROM wakes WHERE agent = ? ORDER BY id DESC LIMIT 1", agent)
    return float(rows[0][0]) if rows else 0


def clear(db: Database) -> None:
    db.run("DELETE FROM wakes")
