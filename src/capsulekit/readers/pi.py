"""pi's session files: a tree of entries, written in the order in which they happened."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from msgspec import field

from capsulekit.readers import About, Entry, Message, Origin, Record, text_of
from capsulekit.readers.reader import Branch, Reader
from capsulekit.system.dates import moment
from capsulekit.text.markers import DENIED, without_injections


class PiReader(Reader):
    client: ClassVar[str] = "pi"
    rewinds_in_place: ClassVar[bool] = True
    tool_kinds: ClassVar[Mapping[str, str]] = {
        "bash": "shell",
        **dict.fromkeys(("edit", "write"), "edit"),
        "read": "read",
        **dict.fromkeys(("grep", "find"), "search"),
        **dict.fromkeys(("ls", "codemode"), "other"),
    }

    branch: Branch = field(default_factory=Branch)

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
        if role in ("user", "assistant"):
            yield said._replace(role=role, text=without_injections(text_of(content)))
        if role == "assistant" and isinstance(content, list):
            for block in (block for block in content if block.get("type") == "toolCall"):
                yield said.call(block["id"], block["name"], block.get("arguments"), self.tool_kinds)
        elif role == "toolResult":
            yield said.result(message["toolCallId"], *ending_of(message, message.get("isError")))


def ending_of(result: Record, is_error: object) -> tuple[str, str]:
    """The outcome of a call and its output. The details are OpenClaw's, which builds on pi."""
    output, details = text_of(result.get("content")), result.get("details")
    details = details if isinstance(details, dict) else {}
    if details.get("status") in ("blocked", "suppressed") or (is_error and output.startswith(DENIED)):
        return "refused", output
    if details.get("status") in ("running", "approval-pending"):
        return "started", output
    failed = is_error or details.get("exitCode") or details.get("status") in ("error", "failed")
    return "error" if failed else "ok", output
