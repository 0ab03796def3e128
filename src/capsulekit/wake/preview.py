"""What a wake would deliver now, beside what the last one did. It writes nothing."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import StoreError
from capsulekit.sessions.instances import Instance
from capsulekit.store import agents, wakes
from capsulekit.system.clock import ago
from capsulekit.wake.budget import Shown
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.cold_boot import Finding, of_the_layout
from capsulekit.wake.deliver import render
from capsulekit.wake.deliveries import Delivery, deliveries_of
from capsulekit.wake.gather import gather, lay_out
from capsulekit.wake.preparing import catch_up
from capsulekit.wake.sections.troubles import fault_blocks


class Preview(NamedTuple):
    text: str
    capsule_lines: int
    sections: list[Shown]  # in boot order
    deliveries: list[Delivery]
    last: str | None  # which wake that was, in words
    last_deliveries: list[Delivery]
    findings: list[Finding]


class _OnlyLooking(Exception):
    """Takes back a transaction."""


def preview(context: Context, instance: Instance) -> Preview:
    """Like a wake, it first stores the turns that no hook has saved. Then it takes that back."""
    context = context.with_config(context.config.within(instance.most_bytes))
    capsule, gathered, order = Capsule(context), None, context.config.boot.order
    capsule.wait()  # so that the store is not locked meanwhile
    with suppress(_OnlyLooking, StoreError), context.db.writing():
        catch_up(context)
        last = agents.find(context.db, context.agent)
        gathered = gather(context, capsule, last._replace(loop=last.loop + bool(instance.start)), instance)
        raise _OnlyLooking
    gathered = gathered or gather(context, capsule, None, instance)  # it says what is wrong with the store
    gathered.blocks.extend(fault_blocks(context))
    layout = lay_out(context, gathered)
    history = [] if gathered.store_failure else wakes.latest(context.db, context.agent, 1)
    return Preview(
        text=render(layout, order),
        capsule_lines=render(layout, ["capsule"]).count("\n"),
        sections=[each for part in order for each in layout.shown if each.block.part == part],
        deliveries=deliveries_of(layout, order),
        last=f"loop {history[0].loop}, {ago(history[0].woken_at, context.db.now())}" if history else None,
        last_deliveries=msgspec.json.decode(history[0].deliveries, type=list[Delivery]) if history else [],
        findings=of_the_layout(context, layout),
    )
