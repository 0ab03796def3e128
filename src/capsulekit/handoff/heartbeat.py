"""The loop count, the heartbeat and the runner: the signs that an agent lives."""

import time

from capsulekit.store import agents
from capsulekit.store.agents import AgentRow
from capsulekit.store.context import Context
from capsulekit.system.clock import MINUTE, iso
from capsulekit.system.files import replace
from capsulekit.system.owners import Owner, Owners
from capsulekit.system.processes import Family

BEAT_SECONDS = MINUTE
_RUNNER_LOST = "was cut short: its runner was killed"


def begin_loop(context: Context) -> AgentRow:
    """Counts a new loop, unless a runner started this process and so has counted. Returns the heartbeat before."""
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        new = last
        if not _started_this_process(last):
            new = last if has_runner(context, last) else without_open_loop(last)
            new = new._replace(loop=last.loop + 1)
        agents.save(context.db, context.agent, new._replace(heartbeat_at=context.db.now()))
    return new


def is_in_loop(context: Context) -> bool:
    return _started_this_process(agents.find(context.db, context.agent))


def _started_this_process(agent_row: AgentRow) -> bool:
    return bool(agent_row.token and Family(agent_row.token).includes_this_process())


def touch_heartbeat_file(context: Context) -> None:
    """For watchdogs, which look at a file's age and not into a store."""
    replace(context.agent_folder / "heartbeat", iso(time.time()) + "\n")


def beat(context: Context) -> None:
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        agents.save(context.db, context.agent, last._replace(heartbeat_at=context.db.now()))
    touch_heartbeat_file(context)


def open_loop(context: Context, loop: int) -> None:
    with context.db.writing():
        agents.save(context.db, context.agent, agents.find(context.db, context.agent)._replace(open_loop=loop))


def end_loop(context: Context, failure: str | None) -> None:
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        agents.save(context.db, context.agent, last._replace(open_loop=None, ended_loop=last.loop, failure=failure))


def last_failure(agent_row: AgentRow) -> str | None:
    """What to tell the instance that follows one that failed."""
    if not agent_row.failure or agent_row.loop > agent_row.ended_loop + 1:
        return None
    return f"The last instance (loop {agent_row.ended_loop}) {agent_row.failure}. Check what it left half done."


def has_runner(context: Context, agent_row: AgentRow) -> bool:
    if agent_row.token is None:
        return False
    holds = Owners(context.paths.state).holds(Owner(agent_row.token, agent_row.host, agent_row.pid))
    return context.db.now() - (agent_row.heartbeat_at or 0) < 3 * BEAT_SECONDS if holds is None else holds


def without_open_loop(agent_row: AgentRow) -> AgentRow:
    return (
        agent_row._replace(open_loop=None, ended_loop=agent_row.loop, failure=_RUNNER_LOST)
        if agent_row.open_loop
        else agent_row
    )
