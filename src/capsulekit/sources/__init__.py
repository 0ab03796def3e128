"""Live queries that feed the boot capsule: one small file for each kind, behind the `Source` protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from capsulekit.system.files import user_path


@dataclass(frozen=True)
class Request:
    """What a source is asked. Items past `limit` are counted, not shown; after `timeout` seconds it is unknown."""

    home: Path
    agent: str
    limit: int
    timeout: float
    is_audit: bool = False  # then leave no trace, not even a lock file

    def path(self, written: str) -> Path:
        return self.home / user_path(written)


@dataclass(frozen=True)
class Reading:
    """What a source found. Every string in it is outside text, and is printed as one redacted line."""

    items: Sequence[str] = ()
    summary: str = ""  # stands above the items, and stays when they are cut
    total: int | None = None  # how many there are, if more than `items` holds
    exact: bool = True  # False if counting stopped early, which makes `total` a floor
    newest_last: bool = False  # cut from the top, as a log is
    up: bool | None = None  # for a service: its entry in the handoff's status line
    touched: Sequence[str] = ()  # what was read, where only the reading tells: "table.column"


@dataclass(frozen=True)
class Scope:
    """A source's declaration of what it can see."""

    reads: Sequence[str]
    window: str
    limit: int = 10


class Source(Protocol):
    @property
    def scope(self) -> Scope: ...

    def __call__(self, request: Request) -> Reading:
        """Reads the state, or raises: a source never answers "nothing" for "I could not look"."""
