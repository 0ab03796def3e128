"""Plain messages, as JSON Lines or a JSON array: `role`, `content`, and optionally `name` and `timestamp`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from msgspec import field

from capsulekit.errors import BrokenRecord
from capsulekit.readers import Entry, Message, Origin, PartlyRead, Record, text_of
from capsulekit.readers.reader import Reader, known_tools
from capsulekit.system.dates import Dates
from capsulekit.text.markers import without_injections

ROLES = {
    **dict.fromkeys(("user", "human", "me", "you"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "model"), "assistant"),
    **dict.fromkeys(("claude", "chatgpt", "codex", "gemini", "copilot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "result"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_TIME_KEYS = ("timestamp", "time", "created_at", "date")


class PlainJsonReader(Reader):
    dates: Dates = field(default_factory=Dates)

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        return Origin(path.stem) if _lowered(record).keys() >= {"role", "content"} else None

    def read(self, line: int, record: Record) -> Iterator[Entry]:
        fields = _lowered(record)
        written = fields.get("role")
        if not isinstance(written, str) or not written.strip() or not fields.keys() & {"content", "tool_calls"}:
            raise BrokenRecord("a message needs a 'role' and a 'content'")
        role = ROLES.get(normalize("NFKC", written).strip(" .").lower())
        name = str(fields.get("name") or ("" if role else written)).strip() or None
        at, bad_time = None, None
        try:
            at = self.dates.field(next((fields[key] for key in _TIME_KEYS if key in fields), None))
        except BrokenRecord as error:
            bad_time = error
        yield from _messages(Message(line, role or "log", "", at, None, name), fields)
        if bad_time:
            raise PartlyRead(f"kept without its time, since {bad_time}")


def _lowered(record: Record) -> Record:
    return {key.strip().lower(): value for key, value in record.items()}


def _messages(said: Message, fields: Record) -> Iterator[Message]:
    line, content = said.line, fields.get("content")
    if isinstance(content, dict) and content and "text" not in content:
        content = content.get("parts") or json.dumps(content, ensure_ascii=False)
    text = str(content) if isinstance(content, int | float) else without_injections(text_of(content))
    if said.role == "result":
        yield said.result(str(fields.get("tool_call_id", line)), "ok", text)._replace(uid=None)
    elif said.role != "system":
        yield said._replace(text=text)
    for call in fields.get("tool_calls") or ():
        arguments = call["function"].get("arguments")
        with suppress(TypeError, ValueError):  # what does not parse is kept as text
            arguments = json.loads(arguments)
        made = said.call(str(call.get("id", line)), call["function"]["name"], arguments, known_tools())
        yield made._replace(uid=None)
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and (message := tool_block(said, block)):
            yield message._replace(uid=None)


def tool_block(said: Message, block: Record) -> Message | None:
    """A call or a result in the shape of Anthropic's API."""
    if block.get("type") == "tool_use":
        return said.call(str(block.get("id")), block["name"], block.get("input"), known_tools())
    if block.get("type") == "tool_result":
        outcome = "error" if block.get("is_error") else "ok"
        return said.result(str(block.get("tool_use_id")), outcome, text_of(block.get("content")))
    return None
