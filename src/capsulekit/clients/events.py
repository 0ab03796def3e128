"""What a client tells a hook, and what the hook answers, in terms that fit every client."""

from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.sessions.instances import ALL_WRITTEN, Unwritten

LEDGER_TOOL = "mcp__capsule__ledger"

Payload = dict[str, Any]


class Moment(Enum):
    START = auto()  # of a session, or of what follows a compaction
    HELPER_START = auto()  # of a sub-agent
    PROMPT = auto()
    BEFORE_CALL = auto()
    AFTER_CALL = auto()
    COMPACTION = auto()  # just before one
    END_OF_TURN = auto()


class ToolCall(NamedTuple):
    id: str
    tool: str  # as the client spells it
    arguments: object
    command: str | None  # if the tool is the client's shell
    full_name: str | None = None  # as mcp__SERVER__TOOL, where the client tells the two apart


class Event(NamedTuple):
    name: str  # the client's own
    moment: Moment
    payload: Payload  # for the client alone to read
    folder: Path | None = None  # where the session works
    session: str | None = None
    transcript: Path | None = None
    call: ToolCall | None = None
    unwritten: Unwritten = ALL_WRITTEN
    prompt: str = ""  # if a person typed it
    ends_session: bool = False
    audience: str = ""  # a group or another person, whose memory is not the user's
    helper: str = ""  # the id of the sub-agent in which it happens


class Answer(NamedTuple):
    """At most one of these is given."""

    for_model: str = ""  # the wake text, a hint, a cue, or several
    for_user: str = ""
    denial: str = ""
    for_summariser: str = ""
