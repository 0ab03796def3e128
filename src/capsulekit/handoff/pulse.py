"""The loop count and the heartbeat: the signs that an agent lives."""

from capsulekit.clock import iso
from capsulekit.context import Context
from capsulekit.files import replace
from capsulekit.store import agents
from capsulekit.store.agents import Pulse


def begin_loop(context: Context) -> Pulse:
    """Counts a new loop. Returns its number with the heartbeat and ending that the last one left."""
    with context.db.writing():
        last = agents.pulse(context.db, context.agent)
        agents.save(context.db, context.agent, Pulse(last.loop + 1, context.db.now()))
    return last._replace(loop=last.loop + 1)


def touch_heartbeat_file(context: Context) -> None:
    """For watchdogs, which look at a file's age and not into a store."""
    replace(context.agent_folder / "heartbeat", iso(context.db.now()) + "\n")
