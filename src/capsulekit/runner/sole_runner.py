"""One runner for each agent."""

from collections.abc import Iterator
from contextlib import contextmanager

from capsulekit.config.context import Context
from capsulekit.config.essentials import last_valid
from capsulekit.errors import AlreadyRunning
from capsulekit.runner.heartbeat import RUNNER_LOST, has_runner, without_open_loop
from capsulekit.store import agents, loops
from capsulekit.system.clock import ago
from capsulekit.system.owners import Owner, Owners, Presence
from capsulekit.system.processes import Family


@contextmanager
def sole_runner(context: Context) -> Iterator[Family]:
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
            agents.save(db, context.agent, mine)
        try:
            yield Family(presence.owner.token)
        finally:
            with db.writing():
                last = agents.find(db, context.agent)
                if last.token == presence.owner.token:
                    agents.save(db, context.agent, last._replace(token=None, host=None, pid=None))
