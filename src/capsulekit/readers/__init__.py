"""Transcripts of every kind as one stream of messages: one small file for each format, behind `Reader`."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from capsulekit.errors import BrokenRecord
from capsulekit.text.markers import sender_of, without_injections

SPOKEN = ("user", "assistant", "log")
WRITTEN_MEMORY = "memory"  # the kind of a message that a client kept as one

Record = dict[str, Any]


class Message(NamedTuple):
    """`role` is user, assistant, log (anyone else), helper (a sub-agent), summary (the client's), call, result, or
    event: what a program put in the user's place.
    """

    line: int
    role: str
    text: str
    at: float | None = None
    uid: str | None = None  # the format's own id, by which copies are known
    speaker: str | None = None  # a name; for a call, the tool; for an event, its sender
    kind: str | None = None  # of a call: see `call`; of a result: ok, error, refused or started; "plan"; or "request"
    call_id: str | None = None

    def prompt(self, text: str, sender: str | None = None) -> "Message":
        """What came in the user's place. It is theirs unless the client names a `sender`, or its envelope does."""
        sender = sender_of(text) or sender
        return self._replace(role="event" if sender else "user", text=text, speaker=sender)

    def call(self, call_id: str, tool: str, arguments: Any, kinds: Mapping[str, str]) -> "Message":
        """A call made in this message. `kinds` has the kind of each of the client's own tools.

        The text is, by kind: shell, the command; edit and read, a path on each line; search, the pattern and the place;
        todos, the whole list as "[status] text"; task, "id [status] text"; task_list, "all"; other, "name: value".
        """
        fields = arguments if isinstance(arguments, dict) else {"input": arguments}
        kind = kinds.get(tool, "other")
        text = _rendered(kind, fields)
        if not text:
            kind, text = "other", "\n".join(f"{name}: {_plain(value)}" for name, value in fields.items())
        return Message(self.line, "call", text, self.at, f"call {call_id}", str(tool), kind, call_id)

    def result(self, call_id: str, outcome: str, output: str) -> "Message":
        uid = f"{'start' if outcome == 'started' else 'result'} {call_id}"  # a call may have both
        return Message(self.line, "result", without_injections(output), self.at, uid, None, outcome, call_id)


class Rewind(NamedTuple):
    """Takes back the message at `line` or with `uid`, and all after it."""

    line: int | None = None
    uid: str | None = None


class Origin(NamedTuple):
    """What a transcript says of itself."""

    name: str
    session: str | None = None  # if it has an id; sub-agents and rewind files have their parent's
    is_helper: bool = False
    first_position: int = 0  # a file that continues the session from there takes back what earlier files say later


class About(NamedTuple):
    """What a record says of its session. None leaves a fact as it was."""

    branch: str | None = None
    folder: str | None = None
    title: str | None = None  # the client's, or the user's
    is_scripted: bool | None = None  # a program gave the prompt, and no person


Entry = Message | Rewind | About


class PartlyRead(BrokenRecord):
    """Its message was given out, with something missing."""


# What a record of an unexpected shape raises in a reader.
MISSHAPEN = (KeyError, TypeError, AttributeError, ValueError, IndexError, RecursionError, OverflowError)


def text_of(content: Any) -> str:
    """The text of a string, a text block, or a list of them. Pictures and other blocks have none."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        is_cut_at_citations = any(isinstance(block, dict) and block.get("citations") for block in content)
        return ("" if is_cut_at_citations else "\n").join(filter(None, map(text_of, content)))
    if isinstance(content, dict) and not content.get("thought") and isinstance(content.get("text"), str):
        return str(content["text"])
    return ""


def brings_outside_text(kind: str | None, call: str) -> bool:
    """Whether the result of such a call may be a page, a mail or another agent's words."""
    fetches = kind == "shell" and re.search(r"(?<![\w.-])(?:curl|wget|gh|glab) ", call)
    return kind == "other" or bool(fetches and not re.search(r"\blocalhost\b|\b127\.0\.0\.1\b", call))


def keep_latest(entries: dict[str, Any], most: int) -> None:
    """Bounds a reader's state."""
    while len(entries) > most:
        del entries[next(iter(entries))]


def _shell_command(fields: Mapping[str, Any]) -> str:
    command = fields.get("command") or fields.get("cmd") or ""
    if isinstance(command, list):
        return str(command[-1]) if command[-2:-1] in (["-c"], ["-lc"]) else " ".join(map(str, command))
    return str(command)


def files_in(fields: Mapping[str, Any]) -> list[str]:
    """Those that a call reads or edits."""
    paths = (fields.get(name) for name in ("file_path", "filePath", "notebook_path", "absolute_path", "path"))
    patch = next((str(fields[name]) for name in ("input", "command", "patchText") if fields.get(name)), "")
    patched = re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+)", patch) if "*** " in patch else []
    return [_plain(path) for path in paths if path][:1] or patched


def _rendered(kind: str, fields: Mapping[str, Any]) -> str:
    def first(*names: str, of: Mapping[str, Any] = fields) -> str:
        return next((_plain(of[name]) for name in names if of.get(name)), "")

    if kind == "shell":
        return _shell_command(fields)
    if kind in ("edit", "read"):
        return "\n".join(files_in(fields))
    if kind == "search":
        return f"{first('pattern')}\n{first('path', 'dir_path')}".strip()
    if kind == "task":
        return f"{first('taskId') or 'new'} [{first('status')}] {first('subject')}"
    if kind == "task_list":
        return "all"
    if kind == "todos" and isinstance(todos := fields.get("todos", fields.get("plan")), list):
        entries = ((first("status", of=todo), first("content", "description", "step", of=todo)) for todo in todos)
        return "\n".join(f"[{status}] {' '.join(text.split())}" for status, text in entries) or "(none)"
    return ""


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
