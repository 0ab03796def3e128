"""The text and time of a record, in the shapes that all formats share."""

from typing import Any


def text_of(content: Any) -> str:
    """The text of a string, a text block, or a list of them. Pictures and other blocks have none."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict) and not content.get("thought") and isinstance(content.get("text"), str):
        return str(content["text"])
    return ""


def keep_latest(entries: dict[str, Any], most: int) -> None:
    """Bounds a reader's state."""
    while len(entries) > most:
        del entries[next(iter(entries))]
