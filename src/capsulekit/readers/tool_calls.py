"""Each client's tool calls in one vocabulary."""

import json
import re
from collections.abc import Mapping
from typing import Any

from capsulekit.readers import Message
from capsulekit.text.markers import without_injections


def call(said: Message, call_id: str, tool: str, arguments: Any, kinds: Mapping[str, str]) -> Message:
    """A call made in the message `said`. `kinds` has the kind of each of the client's own tools.

    The text is, by kind: shell, the command; edit and read, a path on each line; search, the pattern and the place;
    todos, the whole list as "[status] text"; task, "id [status] text"; task_list, "all"; other,
    "name: value" lines.
    """
    fields = arguments if isinstance(arguments, dict) else {"input": arguments}
    kind = kinds.get(tool, "other")
    text = _rendered(kind, fields)
    if not text:
        kind, text = "other", "\n".join(f"{name}: {_plain(value)}" for name, value in fields.items())
    return Message(said.line, "call", text, said.at, f"call {call_id}", tool, kind, call_id)


def result(said: Message, call_id: str, outcome: str, output: str) -> Message:
    text = without_injections(output)
    return Message(said.line, "result", text, said.at, f"result {call_id}", None, outcome, call_id)


def _shell_command(fields: Mapping[str, Any]) -> str:
    command = fields.get("command") or fields.get("cmd") or ""
    if isinstance(command, list):
        return str(command[-1]) if command[-2:-1] in (["-c"], ["-lc"]) else " ".join(map(str, command))
    return str(command)


def _rendered(kind: str, fields: Mapping[str, Any]) -> str:
    def first(*names: str, of: Mapping[str, Any] = fields) -> str:
        return next((_plain(of[name]) for name in names if of.get(name)), "")

    if kind == "shell":
        return _shell_command(fields)
    if kind in ("edit", "read"):
        path = first("file_path", "filePath", "notebook_path", "absolute_path", "path")
        patch = first("input", "command", "patchText")
        return path or "\n".join(re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+)", patch))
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
