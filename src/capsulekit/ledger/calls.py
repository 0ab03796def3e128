"""A client's tool call, as the ledger keeps it with a claim, and how it ended."""

import json
import zlib
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

MAX_KEY_BYTES = 500
# All that a group or a guest is told, since the action's record may be from someone else's chat.
NOT_AGAIN = "this was already done or tried. Do not repeat it in any form."
_FROM_INPUT = "input-"


class Call(NamedTuple):
    """Enough for any later hook to look up how it ended. It is stored as a JSON array of these fields."""

    id: str
    client: str
    tool: str
    transcript: str
    offset: int  # how long the transcript was when the call began

    @property
    def is_unique(self) -> bool:
        """An id that was made from the input is also that of a repeat."""
        return not self.id.startswith(_FROM_INPUT)


class Ending(NamedTuple):
    outcome: str  # ok, error, refused, or started: it goes on in the background
    output: str


class Held(Enum):
    """Whether the session that makes a call holds a claim in steps, and has not used it."""

    NO = auto()
    IF_RECENT = auto()  # if it was made since the last wake; an earlier instance may have acted on it
    SURELY = auto()


Holds = Callable[[str], Held]  # given the claim's token
LookUp = Callable[[Call], Ending | None]  # in the client's transcript


def id_from_input(tool: str, arguments: object) -> str:
    """For a client that gives its calls no id."""
    return f"{_FROM_INPUT}{zlib.crc32(json.dumps([tool, arguments], sort_keys=True).encode()):08x}"
