"""Each agent's loop count and heartbeat, its runner, and how its last loop ended."""

from typing import NamedTuple

from capsulekit.store.database import Database


class Pulse(NamedTuple):
    loop: int = 0
    heartbeat_at: float | None = None
    open_loop: int | None = None  # the loop that a runner started and has not seen end
    ended_loop: int = 0
    failure: str | None = None  # how `ended_loop` ended, unless well
    token: str | None = None  # this and the next two: the runner
    host: str | None = None
    pid: int | None = None


_COLUMNS = ", ".join(Pulse._fields)


def pulse(db: Database, agent: str) -> Pulse:
    rows = db.run(f"SELECT {_COLUMNS} FROM agents WHERE agent = ?", agent)
    return Pulse(*rows[0]) if rows else Pulse()


def pulses(db: Database) -> dict[str, Pulse]:
    return {row[0]: Pulse(*row[1:]) for row in db.run(f"SELECT agent, {_COLUMNS} FROM agents ORDER BY agent")}


def save(db: Database, agent: str, new: Pulse) -> None:
    updates = ", ".join(f"{column} = excluded.{column}" for column in Pulse._fields)
    insert = f"INSERT INTO agents (agent, {_COLUMNS}) VALUES (?{', ?' * len(new)})"
    db.run(f"{insert} ON CONFLICT (agent) DO UPDATE SET {updates}", agent, *new)
