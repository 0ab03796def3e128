"""The problems that each channel has been told of, or is about to be. A sender holds a row while it sends."""

from typing import NamedTuple

from capsulekit.store.database import Database


class AlertRow(NamedTuple):
    problem: str
    text: str
    is_sent: int = 0
    held_until: float = 0


def of_channel(db: Database, channel: str) -> dict[str, AlertRow]:
    rows = db.run("SELECT problem, text, is_sent, held_until FROM alerts WHERE channel = ?", channel)
    return {row[0]: AlertRow(*row) for row in rows}


def put(db: Database, channel: str, row: AlertRow) -> None:
    remove(db, channel, row.problem)
    db.run("INSERT INTO alerts VALUES (?, ?, ?, ?, ?)", channel, *row)


def remove(db: Database, channel: str, problem: str) -> None:
    db.run("DELETE FROM alerts WHERE channel = ? AND problem = ?", channel, problem)
