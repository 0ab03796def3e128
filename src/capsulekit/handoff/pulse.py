"""The loop count, the heartbeat and the runner: the signs that an agent lives."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from capsulekit.clock import MINUTE, ago, iso
from capsulekit.context import Context
from capsulekit.errors import AlreadyRunning
from capsulekit.files import replace
from capsulekit.owners import Owner, Owners, Presence
from capsulekit.processes import Family
from capsulekit.store import agents
from capsulekit.store.agents import Pulse

BEAT_SECONDS = MINUTE
_RUNNER_LOST = "was cut short: its runner was killed"


def begin_loop(context: Context) -> Pulse:
    """Counts a new loop, unless a runner started this process and so has counted. Returns the heartbeat before."""
    with context.db.writing():
        last = agents.pulse(context.db, context.agent)
        new = last
        if not (last.token and Family(last.token).includes_this_process()):
            new = last if _has_runner(context, last) else _without_open_loop(last)
            new = new._replace(loop=last.loop + 1)
        agents.save(context.db, context.agent, new._replace(heartbeat_at=context.db.now()))
    return new


def touch_heartbeat_file(context: Context) -> None:
    """For watchdogs, which look at a file's age and not into a store."""
    replace(context.agent_folder / "heartbeat", iso(time.time()) + "\n")


def beat(context: Context) -> None:
    with context.db.writing():
        last = agents.pulse(context.db, context.agent)
        agents.save(context.db, context.agent, last._replace(heartbeat_at=context.db.now()))
    touch_heartbeat_file(context)


def open_loop(context: Context, loop: int) -> None:
    with context.db.writing():
        agents.save(context.db, context.agent, agents.pulse(context.db, context.agent)._replace(open_loop=loop))


def end_loop(context: Context, failure: str | None) -> None:
    with context.db.writing():
        last = agents.pulse(context.db, context.agent)
        agents.save(context.db, context.agent, last._replace(open_loop=None, ended_loop=last.loop, failure=failure))


def last_failure(pulse: Pulse) -> str | None:
    """What to tell the instance that follows one that failed."""
    if not pulse.failure or pulse.loop > pulse.ended_loop + 1:
        return None
    return f"The last instance (loop {pulse.ended_loop}) {pulse.failure}. Check what it left half done."


@contextmanager
def sole_runner(context: Context) -> Iterator[Family]:
    """Makes this process the agent's runner, and ends what a killed one left. Yields the family for its commands."""
    db = context.db
    with Presence(context.home) as presence:
        with db.writing():
            last = agents.pulse(db, context.agent)
            if _has_runner(context, last):
                raise AlreadyRunning(
                    f"{context.agent} already has a runner: process {last.pid} on {last.host}, last heard "
                    f"{ago(last.heartbeat_at or 0, db.now())}. Stop that one first, or run another agent with --agent."
                )
            if last.token:
                Family(last.token).end(grace=0)
                Owners(context.home).bury(Owner(last.token, last.host))
            mine = _without_open_loop(last)._replace(heartbeat_at=db.now(), **presence.owner._asdict())
            agents.save(db, context.agent, mine)
        try:
            yield Family(presence.owner.token)
        finally:
            with db.writing():
                last = agents.pulse(db, context.agent)
                if last.token == presence.owner.token:
                    agents.save(db, context.agent, last._replace(token=None, host=None, pid=None))


def _has_runner(context: Context, pulse: Pulse) -> bool:
    if pulse.token is None:
        return False
    holds = Owners(context.home).holds(Owner(pulse.token, pulse.host, pulse.pid))
    return context.db.now() - (pulse.heartbeat_at or 0) < 3 * BEAT_SECONDS if holds is None else holds


def _without_open_loop(pulse: Pulse) -> Pulse:
    return pulse._replace(open_loop=None, ended_loop=pulse.loop, failure=_RUNNER_LOST) if pulse.open_loop else pulse
