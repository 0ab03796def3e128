"""Each agent's loop count and heartbeat, its runner, and how its last loop ended."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.system.processes import Family


class AgentRow(NamedTuple):
    loop: int = 0
    heartbeat_at: float | None = None
    open_loop: int | None = None  # the loop that a runner started and has not seen end
    ended_loop: int = 0
    failure: str | None = None  # how `ended_loop` ended, unless well
    token: str | None = None  # this and the rest: the runner
    host: str | None = None
    pid: int | None = None
    runner_seen_at: float | None = None  # unlike the heartbeat, it goes on while no instance can start

    @property
    def has_started_this_process(self) -> bool:
        return bool(self.token and Family(self.token).includes_this_process())


_COLUMNS = ", ".join(AgentRow._fields)


def find(db: Database, agent: str) -> AgentRow:
    rows = db.run(f"SELECT {_COLUMNS} FROM agents WHERE agent = ?", agent)
    return AgentRow(*rows[0]) if rows else AgentRow()


def by_name(db: Database) -> dict[str, AgentRow]:
    return {row[0]: AgentRow(*row[1:]) for row in db.run(f"SELECT agent, {_COLUMNS} FROM agents ORDER BY agent")}


def save(db: Database, agent: str, new: AgentRow) -> None:
    updates = ", ".join(f"{column} = excluded.{column}" for column in AgentRow._fields)
    insert = f"INSERT INTO agents (agent, {_COLUMNS}) VALUES (?{', ?' * len(new)})"
    db.run(f"{insert} ON CONFLICT (agent) DO UPDATE SET {updates}", agent, *new)
