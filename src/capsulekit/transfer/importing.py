"""`import`: reads an export or bare memories in one transaction, so that a damaged file changes nothing."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.index.by_meaning import embed_all
from capsulekit.memory.evidence import prepare_the_rest
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.memory.writing import as_json, write
from capsulekit.store import memories, snapshots
from capsulekit.store.memories import PERSON, MemoryRow, Pointer
from capsulekit.store.pointers import resolve
from capsulekit.system.clock import Progress
from capsulekit.system.dates import moment_of
from capsulekit.text.likeness import fingerprint
from capsulekit.text.lines import count, flatten, one_line
from capsulekit.text.redact import redact
from capsulekit.transfer.export import FORMAT, VERSION
from capsulekit.transfer.merge import Imported, blaming, merge_export
from capsulekit.transfer.restore import fill_gap_after_import

LONGEST = 2**25  # characters: of an export's line, and of a whole file of bare memories


class Bare(msgspec.Struct):
    """A memory in the five-key shape. A file has an array of them, or one after another."""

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


def import_file(context: Context, path: Path, progress: Progress | None, *, embed: bool) -> Imported:
    try:
        is_stdin = str(path) == "-"
        with open(
            0 if is_stdin else path, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin
        ) as file:
            lines = _lines(file)
            number, first = next(lines, (1, ""))
            if re.match(rf'\s*\{{(?=.{{0,40}}"format" *: *"{FORMAT}")', first):
                _check_header(number, first)
                imported = merge_export(context, lines, number)
                imported.warnings.extend(fill_gap_after_import(context))
            else:
                imported = _import_bare(context, ("\n" if number - 1 else "") + first + file.read(LONGEST))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except BadInput as error:
        raise BadInput(f"{path}, {str(error).rstrip('.')}. Nothing was imported; repair it, or export again.") from None
    prepare_the_rest(context)
    if embed:
        embed_all(context, progress, imported.warnings)
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
    return imported


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            raise BadInput(f"line {number}: it is over the limit of 32 MiB")
        if line.strip():
            yield number, line


def _check_header(number: int, line: str) -> None:
    with blaming(number):
        version = json.loads(line).get("version")
        if version not in range(1, VERSION + 1):
            raise BadInput(
                f"it has format version {version!r}, and this release reads up to {VERSION}; upgrade capsulekit"
            )


def _import_bare(context: Context, text: str) -> Imported:
    if len(text) >= LONGEST:
        raise BadInput("line 1: it is no export, and bare memories may take 32 MiB a file")
    with blaming(text.count("\n", 0, bad.start()) + 1 if (bad := re.search("[\udc80-\udcff]", text)) else 1):
        text.encode()
        values = list(_values_in(text))
        if not text.strip():
            raise BadInput("the file is empty")
    new, unresolved = 0, []
    with context.writing():
        for number, value in values:
            with blaming(number):
                is_new, pointer = _add_bare(context, value)
            new += is_new
            unresolved += [pointer.ref] if pointer and pointer.message_id is None else []
    warning = f"{count(len(unresolved), 'pointer')} could not be resolved. Ingest the transcripts, then import again."
    return Imported({"memory": new} if new else {}, len(values) - new, unresolved, [warning] if unresolved else [])


def _values_in(text: str) -> Iterator[tuple[int, Any]]:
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


def _add_bare(context: Context, value: object) -> tuple[bool, Pointer | None]:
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
