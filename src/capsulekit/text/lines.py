"""Small shapes of text that every part prints."""

import json
import re
from collections.abc import Iterable

from capsulekit.text.markers import without_private
from capsulekit.text.redact import redact

# Terminal escapes, control characters, the marks that reorder text on screen, and what a model reads but nobody sees.
_INVISIBLE = (
    r"\x1b\[[0-9;?]*+[A-Za-z]|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff"
    r"\ufff9-\ufffb\U000e0000-\U000e01ef]"
)


def visible(text: str) -> str:
    """Without anything that a terminal would act on, or that hides from a reader."""
    is_plain = text.isprintable() and (text.isascii() or max(text) < "\U000e0000")
    return text if is_plain else re.sub(_INVISIBLE, "", text)


def flatten(text: str) -> str:
    """The visible text, on one line."""
    return " ".join(visible(text).split())


def printable(text: str) -> str:
    """The visible text, with no line break but the ones that we wrote. All output passes through here."""
    lines = text.split("\n")
    return "\n".join(
        line if line.isascii() and line.isprintable() else " ".join(visible(line).splitlines()) for line in lines
    )


def as_lines(lines: Iterable[str]) -> str:
    """A listing in which each entry is one line, whatever a stored name or text in it holds."""
    return "\n".join(" ".join(line.splitlines()) for line in lines)


def escaped_json(text: str) -> str:
    """JSON with those characters written as escapes, so that it is printable and holds the same values."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(rf"{_INVISIBLE}|[\x85\u2028\u2029]", lambda found: json.dumps(found[0])[1:-1], text)


def clip(text: str, length: int) -> str:
    """At most `length` characters, ending in an ellipsis if anything was cut."""
    if len(text) <= length:
        return text
    kept = text[: length - 1]
    last_space = kept.rfind(" ", length * 3 // 4)
    return (kept[:last_space] if last_space > 0 else kept) + "…"


def one_line(text: str, length: int) -> str:
    """Outside text made safe to print: redacted before it is cut, so that no half of a secret is left."""
    return clip(flatten(redact(without_private(text))), length)


def bullet(line: str) -> str:
    """A list item that Markdown cannot read as a heading, a quotation or a code block."""
    return "- \\" + line if line.startswith(("# ", "##", ">", "```", "~~~")) else "- " + line


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(text: str) -> int:
    return len(text.encode())
