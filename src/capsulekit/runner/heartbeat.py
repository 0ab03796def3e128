"""The loop count, the heartbeat and the one runner: the signs that an agent lives."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.config.essentials import last_valid
from capsulekit.errors import AlreadyRunning, BadInput
from capsulekit.store import agents, loops
from capsulekit.store.agents import AgentRow
from capsulekit.store.loops import LoopRow
from capsulekit.system import faults
from capsulekit.system.clock import MINUTE, ago, iso
from capsulekit.system.files import replace
from capsulekit.system.owners import Owner, Owners, Presence
from capsulekit.system.processes import Family
from capsulekit.text.redact import redact

BEAT_SECONDS = MINUTE
RUNNER_LOST = "was cut short: its runner was killed"
_GIVEN = "wake-given"


def begin_loop(context: Context) -> AgentRow:
    """Counts a new loop, unless a runner started this process and so has counted. Returns the heartbeat before."""
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        new = last
        if not last.has_started_this_process:
            new = last if has_runner(context, last) else without_open_loop(last)
            new = new._replace(loop=last.loop + 1)
        agents.save(context.db, context.agent, new._replace(heartbeat_at=context.db.now()))
    with faults.logging(context.paths.state):
        touch_heartbeat_file(context)
    return new


def touch_heartbeat_file(context: Context) -> None:
    """For watchdogs, which look at a file's age and not into a store."""
    replace(context.agent_folder / "heartbeat", iso(time.time()) + "\n")


def beat(context: Context, *, can_start: bool = True, sleeps: float = 0) -> None:
    """The runner lives. The heartbeat says more: that it can start an instance."""
    with context.db.writing():
        last, now = agents.find(context.db, context.agent), context.db.now()
        new = last._replace(runner_seen_at=now, heartbeat_at=now if can_start else last.heartbeat_at or 0)
        agents.save(context.db, context.agent, new._replace(runner_due_at=now + sleeps if sleeps else None))
    if can_start:
        touch_heartbeat_file(context)


def open_loop(context: Context, row: LoopRow) -> None:
    db, agent = context.db, context.agent
    with db.writing():
        agents.save(db, agent, agents.find(db, agent)._replace(open_loop=row.loop, runner_seen_at=db.now()))
        loops.end(db, agent, row.began_at, "ended while the store could not be reached")
        loops.add(db, agent, row)


def end_loop(context: Context, failure: str | None, errors: str = "", tokens: int | None = None) -> None:
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        agents.save(context.db, context.agent, last._replace(open_loop=None, ended_loop=last.loop, failure=failure))
        loops.end(context.db, context.agent, context.db.now(), failure, errors, tokens)


def mark_wake_given(context: Context, descriptor: int) -> None:
    replace(context.agent_folder / _GIVEN, f"{os.getpid()} {descriptor}")


def has_read_its_wake(context: Context, reader: int | None) -> bool:
    """True once in a loop, for the first client that starts in it. Linux tells if a script has dropped the input.

    `reader` is the client's process, if it reads its own input, which may be after its start.
    """
    mark = context.agent_folder / _GIVEN
    if not (mark.is_file() and context.is_in_loop()):
        return False
    runner, descriptor = mark.read_text().split()
    mark.unlink(missing_ok=True)
    position, own = Path(f"/proc/{runner}/fdinfo/{descriptor}"), Path(f"/proc/{reader}/fd/0")
    if not os.access(position, os.R_OK) or position.read_text().split()[:2] != ["pos:", "0"]:
        return True
    return os.access(own, os.R_OK) and own.samefile(f"/proc/{runner}/fd/{descriptor}")


def has_runner(context: Context, agent_row: AgentRow) -> bool:
    if agent_row.token is None:
        return False
    holds = Owners(context.paths.state).holds(Owner(agent_row.token, agent_row.host, agent_row.pid))
    heard_at = agent_row.runner_seen_at or agent_row.heartbeat_at or 0
    return context.db.now() - heard_at < 3 * BEAT_SECONDS if holds is None else holds


def without_open_loop(agent_row: AgentRow) -> AgentRow:
    cut_short = agent_row._replace(open_loop=None, ended_loop=agent_row.loop, failure=RUNNER_LOST)
    return cut_short if agent_row.open_loop else agent_row


def set_loop_count(context: Context, count: int) -> None:
    """For an agent that moves in with a history. The count never goes back."""
    with context.db.writing():
        last = agents.find(context.db, context.agent)
        if count < last.loop:
            raise BadInput(f"{context.agent} is at loop {last.loop} already, and the count cannot go back.")
        agents.save(context.db, context.agent, last._replace(loop=count, heartbeat_at=last.heartbeat_at or 0))


@contextmanager
def sole_runner(context: Context, command: str) -> Iterator[Family]:
    """Makes this process the agent's runner, and ends what a killed one left. Yields the family for its commands."""
    db = context.db
    last_valid(context.paths)  # so that `status` knows the agents and the store if the file breaks
    with Presence(context.paths.state) as presence:
        with db.writing():
            last = agents.find(db, context.agent)
            if has_runner(context, last):
                heard = ago(last.runner_seen_at or last.heartbeat_at or 0, db.now())
                raise AlreadyRunning(
                    f"{context.agent} already has a runner: process {last.pid} on {last.host}, last heard "
                    f"{heard}. Stop that one first, or run another agent with --agent."
                )
            if last.token:
                Family(last.token).end(grace=0)
                Owners(context.paths.state).bury(Owner(last.token, last.host))
            loops.end(db, context.agent, last.runner_seen_at or db.now(), RUNNER_LOST)
            mine = without_open_loop(last)._replace(
                heartbeat_at=last.heartbeat_at or 0, runner_seen_at=db.now(), **presence.owner._asdict()
            )
            agents.save(db, context.agent, mine._replace(runner_due_at=None, runner_command=redact(command)))
        try:
            yield Family(presence.owner.token)
        finally:
            with db.writing():
                last = agents.find(db, context.agent)
                if last.token == presence.owner.token:
                    agents.save(db, context.agent, last._replace(token=None, host=None, pid=None))
