"""Memories in the five-key shape, as an array or one object after another."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.memory.writing import as_json, write
from capsulekit.store import memories
from capsulekit.store.memories import PERSON, MemoryRow, Pointer
from capsulekit.store.pointers import resolve
from capsulekit.system.dates import moment_of
from capsulekit.text.likeness import fingerprint
from capsulekit.text.lines import flatten, one_line
from capsulekit.text.redact import redact


class Bare(msgspec.Struct):
    essence: str
    capsule_id: str | int | None = None
    trajectory: str | None = None
    context: dict[str, Any] | str | None = None
    transcript_ref: str | None = None
    tags: list[str] = []
    key: str | None = None
    importance: float = 0.7
    shared: bool = False
    state: str = "current"
    pinned: bool = False
    replaced_by: str | None = None


def values_in(text: str) -> Iterator[tuple[int, Any]]:
    """Each with the line on which it starts. Raises `JSONDecodeError`."""
    decoder, gap, position, line = json.JSONDecoder(), re.compile(r"[\s,]*"), 0, 1
    if opening := re.match(r'\s*(?:\{\s*"memories"\s*:\s*)?\[', text):
        json.loads(text)
        position, line = opening.end(), opening[0].count("\n") + 1
    counted = position
    while (position := gap.match(text, position).end()) < len(text) and not (opening and text[position] == "]"):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        value, position = decoder.raw_decode(text, position)
        yield line, value


def add(context: Context, value: object) -> tuple[bool, Pointer | None]:
    """Returns whether it is new, and its pointer. Call it inside `writing`."""
    if not isinstance(value, dict):
        raise BadInput("a memory is an object with an 'essence'")
    bare = msgspec.convert({name.lower(): each for name, each in value.items()}, Bare)
    given = {"topic": bare.context} if isinstance(bare.context, str) else bare.context or {}
    facts = {
        name.lower(): each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)
        for name, each in given.items()
        if each is not None
    }
    pointers = [_pointer(context, bare.transcript_ref)] if bare.transcript_ref else []
    capsule_id, known = _identity(context, bare, facts.get("date"))
    is_new = not known and not memories.is_buried(context.db, context.agent, fingerprint(flatten(redact(bare.essence))))
    if known:
        memories.attach(context.db, known.id, pointers, ())  # its transcript may have been ingested since
    elif is_new:
        trajectory = bare.trajectory or trajectory_of(bare.essence[:2000], context.config.memory.trajectories)[0]
        dated = moment_of(facts["date"]) if facts.get("date") else context.db.now()
        is_replaced = bare.state == "superseded"
        draft = MemoryRow(
            essence=bare.essence,
            trajectory=trajectory,
            origin="imported",
            author=PERSON,
            dated=dated,
            importance=bare.importance,
            context=as_json(facts),
            key=bare.key,
            shared=int(bare.shared),
            pinned=int(bare.pinned and not is_replaced),
            state="superseded" if is_replaced else "current",
            replaced_by=one_line(bare.replaced_by, 200) if is_replaced and bare.replaced_by else None,
            capsule_id=capsule_id,
        )
        write(context, draft, pointers, bare.tags)
    return is_new, next(iter(pointers), None)


def _pointer(context: Context, ref: str) -> Pointer:
    with suppress(BadInput):  # then it is kept as written, and marked as unresolved
        message = resolve(context.db, ref)
        return Pointer(message.ref, message.original)
    return Pointer(one_line(ref, 300), None)


def _identity(context: Context, bare: Bare, date: str | None) -> tuple[str, MemoryRow | None]:
    """Its own id, unless that is missing, too short to tell apart or another memory's. Then one made from its words."""
    essence, own = flatten(redact(bare.essence)), redact(str(bare.capsule_id or "")).lower()
    derived = str(uuid.uuid5(uuid.NAMESPACE_OID, repr((context.agent, own, essence, date))))
    for candidate in (own, derived) if re.fullmatch(r"(?a)[\w-]{8,100}", own) else (derived,):
        holders = [row for row in memories.with_capsule_id(context.db, candidate) if row.capsule_id == candidate]
        holder = holders[0] if holders else None
        if holder is None or (holder.essence == essence and (holder.shared or holder.agent == context.agent)):
            break
    return candidate, holder
