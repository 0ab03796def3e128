"""A client's tool call, as the ledger keeps it with a claim, and how it ended."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from capsulekit.errors import BadInput
from capsulekit.text.lines import one_line

MAX_KEY_BYTES = 500
# All that a group or a guest is told, since the action's record may be from someone else's chat.
NOT_AGAIN = "this was already done or tried. Do not repeat it in any form."
_FROM_INPUT = "input-"


class BadCall(BadInput):
    """A guard applies, and the call has to be made in another way."""


class Call(NamedTuple):
    """Enough for any later hook to look up how it ended. It is stored as a JSON array of these fields."""

    id: str
    client: str
    tool: str
    transcript: str
    offset: int  # how long the transcript was when the call began
    hides_status: bool = False  # the command succeeds whatever becomes of the action

    @property
    def is_unique(self) -> bool:
        """An id that was made from the input is also that of a repeat."""
        return not self.id.startswith(_FROM_INPUT)


class Ending(NamedTuple):
    outcome: str  # ok, error, refused, or started: it goes on in the background
    output: str


# Whether the caller holds a claim in steps, unused: given its token, and whether it was made since the last wake.
Holds = Callable[[str, bool], bool]
LookUp = Callable[[Call], Ending | None]  # in the client's transcript


def id_from_input(tool: str, arguments: object) -> str:
    """For a client that gives its calls no id."""
    return f"{_FROM_INPUT}{zlib.crc32(json.dumps([tool, arguments], sort_keys=True).encode()):08x}"


def filled(template: str, fields: Mapping[str, Any]) -> str:
    """The key for a call with these arguments."""

    def value_of(field: re.Match[str]) -> str:
        value: Any = fields
        for name in field[1].split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None or value == [] or not str(value).strip():
            if field[2]:
                return ""
            raise BadCall(
                f"it is guarded by the key {template}, and the call gives no {field[1]!r}. Call it again with that."
            )
        if isinstance(value, list):
            return ",".join(sorted(map(str, value)))
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    key = re.sub(r"\{([\w.-]+)(\?)?\}", value_of, template)
    return _shortened(key) if len(key.encode(errors="replace")) > MAX_KEY_BYTES or len(key.splitlines()) > 1 else key


def _shortened(key: str) -> str:
    """For a key that holds a whole message."""
    from hashlib import sha256

    words = " ".join(key.split())
    return f"{one_line(words, 80)}#{sha256(words.encode(errors='replace')).hexdigest()[:16]}"
