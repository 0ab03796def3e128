"""The problems that each channel has been told of, or is about to be. A sender holds a row while it sends."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table


class AlertRow(NamedTuple):
    problem: str
    text: str
    is_sent: int = 0
    held_until: float = 0


_ALERTS = Table("alerts", AlertRow, "channel, problem")


def of_channel(db: Database, channel: str) -> dict[str, AlertRow]:
    return {row.problem: row for row in _ALERTS.where(db, "channel = ?", channel)}


def put(db: Database, channel: str, row: AlertRow) -> None:
    _ALERTS.save(db, row, channel=channel)


def remove(db: Database, channel: str, problem: str) -> None:
    db.run("DELETE FROM alerts WHERE channel = ? AND problem = ?", channel, problem)
