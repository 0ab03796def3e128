"""OpenClaw's sessions: pi's entries, as rows of a SQLite table.

Each turn has an audience: the owner, a group, or another sender. Several may share a session, so the transcript SESSION
holds only the owner's turns, and SESSION~AUDIENCE those of another.
"""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

from capsulekit.readers import MISSHAPEN, Message, Origin, Record
from capsulekit.readers.pi import PiReader, is_from_a_guest, is_from_a_person
from capsulekit.readers.places import zstandard
from capsulekit.readers.reader import TableReader
from capsulekit.readers.streams import MAX_RECORD_BYTES

WRAPPER = "tool_call"  # the tool behind which most others sit
OWNER = ""
_ENTRIES = "SELECT seq, coalesce(event_json, event_zstd) FROM transcript_events WHERE session_id = ?"


class OpenClawReader(PiReader, TableReader):
    client = "openclaw"
    rewinds_in_place = False  # it starts a new session instead
    tables = frozenset(("transcript_events", "session_windows"))
    tool_kinds = {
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
    def origin_of(db: sqlite3.Connection, session: str) -> Origin:
        return Origin(session, session.partition("~")[0])

    @staticmethod
    def rows(db: sqlite3.Connection, session: str, start: int) -> Iterator[tuple[int, Any]]:
        session, _, wanted = session.partition("~")
        chat = Chat(db, session)
        audience = chat.audience_before(start)
        for position, row in chat.rows(start):
            entry = _entry(row)
            if prompt := _prompt_in(entry):
                audience = chat.audience_of(prompt, audience)
            is_the_owners = entry.get("type") == "compaction" and chat.is_shared  # it sums up everyone's turns
            if entry.get("type") == "session" or wanted == (OWNER if is_the_owners else audience):
                yield position, row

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
            tool, given = inner["toolName"], inner.get("input")
            if tool.startswith("capsule__"):  # the plugin has added the session
                tool, given = f"mcp__{tool}", {name: given[name] for name in given or () if name != "_session"}
            yield said.call(inner["toolCallId"], tool, given, self.tool_kinds)
            yield from self._result(said, inner["toolCallId"], inner.get("result") or {}, inner["isError"])
        elif message.get("toolName") != WRAPPER:
            yield from (each for each in super()._message(said, message) if each.speaker != WRAPPER)


class Chat:
    """Tells the audience of a session's turns."""

    def __init__(self, db: sqlite3.Connection, session: str, key: str = "") -> None:
        found = db.execute("SELECT * FROM session_windows WHERE session_id = ?", [session])
        window = dict(zip((column[0] for column in found.description), found.fetchone() or (), strict=False))
        self._db, self._session, self._key = db, session, key or window.get("session_key") or ""
        self._of_all = _named(self._key) if re.search(":(?:group|channel):", self._key) else None
        if parent := window.get("spawned_by"):  # a sub-agent works for those whose turn started it
            self._of_all = self._audience_at(parent, window["created_at"])
        self.is_shared = self._of_all is None and not re.search(":(?:direct|dm):", self._key)

    def rows(self, start: int) -> Iterator[tuple[int, Any]]:
        return self._db.execute(f"{_ENTRIES} AND seq >= ? ORDER BY seq", (self._session, start))

    def audience_of(self, prompt: Record, before: str) -> str:
        if self._of_all is not None:
            return self._of_all
        if is_from_a_guest(prompt):
            return _named(_sender(prompt) or self._key)
        return OWNER if self.is_shared or (is_from_a_person(prompt) and "__openclaw" in prompt) else before

    def audience_before(self, position: int = 2**62, sender: str = "") -> str:
        """That of the latest turn, or of this sender's. Whoever is not on record as the owner is not the owner."""
        if self._of_all is not None:
            return self._of_all
        for _, row in self._db.execute(f"{_ENTRIES} AND seq < ? ORDER BY seq DESC", (self._session, position)):
            prompt = _prompt_in(_entry(row))
            if prompt and sender in ("", _sender(prompt)) and (audience := self.audience_of(prompt, "?")) != "?":
                return audience
        return OWNER if self.is_shared and not sender else _named(sender or self._key)

    def _audience_at(self, key: str, time: int) -> str:
        joined = "SELECT session_id, seq FROM transcript_events e JOIN session_windows USING (session_id)"
        latest = f"{joined} WHERE session_key = ? AND e.created_at < ? ORDER BY e.created_at DESC, seq DESC"
        found = self._db.execute(latest, (key, time)).fetchone()
        return Chat(self._db, found[0]).audience_before(found[1] + 1) if found else _named(key)


def _entry(row: Any) -> Record:
    with suppress(*MISSHAPEN):  # reported when it is read
        return OpenClawReader.record(row)
    return {}


def _prompt_in(entry: Record) -> Record | None:
    message = entry.get("message")
    return message if isinstance(message, dict) and message.get("role") == "user" else None


def _sender(prompt: Record) -> str:
    person = prompt.get("__openclaw") or {}
    return f"{(person.get('transport') or {}).get('channel', '')}:{person['senderId']}" if "senderId" in person else ""


def _named(chat: str) -> str:
    """Fit for a folder's name, and still that of one chat alone."""
    return f"{re.sub('[^a-z0-9]+', '-', chat.lower())[-60:].strip('-')}-{sha256(chat.encode()).hexdigest()[:12]}"
