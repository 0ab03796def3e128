"""OpenCode's sessions: messages and their parts, in SQLite. Undo deletes rows, which shows as a rewind."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from capsulekit.readers import About, Entry, Message, Origin, Record, text_of
from capsulekit.readers.places import file_of
from capsulekit.readers.reader import Branch, TableReader, opened_database
from capsulekit.system.dates import moment
from capsulekit.text.markers import DENIED, without_injections

_MESSAGES = """
    SELECT * FROM (
        SELECT time_created, id, data, lag(id) OVER in_order, lead(id) OVER in_order FROM message WHERE session_id = ?
        WINDOW in_order AS (ORDER BY time_created, id)
    ) WHERE time_created >= ?
"""
_REJECTED = ("The user rejected permission", "The user has specified a rule", DENIED)


class OpenCodeReader(TableReader):
    client = "opencode"
    tables = frozenset(("session", "message", "part"))
    tool_kinds = {
        "bash": "shell",
        **dict.fromkeys(("edit", "write", "multiedit", "apply_patch"), "edit"),
        "read": "read",
        **dict.fromkeys(("grep", "glob"), "search"),
        "todowrite": "todos",
        **dict.fromkeys(("list", "task", "skill", "question", "todoread", "webfetch", "websearch", "lsp"), "other"),
    }

    branch: Branch = field(default_factory=Branch)

    @staticmethod
    def sessions(db: sqlite3.Connection) -> dict[str, str]:
        return dict(db.execute("SELECT id, directory FROM session ORDER BY time_created"))

    @staticmethod
    def origin_of(db: sqlite3.Connection, session: str) -> Origin:
        for (parent,) in db.execute("SELECT parent_id FROM session WHERE id = ? AND parent_id <> ''", [session]):
            return Origin(f"{parent}~agent-{session}", parent, is_helper=True)
        return Origin(session, session)

    @staticmethod
    def rows(db: sqlite3.Connection, session: str, start: int) -> Iterator[tuple[int, Any]]:
        about = db.execute("SELECT directory, title, parent_id FROM session WHERE id = ?", [session]).fetchone()
        for created, uid, data, previous, following in db.execute(_MESSAGES, (session, start)) if about else ():
            parts = [part for (part,) in db.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [uid])]
            is_finished = '"completed":' in data if '"assistant"' in data[:200] else parts
            if following or is_finished:
                yield created, (uid, previous, data, parts, about)

    @staticmethod
    def record(row: Any) -> Record:
        uid, previous, data, parts, about = row
        return {**json.loads(data), "id": uid, "previous": previous, "parts": [*map(json.loads, parts)], "of": about}

    def read(self, line: int, record: Record) -> Iterator[Entry]:
        (folder, title, parent), role, parts = record["of"], record["role"], record["parts"]
        text = text_of([part for part in parts if part["type"] == "text" and not part.get("synthetic")])
        yield About(folder=folder, title=None if title.startswith("New session - ") else title)
        yield from self.branch.add(line, record["id"], record["previous"], is_prompt=role == "user")
        said = Message(line, role, without_injections(text), moment(record["time"]["created"]), record["id"])
        if record.get("summary") is True:
            yield said._replace(role="summary")
        else:
            yield said._replace(role="helper" if parent else role, text=_as_typed(said))
        for part in (part for part in parts if part["type"] == "tool"):
            yield said.call(part["callID"], part["tool"], part["state"].get("input"), self.tool_kinds)
            if ending := ending_of(part["state"]):
                yield said.result(part["callID"], *ending)

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        with opened_database(database := file_of(path)) as db:
            return [database / row[0] for row in db.execute("SELECT id FROM session WHERE parent_id = ?", [session])]


def ending_of(state: Record) -> tuple[str, str] | None:
    """The outcome of a call and its output, once it is over. A command that failed is "completed" too."""
    if state["status"] == "error":
        error = text_of(state.get("error"))
        return "refused" if error.removeprefix("Error: ").startswith(_REJECTED) else "error", error
    if state["status"] == "completed":
        return "ok" if (state.get("metadata") or {}).get("exit", 0) == 0 else "error", text_of(state.get("output"))
    return None


def _as_typed(said: Message) -> str:
    """`opencode run` puts quotation marks around a prompt that has spaces."""
    inner = said.text[1:-1]
    is_wrapped = said.role == "user" and said.text == f'"{inner}"' and '"' not in inner.replace('\\"', "")
    return inner.replace('\\"', '"') if is_wrapped and " " in inner else said.text
