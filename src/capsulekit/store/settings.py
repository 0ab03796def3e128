"""Small values that the store keeps about itself or an agent, each under a name and with a shape."""

from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from capsulekit.store.database import Database

Value = TypeVar("Value")


class Setting(NamedTuple, Generic[Value]):
    name: str
    shape: Any
    default: Value

    def get(self, db: Database, agent: str = "") -> Value:
        rows = db.run("SELECT value FROM settings WHERE name = ? AND agent = ?", self.name, agent)
        return msgspec.json.decode(rows[0][0], type=self.shape) if rows else self.default

    def put(self, db: Database, value: Value, agent: str = "") -> None:
        upsert = "INSERT INTO settings VALUES (?, ?, ?) ON CONFLICT (name, agent) DO UPDATE SET value = excluded.value"
        db.run(upsert, self.name, agent, msgspec.json.encode(value).decode())


class Failing(NamedTuple):
    title: str
    cause: str
    times: int  # in a row


class Branch(NamedTuple):
    """Commits."""

    fork: str  # where it left the main branch
    tip: str  # the last that was seen
    checked: str  # up to which memories were checked against its code


class Unwatched(msgspec.Struct):
    location: str
    place: str  # as a section would name it
    table: str | None
    state: str


class BlindSpots(msgspec.Struct):
    audited_at: float
    unwatched: list[Unwatched]


BLIND_SPOTS = Setting[BlindSpots | None]("blind_spots", BlindSpots, None)
FAILING_SOURCES = Setting[dict[str, Failing]]("failing_sources", dict[str, Failing], {})  # by section
FOLLOWED = Setting[dict[str, int]]("followed_transcripts", dict[str, int], {})  # by path, the version that was saved
NOTES_PROMOTED = Setting("notes_promoted", int, 0)  # up to this id
EXPORTED = {each.name: each.shape for each in (BLIND_SPOTS, FAILING_SOURCES, FOLLOWED, NOTES_PROMOTED)}

# These hold only for this store's own vectors, ids and machine.
EMBEDDING_MODEL = Setting[str | None]("embedding_model", str, None)
REMEMBER_LINES_READ = Setting("remember_lines_read", int, 0)  # up to this message
BRANCHES = Setting[dict[str, Branch]]("branches", dict[str, Branch], {})
CODE_CHECKED = Setting("code_checked", int, 0)  # up to this memory, it is known which of their names were in the code
TIDIED_AT = Setting("tidied_at", float, 0.0)  # by an idle MCP server
GIVEN_TO = Setting[list[str]]("given_to", list[str], [])  # of the store for all projects: the workspaces with copies
OLD_PASSAGES = Setting("old_passages", int, 0)  # up to this id, they may have been indexed as if they were English


def record_as_a_reader(everywhere: Database, home: str) -> None:
    """So that erasing finds the copies that this workspace makes of the memories for all projects."""
    if home not in GIVEN_TO.get(everywhere):
        with everywhere.writing():
            GIVEN_TO.put(everywhere, [*GIVEN_TO.get(everywhere), home])
