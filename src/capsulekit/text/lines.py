"""Small shapes of text that every part prints."""

import re

from capsulekit.text.redact import redact

# Terminal escapes, control characters, and the marks that reorder text on screen.
_INVISIBLE = r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ufeff]"


def flatten(text: str) -> str:
    """The text on one line, with nothing in it that a terminal would act on."""
    return " ".join((text if text.isprintable() else re.sub(_INVISIBLE, "", text)).split())


def clip(text: str, length: int) -> str:
    """At most `length` characters, ending in an ellipsis if anything was cut."""
    if len(text) <= length:
        return text
    kept = text[: length - 1]
    last_space = kept.rfind(" ", length * 3 // 4)
    return (kept[:last_space] if last_space > 0 else kept) + "…"


def one_line(text: str, length: int) -> str:
    """Outside text made safe to print: redacted before it is cut, so that no half of a secret is left."""
    return clip(flatten(redact(text)), length)


def bullet(line: str) -> str:
    """A list item that Markdown cannot read as a heading, a quotation or a code block."""
    return "- \\" + line if line.startswith(("# ", "##", ">", "```", "~~~")) else "- " + line


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(text: str) -> int:
    return len(text.encode())
