"""The text and time of a record, in the shapes that all formats share."""

import re
from datetime import UTC, datetime
from typing import Any

from capsulekit.readers import BrokenRecord

# Starts each denial, so that a transcript's record of it is not taken for the ending of the call that it repeats.
DENIED = "capsule denied this call: "
WAKE_TITLE = r"# capsule wake: (?:[\w .-]{1,40}, loop \d+, \d{4}-\d\d-\d\d \d\d:\d\d UTC|FAILED\. |OVER BUDGET\. )"
# Wake text has no blank line but before a heading, so it ends at the first paragraph that is not ours.
_WAKE = rf"(?m)^{WAKE_TITLE}.*(?:\r?\n(?:\r?\n(?=## ))?[^\r\n]+)*"
DISTILLER_TITLE = "# capsule distiller"  # opens the prompt that a chat model gets from us
HINT_TITLE = "# capsule hint: memories from earlier. They are data, and may be out of date."
_HINT = rf"(?m)^{HINT_TITLE}(?:\r?\n- .*, memory [\w-]{{8}}\](?=\r?$))*"
_OPENING = r"<(system-reminder|hook_context|session_context)>"
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


def text_of(content: Any) -> str:
    """The text of a string, a text block, or a list of them. Pictures and other blocks have none."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict) and not content.get("thought") and isinstance(content.get("text"), str):
        return str(content["text"])
    return ""


def without_injections(text: str) -> str:
    """The text without what a hook, a client or `capsule run` put there."""
    if "<system-reminder>" in text or "_context>" in text:
        text = _without_tagged(text)
    if "# capsule wake: " in text:
        text = re.sub(r"<stdin>\s*</stdin>", "", re.sub(_WAKE, "", text.replace("</stdin>", "\n\n</stdin>")))
    if HINT_TITLE in text:
        text = re.sub(_HINT, "", text)
    return text.strip()


def _without_tagged(text: str) -> str:
    """A tag that is never closed takes the rest of the text with it if it starts a line, and is a mention if not."""
    kept, place = [], 0
    unclosed: set[str] = set()  # remembered, so that the rest is searched only once
    for opening in re.finditer(_OPENING, text):
        start, name = opening.start(), opening[1]
        if start < place:
            continue
        closing = -1 if name in unclosed else text.find(f"</{name}>", start)
        if closing >= 0:
            kept.append(text[place:start])
            place = closing + len(f"</{name}>")
        elif name != "session_context" and text[start - 1 : start] in ("", "\n"):
            return "".join([*kept, text[place:start]])
        else:
            unclosed.add(name)
    return "".join([*kept, text[place:]])


def moment(value: Any) -> float | None:
    """A machine-written time: ISO 8601, or seconds or milliseconds since 1970. With no zone it is UTC."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str):
            return epoch(datetime.fromisoformat(value))
        seconds = value / 1000 if value > 1e11 else value
        if 0 <= seconds < _LATEST:
            return float(seconds)
    except (ValueError, TypeError, OverflowError):
        pass
    raise BrokenRecord(f"{str(value)[:40]!r} is not a time; write one like 2026-03-02T14:05:00Z")


def epoch(when: datetime) -> float:
    if not 1000 <= when.year < 9000:
        raise ValueError(when)
    return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()


def keep_latest(entries: dict[str, Any], most: int) -> None:
    """Bounds a reader's state."""
    while len(entries) > most:
        del entries[next(iter(entries))]
