"""The export format, and the store written out in it. The index is left out, since it is made from the rest.

A record takes its fields from its table's row class; a released one never changes.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import reduce
from operator import or_
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct

from capsulekit.errors import StoreError
from capsulekit.ledger.calls import Call
from capsulekit.ledger.keys import stored_key
from capsulekit.readers import SPOKEN
from capsulekit.store import backlog, database, memories, notes, tables
from capsulekit.store.actions import ActionRow, Event
from capsulekit.store.agents import AgentRow
from capsulekit.store.database import Database
from capsulekit.store.digests import DigestRow
from capsulekit.store.incidents import Incident
from capsulekit.store.loops import LoopRow
from capsulekit.store.memories import MemoryRow
from capsulekit.store.messages import NewMessage
from capsulekit.store.notes import NoteRow
from capsulekit.store.sessions import SessionRow
from capsulekit.store.settings import EXPORTED
from capsulekit.store.tables import Columns
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.store.wakes import WakeRow
from capsulekit.text.lines import escaped_json
from capsulekit.text.redact import redact_value, redact_within

FORMAT, VERSION = "capsulekit", 3

Time = Annotated[float, Meta(ge=-6e10, le=2.5e11)]  # seconds since 1970, within the years that can be printed
Until = Annotated[float, Meta(ge=0, le=1e12)]
Id = Annotated[int, Meta(ge=1, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Name = Annotated[str, Meta(max_length=1000)]
Short = Annotated[str, Meta(max_length=20_000)]  # room for the masks that redaction adds
Json = dict[str, Any] | list[Any] | None  # stored as text

_NOT_COLUMNS = ("awaits_distilling", "pointers", "tags")
_JSON_COLUMNS = ("call", "progress", "context", "summary", "reading", "deliveries", "value")


class Strict(Struct, forbid_unknown_fields=True):
    """An unknown field would be lost in silence."""


class Pointer(Strict):
    ref: Name
    message_id: Id | None


class End(Strict, tag="end"):
    records: Count


class Kind(NamedTuple):
    table: str
    key: tuple[str, ...]  # the primary one
    shapes: dict[str, Any]  # by field
    defaults: Mapping[str, object] = {}  # for the fields that an earlier release did not write


def _shapes(row: type, without: Collection[str] = (), *, strings: object = Name, **special: object) -> dict[str, Any]:
    """What each field of a row class may hold in the file. `special` is for those whose type does not say that."""
    by_type: dict[object, Any] = {int: Count, float: Time, str: strings}
    by_type |= {database.Flag: bool, database.Json: dict[str, str], database.Time: Time}
    shapes = {
        name: by_type[get_args(stored)[0]] | None if NoneType in get_args(stored) else by_type[stored]
        for name, stored in row.__annotations__.items()
        if name not in without
    }
    return shapes | special


_ID, _WHOSE = {"id": Id}, {"agent": Name}
_OF_A_RUNNER = ("token", "host", "pid", "runner_seen_at", "runner_due_at", "runner_command")
_AGENT = _WHOSE | _shapes(AgentRow, _OF_A_RUNNER, heartbeat_at=Time, failure=str | None)
_LOOP = _ID | _WHOSE | _shapes(LoopRow, failure=Short | None, errors=Short)
_NOTE = _shapes(NoteRow, ("capsule_id",), id=Id, text=Short, why=Short | None, open_until=Until, memory_id=Id | None)
_NOTE |= {"closed_at": Time | None}
_ACTION = _shapes(
    ActionRow,
    state=Literal["running", "done", "in_doubt", "released"],
    detail=Short,
    token=Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,64}\Z")],
    pid=Annotated[int, Meta(ge=1, lt=2**31)] | None,
    call=Call | None,
)
_EVENT = _ID | {"key": Name} | _shapes(Event, detail=Short)
_TRANSCRIPT = _shapes(TranscriptRow, id=Id, title=str | None, path=str, progress=Json)
_MESSAGE = _ID | _shapes(
    NewMessage, transcript_id=Id, text=str, same_as=Id | None, rewound=bool, awaits_distilling=bool
)
_MESSAGE |= {"quotable": str | None}
_MEMORY = _shapes(
    MemoryRow,
    strings=Short,
    id=Id,
    importance=Annotated[float, Meta(ge=0, le=1)],
    origin=Annotated[str, Meta(pattern=r"\A(?:[a-z]+|note \d{1,15})\Z")],
    state=Literal["current", "superseded", "archived"],
    pointers=list[Pointer],
    tags=list[Name],
)
_MEMORY_DEFAULTS = {"author": ""} | {  # from the row class, so that a new field needs no word here
    name: False if _MEMORY[name] is bool else default
    for name, default in MemoryRow._field_defaults.items()
    if name not in ("id", "capsule_id", "agent", "context", "written_at")
}
_FORGOTTEN = _WHOSE | {"fingerprint": Name, "at": Time | None}
_HANDOFF = _WHOSE | _shapes(DigestRow, summary=Json, state=Json)
_SESSION = _shapes(SessionRow, ("head", "process", "seen_at"), earlier_branches=str | None)
_READING = _WHOSE | {"section": Name, "read_at": Time, "reading": dict[str, Any]}
_WAKE = _ID | _WHOSE | _shapes(WakeRow, text=str, deliveries=list[Any], why=str, memories=str)
_INCIDENT = _WHOSE | _shapes(Incident, place=str, table_name=str | None, fact=str)
_SETTING = {"name": Name, "value": Any, "agent": Name | None}

# By a record's `type`, in the order of the file.
KINDS = {
    "agent": Kind("agents", ("agent",), _AGENT),
    "loop": Kind("loops", ("id",), _LOOP),
    "note": Kind("notes", ("id",), _NOTE, dict.fromkeys(("session", "shows_from", "memory_id"))),
    "action": Kind("actions", ("key",), _ACTION),
    "action_event": Kind("action_events", ("id",), _EVENT),
    "transcript": Kind("transcripts", ("id",), _TRANSCRIPT),
    "message": Kind("messages", ("id",), _MESSAGE, {"quotable": None}),
    "memory": Kind("memories", ("id",), _MEMORY, _MEMORY_DEFAULTS),
    "forgotten": Kind("forgotten", ("agent", "fingerprint"), _FORGOTTEN, {"at": None}),
    "handoff": Kind("digests", ("agent", "session"), _HANDOFF),
    "session": Kind("sessions", ("agent", "session"), _SESSION, {"earlier_branches": None}),
    "reading": Kind("readings", ("agent", "section"), _READING),
    "wake": Kind("wakes", ("id",), _WAKE, {"session": None, "moment": "start", "why": "", "memories": ""}),
    "incident": Kind("incidents", ("agent", "location", "lost"), _INCIDENT),
    "setting": Kind("settings", ("name", "agent"), _SETTING, {"agent": None}),  # it was part of the name
}


def _struct(tag: str, kind: Kind) -> type[Struct]:
    fields = [(name, shape, kind.defaults.get(name, msgspec.NODEFAULT)) for name, shape in kind.shapes.items()]
    return msgspec.defstruct(tag, fields, bases=(Strict,), tag=tag, kw_only=True)


_STRUCTS = {tag: _struct(tag, kind) for tag, kind in KINDS.items()}
_DECODER = msgspec.json.Decoder(reduce(or_, [End, *_STRUCTS.values()]))


def _record_of(kind: str, row: Columns) -> Struct:
    fields = {name: json.loads(value or "null") if _is_json(kind, name) else value for name, value in row.items()}
    return _checked(kind, fields, strict=False)


def row_of(line: str) -> tuple[str, Columns]:
    """The type of the line's record, and its fields as they are stored."""
    fields: Columns = msgspec.to_builtins(_DECODER.decode(line))
    if (kind := fields.pop("type")) == "end":
        return kind, fields
    checked = msgspec.structs.asdict(_checked(kind, fields, strict=True))
    return kind, {name: _stored(kind, name, value) for name, value in checked.items()}


def _stored(kind: str, name: str, value: object) -> object:
    if _is_json(kind, name):
        is_blank = value is None and name in ("progress", "summary", "call", "state")
        return {"progress": "", "summary": ""}.get(name) if is_blank else json.dumps(value, ensure_ascii=False)
    return int(value) if isinstance(value, bool) else value


def _is_json(kind: str, column: str) -> bool:
    return column in _JSON_COLUMNS or (kind, column) == ("handoff", "state")


def _checked(kind: str, fields: Columns, *, strict: bool) -> Struct:
    """It is redacted too: a file may have been edited, and a later release may know more kinds of secret."""
    cleaned: Columns = redact_within(fields)
    if kind in ("action", "action_event") and cleaned["key"] != fields["key"]:
        cleaned["key"] = stored_key(fields["key"])
    if kind == "memory":
        cleaned["context"] = {name: redact_value(name, value) for name, value in cleaned["context"].items()}
    return msgspec.convert(cleaned, _STRUCTS[kind], strict=strict)


def export(db: Database) -> Iterator[str]:
    """It takes over `db`, since the caller may write between two lines."""
    with closing(db), db.reading():
        records, count = _records(db), 0
        yield _line({"format": FORMAT, "version": VERSION})
        for record in records:
            count += 1
            yield _line(record)
        yield _line(End(count))


def _records(db: Database) -> Iterator[msgspec.Struct]:
    for kind, (table, key, shapes, _) in KINDS.items():
        columns = [name for name in shapes if name not in _NOT_COLUMNS]
        for page in tables.pages(db, table, columns, key):
            for row in _completed(db, kind, page):
                try:
                    yield _record_of(kind, row)
                except ValueError as error:
                    which = ", ".join(str(row[column]) for column in key)
                    raise StoreError(f"the row {which} of {table} is damaged ({error}). Repair or delete it.") from None


def _completed(db: Database, kind: str, page: list[Columns]) -> list[Columns]:
    if kind == "message":
        waiting = backlog.among(db, [row["id"] for row in page if row["role"] in SPOKEN])
        return [row | {"awaits_distilling": row["id"] in waiting} for row in page]
    if kind == "memory":
        by_id: dict[int, Columns] = {row["id"]: row | {"pointers": [], "tags": []} for row in page}
        for memory_id, pointer in memories.pointers_of(db, by_id):
            by_id[memory_id]["pointers"].append(pointer._asdict())
        for memory_id, tag in memories.tags_of(db, by_id):
            by_id[memory_id]["tags"].append(tag)
        return list(by_id.values())
    if kind == "note":  # a rule or a decision has its text in its memory
        texts = {note.id: note.text for note in notes.with_ids(db, [row["id"] for row in page])}
        return [row | {"text": texts[row["id"]]} for row in page]
    return [row for row in page if kind != "setting" or row["name"] in EXPORTED]


def _line(record: object) -> str:
    return escaped_json(msgspec.json.encode(record).decode()) + "\n"
