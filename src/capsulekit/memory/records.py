"""A memory as users see it, how it is cited, and how it is found by its id."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.user_data import everywhere_folder
from capsulekit.errors import BadInput, choose
from capsulekit.memory.giving import told
from capsulekit.store import memories, notes, wakes
from capsulekit.store.database import Database, batches
from capsulekit.store.memories import DISTILLER, PERSON, MemoryRow, Pointer, Wanted
from capsulekit.system.clock import NEVER, iso
from capsulekit.text.cues import cues_of_statement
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
    origin: str = "written"  # or noted, said (in a Remember line), distilled, model or imported
    hinted: str | None = None  # when a session was last given it as a hint
    author: str = PERSON  # or agent, or distiller
    is_rule: bool = False
    users_words: str | None = None  # what the user typed that it rests on
    source: str | None = None  # the outside text that it repeats
    branch: str | None = None
    commit_id: str | None = None
    cue: str | None = None  # the start of a command, or a path pattern, at which it is due
    family: str | None = None  # the id of the first statement of its matter
    note: int | None = None  # the open note that it is as well
    everywhere: bool = False  # all of the user's projects have it

    def reach(self) -> list[str]:
        """What else a change to it changes."""
        others = "It is a memory for all your projects, so this goes for each of them." * self.everywhere
        note = f"It is the open note {self.note} too, which goes with it." * bool(self.note)
        return list(filter(None, (others, note)))


@dataclass(frozen=True)
class Memories:
    memories: list[Memory]
    total: int


_AS_STORED = (Memory.__annotations__.keys() & MemoryRow._fields) - {"context", "shared", "pinned", "is_rule"}


def complete(db: Database, rows: Sequence[MemoryRow]) -> list[Memory]:
    pointers: defaultdict[int, list[Pointer]] = defaultdict(list)
    tags: defaultdict[int, list[str]] = defaultdict(list)
    for ids in batches(list({row.id for row in rows})):
        for memory_id, pointer in memories.pointers_of(db, ids):
            pointers[memory_id].append(pointer)
        for memory_id, tag in memories.tags_of(db, ids):
            tags[memory_id].append(tag)
    open_notes, is_everywhere = notes.open_by_memory(db), Path(db.place).is_relative_to(everywhere_folder())
    return [
        Memory(
            **{name: getattr(row, name) for name in _AS_STORED},
            context={"date": iso(row.dated), **json.loads(row.context)},
            transcript_ref=pointers[row.id][0].ref if pointers[row.id] else None,
            refs=[pointer.ref for pointer in pointers[row.id]],
            unresolved=[pointer.ref for pointer in pointers[row.id] if pointer.message_id is None],
            tags=tags[row.id],
            shared=bool(row.shared),
            pinned=bool(row.pinned) and row.state == "current",
            is_rule=bool(row.is_rule),
            hinted=iso(row.hinted_at) if row.hinted_at else None,
            note=open_notes.get(row.id),
            everywhere=is_everywhere,
        )
        for row in rows
    ]


def listing(context: Context, wanted: Wanted, limit: int | None) -> Memories:
    state = wanted.state and choose("state", wanted.state, STATES)
    wanted = wanted._replace(tag=label(wanted.tag), trajectory=label(wanted.trajectory), state=state)
    most = 2**31 if limit is None else max(0, min(limit, 2**31))
    found, total = list[Memory](), 0
    for store in context.and_everywhere():
        rows, number = memories.listed(store.db, store.agent, wanted, most)
        found, total = found + complete(store.db, rows), total + number
    return Memories(sorted(found, key=lambda each: each.context["date"], reverse=True)[:most], total)


def history(context: Context, memory_id: str) -> list[Memory]:
    """It, and then all that share its key or are linked to it by a correction, the latest first."""
    db, row = context.db, named(context, memory_id)
    family = {row.capsule_id: row}
    new = [row, *(memories.with_key(db, context.agent, row.key, float("inf"), 200) if row.key else ())]
    while new and len(family) < 500:
        family |= {each.capsule_id: each for each in new}
        later = [other for each in new for other in memories.versions(db, context.agent, each.replaced_by)]
        linked = (*later, *memories.replaced_by(db, [each.capsule_id for each in new]))
        new = [
            each for each in linked if each.capsule_id not in family and (each.shared or each.agent == context.agent)
        ]
    others = sorted((each for each in family.values() if each.id != row.id), key=lambda each: (-each.dated, -each.id))
    return complete(db, [row, *others])


def remarks_on(context: Context, memory: Memory) -> list[str]:
    """For its writer: what it has replaced, and the latest other statement of its matter."""
    replaced = memories.replaced_by(context.db, [memory.capsule_id])
    lines = [f"It replaces {each.capsule_id[:8]}: {each.essence}" for each in replaced]
    lines += memory.reach() if replaced else []
    if memory.source and not memory.pinned:
        lines.append(f"It repeats {memory.source}, so it is not volunteered until the user pins it.")
    if kin := _kin(context, memory):
        short = kin[0].capsule_id[:8]
        lines.append(f"It is like {short}: {kin[0].essence}")
        lines.append(f"If that is outdated, write this again with replaces {short}.")
    return lines


def _kin(context: Context, memory: Memory | MemoryRow) -> list[MemoryRow]:
    """The other current statements of its matter, the latest first."""
    family = memories.current(context.db, context.agent, "family", [memory.family])
    return [each for each in reversed(family) if each.capsule_id != memory.capsule_id]


class About(NamedTuple):
    """What is known of a memory beyond its own fields."""

    memory: Memory
    family: list[Memory]  # the other current statements of its matter
    cues: list[str]  # that its text names
    code: list[str]  # what has become of the files and identifiers that it names
    last_given: str | None


def about(context: Context, memory_id: str) -> About:
    store = holder_of(context, memory_id)
    row = named(store, memory_id)
    memory, *family = complete(store.db, [row, *_kin(store, row)])
    code = [words for each in told(store, [row]) for words in each.changes_in_words()]
    given_at = max(wakes.last_time(context.db, context.agent, None, row.capsule_id), row.hinted_at or 0)
    # Any two plain words are kept as a command, but few are one.
    cues = [cue for cue in cues_of_statement(row.essence) if cue[:4] != "run " or f"`{cue[4:]}" in row.essence]
    return About(memory, family, sorted(cues), code, iso(given_at) if given_at else None)


def places_in_wake(context: Context, listed: Sequence[Memory], given: Collection[str]) -> dict[str, str]:
    """By id, of those that may stand: "stands", "no room" or "code gone". `given` is what the next wake has."""
    ids = [each.capsule_id for each in listed if not each.note and (each.pinned or each.author != DISTILLER)]
    places = {
        each.row.capsule_id: "code gone" if each.is_gone else "no room"
        for store in context.and_everywhere()
        for each in told(store, memories.current(store.db, store.agent, "capsule_id", ids))
    }
    return places | {each.capsule_id: "stands" for each in listed if each.capsule_id in given}


def with_id(context: Context, given: str) -> MemoryRow | None:
    """By at least 8 characters of its id, or as "note 12" if it is a note."""
    db, start = context.db, given.strip().lower().removeprefix("memory ")
    if number := re.fullmatch(r"note (\d{1,15})", start):
        found = memories.with_ids(db, [note.memory_id or 0 for note in notes.with_ids(db, [int(number[1])])])
    else:
        found = memories.with_capsule_id(db, start) if re.fullmatch(r"[\w-]{8,100}", start) else []
    found = [row for row in found if row.shared or row.agent == context.agent]
    if len(found) > 1 and found[0].capsule_id != start:
        raise BadInput(f"several memories have an id that starts with {start}. Give more of it.")
    return found[0] if found else None


def named(context: Context, memory_id: str) -> MemoryRow:
    if row := with_id(context, memory_id):
        return row
    raise BadInput(
        f"{one_line(memory_id, 80)!r} is the id of no memory, so nothing was changed. "
        f"`{context.command('memories')}` lists them; give at least 8 characters."
    )


def holder_of(context: Context, memory_id: str) -> Context:
    """The store for all projects if the memory is there, else the project's own."""
    if not re.fullmatch(r"(?:memory )?[\w-]{8,100}", memory_id.strip()) or with_id(context, memory_id):
        return context
    everywhere = context.everywhere()
    return everywhere if everywhere and with_id(everywhere, memory_id) else context


def label(text: str | None) -> str | None:
    """A tag, trajectory or speaker as it is compared."""
    return " ".join(text.lower().split()) if text else None


def current_version(context: Context, memory: MemoryRow, as_of: float | None) -> MemoryRow | None:
    """With `as_of`, the one that held then. An agent's own value of a key and a shared one are not linked."""
    until = NEVER if as_of is None else as_of
    held = [each for each in memories.versions(context.db, context.agent, memory.capsule_id) if each.dated <= until][
        -1:
    ]
    if held and held[0].key:
        held = memories.with_key(context.db, context.agent, held[0].key, until, 1)
    return next((each for each in held if as_of is not None or each.state != "superseded"), None)
