"""A bounded history of each agent's loops under `capsule run`."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table

KEPT = 500  # for each agent
STOPPED = "was stopped with its runner"


class LoopRow(NamedTuple):
    loop: int
    began_at: float
    due_at: float  # its time limit
    ended_at: float | None = None
    failure: str | None = None
    errors: str = ""  # the end of its error output
    tokens: int | None = None
    seen: str = ""  # a digest of what there was to do when it began

    @property
    def went_well(self) -> bool:
        return self.ended_at is not None and self.failure is None


_LOOPS = Table("loops", LoopRow)
_LATEST_FIRST = "ORDER BY began_at DESC, id DESC"


def add(db: Database, agent: str, row: LoopRow) -> None:
    """The last good one outlasts any number of failures."""
    _LOOPS.add(db, row, agent=agent)
    newest = f"SELECT id FROM loops WHERE agent = ? {_LATEST_FIRST} LIMIT {KEPT}"
    good = f"SELECT id FROM loops WHERE agent = ? AND ended_at IS NOT NULL AND failure IS NULL {_LATEST_FIRST} LIMIT 1"
    db.run(f"DELETE FROM loops WHERE agent = ? AND id NOT IN ({newest}) AND id NOT IN ({good})", agent, agent, agent)


def end(db: Database, agent: str, at: float, failure: str | None, errors: str = "", tokens: int | None = None) -> None:
    changes = "ended_at = ?, failure = ?, errors = ?, tokens = ?"
    db.run(f"UPDATE loops SET {changes} WHERE agent = ? AND ended_at IS NULL", at, failure, errors, tokens, agent)


def latest(db: Database, agent: str, limit: int = KEPT + 1) -> list[LoopRow]:
    return _LOOPS.where(db, f"agent = ? {_LATEST_FIRST} LIMIT ?", agent, limit)


def failures_in_a_row(latest_first: Sequence[LoopRow]) -> list[LoopRow]:
    ended = (row for row in latest_first if row.ended_at is not None and row.failure != STOPPED)
    return list(takewhile(lambda row: row.failure, ended))
