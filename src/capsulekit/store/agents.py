"""Each agent's loop count and heartbeat, and how its last loop ended."""

from typing import NamedTuple

from capsulekit.store.database import Database


class Pulse(NamedTuple):
    loop: int = 0
    heartbeat_at: float | None = None
    ending: str | None = None


def pulse(db: Database, agent: str) -> Pulse:
    rows = db.run("SELECT loop, heartbeat_at, ending FROM agents WHERE agent = ?", agent)
    return Pulse(*rows[0]) if rows else Pulse()


def save(db: Database, agent: str, new: Pulse) -> None:
    db.run(
        "INSERT INTO agents (agent, loop, heartbeat_at, ending) VALUES (?, ?, ?, ?) ON CONFLICT (agent) "
        "DO UPDATE SET loop = excluded.loop, heartbeat_at = excluded.heartbeat_at, ending = excluded.ending",
        agent,
        *new,
    )
