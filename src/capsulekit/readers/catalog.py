"""The transcript formats by their ids, and what needs to know all of them."""

from functools import cache

from capsulekit.readers.reader import Reader
from capsulekit.system.registry import class_at

# In the order in which they are tried. An id is stored with each transcript, so a released one never changes.
READERS = {
    "Codex": "capsulekit.readers.codex:CodexReader",
    "Gemini": "capsulekit.readers.gemini:GeminiReader",
    "Pi": "capsulekit.readers.pi:PiReader",
    "Plain": "capsulekit.readers.plain_json:PlainJsonReader",
    "ClaudeCode": "capsulekit.readers.claude_code:ClaudeCodeReader",
    "OpenCode": "capsulekit.readers.opencode:OpenCodeReader",
    "OpenClaw": "capsulekit.readers.openclaw:OpenClawReader",
    "SpecStory": "capsulekit.readers.markdown_histories:SpecStoryReader",
    "Aider": "capsulekit.readers.markdown_histories:AiderReader",
    "WhatsApp": "capsulekit.readers.whatsapp:WhatsAppReader",
    "Text": "capsulekit.readers.text_log:TextLogReader",
}


@cache
def readers() -> dict[str, type[Reader]]:
    return {format_id: class_at(place) for format_id, place in READERS.items()}


def id_of(reader: Reader) -> str:
    ids = {kind: format_id for format_id, kind in readers().items()}
    return ids[type(reader)]


@cache
def known_tools() -> dict[str, str]:
    """The kind of every client's own tools, for a transcript that does not say which client it is from."""
    return {tool: kind for reader in readers().values() for tool, kind in reader.tool_kinds.items()}


def is_side_folder(name: str) -> bool:
    return any(name in reader.side_folders for reader in readers().values())
