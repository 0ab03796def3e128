"""Wake: gather the blocks, fit them to the budget, write the files, return the text."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE
from capsulekit.config.schema import PARTS
from capsulekit.errors import CapsuleError, StoreError, unknown
from capsulekit.ledger.transitions import record_doubts
from capsulekit.memory.remember_lines import keep_remember_lines
from capsulekit.runner.heartbeat import begin_loop, touch_heartbeat_file
from capsulekit.sessions.instances import ANY_INSTANCE, Instance, Start
from capsulekit.sessions.threads import arrive
from capsulekit.store import agents, in_context, snapshots, wakes
from capsulekit.system import faults
from capsulekit.wake import generated_files
from capsulekit.wake.budget import HANDOFF_FLOOR, Fit, Space, fit
from capsulekit.wake.capsule import Capsule
from capsulekit.wake.deliveries import deliveries_of
from capsulekit.wake.gather import gather, last_known_services, lay_out, record_blocks, title_line
from capsulekit.wake.preparing import catch_up
from capsulekit.wake.sections.hand_edits import kept_copy_blocks
from capsulekit.wake.sections.hook_faults import fault_blocks
from capsulekit.wake.sections.store_outage import keep_noted

_HANDOFF_PARTS = ("actions", "handoff", "mood")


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


@dataclass(frozen=True)
class Handoff:
    text: str
    session: str | None  # give it to `wake`, to get this handoff back and not the latest
    warnings: list[str]  # lines of the transcript that could not be read


def wake(context: Context, *, record: bool, instance: Instance = ANY_INSTANCE) -> Wake:
    capsule = Capsule(context)
    warnings: list[str] = []
    agent_row = None
    try:
        catch_up(context)
        keep_remember_lines(context)
        if record:
            agent_row = begin_loop(context)
            record_doubts(context)
            arrive(context, instance)
    except StoreError as error:
        warnings.append(f"this wake was not counted: {error}")
    gathered = gather(context, capsule, agent_row, instance)
    gathered.blocks.extend(fault_blocks(context))
    if record:
        faults.mark_said(context.paths.state)
    try:
        gathered.blocks.extend(kept_copy_blocks(context, CAPSULE_FILE, HANDOFF_FILE))
        layout = lay_out(context, gathered)
        generated_files.write(context.generated(CAPSULE_FILE), render(layout, ["capsule"]))
        if not gathered.store_failure:
            generated_files.write(context.generated(HANDOFF_FILE), render(layout, _HANDOFF_PARTS))
        if not (gathered.store_failure or gathered.alarm):
            keep_noted(context, gathered.blocks)
        if record:
            touch_heartbeat_file(context)
        if not warnings and not gathered.store_failure:
            _store(context, capsule, layout, instance, gathered.loop if record else None)
    except CapsuleError as error:
        warnings.append(str(error))
        layout = lay_out(context, gathered)
    return _result(layout, context.config.boot.order, gathered.loop, warnings)


def look(context: Context, section: str | None, session: str | None = None) -> Wake:
    """One section or all of them, with no limit and no budget. Writes nothing."""
    gathered = gather(context, Capsule(context, full=True, only=section), None, Instance(session), full=True)
    blocks = [block for block in gathered.blocks if section is None or block.title.casefold() == section.casefold()]
    if section and not blocks:
        titles = [each.title for each in context.config.sections_of(context.agent)]
        raise unknown("section", section, dict.fromkeys([*titles, *(block.title for block in gathered.blocks)]))
    layout = fit(blocks, title_line(context, gathered.loop, gathered.alarm), Space(math.inf, math.inf), context.command)
    return _result(layout, list(dict.fromkeys((*context.config.boot.order, *PARTS))), gathered.loop, [])


def handoff(context: Context, session: str | None = None, warnings: Sequence[str] = ()) -> Handoff:
    """Writes the handoff alone, in the space that the last boot capsule left. Runs no source."""
    agent_row = agents.find(context.db, context.agent)
    blocks = [
        *record_blocks(context, agent_row, last_known_services(context), Instance(session)),
        *kept_copy_blocks(context, HANDOFF_FILE),
    ]
    capsule_file, budget = context.generated(CAPSULE_FILE), context.config.budget.bytes
    room = max(budget - (capsule_file.stat().st_size if capsule_file.exists() else 0), min(HANDOFF_FLOOR, budget))
    text = render(
        fit(blocks, title_line(context, agent_row.loop), Space(math.inf, room), context.command), _HANDOFF_PARTS
    )
    generated_files.write(context.generated(HANDOFF_FILE), text)
    snapshots.take_if_due(context, in_a_hurry=True)
    return Handoff(text, session, list(warnings))


def render(layout: Fit, parts: Collection[str]) -> str:
    shown = [each for part in parts for each in layout.shown if each.block.part == part and each.is_open]
    shown = [each for each in shown if not each.block.is_silent]
    roomy = layout.spare_lines >= sum(each.block.part == "capsule" for each in layout.shown)
    pieces = (("\n" if roomy or each.block.part != "capsule" else "") + each.render() for each in shown)
    return layout.title + layout.notice + "".join(pieces)


def _result(layout: Fit, order: Sequence[str], loop: int, warnings: list[str]) -> Wake:
    reports = [
        SectionReport(each.block.title, "failed" if each.block.failure else "ok", len(each.chosen), each.block.total)
        for part in order
        for each in layout.shown
        if each.block.part == part
    ]
    return Wake(render(layout, order), reports, loop, warnings)


def _store(context: Context, capsule: Capsule, layout: Fit, instance: Instance, recorded_loop: int | None) -> None:
    with context.db.writing():
        capsule.keep_readings()
        if recorded_loop is not None:
            _keep_history(context, layout, recorded_loop)
            _begin_context(context, layout, instance)
    if instance.start is not Start.LOOP:  # the runner's handoff takes one, when no instance waits for it
        snapshots.take_if_due(context, in_a_hurry=True)


def _keep_history(context: Context, layout: Fit, loop: int) -> None:
    order = context.config.boot.order
    deliveries = msgspec.json.encode(deliveries_of(layout, order)).decode()
    wakes.add(context.db, context.agent, wakes.WakeRow(loop, context.db.now(), render(layout, order), deliveries))


def _begin_context(context: Context, layout: Fit, instance: Instance) -> None:
    """Hints start over, but for the memories that this text gives. A resumed session still has its earlier ones."""
    if instance.session:
        if instance.start is not Start.RESUMED:
            in_context.empty(context.db, context.agent, instance.session)
        given = re.findall(r"(?m), memory ([\w-]{8})\]$", render(layout, context.config.boot.order))
        in_context.add(context.db, context.agent, instance.session, given)
