"""An instance of the agent: the session and client that it runs in, and how it begins."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.paths import Paths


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
    transcript: Path | None = None
    most_bytes: int | None = None  # of the text that its client takes whole
    program: str | None = None  # the path of `capsule`, if its shell would not find that
    helper: str = ""  # its id, if it is a sub-agent of the session
    instructions: tuple[str, ...] = ()  # the text of each file that its client has loaded

    def is_with_a_person(self, paths: Paths) -> bool:
        """Then it has no shell, no files and no thread of work."""
        return paths.is_an_audiences and not self.client


class Unwritten(NamedTuple):
    """What a hook is told before the client writes it to the transcript."""

    reply: str = ""
    compact: str = ""  # the user's instructions for the summary


ANY_INSTANCE, ALL_WRITTEN = Instance(), Unwritten()


def mark_of_a_brief(cache: Path, session: str) -> Path:
    """It exists from a start that gave a thread in brief until the first prompt. A hook can tell without the store."""
    return cache / "briefed" / session.encode(errors="replace").hex()[-200:]
