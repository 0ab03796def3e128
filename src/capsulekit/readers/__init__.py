"""Transcripts of every kind as one stream of messages: one small file for each format, behind `Reader`."""

from typing import Any, NamedTuple

from capsulekit.errors import BrokenRecord

SPOKEN = ("user", "assistant", "log")

Record = dict[str, Any]


class Message(NamedTuple):
    """`role` is user, assistant, log (anyone else), helper (a sub-agent), summary (the client's), call or result."""

    line: int
    role: str
    text: str
    at: float | None = None
    uid: str | None = None  # the format's own id, by which copies are known
    speaker: str | None = None  # a name; for a call, the tool
    kind: str | None = None  # of a call: see `tool_calls.call`; of a result: ok, error or refused; or "plan"
    call_id: str | None = None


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
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict) and not content.get("thought") and isinstance(content.get("text"), str):
        return str(content["text"])
    return ""


def keep_latest(entries: dict[str, Any], most: int) -> None:
    """Bounds a reader's state."""
    while len(entries) > most:
        del entries[next(iter(entries))]
