"""Who asks for a handoff, and on what occasion."""

from enum import Enum, auto
from typing import NamedTuple


class Start(Enum):
    NEW = auto()
    RESUMED = auto()
    CLEARED = auto()
    NEW_OR_CLEARED = auto()  # the client does not say which
    COMPACTED = auto()
    LOOP = auto()  # of `capsule run`


class Instance(NamedTuple):
    session: str | None = None
    start: Start | None = None  # None if no instance is known to begin, as with a plain `capsule wake`
    client: str | None = None
    process: str | None = None  # the client's
    is_scripted: bool = False


class Unwritten(NamedTuple):
    """What a hook is told before the client writes it to the transcript."""

    reply: str = ""
    compact: str = ""  # the user's instructions for the summary


ANY_INSTANCE, ALL_WRITTEN = Instance(), Unwritten()
