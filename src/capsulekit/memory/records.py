"""A memory as users see it, and finding one by its id."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.sessions.show import Line, Passage, show
from capsulekit.store import memories, transcripts
from capsulekit.store.database import Database
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.system.clock import iso
from capsulekit.text.lines import one_line

STATES = ("current", "superseded", "archived")


@dataclass(frozen=True)
class Memory:
    capsule_id: str
    essence: str
    trajectory: str
    context: dict[str, str]
    transcript_ref: str | None
    refs: list[str]  # every pointer; near-duplicates bring theirs
    unresolved: list[str]  # imported pointers that lead to nothing stored
    tags: list[str]
    key: str | None
    importance: float
    state: str
    agent: str
    shared: bool
    pinned: bool = False
    replaced_by: str | None = None  # the id of the memory that superseded it
    origin: str = "written"  # or said (in a Remember line), distilled, model, imported, or "note 12"
    hinted: str | None = None  # when a session was last given it as a hint


@dataclass(frozen=True)
class Memories:
    memories: list[Memory]
    total: int


def complete(db: Database, rows: Sequence[MemoryRow]) -> list[Memory]:
    pointers: defaultdict[int, list[Pointer]] = defaultdict(list)
    tags: defaultdict[int, list[str]] = defaultdict(list)
    for start in range(0, len(rows), 500):
        ids = {row.id for row in rows[start : start + 500] if row.id not in pointers}
        for memory_id, pointer in memories.pointers_of(db, ids):
            pointers[memory_id].append(pointer)
        for memory_id, tag in memories.tags_of(db, ids):
            tags[memory_id].append(tag)
    return [
        Memory(
            capsule_id=row.capsule_id,
            essence=row.essence,
            trajectory=row.trajectory,
            context={"date": iso(row.dated), **json.loads(row.context)},
            transcript_ref=pointers[row.id][0].ref if pointers[row.id] else None,
            refs=[pointer.ref for pointer in pointers[row.id]],
            unresolved=[pointer.ref for pointer in pointers[row.id] if pointer.message_id is None],
            tags=tags[row.id],
            key=row.key,
            importance=row.importance,
            state=row.state,
            agent=row.agent,
            shared=bool(row.shared),
            pinned=bool(row.pinned) and row.state == "current",
            replaced_by=row.replaced_by,
            origin=row.origin,
            hinted=iso(row.hinted_at) if row.hinted_at else None,
        )
        for row in rows
    ]


def listing(
    context: Context,
    *,
    tag: str | None,
    trajectory: str | None,
    key: str | None,
    pinned: bool,
    everything: bool,
    limit: int | None,
) -> Memories:
    states = STATES if (everything or key) and not pinned else STATES[:1]
    most = 2**31 if limit is None else max(0, min(limit, 2**31))
    rows, total = memories.listed(context.db, context.agent, states, most, label(tag), label(trajectory), key, pinned)
    return Memories(complete(context.db, rows), total)


def latest_first(db: Database, ids: Sequence[int]) -> list[Memory]:
    return complete(db, sorted(memories.with_ids(db, ids), key=lambda row: (-row.dated, -row.id)))


def history(context: Context, memory_id: str) -> list[Memory]:
    """It, and then all that share its key or are linked to it by a correction, the latest first."""
    db, row = context.db, named(context, memory_id)
    family = {row.capsule_id: row}
    new = [row, *(memories.with_key(db, context.agent, row.key, float("inf"), 200) if row.key else ())]
    while new and len(family) < 500:
        family |= {each.capsule_id: each for each in new}
        later = [other for each in new if each.replaced_by for other in memories.with_capsule_id(db, each.replaced_by)]
        linked = (*later, *memories.replaced_by(db, [each.capsule_id for each in new]))
        new = [
            each for each in linked if each.capsule_id not in family and (each.shared or each.agent == context.agent)
        ]
    others = sorted((each for each in family.values() if each.id != row.id), key=lambda each: (-each.dated, -each.id))
    return complete(db, [row, *others])


def with_id(context: Context, start: str) -> MemoryRow | None:
    """By its id, or by at least 8 characters of it."""
    if not re.fullmatch(r"[\w-]{8,100}", start):
        return None
    found = [
        row for row in memories.with_capsule_id(context.db, start.lower()) if row.shared or row.agent == context.agent
    ]
    if len(found) > 1 and found[0].capsule_id != start.lower():
        raise BadInput(f"several memories have an id that starts with {start}. Give more of it.")
    return found[0] if found else None


def named(context: Context, memory_id: str) -> MemoryRow:
    if row := with_id(context, memory_id.strip().removeprefix("memory ")):
        return row
    raise BadInput(
        f"{one_line(memory_id, 80)!r} is the id of no memory, so nothing was changed. "
        f"`{context.command('memories')}` lists them; give at least 8 characters."
    )


def passage_of(context: Context, pointer: str, neighbours: int) -> Passage:
    """A memory with no line shows as a line of its own."""
    row = (
        None
        if transcripts.named(context.db, one_line(pointer, 300))
        else with_id(context, pointer.removeprefix("memory "))
    )
    if row is None:
        return show(context, pointer, neighbours)
    memory = complete(context.db, [row])[0]
    if resolved := [ref for ref in memory.refs if ref not in memory.unresolved]:
        return show(context, resolved[0], neighbours)
    return Passage(
        None, [Line(None, "memory with no stored line", memory.essence, memory.context["date"], "memory", False)]
    )


def label(text: str | None) -> str | None:
    """A tag, trajectory or speaker as it is compared."""
    return " ".join(text.lower().split()) if text else None
