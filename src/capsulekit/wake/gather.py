"""Collects the blocks of a wake and lays them out. Nothing here writes."""

import math
import os
import time
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.schema import PARTS, Section
from capsulekit.errors import StoreError
from capsulekit.ledger.gaps import gap_in
from capsulekit.sessions.instances import ANY_INSTANCE, Instance
from capsulekit.sources import traits_of
from capsulekit.store import agents
from capsulekit.store.agents import AgentRow
from capsulekit.system.clock import stamp
from capsulekit.wake.blocks import Block
from capsulekit.wake.budget import Fit, Space, fit
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.deliveries import Delivery, deliveries_of
from capsulekit.wake.generated_files import title_line
from capsulekit.wake.sections.hand_written import section_block
from capsulekit.wake.sections.handoff import record_blocks
from capsulekit.wake.sections.troubles import alarm, gap_blocks, outage_blocks


class Gathered(NamedTuple):
    blocks: list[Block]
    loop: int
    store_failure: str | None
    alarm: str = ""  # for the first line


def gather(
    context: Context,
    capsule: Capsule,
    agent_row: AgentRow | None = None,
    instance: Instance = ANY_INSTANCE,
    *,
    full: bool = False,
) -> Gathered:
    """Every block of a wake. Without the store, what needs no store still arrives."""
    try:
        agent_row = agent_row or agents.find(context.db, context.agent)
        blocks = _configured_blocks(context, capsule, str(agent_row.loop), instance, with_store=True)
        watched = (block for block in blocks if block.up is not None or traits_of(block.source).is_service)
        services = {block.title: None if block.failure else block.up for block in watched}
        gap = gap_in(context)
        blocks += [*gap_blocks(context, gap), *record_blocks(context, agent_row, services, instance, full=full)]
        return Gathered(blocks, agent_row.loop, None, alarm(context, gap))
    except StoreError as error:
        blocks = _configured_blocks(context, capsule, "unknown", instance, with_store=False)
        return Gathered([*blocks, *outage_blocks(context, str(error))], 0, str(error))


def lay_out(context: Context, gathered: Gathered) -> Fit:
    budget = context.config.budget
    title = title_line(context, gathered.loop, gathered.alarm)
    return fit(gathered.blocks, title, Space(budget.lines, budget.bytes), context.command)


def rehearse(context: Context, only: str | None = None) -> list[Delivery]:
    """What a wake would deliver now, with no command run and nothing written.

    With `only`, the section of that title and our own records, with no limit and no budget.
    """
    capsule = Capsule(context, full=only is not None, only=only, is_audit=True)
    gathered = gather(context, capsule, full=only is not None)
    if gathered.store_failure:
        raise StoreError(gathered.store_failure)
    whole = Space(math.inf, math.inf)
    layout = lay_out(context, gathered) if only is None else fit(gathered.blocks, "", whole, context.command)
    return deliveries_of(layout, context.config.boot.order)


def _configured_blocks(
    context: Context, capsule: Capsule, loop: str, instance: Instance, *, with_store: bool
) -> list[Block]:
    now = time.time()
    values = {"loop": loop, "agent": context.agent, "host": os.uname().nodename, "now": stamp(now)}
    named = (entry for entry in context.config.boot.order if entry not in PARTS)
    files = [section_block(context, Section(title=entry, file=entry), values, part=entry) for entry in named]
    return [*capsule.blocks(values, now, instance, with_store=with_store), *files]
