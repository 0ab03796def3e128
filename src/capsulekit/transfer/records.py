"""The export format. A record's fields are its table's columns; a released one never changes."""

import json
from collections.abc import Iterator, Mapping
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from capsulekit.ledger.keys import stored_key
from capsulekit.store import database
from capsulekit.store.memories import MemoryRow
from capsulekit.text.redact import redact_value, redact_within

FORMAT, VERSION = "capsulekit", 3

Time = Annotated[float, Meta(ge=-6e10, le=2.5e11)]  # seconds since 1970, within the years that can be printed
Until = Annotated[float, Meta(ge=0, le=1e12)]
Id = Annotated[int, Meta(ge=1, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Name = Annotated[str, Meta(max_length=1000)]
Short = Annotated[str, Meta(max_length=20_000)]  # room for the masks that redaction adds
Json = dict[str, Any] | list[Any] | None  # stored as text


class Strict(Struct, forbid_unknown_fields=True):
    """An unknown field would be lost in silence."""


class Agent(Strict, tag="agent"):
    agent: Name
    loop: Count
    heartbeat_at: Time
    open_loop: Count | None
    ended_loop: Count
    failure: str | None


class Loop(Strict, tag="loop"):
    id: Id
    agent: Name
    loop: Count
    began_at: Time
    due_at: Time
    ended_at: Time | None
    failure: Short | None
    errors: Short
    tokens: Count | None
    seen: Name


class Note(Strict, tag="note"):
    id: Id
    agent: Name
    kind: Name
    text: Short
    why: Short | None
    written_at: Time
    open_until: Until
    closed_at: Time | None
    session: Name | None = None
    shows_from: Time | None = None
    memory_id: Id | None = None


class Action(Strict, tag="action"):
    key: Name
    state: Literal["running", "done", "in_doubt", "released"]
    agent: Name
    changed_at: Time
    detail: Short
    token: Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,64}\Z")]
    host: Name | None
    pid: Annotated[int, Meta(ge=1, lt=2**31)] | None
    lease_until: Time
    call: tuple[str, str, str, str, Count] | None


class ActionEvent(Strict, tag="action_event"):
    id: Id
    key: Name
    state: Name
    agent: Name
    changed_at: Time
    detail: Short


class Transcript(Strict, tag="transcript"):
    id: Id
    name: Name
    agent: Name
    stem: Name
    session: Name
    is_helper: bool
    first_position: Count
    title: str | None
    path: str
    dated: Time
    progress: Json
    forgotten: bool


class Message(Strict, tag="message"):
    id: Id
    transcript_id: Id
    line: Count
    role: Name
    at: Time | None
    uid: Name | None
    speaker: Name | None
    kind: Name | None
    call_id: Name | None
    digest: Name | None
    same_as: Id | None
    dated: Time
    rewound: bool
    text: str
    awaits_distilling: bool


class Pointer(Strict):
    ref: Name
    message_id: Id | None


_IN_THE_FILE: dict[object, object] = {
    database.Flag: bool,
    database.Json: dict[str, str],
    database.Time: Time,
    int: Count,
    str: Short,
}
_NARROWER = {
    "id": Id,
    "importance": Annotated[float, Meta(ge=0, le=1)],
    "origin": Annotated[str, Meta(pattern=r"\A(?:[a-z]+|note \d{1,15})\Z")],
    "state": Literal["current", "superseded", "archived"],
}
_ALWAYS_GIVEN = ("id", "capsule_id", "agent", "essence", "trajectory", "context", "origin", "dated", "written_at")


def _memory_fields() -> Iterator[Any]:
    """Those of `MemoryRow`, so that a new one needs no word here. An earlier release's record has no `author`."""
    for name, stored in MemoryRow.__annotations__.items():
        plain = get_args(stored)[0] if NoneType in get_args(stored) else stored
        shape: Any = _NARROWER.get(name) or _IN_THE_FILE[plain]
        shape = shape if plain is stored else shape | None
        default = False if shape is bool else MemoryRow._field_defaults.get(name, "")
        yield (name, shape) if name in _ALWAYS_GIVEN else (name, shape, default)
    yield from (("pointers", list[Pointer]), ("tags", list[Name]))


if TYPE_CHECKING:

    class Memory(Strict):
        pointers: list[Pointer]
        tags: list[Name]
else:
    Memory = msgspec.defstruct("Memory", list(_memory_fields()), bases=(Strict,), tag="memory", kw_only=True)


class Forgotten(Strict, tag="forgotten"):
    agent: Name
    fingerprint: Name


class Handoff(Strict, tag="handoff"):
    agent: Name
    session: Name
    written_at: Time
    summary: Json
    state: Json


class Session(Strict, tag="session"):
    agent: Name
    session: Name
    thread: Name
    continues: Name | None
    given: Name | None
    client: Name | None
    branch: Name | None
    folder: Name | None
    worktree: Name | None
    is_scripted: bool
    is_slight: bool
    in_loop: bool
    started: Time | None
    ended: Time | None
    handed_off_at: Time | None
    earlier_branches: str | None = None


class Reading(Strict, tag="reading"):
    agent: Name
    section: Name
    read_at: Time
    reading: dict[str, Any]


class Wake(Strict, tag="wake"):
    id: Id
    agent: Name
    loop: Count
    woken_at: Time
    text: str
    deliveries: list[Any]


class Incident(Strict, tag="incident"):
    agent: Name
    location: Name
    lost: Name
    place: str
    table_name: str | None
    fact: str
    cause: Name
    saved_at: Time


class Setting(Strict, tag="setting"):
    name: Name
    value: Any
    agent: Name | None = None  # earlier releases had it in the name


class End(Strict, tag="end"):
    records: Count


Record = (
    Agent
    | Loop
    | Note
    | Action
    | ActionEvent
    | Transcript
    | Message
    | Memory
    | Forgotten
    | Handoff
    | Session
    | Reading
    | Wake
    | Incident
    | Setting
)

# In the order of the file: each kind's table, and its primary key.
TABLES: dict[type[Record], tuple[str, tuple[str, ...]]] = {
    Agent: ("agents", ("agent",)),
    Loop: ("loops", ("id",)),
    Note: ("notes", ("id",)),
    Action: ("actions", ("key",)),
    ActionEvent: ("action_events", ("id",)),
    Transcript: ("transcripts", ("id",)),
    Message: ("messages", ("id",)),
    Memory: ("memories", ("id",)),
    Forgotten: ("forgotten", ("agent", "fingerprint")),
    Handoff: ("digests", ("agent", "session")),
    Session: ("sessions", ("agent", "session")),
    Reading: ("readings", ("agent", "section")),
    Wake: ("wakes", ("id",)),
    Incident: ("incidents", ("agent", "location", "lost")),
    Setting: ("settings", ("name", "agent")),
}
NOT_COLUMNS = ("awaits_distilling", "pointers", "tags")
_JSON_COLUMNS = ("call", "progress", "context", "summary", "reading", "deliveries", "value")


def record_of(kind: type[Record], row: Mapping[str, Any]) -> Record:
    fields = {name: json.loads(value or "null") if _is_json(kind, name) else value for name, value in row.items()}
    return msgspec.convert(_redacted(kind, fields), kind, strict=False)


def redacted(record: Record) -> Record:
    return msgspec.convert(_redacted(type(record), msgspec.to_builtins(record)), type(record))


def row_of(record: Record) -> dict[str, Any]:
    def stored(name: str, value: object) -> object:
        if _is_json(type(record), name):
            is_blank = value is None and name in ("progress", "summary", "call", "state")
            return {"progress": "", "summary": ""}.get(name) if is_blank else json.dumps(value, ensure_ascii=False)
        return int(value) if isinstance(value, bool) else value

    fields = msgspec.structs.asdict(record)
    return {name: stored(name, value) for name, value in fields.items() if name not in NOT_COLUMNS}


def _is_json(kind: type[Record], column: str) -> bool:
    return column in _JSON_COLUMNS or (kind, column) == (Handoff, "state")


def _redacted(kind: type[Record], fields: dict[str, Any]) -> dict[str, Any]:
    """A file may have been edited, and a later release may know more kinds of secret."""
    cleaned: dict[str, Any] = redact_within(fields)
    if kind in (Action, ActionEvent) and cleaned["key"] != fields["key"]:
        cleaned["key"] = stored_key(fields["key"])
    if kind is Memory:
        cleaned["context"] = {name: redact_value(name, value) for name, value in cleaned["context"].items()}
    return cleaned
