"""What a wake would deliver now, beside what the last one did. It writes nothing."""

from typing import NamedTuple

import msgspec

from capsulekit.store import wakes
from capsulekit.store.context import Context
from capsulekit.store.wakes import WakeRow
from capsulekit.wake.budget import Shown
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.deliver import render
from capsulekit.wake.deliveries import Delivery, deliveries_of
from capsulekit.wake.gather import gather, lay_out
from capsulekit.wake.sections.hook_faults import fault_blocks


class Preview(NamedTuple):
    text: str
    capsule_lines: int
    sections: list[Shown]  # in boot order
    deliveries: list[Delivery]
    last: WakeRow | None
    last_deliveries: list[Delivery]


def preview(context: Context) -> Preview:
    gathered, order = gather(context, Capsule(context)), context.config.boot.order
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
    )
