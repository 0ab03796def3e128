"""What a transcript format provides, what several share, and all of them by their ids."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec import Struct

from capsulekit.errors import BadInput
from capsulekit.readers import Entry, Origin, Record, Rewind, keep_latest
from capsulekit.system import class_at
from capsulekit.system.files import read_only_uri

# In the order in which they are tried. An id is stored with each transcript, so a released one never changes.
READERS = {
    "Codex": "capsulekit.readers.codex:CodexReader",
    "Gemini": "capsulekit.readers.gemini:GeminiReader",
    "Pi": "capsulekit.readers.pi:PiReader",
    "Copilot": "capsulekit.readers.copilot:CopilotReader",
    "Plain": "capsulekit.readers.plain_json:PlainJsonReader",
    "ClaudeCode": "capsulekit.readers.claude_code:ClaudeCodeReader",
    "OpenCode": "capsulekit.readers.opencode:OpenCodeReader",
    "OpenClaw": "capsulekit.readers.openclaw:OpenClawReader",
    "AutoMemory": "capsulekit.readers.turns:AutoMemoryReader",
    "SpecStory": "capsulekit.readers.turns:SpecStoryReader",
    "Aider": "capsulekit.readers.turns:AiderReader",
    "WhatsApp": "capsulekit.readers.turns:WhatsAppReader",
    "DailyNote": "capsulekit.readers.text_log:DailyNoteReader",
    "Text": "capsulekit.readers.text_log:TextLogReader",
}


class Reader(Struct):
    """Its fields are its state, which is stored between two reads of a growing file."""

    client: ClassVar[str | None] = None  # the one that writes this format
    reads_json: ClassVar[bool] = True  # else each record is a line of text
    grows: ClassVar[bool] = True  # else a longer file is a new version
    tool_kinds: ClassVar[Mapping[str, str]] = {}  # the client's own tools; `Message.call` has the kinds
    side_folders: ClassVar[tuple[str, ...]] = ()  # that the client keeps among its transcripts, and that hold none

    is_away: bool = False  # the session is in a folder that the user has excluded

    @staticmethod
    def origin(record: Any, path: Path) -> Origin | None:
        """None unless the file is in this format. `record` is one of its first, or for text, the start of the file."""
        raise NotImplementedError

    @classmethod
    def for_file(cls, path: Path) -> Self:
        return cls()

    @staticmethod
    def folder_in(record: Any) -> str:
        """Where the session works from this record on, if the record says."""
        return ""

    def read(self, line: int, record: Any) -> Iterable[Entry]:
        raise NotImplementedError

    def flush(self) -> Iterable[Entry]:
        """What it held back, at the end of the file."""
        return ()

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        """The transcripts of the sub-agents of the session that it has read from `path`."""
        return []


def is_uuid(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", name))


def files_in_session_folder(path: Path, session: str) -> list[Path]:
    """Those in a folder beside the transcript that has its session's id for a name."""
    return sorted((path.parent / session).rglob("*.jsonl")) if is_uuid(session) else []


class Branch(Struct):
    """Where each entry names the one before it, going back shows as a new child of an old entry."""

    prompts_after: dict[str, int] = {}  # for each recent entry, the line of the first prompt after it, or 0

    def add(self, line: int, entry: str, parent: str | None, *, is_prompt: bool) -> list[Rewind]:
        """Takes back the prompts that followed the parent."""
        known, parent = self.prompts_after, parent or ""
        if not known:
            known[parent] = 0
        undone = known.get(parent, 0)
        while undone and next(reversed(known)) != parent:
            known.popitem()
        for earlier, prompt in known.items() if is_prompt or undone else ():
            if prompt in (0, undone):
                known[earlier] = line * is_prompt
        known[entry] = 0
        keep_latest(known, 500)
        return [Rewind(line=undone)] if undone else []


@cache
def readers() -> dict[str, type[Reader]]:
    return {format_id: class_at(place) for format_id, place in READERS.items()}


@cache
def known_tools() -> dict[str, str]:
    """The kind of every client's own tools, for a transcript that does not say which client it is from."""
    return {tool: kind for reader in readers().values() for tool, kind in reader.tool_kinds.items()}


class TableReader(Reader):
    """Of a client that keeps its sessions in SQLite."""

    tables: ClassVar[frozenset[str]]  # by which its database is known

    @staticmethod
    def origin(record: Any, path: Path) -> Origin | None:
        return None

    @staticmethod
    def sessions(db: sqlite3.Connection) -> dict[str, str]:
        """The folder of each, by its id."""
        raise NotImplementedError

    @staticmethod
    def origin_of(db: sqlite3.Connection, session: str) -> Origin:
        raise NotImplementedError

    @staticmethod
    def rows(db: sqlite3.Connection, session: str, start: int) -> Iterator[tuple[int, Any]]:
        """The finished ones from position `start` on, each with its position, which several may share."""
        raise NotImplementedError

    @staticmethod
    def record(row: Any) -> Record:
        raise NotImplementedError


@contextmanager
def opened_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Read-only, since the client may be writing."""
    try:
        with closing(sqlite3.connect(read_only_uri(path, traceless=True), uri=True, timeout=3)) as db:
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        raise BadInput(f"the database cannot be read ({error}). Try again, or check that it is whole.") from None
