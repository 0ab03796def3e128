"""pi's session files: a tree of entries, written in the order in which they happened.

OpenClaw builds on pi, and its older sessions are such files, so what it adds to a message is read here too.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from msgspec import field

from capsulekit.readers import About, Entry, Message, Origin, Record, keep_latest, text_of
from capsulekit.readers.reader import Branch, Reader
from capsulekit.system.dates import moment
from capsulekit.text.markers import DENIED, TIMERS, without_injections

# Blocks that describe the chat and the sender, and then the time, all before what was typed.
_ENVELOPE = (
    r"\A(?:[^\n]{1,100}(?:\(untrusted[^\n]{0,40}\):|⟦openclaw:ctx⟧)\r?\n```json\r?\n(?s:.*?)\n```\s*)*"
    r"(?:\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,20}\] )?"
)


class PiReader(Reader):
    client = "pi"
    rewinds_in_place: ClassVar[bool] = True
    tool_kinds = {
        "bash": "shell",
        **dict.fromkeys(("edit", "write"), "edit"),
        "read": "read",
        **dict.fromkeys(("grep", "find"), "search"),
        **dict.fromkeys(("ls", "codemode"), "other"),
    }

    branch: Branch = field(default_factory=Branch)
    background: dict[str, str] = {}  # the call that started each command that still runs

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        is_header = record.get("type") == "session" and record.keys() >= {"id", "cwd"}
        return Origin(str(record["id"]), str(record["id"])) if is_header else None

    def read(self, line: int, record: Record) -> Iterator[Entry]:
        kind, message = record["type"], record.get("message") or {}
        if kind == "session":
            yield About(folder=text_of(record.get("cwd")) or None)
            return
        said = Message(line, "", "", moment(record.get("timestamp")), str(record.get("id") or line))
        if self.rewinds_in_place and "parentId" in record:
            yield from self.branch.add(line, record["id"], record["parentId"], is_prompt=message.get("role") == "user")
        if kind == "session_info":
            yield About(title=text_of(record.get("name")) or None)
        elif kind == "compaction":
            yield said._replace(role="summary", text=text_of(record.get("summary")))
        elif kind == "message":
            yield from self._message(said, message)

    def _message(self, said: Message, message: Record) -> Iterator[Message]:
        role, content = message["role"], message.get("content")
        if role == "user":
            yield _prompt(said, message)
        elif role == "assistant":
            yield said._replace(role=role, text=without_injections(text_of(content)))
            for block in content if isinstance(content, list) else ():
                if block.get("type") == "toolCall":
                    yield said.call(block["id"], block["name"], block.get("arguments"), self.tool_kinds)
        elif role == "toolResult":
            yield from self._result(said, message["toolCallId"], message, message.get("isError"))

    def _result(self, said: Message, call: str, result: Record, is_error: object) -> Iterator[Message]:
        """A later look at a command in the background tells how the call that started it has ended."""
        (outcome, output), task = ending_of(result, is_error), task_of(result)
        if task in self.background:
            if "exitCode" in result["details"] or result["details"].get("status") == "failed":
                yield said.result(self.background.pop(task), outcome, output)
            outcome = "ok"  # of the look itself
        elif task and outcome == "started":
            self.background[task] = call
            keep_latest(self.background, 100)
        yield said.result(call, outcome, output)


def _prompt(said: Message, message: Record) -> Message:
    text = without_injections(re.sub(_ENVELOPE, "", text_of(message.get("content"))))
    origin, person = message.get("provenance") or {}, message.get("__openclaw") or {}
    if origin.get("kind") == "inter_session":
        return said.prompt(text, "another agent")
    if origin.get("kind") == "internal_system":
        return said.prompt(text, origin["sourceTool"] if origin.get("sourceTool") in TIMERS else "client")
    if not is_from_a_guest(message):
        return said.prompt(text)
    name = text_of(person.get("senderName") or person.get("senderId")) or "a guest"
    return said._replace(role="log", text=text, speaker=name, kind="request")


def is_from_a_person(message: Record) -> bool:
    return (message.get("provenance") or {}).get("kind") in (None, "external_user")


def is_from_a_guest(message: Record) -> bool:
    """From anyone but OpenClaw's owner, who alone needs no name."""
    person = message.get("__openclaw") or {}
    return is_from_a_person(message) and not person.get("senderIsOwner", "senderId" not in person)


def task_of(result: Record) -> str:
    """The id by which OpenClaw tells later of a command that runs on, or that waits for approval."""
    details = result.get("details")
    return text_of(details.get("sessionId") or details.get("approvalId")) if isinstance(details, dict) else ""


def ending_of(result: Record, is_error: object) -> tuple[str, str]:
    """The outcome of a call and its output."""
    output, details = text_of(result.get("content")), result.get("details")
    details = details if isinstance(details, dict) else {}
    status, code = details.get("status"), details.get("exitCode")
    is_denied = status == "failed" and code is None and output.startswith("Exec denied (")
    is_denied_by_us = is_error and output.startswith(DENIED)
    if is_denied or is_denied_by_us or status in ("blocked", "suppressed", "approval-unavailable"):
        return "refused", output
    if status in ("running", "approval-pending"):
        return "started", output
    failed = is_error or code or details.get("exitSignal") or status in ("error", "failed")
    return "error" if failed else "ok", output
