"""Wake: gather the blocks, fit them to the budget, write the files, return the text."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE
from capsulekit.config.schema import PARTS
from capsulekit.errors import CapsuleError, StoreError, unknown
from capsulekit.ledger.transitions import record_doubts
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.threads import arrive
from capsulekit.store import agents, in_context, wakes
from capsulekit.store.agents import AgentRow
from capsulekit.system import faults
from capsulekit.system.clock import ago
from capsulekit.wake import generated_files
from capsulekit.wake.budget import Fit, Shown, Space, fit, in_order, render
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.deliveries import Change, Delivery, changes, deliveries_of
from capsulekit.wake.gather import gather, lay_out
from capsulekit.wake.generated_files import HANDOFF_PARTS, kept_copy_blocks, title_line
from capsulekit.wake.preparing import SECONDS_AT_A_START, catch_up, follow, keep_remember_lines
from capsulekit.wake.sections.memories import ending_blocks
from capsulekit.wake.sections.troubles import fault_blocks, keep_noted, unread_blocks


@dataclass(frozen=True)
class SectionReport:
    title: str
    status: Literal["ok", "failed"]
    shown: int
    total: int


@dataclass(frozen=True)
class Wake:
    text: str
    sections: list[SectionReport]
    loop: int
    warnings: list[str]  # what wake could not write; the text is whole all the same
    memories: list[str] = field(default_factory=list)  # the ids of those that it gives


class Preview(NamedTuple):
    """What a wake would deliver now, beside what the last one did."""

    text: str
    capsule_lines: int
    sections: list[Shown]  # in boot order
    last: str | None  # which wake that was, in words
    changes: dict[str, list[Change]]  # by section
    layout: Fit


class _OnlyLooking(Exception):
    """Takes back a transaction."""


def wake(context: Context, instance: Instance, begin_loop: Callable[[Context], AgentRow] | None) -> Wake:
    """With no way to begin a loop, it is a refresh and not a boot."""
    capsule, record = Capsule(context), begin_loop is not None
    warnings: list[str] = []
    agent_row, unread = None, []
    try:
        if instance.transcript:
            follow(context, instance.transcript)
        unread = catch_up(context, SECONDS_AT_A_START)
        if begin_loop:
            agent_row = begin_loop(context)
            record_doubts(context)
            arrive(context, instance)
    except StoreError as error:
        warnings.append(f"this wake was not counted: {error}")
    gathered = gather(context, capsule, agent_row, instance)
    gathered.blocks.extend((*unread_blocks(context, unread), *fault_blocks(context)))
    if record:
        faults.mark_said(context.paths.state)
    try:
        gathered.blocks.extend(kept_copy_blocks(context, CAPSULE_FILE, HANDOFF_FILE))
        layout = lay_out(context, gathered)
        generated_files.write(context.generated(CAPSULE_FILE), render(layout, ["capsule"]))
        if not gathered.store_failure:
            generated_files.write(context.generated(HANDOFF_FILE), render(layout, HANDOFF_PARTS))
        if not (gathered.store_failure or gathered.alarm):
            keep_noted(context, gathered.blocks)
        if not warnings and not gathered.store_failure:
            _store(context, capsule, layout, instance, gathered.loop if record else None)
    except CapsuleError as error:
        warnings.append(str(error))
        layout = lay_out(context, gathered)
    return _result(layout, context.config.boot.order, gathered.loop, warnings)


def wake_for_a_person(context: Context, instance: Instance, *, record: bool) -> Wake:
    """It names no command, and writes no file that erasing on another host would miss."""
    keep_remember_lines(context)  # of a turn whose process was killed
    capsule = Capsule(context)
    gathered = gather(context, capsule, None, instance)
    blocks = [block for block in gathered.blocks if block.title != "Handoff" or block.failure]
    title = time.strftime("# capsule wake: today is %A, %Y-%m-%d\n", time.localtime(context.db.now()))
    space = Space(math.inf, context.config.budget.bytes)
    layout = fit([*blocks, *ending_blocks(context, instance)], title, space, lambda *_: "")
    if record:
        _store(context, capsule, layout, instance, gathered.loop)
    return _result(layout, context.config.boot.order, gathered.loop, [])


def look(context: Context, section: str | None, session: str | None = None) -> Wake:
    """One section or all of them, with no limit and no budget. Writes nothing."""
    gathered = gather(context, Capsule(context, full=True, only=section), None, Instance(session), full=True)
    blocks = [block for block in gathered.blocks if section is None or block.title.casefold() == section.casefold()]
    if section and not blocks:
        titles = [each.title for each in context.config.sections_of(context.agent)]
        raise unknown("section", section, dict.fromkeys([*titles, *(block.title for block in gathered.blocks)]))
    layout = fit(blocks, title_line(context, gathered.loop, gathered.alarm), Space(math.inf, math.inf), context.command)
    return _result(layout, list(dict.fromkeys((*context.config.boot.order, *PARTS))), gathered.loop, [])


def preview(context: Context, instance: Instance) -> Preview:
    """Like a wake, it first stores the turns that no hook has saved. Then it takes that back."""
    context = context.with_config(context.config.within(instance.most_bytes))
    capsule, gathered, order = Capsule(context), None, context.config.boot.order
    capsule.wait()  # so that the store is not locked meanwhile
    with suppress(_OnlyLooking, StoreError), context.db.writing():
        unread = catch_up(context, SECONDS_AT_A_START)
        last = agents.find(context.db, context.agent)
        gathered = gather(context, capsule, last._replace(loop=last.loop + bool(instance.start)), instance)
        gathered.blocks.extend(unread_blocks(context, unread))
        raise _OnlyLooking
    gathered = gathered or gather(context, capsule, None, instance)  # it says what is wrong with the store
    gathered.blocks.extend(fault_blocks(context))
    layout = lay_out(context, gathered)
    history = [] if gathered.store_failure else wakes.latest(context.db, context.agent, 1)
    before = msgspec.json.decode(history[0].deliveries, type=list[Delivery]) if history else []
    return Preview(
        text=render(layout, order),
        capsule_lines=render(layout, ["capsule"]).count("\n"),
        sections=in_order(layout, order),
        last=f"loop {history[0].loop}, {ago(history[0].woken_at, context.db.now())}" if history else None,
        changes=changes(before, deliveries_of(layout, order)) if history else {},
        layout=layout,
    )


def memories_given(context: Context, instance: Instance) -> list[str]:
    """The ids of those that its wake would have room for now. It runs no command, and writes nothing."""
    context = context.with_config(context.config.within(instance.most_bytes))
    gathered = gather(context, Capsule(context, is_audit=True), None, instance)
    return _memories_in(lay_out(context, gathered), context.config.boot.order)


def _result(layout: Fit, order: Sequence[str], loop: int, warnings: list[str]) -> Wake:
    reports = [
        SectionReport(each.block.title, "failed" if each.block.failure else "ok", len(each.chosen), each.block.total)
        for each in in_order(layout, order)
    ]
    return Wake(render(layout, order), reports, loop, warnings, _memories_in(layout, order))


def _memories_in(layout: Fit, order: Sequence[str]) -> list[str]:
    printed = (each for each in layout.shown if each.block.part in order)
    return [memory for each in printed for place in sorted(each.chosen) if (memory := each.block.items[place].memory)]


def _store(context: Context, capsule: Capsule, layout: Fit, instance: Instance, recorded_loop: int | None) -> None:
    """A new context starts over with the memories that this text gives. A resumed one still has its earlier ones."""
    db, agent, order = context.db, context.agent, context.config.boot.order
    with context.writing():
        capsule.keep_readings()
        if recorded_loop is None:
            return
        deliveries = msgspec.json.encode(deliveries_of(layout, order)).decode()
        given, why = _memories_in(layout, order), instance.start.name.lower() if instance.start else "asked for"
        row = wakes.WakeRow(recorded_loop, db.now(), render(layout, order), deliveries, instance.session)
        wakes.add(db, agent, row._replace(why=why.replace("_", " "), memories=" ".join(given)))
        if instance.session:
            reader = in_context.Reader(agent, instance.session)
            if instance.start is not Start.RESUMED:
                in_context.empty(db, reader)
            in_context.add(db, reader, in_context.START, given)
            in_context.add(db, reader, in_context.LOADED, capsule.loaded)
