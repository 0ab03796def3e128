"""Each agent's loop count and heartbeat, its runner, and how its last loop ended."""

from typing import NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.tables import Table
from capsulekit.system.processes import Family


class AgentRow(NamedTuple):
    loop: int = 0
    heartbeat_at: float | None = None
    open_loop: int | None = None  # the loop that a runner started and has not seen end
    ended_loop: int = 0
    failure: str | None = None  # how `ended_loop` ended, unless well
    token: str | None = None  # the runner's
    host: str | None = None  # the runner's
    pid: int | None = None  # the runner's
    runner_seen_at: float | None = None  # unlike the heartbeat, it goes on while no instance can start
    runner_due_at: float | None = None  # when its present sleep ends
    runner_command: str | None = None  # the line that starts it again

    @property
    def has_started_this_process(self) -> bool:
        return bool(self.token and Family(self.token).includes_this_process())


_AGENTS = Table("agents", AgentRow, "agent")


def find(db: Database, agent: str) -> AgentRow:
    return _AGENTS.first(db, "agent = ?", agent) or AgentRow()


def by_name(db: Database) -> dict[str, AgentRow]:
    rows = db.run(f"SELECT agent, {_AGENTS.columns} FROM agents ORDER BY agent")
    return {row[0]: AgentRow(*row[1:]) for row in rows}


def save(db: Database, agent: str, new: AgentRow) -> None:
    _AGENTS.save(db, new, agent=agent)
