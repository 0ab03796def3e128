"""OpenClaw's sessions: pi's entries, as rows of a SQLite table."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from capsulekit.readers import Message, Record
from capsulekit.readers.pi import PiReader, ending_of
from capsulekit.readers.reader import TableReader
from capsulekit.readers.streams import MAX_RECORD_BYTES, zstandard

WRAPPER = "tool_call"  # the tool behind which most others sit


class OpenClawReader(PiReader, TableReader):
    client: ClassVar[str] = "openclaw"
    rewinds_in_place: ClassVar[bool] = False  # it starts a new session instead
    tables: ClassVar[frozenset[str]] = frozenset(("transcript_events", "session_windows"))
    tool_kinds: ClassVar[Mapping[str, str]] = {
        **PiReader.tool_kinds,
        "exec": "shell",
        "apply_patch": "edit",
        **dict.fromkeys(("process", "tool_describe", "web_search", "web_fetch"), "other"),
        **dict.fromkeys(("memory_search", "memory_get"), "other"),
    }
    origin = staticmethod(TableReader.origin)

    @staticmethod
    def sessions(db: sqlite3.Connection) -> dict[str, str]:
        folder = "CASE WHEN json_valid(event_json) THEN json_extract(event_json, '$.cwd') END"
        first = "SELECT session_id, min(seq) FROM transcript_events GROUP BY session_id"
        query = f"SELECT session_id, coalesce({folder}, '') FROM transcript_events WHERE (session_id, seq) IN ({first})"
        return dict(db.execute(query))

    @staticmethod
    def rows(db: sqlite3.Connection, session: str, start: int) -> Iterator[tuple[int, Any]]:
        entries = "SELECT seq, coalesce(event_json, event_zstd) FROM transcript_events"
        return db.execute(f"{entries} WHERE session_id = ? AND seq >= ? ORDER BY seq", (session, start))

    @staticmethod
    def record(row: Any) -> Record:
        if isinstance(row, bytes):
            try:
                row = zstandard().ZstdDecompressor().decompress(row, MAX_RECORD_BYTES)
            except zstandard().ZstdError as error:
                raise ValueError(str(error)) from None
        return dict(json.loads(row))

    def _message(self, said: Message, message: Record) -> Iterator[Message]:
        """A wrapped call is read from the entry that OpenClaw writes for the call inside."""
        if message.get("customType") == "openclaw.nested-tool.v1":
            inner = message["details"]
            yield said.call(inner["toolCallId"], inner["toolName"], inner.get("input"), self.tool_kinds)
            yield said.result(inner["toolCallId"], *ending_of(inner.get("result") or {}, inner["isError"]))
        elif message.get("toolName") != WRAPPER:
            yield from (each for each in super()._message(said, message) if each.speaker != WRAPPER)
