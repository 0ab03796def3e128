"""What a wake would deliver now, beside what the last one did. It writes nothing."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import StoreError
from capsulekit.memory.remember_lines import keep_remember_lines
from capsulekit.runner.heartbeat import begin_loop
from capsulekit.sessions.instances import Instance
from capsulekit.store import wakes
from capsulekit.store.wakes import WakeRow
from capsulekit.wake.budget import Shown
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.cold_boot import Finding, of_the_layout
from capsulekit.wake.deliver import render
from capsulekit.wake.deliveries import Delivery, deliveries_of
from capsulekit.wake.gather import gather, lay_out
from capsulekit.wake.preparing import catch_up
from capsulekit.wake.sections.hook_faults import fault_blocks


class Preview(NamedTuple):
    text: str
    capsule_lines: int
    sections: list[Shown]  # in boot order
    deliveries: list[Delivery]
    last: WakeRow | None
    last_deliveries: list[Delivery]
    findings: list[Finding]


class _OnlyLooking(Exception):
    """Takes back a transaction."""


def preview(context: Context, instance: Instance) -> Preview:
    """Like a wake, it first stores the turns that no hook has saved. Then it takes that back."""
    capsule, gathered, order = Capsule(context), None, context.config.boot.order
    capsule.wait()  # so that the store is not locked meanwhile
    with suppress(_OnlyLooking, StoreError), context.db.writing():
        catch_up(context)
        keep_remember_lines(context)
        gathered = gather(context, capsule, begin_loop(context) if instance.start else None, instance)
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
        last=history[0] if history else None,
        last_deliveries=msgspec.json.decode(history[0].deliveries, type=list[Delivery]) if history else [],
        findings=of_the_layout(context, layout),
    )
