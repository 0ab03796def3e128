"""What is wrong on our side: a store that cannot be read or lacks part of the ledger, and faults of hooks."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.paths import HANDOFF_FILE
from capsulekit.ledger.gaps import Cause, Gap, explained
from capsulekit.store import journal
from capsulekit.system import faults
from capsulekit.system.files import replace
from capsulekit.text.lines import bullet, count, one_line
from capsulekit.wake.blocks import Block, Item, Tier, listing, unknown_block
from capsulekit.wake.sections import actions

_NOTED = {Tier.RULES: ("Last known rules", "rules"), Tier.PRIORITY: ("Last known priority", "state")}
LAST_KNOWN = "noted.json"
_MOST_LISTED = 5  # faults


def keep_noted(context: Context, blocks: Sequence[Block]) -> None:
    """Kept apart, since in the capsule's text a source's line could pass for a rule."""
    noted = (block for block in blocks if block.scope and any(each.startswith("notes:") for each in block.scope.reads))
    items = [item for block in noted if not block.source for item in block.items if item.tier in _NOTED]
    replace(context.agent_folder / LAST_KNOWN, json.dumps(items))


def outage_blocks(context: Context, failure: str) -> list[Block]:
    cause = one_line(f"notes and actions cannot be read, so repeat no action on a guess; {failure}", 500)
    head, handoff = unknown_block("Handoff", "handoff", Tier.DOUBT, cause), _text(context.generated(HANDOFF_FILE))
    if written := re.match(r".*, (.*? UTC)", handoff):
        head.remarks = [f"What follows is the last handoff, from {one_line(written[1], 40)}. It may be stale."]
    kept: list[Item] = []
    with suppress(msgspec.DecodeError):  # there is none; the head says that notes are unknown
        kept = msgspec.json.decode(_text(context.agent_folder / LAST_KNOWN), type=list[Item])
    return [*_last_known_blocks(kept), head, *map(_stale, handoff.split("\n## ")[1:])]


def _last_known_blocks(kept: Sequence[Item]) -> list[Block]:
    return [
        Block(title, "capsule", tier, items, role=role)
        for tier, (title, role) in _NOTED.items()
        if (items := [item for item in kept if item.tier == tier])
    ]


def _stale(section: str) -> Block:
    title, *lines = section.strip().split("\n")
    tier = Tier.DOUBT if title == actions.TITLES["in_doubt"] else Tier.HANDOFF
    items = [Item(one_line(line, 5000), tier, rank) for rank, line in enumerate(lines)]
    return Block(f"Last handoff: {one_line(title, 200)}", "handoff", tier, items)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def alarm(context: Context, gap: Gap | None) -> str:
    """For the first line of wake."""
    if gap is None:
        return ""
    way_on = f" until `{context.command('restore')}`" if gap.cause in (Cause.VANISHED, Cause.LEFT_IN_SQLITE) else ""
    return f". {gap.cause.value}, so actions are refused{way_on}."


def gap_blocks(context: Context, gap: Gap | None) -> list[Block]:
    if gap is None:
        return []
    blocks = listing("Missing from the store", "actions", Tier.DOUBT, [explained(context, gap)])
    if gap.cause is Cause.VANISHED and context.paths.safe:
        kept = journal.standing_notes(context.paths.safe, context.agent, context.db.now())
        blocks += _last_known_blocks(
            [Item(bullet(text), Tier.RULES if kind == "rule" else Tier.PRIORITY) for kind, text in kept]
        )
    return blocks


def unread_blocks(context: Context, transcripts: Sequence[Path]) -> list[Block]:
    summary = "The latest work is missing here, since a transcript is too long to read at a start. This gives it:"
    commands = (f"`{context.command('handoff', '--transcript', str(path))}`" for path in transcripts)
    return listing("Not read yet", "handoff", Tier.DOUBT, commands, summary)


def fault_blocks(context: Context) -> list[Block]:
    number, lines = faults.unsaid(context.paths.state)
    if not lines:
        return []
    times = Counter(line.partition(" ")[2] for line in reversed(lines))
    said = [one_line(fault, 300) + (f" ({times[fault]} times)" if times[fault] > 1 else "") for fault in times]
    items = [Item(bullet(text), Tier.REST if age else Tier.DOUBT) for age, text in enumerate(said[:_MOST_LISTED])]
    summary = f"{count(number, 'fault')} since the last wake, the latest first (`{context.command('doctor')}`)."
    unlisted = len(said) - len(items)
    return [Block("Fault in a hook", "handoff", Tier.DOUBT, items, summary, unlisted=unlisted, rest=("doctor",))]
